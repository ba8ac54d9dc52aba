"""Cells that stay in their file, and are read a few rows at a time in every pass."""

import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax import Array, lax
from jax.experimental.buffer_callback import buffer_callback

from lbmx.data import memory
from lbmx.data.arrays import pytree, static
from lbmx.data.matrix import Matrix, Piece, runs_of

LEAST_BYTES = 2**27  # a smaller matrix is simply read


def _mapping(data: Any) -> mmap.mmap | None:
    while isinstance(data, np.ndarray):
        data = data.base
    return data if isinstance(data, mmap.mmap) else None


def _stored(data: Any) -> int:
    return data.group["data"].shape[0] if hasattr(data, "group") else int(np.prod(data.shape))


def file_bytes(data: Any) -> int:
    return _stored(data) * (data.dtype.itemsize + 4 * hasattr(data, "group"))


def streams(data: Any) -> bool:
    """Whether this is a large matrix in a file from which rows can be read.

    It may be a memory-mapped array, or a backed AnnData's `X`, dense or CSR.
    """
    backed = hasattr(data, "to_memory") and getattr(data, "format", None) == "csr"
    dense = _mapping(data) is not None or type(data).__module__.startswith("h5py")
    # JAX hands a callback its operand through the CPU backend, which `JAX_PLATFORMS` may omit.
    platforms = jax.config.jax_platforms  # type: ignore[attr-defined]
    return (
        (backed or dense)
        and len(data.shape) == 2
        and data.dtype.kind in "biuf"
        and file_bytes(data) >= LEAST_BYTES
        and "cpu" in (platforms or "cpu")
    )


class StreamedMatrix(Matrix):
    """`convert` makes a matrix of some rows of `data`, and `steps` are then applied to it.

    Whatever needs every cell at once still gets them, from `values`, if they fit in memory.
    """

    def __init__(self, data: Any, convert: Callable[[Any], Matrix], steps: tuple = ()) -> None:
        self.data, self.convert, self.steps = data, convert, steps
        self.sample_row = self.take_rows(slice(0, 1))
        vars(self)["fill"] = self.sample_row.fill

    def __repr__(self) -> str:
        return f"StreamedMatrix({self.shape})"

    def take_rows(self, rows: Any) -> Matrix:
        if not isinstance(rows, slice):
            return self._joined([self.take_rows(slice(i, i + 1)) for i in rows])
        found = self.convert(self.data[rows])
        piece: Matrix = Piece(found.values, found.fill, rows.start)
        for step in self.steps:
            piece = step(piece)
        return piece

    def _joined(self, pieces: list[Matrix]) -> Matrix:
        parts = [piece.values for piece in pieces]
        return Matrix(sp.vstack(parts, "csr") if self.sparse else np.vstack(parts), self.fill)

    def pieces(self, dense: bool = False, short: bool = False) -> Iterator[tuple[slice, Matrix]]:
        mapping = _mapping(self.data)
        # The pages that were read would count as this process's, until the system took them back.
        release = hasattr(mapping, "madvise") and memoryview(mapping).readonly  # type: ignore[arg-type]
        cells = self.shape[0] * self.shape[1]
        for rows in runs_of(self.height, cells if dense or not self.sparse else _stored(self.data)):
            piece = self.take_rows(rows)
            yield rows, piece.to_dense() if dense else piece
            if mapping and release:
                mapping.madvise(mmap.MADV_DONTNEED)

    @cached_property
    def loaded(self) -> Matrix:
        memory.require(
            2.0 * self.size * (self.sample_row.stored.itemsize + 4 * self.sparse),
            f"Reading all of the {self.shape} matrix from its file",
            "Only a LatentBlockModel of a family with closed forms leaves its cells in the file.",
        )
        return self._joined([piece for _, piece in self.pieces()])

    @cached_property
    def size(self) -> int:
        if self.sparse:
            return sum(piece.size for _, piece in self.pieces())
        return self.shape[0] * self.shape[1]

    values = property(lambda self: self.loaded.values)
    shape = property(lambda self: tuple(map(int, self.data.shape)))
    height = property(lambda self: self.shape[0])
    cell_shape = property(lambda self: ())
    offloaded = property(lambda self: False)
    sparse = property(lambda self: self.sample_row.sparse)

    def _then(self, step: Callable[[Matrix], Matrix]) -> Any:
        return StreamedMatrix(self.data, self.convert, (*self.steps, step))

    def map(self, function: Callable[[Matrix], np.ndarray]) -> Matrix:
        return self._then(lambda piece: piece.map(function))

    def to_dense(self) -> Any:
        return self._then(Matrix.to_dense) if self.sparse else self

    def to_sparse(self, fill: float = 0.0) -> Any:
        return self if self.sparse else self._then(lambda piece: piece.to_sparse(fill))

    def holding(self, stored: np.ndarray) -> Any:
        return self.loaded.holding(stored)

    def like(self, values: np.ndarray) -> Matrix:
        return Matrix(values)

    def _runs(self) -> Iterator[tuple[int, np.ndarray]]:
        return (run for _, piece in self.pieces() for run in piece._runs())

    def first(self, wrong: Callable[[np.ndarray], np.ndarray]) -> tuple[int, int, float] | None:
        return next(filter(None, (piece.first(wrong) for _, piece in self.pieces())), None)


@dataclass(frozen=True, eq=False)
class Layers:
    """`of(piece)` gives a piece's M matrices of statistics, each dense or CSR."""

    matrix: Matrix
    of: Callable[[Matrix], list]

    def product(self, axis: int, other: np.ndarray, signed: bool) -> np.ndarray:
        total = np.zeros(0)
        for rows, piece in self.matrix.pieces():
            layers = self.of(piece)
            if not total.size:
                total = np.zeros(
                    (self.matrix.shape[axis], len(layers), other.shape[1]), other.dtype
                )
            for m, layer in enumerate(layers):
                if signed:
                    layer = layer.sign() if sp.issparse(layer) else np.sign(layer)
                if axis:
                    total[:, m] += layer.T @ other[rows]
                else:
                    total[rows, m] = layer @ other
        return total


@pytree
class Streamed:
    """The operator whose products the host makes, in one pass over the file for all the starts."""

    layers: Layers = static()
    depth: int = static()
    entries: int = static()
    signed: bool = static(default=False)

    def product(self, axis: int, other: Array) -> Array:
        # The numbers travel as bytes, since the callback's thread would round float64.
        dtype, length = other.dtype, self.layers.matrix.shape[axis]

        def on_host(raw: Any) -> np.ndarray:
            batch = np.asarray(raw).view(dtype)[..., 0]
            folded = np.moveaxis(batch, -2, 0).reshape(batch.shape[-2], -1)
            found = self.layers.product(axis, folded, self.signed)
            found = found.reshape(length, self.depth, *batch.shape[:-2], -1)
            return np.ascontiguousarray(np.moveaxis(found, (0, 1), (-3, -2)))[..., None].view("u1")

        def in_place(_: Any, out: Any, raw: Any) -> None:
            np.asarray(out)[...] = on_host(raw)

        shape = jax.ShapeDtypeStruct((length, self.depth, other.shape[1], dtype.itemsize), "u1")
        raw = lax.bitcast_convert_type(other, jnp.uint8)
        # `pure_callback` has one of the CPU's threads copy its operand, and then waits for ever if
        # they all run programs, as the only one does on one core. A buffer needs no copy.
        found = lax.platform_dependent(
            raw,
            cpu=buffer_callback(in_place, shape, vmap_method="expand_dims"),
            default=partial(jax.pure_callback, on_host, shape, vmap_method="expand_dims"),
        )
        return lax.bitcast_convert_type(found, dtype)

    def line(self, *_: Any) -> Array:
        raise ValueError(
            "This engine goes node by node, which would read the file for each. Use 'vem', "
            "'v-bayes' or 'mean-field', or load the matrix."
        )

    window = line

    def signs(self) -> "Streamed":
        return replace(self, signed=True)
