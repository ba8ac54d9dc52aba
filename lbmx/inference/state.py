"""The state of one start."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from lbmx.data.arrays import pytree
from lbmx.models.family import Params


@pytree
class State:
    """Labels and parameters of one start.

    A *side* is a label set: items with one clustering, such as the rows or a graph's nodes. A
    *part* is a term's cells. `params` and `statistics` have an entry for each part, and the other
    tuples one for each side. `weights` are the label priors' parameters, with the clusters last.
    Clusters that are not `live` are padding: they have no member, and enter no prior, normaliser
    or penalty. Every site has a value for every block, repeated as its scope demands.
    """

    memberships: tuple[Float[Array, "n K"], ...]
    entropy: tuple[Float[Array, " K"], ...]
    weights: tuple[Float[Array, "... K"], ...]
    live: tuple[Bool[Array, " K"], ...]
    params: tuple[Params, ...]
    statistics: tuple[Any, ...]
    projections: tuple[Any, ...]  # a graph's products with its memberships, kept between steps
    iteration: Array
    memory: Any = None  # whatever the engine keeps

    def replace(self, **changes: Any) -> "State":
        return replace(self, **changes)

    @property
    def counts(self) -> tuple[Float[Array, " K"], ...]:
        """The expected size of each cluster."""
        return tuple(memberships.sum(0) for memberships in self.memberships)

    @property
    def log_weights(self) -> tuple[Float[Array, " K"], ...]:
        return tuple(jnp.log(jnp.maximum(weights, 1e-30)) for weights in self.weights)
