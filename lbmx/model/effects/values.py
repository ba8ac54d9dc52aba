"""The values of a term's effects, and those at which a fit starts.

For real numbers, a cell is `column + column_scale * (row + its block's value)`. An offset, a
batch's effect and the factors are added to that. A fit starts from the effects of one block for all
the cells, and those that are random then move with the blocks.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lbmx.data.matrix import Matrix

NAMES = ("row", "column", "column_scale")
LEVELS, FACTORS = NAMES[:2], ("factors", "loadings")
BATCHES = "batch", "batch_effects"  # a row marks its batch, and a column has a value for each
PRODUCTS = FACTORS, BATCHES
_ROUNDS = 8  # of backfitting; complete cells need one


@dataclass(frozen=True, eq=False)
class Effects:
    """The effects of one set of columns.

    `rows` and `columns` map an effect's name to its value for each item. `offset` is known, and
    is shaped as a covariate is. `spreads` has the deviation of each effect that is random, which is
    NaN until it is learnt. `cost` is what the criteria pay for the others, in nats. `pooled` is
    what new rows need beside these.
    """

    rows: dict[str, np.ndarray] = field(default_factory=dict)
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    offset: np.ndarray | None = None
    spreads: dict[str, Any] = field(default_factory=dict)
    cost: float = 0.0
    pooled: dict[str, Any] = field(default_factory=dict)

    @property
    def inputs(self) -> dict[str, np.ndarray]:
        """The effects, shaped as covariates are."""
        found = {name: x[:, None] for name, x in self.rows.items()}
        found |= {name: x[None] for name, x in self.columns.items()}
        return found if self.offset is None else found | {"offset": self.offset}

    def pick(self, rows: Any, columns: Any) -> "Effects":
        offset = self.offset
        if offset is not None:
            offset = offset[rows] if len(offset) > 1 else offset
            offset = offset[:, columns] if offset.shape[1] > 1 else offset
        return replace(
            self,
            rows={name: x[rows] for name, x in self.rows.items()},
            columns={name: x[columns] for name, x in self.columns.items()},
            offset=offset,
        )

    def without(self, *names: str) -> "Effects":
        rows, columns = (
            {name: x for name, x in own.items() if name not in names}
            for own in (self.rows, self.columns)
        )
        return replace(self, rows=rows, columns=columns)

    @property
    def beyond_levels(self) -> bool:
        """Whether a cell has more than its row's value and its column's."""
        return self.offset is not None or any(rows in self.rows for rows, _ in PRODUCTS)

    def further(self, rows: np.ndarray, columns: np.ndarray) -> Any:
        """What the offset, the batches and the factors add to these cells, on the link's scale."""
        total: Any = 0.0
        if self.offset is not None:
            total = self.offset[rows % len(self.offset), columns % self.offset.shape[1]]
        for left, right in PRODUCTS:
            if left in self.rows and rows.ndim == 2:
                total = total + self.rows[left][rows[:, 0]] @ self.columns[right][columns.ravel()].T
            elif left in self.rows:
                total = total + np.vecdot(self.rows[left][rows], self.columns[right][columns])
        return total

    def by_batch(self, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """The same as a value for each row, plus one for each batch and column; if it is so simple.

        Between the two comes each row's mark of its batch.
        """
        offset = np.zeros((1, 1)) if self.offset is None else self.offset
        if min(offset.shape) > 1 or FACTORS[0] in self.rows:
            return None
        marks = self.rows.get(BATCHES[0], np.ones((shape[0], 1)))
        columns = self.columns.get(BATCHES[1], np.zeros((shape[1], 1)))
        if len(offset) > 1:
            return offset[:, 0], marks, columns
        return np.zeros(shape[0]), marks, columns + offset.T


def price(matrix: Matrix, axis: int) -> float:
    """The cost of one effect along an axis: as in BIC, half the log of each item's cells."""
    return float(np.log1p(matrix.margins[axis][1]).sum() / 2)


def at_cells(matrix: Matrix, axis: int, values: np.ndarray) -> np.ndarray:
    """A row's (axis 0) or a column's value at each stored cell."""
    if axis and matrix.sparse:
        return values[matrix.values.indices]
    return (values if axis else values[matrix.first_row :])[matrix.positions()[axis]]


def further_at(matrix: Matrix, effects: Effects) -> Any:
    """`Effects.further` at each stored cell."""
    rows, columns = matrix.positions()
    return effects.further(rows + matrix.first_row, columns)


def scaled(matrix: Matrix, effects: Effects) -> Matrix:
    """The cells over their column's scale. Zeros stay zeros."""
    if (scale := effects.columns.get("column_scale")) is None:
        return matrix
    return matrix.map(lambda x: x.stored / at_cells(x, 1, scale.astype(x.stored.dtype)))


def shifts(effects: Effects, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """What each row and each column adds to the scaled cells."""
    columns = effects.columns.get("column", np.zeros(shape[1]))
    rows = effects.rows.get("row", np.zeros(shape[0]))
    return rows, columns / effects.columns.get("column_scale", 1)


def residuals(matrix: Matrix, effects: Effects) -> Matrix:
    """What the effects leave of real numbers. Unstored zeros must be stored for that."""
    if not ("row" in effects.rows or "column" in effects.columns or effects.beyond_levels):
        return scaled(matrix, effects)

    def left(rows: Matrix) -> np.ndarray:
        values = rows.stored.copy()
        # The centre goes first, while a small spread about a large one still has its digits.
        if "column" in effects.columns:
            values -= at_cells(rows, 1, effects.columns["column"])
        if effects.beyond_levels:
            values -= further_at(rows, effects)
        if "column_scale" in effects.columns:
            values /= at_cells(rows, 1, effects.columns["column_scale"])
        if "row" in effects.rows:
            values -= at_cells(rows, 0, effects.rows["row"])
        return values

    return (matrix.to_dense() if matrix.fill == 0 else matrix).map(left)


def known_sums(
    matrix: Matrix, effects: Effects, axis: int, weights: np.ndarray, exposure: bool
) -> np.ndarray:
    """`matrix.sums`, with `Effects.further` or else its exponential in each observed cell."""
    if not effects.beyond_levels:
        return matrix.sums(axis, weights)[1] * exposure
    if (simple := effects.by_batch(matrix.shape)) is None:

        def known(rows: Matrix) -> np.ndarray:
            values = further_at(rows, effects)
            return (np.exp(values) if exposure else values) + 0 * rows.stored

        return (matrix.to_dense() if matrix.fill == 0 else matrix).map(known).sums(axis, weights)[0]
    rows, marks, columns = simple
    factors = np.c_[rows, marks], np.c_[np.ones(len(columns)), columns]
    if exposure:
        factors = marks * np.exp(rows)[:, None], np.exp(columns)
    own, other = factors[axis], factors[1 - axis][..., None] * weights[:, None]
    found = matrix.sums(axis, other.reshape(len(other), -1))[1]
    return (found.reshape(*own.shape, -1) * own[..., None]).sum(1)


def shrink(values: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, float]:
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
    return np.exp((typical + shrink(logs - typical, _over(2, (count - 1) * varied))[0]) / 2)


def _row_means(matrix: Matrix, effects: Effects) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean after the other effects and the centre, and the variance of that mean."""
    d = matrix.shape[1]
    inverse = np.ones(d) / effects.columns.get("column_scale", 1)
    totals, known = matrix.sums(0, np.c_[inverse, shifts(effects, matrix.shape)[1], np.ones(d)])
    left, count = totals[:, 0] - known[:, 1], known[:, 2]
    if effects.beyond_levels:
        left -= known_sums(matrix, effects, 0, inverse[:, None], False)[:, 0]
    means = left / np.maximum(count, 1) - effects.pooled["centre"]
    return means, _over(effects.pooled["noise"], count)


def learn_levels(
    matrix: Matrix, names: tuple[str, ...], known: Effects, symmetric: bool
) -> Effects:
    """Effects on real numbers, by backfitting. Those that rest on few cells are shrunk most."""
    (n, d), (count, mean, squares) = matrix.shape, column_moments(matrix)
    if known.beyond_levels:
        mean = mean - known_sums(matrix, known, 1, np.ones((n, 1)), False)[:, 0] / count.clip(1)
        if "column_scale" in names and not matrix.zeros:
            squares = column_moments(residuals(matrix, known))[2]
    rows, columns, grand = dict(known.rows), dict(known.columns), np.average(mean, weights=count)
    noise = squares.sum() / max(count.sum() - np.count_nonzero(count), 1)
    scale, centre = np.ones(d), grand
    if "column_scale" in names:
        scale = columns["column_scale"] = _deviations(count, squares)
        noise, centre = 1.0, 0.0 if "column" in names else np.average(mean / scale, weights=count)
    pooled = known.pooled | {"centre": float(centre), "noise": float(noise)}
    found, complete = (
        replace(known, rows=rows, columns=columns, pooled=pooled),
        matrix.profile.observed == n * d,
    )
    for _ in range(1 if complete or not {"row", "column"} <= set(names) else _ROUNDS):
        if "column" in names:
            taken = matrix.sums(1, rows["row"][:, None])[1][:, 0] if "row" in rows else 0
            own = mean - scale * taken / np.maximum(count, 1) - grand
            columns["column"] = shrink(own, _over(noise * scale**2, count))[0] + grand - centre
        if "row" in names:
            rows["row"], pooled["prior"] = shrink(*_row_means(matrix, found))
    if symmetric and names:
        rows["row"] = columns["column"] = (rows["row"] + columns["column"]) / 2
    return found


def new_levels(matrix: Matrix, effects: Effects) -> Effects:
    """The same effects with the levels of new rows."""
    (means, noise), prior = _row_means(matrix, effects), effects.pooled["prior"]
    return replace(effects, rows=effects.rows | {"row": means * prior / (prior + noise + 1e-100)})


def log_odds(matrix: Matrix, axis: int) -> np.ndarray:
    """Those of a 1 in each row (axis 0) or column, about their mean."""
    ones, count = matrix.margins[axis]
    found = np.log(ones + 0.5) - np.log(count - ones + 0.5)
    return found - found.mean()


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
