"""`ChunkedCells` on a sparse matrix, in time that follows its stored cells.

The log-likelihood is that of a matrix of zeros, plus each stored cell's difference from a zero.
The density of a zero varies only with the exposure, and smoothly. So the rows and the columns of
zeros are interpolated from a small grid of sizes.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from lbmx.data.arrays import einsum
from lbmx.data.compiling import jit
from lbmx.data.operators import Dense
from lbmx.data.operators.sparse import Sparse
from lbmx.model.cells.products import without_nan
from lbmx.model.cells.tiles import add_up, most_of, negligible, take, tile_count

if TYPE_CHECKING:
    from lbmx.model.cells.chunks import ChunkedCells, Law, Memberships

_LEAST_CELLS = 2**17  # below which the further compilation is not repaid
_DENSEST = 0.12  # a stored cell costs several times what one in a dense tile does
_NODES, _STENCIL = 48, 6
_SLAB = 2**15  # stored cells at a time
_TABLE = 2**14


def suits(cells: "ChunkedCells") -> bool:
    size = len(cells.sizes[0]) * len(cells.sizes[1])
    thin = isinstance(cells.operator, Sparse) and cells.operator.entries < _DENSEST * size
    return thin and size >= _LEAST_CELLS and not cells.covariates


def _grid(sizes: Array, count: int) -> tuple[Array, Array]:
    """Nodes that are even in log size, and each item's Lagrange weights on the nearest of them."""
    if count == 1:
        return sizes[:1], jnp.ones((len(sizes), 1))
    logs = jnp.log(sizes)
    low, step = logs.min(), jnp.maximum(jnp.ptp(logs), 1e-3) / (count - 1)
    place = (logs - low) / step
    first = jnp.clip(jnp.floor(place) - (_STENCIL // 2 - 1), 0, count - _STENCIL)
    points, weights = np.arange(_STENCIL), jnp.zeros((len(sizes), count))
    for point in points:
        others = points[points != point]
        weight = (((place - first)[:, None] - others) / (point - others)).prod(1)
        weights += jnp.where(first[:, None] + point == jnp.arange(count), weight[:, None], 0)
    return jnp.exp(low + step * jnp.arange(count)), weights


def _zeros(cells: "ChunkedCells") -> tuple["ChunkedCells", list[Array]]:
    """Zeros at the grid's sizes, and the weights of the rows and of the columns on that grid."""
    count = _NODES if "exposure" in cells.family.arguments else 1
    (rows, down), (columns, across) = (_grid(sizes, count) for sizes in cells.sizes)
    zeros = Dense(jnp.zeros((count, 1, count)))
    return replace(cells, operator=zeros, sizes=(rows, columns)), [down, across]


def _ranked(shares: Array) -> tuple[Array, Array, Array]:
    """Each item's clusters from the most probable, their shares, and how many of them matter."""
    order = jnp.argsort(-shares, 1)
    return order, jnp.take_along_axis(shares, order, 1), (shares > negligible(shares)).sum(1)


def _walk(
    cells: "ChunkedCells", axis: int, both: tuple, length: int, visit: Callable, carry: Any
) -> Any:
    """Fold `visit(carry, tile)` over each stored cell, once for each block that it may be in.

    `both` are the memberships of this axis and of the other. A tile has `length` visits: their
    items on this axis, their clusters on both, their cells over zeros, and the weights of those.
    """
    assert isinstance(cells.operator, Sparse)
    matrix, ranks = cells.operator.sides[axis], list(map(_ranked, both))
    stored, lines = matrix.indptr[-1], 1 if cells.unstored_missing else 2
    slab = min(_SLAB, len(matrix.data))

    def over_slab(number: Array, carry: Any) -> Any:
        entries = number * slab + jnp.arange(slab)
        own = jnp.searchsorted(matrix.indptr, entries, side="right") - 1
        other = take(matrix.indices, entries)
        counts = take(ranks[0][2], own) * take(ranks[1][2], other) * (entries < stored)
        ends = counts.cumsum()

        def over_tile(number: Array, carry: Any) -> Any:
            places = number * length + jnp.arange(length)
            at = jnp.searchsorted(ends, places, side="right")
            i, j, values = take(own, at), take(other, at), take(matrix.data, take(entries, at))
            layers = jnp.divmod(take(ends, at) - 1 - places, jnp.maximum(take(ranks[1][2], j), 1))
            (k, z), (l, w) = (
                [x.at[items, layer].get(mode="clip") for x in rank[:2]]
                for rank, items, layer in zip(ranks, (i, j), layers, strict=True)
            )
            gaps, exposure = (
                jnp.isnan(values),
                take(cells.sizes[axis], i) * take(cells.sizes[1 - axis], j),
            )
            window = (
                jnp.stack([jnp.where(gaps, cells.stand_in, values), jnp.zeros(length)][:lines]),
                {"exposure": jnp.broadcast_to(exposure, (lines, length))},
                jnp.stack([~gaps, jnp.ones(length, bool)][:lines]),
            )
            weights = jnp.where(places < ends[-1], z * w, 0) * jnp.array([[1.0], [-1.0]][:lines])
            return visit(carry, (i, k, l, window, weights))

        return lax.fori_loop(0, tile_count(most_of(ends[-1]), length), over_tile, carry)

    return lax.fori_loop(0, -(-len(matrix.data) // slab), over_slab, carry)


def scores(cells: "ChunkedCells", axis: int, other: Array, distribution: "Law") -> Array:
    n, size = len(cells.sizes[axis]), distribution[1].shape[1 + axis]
    found = jnp.zeros((n, size))
    if not cells.unstored_missing:
        zeros, weights = _zeros(cells)
        at_nodes = zeros.scores(axis, einsum("ig,il->gl", weights[1 - axis], other), distribution)
        found = einsum("ig,gk->ik", weights[axis], at_nodes)
    distribution = jax.tree.map(lambda x: x.swapaxes(1, 1 + axis), distribution)

    def visit(found: Array, tile: tuple) -> Array:
        items, _, clusters, window, weights = tile
        nodes, chances = jax.tree.map(lambda x: take(x, clusters, 2), distribution)
        diagonal = jnp.arange(size)[:, None] == clusters
        tables = jax.vmap(cells.table, (0, None, None))(nodes, diagonal, window)
        return found.at[items].add(((tables * weights).sum(2) * chances).sum(0).T, mode="drop")

    length = max(1, _TABLE // (len(distribution[1]) * size))
    return found + _walk(cells, axis, (jnp.ones((n, 1)), other), length, visit, 0 * found)


def total(cells: "ChunkedCells", statistics: "Memberships", tables: int, term: Callable) -> Any:
    (K, L), length = (x.shape[1] for x in statistics), max(1, _TABLE // (2 * tables))

    @jit()
    def part(k: Array, l: Array, window: tuple, weights: Array) -> Any:
        marks = jax.nn.one_hot(k, K), jax.nn.one_hot(l, L)

        def table(params: dict) -> Array:
            own = jax.tree.map(lambda x: x.at[k, l].get(mode="clip")[None], params)
            return cells.table(own, (k == l)[None], window)

        def reduce(table: Array) -> Array:
            sums = (without_nan(table[0]) * weights).sum(0)
            return einsum("wk,wl->kl", marks[0], marks[1] * sums[:, None])

        return term(table, reduce)

    lines = jnp.zeros((1 if cells.unstored_missing else 2, length))
    blocks, window = jnp.zeros(length, int), (lines, {"exposure": lines}, lines > 0)
    start = jax.tree.map(jnp.zeros_like, jax.eval_shape(part, blocks, blocks, window, lines))
    found = _walk(
        cells,
        0,
        statistics,
        length,
        lambda carry, tile: add_up(carry, part(*tile[1:])),
        (start, start),
    )[0]
    if cells.unstored_missing:
        return found
    zeros, weights = _zeros(cells)
    on_grid = tuple(einsum("ig,ik->gk", *pair) for pair in zip(weights, statistics, strict=True))
    return jax.tree.map(jnp.add, found, zeros.total(on_grid, tables, term))  # type: ignore[arg-type]
