"""The Gibbs sampler."""

from dataclasses import dataclass

import jax
from jax import Array

from lbmx.inference.engine import Sampler
from lbmx.inference.problem import Problem
from lbmx.inference.state import State


@dataclass(frozen=True, kw_only=True)
class Gibbs(Sampler):
    """Draw the labels, then the parameters, each given the other: the full posterior.

    Parameters
    ----------
    max_iter : int, optional
        This engine's own limit on iterations, in place of the estimator's.
    burn_in, n_draws, n_chains, keep_labels
        The schedule of the chains, as in `Sampler`.

    Examples
    --------
    >>> Gibbs(n_draws=1000, n_chains=2).name
    'gibbs'
    """

    name = "gibbs"
    bayesian = True

    def step(self, problem: Problem, state: State, key: Array) -> State:
        first, second = jax.random.split(key)
        return problem.draw_parameters(problem.pick_labels(state, first), second)
