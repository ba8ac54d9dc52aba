"""The likelihood of a set of columns, when every pass over its cells is a matrix product.

Engines see cells through five methods, which `ChunkedCells` shares. A *law* is the log-density of
a cell in every block. A *view* is what the rows (axis 0) or columns (axis 1) need to know of the
other axis's memberships, and is linear in them. *Statistics* are what the parameters need of both.
"""

from collections.abc import Callable
from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from lbmx.data.arrays import libraries, pytree, static
from lbmx.data.operators import Operator, multiply
from lbmx.families.family import Family, Params, per_block

_IMPOSSIBLE = -1e3  # stands for a log-density that underflowed, since 0 * -inf would spread NaN

Projection = tuple[Float[Array, "n M L"], Float[Array, " L"]]


def finite(log_density: Array) -> Array:
    return jnp.where(jnp.isfinite(log_density), log_density, _IMPOSSIBLE)


def without_nan(tree: Any) -> Any:
    return jax.tree.map(lambda x: jnp.where(jnp.isfinite(x), x, 0), tree)


@pytree
class ProductCells:
    """Statistic m of the cells is `operator[m] + background[m] * outer(*sizes)`.

    The `blocks` are "free"; or "irrelevant", if one cluster of columns ignores the rows' labels; or
    "pooled", if they are a graph's, and ICL learns their prior.
    """

    operator: Operator
    sizes: tuple[Float[Array, " n"], Float[Array, " d"]]
    background: Float[Array, " M"]
    family: Family = static()
    blocks: str = static(default="free")

    def distribution(self, params: Params) -> Float[Array, "M K L"]:
        assert self.family.closed_forms
        return self.family.closed_forms.natural(params)

    def average_distribution(self, nodes: Params, weights: Float[Array, "nodes K L"]) -> Array:
        """The weighted mean of the log-densities at several values of the parameters."""
        return (jax.vmap(self.distribution)(nodes) * weights[:, None]).sum(0)

    def project(self, axis: int, other: Float[Array, "d L"]) -> Projection:
        return multiply(self.operator, axis, other), self.sizes[1 - axis] @ other

    def _scores(
        self, axis: int, stored: Array, sizes: Array, total: Array, distribution: Array
    ) -> Array:
        distribution = (distribution.swapaxes(1, 2) if axis else distribution).astype(stored.dtype)
        common = (self.background[:, None, None] * distribution * total).sum((0, 2))
        own = distribution[-self.operator.depth :].swapaxes(0, 1).reshape(len(common), -1)
        # Items last, as `labels.soften` takes them: the two transposes cancel.
        return (own @ stored.reshape(len(stored), -1).T + common[:, None] * sizes).T

    def scores(self, axis: int, projection: Projection, distribution: Array) -> Float[Array, "n K"]:
        """The expected log-likelihood of each item's cells, in each cluster."""
        return self._scores(axis, projection[0], self.sizes[axis], projection[1], distribution)

    def line_scores(
        self, axis: int, index: Array, other: Array, total: Array, distribution: Array
    ) -> Array:
        """One item's scores, from the other axis's (d, 1, L) memberships and their sum by size."""
        stored, size = self.operator.line(axis, index, other[:, 0]), self.sizes[axis][index]
        return self._scores(axis, stored[None], size[None], total[0], distribution)[0]

    def statistics(
        self, axis: int, projection: Projection, own: Float[Array, "n K"]
    ) -> Float[Array, "M K L"]:
        (stored, total), xp = projection, libraries(own)[0]
        sums = (own.T @ stored.reshape(len(own), -1)).reshape(-1, *stored.shape[1:]).swapaxes(0, 1)
        if len(sums) < len(self.background):
            sums = xp.concatenate([0 * sums[:1], sums])
        sums += self.background[:, None, None] * xp.outer(self.sizes[axis] @ own, total)
        return sums.swapaxes(1, 2) if axis else sums

    def log_likelihood(self, statistics: Array, distribution: Array) -> Float[Array, "K L"]:
        return (statistics * distribution).sum(0)

    def accumulate(self, statistics: Array, function: Callable) -> Any:
        """Add up `function(table, reduce)`, where `reduce(table(params))` is each block's share of
        the log-likelihood, and `reduce` is linear.
        """
        return without_nan(
            function(
                self.distribution,
                lambda distribution: self.log_likelihood(statistics, distribution),
            )
        )


@pytree
class IndicatorCells(ProductCells):
    """Any family on cells with few distinct values: statistic m > 0 marks `values[m]`."""

    values: Float[Array, " M"] = field(kw_only=True)

    def _log_density(self, params: Params, value: Array) -> Float[Array, "K L"]:
        def block(params: Params, diagonal: Array) -> Array:
            return self.family.log_density(params, value, {"diagonal": diagonal})

        return finite(per_block(block, params))

    def distribution(self, params: Params) -> Array:
        table = jax.vmap(self._log_density, (None, 0))(params, self.values)
        return table.at[1:].add(-table[0])

    def accumulate(self, statistics: Array, function: Callable) -> Any:
        # Value by value, so that one underflowed density spoils no other's derivatives.
        def term(value: Array, count: Array) -> Any:
            return without_nan(function(lambda p: self._log_density(p, value), lambda x: count * x))

        counts = jnp.maximum(statistics.at[0].add(-statistics[1:].sum(0)), 0)
        return jax.tree.map(lambda x: x.sum(0), jax.vmap(term)(self.values, counts))
