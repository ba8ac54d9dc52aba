"""The state of one start."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from lbmx.data.arrays import pytree
from lbmx.families.family import Params


@pytree
class State:
    """The labels and parameters of one start, which an engine's methods receive and return.

    A *side* is a label set, and a *part* is a term's cells. Clusters that are not `live` are
    padding: they have no member, and enter no prior, normaliser or penalty.

    Attributes
    ----------
    memberships : tuple of (n, K) arrays
        For each label set, such as the rows or a graph's nodes, each item's probability of each
        cluster.
    entropy : tuple of (K,) arrays
        For each label set, the entropy of its memberships, by cluster.
    weights : tuple of arrays
        The parameters of each set's label prior, with the clusters last. By default, the
        proportions.
    live : tuple of (K,) boolean arrays
        For each label set, the clusters that are in use.
    params : tuple of dicts
        For each term, every site's value in every block, repeated as its scope demands.
    effects : tuple
        For each term, the posterior of its rows' and columns' random effects, or None.
    statistics, projections : tuple
        What `Problem` derives from the memberships. Change those only through its methods.
    iteration : int array
        The number of steps made so far.
    memory : pytree
        Whatever the engine keeps between steps.
    tallies : tuple
        For each label set that follows a chain, its expected first labels and transitions.

    Examples
    --------
    >>> import lbmx, numpy as np
    >>> class Patient(lbmx.engines.VEM):
    ...     def may_stop(self, state):
    ...         return state.iteration >= 20
    >>> X = np.kron(np.eye(2), np.ones((6, 4)))
    >>> lbmx.LatentBlockModel(2, engine=Patient(), init="kmeans").fit(X).n_iter_ >= 20
    True
    """

    memberships: tuple[Float[Array, "n K"], ...]
    entropy: tuple[Float[Array, " K"], ...]
    weights: tuple[Float[Array, "... K"], ...]
    live: tuple[Bool[Array, " K"], ...]
    params: tuple[Params, ...]
    statistics: tuple[Any, ...]
    projections: tuple[Any, ...]  # a graph's products with its memberships, kept between steps
    iteration: Array
    effects: tuple[Any, ...]
    memory: Any = None  # whatever the engine keeps
    tallies: tuple[Any, ...] = ()

    def replace(self, **changes: Any) -> "State":
        """Copy the state, with some fields changed.

        Parameters
        ----------
        **changes
            The new value of each of those fields.

        Returns
        -------
        State
            The copy.
        """
        return replace(self, **changes)

    @property
    def counts(self) -> tuple[Float[Array, " K"], ...]:
        """The expected size of each cluster."""
        return tuple(memberships.sum(0) for memberships in self.memberships)

    @property
    def log_weights(self) -> tuple[Float[Array, " K"], ...]:
        return tuple(jnp.log(jnp.maximum(weights, 1e-30)) for weights in self.weights)
