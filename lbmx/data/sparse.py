"""The sparse operator, and the only use of `jax.experimental.sparse`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.experimental.sparse import BCSR
from jaxtyping import Float, Int

from lbmx.data.arrays import einsum, pytree, static

_PANEL = 64  # wider operands fall out of the cache
_GATHERED = 2**26  # numbers that the portable product holds at once
_NEIGHBOURS = 32


@pytree
class CSR:
    """Entries past `indptr[-1]` are padding: zeros in column 0."""

    data: Float[Array, " entries"]
    indices: Int[Array, " entries"]
    indptr: Int[Array, " rows"]


def padded_length(entries: int) -> int:
    """Round up by at most an eighth, so that similar matrices share their compiled code."""
    step = max(1024, 2 ** (entries.bit_length() - 4))
    return (entries + _NEIGHBOURS) // step * step + step


def to_csr(matrix: Any, dtype: Any, length: int | None = None) -> CSR:
    """Copy a SciPy CSR matrix into padded host arrays."""
    length = length or padded_length(matrix.nnz)
    if max(length, *matrix.shape) >= 2**31:
        raise ValueError(
            f"A device holds fewer than 2**31 sparse entries, and this matrix needs {length:,}. "
            "Spread its rows over several devices with `mesh`."
        )
    data, indices = np.zeros(length, dtype), np.zeros(length, np.int32)
    data[: matrix.nnz], indices[: matrix.nnz] = matrix.data, matrix.indices
    return CSR(data, indices, matrix.indptr.astype(np.int32))  # type: ignore[arg-type]


def native_product(matrix: CSR, other: Array) -> Array:
    """The CPU kernel, which is fast only at widths that are multiples of 8."""
    shape = len(matrix.indptr) - 1, len(other)
    left = BCSR((matrix.data, matrix.indices, matrix.indptr), shape=shape)
    width = other.shape[1]
    other = jnp.pad(other, ((0, 0), (0, -width % 8)))
    panels = [left @ other[:, start : start + _PANEL] for start in range(0, width, _PANEL)]
    return jnp.concatenate(panels, 1)[:, :width]


def portable_product(matrix: CSR, other: Array) -> Array:
    """Gather and add, on slabs of entries: no array of entries by width is ever whole."""
    length, rows = len(matrix.data), len(matrix.indptr) - 1
    slab = min(length, max(1, _GATHERED // other.shape[1]))
    owners = jnp.cumsum(jnp.zeros(length, jnp.int32).at[matrix.indptr[1:]].add(1))

    def add(number: Array, total: Array) -> Array:
        start = jnp.minimum(number * slab, length - slab)
        data, indices, owner = (
            lax.dynamic_slice_in_dim(array, start, slab)
            for array in (matrix.data, matrix.indices, owners)
        )
        data = jnp.where(start + jnp.arange(slab) >= number * slab, data, 0)
        terms = data[:, None] * other[indices]
        return total.at[owner].add(terms, indices_are_sorted=True, mode="drop")

    return lax.fori_loop(0, -(-length // slab), add, jnp.zeros((rows, other.shape[1]), other.dtype))


@custom_vmap
def _multiply(matrix: CSR, other: Array) -> Array:
    return lax.platform_dependent(matrix, other, cpu=native_product, default=portable_product)


@_multiply.def_vmap
def _fold_batch(size: int, batched: Any, matrix: CSR, other: Array) -> tuple[Array, bool]:
    """Put the batch into the operand's columns, so that the matrix is read once for all."""
    if any(jax.tree.leaves(batched[0])):
        whole = jax.tree.map(
            lambda x, has: x if has else jnp.broadcast_to(x, (size, *x.shape)),
            (matrix, other),
            tuple(batched),
        )
        return lax.map(lambda pair: _multiply(*pair), whole), True
    folded = _multiply(matrix, jnp.moveaxis(other, 0, 1).reshape(other.shape[1], -1))
    return jnp.moveaxis(folded.reshape(len(folded), size, -1), 1, 0), True


@pytree
class Sparse:
    """The stack by rows and by columns. Row `i * M + m` of a CSR is item i of matrix m."""

    sides: tuple[CSR, CSR]
    depth: int = static()

    @property
    def entries(self) -> int:
        return len(self.sides[0].data)

    def product(self, axis: int, other: Array) -> Array:
        return _multiply(self.sides[axis], other).reshape(-1, self.depth, other.shape[1])

    def _walk(self, axis: int, start: Array, count: int, visit: Callable, total: Array) -> Array:
        """Fold `visit(total, rows, columns, data)` over the entries of `count` items.

        Rows are counted from the first item's; entries of later items get one past the last.
        """
        matrix = self.sides[axis]
        bounds = lax.dynamic_slice_in_dim(matrix.indptr, start * self.depth, count * self.depth + 1)

        def advance(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            at, total = carry
            rows = (at + jnp.arange(_NEIGHBOURS)[:, None] >= bounds[1:]).sum(1)
            columns = lax.dynamic_slice_in_dim(matrix.indices, at, _NEIGHBOURS)
            data = lax.dynamic_slice_in_dim(matrix.data, at, _NEIGHBOURS)
            return at + _NEIGHBOURS, visit(total, rows, columns, data)

        return lax.while_loop(lambda carry: carry[0] < bounds[-1], advance, (bounds[0], total))[1]

    def line(self, axis: int, index: Array, other: Array) -> Array:
        def visit(total: Array, rows: Array, columns: Array, data: Array) -> Array:
            spread = jnp.where(rows == jnp.arange(self.depth)[:, None], data, 0)
            return total + einsum("me,el->ml", spread, other[columns])

        total = jnp.zeros((self.depth, other.shape[1]), other.dtype)
        return self._walk(axis, index, 1, visit, total)

    def window(self, axis: int, start: Array, count: int, fill: float) -> Array:
        def visit(total: Array, rows: Array, columns: Array, data: Array) -> Array:
            return total.at[rows, columns].set(data, mode="drop")

        width = (len(self.sides[1 - axis].indptr) - 1) // self.depth
        total = jnp.full((count * self.depth, width), fill, self.sides[0].data.dtype)
        return self._walk(axis, start, count, visit, total).reshape(count, self.depth, width)

    def signs(self) -> "Sparse":
        rows, columns = (replace(side, data=jnp.sign(side.data)) for side in self.sides)
        return Sparse((rows, columns), self.depth)
