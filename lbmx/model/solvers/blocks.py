"""One part's parameters at given memberships: their objective and its derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from lbmx.data.arrays import libraries
from lbmx.families.family import Family, Params, per_block
from lbmx.model.cells.chunks import Cells
from lbmx.model.cells.products import without_nan

Free = Float[Array, "K L P"]


class Expansion(NamedTuple):
    """Each block's objective to second order, in that block's unconstrained coordinates."""

    value: Float[Array, "K L"]
    gradient: Float[Array, "K L P"]
    curvature: Float[Array, "K L P P"]  # the Hessian's negative


def block_weights(rows: Any, columns: Any, symmetric: bool) -> tuple[Any, Any]:
    """From the live clusters: which blocks count, and the share of their cells that does.

    In an undirected graph block (l, k) repeats (k, l), and a diagonal block holds each pair twice.
    """
    xp, _ = libraries(rows)
    weight = xp.outer(rows, columns) * 1.0
    return (xp.triu(weight), 1 - xp.eye(len(rows)) / 2) if symmetric else (weight, 1.0)


def coordinates(family: Family, attribute: str) -> np.ndarray:
    """An attribute of the site to which each unconstrained coordinate belongs."""
    return np.repeat([getattr(s, attribute) for s in family.sites], [s.size for s in family.sites])


@dataclass(frozen=True)
class Blocks:
    """`prior` is "none", "density", or "free" for the density of the unconstrained coordinates."""

    cells: Cells
    statistics: Any
    weight: Float[Array, "K L"]
    fold: Any
    symmetric: bool

    @property
    def family(self) -> Family:
        return self.cells.family

    @property
    def sums(self) -> Array:
        """The statistics of a closed form, with each pair of an undirected graph counted once."""
        return self.statistics * self.fold

    def mirror(self, tree: Any) -> Any:
        """Copy the upper triangle onto the lower, if the graph is undirected."""

        def copy(x: Array) -> Array:
            upper = np.triu(np.ones(x.shape[:2], bool)).reshape(x.shape[:2] + (1,) * (x.ndim - 2))
            return jnp.where(upper, x, x.swapaxes(0, 1))

        return jax.tree.map(copy, tree) if self.symmetric else tree

    def share(self, axes: tuple[int, ...]) -> Array:
        """Weights that count a value once, however many blocks along `axes` hold it."""
        return self.weight / jnp.maximum(self.weight.sum(axes, keepdims=True), 1)

    def pool(self, x: Array, axes: tuple[int, ...]) -> Array:
        """Give every block the total over the blocks along `axes`."""
        return self.mirror(jnp.broadcast_to(x.sum(axes, keepdims=True), x.shape))

    def spread(self, x: Array, axes: tuple[int, ...]) -> Array:
        """Give every block the value of the first block along `axes`: for noise."""
        first = x[tuple(slice(1) if axis in axes else slice(None) for axis in (0, 1))]
        return self.mirror(jnp.broadcast_to(first, x.shape))

    def free(self, params: Params) -> Free:
        return per_block(self.family.unconstrain, params)

    def params(self, free: Free, params: Params) -> Params:
        """The sites at `free`, with the discrete ones as they are in `params`."""
        return per_block(self.family.constrain, free, params).params

    def log_likelihood(self, distribution: Any) -> Float[Array, "K L"]:
        return self.cells.log_likelihood(self.statistics, distribution) * self.weight * self.fold

    def log_prior(self, free: Free, params: Params, prior: str) -> Float[Array, "K L"]:
        total = jnp.zeros_like(self.weight)
        if prior != "none":
            point = per_block(self.family.constrain, free, params)
            for site in self.family.sites:
                term = (
                    point.log_prior[site.name] + (prior == "free") * point.log_jacobian[site.name]
                )
                total += jnp.where(self.weight > 0, self.share(site.axes) * term, 0)
        return total

    def value(self, free: Free, params: Params, prior: str) -> Float[Array, "K L"]:
        distribution = self.cells.distribution(self.params(free, params))
        return self.log_likelihood(distribution) + self.log_prior(free, params, prior)

    def expand(self, free: Free, params: Params, prior: str) -> Expansion:
        """Where a density is piecewise linear in a site, its squared score is the curvature."""

        # The sites' own derivatives are found once, and stand for the transform in every tile.
        real = [site.name for site in self.family.sites if site.size]
        point, slope, bend = _derivatives(
            lambda x: {name: y for name, y in self.params(x, params).items() if name in real}, free
        )

        def likelihood(table: Callable, reduce: Callable) -> Array:
            def along(point: Params, slope: Params) -> tuple[Array, Array]:
                return jax.jvp(lambda x: table(params | x), (point,), (slope,))

            def twice(slope: Params, other: Params, bend: Params) -> tuple:
                return jax.jvp(along, (point, slope), (other, bend))

            inner = jax.vmap(twice, (0, None, 0), ((None, 0), (None, 0)))
            (value, score), (_, second) = jax.vmap(inner, (None, 0, 0), (None, 0))(
                slope, slope, bend
            )
            tables = value[None], score, score**2, second.reshape(-1, *value.shape)
            return jnp.concatenate([jax.vmap(reduce)(table) for table in tables])

        sums, size = self.cells.accumulate(self.statistics, likelihood), free.shape[2]
        sums = jnp.moveaxis(sums * (self.weight * self.fold), 0, -1)
        value, gradient, squares, second = jnp.split(sums, [1, 1 + size, 1 + 2 * size], -1)
        expansion = Expansion(value[..., 0], gradient, -second.reshape(*free.shape, size))
        flat = jnp.diagonal(expansion.curvature, 0, -2, -1) == 0
        filled = expansion.curvature + (flat * squares)[..., None] * np.eye(free.shape[2])
        expansion = expansion._replace(curvature=filled)
        if prior == "none":
            return expansion
        extra = _expand(lambda x: self.log_prior(x, params, prior), free)
        return jax.tree.map(jnp.add, expansion, without_nan(extra))

    def choices(self, site: Any, free: Free, params: Params, prior: str) -> Float[Array, "V K L"]:
        """The objective at each value of a discrete site, over the blocks that share it."""

        def value(choice: Array) -> Array:
            trial = params | {site.name: jnp.broadcast_to(choice, params[site.name].shape)}
            return self.pool(self.value(free, trial, prior), site.axes)

        return jax.lax.map(value, jnp.asarray(site.choices, params[site.name].dtype))


def _derivatives(function: Callable, free: Free) -> tuple[Any, Any, Any]:
    """A value, then its derivatives on one and on two leading axes of length P.

    Blocks do not interact, so P forward passes give the derivatives of them all.
    """
    basis = jnp.broadcast_to(jnp.eye(free.shape[2])[:, None, None], (free.shape[2], *free.shape))

    def derivative(function: Callable) -> Callable:
        return lambda x: jax.vmap(lambda v: jax.jvp(function, (x,), (v,)), out_axes=(None, 0))(
            basis
        )

    (value, first), (_, second) = derivative(derivative(function))(free)
    return value, first, second


def _expand(function: Callable, free: Free) -> Expansion:
    value, first, second = _derivatives(function, free)
    return Expansion(value, jnp.moveaxis(first, 0, -1), -jnp.moveaxis(second, (0, 1), (2, 3)))
