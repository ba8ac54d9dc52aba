"""From cells on the host to the operator of their statistics on the device."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lbmx.data.arrays import aligned, float_type, libraries
from lbmx.data.compiling import jit
from lbmx.data.matrix import Matrix
from lbmx.data.operators import SMALL, Dense, Operator, PlusLowRank, small
from lbmx.data.operators.sparse import (
    CSR,
    SMALL_SPARSE,
    Sparse,
    interleave,
    padded_length,
    to_bands,
    to_csr,
)
from lbmx.data.operators.streamed import Layers, Streamed, StreamedMatrix
from lbmx.data.timed import Timed

Statistics = Callable[[np.ndarray], Iterable[np.ndarray]]


@dataclass(frozen=True)
class Placement:
    """Where and how an operator is stored."""

    symmetric: bool = False

    def dense(self, matrix: Matrix, stack: np.ndarray) -> Operator:
        return _placed(Dense(stack))  # type: ignore[arg-type]

    def sparse(self, matrix: Matrix, layers: list[Any], banded: bool = True) -> Operator:
        def side(layers: list[Any]) -> CSR:
            dtype = float_type()
            return to_bands(layers, dtype) if banded else to_csr(interleave(layers), dtype)

        rows, entries = side(layers), padded_length(sum(x.nnz for x in layers))
        columns = rows if self.symmetric else side([x.T for x in layers])
        return _placed(Sparse((rows, columns), len(layers), entries))


def _placed(operator: Any) -> Any:
    """A large operator goes to the device, where an array that it holds twice is stored once."""
    if small(operator):
        return operator
    put = {id(x): x for x in jax.tree.leaves(operator)}
    put = jax.device_put(put, may_alias=True)
    return jax.tree.map(lambda x: put[id(x)], operator)


def best_storage(matrix: Matrix) -> Matrix:
    """Store the cells in the form whose products are faster, whichever form they came in."""
    profile, cells = matrix.profile, matrix.shape[0] * matrix.shape[1]
    if matrix.sparse:
        stored = profile.nonzero if matrix.fill == 0 else profile.observed
        # Some matrices are small enough for the host only when they are dense.
        most = min(cells / 2, SMALL_SPARSE if cells <= SMALL else np.inf)
        return matrix.to_dense() if stored > most else matrix
    if matrix.cell_shape or cells < 10**5:
        return matrix
    if profile.observed < cells / 20:
        return matrix.to_sparse(np.nan)
    return matrix.to_sparse() if profile.nonzero + profile.gaps < cells / 20 else matrix


def stack_values(matrix: Matrix, placement: Placement) -> Operator:
    """The cells as they are, NaN included: an operator to take windows from."""
    if matrix.sparse:
        return placement.sparse(matrix, [matrix.values], banded=False)
    stack = matrix.values.reshape(*matrix.values.shape[:2], -1).swapaxes(1, 2)
    return placement.dense(matrix, stack.astype(float_type(), order="C"))


def stack_statistics(
    matrix: Matrix,
    statistics: Statistics,
    sizes: tuple[np.ndarray, np.ndarray],
    placement: Placement,
    exposed: Callable[[Matrix], np.ndarray] | None = None,
    factors: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[Operator, np.ndarray]:
    """Write statistic m of the cells as `operator[m] + background[m] * outer(*sizes)`.

    Statistic 0 is the exposure, `outer(*sizes)`, and every statistic is 0 on a missing cell. The
    operator leaves the exposure out when the background alone gives it. `exposed(rows)` multiplies
    the exposure of the stored cells, and the product of two `factors` that of the unstored zeros.
    """
    at_zero = np.ravel([[1.0], *statistics(np.zeros((1, *matrix.cell_shape)))])
    complete = not (matrix.profile.gaps or exposed or (matrix.sparse and matrix.fill != 0))
    complete &= not isinstance(matrix, Timed)
    if zeros := matrix.sparse and matrix.fill == 0:
        background = at_zero
    else:
        background = np.eye(len(at_zero))[0] * complete

    def layers(piece: Matrix) -> Iterable[np.ndarray]:
        values, seen = piece.stored, None
        if not complete:
            rows, columns = piece.positions()
            gaps = (xp := libraries(values)[0]).isnan(values)
            seen = ~gaps.any(-1) if matrix.cell_shape else ~gaps
            values = xp.where(gaps, 0, values)
            exposure = xp.asarray(sizes[0][piece.first_row :][rows]) * sizes[1][columns]
            exposure = exposure * exposed(piece) if exposed else exposure
            yield exposure * (seen - values.dtype.type(background[0]))
        for statistic, offset in zip(statistics(values), background[1:], strict=True):
            statistic = statistic if seen is None else statistic * seen
            yield statistic - offset if offset else statistic

    operator = _stack(matrix, layers, len(at_zero) - complete, placement)
    if isinstance(matrix, Timed):
        return matrix.sliced(operator, sizes, background), 0 * background
    if not (zeros and factors):
        return operator, background
    left, right = (x * size[:, None] for x, size in zip(factors, sizes, strict=True))
    right = np.multiply.outer(np.eye(len(at_zero))[0], right.T)
    return _plus(operator, left, right), 0 * background


def _plus(operator: Operator, *factors: Any) -> Any:
    return PlusLowRank(operator, *(x.astype(float_type()) for x in factors))


def _stack(
    matrix: Matrix, layers: Callable[[Matrix], Iterable], depth: int, placement: Placement
) -> Operator:
    """The operator of `layers(rows)`, each of which has a value for every stored cell."""
    dtype = float_type()

    def held(piece: Matrix) -> list:
        if piece.sparse:
            return [_nonzero(piece, layer, dtype) for layer in layers(piece)]
        return [layer.astype(dtype, copy=False) for layer in layers(piece)]

    (n, d), streamed = matrix.shape, isinstance(matrix, StreamedMatrix)
    if streamed and type(placement) is Placement:
        entries = n * d * depth // 8  # as in memory, so that a fit makes the same moves
        if matrix.sparse:
            entries = padded_length(sum(x.nnz for _, piece in matrix.pieces() for x in held(piece)))
        return Streamed(Layers(matrix, held), depth, entries)
    if matrix.sparse:
        return placement.sparse(matrix, held(matrix))
    if matrix.offloaded and type(placement) is Placement:
        return Dense(_stack_on_device(matrix, held, depth))
    dense = aligned((matrix.height, depth, d), dtype)
    for rows, piece in matrix.pieces(short=True):
        for m, layer in enumerate(layers(piece)):
            dense[rows, m] = layer
    return placement.dense(matrix, dense)


@jit(donated=(0,))
def _written(stack: Any, layers: list, first: Any) -> Any:
    return jax.lax.dynamic_update_slice_in_dim(stack, jnp.stack(layers, 1), first, 0)


def _stack_on_device(matrix: Matrix, layers: Callable[[Matrix], list], depth: int) -> Any:
    """The cells are sent once, and their statistics are found there as on the host, in float64."""
    stack = jnp.zeros((matrix.height, depth, matrix.shape[1]), float_type())
    for rows, piece in matrix.pieces():
        with jax.enable_x64(True):
            found = layers(piece.holding(jnp.asarray(piece.stored).astype(float)))
        stack = _written(stack, found, rows.start).block_until_ready()  # or all would be queued
    return stack


def stack_shifted(
    matrix: Matrix,
    offsets: tuple[np.ndarray, np.ndarray, np.ndarray],
    centre: float,
    scale: float,
    placement: Placement,
) -> tuple[Operator, np.ndarray]:
    """`stack_statistics` for y and its square, where y is `(cell - offsets - centre) / scale`.

    The offsets are each row's, its mark of a batch, and each column's in each batch. The matrix's
    unstored cells are zeros. Their statistics are of rank 3 in a batch, and are left unstored.
    """
    p, marks, q = offsets[0] / scale, offsets[1], (offsets[2].T + centre) / scale
    first, batch = int(not matrix.profile.gaps), marks.argmax(1)

    def layers(piece: Matrix) -> Iterable[np.ndarray]:
        (rows, columns), gaps = piece.positions(), np.isnan(piece.stored)
        shift = p[piece.first_row :][rows] + q[batch[piece.first_row :][rows], columns]
        y = np.where(gaps, 0, piece.stored / scale - shift)
        return [-1.0 * gaps, y + shift, y**2 - shift**2][first:]

    right = np.array([[0 * q] * 3, [-q, 0 * q - 1, 0 * q], [q**2, 2 * q, 0 * q + 1]])
    left = np.hstack([marks * p[:, None] ** power for power in range(3)])
    inner = _stack(matrix, layers, 3 - first, placement)
    return _plus(inner, left, right.reshape(3, -1, q.shape[1])[first:]), np.eye(3)[0]


def _nonzero(matrix: Matrix, stored: np.ndarray, dtype: Any) -> Any:
    layer = matrix.holding(stored).values
    if not stored.all():
        layer = layer.copy()
        layer.eliminate_zeros()
    return layer.astype(dtype, copy=False)
