"""The sparse operator, and the only use of `jax.experimental.sparse`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.experimental.sparse import BCSR
from jaxtyping import Int, Integer, Real

from lbmx.data.arrays import aligned, einsum, pytree, signs, static
from lbmx.data.compiling import jit

_PANEL = 64  # wider operands fall out of the cache
_GATHERED = 2**26  # numbers that the portable product holds at once
_NEIGHBOURS = 32
_BAND, _RUN = 8192, 32  # columns in a band, and entries of a row in it: at least, on average
SMALL_SPARSE, _SLAB = 2**20, 2**18  # entries
FEW_ITEMS = 2**15  # up to which a fit's work between its products takes less than compiling it


@pytree
class CSR:
    """One matrix, or several `bands` end to end, each of which has padding after its entries.

    Band b holds every column j for which `j % bands` is b, as its column `j // bands`. A product
    then gathers from a part of its operand that stays in the cache. Each row of a band is filled
    out to a multiple of `chunk` entries, with zeros in a column past the last. A product takes a
    slab of equally many entries at a time, which lies in `span` rows from its entry of `tops`.
    """

    data: Real[Array, " entries"]
    indices: Integer[Array, " entries"]
    indptr: Int[Array, " bands*(rows+1)"]
    tops: Int[Array, "bands slabs"] | None = None
    span: int = static(default=0)
    bands: int = static(default=1)
    chunk: int = static(default=1)

    @property
    def rows(self) -> int:
        return len(self.indptr) // self.bands - 1


def padded_length(entries: int) -> int:
    """Round up by at most an eighth, so that similar matrices share their compiled code."""
    step = max(1024, 2 ** (entries.bit_length() - 4))
    return (entries + _NEIGHBOURS) // step * step + step


def _check_length(length: int) -> None:
    if length >= 2**31:
        raise ValueError(
            f"A device holds fewer than 2**31 sparse entries, and this matrix needs {length:,}. "
            "Spread its rows over several devices with `mesh`."
        )


def to_csr(matrix: Any, dtype: Any, length: int | None = None) -> CSR:
    """Copy a SciPy CSR matrix into padded host arrays."""
    length = length or padded_length(matrix.nnz)
    _check_length(max(length, *matrix.shape))
    data, indices = aligned((length,), dtype), aligned((length,), np.int32)
    data[: matrix.nnz], indices[: matrix.nnz] = matrix.data, matrix.indices
    return CSR(data, indices, matrix.indptr.astype(np.int32))  # type: ignore[arg-type]


def interleave(layers: list[Any]) -> Any:
    """One CSR matrix whose row `i * M + m` is row i of layer m."""
    if len(layers) == 1:
        return layers[0].tocsr()
    n = layers[0].shape[0]
    return sp.vstack(layers, "csr")[np.arange(n * len(layers)).reshape(-1, n).T.ravel()]


def to_bands(layers: list[Any], dtype: Any) -> CSR:
    """The interleaved layers, CSR or CSC. Large ones get bands, chunks and narrow types."""
    d, rows = layers[0].shape[1], layers[0].shape[0] * len(layers)
    entries = sum(layer.nnz for layer in layers)
    if padded_length(entries) <= SMALL_SPARSE or entries < 8 * rows:
        return to_csr(interleave(layers), dtype)
    bands = max(1, min(round(d / _BAND), entries // (rows * _RUN))) if d >= 4 * _BAND else 1
    chunk, width = 16 if entries >= 28 * rows * bands else 8, -(-d // bands)
    with np.errstate(invalid="ignore"):
        if all(np.array_equal(layer.data.astype(np.uint8), layer.data) for layer in layers):
            dtype = np.uint8
    # The system gets one large array back once it is freed, but the heap would keep many smaller.
    index, ends = np.uint16 if width < 2**16 else np.int32, [0]
    values, columns = np.empty(entries, dtype), np.empty(entries, index)
    counts = np.empty((bands, rows), np.int32)
    for b in range(bands):
        band = interleave([layer[:, b::bands] for layer in layers] if bands > 1 else layers)
        ends.append(ends[b] + band.nnz)
        at, counts[b] = slice(*ends[b:]), np.diff(band.indptr)
        values[at], columns[at] = band.data, band.indices
    length = padded_length(max(int((own + -own % chunk).sum()) for own in counts))
    slabs = 1 << (length // _SLAB).bit_length() >> 1 or 1
    length += -length % (slabs * chunk)
    _check_length(bands * length)
    data, indices = aligned((bands, length), dtype), aligned((bands, length), index)
    indptr, indices[:] = aligned((bands, rows + 1), np.int32), width
    for b, own in enumerate(counts):
        at = slice(ends[b], ends[b + 1])
        real = np.tile([True, False], rows).repeat(np.c_[own, -own % chunk].ravel())
        data[b, : len(real)][real], indices[b, : len(real)][real] = values[at], columns[at]
        indptr[b] = b * length + np.r_[0, np.cumsum(own + -own % chunk)]
    tops, span = _slabs(indptr - indptr[:, :1], length, slabs)
    return CSR(data.ravel(), indices.ravel(), indptr.ravel(), tops, span, bands, chunk)  # type: ignore[arg-type]


def _slabs(indptr: np.ndarray, length: int, slabs: int) -> tuple[np.ndarray, int]:
    """`tops` and `span`, for this many slabs in a band; or fewer, if empty rows make one tall."""
    rows, ends = indptr.shape[1] - 1, np.arange(slabs + 1) * (length // slabs)
    edges = np.array([np.searchsorted(x, np.minimum(ends, x[-1] - 1), "right") for x in indptr]) - 1
    span = min(rows, 1 << int(np.diff(edges).max()).bit_length())
    if slabs > 1 and slabs * span > max(4 * rows, length // 16):
        return _slabs(indptr, length, slabs // 2)
    return np.clip(edges[:, :-1], 0, rows - span).astype(np.int32), span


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


def _plain_product(matrix: CSR, other: Array) -> Array:
    return lax.platform_dependent(matrix, other, cpu=native_product, default=portable_product)


def _chunk_sums(data: Array, indices: Array, other: Array) -> Array:
    """Each chunk's terms, added in registers: twice as fast as the CPU's own kernel."""
    # Without the barrier, the compiler would make a copy of each slice below.
    data, indices, other = lax.optimization_barrier((data, indices, other))
    terms = (
        data[:, e, None].astype(other.dtype)
        * other.at[indices[:, e].astype(jnp.int32)].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
        for e in range(data.shape[1])
    )
    return sum(terms, start=next(terms))


@jit()  # so that each shape is traced once, however many programs hold it
def _chunked_product(matrix: CSR, other: Array) -> Array:
    tops, span, rows = jnp.asarray(matrix.tops), matrix.span, matrix.rows
    (bands, slabs), width = tops.shape, other.shape[1]
    size = len(matrix.data) // (bands * slabs)
    other = jnp.pad(other, ((0, -len(other) % bands + bands), (0, -width % 8)))
    others = other.reshape(-1, bands, other.shape[1]).swapaxes(0, 1)
    each = jnp.arange(size // matrix.chunk, dtype=jnp.int32)

    def add_band(band: Array, total: Array) -> Array:
        operand = others[band]

        def add_slab(slab: Array, total: Array) -> Array:
            start, top = (band * slabs + slab) * size, tops[band, slab]
            data, indices = (
                lax.dynamic_slice_in_dim(x, start, size).reshape(-1, matrix.chunk)
                for x in (matrix.data, matrix.indices)
            )
            ends = lax.dynamic_slice_in_dim(matrix.indptr, band * (rows + 1) + top, span + 1)
            ends = (jnp.clip(ends - start, 0, size) // matrix.chunk).astype(jnp.int32)
            owners = CSR(jnp.ones(len(each), other.dtype), each, ends)
            found = _plain_product(owners, _chunk_sums(data, indices, operand))
            found += lax.dynamic_slice_in_dim(total, top, span)
            return lax.dynamic_update_slice_in_dim(total, found, top, 0)

        return lax.fori_loop(0, slabs, add_slab, total)

    return lax.fori_loop(0, bands, add_band, jnp.zeros((rows, other.shape[1]), other.dtype))[
        :, :width
    ]


@custom_vmap
def _multiply(matrix: CSR, other: Array) -> Array:
    if matrix.tops is None:
        return _plain_product(matrix, other)
    starts = range(0, other.shape[1], _PANEL)
    return jnp.hstack([_chunked_product(matrix, other[:, at : at + _PANEL]) for at in starts])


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
    unchunked: int = static(default=0)  # the length that a side would have with no chunks

    @property
    def entries(self) -> int:
        return self.unchunked or len(self.sides[0].data)

    def product(self, axis: int, other: Array) -> Array:
        return _multiply(self.sides[axis], other).reshape(-1, self.depth, other.shape[1])

    def _walk(self, axis: int, start: Array, count: int, visit: Callable, total: Array) -> Array:
        """Fold `visit(total, rows, columns, data)` over the entries of `count` items.

        Rows are counted from the first item's; entries of later items get one past the last.
        """
        matrix = self.sides[axis]

        def walk(band: Any, total: Array) -> Array:
            first = band * (matrix.rows + 1) + start * self.depth
            bounds = lax.dynamic_slice_in_dim(matrix.indptr, first, count * self.depth + 1)

            def advance(carry: tuple[Array, Array]) -> tuple[Array, Array]:
                at, total = carry
                rows = (at + jnp.arange(_NEIGHBOURS)[:, None] >= bounds[1:]).sum(1)
                columns = lax.dynamic_slice_in_dim(matrix.indices, at, _NEIGHBOURS)
                columns = columns.astype(jnp.int32) * matrix.bands + band
                data = lax.dynamic_slice_in_dim(matrix.data, at, _NEIGHBOURS).astype(total.dtype)
                return at + _NEIGHBOURS, visit(total, rows, columns, data)

            return lax.while_loop(lambda c: c[0] < bounds[-1], advance, (bounds[0], total))[1]

        return walk(0, total) if matrix.bands == 1 else lax.fori_loop(0, matrix.bands, walk, total)

    def line(self, axis: int, index: Array, other: Array) -> Array:
        def visit(total: Array, rows: Array, columns: Array, data: Array) -> Array:
            spread = jnp.where(rows == jnp.arange(self.depth)[:, None], data, 0)
            return total + einsum("me,el->ml", spread, other[columns])

        total = jnp.zeros((self.depth, other.shape[1]), other.dtype)
        return self._walk(axis, index, 1, visit, total)

    def window(self, axis: int, start: Array, count: int, fill: float) -> Array:
        def visit(total: Array, rows: Array, columns: Array, data: Array) -> Array:
            return total.at[rows, columns].set(data, mode="drop")

        width = self.sides[1 - axis].rows // self.depth
        total = jnp.full((count * self.depth, width), fill, float)
        return self._walk(axis, start, count, visit, total).reshape(count, self.depth, width)

    def signs(self) -> "Sparse":
        rows, columns = (replace(side, data=signs(side.data, self.small)) for side in self.sides)
        return replace(self, sides=(rows, columns))

    @property
    def small(self) -> bool:
        return self.entries <= SMALL_SPARSE and all(x.rows <= FEW_ITEMS for x in self.sides)

    @cached_property
    def _on_host(self) -> list[Any]:
        """Each is walked along its longer side, so that the shorter operand stays in the cache."""
        found = (
            sp.csr_array(
                tuple(map(np.asarray, (x.data, x.indices, x.indptr))),
                (x.rows, other.rows // self.depth),
            )
            for x, other in (self.sides, self.sides[::-1])
        )
        return [x.tocsc() if x.shape[0] < x.shape[1] else x for x in found]

    def host_product(self, axis: int, other: np.ndarray) -> np.ndarray:
        return (self._on_host[axis] @ other).reshape(-1, self.depth, other.shape[1])
