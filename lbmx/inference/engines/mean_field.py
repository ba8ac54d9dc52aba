"""Variational Bayes with a factor for the parameters too."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import digamma

from lbmx.inference.engines.base import Engine
from lbmx.inference.factors import draw_all, factor
from lbmx.inference.problem import Problem, label_evidence
from lbmx.inference.state import State


@dataclass(frozen=True, kw_only=True)
class MeanField(Engine):
    """Independent factors for labels, proportions and parameters: a lower bound on log p(X).

    Labels follow the *expected* log-densities. A conjugate family has its exact factor; any other
    has a Gaussian one in unconstrained space, whose expectations are taken by cubature.

    Examples
    --------
    >>> MeanField().name
    'mean-field'
    """

    name = "mean-field"

    def init(self, problem: Problem, state: State) -> State:
        return state.replace(memory=tuple(map(factor, problem.blocks(state), state.params)))

    def step(self, problem: Problem, state: State, key: Array) -> State:
        laws = tuple(
            q.distribution(b) for q, b in zip(state.memory, problem.blocks(state), strict=True)
        )
        # The digamma of the total is the same in every cluster, and so drops out.
        logs = tuple(digamma(counts + problem.concentration) for counts in state.counts)
        state = problem.infer_labels(state, laws=laws, log_weights=None if problem.equal else logs)
        blocks = problem.blocks(state)
        factors = tuple(q.update(b) for q, b in zip(state.memory, blocks, strict=True))
        return state.replace(
            memory=factors,
            params=tuple(q.centre(b) for q, b in zip(factors, blocks, strict=True)),
            weights=problem.proportions((m + problem.concentration for m in state.counts), state),
        )

    def objective(self, problem: Problem, state: State) -> Array:
        cells = (q.bound(b) for q, b in zip(state.memory, problem.blocks(state), strict=True))
        labels = (
            label_evidence(counts, live, problem.concentration, problem.equal)[None]
            for counts, live in zip(state.counts, state.live, strict=True)
        )
        return jnp.concatenate([*cells, *labels, *state.entropy])

    def posterior(self, problem: Problem, state: State, key: Array) -> tuple[tuple, tuple]:
        return draw_all(problem, state, state.memory, key)
