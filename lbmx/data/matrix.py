"""The validated cells on the host, and the few passes made over them before a fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import scipy.sparse as sp

from lbmx.data import memory, operators
from lbmx.data.arrays import libraries
from lbmx.data.compiling import jit, platform, remote

# Entries at a time, so that temporaries stay in the cache; and where each piece has a cost.
_RUN, _PIECE = 2**16, 2**20


def runs_of(n: int, size: int, short: bool = False) -> Iterator[slice]:
    """Runs of `n` rows that hold `size` numbers in all."""
    step = max(1, n * (_RUN if short else _PIECE) // max(size, 1))
    return (slice(start, min(start + step, n)) for start in range(0, n, step))


class Profile(NamedTuple):
    """What the observed cells are like."""

    observed: int
    nonzero: int
    gaps: int  # stored NaN
    mean: float
    variance: float
    low: float
    high: float
    whole: bool

    @property
    def counts(self) -> bool:
        return self.whole and self.low >= 0

    @property
    def binary(self) -> bool:
        return self.counts and self.high <= 1


def _summary(run: Any, seen: Any = True) -> list:
    """Of the values that are `seen`: those not 0, the mean, the squares about it, and the range.

    The last entry says whether all are whole.
    """
    xp, _ = libraries(run)
    mean = xp.mean(run, dtype=np.float64, where=seen)
    centred = run - mean if seen is True else xp.where(seen, run - mean, 0)
    low, high = xp.min(run, where=seen, initial=np.inf), xp.max(run, where=seen, initial=-np.inf)
    whole = xp.all(run == xp.rint(run), where=seen)
    return [xp.count_nonzero((run != 0) & seen), mean, xp.vdot(centred, centred), low, high, whole]


@jit()
def _summary_on_device(run: Any) -> Any:
    seen = ~jax.numpy.isnan(run)
    return jax.numpy.array([seen.sum(), *_summary(run, seen)], float)


@dataclass(frozen=True, eq=False)
class Matrix:
    """Floating-point cells, dense or canonical CSR, in which NaN is a missing cell.

    `fill` is the value of the cells that CSR does not store: zero or NaN. Dense cells may be
    vectors, along a third axis.
    """

    values: Any
    fill: float = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[:2]

    @property
    def cell_shape(self) -> tuple[int, ...]:
        return self.values.shape[2:]

    @property
    def sparse(self) -> bool:
        return sp.issparse(self.values)

    @property
    def size(self) -> int:
        """How many numbers are stored."""
        return self.stored.size

    @property
    def stored(self) -> np.ndarray:
        return self.values.data if self.sparse else self.values

    @property
    def zeros(self) -> int:
        """The number of observed zeros that are not stored."""
        return self.height * self.shape[1] - self.size if self.sparse and self.fill == 0 else 0

    @property
    def height(self) -> int:
        """The number of rows at hand."""
        return self.values.shape[0]

    @property
    def first_row(self) -> int:
        """Where the rows at hand begin in the whole matrix."""
        return 0

    @property
    def offloaded(self) -> bool:
        """Whether passes over the cells are made on the device. They need float64, unlike a fit."""
        return self.size > operators.SMALL and remote() and platform() != "tpu"

    def gather(self, part: np.ndarray) -> np.ndarray:
        """Join, along the first axis, what each holder of rows has found."""
        return part

    def take_rows(self, rows: Any) -> "Matrix":
        """Some of the rows at hand: a slice, or sorted positions."""
        return Matrix(self.values[rows], self.fill)

    def pieces(self, dense: bool = False, short: bool = False) -> Iterator[tuple[slice, "Matrix"]]:
        """The rows at hand, a few at a time."""
        n = self.values.shape[0]
        size = int(np.prod(self.values.shape)) if dense else self.size
        for rows in runs_of(n, size, short):
            values = self.values if rows == slice(0, n) else self.values[rows]
            piece = Piece(values, self.fill, self.first_row + rows.start)
            yield rows, piece.to_dense() if dense else piece

    def map(self, function: Callable[["Matrix"], np.ndarray]) -> "Matrix":
        """The same cells with other values: `function(rows)` gives those of any run of rows."""
        return self.holding(function(self))

    def _runs(self) -> Iterator[tuple[int, np.ndarray]]:
        """The stored values in flat runs, each with its offset."""
        flat = self.stored.reshape(-1)
        return ((start, flat[start : start + _RUN]) for start in range(0, flat.size, _RUN))

    def positions(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of every stored cell; they broadcast against each other."""
        n, d = self.values.shape[:2]
        if not self.sparse:
            return np.arange(n)[:, None], np.arange(d)[None, :]
        rows = np.repeat(np.arange(n, dtype=np.int32), np.diff(self.values.indptr))
        return rows, self.values.indices

    def holding(self, stored: Any) -> Self:
        """The same cells with other values."""
        if self.sparse:
            stored = sp.csr_array(
                (stored, self.values.indices, self.values.indptr), self.values.shape
            )
        return replace(self, values=stored)

    def like(self, values: np.ndarray) -> "Matrix":
        """Dense cells in the place of these."""
        return replace(self, values=values, fill=0.0)

    def to_dense(self) -> Self:
        if not self.sparse:
            return self
        memory.require(
            float(np.prod(self.values.shape, dtype=float)) * self.values.dtype.itemsize,
            f"A dense copy of the sparse {self.values.shape} matrix",
            "This family or call works on every cell: give it fewer rows or columns.",
        )
        values = np.full(self.values.shape, self.fill, self.values.dtype)
        values[self.positions()] = self.stored
        return replace(self, values=values, fill=0.0)

    def to_sparse(self, fill: float = 0.0) -> Self:
        if self.sparse:
            return self
        kept = np.nonzero(self.values != 0 if fill == 0 else ~np.isnan(self.values))
        index = tuple(axis.astype(np.int32) for axis in kept)
        return replace(
            self, values=sp.csr_array((self.values[kept], index), self.values.shape), fill=fill
        )

    def _summaries(self) -> list[list]:
        """For each run, its length, its observed values and their `_summary`."""
        if self.offloaded:
            *whole, last = np.split(self.stored.reshape(-1), range(_PIECE, self.size, _PIECE))
            full = np.pad(last, (0, _PIECE - len(last)), constant_values=np.nan)  # for one program
            with jax.enable_x64(True):
                found = jax.device_get(list(map(_summary_on_device, [*whole, full])))
            return [[len(run), *x] for run, x in zip([*whole, last], found, strict=True)]
        runs = ((run, np.isnan(run)) for _, run in self._runs())
        seen = ((len(run), run[~gaps] if gaps.any() else run) for run, gaps in runs)
        return [[n, len(x), *(_summary(x) if len(x) else [0] * 6)] for n, x in seen]

    @cached_property
    @np.errstate(invalid="ignore", over="ignore")
    def profile(self) -> Profile:
        zeros = [self.zeros, self.zeros, 0, 0, 0, 0, 0, 1]
        table = self.gather(np.array([zeros, *self._summaries()], float))
        gaps = int(table[:, 0].sum() - table[:, 1].sum())
        _, count, nonzero, mean, squares, low, high, whole = table[table[:, 1] > 0].T
        if not len(count):
            return Profile(0, 0, gaps, 0.0, 0.0, 0.0, 0.0, True)
        centre = float(np.average(mean, weights=count))
        variance = float(np.average(squares / count + (mean - centre) ** 2, weights=count))
        totals = int(count.sum()), int(nonzero.sum()), gaps
        return Profile(*totals, centre, variance, low.min(), high.max(), bool(whole.all()))

    @property
    def mostly_missing(self) -> bool:
        return bool(self.profile.observed < np.prod(self.shape, dtype=float) / 2)

    def total(self, function: Callable[[np.ndarray], np.ndarray]) -> float:
        """Sum a function over the stored, observed values."""
        sums = [np.nansum(function(run.astype(np.float64))) for _, run in self._runs()]
        return float(self.gather(np.array(sums, float)).sum())

    def distinct(self, limit: int) -> np.ndarray | None:
        """The sorted observed values, or None if they are more than `limit`."""
        found = np.zeros(min(self.zeros, 1))
        for _, run in self._runs():
            found = np.union1d(found, np.unique(run[~np.isnan(run)]))[: limit + 1]
            if len(found) > limit:
                break
        found = np.unique(self.gather(found))
        return found if len(found) <= limit else None

    def sample(self, count: int) -> np.ndarray:
        """The observed values among `count` stored ones, drawn with a fixed seed."""
        flat = self.stored.reshape(-1)
        drawn = (
            flat[np.random.default_rng(0).integers(flat.size, size=count)] if flat.size else flat
        )
        drawn = self.gather(drawn)
        return drawn[~np.isnan(drawn)]

    def sampled(self, count: int) -> tuple[np.ndarray, "Matrix"]:
        """At most `count` rows, drawn with a fixed seed, with their cells in memory."""
        n = self.shape[0]
        rows = np.sort(np.random.default_rng(0).choice(n, min(n, count), replace=False))
        own = rows[(rows >= self.first_row) & (rows < self.first_row + self.height)]
        found = self.take_rows(own - self.first_row)
        if self.height == n:
            return rows, Matrix(found.values, found.fill)
        whole = Matrix(self.gather(found.to_dense().values).astype(found.stored.dtype))
        return rows, whole.to_sparse(self.fill) if self.sparse else whole

    def first(self, wrong: Callable[[np.ndarray], np.ndarray]) -> tuple[int, int, float] | None:
        """The row, column and value of the first observed cell for which `wrong` holds."""
        found = []
        for start, run in self._runs():
            hits = np.flatnonzero(wrong(run) & ~np.isnan(run))
            if hits.size:
                at = start + hits[0]
                if self.sparse:
                    row = np.searchsorted(self.values.indptr, at, side="right") - 1
                    found.append((row, self.values.indices[at], run[hits[0]]))
                else:
                    found.append((*np.unravel_index(at, self.values.shape)[:2], run[hits[0]]))
                break
        if self.zeros and wrong(np.zeros(1))[0]:
            row = np.argmax(np.diff(self.values.indptr) < self.shape[1])
            absent = np.setdiff1d(np.arange(self.shape[1]), self.values[[row]].indices)
            found.append((row, absent[0], 0.0))
        table = self.gather(np.reshape(found, (-1, 3)) + np.array([self.first_row, 0, 0]))
        return min(((int(i), int(j), float(x)) for i, j, x in table), default=None)

    def sums(self, axis: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weighted sums of each row's (axis 0) or column's observed cells, and of their weights.

        `weights` has one row for each item of the other axis, and any number of columns.
        """
        parts = []
        for rows, piece in self.pieces():
            other = weights[self.first_row :][rows] if axis else weights
            values, known = piece.values, np.zeros((piece.shape[axis], 1)) + other.sum(0)
            if self.profile.gaps or self.fill != 0:
                gaps = np.isnan(piece.stored)
                values = piece.holding(np.where(gaps, 0, piece.stored)).values
                complement = self.sparse and self.fill == 0
                mask = piece.holding((gaps if complement else ~gaps).astype(float)).values
                marked = (mask.T if axis else mask) @ other
                known = known - marked if complement else marked
            parts.append(np.stack([(values.T if axis else values) @ other, known], 1))
            if axis:
                parts = [sum(parts[1:], parts[0])]
        both = self.gather(parts[0][None]).sum(0) if axis else self.gather(np.concatenate(parts))
        return both[:, 0], both[:, 1]

    @cached_property
    def margins(self) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
        """For the rows, then the columns: the sum and the number of each one's observed cells."""
        pairs = (self.sums(axis, np.ones((self.shape[1 - axis], 1))) for axis in (0, 1))
        return tuple((total[:, 0], count[:, 0]) for total, count in pairs)


@dataclass(frozen=True, eq=False)
class Piece(Matrix):
    """A run of a matrix's rows."""

    start: int = 0

    @property
    def first_row(self) -> int:
        return self.start
