"""A block model and its data as engines see them: a handful of steps on a `State`."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import entr

from lbmx.data.arrays import libraries, pytree, static
from lbmx.data.draws import gamma
from lbmx.inference import labels, metropolis, newton
from lbmx.inference.blocks import Blocks, block_weights
from lbmx.inference.state import State
from lbmx.models.chunked import Cells, ChunkedCells
from lbmx.models.family import Params

_FIRST_STEPS = 50  # Newton steps from nowhere
_LEAST_WEIGHT = 1e-10


def label_evidence(counts: Any, live: Any, concentration: Any, equal: bool) -> Any:
    """log p(labels), with free proportions integrated over their Dirichlet prior."""
    xp, special = libraries(counts)
    size, total, lg = live.sum(-1), counts.sum(-1), special.gammaln
    if equal:
        return -total * xp.log(size)
    own = ((lg(counts + concentration) - lg(concentration)) * live).sum(-1)
    return own + lg(size * concentration) - lg(total + size * concentration)


@pytree
class Problem:
    """Every method is pure, and written for one start.

    Part i has the rows, side 0, on one axis and side `sides[i]` on the other: 0 again in a graph.
    """

    parts: tuple[Cells, ...]
    known: tuple[Array | None, ...]  # per side, labels to hold fixed; -1 where unknown
    concentration: Array
    sides: tuple[int, ...] = static()
    symmetric: bool = static()
    equal: bool = static()

    @property
    def graph(self) -> bool:
        return self.sides[0] == 0

    @property
    def axes(self) -> tuple[int, ...]:
        """The axes on which a graph's node has cells of its own."""
        return (0,) if self.symmetric else (0, 1)

    @property
    def lengths(self) -> tuple[int, ...]:
        """The number of items on each side."""
        columns = {
            side: len(cells.sizes[1]) for side, cells in zip(self.sides, self.parts, strict=True)
        }
        return tuple(
            (columns | {0: len(self.parts[0].sizes[0])})[side] for side in range(len(self.known))
        )

    def blocks(self, state: State) -> list[Blocks]:
        return [
            Blocks(
                cells,
                found,
                *block_weights(state.live[0], state.live[side], self.symmetric),
                self.symmetric,
            )
            for cells, side, found in zip(self.parts, self.sides, state.statistics, strict=True)
        ]

    def start(self, memberships: tuple[Array, ...], live: tuple[Array, ...]) -> State:
        """The state with these memberships, and the most likely parameters for them."""
        state = State((), (), (), live, (), (), (), jnp.zeros((), jnp.int32))
        state = self.with_memberships(state, memberships)
        params = tuple(
            {} if blocks.family.closed_forms else newton.central(blocks, _FIRST_STEPS)
            for blocks in self.blocks(state)
        )
        return self.maximise(state.replace(params=params), steps=_FIRST_STEPS)

    def with_memberships(self, state: State, memberships: tuple[Array, ...]) -> State:
        """Replace the memberships, and all that is derived from them."""
        if self.graph:
            return labels.graph_state(
                self, state, memberships[0], labels.graph_projections(self, memberships[0])
            )
        statistics = tuple(
            cells.statistics(1, cells.project(1, memberships[0]), memberships[side])
            for cells, side in zip(self.parts, self.sides, strict=True)
        )
        entropy = tuple(entr(each).sum(0) for each in memberships)
        return state.replace(memberships=memberships, entropy=entropy, statistics=statistics)

    def harden(self, state: State) -> State:
        """Put every item in its most probable cluster."""
        return self.with_memberships(state, tuple(map(labels.harden, state.memberships)))

    def laws(self, state: State) -> tuple:
        return tuple(
            cells.distribution(p) for cells, p in zip(self.parts, state.params, strict=True)
        )

    def _priors(self, state: State, log_weights: tuple[Array, ...]) -> list[Array]:
        priors = []
        for live, known, prior in zip(state.live, self.known, log_weights, strict=True):
            if known is not None:
                live = live & ((known[:, None] < 0) | (known[:, None] == jnp.arange(len(live))))
            priors.append(jnp.where(live, prior, labels.BARRED))
        return priors

    def infer_labels(
        self,
        state: State,
        temperature: Any = 1.0,
        laws: tuple | None = None,
        log_weights: tuple[Array, ...] | None = None,
    ) -> State:
        """The mean-field update of every membership, at the state's parameters by default."""
        laws, priors = (
            laws or self.laws(state),
            self._priors(state, log_weights or state.log_weights),
        )
        if self.graph:
            return labels.damped(self, state, laws, priors[0], temperature)

        def rule(side: int, scores: Array) -> tuple[Array, Array]:
            memberships, logs = labels.soften(scores / temperature)
            return memberships, -(memberships.T * logs.T).sum(1)

        return labels.alternate(self, state, laws, priors, rule)

    def pick_labels(self, state: State, key: Array | None = None) -> State:
        """Give each item its most probable label; or, with a key, a draw: one Gibbs sweep."""
        offsets = self._priors(state, state.log_weights)
        for side, memberships in enumerate(state.memberships):
            offsets[side] = jnp.broadcast_to(offsets[side], memberships.shape)
            if key is not None:
                offsets[side] += jax.random.gumbel(jax.random.fold_in(key, side), memberships.shape)
        if self.graph:
            return labels.node_by_node(self, state, self.laws(state), offsets[0])
        return labels.alternate(
            self,
            state,
            self.laws(state),
            offsets,
            lambda side, scores: (labels.harden(scores), jnp.zeros(scores.shape[1])),
        )

    def proportions(self, masses: Any, state: State) -> tuple[Array, ...]:
        """Normalise a mass per cluster, on each side, unless proportions are equal."""
        kept = (
            jnp.where(
                live, 1.0 if self.equal else jnp.maximum(mass, _LEAST_WEIGHT), jnp.zeros_like(mass)
            )
            for mass, live in zip(masses, state.live, strict=True)
        )
        return tuple(mass / mass.sum() for mass in kept)

    def maximise(self, state: State, prior: bool = False, steps: int | None = None) -> State:
        """The M step: the most likely parameters or, with `prior`, the posterior's mode."""

        def best(blocks: Blocks, params: Params) -> Params:
            if closed_forms := blocks.family.closed_forms:
                return closed_forms.estimate(
                    blocks.sums, blocks.weight, "mode" if prior else "likelihood"
                )
            # In chunks a Newton step costs several label updates, so they take turns.
            most = steps or (1 if isinstance(blocks.cells, ChunkedCells) else 5)
            return newton.maximise(blocks, params, "density" if prior else "none", most)

        masses = (counts + (self.concentration - 1 if prior else 0) for counts in state.counts)
        return state.replace(
            params=tuple(map(best, self.blocks(state), state.params)),
            weights=self.proportions(masses, state),
        )

    def draw_weights(self, state: State, key: Array) -> tuple[Array, ...]:
        shapes = jnp.concatenate(state.counts) + self.concentration
        ends = [sum(map(len, state.live[: side + 1])) for side in range(len(state.live) - 1)]
        return self.proportions(jnp.split(gamma(key, shapes), ends), state)

    def draw_parameters(self, state: State, key: Array) -> State:
        """A move that keeps the posterior given the labels: an exact draw, where there is one."""

        def draw(key: Array, blocks: Blocks, params: Params) -> Params:
            if closed_forms := blocks.family.closed_forms:
                return blocks.mirror(closed_forms.draw(key, blocks.sums, blocks.weight))
            return metropolis.draw(key, blocks, params)

        keys = jax.random.split(key, len(self.parts) + 1)
        return state.replace(
            params=tuple(map(draw, keys[1:], self.blocks(state), state.params)),
            weights=self.draw_weights(state, keys[0]),
        )

    def elbo(self, state: State) -> Array:
        """Terms whose sum is the ELBO, less a constant: the host adds them in float64.

        With hard labels it is the complete log-likelihood.
        """
        cells = (
            b.log_likelihood(distribution).sum(1)
            for b, distribution in zip(self.blocks(state), self.laws(state), strict=True)
        )
        sides = zip(state.counts, state.log_weights, state.entropy, strict=True)
        return jnp.concatenate([*cells, *(m * log + entropy for m, log, entropy in sides)])

    def log_prior(self, state: State) -> Array:
        """Terms of the parameters' log prior density, less a constant."""
        blocks = (
            b.log_prior(b.free(params), params, "density").sum(1)
            for b, params in zip(self.blocks(state), state.params, strict=True)
        )
        strength = 0 if self.equal else self.concentration - 1
        sides = (
            strength * log * live for log, live in zip(state.log_weights, state.live, strict=True)
        )
        return jnp.concatenate([*blocks, *sides])
