"""What the topic and the dynamic models share: a third axis, of words or of times."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from lbmx.data import memory
from lbmx.engines import as_chain
from lbmx.estimators.fitted import Fitted, Learnt, Shape
from lbmx.estimators.label_sets import LabelSet, make_plan
from lbmx.estimators.searched import SearchedModel
from lbmx.families import bernoulli
from lbmx.families.closed_forms import Units
from lbmx.inference.engine import Sampler
from lbmx.model.encoding import Encoding
from lbmx.model.solvers.augmented import OwnFamily
from lbmx.selection.fitting import Outcome, Plan

_COPIES = 6  # of its largest tables, that a fit holds at once


@dataclass(frozen=True, eq=False)
class ThreeWay(Learnt):
    """`scores` has the ICL of every size visited.

    With words, `topics` are the places of those that are not padding, the most used first, and
    `frequencies` are the words' smoothed counts.
    """

    names: tuple[np.ndarray, np.ndarray]
    third_axis: np.ndarray
    scores: dict[tuple[int, ...], float]
    topics: np.ndarray | None = None
    frequencies: np.ndarray | None = None

    @property
    def terms(self) -> list[Shape]:
        own: list[Any] = [OwnFamily()] if self.topics is None else [bernoulli(), OwnFamily()]
        return [Shape(Encoding(family, Units()), (0, 1), False) for family in own]

    @property
    def side_names(self) -> list[str]:
        return ["row_", "column_"]

    @property
    def views(self) -> list[Fitted]:
        return []

    def items(self, side: int) -> pd.DataFrame:
        names = self.names[side]
        frame = pd.DataFrame({"name": names, "position": range(len(names))})
        if self.topics is not None:
            return frame
        return pd.DataFrame({"time": self.third_axis}).merge(frame, "cross")


@dataclass(eq=False)
class Given:
    """A fit's data and label sets. The search fills in `found`, the last fields of `ThreeWay`."""

    data: Any
    third_axis: np.ndarray
    sets: list[LabelSet]
    found: tuple = ()

    def learnt(self, outcome: Outcome) -> ThreeWay:
        return ThreeWay(self.data.names, self.third_axis, *self.found, outcome=outcome)


def rough(plan: Plan) -> Plan:
    """The plan of the search that comes before the final run."""
    return replace(plan, chain=as_chain("vem"), max_iter=None, tol=max(plan.tol, 1e-4))


class ThreeWayModel(SearchedModel):
    _fitted: ThreeWay
    _usual_iterations: ClassVar[int]

    engine: Any
    max_iter: int

    @abstractmethod
    def _params(self, params: tuple[dict, ...]) -> dict[str, np.ndarray]:
        """`params_`, from each term's. Any leading axes, such as those of draws, stay."""

    def _wanted(self, n_clusters: Any) -> tuple:
        pair = n_clusters if isinstance(n_clusters, tuple | list | np.ndarray) else [n_clusters] * 2
        if len(pair) != 2:
            raise ValueError("`n_clusters` must be a pair: one entry for rows, one for columns.")
        return tuple(pair)

    def _planned(self, shape: tuple[int, ...], numbers: Any) -> tuple[list[LabelSet], Plan]:
        """`numbers(K, L)` is how many numbers the largest tables of a fit hold."""
        sides = zip(("rows", "columns"), shape, self._wanted(self.n_clusters), strict=False)
        plan = make_plan(self, sets := [LabelSet(*each) for each in sides])
        sizes = [each[0] for each in plan.allowed]
        what = f"A fit of {sizes[0]:,} x {sizes[1]:,} clusters"
        memory.require(_COPIES * 4.0 * numbers(*sizes), what, "Ask for fewer clusters.")
        if isinstance(plan.chain[-1], Sampler) and self.max_iter == self._usual_iterations:
            plan = replace(plan, max_iter=None)  # a sampler keeps its own schedule
        return sets, plan

    def _adopt(self, fitted: ThreeWay) -> None:
        """Items come first, before any axis of time."""
        super()._adopt(fitted)
        solution, sides = fitted.solution, []
        for side, (proba, weights) in enumerate(
            zip(solution.memberships, solution.weights, strict=True)
        ):
            if fitted.topics is None:
                proba = proba.reshape(len(fitted.third_axis), -1, proba.shape[1]).swapaxes(0, 1)
                weights = solution.coefficients.get(side, proba.mean(0, dtype=float))
            labels = proba.argmax(-1)
            sides.append((labels, proba, weights, np.argsort(labels, 0, kind="stable")))
        self.row_labels_, self.row_proba_, self.row_weights_, self.row_order_ = sides[0]
        self.column_labels_, self.column_proba_, self.column_weights_, self.column_order_ = sides[1]
        self.n_clusters_, self.params_ = solution.sizes, self._params(solution.params)
        if self.draws_ and (draws := solution.draws or solution.spread):
            self.draws_ |= self._params(draws.params)
        own = solution.sizes + (() if fitted.topics is None else (len(fitted.topics),))
        lines = [
            dict(zip(("row_clusters", "column_clusters", "topics"), sizes, strict=False))
            | {"icl": icl, "chosen": sizes == own}
            for sizes, icl in sorted(fitted.scores.items())
        ]
        self.search_ = pd.DataFrame(lines) if len(lines) > 1 else None

    def _table(self, side: int) -> pd.DataFrame:
        check_is_fitted(self)
        proba, frame = self._fitted.solution.memberships[side], self._fitted.items(side)
        frame = frame.assign(cluster=proba.argmax(1), probability=proba.max(1))
        frame = frame.sort_values("position", kind="stable", ignore_index=True)
        return frame.filter(["name", "time", "cluster", "probability"])

    def row_table(self) -> pd.DataFrame:
        """The rows and their clusters.

        Returns
        -------
        DataFrame
            Each row's `name`, `cluster`, and its `probability`; over time, at each `time`.
        """
        return self._table(0)

    def column_table(self) -> pd.DataFrame:
        """The columns and their clusters.

        Returns
        -------
        DataFrame
            As `row_table`.
        """
        return self._table(1)
