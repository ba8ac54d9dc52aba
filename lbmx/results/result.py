"""All that a fit learns. An estimator's attributes, methods and saved file read this alone."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lbmx.data.slices import items
from lbmx.families._categorical import bernoulli
from lbmx.families.closed_forms import Units
from lbmx.families.family import Family, Params
from lbmx.model import gaps
from lbmx.model.design import Design
from lbmx.model.effects.fitting import fitted
from lbmx.model.encoding import Encoding
from lbmx.model.solvers.augmented import OwnFamily
from lbmx.selection.fitting import Outcome
from lbmx.selection.solution import Solution

Key = tuple  # two sets, and perhaps a layer's name


def key_text(key: Key) -> str:
    return ":".join(map(str, key))


@dataclass(frozen=True, eq=False)
class Part:
    """A set of columns. Outside a mixed table it has neither a name nor positions."""

    name: str | None
    columns: np.ndarray | None
    encoding: Encoding

    @property
    def family(self) -> Family:
        return self.encoding.family


class Shape(NamedTuple):
    """A term, less its cells."""

    encoding: Encoding
    ends: tuple[int, ...]
    symmetric: bool


@dataclass(frozen=True, eq=False)
class Table:
    """One table of a fit, with the encodings at which that fit began.

    `sides` are the label set of its rows, then that of each part's columns. With informative gaps
    each part has a mask, whose ones are the missing cells if it is `marked`, and else the observed
    ones. The masks' terms follow the parts'. The cells of a table of "texts" or of "periods" have a
    third axis, of words or of times. It has no parts, unless they have a family.
    """

    sides: tuple[int, ...]
    shape: tuple[int, int]
    row_names: np.ndarray | None = None
    column_names: np.ndarray | None = None
    parts: tuple[Part, ...] = ()
    symmetric: bool = False
    masks: tuple[Part, ...] = ()
    marked: tuple[bool, ...] = ()
    key: Key | None = None
    unstored: str = "zero"
    kind: str = "cells"

    @property
    def graph(self) -> bool:
        return self.sides[0] == self.sides[1]

    @property
    def terms(self) -> list[Shape]:
        if not self.parts:
            own: list[Any] = [bernoulli()] * (self.kind == "texts") + [OwnFamily()]
            return [Shape(Encoding(family, Units()), (0, 1), False) for family in own]
        pairs = zip(self.parts + self.masks, self.sides[1:] * 2, strict=False)
        return [Shape(part.encoding, (self.sides[0], side), self.symmetric) for part, side in pairs]


@dataclass(frozen=True, eq=False)
class FitResult:
    """The tables, and the outcome of their fit.

    `sets` has, for each label set of linked tables, its name and, in a table of mixed types, its
    part's. `designs` are those of the sets that have features, and `known` the labels that were
    given. `seen` is the same fit under the view of the cells that found its clusters, if there was
    one. `extras` holds, by name, any further arrays and tables that an estimator keeps.

    The properties from `table` on are those of a result that has one table, such as any of `views`.
    """

    tables: tuple[Table, ...]
    outcome: Outcome
    sets: tuple[tuple[Hashable, str | None], ...] = ()
    designs: dict[int, Design] = field(default_factory=dict)
    known: tuple[np.ndarray | None, ...] = ()
    seen: "FitResult | None" = None
    explanation: str = ""
    extras: dict[str, Any] = field(default_factory=dict)
    dtype: str = "float32"

    @classmethod
    def of(cls, table: Table, solution: Solution) -> "FitResult":
        """That of one table at one solution, with no search behind it."""
        return cls((table,), Outcome(solution, solution.sizes))

    @property
    def solution(self) -> Solution:
        return self.outcome.solution

    @property
    def terms(self) -> list[Shape]:
        return [term for table in self.tables for term in table.terms]

    @property
    def side_names(self) -> list[str]:
        """What goes before "weights", "labels" or "clusters" to name each side's."""
        if self.sets:
            return [f"{name}.{part}_" if part else f"{name}_" for name, part in self.sets]
        if self.graph:
            return [""]
        return ["row_", *([self.prefix(part) + "column_" for part in self.parts] or ["column_"])]

    @property
    def prefixes(self) -> list[str]:
        """What goes before the names of each view's parameters."""
        return [key_text(x.key) + "." if x.key else "" for x in self.tables if x.kind == "cells"]

    def level(self, sizes: Sequence[int]) -> dict[Any, int]:
        """How `levels_` gives these sizes."""
        names = [name for name, _ in self.sets] or ["rows", *["columns"] * (len(sizes) - 1)]
        return {
            name: sum(k for k, own in zip(sizes, names, strict=True) if own == name)
            for name in names
        }

    def by_set(self, values: Any) -> dict:
        """One value for each side, by set; and in a table of mixed types, by part within it."""
        found: dict = {}
        for (name, part), value in zip(self.sets, values, strict=True):
            found[name] = value if part is None else found.get(name, {}) | {part: value}
        return found

    def items(self, side: int) -> pd.DataFrame:
        """The `name` and the `position` of each of a side's items, and perhaps its `time`."""
        table = next(table for table in self.tables if side in table.sides)
        place = table.sides.index(side)
        names = _names(table, min(place, 1))
        at = table.parts[place - 1].columns if place and table.parts else None
        at = np.arange(len(names)) if at is None else at
        frame = pd.DataFrame({"name": names[at], "position": at})
        if table.kind != "periods":
            return frame
        frame = pd.DataFrame({"time": self.extras["times"]}).merge(frame, "cross")
        return frame[self.masks[place].ravel()].reset_index(drop=True)

    @cached_property
    def masks(self) -> tuple[np.ndarray, ...]:
        """Over time, (T, n) and (T, d): the periods in which a row, or a column, is an item."""
        everyone = [np.ones((len(self.extras["times"]), length), bool) for length in self.shape]
        return items(self.extras.get("present", everyone), self.extras.get("chained", False))

    @cached_property
    def unrolled(self) -> "FitResult":
        """A fit over time as that of one matrix, whose rows and columns are those items."""
        shape: Any = tuple(int(mask.sum()) for mask in self.masks)
        table = replace(self.table, shape=shape, row_names=None, column_names=None, kind="cells")
        return replace(self, tables=(table,))

    @cached_property
    def views(self) -> list["FitResult"]:
        """The fit as each of its tables of cells sees it."""
        if not self.sets:
            return [self] * (self.table.kind == "cells")
        views, first = [], 0
        for i, table in enumerate(self.tables):
            terms = slice(first, first := first + len(table.terms))
            sides = table.sides[:1] if table.graph else table.sides
            solution = self.solution.restricted(sides, terms)
            outcome = Outcome(solution, solution.sizes, criterion=self.outcome.criterion)
            own = replace(table, sides=tuple(map(sides.index, table.sides)), key=None)
            views.append(
                FitResult(
                    (own,),
                    self.outcome if len(self.tables) == 1 else outcome,
                    designs={i: self.designs[s] for i, s in enumerate(sides) if s in self.designs},
                    seen=self.seen and self.seen.views[i],
                    extras={"unestimated": self.extras.get("unestimated", ())},
                    dtype=self.dtype,
                )
            )
        return views

    @property
    def table(self) -> Table:
        if len(self.tables) > 1:
            raise TypeError("This takes the model of one table. Each has one: `model.table(key)`.")
        return self.tables[0]

    shape = property(lambda self: self.table.shape)
    row_names = property(lambda self: self.table.row_names)
    column_names = property(lambda self: self.table.column_names)
    graph = property(lambda self: self.table.graph)
    symmetric = property(lambda self: self.table.symmetric)

    @property
    def sides(self) -> tuple[int, ...]:
        """The side of each part's columns."""
        return self.table.sides[1:]

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """With the effects of this solution."""
        pairs = zip_longest(self.table.parts, self.solution.effects[: len(self.table.parts)])
        return tuple(replace(x, encoding=fitted(x.encoding, own)) if own else x for x, own in pairs)

    @property
    def mixed(self) -> bool:
        return any(part.name is not None for part in self.table.parts)

    def prefix(self, part: Part) -> str:
        return f"{part.name}." if self.mixed else ""

    def keyed(self, values: Any) -> Any:
        """One value for each part: by name in a mixed table, else the only one."""
        values = list(values)
        names = (part.name for part in self.parts)
        return dict(zip(names, values, strict=True)) if self.mixed else values[0]

    def names(self, axis: int) -> pd.Index:
        return _names(self.table, axis)

    def columns(self, part: Part) -> np.ndarray:
        return np.arange(self.shape[1]) if part.columns is None else part.columns

    @cached_property
    def params(self) -> tuple[Params, ...]:
        """Those of the observed cells: one value per block, in the data's units."""
        pairs = zip(self.parts, self.solution.params, strict=False)
        return tuple(part.encoding.restore(x) for part, x in pairs)

    @property
    def ensemble(self) -> list["FitResult"]:
        """The fits whose predictions of cells are averaged: as a rule, this one alone."""
        others = [] if self.outcome.chosen else self.outcome.ensemble
        return [replace(self, outcome=Outcome(x, x.sizes), seen=None) for x in others] or [self]

    @cached_property
    def mask(self) -> "FitResult | None":
        """The masks of informative gaps, as a table of their own."""
        if not (table := self.table).masks:
            return None
        sides, terms = range(len(self.solution.sizes)), slice(len(table.parts), None)
        masks = replace(table, parts=table.masks, masks=())
        return FitResult.of(masks, self.solution.restricted(sides, terms))

    def cluster_means(self, i: int, axis: int, values: Any) -> np.ndarray:
        """The mean, in each of a part's clusters, of a value for each row or column."""
        labels = self.solution.partition.labels[self.sides[i] if axis else 0]
        means = np.bincount(labels, np.broadcast_to(values, len(labels))) / np.bincount(labels)
        return np.expand_dims(means, 1 - axis)

    def block_cells(self, i: int) -> np.ndarray:
        """The number of cells in each of a part's blocks, observed or not."""
        counts = self.solution.partition.counts
        return np.outer(counts[0], counts[self.sides[i]]) - (
            np.diag(counts[0]) if self.graph else 0
        )

    def expected(self, i: int) -> np.ndarray:
        """About what a cell of each block is expected to be, with its effects."""
        encoding, params = self.parts[i].encoding, self.params[i]
        effects, mean = encoding.effects, partial(self.cluster_means, i)
        if "rate" in params:
            rows, columns = encoding.sizes or (1, 1)
            return params["rate"] * mean(0, rows) * mean(1, columns)
        if "probability" in params:
            return params["probability"]
        shifted = params["mean"] + mean(0, effects.rows.get("row", 0))
        return mean(1, effects.columns.get("column", 0)) + mean(1, encoding.scale) * shifted

    @cached_property
    def selections(self) -> list[gaps.Selection]:
        """How each part's cells came to be observed."""
        if not self.mask:
            return [gaps.Selection(part.family, np.ones(()), 0.0) for part in self.parts]
        found = []
        for i, part in enumerate(self.parts):
            cells, share = self.block_cells(i), np.minimum(self.mask.expected(i), 1)
            cells = np.triu(cells) / (1 + np.eye(len(cells))) if self.symmetric else cells
            rows, columns = part.encoding.sizes or (1, 1)
            exposure = self.cluster_means(i, 0, rows) * self.cluster_means(i, 1, columns)
            share = 1 - share if self.table.marked[i] else share
            found.append(gaps.selection(part.family, self.params[i], share, cells, exposure))
        return found


def _names(table: Table, axis: int) -> pd.Index:
    names = table.column_names if axis else table.row_names
    return (
        pd.RangeIndex(table.shape[axis]) if names is None else pd.Index(names, tupleize_cols=False)
    )
