"""Random effects: a normal prior for each row's or column's own values, with a learnt spread.

An item has p values: its level, then any factors. Given the other axis and the item's cluster, the
posterior of those values is taken to be normal, so that a label's score has them integrated out.
Every formula but the sampler's runs on NumPy arrays and on JAX's.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from lbmx.data.arrays import by_item, libraries, pytree, static
from lbmx.data.draws import gamma
from lbmx.families.family import Family, Params
from lbmx.model.effects.distributions import moved

ABSENT = 1e-12  # the variance of a value that the model does not have
# A sampler's prior on a variance is inverse gamma, and weak enough to let the spread vanish.
SHAPE, RATE = 0.5, 1e-4
_LEAST = 1e-3  # of an item's own sampling variance: a spread below that changes nothing
_LEAPS = 3


@pytree
class Posterior:
    """The effects on one axis, for each cluster that an item may be in.

    An effect is its item's anchor plus `mean`, and its prior has the `centre` of the cluster. A
    centre is the cluster's level, which is added to the blocks' parameters once the fit has ended.
    What is the same in all the clusters has a last axis of length 1.
    """

    mean: Float[Array, "n p K"]
    covariance: Float[Array, "n p p K"]
    centre: Float[Array, "p K"]
    variance: Float[Array, " p"]
    precision: Float[Array, "n p"]  # what the item's cells say
    entropy: Any = None  # (n, K), less p log(2 pi) / 2. A draw has none
    moments: Any = None  # (n, R, K): functions of the effects that are too costly to repeat


class Estimate(NamedTuple):
    """The effects on one axis once a fit has ended, less their anchors."""

    mean: Float[Array, "n p"]
    covariance: Float[Array, "n p p"]
    variance: Float[Array, " p"]
    precision: Float[Array, "n p"]


class Expansion(NamedTuple):
    """Each item's expected log-likelihood in each cluster, to second order in its effects."""

    value: Float[Array, "n K"]
    gradient: Float[Array, "n p K"]
    curvature: Float[Array, "n p p K"]


@pytree
class Side:
    """What is given of one axis."""

    anchors: Float[Array, "n p"]  # the effects that the plain cells already have, about 0
    start: Float[Array, "n p"]
    totals: Float[Array, " n"]  # under a canonical link, what multiplies the level
    variance: Float[Array, " p"]  # where it begins
    learnt: tuple[bool, ...] = static()  # whether each variance is
    random: bool = static()  # or else the effects stay as they start
    centred: bool = static()  # whether each cluster has a level of its own


def invert(matrix: Any, least: Any) -> tuple[Any, Any]:
    """The inverse and the log-determinant of (n, p, p, K) matrices, with pivots of `least` or more.

    Gauss-Jordan elimination on whole arrays is far quicker than a library's loop over them.
    """
    xp, _ = libraries(matrix)
    logs, unit = 0, xp.eye(matrix.shape[1], dtype=matrix.dtype)[..., None]
    for r in range(matrix.shape[1]):
        pivot = xp.maximum(matrix[:, r, r], least[r])
        logs, row = logs + xp.log(pivot), matrix[:, r] * (1 - unit[r]) + unit[r]
        column = matrix[:, :, r] * (1 - unit[r]) - unit[r]
        kept = matrix * (1 - unit[r][:, None]) * (1 - unit[r])
        matrix = kept - column[:, :, None] * (row / pivot[:, None])[:, None]
    return matrix, logs


def diagonal(matrix: Any) -> Any:
    return matrix.diagonal(0, 1, 2).swapaxes(1, 2)


@pytree
class EffectCells:
    """Plain cells with random effects, and the methods of those cells.

    A subclass gives `moments`, `project`, `expand` and `statistics`. `effects` belong to one
    start, and are filled in from its state.
    """

    base: Any
    sides: tuple[Side, Side]
    effects: Any  # a `Posterior` for each axis
    symmetric: bool = static()

    apart: ClassVar[bool] = True  # whether an item has its effects apart for each cluster
    one_covariance: ClassVar[bool] = False  # whether they have one covariance all the same
    quadratic: ClassVar[bool] = False  # whether one Newton step is exact
    reach: ClassVar[float] = math.inf  # a larger effect counts as this one

    @property
    def family(self) -> Family:
        return self.base.family

    @property
    def sizes(self) -> tuple[Array, Array]:
        return self.base.sizes

    @property
    def operator(self) -> Any:
        return self.base.operator

    @property
    def blocks(self) -> str:
        return getattr(self.base, "blocks", "free")

    def moments(self, mean: Array, covariance: Array) -> Any:
        return None

    def level(self, mean: Array, covariance: Array) -> Float[Array, "n K"]:
        return mean[:, 0]

    def project(self, axis: int, other: Array) -> Any:
        raise NotImplementedError

    def expand(self, axis: int, projection: Any, distribution: Any) -> Expansion:
        raise NotImplementedError

    def distribution(self, params: Params) -> Any:
        return self.base.distribution(params)

    def average_distribution(self, nodes: Params, weights: Array) -> Any:
        return self.base.average_distribution(nodes, weights)

    def scores(self, axis: int, projection: Any, distribution: Any) -> Float[Array, "n K"]:
        return self.expand(axis, projection, distribution).value + self.gain(axis)

    def gain(self, axis: int, items: Any = slice(None)) -> Float[Array, "n K"]:
        """The part of some items' scores that no block holds."""
        side, own = self.sides[axis], self.effects[axis]
        mean, covariance, xp = own.mean[items], own.covariance[items], libraries(own.mean)[0]
        offsets = side.anchors[items][..., None] + mean - own.centre
        spread = (offsets**2 + diagonal(covariance)) / own.variance[:, None]
        gain = own.entropy[items] - (spread.sum(1) + xp.log(own.variance).sum()) / 2
        return gain * side.random + side.totals[items][:, None] * self.level(mean, covariance)

    def holding(self, axis: int, own: Posterior, entropy: Any = 0.0) -> Self:
        """With other effects on an axis, and what follows from them."""
        entropy = entropy + 0 * own.covariance[:, 0, 0]
        own = replace(own, entropy=entropy, moments=self.moments(own.mean, own.covariance))
        both = (own, self.effects[1]) if axis == 0 else (self.effects[0], own)
        return replace(self, effects=(own, own) if self.symmetric else both)

    def bound(self, memberships: tuple[Array, Array]) -> list[Array]:
        """What the effects add to the ELBO, by cluster."""
        axes = range(2 - self.symmetric)
        return [(memberships[axis] * self.gain(axis)).sum(0) for axis in axes]

    def _repeated(self, mean: Array, covariance: Array, size: int) -> tuple[Array, Array]:
        """One posterior for each item, in each of so many clusters."""
        size = size if self.apart else 1
        count = 1 if self.one_covariance else size
        mean, covariance = mean[..., None].repeat(size, -1), covariance[..., None].repeat(count, -1)
        return by_item(mean), by_item(covariance)

    def first(self, memberships: tuple[Array, Array]) -> Self:
        """The effects where they start, with each cluster's level set apart."""
        cells = replace(self, effects=(None, None))
        for axis, side in enumerate(self.sides[: 2 - self.symmetric]):
            shares, xp = memberships[axis], libraries(memberships[axis])[0]
            (n, p), level = side.start.shape, xp.arange(side.start.shape[1]) == 0
            values = side.anchors + side.start
            centre = (values.T @ shares / (shares.sum(0) + 1e-10)) * level[:, None] * side.random
            levels, mean = shares @ centre.T, side.start
            variance = side.variance + xp.asarray(side.learnt) * ((values - levels) ** 2).mean(0)
            if not self.apart and side.centred:  # the blocks take the levels at once
                mean = mean - levels
            centre = centre * (self.apart and side.centred)
            mean, none = self._repeated(mean, xp.zeros((n, p, p), mean.dtype), shares.shape[1])
            cells = cells.holding(axis, Posterior(mean, none, centre, variance, 0 * side.start))
        return cells

    def folded(self, params: Params, memberships: tuple[Array, Array]) -> tuple[Params, tuple]:
        """The parameters with the clusters' levels, and each item's effects in its own cluster."""
        found, xp = [], libraries(memberships[0])[0]
        for own, shares in zip(self.effects, memberships, strict=True):
            marks = xp.arange(shares.shape[1]) == shares.argmax(1)[:, None]
            mean = ((own.mean - own.centre) * marks[:, None]).sum(-1)
            covariance = (own.covariance * marks[:, None, None]).sum(-1)
            found.append(Estimate(mean, covariance, own.variance, own.precision))
        if any(side.centred for side in self.sides):
            rows, columns = (own.centre[0] for own in self.effects)
            params = moved(self.family, params, rows[:, None] + columns)
        return params, tuple(found)

    def given(self, estimates: tuple[Estimate, ...], sizes: tuple[int, int] = (1, 1)) -> Self:
        """With effects that `folded` gave, which are the same in all these clusters."""
        cells, xp = replace(self, effects=(None, None)), libraries(estimates[0].mean)[0]
        for axis, own in enumerate(estimates[: 2 - self.symmetric]):
            mean, covariance = self._repeated(own.mean, own.covariance, sizes[axis])
            centre = xp.zeros((mean.shape[1], sizes[axis]), mean.dtype)
            entropy = self._entropy(covariance, invert(covariance, 1e-18 * own.variance)[1], own)
            posterior = Posterior(mean, covariance, centre, own.variance, own.precision)
            cells = cells.holding(axis, posterior, entropy)
        return cells

    def _entropy(self, covariance: Array, logs: Array, prior: Any) -> Array:
        """Where cells are read at the effects' means, this holds what the effects' doubt costs."""
        if self.apart:
            return (len(prior.variance) + logs) / 2
        return ((diagonal(covariance) / prior.variance[:, None]).sum(1) + logs) / 2

    def _prior(self, axis: int, shares: Array) -> Posterior:
        """The centres that fit the effects best, and MacKay's step for the variances."""
        side, own, xp = self.sides[axis], self.effects[axis], libraries(shares)[0]
        values, counts = side.anchors[..., None] + own.mean, shares.sum(0) + 1e-10
        centre = own.centre
        if side.centred:
            level = (values[:, 0] * shares).sum(0) / counts
            centre = xp.concatenate([level[None], centre[1:]])
        squares, doubt = (
            xp.ones(len(x), x.dtype) @ (x * shares[:, None]).sum(2)
            for x in ((values - centre) ** 2, diagonal(own.covariance))
        )
        resolved = xp.maximum(shares.sum() - doubt / own.variance, _LEAST)
        least = _LEAST / (own.precision.mean(0) + 1 / own.variance.clip(1))
        variance = xp.maximum(squares / resolved, least)
        learnt = xp.asarray(side.learnt) & (doubt > 0)
        return replace(own, centre=centre, variance=xp.where(learnt, variance, own.variance))

    def _expansion(self, axis: int, projection: Any, distribution: Any, shares: Array) -> Expansion:
        """That of `expand`, with the gradient of the log-posterior."""
        side, own = self.sides[axis], self.effects[axis]
        value, gradient, curvature = self.expand(axis, projection, distribution)
        level = libraries(value)[0].eye(len(own.variance), 1, dtype=value.dtype)
        pull = (side.anchors[..., None] + own.mean - own.centre) / own.variance[:, None]
        gradient = gradient - pull + side.totals[:, None, None] * level
        if not self.apart:
            gradient = (gradient * shares[:, None]).sum(-1, keepdims=True)
            curvature = (curvature * shares[:, None, None]).sum(-1, keepdims=True)
        return Expansion(value, gradient, curvature)

    def updated(self, axis: int, projection: Any, distribution: Any, shares: Array) -> Self:
        """A step for the prior of an axis's effects, and a Newton step for their posterior."""
        if not self.sides[axis].random:
            return self
        own, xp = self._prior(axis, shares), libraries(shares)[0]
        cells = replace(
            self, effects=(own, self.effects[1]) if axis == 0 else (self.effects[0], own)
        )
        _, gradient, curvature = cells._expansion(axis, projection, distribution, shares)
        prior = 1 / own.variance
        bend = curvature + xp.diag(prior)[..., None]
        if self.one_covariance:  # each has one value, whose step needs no inverse
            step = gradient / xp.maximum(bend[:, 0], prior[:, None])
            bend = (bend * shares[:, None, None]).sum(-1, keepdims=True)
        covariance, logs = invert(bend, prior)
        step = step if self.one_covariance else (covariance * gradient[:, None]).sum(2)
        if not self.quadratic:  # exact for a size under a flat prior, and cautious elsewhere
            unit = xp.sqrt(own.variance.clip(1))[:, None]
            step = unit * xp.log((unit + step.clip(0)) / (unit + (-step).clip(0)))
        # Both ends of each link move at once.
        step = step / 2 if self.symmetric else step
        precision = xp.maximum((diagonal(curvature) * shares[:, None]).sum(-1), 0)
        mean = (own.mean + step).clip(-self.reach, self.reach)
        own = replace(own, mean=mean, covariance=covariance, precision=precision)
        return self.holding(axis, own, self._entropy(covariance, -logs, own))

    def at(self, axis: int, mean: Float[Array, "n p"], shares: Array) -> Self:
        """With exact effects. In another cluster, an item would lie as far from the centre."""
        own = self.effects[axis]
        moved = own.centre - (shares @ own.centre.T)[..., None] if self.apart else 0
        mean = jnp.broadcast_to(mean[..., None] + moved, own.mean.shape)
        return self.holding(axis, replace(own, mean=mean, covariance=0 * own.covariance))

    def drawn(self, axis: int, key: Array, project: Callable, law: Any, shares: Array) -> Self:
        """A Hamiltonian move of an axis's effects, then a draw of their prior.

        `project(cells)` is the projection. Each item's move is accepted on its own, but in an
        undirected graph, where the effects depend on each other.
        """
        side, own = self.sides[axis], self.effects[axis]
        if not side.random:
            return self
        keys = jax.random.split(key, 5)
        scale, (n, p) = (own.precision + 1 / own.variance) ** -0.5, own.precision.shape
        leaps = math.ceil(_LEAPS * n**0.25) if self.symmetric else _LEAPS
        step = jax.random.uniform(keys[0], minval=0.5, maxval=1.5) * math.pi / 2 / leaps

        def visit(point: Array) -> tuple[Array, Array]:
            cells = self.at(axis, point, shares)
            value, gradient, _ = cells._expansion(axis, project(cells), law, shares)
            height = value / (1 + self.symmetric) + cells.gain(axis)
            gradient = (gradient * shares[:, None]).sum(-1) if self.apart else gradient[..., 0]
            return (height * shares).sum(1), gradient * scale

        def leap(carry: tuple, number: Array) -> tuple[tuple, Array]:
            point, momentum = carry
            height, force = visit(point)
            momentum += step * force * jnp.where(number % leaps == 0, 0.5, 1)
            return (point + step * scale * momentum * (number < leaps), momentum), height

        old, push = (own.mean * shares[:, None]).sum(-1), jax.random.normal(keys[1], (n, p))
        (new, momentum), heights = lax.scan(leap, (old, push), jnp.arange(leaps + 1))
        ratio = heights[-1] - heights[0] + (push**2 - momentum**2).sum(1) / 2
        ratio = ratio.sum(keepdims=True) if self.symmetric else ratio
        accepted = jnp.log(jax.random.uniform(keys[2], ratio.shape)) < ratio
        mean = jnp.where(accepted[:, None], new, old)

        values, centre = side.anchors + mean, own.centre
        if side.centred:
            wide = 4 * (1 + (side.anchors + side.start)[:, 0].var())  # the centres' own variance
            weight = shares.sum(0) / own.variance[0] + 1 / wide
            noise = jax.random.normal(keys[3], weight.shape) * jnp.sqrt(weight)
            centre = centre.at[0].set((values[:, 0] @ shares / own.variance[0] + noise) / weight)
        squares = ((values - shares @ centre.T) ** 2).sum(0)
        variance = (RATE + squares / 2) / gamma(keys[4], jnp.full(p, SHAPE + n / 2))
        variance = jnp.where(jnp.asarray(side.learnt), variance, own.variance)
        own = replace(own, centre=centre, variance=variance)
        return self.holding(axis, own).at(axis, mean, shares)
