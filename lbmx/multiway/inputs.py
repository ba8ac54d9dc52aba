"""Users' multiway data on the host: its forms, its checks, and its one copy for the device."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from lbmx.data.arrays import aligned
from lbmx.data.intake import as_pandas
from lbmx.multiway.blocks import Blocks

Groups = Mapping[Any, Sequence[Any]] | Sequence[int] | None

_CELLS_PER_CHUNK = 1 << 17


@dataclass(frozen=True)
class NamedBlocks:
    """Matrices with the same rows; `columns` has each one's column names, or None."""

    blocks: list[Any]
    names: list[str]
    columns: list[list[str] | None]

    @property
    def widths(self) -> list[int]:
        return [block.shape[1] for block in self.blocks]


def split_blocks(X: Any, groups: Groups) -> NamedBlocks:
    """The blocks of any accepted input, as views where they can be."""
    given = _by_name(as_pandas(X), groups)
    named = {name: as_pandas(x) for name, x in given.items()}
    if not named:
        raise ValueError("There are no blocks.")
    blocks = [_numeric(block, name) for name, block in named.items()]
    first = next(iter(named))
    for name, block in zip(named, blocks, strict=True):
        if len(block) != len(blocks[0]):
            raise ValueError(
                f"Block {name!r} has {len(block)} rows, and block {first!r} has {len(blocks[0])}."
            )
    frames = {name: x for name, x in named.items() if isinstance(x, pd.DataFrame)}
    indexed = [name for name, x in given.items() if isinstance(x, pd.DataFrame)]
    for name in indexed:
        if not frames[name].index.equals(frames[other := indexed[0]].index):
            raise ValueError(f"Blocks {other!r} and {name!r} have different row names or orders.")
    columns = [list(map(str, frames[name].columns)) if name in frames else None for name in named]
    return NamedBlocks(blocks, list(map(str, named)), columns)


def _by_name(X: Any, groups: Groups) -> dict[Any, Any]:
    if issparse(X):
        raise ValueError("Centring makes sparse data dense: pass `X.toarray()`.")
    if groups is not None:
        return _grouped(X if hasattr(X, "shape") else np.asarray(X), groups)
    if isinstance(X, pd.DataFrame) and X.columns.nlevels > 1:
        level = X.columns.get_level_values(0)
        return {name: X.loc[:, level == name].droplevel(0, axis=1) for name in level.unique()}
    if isinstance(X, Mapping):
        return dict(X)
    if isinstance(X, list | tuple):
        return dict(enumerate(X))
    X = X if isinstance(X, jax.Array) else np.asanyarray(X)
    if X.ndim != 3:
        raise ValueError(
            f"Expected (rows, blocks, features), a list of blocks, or a table with `groups`; got "
            f"the shape {X.shape}."
        )
    return {i: X[:, i] for i in range(X.shape[1])}


def _grouped(X: Any, groups: Mapping[Any, Sequence[Any]] | Sequence[int]) -> dict[Any, Any]:
    if X.ndim != 2:
        raise ValueError(f"`groups` splits the columns of a table; got the shape {X.shape}.")
    frame = isinstance(X, pd.DataFrame)
    if not isinstance(groups, Mapping):
        if not all(isinstance(w, Integral) and w > 0 for w in groups) or sum(groups) != X.shape[1]:
            raise ValueError(
                f"`groups` must map names to columns, or list widths that add up to {X.shape[1]}; "
                f"got {list(groups)}."
            )
        edges = np.cumsum([0, *groups])
        cells = X.iloc if frame else X
        return {i: cells[:, edges[i] : edges[i + 1]] for i in range(len(groups))}
    known = X.columns if frame else range(X.shape[1])
    for name, columns in groups.items():
        if isinstance(columns, str):
            raise ValueError(f"Group {name!r} must be a list of columns; got {columns!r}.")
        if missing := [column for column in columns if column not in known]:
            raise ValueError(f"Group {name!r} names columns that the table lacks: {missing}.")
    cells = X.loc if frame else X
    return {name: cells[:, list(columns)] for name, columns in groups.items()}


def _numeric(block: Any, name: Any) -> Any:
    if issparse(block):
        raise ValueError(f"Block {name!r} is sparse, and centring makes it dense: use `toarray`.")
    if isinstance(block, pd.DataFrame):
        for column, dtype in block.dtypes.items():
            if dtype.kind not in "biuf":
                raise ValueError(f"Column {column!r} of block {name!r} is not numeric: {dtype}.")
        plain = all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in block.dtypes)
        block = block.to_numpy() if plain else block.to_numpy(float, na_value=np.nan)
    elif np.ma.isMaskedArray(block):
        block = np.ma.filled(block.astype(float), np.nan)
    elif not isinstance(block, jax.Array):
        block = np.asarray(block)
    if block.dtype.kind not in "biufV":  # bfloat16 is of the kind V
        raise ValueError(f"Block {name!r} must hold real numbers; its type is {block.dtype}.")
    if block.ndim != 2 or not block.size:
        raise ValueError(f"Block {name!r} must be a matrix with cells; its shape is {block.shape}.")
    return block


def chunks(block: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """Float64 copies of a few rows at a time."""
    block = np.asarray(block)
    step = max(_CELLS_PER_CHUNK // block.shape[1], 1)
    for top in range(0, len(block), step):
        yield slice(top, top + step), block[top : top + step].astype(np.float64)


def refuse_non_finite(data: NamedBlocks) -> None:
    """Raise an error that names the first NaN or infinity, if there is one."""
    for name, block, columns in zip(data.names, data.blocks, data.columns, strict=True):
        for rows, chunk in chunks(block):
            for i, j in np.argwhere(~np.isfinite(chunk))[:1]:
                raise ValueError(
                    f"Row {rows.start + i}, column {columns[j] if columns else j} of block {name} "
                    f"is {chunk[i, j]}. The reductions take no NaN or infinity: fill or drop it."
                )


def standardise_on_host(
    data: NamedBlocks, center: bool, scale: bool, dtype: Any
) -> tuple[Blocks, np.ndarray, np.ndarray]:
    """`standardise` with float64 statistics, which it also returns, and a single copy.

    Rounding to `dtype` comes last, so that a large offset costs no digits.
    """
    n, widths = len(data.blocks[0]), data.widths
    shapes = [(len(widths), n, widths[0])] if len(set(widths)) == 1 else [(1, n, w) for w in widths]
    stacks = [aligned(shape, dtype) for shape in shapes]
    means, scales = [], []
    for block, out in zip(data.blocks, (x for stack in stacks for x in stack), strict=True):
        mean, size = _moments(np.asarray(block), center)
        size = size if scale else np.sign(size)
        factor = reciprocal(size)
        for rows, chunk in chunks(block):
            chunk -= mean
            np.multiply(chunk, factor, out=out[rows], casting="same_kind")
        means.append(mean)
        scales.append(size)
    mean, size = np.concatenate(means), np.concatenate(scales)
    # The device needs only to know which columns vary, and the units may be beyond its range.
    placeholders = np.zeros(len(mean), dtype), np.sign(size).astype(dtype)
    return Blocks(*jax.device_put((tuple(stacks), *placeholders))), mean, size


def _moments(block: np.ndarray, center: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre, and its root mean square about it."""
    origin = block[0].astype(np.float64) * center
    sums, squares = np.zeros((2, block.shape[1]))
    for _, chunk in chunks(block):
        chunk -= origin
        sums += chunk.sum(0)
        squares += np.einsum("ij,ij->j", chunk, chunk)
    shift = sums / len(block) * center
    size = np.sqrt(np.maximum(squares / len(block) - shift**2, 0))
    # A column that varies only in its last bit is constant: scaling would blow rounding up.
    last_bit = np.finfo(block.dtype if block.dtype == np.float32 else np.float64).eps
    return origin + shift, np.where(size <= last_bit * np.abs(origin), 0, size)


def reciprocal(scale: np.ndarray) -> np.ndarray:
    """One over the scale, and 0 for a constant column."""
    return np.divide(1, scale, out=np.zeros(len(scale)), where=scale != 0)
