"""What the page shows of any model: one matrix, with the clusters of its sides at each level."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lbmx.data.matrix import Matrix
from lbmx.views.cells import coded
from lbmx.views.panel import Panel

SURE = 0.9  # the probability under which a member is called unsure


@dataclass(frozen=True, eq=False)
class Side:
    """The rows, the nodes, or one set of columns. `memberships` are those of the model's level."""

    noun: str  # in the plural
    names: pd.Index
    memberships: np.ndarray
    ranking: np.ndarray  # positions, the most typical first
    levels: list[np.ndarray]  # the labels at each
    own: int = 0  # the level of the model that was given
    ranked_by: str = "Most typical"
    classes: Any = None
    notes: pd.Series | None = None  # a further text about each item
    clustered: bool = True  # else each item stands alone, as a component of words does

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
        return coded(self.classes, len(self.names))

    @cached_property
    def leaves(self) -> np.ndarray:
        """Each item's finest cluster, numbered so that a cluster of any level is a run of them."""
        leaves = np.zeros(len(self.names), int)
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
        return np.lexsort((self.known[0], self.leaves))

    def leading(self, labels: np.ndarray, count: int) -> np.ndarray:
        """The positions of each cluster's `count` most typical members, in that order."""
        ranked = pd.Series(labels[self.ranking])
        return self.ranking[ranked.groupby(ranked).cumcount() < count]


@dataclass(frozen=True, eq=False)
class Sheet:
    """The cells between the rows and one side, which in a graph is the rows again."""

    side: int
    parameter: str  # the one that colours the blocks
    blocks: Panel
    pieces: Callable[[], Iterator[tuple[slice, Matrix]]] | None  # None without the data
    part: Any = None


@dataclass(frozen=True, eq=False)
class Ladder:
    """The levels, a line each. The first `sized` columns count clusters, and criteria follow."""

    criteria: pd.DataFrame
    sized: int
    criterion: str  # the one that chose
    own: int  # the line of the model that was given
    recommended: int


@dataclass(frozen=True, eq=False)
class Scene:
    """Linked networks have a scene for each table, and a dynamic model one for each time."""

    sides: list[Side]
    sheets: list[Sheet]
    blocks: list[pd.DataFrame]  # each level's `summary()`, with the `sheet` of each line
    title: str = ""
    ladder: Ladder | None = None
    markers: pd.DataFrame | None = None  # by the `first` and `last` leaf of a cluster of rows
    curves: dict[str, Any] | None = None  # the `times`, and the `basis` that the means are on
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    printed: bool = True


@dataclass(frozen=True, eq=False)
class Story:
    """A whole page."""

    headline: str
    fitted: str  # what was fitted, and why
    facts: dict[str, str]
    scenes: list[Scene]
    doubts: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    charts: dict[str, pd.DataFrame] = field(default_factory=dict)  # a line for each column
    tried: pd.DataFrame | None = None  # the sizes that the search visited
    search: dict[str, Any] | None = None  # and their drawing
    changes: str = "Table"  # what differs between the scenes
