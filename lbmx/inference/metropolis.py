"""A Markov move on the parameters of a family with no conjugate prior."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lbmx.data.arrays import einsum
from lbmx.inference.blocks import Blocks, Free, coordinates
from lbmx.inference.newton import definite, solve
from lbmx.models.family import Params
from lbmx.models.sites import SCOPES


def groups(blocks: Blocks) -> list[tuple[np.ndarray, tuple[int, ...]]]:
    """The coordinates of each scope that has some, with the scope's axes."""
    scopes = coordinates(blocks.family, "scope")
    return [
        (np.flatnonzero(scopes == s), axes) for s, axes in SCOPES.items() if s in scopes.tolist()
    ]


def local_gaussian(
    blocks: Blocks, gradient: Array, curvature: Array, own: np.ndarray, axes: tuple[int, ...]
) -> tuple[Array, Array]:
    """The Newton step of one group of coordinates, and the Cholesky factor of its precision."""
    pooled = blocks.pool(curvature[:, :, own][..., own], axes)
    precision = definite(pooled, coordinates(blocks.family, "constrained")[own])
    # Dead blocks have no curvature, and must not wander off to infinity.
    precision = jnp.where(
        blocks.pool(blocks.weight, axes)[..., None, None] > 0, precision, 1e6 * np.eye(len(own))
    )
    step = solve(precision, blocks.pool(gradient[..., own], axes)[..., None])[..., 0]
    return step, jnp.sqrt(precision) if len(own) == 1 else jnp.linalg.cholesky(precision)


def unwhiten(root: Array, noise: Array) -> Array:
    """Give standard normal `noise` the precision whose Cholesky factor is `root`."""
    return solve(root.swapaxes(-1, -2), noise[..., None])[..., 0]


def _move(
    key: Array, blocks: Blocks, free: Free, params: Params, own: np.ndarray, axes: tuple
) -> Free:
    """Propose around a random share h of the Newton step, with variance h (2 - h) / curvature.

    On a Gaussian target every h is accepted, and h = 1 is an independent draw. Small h gets
    through where the target is far from Gaussian.
    """
    keys = jax.random.split(key)
    uniform = blocks.spread(jax.random.uniform(keys[0], (*free.shape[:2], 3)), axes)
    share = jnp.where(uniform[..., :1] < 0.6, 1, 0.02 ** uniform[..., 1:2])
    deviation = jnp.sqrt(share * (2 - share))

    def around(point: Free) -> tuple[Array, Array, Array]:
        value, gradient, curvature = blocks.expand(point, params, "free")
        # In the straight tail of a logarithm, a whole Newton step would never be accepted.
        slope = jnp.abs(blocks.pool(gradient, axes)) * coordinates(blocks.family, "constrained")
        curvature += (blocks.share(axes)[..., None] * slope)[..., None] * np.eye(slope.shape[2])
        step, root = local_gaussian(blocks, gradient, curvature, own, axes)
        return value, point[..., own] + share * step, root

    def log_density(target: Free, centre: Array, root: Array) -> Array:
        white = einsum("klpq,klp->klq", root, target[..., own] - centre) / deviation
        return (jnp.log(jnp.diagonal(root, 0, -2, -1)) - white**2 / 2).sum(-1)

    value, centre, root = around(free)
    noise = blocks.spread(jax.random.normal(keys[1], centre.shape), axes)
    proposal = free.at[..., own].set(centre + deviation * unwhiten(root, noise))
    new_value, *back = around(proposal)
    # `expand` zeroes what is not finite, so the proposal's prior is checked apart.
    valid = jnp.isfinite(blocks.pool(blocks.log_prior(proposal, params, "free"), axes))
    ratio = blocks.pool(new_value - value, axes) + log_density(free, *back)
    accept = valid & (jnp.log(uniform[..., 2]) < ratio - log_density(proposal, centre, root))
    return jnp.where(accept[..., None], proposal, free)


def draw(key: Array, blocks: Blocks, params: Params) -> Params:
    """Draw each discrete site exactly, then move each scope's continuous ones by Metropolis."""
    free = blocks.free(params)
    for site in blocks.family.sites:
        if site.choices is not None:
            key, now = jax.random.split(key)
            scores = jnp.moveaxis(blocks.choices(site, free, params, "free"), 0, -1)
            scores -= scores.max(-1, keepdims=True)
            noise = blocks.spread(jax.random.gumbel(now, scores.shape), site.axes)
            choices = jnp.asarray(site.choices, params[site.name].dtype)
            params = params | {site.name: choices[(scores + noise).argmax(-1)]}
    for own, axes in groups(blocks):
        key, now = jax.random.split(key)
        free = _move(now, blocks, free, params, own, axes)
    return blocks.params(free, params)
