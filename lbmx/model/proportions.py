"""The usual prior on a label set: proportions, which are equal or have a Dirichlet prior."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lbmx.data.arrays import libraries, pytree, static
from lbmx.data.draws import gamma
from lbmx.model.label_priors import Assessment, Differentiated, Live

_LEAST = 1e-10


@pytree
class Proportions:
    """The weights are (K,). Those of a subclass may have several rows, each with its own items."""

    concentration: Any
    equal: bool = static(default=False)

    spare: ClassVar[float] = 0.0  # items added to each count, so that an empty one can fill again
    linked: ClassVar[bool] = False  # whether a label's prior depends on other labels

    def tally(self, memberships: Any) -> Any:
        """What the other methods take for the memberships."""
        return memberships

    def counts(self, memberships: Any) -> Any:
        return memberships.sum(0)

    def used(self, live: Live) -> Any:
        """The weights that are not padding."""
        return live

    def by_item(self, logs: Any) -> Any:
        return logs

    def _normalised(self, mass: Any, live: Any) -> Any:
        xp, _ = libraries(mass)
        mass = xp.where(live, xp.ones_like(mass) if self.equal else xp.maximum(mass, _LEAST), 0)
        return mass / mass.sum(-1, keepdims=True)

    def first(self, live: Live) -> Array:
        return self._normalised(libraries(live)[0].ones(len(live)), live)

    def log_proba(self, memberships: Array, weights: Array, live: Live) -> Array:
        return self.by_item(self.free(weights))

    def bound(self, memberships: Array, weights: Array, live: Live) -> Array:
        terms = (self.counts(memberships) + self.spare * self.used(live)) * self.free(weights)
        return terms.reshape(-1, len(live)).sum(0)

    def log_prior(self, weights: Array, live: Live) -> Array:
        strength = 0 if self.equal else self.concentration - 1
        return (strength * self.free(weights) * self.used(live)).ravel()

    def score(self, memberships: Array, weights: Array, live: Live) -> Array:
        counts = self.counts(memberships) + self.spare * self.used(live)
        return counts - counts.sum(-1, keepdims=True) * weights

    def information(self, memberships: Array, weights: Array, live: Live) -> Array:
        rows = zip(self._totals(memberships, live).ravel(), jnp.atleast_2d(weights), strict=True)
        return jax.scipy.linalg.block_diag(*(n * (jnp.diag(x) - jnp.outer(x, x)) for n, x in rows))

    def _totals(self, memberships: Array, live: Live) -> Array:
        return (self.counts(memberships) + self.spare * live).sum(-1, keepdims=True)

    def maximise(
        self, memberships: Array, weights: Array, live: Live, prior: bool, steps: int = 1
    ) -> Array:
        extra = self.spare + (self.concentration - 1 if prior else 0)
        return self._normalised(self.counts(memberships) + extra, live)

    def draw(self, key: Array, memberships: Array, weights: Array, live: Live) -> Array:
        return self._normalised(gamma(key, self.counts(memberships) + self.concentration), live)

    scatter = draw

    def expected_log_proba(self, memberships: Array, weights: Array, live: Live) -> Array:
        mass, digamma = self.counts(memberships) + self.concentration, jax.scipy.special.digamma
        logs = digamma(mass) - digamma((mass * live).sum(-1, keepdims=True))
        return self.by_item(self.free(weights) if self.equal else logs)

    def centre(self, memberships: Array, weights: Array, live: Live) -> Array:
        return self._normalised(self.counts(memberships) + self.concentration, live)

    def count_evidence(self, counts: Any, live: Any = None) -> Any:
        """log p(labels) from the clusters' sizes, with free proportions integrated out."""
        xp, special = libraries(counts)
        live = np.ones(counts.shape[-1]) if live is None else live
        prior = self.concentration if xp is jnp else float(np.asarray(self.concentration))
        size, total, lg = live.sum(), counts.sum(-1), special.gammaln
        if self.equal:
            return -total.sum() * xp.log(size)
        own = ((lg(counts + prior) - lg(prior)) * live).sum(-1)
        return (own + lg(size * prior) - lg(total + size * prior)).sum()

    def evidence(self, memberships: Array, weights: Array, live: Live) -> Array:
        return self.count_evidence(self.counts(memberships), live)

    def split_gains(self, counts: np.ndarray, first: Any, second: Any, joined: bool) -> np.ndarray:
        """What two clusters of these sizes add to the evidence, over their union.

        `counts` are all the clusters' sizes: with the union among them if `joined`, else the two.
        """
        size, total = len(counts) - (not joined), counts.sum()
        if self.equal:
            return np.full(np.shape(first), -total * math.log1p(1 / size))
        prior, lg = float(np.asarray(self.concentration)), libraries(counts)[1].gammaln
        before, after = (lg(k * prior) - lg(total + k * prior) for k in (size, size + 1))
        own = lg(first + prior) + lg(second + prior) - lg(first + second + prior) - lg(prior)
        return own + after - before

    def free(self, weights: Any) -> Any:
        xp, _ = libraries(weights)
        return xp.log(xp.maximum(weights, 1e-30))

    def moving(self, weights: Any) -> np.ndarray:
        """The places, in the flattened weights, of those that are identified."""
        places = np.arange(weights.size).reshape(weights.shape)
        return places[..., : 0 if self.equal else -1].ravel()

    def constrained(self, free: Any, live: Any) -> Any:
        xp, _ = libraries(free)
        return self._normalised(xp.exp(free - free.max(-1, keepdims=True)), live)

    def natural_step(self, score: Array, memberships: Array, weights: Array, live: Live) -> Array:
        return jnp.clip(score / (self._totals(memberships, live) * weights + 1e-3), -1, 1)

    def taken(self, weights: Any, order: np.ndarray) -> Any:
        """The weights of some clusters, after any leading axes."""
        return weights[..., order]

    def restricted(self, weights: np.ndarray) -> np.ndarray:
        return weights / weights.sum(-1, keepdims=True)

    def penalty(self, size: int, length: int) -> float:
        return 0.0 if self.equal else (size - 1) * math.log(length) / 2

    def assess(self, soft: np.ndarray, hard: np.ndarray, weights: Any, size: int) -> Assessment:
        logs = self.free(self.restricted(np.asarray(weights, float)))
        expected, counts = (self.counts(self.tally(x)) for x in (soft, hard.astype(float)))
        return Assessment(
            (expected * logs).sum(),
            (counts * logs).sum(),
            self.count_evidence(counts[..., :size]),
            self.penalty(size, len(hard)),
        )

    def assess_counts(self, counts: np.ndarray) -> Assessment:
        """The same for hard labels with these sizes, at their most likely proportions."""
        total = counts @ self.free(self._normalised(counts * 1.0, True))
        penalty = self.penalty(len(counts), counts.sum())
        return Assessment(total, total, self.count_evidence(counts), penalty)


Prior = Proportions | Differentiated
