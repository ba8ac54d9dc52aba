"""V-Bayes: variational EM for the posterior mode."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from lbmx.inference.engine import Engine
from lbmx.inference.problem import Problem
from lbmx.inference.state import State


@dataclass(frozen=True, kw_only=True)
class VBayes(Engine):
    """VEM with posterior modes in the M step (Keribin, Brault, Celeux and Govaert 2015).

    The ELBO plus the log prior never falls. A concentration above 1 keeps clusters from emptying.

    Parameters
    ----------
    max_iter : int, optional
        This engine's own limit on iterations, in place of the estimator's.

    Examples
    --------
    >>> VBayes().name
    'v-bayes'
    """

    name = "v-bayes"

    def step(self, problem: Problem, state: State, key: Array) -> State:
        return problem.maximise(problem.infer_labels(state), prior=True)

    def objective(self, problem: Problem, state: State) -> Array:
        return jnp.concatenate([problem.elbo(state), problem.log_prior(state)])

    def posterior(self, problem: Problem, state: State, key: Array) -> tuple[tuple, tuple]:
        return problem.draw_factors(state, problem.factors(state), key)
