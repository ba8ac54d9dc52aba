"""Posterior factors of a term's parameters, for the variational Bayesian engines."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import entr
from jaxtyping import Float

from lbmx.data.arrays import einsum, pytree
from lbmx.families.family import Params
from lbmx.model.solvers.blocks import Blocks, Free
from lbmx.model.solvers.metropolis import groups, local_gaussian, unwhiten


@pytree
class Conjugate:
    """The exact posterior given the memberships, whose statistics are all that it needs."""

    def update(self, blocks: Blocks) -> "Conjugate":
        return self

    def distribution(self, blocks: Blocks) -> Array:
        assert blocks.family.closed_forms
        return blocks.family.closed_forms.expected(blocks.sums, blocks.weight)

    def bound(self, blocks: Blocks) -> Array:
        return blocks.evidence()[None]

    def centre(self, blocks: Blocks) -> Params:
        assert blocks.family.closed_forms
        return blocks.family.closed_forms.estimate(blocks.sums, blocks.weight, "mean")

    def draw(self, key: Array, blocks: Blocks) -> Params:
        assert blocks.family.closed_forms
        return blocks.mirror(blocks.family.closed_forms.draw(key, blocks.sums, blocks.weight))


def _cubature(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for a standard normal: Gauss-Hermite while that is cheap."""
    if size > 2:
        return np.sqrt(size) * np.vstack([np.eye(size), -np.eye(size)]), np.full(
            2 * size, 0.5 / size
        )
    points, weights = np.polynomial.hermite_e.hermegauss(5 if size == 1 else 3)
    grid = np.array(list(itertools.product(range(len(points)), repeat=size)), int)
    return points[grid], (weights / weights.sum())[grid].prod(1)


@pytree
class Gaussian:
    """A Gaussian over each scope's unconstrained coordinates; a categorical per discrete site."""

    mean: Free
    root: Float[Array, "K L P P"]  # the Cholesky factor of the precision
    chances: dict[str, Float[Array, "V K L"]]

    @classmethod
    def around(cls, blocks: Blocks, params: Params) -> "Gaussian":
        """Laplace's approximation at `params`."""
        free = blocks.free(params)
        chances = {
            site.name: jax.nn.softmax(blocks.choices(site, free, params, "free"), 0)
            for site in blocks.family.sites
            if site.choices is not None
        }
        root = jnp.zeros((*free.shape, free.shape[2]))
        if free.size:
            root = _newton(blocks, *blocks.expand(free, params, "free")[1:])[1]
        return cls(free, root, chances)

    def _nodes(self, blocks: Blocks) -> tuple[Array, Params, dict[str, Any], Array]:
        """Per node: coordinates, discrete values, which values those are, and a cubature weight."""
        points, weights = _cubature(self.mean.shape[2])
        sites = [site for site in blocks.family.sites if site.choices is not None]
        grid = np.indices([len(points), *(len(self.chances[s.name]) for s in sites)])
        point, *picks = grid.reshape(len(grid), -1)
        noise = jnp.broadcast_to(points[point, None, None], (len(point), *self.mean.shape))
        free = self.mean + (unwhiten(self.root, noise) if self.mean.size else 0)
        discrete = {
            site.name: jnp.broadcast_to(
                np.asarray(site.choices)[pick, None, None].astype(int),
                (len(point), *self.mean.shape[:2], *site.shape),
            )
            for site, pick in zip(sites, picks, strict=True)
        }
        return free, discrete, dict(zip(discrete, picks, strict=True)), jnp.asarray(weights[point])

    def _weights(self, picks: dict[str, Any], base: Array, without: str = "") -> Array:
        weights = jnp.broadcast_to(base[:, None, None], (len(base), *self.mean.shape[:2]))
        for name, pick in picks.items():
            weights = weights if name == without else weights * self.chances[name][pick]
        return weights

    def update(self, blocks: Blocks) -> "Gaussian":
        """A natural-gradient step: precision and Newton step from the *expected* derivatives."""
        free, discrete, picks, base = self._nodes(blocks)
        value, *derivatives = lax.map(
            lambda node: blocks.expand(node[0], node[1], "free"), (free, discrete)
        )
        chances = {}
        for site in blocks.family.sites:
            if site.choices is not None:
                terms = value * self._weights(picks, base, without=site.name)
                scores = jnp.zeros_like(self.chances[site.name]).at[picks[site.name]].add(terms)
                chances[site.name] = jax.nn.softmax(
                    jax.vmap(blocks.pool, (0, None))(scores, site.axes), 0
                )
        if not self.mean.size:
            return Gaussian(self.mean, self.root, chances)
        weights = self._weights(picks, base)
        step, root = _newton(
            blocks, *(einsum("ckl,ckl...->kl...", weights, x) for x in derivatives)
        )
        # Scopes move at once, so each takes a share of its step. None goes past 1 in a log scale.
        limit = jnp.where(blocks.coordinates("constrained"), 1, jnp.inf)
        step = jnp.clip(step / len(groups(blocks)), -limit, limit)
        return Gaussian(self.mean + step, (self.root + root) / 2, chances)

    def distribution(self, blocks: Blocks) -> Any:
        free, discrete, picks, base = self._nodes(blocks)
        nodes = jax.vmap(blocks.params)(free, discrete)
        return blocks.cells.average_distribution(nodes, self._weights(picks, base))

    def bound(self, blocks: Blocks) -> Array:
        free, discrete, picks, base = self._nodes(blocks)
        priors = jax.vmap(lambda x, params: blocks.log_prior(x, params, "free"))(free, discrete)
        total = blocks.log_likelihood(self.distribution(blocks)) + (
            priors * self._weights(picks, base)
        ).sum(0)
        spread = (np.log(2 * np.pi) + 1) / 2 - jnp.log(jnp.diagonal(self.root, 0, -2, -1))
        for own, axes in groups(blocks):
            total += blocks.share(axes) * spread[..., own].sum(-1)
        for site in blocks.family.sites:
            if site.choices is not None:
                total += blocks.share(site.axes) * entr(self.chances[site.name]).sum(0)
        return total.sum(1)

    def _discrete(self, blocks: Blocks, noise: Any) -> Params:
        return {
            site.name: jnp.asarray(site.choices, int)[
                (jnp.log(jnp.moveaxis(self.chances[site.name], 0, -1)) + noise(i, site)).argmax(-1)
            ]
            for i, site in enumerate(blocks.family.sites)
            if site.choices is not None
        }

    def centre(self, blocks: Blocks) -> Params:
        return blocks.params(self.mean, self._discrete(blocks, lambda *_: 0))

    def draw(self, key: Array, blocks: Blocks) -> Params:
        def gumbel(number: int, site: Any) -> Array:
            shape = *self.mean.shape[:2], len(site.choices)
            return blocks.spread(
                jax.random.gumbel(jax.random.fold_in(other, number), shape), site.axes
            )

        key, other = jax.random.split(key)
        noise = jax.random.normal(key, self.mean.shape)
        for own, axes in groups(blocks):
            noise = noise.at[..., own].set(blocks.spread(noise[..., own], axes))
        free = self.mean + (unwhiten(self.root, noise) if self.mean.size else 0)
        return blocks.params(free, self._discrete(blocks, gumbel))


def _newton(blocks: Blocks, gradient: Array, curvature: Array) -> tuple[Array, Array]:
    step, root = jnp.zeros_like(gradient), jnp.zeros_like(curvature)
    for own, axes in groups(blocks):
        own_step, own_root = local_gaussian(blocks, gradient, curvature, own, axes)
        step, root = step.at[..., own].set(own_step), root.at[..., own[:, None], own].set(own_root)
    return step, root
