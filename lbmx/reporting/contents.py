"""What a page holds: one or more matrices, with the clusters of their sides at each level."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lbmx.data.graphs import without_loops
from lbmx.data.matrix import Matrix
from lbmx.data.named import NamedMatrix
from lbmx.diagnostics.markers import Moments
from lbmx.results.cell_features import feature_labels
from lbmx.results.result import FitResult, Part
from lbmx.views.blocks import Choices
from lbmx.views.cells import read
from lbmx.views.panel import as_text

SURE = 0.9  # the probability under which a member is called unsure


@dataclass(frozen=True, eq=False)
class Side:
    """The rows, the nodes, or one set of columns. `memberships` are those of the model's level."""

    noun: str  # in the plural
    names: pd.Index
    memberships: np.ndarray
    ranking: np.ndarray  # positions, the most typical first
    levels: list[np.ndarray]  # the labels at each
    own: int  # the level of the model that was given
    groupings: dict[str, tuple[np.ndarray, tuple]]  # known classes and batches, as codes and names
    irrelevant: np.ndarray
    ranked_by: str = "Most typical"
    notes: pd.Series | None = None  # a further text about each item
    clustered: bool = True  # else each item stands alone, as a component of words does

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def labels(self) -> np.ndarray:
        return self.levels[self.own]

    @cached_property
    def probability(self) -> np.ndarray:
        return self.memberships[np.arange(len(self.labels)), self.labels]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=self.memberships.shape[1])

    @cached_property
    def known(self) -> tuple[np.ndarray, tuple]:
        """Each item's class as a number, -1 if it has none; and the classes."""
        return self.groupings.get("class", (np.full(self.size, -1), ()))

    @cached_property
    def leaves(self) -> np.ndarray:
        """Each item's finest cluster, numbered so that a cluster of any level is a run of them."""
        leaves = np.zeros(len(self.labels), int)
        for labels in sorted(self.levels, key=np.max):
            pairs = leaves * (int(labels.max()) + 1) + labels
            leaves = (np.cumsum(np.bincount(pairs) > 0) - 1)[pairs]
        return leaves

    @cached_property
    def groups(self) -> np.ndarray:
        """(levels, leaves): the cluster that each leaf lies in."""
        member = np.zeros(self.leaves.max() + 1, int)
        member[self.leaves] = np.arange(len(self.leaves))
        return np.array([labels[member] for labels in self.levels])

    @cached_property
    def order(self) -> np.ndarray:
        """The order that shows every level's clusters. In a leaf, a class goes together."""
        return np.lexsort([self.leaves, *(codes for codes, _ in self.groupings.values())][::-1])

    @cached_property
    def places(self) -> np.ndarray:
        return np.argsort(self.order)

    def texts(self, positions: Any = slice(None)) -> list[str]:
        return as_text(self.names[positions])

    def leading(self, labels: np.ndarray, count: int) -> np.ndarray:
        """The positions of each cluster's `count` most typical members, in that order."""
        ranked = pd.Series(labels[self.ranking])
        return self.ranking[ranked.groupby(ranked).cumcount() < count]


@dataclass(frozen=True, eq=False)
class Sheet:
    """The cells between the rows and one side, which in a graph is the rows again."""

    rows: Side
    columns: Side
    part: Part
    parameters: list[Choices]  # at each level
    matrix: Any  # None without the data
    entries: list[str]  # the times, if cells are curves

    @cached_property
    def features(self) -> list[str]:
        """The names of what a cell counts as: its levels, its entries, or one number."""
        if self.matrix.cell_shape:
            return self.entries or list(map(str, range(self.matrix.cell_shape[0])))
        return feature_labels(self.part.family)

    @cached_property
    def moments(self) -> Moments:
        """By leaf of the rows. A graph's loops are left out, as the fit leaves them."""
        cells: Matrix = without_loops(self.matrix)[0] if self.rows is self.columns else self.matrix
        return Moments.of(self.part.family, cells, self.rows.leaves)


@dataclass(frozen=True, eq=False)
class Ladder:
    """The levels, a line each. The first `sized` columns count clusters, and criteria follow."""

    sizes: list[tuple]
    criteria: pd.DataFrame
    sized: int
    criterion: str  # the one that chose
    own: int  # the line of the model that was given
    recommended: int


@dataclass(frozen=True, eq=False)
class Scene:
    """One matrix. Linked tables have a scene for each, and a dynamic model one for each time."""

    fitted: FitResult
    data: NamedMatrix | None
    sides: list[Side]
    parameters: list[list[Choices]]  # by level and set of columns
    title: str = ""
    number: int = 0  # among the fit's tables or times
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @cached_property
    def sheets(self) -> list[Sheet]:
        fitted, data = self.fitted, self.data
        each = zip(fitted.parts, fitted.sides, zip(*self.parameters, strict=True), strict=True)
        return [
            Sheet(
                self.sides[0],
                self.sides[side],
                part,
                list(parameters),
                data and read(data, part, fitted.table.unstored),
                as_text(fitted.extras.get("times", ())),
            )
            for part, side, parameters in each
        ]


@dataclass(frozen=True, eq=False)
class Contents:
    """A whole page."""

    headline: str
    fitted: str  # what was fitted
    facts: dict[str, str]
    scenes: list[Scene]
    ladder: Ladder
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    explanation: str = ""  # why the judge chose this model
    doubts: list[str] = field(default_factory=list)
    times: list[str] = field(default_factory=list)  # of the curves, or of the periods
    paths: list[Side] = field(default_factory=list)  # with a label for each item and period
    basis: np.ndarray | None = None  # of the curves
