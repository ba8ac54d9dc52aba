"""What the topic and the dynamic models share: a third axis, of words or of times."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from lbmx.data import memory
from lbmx.data.named import NamedMatrix
from lbmx.engines import as_chain, collapses
from lbmx.engines.collapsed_gibbs import NotConjugateError
from lbmx.estimators.base import BlockModel, OneTableModel
from lbmx.estimators.given import Given
from lbmx.estimators.label_sets import LabelSet, make_spec
from lbmx.estimators.reading import Reading
from lbmx.estimators.searched import Tick
from lbmx.estimators.settings import sizes_by_side
from lbmx.inference.engine import Sampler
from lbmx.results.result import FitResult, Table
from lbmx.selection.spec import ModelSpec

_COPIES = 6  # of its largest tables, that a fit holds at once


def rough(spec: ModelSpec) -> ModelSpec:
    """The spec of the search that comes before the final run."""
    return replace(spec, chain=as_chain("vem"), max_iter=None, tol=max(spec.tol, 1e-4))


class ThreeWayModel(OneTableModel):
    _usual_iterations: ClassVar[int]

    engine: Any
    max_iter: int

    @abstractmethod
    def _params(self, params: tuple[dict, ...]) -> dict[str, np.ndarray]:
        """`params_`, from each term's. Any leading axes, such as those of draws, stay."""

    @abstractmethod
    def _flat(self) -> BlockModel:
        """The blocks, as those of the fit of one matrix."""

    @abstractmethod
    def _plain_tables(self, X: Any) -> dict[str, tuple[BlockModel, NamedMatrix]]:
        """The fit and its cells as matrices, by name, which have a distribution for each cell."""

    def _wanted(self, n_clusters: Any) -> tuple:
        return sizes_by_side(n_clusters)

    def _given_cells(self, data: Any, kind: str, extras: dict, numbers: Any) -> Given:
        """`numbers(K, L)` is how many numbers the largest tables of a fit hold."""
        sides = zip(("rows", "columns"), data.shape, self._wanted(self.n_clusters), strict=False)
        sets = tuple(LabelSet(*each) for each in sides)
        sizes = [make_spec(self, sets).allowed[side][0] for side in (0, -1)]
        what = f"A fit of {sizes[0]:,} x {sizes[1]:,} clusters"
        memory.require(_COPIES * 4.0 * numbers(*sizes), what, "Ask for fewer clusters.")
        table = Table((0, 1), data.shape[:2], data.names[0], data.names[1], kind=kind)
        return Given((Reading(NamedMatrix(None), table, ()),), sets, extras=extras, data=data)

    @abstractmethod
    def _search(
        self, given: Given, spec: ModelSpec, rng: np.random.Generator, tick: Tick
    ) -> FitResult:
        """The fit, with the ICL of each size among its extras, as "visited"."""

    def _learn(
        self, given: Given, spec: ModelSpec, rng: np.random.Generator, tick: Tick
    ) -> FitResult:
        if collapses(spec.chain):
            raise NotConjugateError(f"a {type(self).__name__}")
        if isinstance(spec.chain[-1], Sampler) and self.max_iter == self._usual_iterations:
            spec = replace(spec, max_iter=None)  # a sampler keeps its own schedule
        return self._search(given, spec, rng, tick)

    def _shares(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """A side's memberships and proportions."""
        return self._fitted.solution.proba(side), self._fitted.solution.weights[side]

    def _adopt(self, fitted: FitResult) -> None:
        """Items come first, before any axis of time."""
        super()._adopt(fitted)
        solution, sides = fitted.solution, []
        for proba, weights in map(self._shares, fitted.table.sides):
            labels = proba.argmax(-1)
            sides.append((labels, proba, weights, np.argsort(labels, 0, kind="stable")))
        self.row_labels_, self.row_proba_, self.row_weights_, self.row_order_ = sides[0]
        self.column_labels_, self.column_proba_, self.column_weights_, self.column_order_ = sides[1]
        self.n_clusters_ = solution.sizes[0], solution.sizes[-1]
        self.params_ = self._params(solution.params)
        if self.draws_ and (draws := solution.draws or solution.spread):
            self.draws_ |= self._params(draws.params)
        topics = fitted.extras.get("topic_order")
        own = solution.sizes if topics is None else (*solution.sizes, len(topics))
        lines = [
            dict(zip(("row_clusters", "column_clusters", "topics"), sizes, strict=False))
            | {"icl": icl, "chosen": sizes == own}
            for sizes, icl in sorted(fitted.extras["visited"].items())
        ]
        self.search_ = pd.DataFrame(lines) if len(lines) > 1 else None
