"""All that an estimator learns. Its attributes, methods and saved file derive from this."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lbmx.models.encoding import Encoding
from lbmx.models.family import Family, Params
from lbmx.search.fitting import Outcome
from lbmx.search.solution import Solution


@dataclass(frozen=True, eq=False)
class Part:
    """A set of columns. Outside a mixed table it has neither a name nor positions."""

    name: str | None
    columns: np.ndarray | None
    encoding: Encoding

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


@dataclass(frozen=True, eq=False)
class Fitted:
    parts: tuple[Part, ...]
    shape: tuple[int, int]
    row_names: np.ndarray | None
    column_names: np.ndarray | None
    graph: bool
    symmetric: bool
    outcome: Outcome
    explanation: str = field(default="", kw_only=True)

    @property
    def solution(self) -> Solution:
        return self.outcome.solution

    @property
    def mixed(self) -> bool:
        return self.parts[0].name is not None

    @property
    def sides(self) -> tuple[int, ...]:
        """The side of each part's columns."""
        return (0,) if self.graph else tuple(range(1, len(self.parts) + 1))

    @property
    def side_names(self) -> list[str]:
        """What goes before "weights", "labels" or "clusters" to name each side's."""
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
        """One value per block, in the data's units."""
        return tuple(
            part.encoding.restore(x)
            for part, x in zip(self.parts, self.solution.params, strict=True)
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

    def reported(self, i: int) -> Params:
        """A part's `params_`. Under family="auto", each kind of data always has the same keys."""
        part, params = self.parts[i], self.params[i]
        encoding, own = part.encoding, part.family.by_scope(params)
        if encoding.cells is None or "probability" in own:
            return own
        labels = self.solution.partition.labels[0], self.solution.partition.labels[self.sides[i]]

        def mean(axis: int, values: Any) -> np.ndarray:
            values = np.broadcast_to(values, len(labels[axis]))
            return np.expand_dims(
                np.bincount(labels[axis], values) / np.bincount(labels[axis]), 1 - axis
            )

        scale, effects = mean(1, encoding.scale), self.effects(part)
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
