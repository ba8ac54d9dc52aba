"""What the topic and the dynamic estimators share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from lbmx.data import memory
from lbmx.engines import as_chain
from lbmx.estimators.settings import as_generator, check_engines
from lbmx.extensions.climb import Climb, Fit, Fitter
from lbmx.inference.engines.base import at_least
from lbmx.models.closed_forms import positive
from lbmx.progress import progress
from lbmx.saving import SavedEstimator

_COPIES = 3  # of its largest tables, that a fit holds at once


@dataclass(frozen=True, eq=False)
class Learnt:
    fit: Fit
    names: tuple[np.ndarray, np.ndarray]
    third_axis: np.ndarray  # the words, or the times
    visited: dict[tuple[int, ...], float]  # ICL by size


def allowed_sizes(name: str, asked: Any, most: int, items: str) -> range:
    if isinstance(asked, str) and asked == "auto":
        asked = range(1, most + 1)
    elif isinstance(asked, Integral) and not isinstance(asked, bool):
        asked = range(int(asked), int(asked) + 1)
    if not isinstance(asked, range) or not asked or asked.step != 1 or asked[0] < 1:
        raise ValueError(
            f"`{name}` takes a whole number from 1, a range with no step, or 'auto'; got {asked!r}."
        )
    if asked[0] > most:
        raise ValueError(f"`{name}` asks for {asked[0]}, but there are only {most} {items}.")
    return range(asked[0], min(asked[-1], most) + 1)


class SearchedModel(SavedEstimator, ABC):
    _axes: ClassVar[tuple[str, ...]] = "row_clusters", "column_clusters"
    _fitted: Learnt

    n_clusters: Any
    engine: Any
    max_iter: int
    tol: float
    concentration: float
    verbose: Any
    random_state: Any

    def _checked(self) -> tuple[np.random.Generator, bool, float]:
        """What every `Fitter` begins with."""
        check_engines(self, type(self).__name__, ("vem", "cem"))
        engine, *others = as_chain(self.engine)
        if others or engine != type(engine)():
            raise ValueError(
                f"{type(self).__name__} takes one engine with no settings; got {self.engine!r}."
            )
        at_least(1, max_iter=self.max_iter)
        positive(tol=self.tol, concentration=self.concentration)
        return as_generator(self.random_state), engine.name == "cem", float(self.concentration)

    def _allowed(self, shape: Sequence[int]) -> list[range]:
        asked = self.n_clusters
        pair = asked if isinstance(asked, tuple | list | np.ndarray) else (asked, asked)
        if len(pair) != 2:
            raise ValueError("`n_clusters` must be a pair: one entry for rows, one for columns.")
        sides = zip(pair, shape, ("rows", "columns"), strict=False)
        return [allowed_sizes("n_clusters", *side) for side in sides]

    @abstractmethod
    def _numbers(self, fitter: Any, sizes: list[int]) -> float:
        """How many numbers the largest tables of a fit at these sizes hold."""

    def _search(
        self,
        fitter: Fitter,
        allowed: list[range],
        finish: Callable[[Fit], Fit],
        names: tuple[np.ndarray, np.ndarray],
        third_axis: np.ndarray,
    ) -> None:
        """Adopt the best fit. After Ctrl-C, the best so far, and the interrupt goes on."""
        sizes = [each[0] for each in allowed]
        memory.require(
            _COPIES * 8.0 * self._numbers(fitter, sizes),
            f"A fit of sizes {' x '.join(f'{size:,}' for size in sizes)}",
            "Ask for fewer clusters.",
        )
        interrupted = False
        with progress(self.verbose) as report:

            def tick() -> None:
                best = " x ".join(map(str, climb.best.sizes))
                report(f"Searching: {len(climb.fits)} sizes visited, best {best}", 0, None)

            climb = Climb(fitter, tuple(allowed), tick)
            try:
                climb.run()
            except KeyboardInterrupt:
                if not climb.fits:
                    raise
                interrupted = True
            report("Finishing", 0, None)
            fit = finish(climb.best)
        visited = {k: x.icl for k, x in climb.fits.items() if not climb.distance(k)}
        self._adopt(Learnt(fit, names, third_axis, visited | {fit.sizes: fit.icl}))
        if interrupted:
            raise KeyboardInterrupt
        if climb.distance(fit.sizes):
            warnings.warn(
                f"Clusters were left empty, and are dropped: the sizes are {fit.sizes}, not "
                f"{climb.nearest(fit.sizes)}.",
                stacklevel=3,
            )
        if not fit.converged:
            warnings.warn(
                f"The fit was still improving after {len(fit.history)} iterations: raise "
                "`max_iter` or `tol`.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _adopt(self, fitted: Learnt) -> None:
        """Set every fitted attribute. Items come first, before any axis of time."""
        fit, self._fitted = fitted.fit, fitted
        self.row_proba_, self.column_proba_ = (np.moveaxis(x, -2, 0) for x in fit.memberships)
        self.row_labels_ = self.row_proba_.argmax(-1)
        self.column_labels_ = self.column_proba_.argmax(-1)
        self.row_order_ = np.argsort(self.row_labels_, 0, kind="stable")
        self.column_order_ = np.argsort(self.column_labels_, 0, kind="stable")
        self.row_weights_, self.column_weights_ = fit.weights
        self.n_clusters_, self.icl_, self.elbo_ = fit.sizes[:2], fit.icl, float(fit.history[-1])
        self.history_, self.n_iter_, self.converged_ = fit.history, len(fit.history), fit.converged
        lines = [
            dict(zip(self._axes, sizes, strict=True)) | {"icl": icl, "chosen": sizes == fit.sizes}
            for sizes, icl in sorted(fitted.visited.items())
        ]
        self.search_ = pd.DataFrame(lines) if len(lines) > 1 else None

    @abstractmethod
    def _items(self, side: int) -> dict[str, np.ndarray]:
        """The columns that name each line of a side's table."""

    def _table(self, side: int) -> pd.DataFrame:
        check_is_fitted(self)
        proba = (self.row_proba_, self.column_proba_)[side]
        found = {"cluster": proba.argmax(-1).ravel(), "probability": proba.max(-1).ravel()}
        return pd.DataFrame(self._items(side) | found)

    def row_table(self) -> pd.DataFrame:
        """Each row's name, cluster, and probability of being in it; over time, at each `time`."""
        return self._table(0)

    def column_table(self) -> pd.DataFrame:
        """The same for the columns."""
        return self._table(1)
