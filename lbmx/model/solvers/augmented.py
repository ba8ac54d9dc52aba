"""Terms that are conjugate once a latent count is known: each word's topic, or a zero's cause.

Such cells give their log-likelihood as a function of the sites' natural statistics. Its gradient in
those is the expected latent counts, from which every update follows.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from lbmx.data.arrays import libraries, pytree
from lbmx.data.compiling import jit
from lbmx.data.draws import gamma
from lbmx.families.family import Params
from lbmx.model.solvers.blocks import Expansion
from lbmx.model.solvers.updates import NumericalBlocks

_TINY = 1e-30
_FAINT = 1e-6  # the share of the prior that keeps a most likely value off the boundary
_STEPS, _FACTOR_STEPS = 10, 20


class Dirichlet:
    """Shares along the last axis, with `counts` as their law's. A count of 0 marks padding."""

    @staticmethod
    def natural(shares: Any) -> Any:
        xp, _ = libraries(shares)
        return xp.log(xp.maximum(shares, _TINY))

    @staticmethod
    def expected(counts: Any) -> Any:
        xp, special = libraries(counts)
        logs = special.digamma(xp.maximum(counts, _TINY))
        return xp.maximum(logs - special.digamma(counts.sum(-1, keepdims=True)), -200)

    @staticmethod
    def normaliser(counts: Any) -> Any:
        xp, special = libraries(counts)
        own = special.gammaln(xp.where(counts > 0, counts, 1)).sum(-1)
        return own - special.gammaln(counts.sum(-1))

    @staticmethod
    def mean(counts: Any) -> Any:
        return counts / counts.sum(-1, keepdims=True)

    @staticmethod
    def draw(key: Array, counts: Array) -> Array:
        return Dirichlet.mean(jnp.maximum(gamma(key, counts), _TINY) * (counts > 0))

    @staticmethod
    def balance(counts: Array, shares: Array) -> tuple[Array, Array]:
        """The counts that were seen, and those that this value predicts."""
        return counts, counts.sum(-1, keepdims=True) * shares

    @staticmethod
    def from_logs(logs: Array) -> Array:
        return jax.nn.softmax(logs)


class Gamma:
    """A rate. Its law's `counts` are the events and the exposure, along a last axis."""

    @staticmethod
    def natural(rate: Any) -> Any:
        return libraries(rate)[0].stack([Dirichlet.natural(rate), -rate], -1)

    @staticmethod
    def expected(counts: Any) -> Any:
        xp, special = libraries(counts)
        logs = special.digamma(counts[..., 0]) - xp.log(counts[..., 1])
        return xp.stack([logs, -Gamma.mean(counts)], -1)

    @staticmethod
    def normaliser(counts: Any) -> Any:
        xp, special = libraries(counts)
        return special.gammaln(counts[..., 0]) - counts[..., 0] * xp.log(counts[..., 1])

    @staticmethod
    def mean(counts: Any) -> Any:
        return counts[..., 0] / counts[..., 1]

    @staticmethod
    def draw(key: Array, counts: Array) -> Array:
        return gamma(key, counts[..., 0]) / counts[..., 1]

    @staticmethod
    def balance(counts: Array, rate: Array) -> tuple[Array, Array]:
        return counts[..., 0], counts[..., 1] * rate

    from_logs = staticmethod(jnp.exp)


@dataclass(frozen=True)
class OwnFamily:
    """Stands for the family of cells that have their own updates."""

    per_block: int = 0  # parameters that BIC pays for
    shared: int = 0

    closed_forms = None
    conjugate = constrained = False
    arguments = ()

    def n_params(self, rows: int, columns: int, symmetric: bool) -> int:
        return self.per_block * rows * columns + self.shared


@pytree
class Posterior:
    """Independent conjugate factors for the sites."""

    counts: dict[str, Any]

    def update(self, blocks: "AugmentedBlocks") -> "Posterior":
        return Posterior(blocks.counts(blocks.each("expected", self.counts)))

    def distribution(self, blocks: "AugmentedBlocks") -> Any:
        return blocks.cells.law(blocks.each("expected", self.counts))

    def bound(self, blocks: "AugmentedBlocks") -> Any:
        """Terms of the lower bound on the cells' marginal log-likelihood."""
        terms = [blocks.log_likelihood(self.distribution(blocks)).sum(1)]
        for name, prior in blocks.priors.items():
            law, own = blocks.cells.laws[name], self.counts[name]
            closeness = ((prior - own) * law.expected(own)).sum(-1) + law.normaliser(own)
            terms.append((closeness - law.normaliser(prior)).sum()[None])
        return libraries(terms[0])[0].concatenate(terms)

    def centre(self, blocks: "AugmentedBlocks") -> Params:
        return blocks.each("mean", self.counts)

    def draw(self, key: Array, blocks: "AugmentedBlocks") -> Params:
        keys = zip(self.counts, jax.random.split(key, len(self.counts)), strict=True)
        return {name: blocks.cells.laws[name].draw(own, self.counts[name]) for name, own in keys}


class AugmentedBlocks(NumericalBlocks):
    """The cells have `laws` and `priors` by site, a `law` of natural statistics, and `draw_counts`.

    The prior adds its counts in an M step, which makes that the mode in the sites' logarithms.
    """

    cells: Any
    direct, curved = True, False
    smoothed: ClassVar[float] = _FAINT  # the share of the prior that every engine uses

    @property
    def priors(self) -> Params:
        return self.cells.priors(*np.shape(self.weight))

    def each(self, method: str, values: Params) -> Params:
        return {name: getattr(self.cells.laws[name], method)(x) for name, x in values.items()}

    def _added(self, latent: Params, strength: float) -> Params:
        return {
            k: (strength * x + jnp.maximum(latent[k], 0)) * (x > 0) for k, x in self.priors.items()
        }

    def counts(self, naturals: Params, strength: float = 1.0) -> Params:
        """The prior's counts, plus the latent ones to expect at these natural statistics."""
        latent = jax.grad(lambda x: self.log_likelihood(self.cells.law(x)).sum())(naturals)
        return self._added(latent, strength)

    def climb(self, params: Params, strength: float, steps: int, held: Collection = ()) -> Params:
        """Steps of EM over the latent counts."""

        def step(_: Array, params: Params) -> Params:
            new = self.each("mean", self.counts(self.each("natural", params), strength))
            return new | {name: params[name] for name in held}

        return lax.fori_loop(0, steps, step, params)

    def maximise(self, params: Params, prior: bool, steps: int | None) -> Params:
        return self.climb(params, 1.0 if prior else self.smoothed, steps or _STEPS)

    def _penalty(self, params: Params) -> Array:
        flat, own = (self.each("natural", x) for x in (self.each("mean", self.priors), params))
        return jnp.stack([(x * (own[k] - flat[k])).sum() for k, x in self.priors.items()])

    def bound(self, params: Params, distribution: Any) -> Array:
        cells = self.log_likelihood(distribution).sum(1)
        return jnp.concatenate([cells, self.smoothed * self._penalty(params)])

    def prior_terms(self, params: Params) -> Array:
        return (1 - self.smoothed) * self._penalty(params)

    def draw(self, key: Array, params: Params) -> Params:
        first, second = jax.random.split(key)
        latent = self.cells.draw_counts(first, self.statistics, params)
        return Posterior(self._added(latent, 1.0)).draw(second, self)

    def factor(self, params: Params) -> Posterior:
        first = Posterior(self.counts(self.each("natural", params)))
        return lax.fori_loop(0, _FACTOR_STEPS, lambda _, factor: factor.update(self), first)

    def free(self, params: Params) -> Array:
        return Dirichlet.natural(ravel_pytree(params)[0])

    def expand(self, free: Array, params: Params, prior: str) -> Expansion:
        """The gradient in the sites' logarithms, and the diagonal of the complete information."""
        counts = self.counts(self.each("natural", params), self.smoothed)
        pairs = [self.cells.laws[k].balance(counts[k], params[k]) for k in sorted(params)]
        seen, predicted = (ravel_pytree(each)[0] for each in zip(*pairs, strict=True))
        return Expansion(jnp.zeros(()), seen - predicted, predicted)

    def no_curvature(self, params: Params) -> Array:
        return jnp.zeros_like(self.free(params))

    def natural_step(self, gradient: Array, curvature: Array) -> Array:
        return jnp.clip(gradient / (curvature + 1e-3), -1, 1)

    def pooled(self, gradient: Array) -> Array:
        return gradient

    def moved(self, free: Array, params: Params) -> Params:
        return self.each("from_logs", ravel_pytree(params)[1](free))

    @classmethod
    def of(cls, cells: Any, statistics: Any) -> Any:
        """The blocks of statistics whose first two axes are the clusters'."""
        return cls(cells, statistics, np.ones(statistics.shape[:2], statistics.dtype), 1.0, False)  # type: ignore[arg-type]


@jit()
def statistics_of(cells: Any, rows: Array, columns: Array) -> Array:
    return cells.statistics(0, cells.project(0, columns), rows)


def in_float64(tree: Any) -> Any:
    return jax.tree.map(lambda x: np.asarray(x, float), tree)
