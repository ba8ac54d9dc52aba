"""Random effects under any family, whose cells are walked in chunks.

The cells are read at the effects' posterior means, and Laplace's approximation stands for the
integral over them.
"""

from dataclasses import replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lbmx.data.arrays import pytree
from lbmx.families.family import Family, Params
from lbmx.model.cells.chunks import ChunkedCells
from lbmx.model.cells.products import without_nan
from lbmx.model.effects.random import EffectCells, Expansion
from lbmx.model.effects.values import FACTORS, LEVELS


def site_axes(family: Family) -> np.ndarray:
    """Whether each unconstrained coordinate belongs to a row (0), a column (1) or the block (2)."""
    sites = family.whole.sites
    return np.repeat([family.held.get(site.name, 2) for site in sites], [s.size for s in sites])


def central_coordinates(family: Family) -> Array:
    whole, diagonal = family.whole, jnp.asarray(True)
    return whole.unconstrain(whole.central(diagonal), diagonal)


def own_sites(family: Family, axis: int, shift: Array) -> tuple[Params, Array]:
    """An item's sites, at a `shift` of their coordinates from the declared prior's centre.

    With them comes the declared log-density of those coordinates.
    """
    whole, diagonal = family.whole, jnp.asarray(True)
    free = central_coordinates(family).at[np.flatnonzero(site_axes(family) == axis)].add(shift)
    point = whole.constrain(free, whole.central(diagonal), diagonal)
    names = [name for name, own in family.held.items() if own == axis]
    density = sum(point.log_prior[name] + point.log_jacobian[name] for name in names)
    return {name: point.params[name] for name in names}, jnp.asarray(density)


@pytree
class ChunkEffects(EffectCells):
    apart: ClassVar[bool] = False

    def _placed(self, means: list[Array] | None = None) -> ChunkedCells:
        """The plain cells, with the effects as their sizes or covariates."""
        cells, family = self.base, self.family
        sizes, inputs = list(cells.sizes), dict(cells.covariates)
        for axis, mean in enumerate(means or [own.mean[..., 0] for own in self.effects]):
            found: Params = {}
            if family.held:
                if axis in family.held.values():
                    found = jax.vmap(lambda x, axis=axis: own_sites(family, axis, x)[0])(mean)
            elif "exposure" in family.arguments:
                sizes[axis] = sizes[axis] * jnp.exp(mean[:, 0])
            else:
                found[LEVELS[axis]] = mean[:, 0]
            if mean.shape[1] > 1 and not family.held:
                found[FACTORS[axis]] = mean[:, 1:]
            inputs |= {name: jnp.expand_dims(x, 1 - axis) for name, x in found.items()}
        return replace(cells, sizes=tuple(sizes), covariates=inputs)

    def project(self, axis: int, other: Array) -> Array:
        return other

    def expand(self, axis: int, projection: Array, distribution: Any) -> Expansion:
        means = [own.mean[..., 0] for own in self.effects]
        point = means[axis]

        def scores(own: Array) -> Array:
            cells = self._placed([own, means[1]] if axis == 0 else [means[0], own])
            return cells.scores(axis, projection, distribution, forward=True)

        # Items do not interact, so that p forward passes give the derivatives of them all.
        basis = jnp.broadcast_to(jnp.eye(point.shape[1])[:, None], (point.shape[1], *point.shape))

        def derivative(function: Any) -> Any:
            along = jax.vmap(lambda x, step: jax.jvp(function, (x,), (step,)), (None, 0), (None, 1))
            return lambda x: along(x, basis)

        (value, gradient), (_, second) = derivative(derivative(scores))(point)
        return Expansion(value, *without_nan((gradient, -second)))

    def scores(self, axis: int, projection: Array, distribution: Any) -> Array:
        return self._placed().scores(axis, projection, distribution) + self.gain(axis)

    def line_scores(self, axis: int, index: Array, *rest: Any) -> Array:
        return self._placed().line_scores(axis, index, *rest) + self.gain(axis, index[None])[0]

    def statistics(self, axis: int, projection: Array, own: Array) -> Any:
        return self.base.statistics(axis, projection, own)

    def log_likelihood(self, statistics: Any, distribution: Any) -> Array:
        return self._placed().log_likelihood(statistics, distribution)

    def accumulate(self, statistics: Any, function: Any) -> Any:
        return self._placed().accumulate(statistics, function)
