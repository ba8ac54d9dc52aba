"""Stochastic gradient ascent on the likelihood, with a Gibbs sweep for each gradient."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from lbmx.data.arrays import pytree
from lbmx.inference import newton
from lbmx.inference.blocks import Blocks, Expansion
from lbmx.inference.engines.base import Sampler, at_least
from lbmx.inference.metropolis import groups
from lbmx.inference.problem import Problem
from lbmx.inference.state import State

_FIRST_RATE = 1e-4
_SMOOTHING = 0.2  # of the steps' norm


@pytree
class Memory:
    information: tuple[Array, ...]  # per part
    norm: Array
    cooled: Array  # iterations since the rate began to decay
    optimizer: Any


@dataclass(frozen=True, kw_only=True)
class SGDGibbs(Sampler):
    """Fisher-preconditioned stochastic gradient (Baey, Delattre, Kuhn, Leger and Lemler 2023).

    By Fisher's identity, the gradient of the complete log-likelihood at a draw of the labels
    estimates that of the likelihood. The rate rises from 1e-4 to 1, stays there while the steps
    shrink, then decays with power -2/3. Where the authors smooth a score for every cell, the
    information here is each block's smoothed Hessian, so its memory does not grow with the data.

    Parameters
    ----------
    preheat : int
        Iterations over which the rate rises.
    optimizer : optax.GradientTransformation, optional
        Takes the place of the preconditioner and of the rate.

    Examples
    --------
    >>> import optax
    >>> SGDGibbs(optimizer=optax.adam(0.02), n_draws=500).name
    'sgd-gibbs'
    """

    burn_in: int = 80
    preheat: int = 20
    optimizer: Any = None

    name = "sgd-gibbs"

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(1, preheat=self.preheat)

    def init(self, problem: Problem, state: State) -> State:
        state = problem.harden(state)
        free = tuple(b.free(p) for b, p in zip(problem.blocks(state), state.params, strict=True))
        information = tuple(jnp.zeros((*x.shape, x.shape[2])) for x in free)
        optimizer = self.optimizer and self.optimizer.init((free, state.log_weights))
        return state.replace(memory=Memory(information, jnp.zeros(()), jnp.zeros(()), optimizer))

    def observe(self, problem: Problem, state: State) -> tuple[tuple[Expansion, ...], tuple]:
        """The complete log-likelihood's derivatives: by block, then in the proportions' logits."""
        parts = zip(problem.blocks(state), state.params, strict=True)
        sides = zip(state.counts, state.weights, strict=True)
        return (
            tuple(b.expand(b.free(params), params, "none") for b, params in parts),
            tuple(counts - counts.sum() * weights for counts, weights in sides),
        )

    def step(self, problem: Problem, state: State, key: Array) -> State:
        state = problem.pick_labels(state, key)
        blocks = problem.blocks(state)
        free = tuple(b.free(params) for b, params in zip(blocks, state.params, strict=True))
        advance = self._external if self.optimizer else self._preconditioned
        steps, memory = advance(problem, state, free, *self.observe(problem, state))
        free, logits = jax.tree.map(jnp.add, (free, state.log_weights), steps)
        params = tuple(
            b.params(x, newton.best_choices(b, x, old, "none"))
            for b, x, old in zip(blocks, free, state.params, strict=True)
        )
        weights = problem.proportions(map(jnp.exp, logits), state)
        return state.replace(params=params, weights=weights, memory=memory)

    def _preconditioned(
        self, problem: Problem, state: State, free: tuple, parts: tuple, sides: tuple
    ) -> tuple[Any, Memory]:
        memory, done = state.memory, state.iteration
        rising = _FIRST_RATE ** jnp.maximum(1 - done / self.preheat, 0)
        rate = rising * jnp.maximum(memory.cooled, 1) ** (-2 / 3)
        weight = jnp.where(memory.cooled > 0, rate, 1)
        information = tuple(
            old + weight * (new.curvature - old)
            for old, new in zip(memory.information, parts, strict=True)
        )
        steps = tuple(
            newton.direction(b, part.gradient, info) if part.gradient.size else part.gradient
            for b, part, info in zip(problem.blocks(state), parts, information, strict=True)
        )
        logits = tuple(
            jnp.clip(gradient / (n * weights + 1e-3), -1, 1)
            for gradient, weights, n in zip(sides, state.weights, problem.lengths, strict=True)
        )
        size = jnp.sqrt(sum((x**2).sum() for x in (*steps, *logits)))
        norm = jnp.where(done == 0, size, memory.norm + _SMOOTHING * (size - memory.norm))
        cooling = (memory.cooled > 0) | ((done > self.preheat) & (norm >= memory.norm))
        scaled = jax.tree.map(lambda x: rate * x, (steps, logits))
        return scaled, Memory(information, norm, memory.cooled + cooling, None)

    def _external(
        self, problem: Problem, state: State, free: tuple, parts: tuple, sides: tuple
    ) -> tuple[Any, Memory]:
        """Hand optax the gradient of the loss per cell, and per label for the proportions."""

        def loss_gradient(blocks: Blocks, part: Expansion) -> Array:
            gradient = part.gradient
            for own, axes in groups(blocks):
                gradient = gradient.at[..., own].set(blocks.pool(gradient[..., own], axes))
            return -gradient / float(len(blocks.cells.sizes[0]) * len(blocks.cells.sizes[1]))

        gradients = (
            tuple(map(loss_gradient, problem.blocks(state), parts)),
            tuple(-gradient / n for gradient, n in zip(sides, problem.lengths, strict=True)),
        )
        old = state.memory
        steps, optimizer = self.optimizer.update(
            gradients, old.optimizer, (free, state.log_weights)
        )
        return steps, Memory(old.information, old.norm, old.cooled, optimizer)
