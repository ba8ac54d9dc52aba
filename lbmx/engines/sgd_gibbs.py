"""Stochastic gradient ascent on the likelihood, with a Gibbs sweep for each gradient."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from lbmx.arguments import at_least
from lbmx.data.arrays import pytree
from lbmx.inference.engine import Sampler
from lbmx.inference.problem import Problem
from lbmx.inference.state import State
from lbmx.model.solvers.blocks import Expansion

_FIRST_RATE = 1e-4
_SMOOTHING = 0.2  # of the steps' norm


@pytree
class Memory:
    information: tuple[Array, ...]  # per part
    norm: Array
    cooled: Array  # iterations since the rate began to decay
    optimizer: Any


def _free(problem: Problem, state: State) -> tuple[tuple, tuple]:
    """The terms' parameters and the priors' weights, in unconstrained space."""
    return (
        tuple(b.free(p) for b, p in zip(problem.blocks(state), state.params, strict=True)),
        tuple(prior.free(x) for prior, x in zip(problem.priors, state.weights, strict=True)),
    )


@dataclass(frozen=True, kw_only=True)
class SGDGibbs(Sampler):
    """Fisher-preconditioned stochastic gradient (Baey, Delattre, Kuhn, Leger and Lemler 2023).

    By Fisher's identity, the gradient of the complete log-likelihood at a draw of the labels
    estimates that of the likelihood. The rate rises from 1e-4 to 1, stays there while the steps
    shrink, then decays with power -2/3. Where the authors smooth a score for every cell, the
    information here is each block's smoothed Hessian, so its memory does not grow with the data.

    Parameters
    ----------
    max_iter : int, optional
        This engine's own limit on iterations, in place of the estimator's.
    burn_in, n_draws, n_chains, keep_labels
        The schedule of the chains, as in `Sampler`.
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
        terms = zip(problem.blocks(state), state.params, strict=True)
        information = tuple(blocks.no_curvature(params) for blocks, params in terms)
        optimizer = self.optimizer and self.optimizer.init(_free(problem, state))
        return state.replace(memory=Memory(information, jnp.zeros(()), jnp.zeros(()), optimizer))

    def observe(self, problem: Problem, state: State) -> tuple[tuple[Expansion, ...], tuple]:
        """The complete log-likelihood's derivatives: by block, then in the priors' weights.

        Parameters
        ----------
        problem : Problem
            The model and its data.
        state : State
            The labels and parameters of one start.

        Returns
        -------
        pytree or None
            Derivatives of the complete log-likelihood, or None for no standard errors.
        """
        terms = zip(problem.blocks(state), state.params, strict=True)
        return (
            tuple(b.expand(b.free(params), params, "none") for b, params in terms),
            tuple(prior.score(*own) for prior, own in problem.sets(state)),
        )

    def step(self, problem: Problem, state: State, key: Array) -> State:
        state = problem.pick_labels(state, key)
        advance = self._external if self.optimizer else self._preconditioned
        steps, memory = advance(problem, state, *self.observe(problem, state))
        free, logits = jax.tree.map(jnp.add, _free(problem, state), steps)
        terms = zip(problem.blocks(state), free, state.params, strict=True)
        sets = zip(problem.priors, logits, state.live, strict=True)
        return state.replace(
            params=tuple(blocks.moved(x, old) for blocks, x, old in terms),
            weights=tuple(prior.constrained(x, live) for prior, x, live in sets),
            memory=memory,
        )

    def _preconditioned(
        self, problem: Problem, state: State, parts: tuple, sides: tuple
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
            b.natural_step(part.gradient, info)
            for b, part, info in zip(problem.blocks(state), parts, information, strict=True)
        )
        logits = tuple(
            prior.natural_step(score, *own)
            for (prior, own), score in zip(problem.sets(state), sides, strict=True)
        )
        size = jnp.sqrt(sum((x**2).sum() for x in (*steps, *logits)))
        norm = jnp.where(done == 0, size, memory.norm + _SMOOTHING * (size - memory.norm))
        cooling = (memory.cooled > 0) | ((done > self.preheat) & (norm >= memory.norm))
        scaled = jax.tree.map(lambda x: rate * x, (steps, logits))
        return scaled, Memory(information, norm, memory.cooled + cooling, None)

    def _external(
        self, problem: Problem, state: State, parts: tuple, sides: tuple
    ) -> tuple[Any, Memory]:
        """Hand optax the gradient of the loss per cell, and per label for the proportions."""
        gradients = (
            tuple(
                -b.pooled(part.gradient) / float(len(b.cells.sizes[0]) * len(b.cells.sizes[1]))
                for b, part in zip(problem.blocks(state), parts, strict=True)
            ),
            tuple(-gradient / n for gradient, n in zip(sides, problem.lengths, strict=True)),
        )
        old = state.memory
        steps, optimizer = self.optimizer.update(gradients, old.optimizer, _free(problem, state))
        return steps, Memory(old.information, old.norm, old.cooled, optimizer)
