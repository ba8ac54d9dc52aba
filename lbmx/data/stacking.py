"""From cells on the host to the operator of their statistics on the device."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lbmx.data.arrays import aligned
from lbmx.data.matrix import Matrix
from lbmx.data.operators import Dense, Operator, PlusLowRank
from lbmx.data.sparse import CSR, Sparse, interleave, padded_length, to_bands, to_csr
from lbmx.data.streamed import Layers, Streamed, StreamedMatrix

Statistics = Callable[[np.ndarray], Iterable[np.ndarray]]


@dataclass(frozen=True)
class Placement:
    """Where and how an operator is stored."""

    symmetric: bool = False

    def dense(self, matrix: Matrix, stack: np.ndarray) -> Operator:
        return Dense(jax.device_put(stack, may_alias=True))

    def sparse(self, matrix: Matrix, layers: list[Any], banded: bool = True) -> Operator:
        def side(layers: list[Any]) -> CSR:
            dtype = jnp.result_type(float)
            held = to_bands(layers, dtype) if banded else to_csr(interleave(layers), dtype)
            return jax.device_put(held, may_alias=True)

        rows = side(layers)
        columns = rows if self.symmetric else side([x.T for x in layers])
        return Sparse((rows, columns), len(layers), padded_length(sum(x.nnz for x in layers)))


def best_storage(matrix: Matrix) -> Matrix:
    """Store the cells in the form whose products are faster, whichever form they came in."""
    profile, cells = matrix.profile, matrix.shape[0] * matrix.shape[1]
    if matrix.sparse:
        stored = profile.nonzero if matrix.fill == 0 else profile.observed
        return matrix.to_dense() if stored > cells / 2 else matrix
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
    return placement.dense(matrix, stack.astype(jnp.result_type(float), order="C"))


def stack_statistics(
    matrix: Matrix,
    statistics: Statistics,
    sizes: tuple[np.ndarray, np.ndarray],
    placement: Placement,
) -> tuple[Operator, np.ndarray]:
    """Write statistic m of the cells as `operator[m] + background[m] * outer(*sizes)`.

    Statistic 0 is the exposure, `outer(*sizes)`, and every statistic is 0 on a missing cell. The
    operator leaves the exposure out when the background alone gives it.
    """
    at_zero = np.ravel([[1.0], *statistics(np.zeros((1, *matrix.cell_shape)))])
    complete = not matrix.profile.gaps and not (matrix.sparse and matrix.fill != 0)
    if matrix.sparse and matrix.fill == 0:
        background = at_zero
    else:
        background = np.eye(len(at_zero))[0] * complete

    def layers(piece: Matrix) -> Iterable[np.ndarray]:
        values, seen = piece.stored, None
        if not complete:
            rows, columns = piece.positions()
            gaps = np.isnan(values)
            seen = ~gaps.any(-1) if matrix.cell_shape else ~gaps
            values = np.where(gaps, 0, values)
            exposure = sizes[0][piece.first_row :][rows] * sizes[1][columns]
            yield exposure * (seen - values.dtype.type(background[0]))
        for statistic, offset in zip(statistics(values), background[1:], strict=True):
            statistic = statistic if seen is None else statistic * seen
            yield statistic - offset if offset else statistic

    return _stack(matrix, layers, len(at_zero) - complete, placement), background


def _stack(
    matrix: Matrix, layers: Callable[[Matrix], Iterable], depth: int, placement: Placement
) -> Operator:
    """The operator of `layers(rows)`, each of which has a value for every stored cell."""
    dtype = jnp.result_type(float)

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
    dense = aligned((matrix.height, depth, d), dtype)
    for rows, piece in matrix.pieces(short=True):
        for m, layer in enumerate(layers(piece)):
            dense[rows, m] = layer
    return placement.dense(matrix, dense)


def stack_shifted(
    matrix: Matrix,
    offsets: tuple[np.ndarray, np.ndarray],
    centre: float,
    scale: float,
    placement: Placement,
) -> tuple[Operator, np.ndarray]:
    """`stack_statistics` for y and its square, where y is `(cell - offsets - centre) / scale`.

    The matrix's unstored cells are zeros. Their statistics are of rank 3, and are left unstored.
    """
    p, q = offsets[0] / scale, (offsets[1] + centre) / scale
    first, dtype = int(not matrix.profile.gaps), jnp.result_type(float)

    def layers(piece: Matrix) -> Iterable[np.ndarray]:
        rows, columns = piece.positions()
        shift, gaps = p[piece.first_row :][rows] + q[columns], np.isnan(piece.stored)
        y = np.where(gaps, 0, piece.stored / scale - shift)
        return [-1.0 * gaps, y + shift, y**2 - shift**2][first:]

    zero, one = np.zeros(len(q)), np.ones(len(q))
    right = np.array([[zero, zero, zero], [-q, -one, zero], [q**2, 2 * q, one]])
    inner = _stack(matrix, layers, 3 - first, placement)
    factors = (p[:, None] ** np.arange(3)).astype(dtype), right[first:].astype(dtype)
    return PlusLowRank(inner, *jax.device_put(factors)), np.eye(3)[0]  # type: ignore[return-value]


def _nonzero(matrix: Matrix, stored: np.ndarray, dtype: Any) -> Any:
    layer = matrix.holding(stored).values
    if not stored.all():
        layer = layer.copy()
        layer.eliminate_zeros()
    return layer.astype(dtype, copy=False)
