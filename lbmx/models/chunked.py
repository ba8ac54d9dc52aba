"""The likelihood of a set of columns under any family, a few rows or columns at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from lbmx.data.arrays import einsum, pytree, static
from lbmx.data.operators import Operator
from lbmx.models.cells import finite, without_nan
from lbmx.models.family import Family, Params, per_block

_TABLE = 2**18  # log-densities held at once

Law = tuple[Params, Float[Array, "nodes K L"]]
Memberships = tuple[Float[Array, "n K"], Float[Array, "d L"]]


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

    def _table(self, params: Params, window: tuple) -> Float[Array, "K L count d"]:
        values, inputs, seen = window

        def block(params: Params, diagonal: Array) -> Array:
            def cell(value: Array, inputs: dict) -> Array:
                return self.family.log_density(params, value, inputs | {"diagonal": diagonal})

            return jax.vmap(jax.vmap(cell))(values, inputs)

        return jnp.where(seen, finite(per_block(block, params)), 0)

    def _average_table(self, law: Law, window: tuple) -> Array:
        tables = jax.vmap(self._table, (0, None))(law[0], window)
        return (tables * law[1][..., None, None]).sum(0)

    def _count(self, axis: int, tables: int) -> int:
        fit = _TABLE // (tables * len(self.sizes[1 - axis]) * self.stand_in.size)
        return max(1, min(fit, len(self.sizes[axis])))

    def law(self, params: Params) -> Law:
        shape = jax.tree.leaves(params)[0].shape[:2]
        return jax.tree.map(lambda x: x[None], params), jnp.ones((1, *shape))

    def average_law(self, nodes: Params, weights: Array) -> Law:
        return nodes, weights

    def view(self, axis: int, other: Array) -> Array:
        return other

    def _scores(self, axis: int, start: Array, count: int, other: Array, law: Law) -> Array:
        table = self._average_table(law, self.window(axis, start, count))
        return (table.swapaxes(0, axis) * other.T[:, None]).sum((1, 3)).T

    def scores(self, axis: int, view: Array, law: Law) -> Array:
        n, count = len(self.sizes[axis]), self._count(axis, law[1].size)

        def fill(number: Array, scores: Array) -> Array:
            start = jnp.minimum(number * count, n - count)
            part = self._scores(axis, start, count, view, law)
            return lax.dynamic_update_slice_in_dim(scores, part, start, 0)

        return lax.fori_loop(0, -(-n // count), fill, jnp.zeros((n, law[1].shape[1 + axis])))

    def line_scores(self, axis: int, index: Array, other: Array, total: Array, law: Law) -> Array:
        return self._scores(axis, index, 1, other, law)[0]

    def statistics(self, axis: int, view: Array, own: Array) -> Memberships:
        return (view, own) if axis else (own, view)

    def _sum(self, statistics: Memberships, tables: int, term: Callable) -> Any:
        """Add `term(window, reduce)` over the rows; `reduce` sums a table by block."""
        rows, columns = statistics
        n, count = len(rows), self._count(0, tables)

        def add(number: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            start = jnp.minimum(number * count, n - count)
            fresh = start + jnp.arange(count) >= number * count
            own = lax.dynamic_slice_in_dim(rows, start, count) * fresh[:, None]

            def reduce(table: Array) -> Array:
                return einsum("klc,ck->kl", (table * columns.T[:, None]).sum(-1), own)

            # Compensated summation: thousands of float32 additions would blur the total.
            total, lost = carry
            part = jax.tree.map(jnp.subtract, term(self.window(0, start, count), reduce), lost)
            new = jax.tree.map(jnp.add, total, part)
            return new, jax.tree.map(lambda a, b, c: (a - b) - c, new, total, part)

        first = self.window(0, jnp.asarray(0), count)
        shapes = jax.eval_shape(lambda: term(first, lambda table: table.sum((2, 3))))
        zeros = jax.tree.map(jnp.zeros_like, shapes)
        return lax.fori_loop(0, -(-n // count), add, (zeros, zeros))[0]

    def log_likelihood(self, statistics: Memberships, law: Law) -> Array:
        return self._sum(
            statistics, law[1].size, lambda window, reduce: reduce(self._average_table(law, window))
        )

    def accumulate(self, statistics: Memberships, function: Callable) -> Any:
        def term(window: tuple, reduce: Callable) -> Any:
            return without_nan(function(lambda params: self._table(params, window), reduce))

        return self._sum(statistics, 2 * statistics[0].shape[1] * statistics[1].shape[1], term)


# `ProductCells` or `ChunkedCells`. Each has its own laws and views, which a union cannot say.
Cells = Any
