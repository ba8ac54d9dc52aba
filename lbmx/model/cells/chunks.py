"""The likelihood of a set of columns under any family, a few rows or columns at a time.

Memberships are mostly 0, so a cell is visited only in the blocks that it may belong to. An
iteration then takes about n d (K + L) densities for the labels, and a few n d for the parameters.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from lbmx.data.arrays import einsum, pytree, static
from lbmx.data.compiling import jit
from lbmx.data.operators import Operator
from lbmx.families.densities import log_density
from lbmx.families.family import Family, Params
from lbmx.model.cells import sparse_chunks
from lbmx.model.cells.products import finite, without_nan
from lbmx.model.cells.tiles import add_up, even_height, take, tile_length, tiles_of

_WINDOW = 2**20  # cells held at once
_TABLE = 2**15  # log-densities held at once
_WIDEST = 512  # items on either side of a window or a tile
_GROUP = 8  # rows of one cluster, which share the work that depends on its parameters alone

Law = tuple[Params, Float[Array, "nodes K L"]]
Memberships = tuple[Float[Array, "n K"], Float[Array, "d L"]]
Window = tuple[Array, dict[str, Array], Array]


def _differentiable(method: Callable) -> Callable:
    """A loop whose length follows the data has no gradient, so derivatives visit every block."""

    @wraps(method)
    def call(*arguments: Any, **fixed: Any) -> Any:
        quick, whole = (partial(method, **fixed, skip=skip) for skip in (True, False))
        function = jax.custom_jvp(lambda *given: quick(*given))
        function.defjvp(lambda primals, tangents: jax.jvp(whole, primals, tangents))
        return function(*arguments)

    return call


@pytree
class ChunkedCells:
    """The methods of `ProductCells`, with memberships as their own view and statistics."""

    operator: Operator  # the cells themselves
    sizes: tuple[Float[Array, " n"], Float[Array, " d"]]
    covariates: dict[str, Array]
    stand_in: Array  # an observed value, put in missing cells so that derivatives stay finite
    family: Family = static()
    unstored_missing: bool = static()

    def window(self, axis: int, start: Array, count: int) -> tuple[Array, dict[str, Array], Array]:
        """Values, inputs and presence of the cells of `count` items, with those items first."""
        values = self.operator.window(axis, start, count, jnp.nan if self.unstored_missing else 0)
        seen = ~jnp.isnan(values).any(1)
        values = values.swapaxes(1, 2).reshape(*seen.shape, *self.stand_in.shape)
        values = jnp.where(jnp.isnan(values), self.stand_in, values)

        def cut(array: Array) -> Array:
            if array.shape[axis] > 1:
                array = lax.dynamic_slice_in_dim(array, start, count, axis)
            array = array.swapaxes(0, axis)
            return jnp.broadcast_to(array, seen.shape + array.shape[2:])

        inputs = {name: cut(array) for name, array in self.covariates.items()}
        inputs["exposure"] = cut(self.sizes[0][:, None]) * cut(self.sizes[1][None, :])
        return values, inputs, seen

    def table(self, params: Params, diagonal: Array, cells: Window) -> Float[Array, "G h w"]:
        """Each of G groups has h lines of w cells, and a block for each of the w places."""

        def cell(params: Params, diagonal: Array, value: Array, inputs: dict) -> Array:
            return log_density(self.family, params, value, inputs | {"diagonal": diagonal})

        values, inputs, seen = cells
        own = 0 if seen.ndim == 3 else None  # or all the groups have the same cells
        each = jax.vmap(jax.vmap(jax.vmap(cell), (None, None, 0, 0)), (0, 0, own, own))
        return jnp.where(seen, finite(each(params, diagonal, values, inputs)), 0)

    def _width(self, axis: int, tables: int) -> int:
        return tile_length(
            len(self.sizes[axis]), min(_WIDEST, _TABLE // (tables * self.stand_in.size))
        )

    def distribution(self, params: Params) -> Law:
        shape = jax.tree.leaves(params)[0].shape[:2]
        return jax.tree.map(lambda x: x[None], params), jnp.ones((1, *shape))

    def average_distribution(self, nodes: Params, weights: Array) -> Law:
        return nodes, weights

    def project(self, axis: int, other: Array) -> Array:
        return other

    def _scores(
        self, axis: int, start: Array, count: int, tiles: tuple, distribution: Law
    ) -> Array:
        window, size = self.window(axis, start, count), distribution[1].shape[1 + axis]
        distribution = jax.tree.map(lambda x: x.swapaxes(1, 1 + axis), distribution)

        def add(number: Array, scores: Array) -> Array:
            clusters, members, shares = tiles[1](number)
            cells = jax.tree.map(lambda x: take(x, members[:, 0], 1), window)
            nodes, weights = jax.tree.map(lambda x: take(x, clusters, 2), distribution)
            diagonal = jnp.arange(size)[:, None] == clusters
            tables = jax.vmap(self.table, (0, None, None))(nodes, diagonal, cells)
            return scores + einsum("qkcw,qkw->ck", tables, weights * shares[:, 0])

        return lax.fori_loop(0, tiles[0], add, jnp.zeros((count, size)))

    @_differentiable
    def _all_scores(self, other: Array, distribution: Law, *, axis: int, skip: bool) -> Array:
        if skip and sparse_chunks.suits(self):
            return sparse_chunks.scores(self, axis, other, distribution)
        n, size = len(self.sizes[axis]), distribution[1].shape[1 + axis]
        tables = len(distribution[1]) * size
        width = self._width(1 - axis, tables)
        fit = min(_TABLE // (tables * width), _WINDOW // len(other)) // self.stand_in.size
        count, tiles = even_height(n, min(fit, _WIDEST)), tiles_of(other, 1, width, skip)

        def fill(number: Array, scores: Array) -> Array:
            start = jnp.minimum(number * count, n - count)
            part = self._scores(axis, start, count, tiles, distribution)
            return lax.dynamic_update_slice_in_dim(scores, part, start, 0)

        return lax.fori_loop(0, -(-n // count), fill, jnp.zeros((n, size)))

    def scores(self, axis: int, projection: Array, distribution: Law, forward: bool = False) -> Any:
        """`forward` promises that any derivative is a forward one, which may skip blocks too."""
        if forward:
            plain = self._all_scores.__wrapped__  # type: ignore[attr-defined]
            return plain(self, projection, distribution, axis=axis, skip=True)
        return self._all_scores(projection, distribution, axis=axis)

    def line_scores(
        self, axis: int, index: Array, other: Array, total: Array, distribution: Law
    ) -> Array:
        # Listing the members for one line would cost more than it saves.
        (d, _, size), other = other.shape, other[:, 0]
        every = jnp.arange(size).repeat(d), jnp.tile(jnp.arange(d), size)[:, None]
        tiles = 1, lambda _: (*every, other.T.reshape(-1, 1))
        return self._scores(axis, index, 1, tiles, distribution)[0]

    def statistics(self, axis: int, projection: Array, own: Array) -> Memberships:
        return (projection, own) if axis else (own, projection)

    def total(self, statistics: Memberships, tables: int, term: Callable, skip: bool = True) -> Any:
        """Add `term(table, reduce)` over tiles of cells; `reduce` sums a table by block."""
        if skip and sparse_chunks.suits(self):
            return sparse_chunks.total(self, statistics, tables, term)
        rows, columns = statistics
        (n, K), L = rows.shape, columns.shape[1]
        count = even_height(n, min(_WIDEST, _WINDOW // (len(columns) * self.stand_in.size)))
        group = min(_GROUP, max(1, count // (3 * K)))
        width = self._width(1, tables * group)
        height = tile_length(
            -(-count // group) + K // 2, _TABLE // (tables * group * width * self.stand_in.size)
        )
        across, column_tile = tiles_of(columns, 1, width, skip)

        @jit()  # traced once, for its shapes and for the loop
        def part(window: Window, row_tile: tuple, column_tile: tuple) -> Any:
            (k, i, own), (l, j, other) = row_tile, column_tile
            cells = jax.tree.map(lambda x: take(take(x, i), j[:, 0], 2), window)
            marks = jax.nn.one_hot(k, K, dtype=own.dtype), other * jax.nn.one_hot(l, L)

            def spread(x: Array) -> Array:
                return take(take(x, k), l, 1)

            def table(params: Params) -> Array:
                return self.table(jax.tree.map(spread, params), k[:, None] == l, cells)

            def reduce(table: Array) -> Array:
                # One cell's NaN would reach every block.
                sums = (without_nan(table) * own[..., None]).sum(1)
                return einsum("gk,gl->kl", marks[0], einsum("gw,wl->gl", sums, marks[1]))

            return term(table, reduce)

        def prepare(number: Any) -> tuple[Window, Any, Callable]:
            start = jnp.minimum(number * count, n - count)
            fresh = start + jnp.arange(count) >= number * count
            own = lax.dynamic_slice_in_dim(rows, start, count) * fresh[:, None]
            return self.window(0, start, count), *tiles_of(own, group, height, skip)

        def walk(number: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            window, down, row_tile = prepare(number)

            def add(place: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
                return add_up(
                    carry, part(window, row_tile(place // across), column_tile(place % across))
                )

            return lax.fori_loop(0, down * across, add, carry)

        def first(number: Array) -> Any:
            window, _, row_tile = prepare(number)
            return part(window, row_tile(number), column_tile(number))

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(first, jnp.zeros((), int)))
        if count == n:
            return walk(jnp.zeros((), int), (zeros, zeros))[0]
        return lax.fori_loop(0, -(-n // count), walk, (zeros, zeros))[0]

    @_differentiable
    def _log_likelihood(self, statistics: Memberships, distribution: Law, *, skip: bool) -> Array:
        def term(table: Callable, reduce: Callable) -> Array:
            return jax.vmap(lambda node, weights: reduce(table(node)) * weights)(*distribution).sum(
                0
            )

        return self.total(statistics, len(distribution[1]), term, skip)

    def log_likelihood(self, statistics: Memberships, distribution: Law) -> Array:
        return self._log_likelihood(statistics, distribution)

    def accumulate(self, statistics: Memberships, function: Callable) -> Any:
        return self.total(statistics, 2, function)


# `ProductCells` or `ChunkedCells`. Each has its own laws and views, which a union cannot say.
Cells = Any
