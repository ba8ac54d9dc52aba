"""Variational EM."""

from dataclasses import dataclass

from jax import Array

from lbmx.inference.engine import Engine
from lbmx.inference.problem import Problem
from lbmx.inference.state import State


@dataclass(frozen=True, kw_only=True)
class VEM(Engine):
    """Variational EM (Govaert and Nadif 2008): the ELBO never falls.

    Parameters
    ----------
    max_iter : int, optional
        This engine's own limit on iterations, in place of the estimator's.

    Examples
    --------
    >>> VEM(max_iter=10).name
    'vem'
    """

    name = "vem"
    eager = True  # its steps run on NumPy's arrays too

    def step(self, problem: Problem, state: State, key: Array) -> State:
        return problem.maximise(problem.infer_labels(state))
