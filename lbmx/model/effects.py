"""Effects: a value for each row or column that is not structure.

They are estimated before the clusters, as if all the cells were one block, and then held. For real
numbers, a cell is `column + column_scale * (row + its block's value)`.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lbmx.data.matrix import Matrix

NAMES = ("row", "column", "column_scale")
_ROUNDS = 8  # of backfitting; complete cells need one


@dataclass(frozen=True, eq=False)
class Effects:
    """The effects of one set of columns.

    `rows` and `columns` map an effect's name to its value for each item. `cost` is what the
    criteria pay for them, in nats. Cells are pulled in to `limits`, each column's least and
    greatest, before a fit. `pooled` is what new rows need of the one-block fit.
    """

    rows: dict[str, np.ndarray] = field(default_factory=dict)
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    cost: float = 0.0
    limits: np.ndarray | None = None
    pooled: dict[str, Any] = field(default_factory=dict)

    @property
    def inputs(self) -> dict[str, np.ndarray]:
        """The effects, shaped as covariates are."""
        return {name: x[:, None] for name, x in self.rows.items()} | {
            name: x[None] for name, x in self.columns.items()
        }

    def pick(self, rows: np.ndarray, columns: np.ndarray) -> "Effects":
        return replace(
            self,
            rows={name: x[rows] for name, x in self.rows.items()},
            columns={name: x[columns] for name, x in self.columns.items()},
        )


def price(matrix: Matrix, axis: int) -> float:
    """The cost of one effect along an axis: as in BIC, half the log of each item's cells."""
    return float(np.log1p(matrix.margins[axis][1]).sum() / 2)


def at_cells(matrix: Matrix, axis: int, values: np.ndarray) -> np.ndarray:
    """A row's (axis 0) or a column's value at each stored cell."""
    if axis and matrix.sparse:
        return values[matrix.values.indices]
    return (values if axis else values[matrix.first_row :])[matrix.positions()[axis]]


def clipped(matrix: Matrix, limits: np.ndarray | None) -> Matrix:
    if limits is None:
        return matrix

    def clip(rows: Matrix) -> np.ndarray:
        return np.clip(
            rows.stored, *(at_cells(rows, 1, x) for x in limits.astype(rows.stored.dtype))
        )

    return matrix.map(clip)


def scaled(matrix: Matrix, effects: Effects) -> Matrix:
    """The cells within their limits and over their column's scale. Zeros stay zeros."""
    matrix, scale = clipped(matrix, effects.limits), effects.columns.get("column_scale")
    if scale is None:
        return matrix
    return matrix.map(lambda x: x.stored / at_cells(x, 1, scale.astype(x.stored.dtype)))


def shifts(effects: Effects, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """What each row and each column adds to the scaled cells."""
    columns = effects.columns.get("column", np.zeros(shape[1]))
    rows = effects.rows.get("row", np.zeros(shape[0]))
    return rows, columns / effects.columns.get("column_scale", 1)


def residuals(matrix: Matrix, effects: Effects) -> Matrix:
    """What the effects leave of real numbers. Unstored zeros must be stored for that."""
    if not ("row" in effects.rows or "column" in effects.columns):
        return scaled(matrix, effects)
    matrix = clipped(matrix.to_dense() if matrix.fill == 0 else matrix, effects.limits)

    def left(rows: Matrix) -> np.ndarray:
        values = rows.stored.copy()
        # The centre goes first, while a small spread about a large one still has its digits.
        if "column" in effects.columns:
            values -= at_cells(rows, 1, effects.columns["column"])
        if "column_scale" in effects.columns:
            values /= at_cells(rows, 1, effects.columns["column_scale"])
        if "row" in effects.rows:
            values -= at_cells(rows, 0, effects.rows["row"])
        return values

    return matrix.map(left)


def _shrink(values: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, float]:
    """Posterior means under a normal prior about 0, and its variance, estimated by moments."""
    known = np.isfinite(noise)
    if not known.any():
        return np.zeros(len(values)), 0.0
    values, prior = np.where(known, values, 0), float(np.mean(values[known] ** 2))
    for _ in range(5):
        weights = 1 / (prior + noise[known] + 1e-100) ** 2
        prior = max(float(np.average(values[known] ** 2 - noise[known], weights=weights)), 0.0)
    return values * prior / (prior + noise + 1e-100), prior


def _over(total: Any, count: np.ndarray) -> np.ndarray:
    """A quotient that is infinite where there is nothing to divide by."""
    return np.divide(total, count, out=np.full(len(count), np.inf), where=count > 0.5)


def column_moments(matrix: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's number of cells, mean, and sum of squares about that mean."""
    total, count = matrix.margins[1]
    mean = total / np.maximum(count, 1)
    origin = 0 * mean if matrix.zeros else mean
    squares = matrix.map(lambda x: np.square(x.stored - at_cells(x, 1, origin))).margins[1][0]
    squares = squares - count * (mean - origin) ** 2
    return count, mean, np.where(squares > 1e-24 * count * mean**2, squares, 0)


def _deviations(count: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The columns' standard deviations, shrunk on the log scale. A constant one has the typical."""
    varied = squares > 0
    logs = np.log(np.where(varied, squares / np.maximum(count - 1, 1), 1))
    typical = logs[varied].mean() if varied.any() else 0.0
    return np.exp((typical + _shrink(logs - typical, _over(2, (count - 1) * varied))[0]) / 2)


def _row_means(matrix: Matrix, effects: Effects) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean after the columns' effects and the centre, and the variance of that mean."""
    d = matrix.shape[1]
    inverse = np.ones(d) / effects.columns.get("column_scale", 1)
    totals, known = matrix.sums(0, np.c_[inverse, shifts(effects, matrix.shape)[1], np.ones(d)])
    count = known[:, 2]
    means = (totals[:, 0] - known[:, 1]) / np.maximum(count, 1) - effects.pooled["centre"]
    return means, _over(effects.pooled["noise"], count)


def learn_levels(
    matrix: Matrix, names: tuple[str, ...], limits: np.ndarray | None, symmetric: bool
) -> Effects:
    """Effects on real numbers, by backfitting. Those that rest on few cells are shrunk most."""
    matrix, (n, d) = clipped(matrix, limits), matrix.shape
    if not names:
        return Effects(limits=limits)
    count, mean, squares = column_moments(matrix)
    columns, rows, grand = dict[str, np.ndarray](), dict[str, np.ndarray](), matrix.profile.mean
    noise = squares.sum() / max(count.sum() - np.count_nonzero(count), 1)
    scale, centre = np.ones(d), grand
    if "column_scale" in names:
        scale = columns["column_scale"] = _deviations(count, squares)
        noise, centre = 1.0, 0.0 if "column" in names else np.average(mean / scale, weights=count)
    pooled = {"centre": float(centre), "noise": float(noise)}
    complete = matrix.profile.observed == n * d
    for _ in range(1 if complete or not {"row", "column"} <= set(names) else _ROUNDS):
        if "column" in names:
            taken = matrix.sums(1, rows["row"][:, None])[1][:, 0] if rows else 0
            own = mean - scale * taken / np.maximum(count, 1) - grand
            columns["column"] = _shrink(own, _over(noise * scale**2, count))[0] + grand - centre
        if "row" in names:
            means, variances = _row_means(matrix, Effects({}, columns, pooled=pooled))
            rows["row"], pooled["prior"] = _shrink(means, variances)
    if symmetric:
        rows["row"] = columns["column"] = (rows["row"] + columns["column"]) / 2
    cost = price(matrix, 0) * len(rows) + price(matrix, 1) * len(columns) * (not symmetric)
    return Effects(rows, columns, cost, limits, pooled)


def new_levels(matrix: Matrix, effects: Effects) -> Effects:
    """The same effects with those of new rows."""
    means, noise = _row_means(clipped(matrix, effects.limits), effects)
    prior = effects.pooled["prior"]
    return replace(effects, rows={"row": means * prior / (prior + noise + 1e-100)})


def dispersions(matrix: Matrix) -> np.ndarray:
    """Each column's variance over its mean, as counts, once the rows' sizes are allowed for.

    Clusters add to that variance, and a rare column that marks one should keep its weight. So the
    ratio is at most that of a negative binomial law with concentration 1/2.
    """
    (sizes, seen), (total, count), profile = *matrix.margins, matrix.profile
    unit = 1.0 if profile.whole else profile.mean * profile.observed / max(profile.nonzero, 1)
    sizes = sizes / np.maximum(seen, 1)
    inverse = np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    squares = matrix.map(lambda x: np.square(x.stored, dtype=float)).sums(1, inverse[:, None])[0]
    share = total / np.maximum(matrix.sums(1, sizes[:, None])[1][:, 0], 1e-30)
    ratio = (squares[:, 0] - share * total) / np.maximum(share * (count - 1), 1e-30)
    return np.clip(ratio, unit, unit + 2 * total / np.maximum(count, 1))
