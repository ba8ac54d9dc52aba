"""Any cells as numbers that can be averaged: a cell has one feature, or several."""

from collections.abc import Iterator

import numpy as np

from lbmx.data.arrays import one_hot
from lbmx.data.matrix import Matrix
from lbmx.families.family import Family
from lbmx.model.column_sets import levels_of
from lbmx.model.effects.distributions import link, located
from lbmx.model.effects.values import scaled, shifts
from lbmx.results.result import FitResult, Part
from lbmx.results.rows import Rows


def is_numeric(levels: tuple) -> bool:
    return all(isinstance(level, int | float) for level in levels)


def is_ordered(family: Family) -> bool:
    return getattr(family.declaration, "ordered", False)


def level_features(family: Family) -> np.ndarray | None:
    """(levels, features): an ordered level's value or position; else an indicator for each."""
    if not (levels := levels_of(family)):
        return None
    if not is_ordered(family):
        return np.eye(len(levels))
    return np.array(levels if is_numeric(levels) else range(len(levels)), float)[:, None]


def feature_labels(family: Family) -> list[str]:
    if (levels := levels_of(family)) and not is_ordered(family):
        return list(map(str, levels))
    return list(map(str, range(family.cell_shape[0]))) if family.cell_shape else [""]


def features(family: Family, matrix: Matrix) -> Iterator[tuple[Matrix, float]]:
    """Each feature as a matrix plus an offset, which keeps unstored cells at 0."""
    if (table := level_features(family)) is not None:
        codes = np.nan_to_num(matrix.stored, nan=-1).astype(int)
        for column in table.T:
            yield matrix.holding(np.append(column - column[0], np.nan)[codes]), column[0]
    elif matrix.cell_shape:
        yield from (
            (matrix.like(np.ascontiguousarray(x)), 0.0) for x in np.moveaxis(matrix.values, 2, 0)
        )
    else:
        yield matrix, 0.0


def is_shifted(part: Part) -> bool:
    """Whether effects move or scale the cells, as they do real numbers."""
    return located(part.family) and not part.family.held and bool(part.encoding.effects.inputs)


def is_sized(part: Part) -> bool:
    """Whether the cells have sizes, or are counts whose sizes were found not to differ."""
    encoding = part.encoding
    return bool(encoding.sizes) or (encoding.cells == "counts" and link(part.family) == "log")


def has_effects(fitted: FitResult) -> bool:
    return any(is_sized(part) or is_shifted(part) for part in fitted.parts)


def _column_shares(fitted: FitResult, i: int) -> np.ndarray:
    """Values in proportion to the columns' totals in the fit."""
    encoding, solution, params = fitted.parts[i].encoding, fitted.solution, fitted.params[i]
    memberships = solution.memberships[0], solution.memberships[fitted.sides[i]]
    rows, columns = encoding.smoothed_sizes((len(memberships[0]), len(memberships[1])))
    if "rate" not in params or (encoding.sizes and not encoding.effects.spreads):
        return columns
    return columns * (memberships[1] @ (rows @ memberships[0] @ params["rate"]))


def check_relative(fitted: FitResult) -> None:
    if not has_effects(fitted):
        raise ValueError(
            "relative=True takes out a model's sizes and effects, and this one has none: fit it "
            "with `degree_corrected=True` or with `effects`."
        )


def relative_means(fitted: FitResult, rows: Rows, means: np.ndarray) -> np.ndarray:
    """The rows' `means` over the groups of columns, with the sizes and effects taken out.

    Counts become observed over expected, and real numbers observed less expected, in their columns'
    scales. So a row that has no cell in a group gets 1, or 0.
    """
    check_relative(fitted)
    solution, means, start = fitted.solution, means.copy(), 0
    for i, (part, matrix) in enumerate(zip(rows.parts(fitted), rows.matrices, strict=True)):
        side = fitted.sides[i]
        marks = one_hot(solution.partition.labels[side], solution.sizes[side]).astype(float)
        own = slice(start, start := start + marks.shape[1] * len(feature_labels(part.family)))
        if is_sized(part) and not matrix.cell_shape:
            totals = matrix.sums(0, marks)[0]
            shares = matrix.sums(0, marks * _column_shares(fitted, i)[:, None])[1]
            expected = shares * (totals.sum(1) / shares.sum(1).clip(1e-30))[:, None]
            means[:, own] = np.divide(totals, expected, np.ones_like(totals), where=expected > 0)
        elif is_shifted(part):
            effects = part.encoding.effects
            row_shifts, column_shifts = shifts(effects, matrix.shape)
            totals, counts = scaled(matrix, effects).sums(0, marks)
            totals -= matrix.sums(0, marks * column_shifts[:, None])[1]
            found = totals / np.maximum(counts, 1) - row_shifts[:, None] - effects.pooled["centre"]
            means[:, own] = np.where(counts > 0.5, found, 0)
    return means
