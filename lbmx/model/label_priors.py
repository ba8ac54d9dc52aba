"""The prior on a label set: any that gives logits, with its updates found by differentiation."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float

from lbmx.data.arrays import einsum, pytree
from lbmx.data.compiling import jit
from lbmx.data.graphs import asymmetric_pair, without_loops
from lbmx.data.intake import as_matrix, as_named
from lbmx.data.operators import Operator
from lbmx.data.operators.stacking import Placement

BARRED = -1e30  # the log-probability of a cluster that an item cannot join
SCALE = 5.0
_SHARES = np.array([1, 0.5, 0.2, 0.03, 0])  # of a Newton step
_STEPS_TO_MODE = 8

Weights = Float[Array, "P K"]
Live = Bool[Array, " K"]


class Assessment(NamedTuple):
    """What a label set adds to the criteria."""

    soft: float  # the expected log-probability of the labels
    hard: float  # that of the most probable ones
    evidence: float  # the same, with the weights integrated out
    penalty: float  # BIC's
    exact: bool = True  # whether `evidence` is, or rests on Laplace's approximation


@dataclass_transform(frozen_default=True)
class LabelPrior(ABC):
    """The log-probabilities of each item's label, from a few weights for each cluster.

    A subclass declares its data as array fields, sets `n_weights` and defines `logits`. It then
    runs on every engine: give it to an estimator as `proportions`. The weights are real numbers
    that start at 0. They have a normal prior of deviation 5, which `log_density` may replace, and
    which every engine uses.

    With a field `neighbours`, an undirected graph on the items, labels depend on each other.
    `logits` then takes a second argument, (n, K): each item's neighbours in each cluster, added up
    by the links' weights. It gives an item's logits given all the other labels, and the product of
    those conditional probabilities, the pseudo-likelihood, stands for the labels' probability.

    Attributes
    ----------
    n_weights : int
        The number P of weights that each cluster has.

    Examples
    --------
    >>> import lbmx, numpy as np
    >>> class Drift(lbmx.LabelPrior):
    ...     time: np.ndarray
    ...     n_weights = 2
    ...
    ...     def logits(self, weights):
    ...         return weights[0] + self.time[:, None] * weights[1]
    >>> Drift(np.arange(4.0)).logits(np.ones((2, 3))).shape
    (4, 3)
    """

    def __init_subclass__(cls) -> None:
        pytree(cls)

    @property
    @abstractmethod
    def n_weights(self) -> int: ...

    @abstractmethod
    def logits(self, weights: Weights) -> Float[Array, "n K"]:
        """Each item's log-probability of each cluster, up to a constant for the item.

        Parameters
        ----------
        weights : (P, K) array
            Column k of the result must depend on column k of the weights alone.

        Returns
        -------
        (n, K) array
            The logits. lbmx normalises each row.
        """

    def log_density(self, weights: Weights) -> Float[Array, " K"]:
        """The normalised log prior density of each cluster's weights.

        Parameters
        ----------
        weights : (P, K) array
            The weights, with a column for each cluster.

        Returns
        -------
        (K,) array
            A log-density for each cluster.
        """
        return jax.scipy.stats.norm.logpdf(weights, 0, SCALE).sum(0)


@pytree
class Differentiated:
    """The updates of a `LabelPrior`. `Proportions` has the same methods, in closed form."""

    prior: LabelPrior

    linked: ClassVar[bool] = False

    def logits(self, memberships: Array, weights: Weights) -> Array:
        return self.prior.logits(weights)

    def first(self, live: Live) -> Weights:
        return jnp.zeros((self.prior.n_weights, len(live)))

    def log_proba(self, memberships: Array, weights: Weights, live: Live) -> Array:
        return jax.nn.log_softmax(jnp.where(live, self.logits(memberships, weights), BARRED))

    def bound(self, memberships: Array, weights: Weights, live: Live) -> Array:
        """The labels' terms of the ELBO, less the penalty that keeps the weights finite."""
        logs = jnp.where(live, self.log_proba(memberships, weights, live), 0)
        penalty = self.prior.log_density(weights) - self.prior.log_density(0 * weights)
        return (memberships * logs).sum(0) + penalty * live

    def log_prior(self, weights: Weights, live: Live) -> Array:
        return jnp.zeros(len(live))  # `bound` has it

    def score(self, memberships: Array, weights: Weights, live: Live) -> Weights:
        return jax.grad(lambda x: self.bound(memberships, x, live).sum())(weights)

    def information(self, memberships: Array, weights: Weights, live: Live) -> Array:
        """The negative Hessian of `bound`, in the flattened weights."""
        _, along = jax.linearize(lambda x: self.score(memberships, x, live), weights)
        basis = jnp.eye(weights.size).reshape(-1, *weights.shape)
        hessian = lax.map(along, basis, batch_size=weights.shape[1]).reshape(weights.size, -1)
        return jnp.diag(jnp.tile(~live, len(weights)) * 1.0) - hessian

    def _newton(self, memberships: Array, weights: Weights, live: Live) -> tuple[Array, ...]:
        """The Newton step, and the curvature's eigenvalues, made positive, and eigenvectors."""
        values, vectors = jnp.linalg.eigh(self.information(memberships, weights, live))
        values = jnp.maximum(jnp.abs(values), 1e-6 * jnp.abs(values).max() + 1e-4)
        along = einsum("ij,i->j", vectors, self.score(memberships, weights, live).ravel())
        return einsum("ij,j->i", vectors, along / values).reshape(weights.shape), values, vectors

    def maximise(
        self, memberships: Array, weights: Weights, live: Live, prior: bool, steps: int = 1
    ) -> Weights:
        def climb(_: Array, weights: Weights) -> Weights:
            trials = weights + _SHARES[:, None, None] * self._newton(memberships, weights, live)[0]
            heights = lax.map(lambda x: self.bound(memberships, x, live).sum(), trials)
            return trials[jnp.nan_to_num(heights, nan=-jnp.inf).argmax()]

        return lax.fori_loop(0, min(steps, _STEPS_TO_MODE), climb, weights)

    def draw(self, key: Array, memberships: Array, weights: Weights, live: Live) -> Weights:
        """A Metropolis move around a random share of the Newton step."""
        first, second = jax.random.split(key)
        uniform, noise = jax.random.uniform(first, (3,)), jax.random.normal(second, (weights.size,))
        share = jnp.where(uniform[0] < 0.7, 1, 0.02 ** uniform[1])

        def visit(point: Weights, _: None) -> tuple[Weights, tuple]:
            step, values, vectors = self._newton(memberships, point, live)
            roots, centre = jnp.sqrt(values / (share * (2 - share))), point + share * step
            proposal = centre + einsum("ij,j->i", vectors, noise / roots).reshape(point.shape)
            height = self.bound(memberships, point, live).sum()
            return proposal, (point, height, centre, roots, vectors)

        points, heights, centres, roots, vectors = lax.scan(visit, weights, length=2)[1]
        white = einsum("sij,si->sj", vectors, (points[::-1] - centres).reshape(2, -1)) * roots
        there, back = (jnp.log(roots) - white**2 / 2).sum(1)
        accepted = jnp.log(uniform[2]) < heights[1] - heights[0] + back - there
        return jnp.where(accepted, points[1], weights)

    def scatter(self, key: Array, memberships: Array, weights: Weights, live: Live) -> Weights:
        """An independent draw from the posterior: here, from Laplace's approximation to it."""
        _, values, vectors = self._newton(memberships, weights, live)
        noise = jax.random.normal(key, (weights.size,)) / jnp.sqrt(values)
        return weights + einsum("ij,j->i", vectors, noise).reshape(weights.shape)

    def expected_log_proba(self, memberships: Array, weights: Weights, live: Live) -> Array:
        """Under that approximation, up to a constant for each item if the logits are linear."""
        return self.log_proba(memberships, weights, live)

    def centre(self, memberships: Array, weights: Weights, live: Live) -> Weights:
        return self.maximise(memberships, weights, live, True)

    def evidence(self, memberships: Array, weights: Weights, live: Live) -> Array:
        """log p(labels) by Laplace's approximation, with `weights` at their mode."""
        values = self._newton(memberships, weights, live)[1]
        volume = len(weights) * live.sum() * math.log(2 * math.pi) - jnp.log(values).sum()
        height = self.bound(memberships, weights, live) + self.prior.log_density(0 * weights) * live
        return height.sum() + volume / 2

    def free(self, weights: Any) -> Any:
        return weights

    def moving(self, weights: Any) -> np.ndarray:
        return np.arange(weights.size)

    def constrained(self, free: Any, live: Any) -> Any:
        return free

    def natural_step(self, score: Array, memberships: Array, weights: Weights, live: Live) -> Array:
        return jnp.clip(self._newton(memberships, weights, live)[0], -1, 1)

    def taken(self, weights: Any, order: np.ndarray) -> Any:
        return weights[..., order]

    def restricted(self, weights: np.ndarray) -> np.ndarray:
        """The weights once some clusters have been dropped."""
        return weights

    def assess(self, soft: np.ndarray, hard: np.ndarray, weights: Any, size: int) -> Assessment:
        logs, evidence = _assess(self, hard, weights, np.arange(hard.shape[1]) < size)
        totals = (
            float((x[:, :size] * np.asarray(logs, float)[:, :size]).sum()) for x in (soft, hard)
        )
        penalty = (size - 1) * len(weights) * math.log(len(hard)) / 2
        return Assessment(next(totals), next(totals), float(evidence), penalty, False)


@pytree
class Field(Differentiated):
    """A `LabelPrior` with `neighbours`. No two items of one of the `colours` are neighbours."""

    graph: Operator
    colours: Any

    linked: ClassVar[bool] = True

    def logits(self, memberships: Array, weights: Weights) -> Array:
        around = self.graph.product(0, memberships.astype(float))[:, 0]
        return self.prior.logits(weights, around)  # type: ignore[call-arg]

    def conditional(self, memberships: Array, weights: Weights, live: Live) -> Array:
        return self.log_proba(memberships, weights, live)


def with_updates(prior: LabelPrior, length: int, items: str) -> Differentiated:
    """A user's prior on `length` items, checked."""
    found, name = Differentiated(prior), type(prior).__name__
    if hasattr(prior, "neighbours"):
        graph = as_matrix(as_named(prior.neighbours).data).to_sparse()
        if graph.shape != (length, length) or asymmetric_pair(graph):
            raise ValueError(
                f"The `neighbours` of {name} must be a symmetric {length} x {length} matrix, or an "
                f"undirected graph, on the {items}; got shape {graph.shape}."
            )
        if not np.isfinite(graph.stored).all():
            raise ValueError(f"The `neighbours` of {name} must have finite weights.")
        graph = without_loops(graph)[0]
        links, colours = graph.holding(np.nan_to_num(graph.stored)).values, np.full(length, -1)
        for item, near in enumerate(np.split(links.indices, links.indptr[1:-1])):
            colours[item] = min(set(range(len(near) + 1)).difference(colours[near].tolist()))
        operator = Placement(True).sparse(graph, [links])
        found = Field(replace(prior, neighbours=None), operator, colours)  # type: ignore[type-var]
    inputs = np.zeros((length, 2)), np.zeros((prior.n_weights, 2))
    if (shape := jax.eval_shape(type(found).logits, found, *inputs).shape) != (length, 2):
        raise ValueError(
            f"For 2 clusters of {length} {items}, the `logits` of {name} must have the shape "
            f"{length, 2}; got {shape}."
        )
    return found


@jit()
def _assess(prior: Differentiated, hard: Array, weights: Weights, live: Live) -> tuple:
    mode = prior.maximise(hard, weights, live, True, _STEPS_TO_MODE)
    return prior.log_proba(hard, weights, live), prior.evidence(hard, mode, live)


class Logit(LabelPrior):
    """Multinomial logistic regression of the labels on a design that has a column of ones."""

    design: Float[Array | np.ndarray, "n P"]

    @property
    def n_weights(self) -> int:
        return self.design.shape[1]

    def logits(self, weights: Weights) -> Array:
        return einsum("np,pk->nk", self.design, weights)
