"""Classification EM."""

from dataclasses import dataclass

from jax import Array

from lbmx.inference.engine import Engine
from lbmx.inference.problem import Problem
from lbmx.inference.state import State


@dataclass(frozen=True, kw_only=True)
class CEM(Engine):
    """Classification EM: hard labels, and a complete log-likelihood that never falls.

    Parameters
    ----------
    max_iter : int, optional
        This engine's own limit on iterations, in place of the estimator's.

    Examples
    --------
    >>> CEM().name
    'cem'
    """

    name = "cem"

    def init(self, problem: Problem, state: State) -> State:
        return problem.harden(state)

    def step(self, problem: Problem, state: State, key: Array) -> State:
        return problem.maximise(problem.pick_labels(state))
