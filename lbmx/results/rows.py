"""Data that are given to a fitted model: new rows, new columns, or the fitted cells again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lbmx.data.alignment import check_names, covariates_by_name
from lbmx.data.graphs import without_loops
from lbmx.data.intake import as_covariates, as_named, finite_covariates, take_columns
from lbmx.data.matrix import Matrix
from lbmx.data.named import NamedMatrix
from lbmx.model import gaps
from lbmx.model.column_sets import check_cells, own_covariates, read_cells
from lbmx.model.effects.distributions import link
from lbmx.model.effects.fitting import for_new
from lbmx.model.effects.known import as_batches, as_offset, known_effects, take_batches
from lbmx.model.effects.values import BATCHES, Effects
from lbmx.model.strays import without_strays
from lbmx.results.result import FitResult, Part
from lbmx.selection.dataset import Asked, Observed


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked cells, with an entry for each part. `axis` is that of any new items."""

    named: NamedMatrix
    matrices: tuple[Matrix, ...]
    covariates: tuple[dict[str, np.ndarray], ...]
    axis: int | None = None
    known: tuple[Effects, ...] = ()

    def parts(self, result: FitResult) -> tuple[Part, ...]:
        """A result's parts, with the effects at which these items start."""
        if self.axis is None:
            return result.parts
        known = self.known or [Effects()] * len(self.matrices)
        return tuple(
            replace(part, encoding=for_new(part.encoding, matrix, self.axis, own))
            for part, matrix, own in zip(result.parts, self.matrices, known, strict=True)
        )

    def masks(self, result: FitResult) -> "Rows":
        """Which of these cells are observed, as a fit with informative gaps marks them."""
        masks = map(gaps.mask, self.matrices, result.table.marked)
        if result.graph and self.axis is None:
            masks = (without_loops(mask)[0] for mask in masks)  # type: ignore[assignment]
        return Rows(self.named, tuple(masks), ({},) * len(self.matrices), self.axis)

    def observed(
        self, result: FitResult, sides: Sequence[int], mask: bool = False
    ) -> list[Observed]:
        """The fitted cells as the terms of a dataset, whose label sets are `sides`."""
        terms, symmetric = [], result.symmetric
        each = zip(result.parts, sides[1:], self.matrices, self.covariates, strict=True)
        for part, side, matrix, given in each:
            effects, ends = part.encoding.effects, (sides[0], side)
            batch = {name: x for name, x in effects.rows.items() if name in BATCHES}
            known = Effects(batch, offset=effects.offset)
            terms.append(Observed(matrix, Asked(), ends, symmetric, given, known, mask=mask))
        if result.mask:
            terms += self.masks(result).observed(result.mask, sides, mask=True)
        return terms


def _had(part: Part, name: str) -> bool:
    effects = part.encoding.effects
    return effects.offset is not None if name == "offset" else BATCHES[0] in effects.rows


def _known(result: FitResult, part: Part, named: NamedMatrix, batch: Any, offset: Any) -> Effects:
    effects = part.encoding.effects
    by_column = effects.offset is not None and len(effects.offset) == 1  # it serves any rows
    for name, given in ("batch", batch), ("offset", offset):
        if given is not None and not any(_had(each, name) for each in result.parts):
            raise ValueError(
                f"The model was fitted with no `{name}`, so this one would be ignored."
            )
        if given is None and _had(part, name) and not (name == "offset" and by_column):
            raise ValueError(f"The model was fitted with `{name}`, so new rows need theirs.")
    marks = None if batch is None else as_batches(batch, named, effects.pooled.get("batches", ()))
    own = None if offset is None else as_offset(offset, named)
    found = known_effects(marks, own, link(part.family), part.columns)
    return found if offset is not None else replace(found, offset=effects.offset)


def read_rows(
    result: FitResult,
    X: Any,
    covariates: Mapping[str, Any] | None = None,
    batch: Any = None,
    offset: Any = None,
    *,
    whole: bool = False,
    values_only: bool = False,
    owner: str = "the model",
) -> Rows:
    """New rows in a fitted model's terms; or with `whole`, the very data that it was fitted on.

    With `values_only` the rows need no covariates, batches or offset.
    """
    column = result.extras.get("batch_column")
    X, own = take_batches(X, column if batch is None else batch, strict=batch is not None)
    named, batch, entries = as_named(X, backed=not whole), own, []
    if len(named.shape) > 1 and named.shape[1] != result.shape[1]:
        raise ValueError(
            f"X has {named.shape[1]} features, but {owner} is expecting {result.shape[1]} "
            "features as input."
        )
    check_names(result.column_names, named.column_names, "column")
    if whole and named.shape[0] != result.shape[0]:
        raise ValueError(
            f"X must be the fitted data, with {result.shape[0]} rows; got {named.shape[0]}."
        )
    if whole:
        check_names(result.row_names, named.row_names, "row")
    covariates = covariates_by_name(covariates, named.row_names, result.column_names)
    for part in result.parts:
        cells = take_columns(named, part.columns)
        matrix, _ = read_cells(cells, part.family, result.table.unstored)
        if whole and result.graph:
            matrix = without_loops(matrix)[0]
        taken: dict[str, np.ndarray] = {}
        if not (values_only and part.family.covariates):
            given = as_covariates(covariates, (matrix.shape[0], result.shape[1]))
            given = own_covariates(part.family.bind(given), part.columns, given)
            taken, bounds = finite_covariates(given, matrix), part.encoding.bounds
            usual = matrix if bounds is None else without_strays(matrix, bounds)
            check_cells(cells, usual, part.family, taken)
        unasked = whole or (values_only and batch is None and offset is None)
        effects = Effects() if unasked else _known(result, part, named, batch, offset)
        entries.append((matrix, taken, effects))
    matrices, taken_by_part, known = zip(*entries, strict=True)
    return Rows(named, matrices, taken_by_part, None if whole else 0, known)


def read_columns(result: FitResult, links: Any, count: int) -> Rows:
    """The cells of `count` new columns; in a directed graph, the links into new nodes."""
    named, (part,), shape = as_named(links), result.parts, (result.shape[0], count)
    if tuple(named.shape[:2]) != shape:
        raise ValueError(
            f"`incoming` has a row for each fitted node and a column for each new one, {shape}; "
            f"got {named.shape}."
        )
    if not places_columns(part):
        raise ValueError(
            "New columns, or `incoming` links, cannot be placed under covariates, an offset or a "
            "scale for each column."
        )
    check_names(result.row_names, named.row_names, "row")
    matrix, _ = read_cells(named, part.family, result.table.unstored)
    check_cells(named, matrix, part.family, {})
    return Rows(named, (matrix,), ({},), 1)


def places_columns(part: Part) -> bool:
    """Whether a new column needs nothing that only a fit could give it."""
    effects = part.encoding.effects
    fixed = set(effects.columns) - set(effects.spreads)
    if part.encoding.sizes:
        fixed.discard("column_scale")
    return not (part.family.covariates or fixed or effects.offset is not None)
