"""The collapsed Gibbs sampler."""

from dataclasses import dataclass

import jax
from jax import Array

from lbmx.arguments import at_least
from lbmx.inference import collapsed, labels
from lbmx.inference.engine import Sampler
from lbmx.inference.problem import Problem
from lbmx.inference.state import State


class NotConjugateError(ValueError):
    """The parameters of this model do not integrate out."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The engine 'collapsed-gibbs' integrates the parameters out, which it cannot do with "
            f"{cause}: use engine='gibbs'."
        )


@dataclass(frozen=True, kw_only=True)
class CollapsedGibbs(Sampler):
    """Draw each label in turn, with the parameters integrated out (Wyse and Friel 2012).

    It needs conjugate families and plain proportions, and works in float64. Where `n_clusters`
    leaves the numbers of clusters free, it first samples them too, with splits and merges, and
    gives `size_posterior_`. It then samples the labels and the parameters at the most probable
    numbers. No cluster is ever empty.

    Parameters
    ----------
    max_iter : int, optional
        This engine's own limit on iterations, in place of the estimator's.
    burn_in, n_draws, n_chains, keep_labels
        The schedule of the chains, as in `Sampler`.
    n_sweeps : int
        The most iterations that a chain keeps while the numbers are free. The chains stop sooner
        once every probability in `size_posterior_` has a standard error under 0.01.

    Examples
    --------
    >>> CollapsedGibbs(n_sweeps=10_000).name
    'collapsed-gibbs'
    """

    n_sweeps: int = 2000

    name = "collapsed-gibbs"
    bayesian = True

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(1, n_sweeps=self.n_sweeps)

    def step(self, problem: Problem, state: State, key: Array) -> State:
        keys = jax.random.split(key, 2 + len(state.live))
        if any(state.effects):
            state = labels.sweep(problem, state, problem.laws(state), None, None, key=keys[-2])
        for side, live in enumerate(state.live):
            state = collapsed.reassign(problem, state, side, live.sum(), keys[side])
        return problem.draw_parameters(state, keys[-1])
