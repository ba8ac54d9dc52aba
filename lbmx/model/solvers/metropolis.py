"""A Markov move on the parameters of a family with no conjugate prior."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from lbmx.data.arrays import einsum
from lbmx.families.family import Params
from lbmx.families.sites import SCOPES
from lbmx.model.solvers.blocks import Blocks, Free
from lbmx.model.solvers.newton import definite, solve

_DEGREES = 16  # of freedom, of a proposal


def groups(blocks: Blocks) -> list[tuple[np.ndarray, tuple[int, ...]]]:
    """The coordinates of each scope that has some, with the scope's axes."""
    scopes = blocks.coordinates("scope")
    return [
        (np.flatnonzero(scopes == s), axes) for s, axes in SCOPES.items() if s in scopes.tolist()
    ]


def local_gaussian(
    blocks: Blocks, gradient: Array, curvature: Array, own: np.ndarray, axes: tuple[int, ...]
) -> tuple[Array, Array]:
    """The Newton step of one group of coordinates, and the Cholesky factor of its precision."""
    pooled = blocks.pool(curvature[:, :, own][..., own], axes)
    precision = definite(pooled, jnp.asarray(blocks.coordinates("constrained"))[own])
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
    """Propose around a random share h of the Newton step, with a scale of h (2 - h) / curvature.

    On a Gaussian target, h = 1 is nearly an independent draw. Small h gets through where the target
    is far from Gaussian. Proposals have Student's tails: under Gaussian ones the way back to a
    point far from the mode is so unlikely that a chain could never leave it.
    """
    keys = jax.random.split(key)
    uniform = jax.random.uniform(keys[0], (*free.shape[:2], 3 + _DEGREES // 2), minval=1e-7)
    uniform = blocks.spread(uniform, axes)
    share = jnp.where(uniform[..., :1] < 0.9, 1, 0.02 ** uniform[..., 1:2])
    deviation = jnp.sqrt(share * (2 - share))
    chi_square = -2 * jnp.log(uniform[..., 3:]).sum(-1, keepdims=True)
    noise = blocks.spread(jax.random.normal(keys[1], (*free.shape[:2], len(own))), axes)
    noise *= jnp.sqrt(_DEGREES / chi_square)

    def visit(point: Free, _: None) -> tuple[Free, tuple]:
        """The proposal from a point; and the point, its objective, and the proposal's shape."""
        value, gradient, curvature = blocks.expand(point, params, "free")
        # In the straight tail of a logarithm, a whole Newton step would never be accepted.
        slope = jnp.abs(blocks.pool(gradient, axes)) * blocks.coordinates("constrained")
        lack = jnp.maximum(slope - jnp.abs(blocks.pool(jnp.diagonal(curvature, 0, 2, 3), axes)), 0)
        curvature += (blocks.share(axes)[..., None] * lack)[..., None] * np.eye(slope.shape[2])
        step, root = local_gaussian(blocks, gradient, curvature, own, axes)
        centre = point[..., own] + share * step
        proposal = point.at[..., own].set(centre + deviation * unwhiten(root, noise))
        return proposal, (point, value, centre, root)

    # Here and at the proposal, in a loop so that the pass over the cells is compiled once.
    points, values, centres, roots = lax.scan(visit, free, length=2)[1]
    white = einsum("sklpq,sklp->sklq", roots, points[::-1][..., own] - centres) / deviation
    there, back = jnp.log(jnp.diagonal(roots, 0, -2, -1)).sum(-1) - (
        (_DEGREES + len(own)) / 2 * jnp.log1p((white**2).sum(-1) / _DEGREES)
    )
    # `expand` zeroes what is not finite, so the proposal's prior is checked apart.
    valid = jnp.isfinite(blocks.pool(blocks.log_prior(points[1], params, "free"), axes))
    ratio = blocks.pool(values[1] - values[0], axes) + back - there
    return jnp.where((valid & (jnp.log(uniform[..., 2]) < ratio))[..., None], points[1], free)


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
    if blocks.family.paired:
        # Where the cells leave a curve of equally good values, such as the turns of a map, few
        # moves of all the clusters are accepted. So each cluster also moves alone.
        each = np.flatnonzero(blocks.coordinates("paired")).reshape(len(free), -1)
        free = lax.scan(
            lambda free, x: (_move(x[0], blocks, free, params, x[1], (0, 1)), None),
            free,
            (jax.random.split(key, len(each)), each),
        )[0]
    return blocks.params(free, params)
