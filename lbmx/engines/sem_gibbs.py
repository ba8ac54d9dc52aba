"""Stochastic EM with a Gibbs sweep."""

from dataclasses import dataclass

from jax import Array

from lbmx.inference.engine import Sampler
from lbmx.inference.problem import Problem
from lbmx.inference.state import State


@dataclass(frozen=True, kw_only=True)
class SEMGibbs(Sampler):
    """Draw the labels, then maximise the complete likelihood (Keribin, Govaert and Celeux 2010).

    The estimate is the mean of the kept iterates; memberships are then sampled at that estimate.

    Parameters
    ----------
    max_iter : int, optional
        This engine's own limit on iterations, in place of the estimator's.
    burn_in, n_draws, n_chains, keep_labels
        The schedule of the chains, as in `Sampler`.

    Examples
    --------
    >>> SEMGibbs(burn_in=20, n_draws=200).name
    'sem-gibbs'
    """

    n_draws: int = 100

    name = "sem-gibbs"

    def step(self, problem: Problem, state: State, key: Array) -> State:
        return problem.maximise(problem.pick_labels(state, key))
