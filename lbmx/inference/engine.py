"""What an engine is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from jax import Array

from lbmx.arguments import at_least
from lbmx.inference.problem import Problem
from lbmx.inference.state import State


@dataclass(frozen=True, kw_only=True)
class Engine(ABC):
    """A pure `init` and `step` for one start. The driver does the rest.

    Subclass it as a frozen dataclass: engines that compare equal share their compiled code.

    Parameters
    ----------
    max_iter : int, optional
        This engine's own limit on iterations, in place of the estimator's: for a short run
        in a chain of engines.

    Examples
    --------
    >>> @dataclass(frozen=True, kw_only=True)
    ... class Tempered(Engine):
    ...     temperature: float = 2.0
    ...
    ...     def step(self, problem, state, key):
    ...         return problem.maximise(problem.infer_labels(state, self.temperature))
    >>> Tempered(max_iter=20)
    Tempered(max_iter=20, temperature=2.0)
    """

    max_iter: int | None = None

    name: ClassVar[str] = ""

    def __post_init__(self) -> None:
        if self.max_iter is not None:
            at_least(1, max_iter=self.max_iter)

    def init(self, problem: Problem, state: State) -> State:
        """Take over a state from a start, or from the engine before this one.

        Parameters
        ----------
        problem : Problem
            The model and its data.
        state : State
            The labels and parameters of one start.

        Returns
        -------
        State
            The state from which the first step begins. What the engine keeps goes in its `memory`.
        """
        return state

    @abstractmethod
    def step(self, problem: Problem, state: State, key: Array) -> State:
        """One iteration. `state.iteration` is the number done so far.

        Parameters
        ----------
        problem : Problem
            The model and its data.
        state : State
            The labels and parameters of one start.
        key : PRNG key
            The source of the random draws.

        Returns
        -------
        State
            The next state, with the same shapes. The driver counts the iteration.
        """

    def objective(self, problem: Problem, state: State) -> Array:
        """Terms whose sum ranks the starts, and stops a run when it no longer moves.

        Parameters
        ----------
        problem : Problem
            The model and its data.
        state : State
            The labels and parameters of one start.

        Returns
        -------
        array
            The terms, which the host adds in float64. By default, those of the ELBO.
        """
        return problem.elbo(state)

    def may_stop(self, state: State) -> Any:
        """Whether a run may stop here; a schedule says no until it has run its course.

        Parameters
        ----------
        state : State
            The labels and parameters of one start.

        Returns
        -------
        bool or boolean array
            False keeps the run going, however little its objective moves.
        """
        return True

    def posterior(self, problem: Problem, state: State, key: Array) -> tuple[tuple, tuple] | None:
        """A draw of `params` and `weights` around a final state, if the engine has a posterior.

        Parameters
        ----------
        problem : Problem
            The model and its data.
        state : State
            The labels and parameters of one start.
        key : PRNG key
            The source of the random draws.

        Returns
        -------
        (params, weights) or None
            The draw, shaped as in the state. By default there is none.
        """
        return None


@dataclass(frozen=True, kw_only=True)
class Sampler(Engine):
    """An engine whose iterates are kept, and averaged, after a burn-in.

    Parameters
    ----------
    max_iter : int, optional
        This engine's own limit on iterations, in place of the estimator's.
    burn_in, n_draws : int
        Iterations dropped, then kept, in each chain. A `max_iter` shortens both in proportion. At
        their defaults, posterior chains of a family with no closed forms run up to four times as
        long while they disagree, and are thinned to `n_draws`.
    n_chains : int
        Chains run side by side, from the best start.
    keep_labels : bool
        Whether `draws_` holds every draw's labels too.

    Examples
    --------
    >>> class StochasticEM(Sampler):
    ...     def step(self, problem, state, key):
    ...         return problem.maximise(problem.pick_labels(state, key))
    >>> StochasticEM(n_draws=50).n_chains
    4
    """

    burn_in: int = 50
    n_draws: int = 150
    n_chains: int = 4
    keep_labels: bool = False

    # Whether the draws follow a posterior. If not, they only average to an estimate.
    bayesian: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(0, burn_in=self.burn_in)
        at_least(1, n_draws=self.n_draws, n_chains=self.n_chains)

    def init(self, problem: Problem, state: State) -> State:
        return problem.harden(state)

    def may_stop(self, state: State) -> Any:
        return False

    def observe(self, problem: Problem, state: State) -> Any:
        """What standard errors need of a draw of the labels at the estimate, if there are any.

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
        return None
