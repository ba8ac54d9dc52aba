"""A block model and its data as engines see them: a handful of steps on a `State`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from lbmx.data.arrays import pytree, static
from lbmx.inference import labels
from lbmx.inference.state import State
from lbmx.models.blocks import block_weights
from lbmx.models.chunked import Cells
from lbmx.models.label_priors import BARRED
from lbmx.models.proportions import Prior
from lbmx.models.terms import FIRST_STEPS, NumericalBlocks, solver, walked


class Contact(NamedTuple):
    """A label set indexes this `axis` of this `term`, whose other axis is the set `other`."""

    term: int
    axis: int
    other: int


@pytree
class Problem:
    """Label sets and terms. Every method is pure, and written for one start.

    Term i is the cells `parts[i]`, whose rows and columns have the labels of the sets `ends[i]`.
    Where those are one set the term is a graph, which is undirected if `symmetric[i]`.
    """

    parts: tuple[Cells, ...]
    priors: tuple[Prior, ...]
    known: tuple[Array | None, ...]  # per set, labels to hold fixed; -1 where unknown
    ends: tuple[tuple[int, int], ...] = static()
    symmetric: tuple[bool, ...] = static()

    def contacts(self, side: int) -> list[Contact]:
        """Where a set's items have cells. An undirected graph's columns only repeat its rows."""
        return [
            Contact(term, axis, ends[1 - axis])
            for term, ends in enumerate(self.ends)
            for axis in range(2 - self.symmetric[term])
            if ends[axis] == side
        ]

    def meets_itself(self, side: int) -> bool:
        return (side, side) in self.ends

    @property
    def walked(self) -> bool:
        return any(map(walked, self.parts))

    @property
    def lengths(self) -> tuple[int, ...]:
        """The number of items in each set."""
        first = (self.contacts(side)[0] for side in range(len(self.priors)))
        return tuple(len(self.parts[term].sizes[axis]) for term, axis, _ in first)

    def blocks(self, state: State) -> list[NumericalBlocks]:
        return [
            solver(cells)(cells, found, *block_weights(state.live[a], state.live[b], both), both)
            for cells, (a, b), both, found in zip(
                self.parts, self.ends, self.symmetric, state.statistics, strict=True
            )
        ]

    def sets(self, state: State) -> list[tuple[Prior, tuple[Array, Array, Array]]]:
        """Each set's prior, beside its memberships, weights and live clusters."""
        own = zip(state.memberships, state.weights, state.live, strict=True)
        return list(zip(self.priors, own, strict=True))

    def start(self, memberships: tuple[Array, ...], live: tuple[Array, ...]) -> State:
        """The state with these memberships, and the most likely parameters for them."""
        weights = tuple(prior.first(on) for prior, on in zip(self.priors, live, strict=True))
        state = State((), (), weights, live, (), (), (), jnp.zeros((), jnp.int32))
        state = self.with_memberships(state, memberships)
        params = tuple(blocks.first() for blocks in self.blocks(state))
        return self.maximise(state.replace(params=params), steps=FIRST_STEPS)

    def with_memberships(self, state: State, memberships: tuple[Array, ...]) -> State:
        """Replace the memberships, and all that is derived from them."""
        return labels.replaced(self, state, memberships)

    def harden(self, state: State) -> State:
        """Put every item in its most probable cluster."""
        return self.with_memberships(state, tuple(map(labels.harden, state.memberships)))

    def laws(self, state: State) -> tuple:
        """Each term's cell distribution in every block."""
        return tuple(
            cells.distribution(p) for cells, p in zip(self.parts, state.params, strict=True)
        )

    def _log_priors(self, state: State, log_weights: tuple[Array, ...] | None) -> list[Array]:
        logs = log_weights or [prior.log_proba(*own) for prior, own in self.sets(state)]
        priors = []
        for live, known, prior in zip(state.live, self.known, logs, strict=True):
            if known is not None:
                live = live & ((known[:, None] < 0) | (known[:, None] == jnp.arange(len(live))))
            priors.append(jnp.where(live, prior, BARRED))
        return priors

    def infer_labels(
        self,
        state: State,
        temperature: Any = 1.0,
        laws: tuple | None = None,
        log_weights: tuple[Array, ...] | None = None,
    ) -> State:
        """The mean-field update of every membership, at the state's parameters by default."""
        priors = self._log_priors(state, log_weights)
        return labels.sweep(self, state, laws or self.laws(state), priors, temperature)

    def pick_labels(self, state: State, key: Array | None = None) -> State:
        """Give each item its most probable label; or, with a key, a draw: one Gibbs sweep."""
        offsets = self._log_priors(state, None)
        for side, memberships in enumerate(state.memberships):
            offsets[side] = jnp.broadcast_to(offsets[side], memberships.shape)
            if key is not None:
                offsets[side] += jax.random.gumbel(jax.random.fold_in(key, side), memberships.shape)
        return labels.sweep(self, state, self.laws(state), offsets, None)

    def maximise(self, state: State, prior: bool = False, steps: int | None = None) -> State:
        """The M step: the most likely parameters or, with `prior`, the posterior's mode."""
        terms = zip(self.blocks(state), state.params, strict=True)
        return state.replace(
            params=tuple(blocks.maximise(params, prior, steps) for blocks, params in terms),
            weights=tuple(each.maximise(*own, prior, steps or 1) for each, own in self.sets(state)),
        )

    def draw_parameters(self, state: State, key: Array) -> State:
        """A move that keeps the posterior given the labels: an exact draw, where there is one."""
        keys = iter(jax.random.split(key, len(self.parts) + len(self.priors)))
        terms = zip(self.blocks(state), state.params, strict=True)
        return state.replace(
            params=tuple(blocks.draw(next(keys), params) for blocks, params in terms),
            weights=tuple(prior.draw(next(keys), *own) for prior, own in self.sets(state)),
        )

    def draw_factors(self, state: State, factors: tuple, key: Array) -> tuple[tuple, tuple]:
        """An independent draw of the parameters, from their factors, and of the weights."""
        keys = iter(jax.random.split(key, len(self.parts) + len(self.priors)))
        terms = zip(factors, self.blocks(state), strict=True)
        return (
            tuple(factor.draw(next(keys), blocks) for factor, blocks in terms),
            tuple(prior.scatter(next(keys), *own) for prior, own in self.sets(state)),
        )

    def factors(self, state: State) -> tuple:
        """Each term's posterior factor, given the memberships."""
        return tuple(b.factor(p) for b, p in zip(self.blocks(state), state.params, strict=True))

    def elbo(self, state: State) -> Array:
        """Terms whose sum is the ELBO, less a constant: the host adds them in float64.

        With hard labels it is the complete log-likelihood.
        """
        terms = zip(self.blocks(state), state.params, self.laws(state), strict=True)
        sets = zip(self.sets(state), state.entropy, strict=True)
        return jnp.concatenate(
            [blocks.bound(params, distribution) for blocks, params, distribution in terms]
            + [prior.bound(*own) + entropy for (prior, own), entropy in sets]
        )

    def log_prior(self, state: State) -> Array:
        """Terms of the parameters' log prior density, less a constant."""
        terms = zip(self.blocks(state), state.params, strict=True)
        return jnp.concatenate(
            [blocks.prior_terms(params) for blocks, params in terms]
            + [prior.log_prior(*own[1:]) for prior, own in self.sets(state)]
        )
