"""Cells over time as one block-diagonal matrix, whose items are rows or columns in a period."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from lbmx.data import memory
from lbmx.data.arrays import libraries, pytree
from lbmx.data.matrix import Matrix
from lbmx.data.operators import Layer, Operator, multiply


@pytree
class Grid:
    """The items of a label set, period by period. A row need not be an item in every period."""

    numbers: Int[np.ndarray, "T n"]  # -1 where the row is no item
    places: Int[np.ndarray, " N"]  # of each item, in the flattened grid

    @classmethod
    def of(cls, mask: np.ndarray) -> "Grid":
        numbers = np.where(mask, mask.cumsum().reshape(mask.shape) - 1, -1)
        return cls(numbers.astype(np.int32), np.flatnonzero(mask).astype(np.int32))

    @property
    def mask(self) -> Any:
        return self.numbers >= 0

    @property
    def periods(self) -> Any:
        return self.places // self.numbers.shape[1]

    def spread(self, values: Any, fill: float = 0) -> Any:
        """From (N, ...) to (T, n, ...), with `fill` where there is no item."""
        if len(self.places) < self.numbers.size:
            xp, _ = libraries(values)
            values = xp.concatenate([values, xp.full((1, *values.shape[1:]), fill, values.dtype)])[
                self.numbers.ravel()
            ]
        return values.reshape(*self.numbers.shape, *values.shape[1:])

    def gather(self, values: Any) -> Any:
        """The inverse of `spread`."""
        values = values.reshape(-1, *values.shape[2:])
        return values[self.places] if len(self.places) < len(values) else values


@pytree
class Sliced(Layer):
    """Matrix m is `inner[m]`, plus `background[m] * outer(*sizes)` within each period."""

    grids: tuple[Grid, Grid]
    sizes: tuple[Any, Any]
    background: Float[np.ndarray, " M"]

    def product(self, axis: int, other: Any) -> Any:
        totals = self.grids[1 - axis].spread(other * self.sizes[1 - axis][:, None]).sum(1)
        common = totals[self.grids[axis].periods] * self.sizes[axis][:, None]
        return multiply(self.inner, axis, other) + self.background[:, None] * common[:, None]

    def line(self, axis: int, index: Any, other: Any) -> Any:
        own, grid = self.grids[axis], self.grids[1 - axis]
        met = grid.numbers[own.places[index] // own.numbers.shape[1]]
        total = self.sizes[axis][index] * (self.sizes[1 - axis][met] * (met >= 0)) @ other[met]
        return self.inner.line(axis, index, other) + self.background[:, None] * total


@dataclass(frozen=True, eq=False)
class Timed(Matrix):
    """An unstored cell is 0 if its row and its column are `present` in one period, else missing."""

    grids: tuple[Grid, Grid] = field(kw_only=True)
    present: tuple[np.ndarray, np.ndarray] = field(kw_only=True)  # for each item

    def __post_init__(self) -> None:
        # A graph's diagonal is marked as missing for every node, and an absent one has no cells.
        if np.diff(self.values.indptr)[~self.present[0]].any():
            own = Matrix(self.values)
            kept = own.holding(np.where(self.present[0][own.positions()[0]], own.stored, 0))
            object.__setattr__(self, "values", kept.values.copy())
            self.values.eliminate_zeros()

    def _met(self, axis: int, weights: np.ndarray) -> np.ndarray:
        """For each item, the total of the weights of those with which it has cells."""
        totals = self.grids[1 - axis].spread(weights * self.present[1 - axis][:, None]).sum(1)
        return totals[self.grids[axis].periods] * self.present[axis][:, None]

    @property
    def zeros(self) -> int:
        return int(self._met(0, np.ones((self.shape[1], 1))).sum()) - self.size

    def sums(self, axis: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total, known = super().sums(axis, weights)
        return total, known + (self._met(axis, weights) - weights.sum(0))

    def sliced(self, inner: Operator, sizes: Any, background: np.ndarray) -> Any:
        """An operator that has a background on the observed zeros, and on the stored cells."""
        rows, columns = (x * on for x, on in zip(sizes, self.present, strict=True))
        return Sliced(inner, self.grids, (rows, columns), background.astype(rows.dtype))

    def explicit(self) -> Matrix:
        """The same cells with the zeros stored, so that any unstored one is missing."""
        what = "Storing the zeros of every period, as this family needs,"
        memory.require(32.0 * (self.zeros + self.size), what, "Give it fewer rows or periods.")
        rows, columns = (
            sp.csr_array((on * 1.0, (range(len(on)), grid.periods)), (len(on), len(grid.numbers)))
            for grid, on in zip(self.grids, self.present, strict=True)
        )
        # The imaginary ones keep a sum from dropping the zeros.
        every = (self.values + 1j * (rows @ columns.T)).sorted_indices()
        values = every.data.real.astype(self.stored.dtype)
        return Matrix(sp.csr_array((values, every.indices, every.indptr), self.shape), np.nan)
