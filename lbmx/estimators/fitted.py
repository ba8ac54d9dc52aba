"""All that an estimator learns. Its attributes, methods and saved file derive from this."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lbmx.families.family import Family, Params
from lbmx.model import gaps
from lbmx.model.design import Design
from lbmx.model.encoding import Encoding
from lbmx.selection.fitting import Outcome
from lbmx.selection.solution import Solution


@dataclass(frozen=True, eq=False)
class Part:
    """A set of columns. Outside a mixed table it has neither a name nor positions."""

    name: str | None
    columns: np.ndarray | None
    encoding: Encoding
    unstored: str = "zero"  # as the fitted data said of itself

    @property
    def family(self) -> Family:
        return self.encoding.family

    def covariates(self, covariates: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return own_covariates(self.family.bind(covariates), self.columns, covariates)


def own_covariates(
    family: Family, columns: np.ndarray | None, covariates: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Those that a family takes, on its own columns."""
    taken = {name: covariates[name] for name, *_ in family.covariates if name not in family.held}
    return {k: x if columns is None or x.shape[1] == 1 else x[:, columns] for k, x in taken.items()}


class Shape(NamedTuple):
    """A term, less its cells."""

    encoding: Encoding
    ends: tuple[int, ...]
    symmetric: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Learnt(ABC):
    """What every block model keeps. `designs` are those of the label sets that have features."""

    outcome: Outcome
    explanation: str = ""
    designs: dict[int, Design] = field(default_factory=dict)

    @property
    def solution(self) -> Solution:
        return self.outcome.solution

    @property
    @abstractmethod
    def terms(self) -> list[Shape]: ...

    @property
    @abstractmethod
    def side_names(self) -> list[str]:
        """What goes before "weights", "labels" or "clusters" to name each side's."""

    @property
    @abstractmethod
    def views(self) -> list["Fitted"]:
        """The fit as each of its tables sees it."""

    @abstractmethod
    def items(self, side: int) -> pd.DataFrame:
        """The `name` and the `position` of each of a side's items."""

    @property
    def prefixes(self) -> list[str]:
        """What goes before the names of each view's parameters."""
        return [""] * len(self.views)

    def level(self, sizes: Sequence[int]) -> dict[Any, int]:
        """How `levels_` gives these sizes."""
        return {"rows": sizes[0]} | ({"columns": sum(sizes[1:])} if sizes[1:] else {})


@dataclass(frozen=True, eq=False)
class Fitted(Learnt):
    """The fit of one table.

    With informative gaps each part has a mask, whose ones are the missing cells if it is `marked`,
    and else the observed ones. The masks' terms follow the parts'.
    """

    parts: tuple[Part, ...]
    shape: tuple[int, int]
    row_names: np.ndarray | None
    column_names: np.ndarray | None
    graph: bool
    symmetric: bool
    masks: tuple[Part, ...] = ()
    marked: tuple[bool, ...] = ()

    @property
    def terms(self) -> list[Shape]:
        pairs = zip(self.parts + self.masks, self.sides * 2, strict=False)
        return [Shape(part.encoding, (0, side), self.symmetric) for part, side in pairs]

    @property
    def views(self) -> list["Fitted"]:
        return [self]

    def items(self, side: int) -> pd.DataFrame:
        at = self.columns(self.parts[side - 1]) if side else np.arange(self.shape[0])
        return pd.DataFrame({"name": self.names(min(side, 1))[at], "position": at})

    @cached_property
    def mask(self) -> "Fitted":
        """The masks as a table of their own."""
        sides = range(len(self.solution.sizes))
        solution = self.solution.restricted(sides, slice(len(self.parts), None))
        return replace(self, parts=self.masks, masks=(), outcome=Outcome(solution, solution.sizes))

    @cached_property
    def selections(self) -> list[gaps.Selection]:
        found, counts = [], self.solution.partition.counts
        for i, (part, side) in enumerate(zip(self.parts, self.sides, strict=True)):
            if not self.masks:
                found.append(gaps.Selection(part.family, np.ones(()), 0.0))
                continue
            cells = np.outer(counts[0], counts[side]) - (np.diag(counts[0]) if self.graph else 0)
            cells = np.triu(cells) / (1 + np.eye(len(cells))) if self.symmetric else cells
            share, sizes = self.mask.reported(i)["probability"], part.encoding.sizes or (1, 1)
            exposure = self._mean(i, 0, sizes[0]) * self._mean(i, 1, sizes[1])
            share = 1 - share if self.marked[i] else share
            found.append(gaps.selection(part.family, self.params[i], share, cells, exposure))
        return found

    @property
    def mixed(self) -> bool:
        return self.parts[0].name is not None

    @property
    def sides(self) -> tuple[int, ...]:
        """The side of each part's columns."""
        return (0,) if self.graph else tuple(range(1, len(self.parts) + 1))

    @property
    def side_names(self) -> list[str]:
        return (
            [""]
            if self.graph
            else ["row_", *(self.prefix(part) + "column_" for part in self.parts)]
        )

    def prefix(self, part: Part) -> str:
        return f"{part.name}." if self.mixed else ""

    def keyed(self, values: Any) -> Any:
        """One value for each part: by name in a mixed table, else the only one."""
        values = list(values)
        return (
            {part.name: x for part, x in zip(self.parts, values, strict=True)}
            if self.mixed
            else values[0]
        )

    def names(self, axis: int) -> pd.Index:
        names = self.column_names if axis else self.row_names
        return (
            pd.RangeIndex(self.shape[axis])
            if names is None
            else pd.Index(names, tupleize_cols=False)
        )

    def columns(self, part: Part) -> np.ndarray:
        return np.arange(self.shape[1]) if part.columns is None else part.columns

    @cached_property
    def params(self) -> tuple[Params, ...]:
        """Those of the observed cells: one value per block, in the data's units."""
        return tuple(
            part.encoding.restore(x)
            for part, x in zip(self.parts, self.solution.params, strict=False)
        )

    @property
    def ensemble(self) -> list["Fitted"]:
        """The fits whose predictions of cells are averaged: as a rule, this one alone."""
        others = [] if self.outcome.chosen else self.outcome.ensemble
        return [replace(self, outcome=replace(self.outcome, solution=x)) for x in others] or [self]

    def effects(self, part: Part) -> dict[str, np.ndarray]:
        """Each effect by name, with the sizes as "row" and "column"."""
        encoding = part.encoding
        sizes = zip(("row", "column"), encoding.sizes or (), encoding.sized, strict=False)
        return (
            {name: x for name, x, on in sizes if on}
            | encoding.effects.rows
            | encoding.effects.columns
        )

    def _mean(self, i: int, axis: int, values: Any) -> np.ndarray:
        """The mean, in each of a part's clusters, of a value for each row or column."""
        labels = self.solution.partition.labels[self.sides[i] if axis else 0]
        means = np.bincount(labels, np.broadcast_to(values, len(labels))) / np.bincount(labels)
        return np.expand_dims(means, 1 - axis)

    def described(self) -> tuple[Any, Any, Any]:
        """`params_`, `family_` and `effects_`."""
        return (
            self.keyed(map(self.reported, range(len(self.parts)))),
            self.keyed(part.family for part in self.parts),
            self.keyed(map(self.effects, self.parts)),
        )

    def reported(self, i: int) -> Params:
        """A part's `params_`. Under family="auto", each kind of data always has the same keys."""
        part, params = self.parts[i], self.selections[i].whole(self.params[i])
        encoding, own = part.encoding, part.family.by_scope(params)
        if encoding.cells is None or "probability" in own:
            return own
        mean, effects = partial(self._mean, i), self.effects(part)
        scale = mean(1, encoding.scale)
        if "rate" in own:
            cell = own["rate"] * mean(0, effects.get("row", 1)) * mean(1, effects.get("column", 1))
        else:
            shifted = own["mean"] + mean(0, effects.get("row", 0))
            cell = mean(1, effects.get("column", 0)) + scale * shifted
            own["variance"] = params["variance"]
        derived = {
            "binary": {"probability": np.minimum(cell, 1)},
            "counts": {"rate": cell},
            "reals": {"mean": cell, "variance": cell * scale},
        }
        return own | {name: x for name, x in derived[encoding.cells].items() if name not in own}
