"""Variational Bayes with a factor for the parameters too."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from lbmx.inference.engine import Engine
from lbmx.inference.problem import Problem
from lbmx.inference.state import State


@dataclass(frozen=True, kw_only=True)
class MeanField(Engine):
    """Independent factors for labels, proportions and parameters: a lower bound on log p(X).

    Labels follow the *expected* log-densities. A conjugate family has its exact factor; any other
    has a Gaussian one in unconstrained space, whose expectations are taken by cubature.

    Parameters
    ----------
    max_iter : int, optional
        This engine's own limit on iterations, in place of the estimator's.

    Examples
    --------
    >>> MeanField().name
    'mean-field'
    """

    name = "mean-field"

    def init(self, problem: Problem, state: State) -> State:
        return state.replace(memory=problem.factors(state))

    def step(self, problem: Problem, state: State, key: Array) -> State:
        laws = tuple(
            q.distribution(b) for q, b in zip(state.memory, problem.blocks(state), strict=True)
        )
        logs = tuple(prior.expected_log_proba(*own) for prior, own in problem.sets(state))
        state = problem.infer_labels(state, laws=laws, log_weights=logs)
        blocks = problem.blocks(state)
        factors = tuple(q.update(b) for q, b in zip(state.memory, blocks, strict=True))
        return state.replace(
            memory=factors,
            params=tuple(q.centre(b) for q, b in zip(factors, blocks, strict=True)),
            weights=tuple(prior.centre(*own) for prior, own in problem.sets(state)),
        )

    def objective(self, problem: Problem, state: State) -> Array:
        cells = (q.bound(b) for q, b in zip(state.memory, problem.blocks(state), strict=True))
        labels = (prior.evidence(*own)[None] for prior, own in problem.sets(state))
        return jnp.concatenate([*cells, *labels, *state.entropy, *problem.effects_bound(state)])

    def posterior(self, problem: Problem, state: State, key: Array) -> tuple[tuple, tuple]:
        return problem.draw_factors(state, state.memory, key)
