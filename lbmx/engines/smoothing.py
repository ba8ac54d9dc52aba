"""EM for counts over time, in which neural differential equations give the curves."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lbmx.inference.engine import Engine
from lbmx.inference.problem import Problem
from lbmx.inference.state import State
from lbmx.model import neural_curves
from lbmx.model.label_priors import BARRED

_FIRST_TRAINING, _TRAINING = 1500, 300  # Adam steps in an M step
_RATE_STEPS = 20


def _curves(state: State) -> tuple[Array, ...]:
    """The logits of the two proportions and of the sparsity."""
    gate = jnp.log(state.params[0]["sparsity"][0, 0])
    return *state.log_weights, gate[:, :1] - gate[:, 1:]


@dataclass(frozen=True, kw_only=True)
class Smoothing(Engine):
    """Takes over from an engine that left the proportions and the sparsity free at each time.

    A smooth curve gets detail if it loses, to the free one, over a nat for each free value (AIC).
    """

    width: int
    hard: bool

    def init(self, problem: Problem, state: State) -> State:
        cells: Any = problem.parts[0]
        guess = tuple(jnp.clip(x, -5, 5).mean(0) for x in _curves(state))
        inputs = guess, cells.times, jnp.zeros(3, bool)
        networks = neural_curves.initial(
            neural_curves.Flows(self.width), np.random.default_rng(0), inputs
        )
        return state.replace(memory=(jax.tree.map(jnp.asarray, networks), inputs))

    def step(self, problem: Problem, state: State, key: Array) -> State:
        (networks, (guess, times, detailed)), done = state.memory, state.iteration
        blocks: Any = problem.blocks(state)[0]
        counts = [prior.counts(own[0]) for prior, own in list[Any](problem.sets(state))]
        targets = counts, state.live, state.statistics[0], state.params[0]["rate"]
        steps = jnp.where(done <= detailed.any(), _FIRST_TRAINING, _TRAINING)
        inputs, old = (guess, times, detailed), _curves(state)
        trained, new = neural_curves.train(
            neural_curves.Flows(self.width), networks, inputs, targets, steps
        )

        losses = neural_curves.losses(new, *targets) - neural_curves.losses(old, *targets)
        values = len(times) * jnp.maximum(jnp.array([*map(jnp.sum, state.live), 2]) - 1, 1)
        detailed = jnp.where(done == 0, losses > values, detailed)
        better = (done == 0) | (losses.sum() <= 0)  # Adam does not promise a gain
        # A network that strained to follow jumps without detail is a poor start for one with it.
        afresh = (done == 0) & detailed.any()
        trained = jax.tree.map(lambda a, b: jnp.where(afresh, a, b), networks, trained)
        networks, (*sides, gate) = jax.tree.map(
            lambda a, b: jnp.where(better, a, b), (trained, new), (networks, old)
        )
        sparsity = jax.nn.sigmoid(jnp.clip(gate, -14, 14) * np.array([1, -1], np.float32))
        params = state.params[0] | {"sparsity": sparsity[None, None]}
        pairs = zip(sides, state.live, strict=True)
        state = state.replace(
            weights=tuple(jax.nn.softmax(jnp.where(on, x, BARRED)) for x, on in pairs),
            params=(blocks.climb(params, blocks.smoothed, _RATE_STEPS, ["sparsity"]),),
            memory=(networks, (guess, times, detailed)),
        )
        return problem.pick_labels(state) if self.hard else problem.infer_labels(state)

    def objective(self, problem: Problem, state: State) -> Array:
        cells = problem.blocks(state)[0].log_likelihood(problem.laws(state)[0]).sum(1)
        labels = ((own[0] * prior.log_proba(*own)).sum(0) for prior, own in problem.sets(state))
        return jnp.concatenate([cells, *labels, *state.entropy])

    def may_stop(self, state: State) -> Any:
        return state.iteration > 2
