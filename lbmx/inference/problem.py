"""A block model and its data as engines see them: a handful of steps on a `State`."""

from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lbmx.data.arrays import libraries, pytree, static
from lbmx.inference import labels
from lbmx.inference.state import State
from lbmx.model.cells.chunks import Cells
from lbmx.model.chains import Chain
from lbmx.model.label_priors import BARRED
from lbmx.model.proportions import Prior, Proportions
from lbmx.model.solvers.updates import (
    FIRST_STEPS,
    NumericalBlocks,
    has_effects,
    on_host,
    solver,
    walked,
)


class Contact(NamedTuple):
    """A label set indexes this `axis` of this `term`, whose other axis is the set `other`."""

    term: int
    axis: int
    other: int


@pytree
class Problem:
    """A block model with its data, which an engine's methods receive. You never build one.

    It is made of label sets and of terms. Every method is pure, and written for one start.

    Attributes
    ----------
    parts : tuple
        The cells of each term.
    priors : tuple
        The prior on the labels of each set.
    known : tuple of arrays or None
        For each set, the labels to hold fixed, with -1 where they are unknown.
    ends : tuple of pairs
        For each term, the sets that label its rows and its columns. If they are one set, the term
        is a graph.
    symmetric : tuple of bool
        For each term, whether it is an undirected graph.

    Examples
    --------
    >>> import lbmx, numpy as np
    >>> class EM(lbmx.engines.Engine):
    ...     def step(self, problem, state, key):
    ...         return problem.maximise(problem.infer_labels(state))
    >>> X = np.kron(np.eye(2), np.ones((6, 4)))
    >>> lbmx.LatentBlockModel(2, engine=EM(), init="kmeans").fit(X).column_labels_.tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    parts: tuple[Cells, ...]
    priors: tuple[Prior, ...]
    known: tuple[Array | None, ...]  # per set, labels to hold fixed; -1 where unknown
    ends: tuple[tuple[int, int], ...] = static()
    symmetric: tuple[bool, ...] = static()

    def contacts(self, side: int) -> list[Contact]:
        """Where a set's items have cells. An undirected graph's columns only repeat its rows.

        Parameters
        ----------
        side : int
            The number of a label set.

        Returns
        -------
        list
            For each place, the term, its axis, and the set on its other axis.
        """
        return [
            Contact(term, axis, ends[1 - axis])
            for term, ends in enumerate(self.ends)
            for axis in range(2 - self.symmetric[term])
            if ends[axis] == side
        ]

    def meets_itself(self, side: int) -> bool:
        """Whether a label set is on both axes of some term, as a graph's nodes are.

        Parameters
        ----------
        side : int
            The number of a label set.

        Returns
        -------
        bool
            If so, its items cannot all be updated at once without damping.
        """
        return (side, side) in self.ends

    @property
    def walked(self) -> bool:
        return any(map(walked, self.parts))

    @property
    def on_host(self) -> bool:
        closed = all(isinstance(prior, Proportions) for prior in self.priors)
        return closed and all(map(on_host, self.parts))

    @property
    def lengths(self) -> tuple[int, ...]:
        """The number of items in each set."""
        first = (self.contacts(side)[0] for side in range(len(self.priors)))
        return tuple(len(self.parts[term].sizes[axis]) for term, axis, _ in first)

    def cells(self, state: State) -> list[Cells]:
        """Each term's cells, with the random effects of a state.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.

        Returns
        -------
        list
            An entry for each term.
        """
        pairs = zip(self.parts, state.effects, strict=True)
        return [replace(cells, effects=own) if own else cells for cells, own in pairs]

    def blocks(self, state: State) -> list[NumericalBlocks]:
        """Bind each term's cells to the statistics of a state.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.

        Returns
        -------
        list
            For each term, the object that maximises, draws and bounds its blocks' parameters.
        """
        terms = zip(self.cells(state), self.ends, self.symmetric, state.statistics, strict=True)
        return [
            solver(cells).given(cells, found, (state.live[a], state.live[b]), both)
            for cells, (a, b), both, found in terms
        ]

    def sets(self, state: State) -> list[tuple[Prior, tuple[Array, Array, Array]]]:
        """Each set's prior, beside its memberships, weights and live clusters.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.

        Returns
        -------
        list
            For each label set, `(prior, (memberships, weights, live))`. A chain has its tally in
            place of the memberships.
        """
        seen = (x if y is None else y for x, y in zip_longest(state.memberships, state.tallies))
        own = zip(seen, state.weights, state.live, strict=True)
        return list(zip(self.priors, own, strict=True))

    def start(self, memberships: tuple[Array, ...], live: tuple[Array, ...]) -> State:
        """The state with these memberships, and the most likely parameters for them.

        Parameters
        ----------
        memberships : tuple of (n, K) arrays
            The memberships of each label set.
        live : tuple of (K,) boolean arrays
            Which clusters of each set are in use. The others are padding.

        Returns
        -------
        State
            A state at iteration 0.
        """
        weights = tuple(prior.first(on) for prior, on in zip(self.priors, live, strict=True))
        effects = tuple(
            cells.first((memberships[a], memberships[b])).effects if has_effects(cells) else None
            for cells, (a, b) in zip(self.parts, self.ends, strict=True)
        )
        state = State((), (), weights, live, (), (), (), np.zeros((), np.int32), effects)  # type: ignore[arg-type]
        state = self.with_memberships(state, memberships)
        params = tuple(blocks.first() for blocks in self.blocks(state))
        state = self.maximise(state.replace(params=params), steps=FIRST_STEPS)
        return self.infer_effects(state) if any(effects) else state

    def infer_effects(self, state: State) -> State:
        """Update the random effects, with the memberships held. `infer_labels` updates both.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.

        Returns
        -------
        State
            The updated state.
        """
        return labels.sweep(self, state, self.laws(state), None, None)

    def folded(self, state: State) -> tuple[tuple, tuple]:
        """The parameters and the effects as they are reported, with no level left in the effects.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.

        Returns
        -------
        (params, effects)
            For each term, its parameters; and an estimate for each axis, or None.
        """
        found = (
            cells.folded(own, (state.memberships[a], state.memberships[b]))
            if has_effects(cells)
            else (own, None)
            for cells, own, (a, b) in zip(self.cells(state), state.params, self.ends, strict=True)
        )
        params, effects = zip(*found, strict=True)
        return params, effects

    def with_memberships(self, state: State, memberships: tuple[Array, ...]) -> State:
        """Replace the memberships, and all that is derived from them.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.
        memberships : tuple of (n, K) arrays
            The memberships of each label set.

        Returns
        -------
        State
            The updated state.
        """
        return labels.replaced(self, state, memberships)

    def harden(self, state: State) -> State:
        """Put every item in its most probable cluster.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.

        Returns
        -------
        State
            The updated state.
        """
        return self.with_memberships(state, tuple(map(labels.harden, state.memberships)))

    def laws(self, state: State) -> tuple:
        """Each term's cell distribution in every block.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.

        Returns
        -------
        tuple
            An entry for each term, as `infer_labels` takes them.
        """
        return tuple(
            cells.distribution(p) for cells, p in zip(self.parts, state.params, strict=True)
        )

    def _log_priors(self, state: State, log_weights: tuple[Array, ...] | None) -> tuple[list, list]:
        """Each item's own prior; and the weights of any prior that depends on other labels."""
        logs = log_weights or [prior.log_proba(*own) for prior, own in self.sets(state)]
        priors, weights = [], list(state.weights)
        for side, (live, known, own) in enumerate(zip(state.live, self.known, logs, strict=True)):
            xp, _ = libraries(own)
            if known is not None:
                live = live & ((known[:, None] < 0) | (known[:, None] == np.arange(len(live))))
            weights[side] = xp.exp(own) if isinstance(self.priors[side], Chain) else weights[side]
            own = xp.zeros(own.shape[-1], own.dtype) if self.priors[side].linked else own
            priors.append(xp.where(live, own, BARRED))
        return priors, weights

    def infer_labels(
        self,
        state: State,
        temperature: Any = 1.0,
        laws: tuple | None = None,
        log_weights: tuple[Array, ...] | None = None,
    ) -> State:
        """The mean-field update of every membership, at the state's parameters by default.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.
        temperature : float
            Above 1 it softens the memberships, and below 1 it sharpens them.
        laws, log_weights : tuple, optional
            Each term's cell distributions and each set's log prior, in place of the state's own.

        Returns
        -------
        State
            The updated state.
        """
        priors, weights = self._log_priors(state, log_weights)
        return labels.sweep(self, state, laws or self.laws(state), priors, temperature, weights)

    def pick_labels(self, state: State, key: Array | None = None) -> State:
        """Give each item its most probable label; or, with a key, a draw: one Gibbs sweep.

        Random effects are updated too: with a key, they and their spreads are drawn.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.
        key : PRNG key, optional
            The source of the draws. Without one, each item takes its most probable label.

        Returns
        -------
        State
            The updated state.
        """
        offsets, weights = self._log_priors(state, None)
        for side, memberships in enumerate(state.memberships):
            offsets[side] = jnp.broadcast_to(offsets[side], memberships.shape)
            if key is not None:
                offsets[side] += jax.random.gumbel(jax.random.fold_in(key, side), memberships.shape)
        return labels.sweep(self, state, self.laws(state), offsets, None, weights, key)

    def maximise(self, state: State, prior: bool = False, steps: int | None = None) -> State:
        """The M step: the most likely parameters or, with `prior`, the posterior's mode.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.
        prior : bool
            Whether to add the log prior to what is maximised.
        steps : int, optional
            The number of Newton steps, for parameters that have no closed form.

        Returns
        -------
        State
            The updated state.
        """
        terms = zip(self.blocks(state), state.params, strict=True)
        return state.replace(
            params=tuple(blocks.maximise(params, prior, steps) for blocks, params in terms),
            weights=tuple(each.maximise(*own, prior, steps or 1) for each, own in self.sets(state)),
        )

    def draw_parameters(self, state: State, key: Array) -> State:
        """A move that keeps the posterior given the labels: an exact draw, where there is one.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.
        key : PRNG key
            The source of the random draws.

        Returns
        -------
        State
            The updated state.
        """
        keys = iter(jax.random.split(key, len(self.parts) + len(self.priors)))
        terms = zip(self.blocks(state), state.params, strict=True)
        return state.replace(
            params=tuple(blocks.draw(next(keys), params) for blocks, params in terms),
            weights=tuple(prior.draw(next(keys), *own) for prior, own in self.sets(state)),
        )

    def draw_factors(self, state: State, factors: tuple, key: Array) -> tuple[tuple, tuple]:
        """An independent draw of the parameters, from their factors, and of the weights.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.
        factors : tuple
            What `factors` returned.
        key : PRNG key
            The source of the random draws.

        Returns
        -------
        (params, weights)
            The draw, shaped as in the state.
        """
        keys = iter(jax.random.split(key, len(self.parts) + len(self.priors)))
        terms = zip(factors, self.blocks(state), strict=True)
        return (
            tuple(factor.draw(next(keys), blocks) for factor, blocks in terms),
            tuple(prior.scatter(next(keys), *own) for prior, own in self.sets(state)),
        )

    def factors(self, state: State) -> tuple:
        """Each term's posterior factor, given the memberships.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.

        Returns
        -------
        tuple
            An entry for each term.
        """
        return tuple(b.factor(p) for b, p in zip(self.blocks(state), state.params, strict=True))

    def elbo(self, state: State) -> Array:
        """Terms whose sum is the ELBO, less a constant: the host adds them in float64.

        With hard labels it is the complete log-likelihood.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.

        Returns
        -------
        array
            The terms, in one dimension.
        """
        terms = zip(self.blocks(state), state.params, self.laws(state), strict=True)
        sets = zip(self.sets(state), state.entropy, strict=True)
        return libraries(state.live[0])[0].concatenate(
            [blocks.bound(params, distribution) for blocks, params, distribution in terms]
            + [prior.bound(*own) + entropy for (prior, own), entropy in sets]
            + self.effects_bound(state)
        )

    def effects_bound(self, state: State) -> list[Array]:
        """What the random effects add to a bound, beyond the blocks' own terms.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.

        Returns
        -------
        list of arrays
            The terms.
        """
        return [
            terms
            for cells, (a, b) in zip(self.cells(state), self.ends, strict=True)
            if has_effects(cells)
            for terms in cells.bound((state.memberships[a], state.memberships[b]))
        ]

    def log_prior(self, state: State) -> Array:
        """Terms of the parameters' log prior density, less a constant.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.

        Returns
        -------
        array
            The terms, in one dimension.
        """
        terms = zip(self.blocks(state), state.params, strict=True)
        return jnp.concatenate(
            [blocks.prior_terms(params) for blocks, params in terms]
            + [prior.log_prior(*own[1:]) for prior, own in self.sets(state)]
        )
