"""Random effects on Poisson, Gaussian and Bernoulli cells, at the cost of a few products.

A cell's expected log-density is linear in a few moments of its row's effects, and in those of its
column's. So the memberships are multiplied by the moments before they meet the cells.
"""

from dataclasses import replace
from functools import cache
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from scipy import special

from lbmx.data.arrays import by_item, libraries, outer, pytree
from lbmx.data.operators import multiply
from lbmx.families.family import Family, Params
from lbmx.model.cells.products import Projection, without_nan
from lbmx.model.effects.distributions import with_effects
from lbmx.model.effects.random import EffectCells, Expansion
from lbmx.model.solvers.updates import NumericalBlocks, work

# log(1 + exp(u)) has poles at u = +-i pi, so over this reach a polynomial through this many of
# Chebyshev's nodes is exact in float32. A larger effect on the log-odds counts as the reach.
_REACH, _NODES = 6.0, 24
_LAPLACE_STEPS = 8
_ANGLES = (np.arange(_NODES) + 0.5) * np.pi / _NODES
_GRID = _REACH * np.cos(_ANGLES)
_TO_NODES = np.cos(np.outer(_ANGLES, np.arange(_NODES))) * np.r_[1, [2] * (_NODES - 1)] / _NODES
_TO_NODES = np.r_[np.eye(1, _NODES), _TO_NODES]  # the first moment is 1


def _along(values: Any, table: Any) -> Any:
    """(..., L) by (K, L), as one product: (..., K)."""
    flat = table.astype(values.dtype) @ values.T.reshape(values.shape[-1], -1)
    return flat.reshape(-1, *values.T.shape[1:]).T


def _across(own: Any, other: Any) -> Any:
    """(..., K) by (..., L), added up: (K, L)."""
    return own.T.reshape(own.shape[-1], -1) @ other.T.reshape(other.shape[-1], -1).T


def _totals(moments: Any, shares: Any, sizes: Any) -> Float[Array, "R K"]:
    """Each cluster's sum of its items' moments, by their sizes."""
    return (moments.T @ (shares.T * sizes)[..., None])[..., 0].T


def _picked(values: Any, places: np.ndarray) -> Any:
    """`values[:, places]`, in the order of `by_item`."""
    return values.T.take(places.T, 1).T


def _facing(table: Any, axis: int) -> Any:
    """A table of (..., K, L), with the clusters of this axis first."""
    return table.swapaxes(-2, -1) if axis else table


@pytree
class ProductEffects(EffectCells):
    """The first moment is 1. Where no cell is missing, only the first few meet the cells."""

    def needed(self) -> int:
        return 1

    def weights(self, axis: int) -> Float[Array, "d R L"]:
        return self.effects[1 - axis].moments

    def _met(self, moments: Any) -> Any:
        complete = self.operator.depth < len(self.base.background)
        return moments[:, : self.needed() if complete else None]

    def project(self, axis: int, other: Array) -> Projection:
        moments, (d, size) = self.weights(axis), other.shape
        stored = multiply(self.operator, axis, (other[:, None] * self._met(moments)).reshape(d, -1))
        total = _totals(moments, other, self.sizes[1 - axis])
        return by_item(stored.reshape(*stored.shape[:2], -1, size)), total

    def line_scores(self, axis: int, index: Array, other: Array, total: Array, law: Any) -> Array:
        """`other` are the memberships times the `weights`, and `total` their sum with the sizes."""
        stored = self.operator.line(axis, index, self._met(other).reshape(len(other), -1))
        stored = stored.reshape(1, len(stored), -1, other.shape[2])
        own, size = self.effects[axis], self.sizes[axis][index[None]]
        names = "mean", "covariance", "moments"
        own = replace(
            own, **jax.tree.map(lambda x: x[index[None]], {x: getattr(own, x) for x in names})
        )
        item = replace(self, base=replace(self.base, sizes=(size, size)), effects=(own, own))
        return (item.expand(axis, (stored, total), law).value + self.gain(axis, index[None]))[0]

    def log_likelihood(self, statistics: Any, distribution: Any) -> Array:
        return self.base.log_likelihood(statistics, distribution)

    def accumulate(self, statistics: Any, function: Any) -> Any:
        return self.base.accumulate(statistics, function)


@pytree
class PoissonEffects(ProductEffects):
    """An effect is the logarithm of a size.

    Its precision is about the item's total in any cluster, so that a fit keeps only its means.
    """

    one_covariance: ClassVar[bool] = True

    def _size(self, axis: int) -> Float[Array, "n K"]:
        own = self.effects[axis]
        return libraries(own.mean)[0].exp(own.mean[:, 0] + own.covariance[:, 0, 0] / 2)

    def weights(self, axis: int) -> Array:
        xp = libraries(size := self._size(1 - axis))[0]
        return xp.stack([xp.ones_like(size), size], 1)

    def project(self, axis: int, other: Array) -> Projection:
        sized, xp = other * self._size(1 - axis), libraries(other)[0]
        met = other if self.operator.depth == 1 else xp.hstack([other, sized])
        stored = multiply(self.operator, axis, met)
        return stored.reshape(*stored.shape[:2], -1, other.shape[1]), (
            self.sizes[1 - axis] @ sized
        )[None]

    def expand(self, axis: int, projection: Projection, distribution: Array) -> Expansion:
        (stored, total), law = projection, _facing(distribution, axis)
        rates = outer(self.sizes[axis], _along(self.base.background[0] * total[-1], -law[0]))
        if self.operator.depth > 1:
            rates += _along(stored[:, 0, 1], -law[0])
        expected = self._size(axis) * rates
        value = _along(stored[:, -1, 0], law[1]) - expected
        return Expansion(value, -expected[:, None], expected[:, None, None])

    def statistics(self, axis: int, projection: Projection, own: Array) -> Array:
        (stored, total), sized = projection, own * self._size(axis)
        exposure = (self.sizes[axis] @ sized)[:, None] * (self.base.background[0] * total[-1])
        if self.operator.depth > 1:
            exposure += _across(sized, stored[:, 0, 1])
        sums = exposure, _across(own, stored[:, -1, 0])
        return _facing(libraries(own)[0].stack(sums), axis)


@cache
def _pairs(size: int) -> tuple[tuple[np.ndarray, ...], np.ndarray, np.ndarray]:
    """A symmetric matrix's distinct entries, each entry's place among those, and the order in
    which one axis's (1, level, factors) meet the other's.
    """
    upper, places = np.triu_indices(size), np.zeros((size, size), int)
    places[upper] = places[upper[::-1]] = np.arange(len(upper[0]))
    return upper, places, np.r_[1, 0, 2:size]


@pytree
class GaussianEffects(ProductEffects):
    """A cell's mean gains its row's level, its column's, and the product of their factors."""

    quadratic: ClassVar[bool] = True

    def needed(self) -> int:
        return 1 + self.sides[0].start.shape[1]

    def moments(self, mean: Array, covariance: Array) -> Array:
        xp, (first, second) = libraries(mean)[0], _pairs(mean.shape[1])[0]
        squares = mean[:, first] * mean[:, second] + covariance[:, first, second]
        return by_item(xp.concatenate([xp.ones_like(mean[:, :1]), mean, squares], 1))

    def _layers(self, axis: int, projection: Projection) -> list[Float[Array, "n R L"]]:
        """Each statistic of the plain cells, times each moment, summed by cluster."""
        (stored, total), background = projection, self.base.background
        common, first = outer(self.sizes[axis], total), len(background) - stored.shape[1]
        found = [background[0] * common + (0 if first else stored[:, 0])]
        for m in range(1, len(background)):
            found.append(stored[:, m - first] + background[m] * common[:, : stored.shape[2]])
        return found

    def _sums(self, axis: int, projection: Projection) -> tuple[Array, Array, Array, Array]:
        """The other axis's second moments, the cells times its first, and the cells' squares.

        With them come this axis's second moments.
        """
        exposure, cells, squares = self._layers(axis, projection)
        _, places, order = _pairs(self.needed())
        own = _picked(self.effects[axis].moments, places)
        return _picked(exposure, places[order][:, order]), _picked(cells, order), squares[:, 0], own

    def expand(self, axis: int, projection: Projection, distribution: Array) -> Expansion:
        (gram, cells, squares, own), law = self._sums(axis, projection), _facing(distribution, axis)
        curvature = _along(gram, -2 * law[2])
        linear = _along(cells, -2 * law[2]) - _along(gram[:, 1], law[1])
        value = (
            _along(gram[:, 1, 1], law[0]) + _along(cells[:, 1], law[1]) + _along(squares, law[2])
        )
        value += (own[:, 0] * linear).sum(1) - (own * curvature).sum((1, 2)) / 2
        gradient = linear - (curvature * own[:, :1]).sum(2)
        return Expansion(value, gradient[:, 1:], curvature[:, 1:, 1:])

    def statistics(self, axis: int, projection: Projection, own: Array) -> Array:
        gram, cells, squares, moments = self._sums(axis, projection)
        moments = moments * own[:, None, None]
        sums = (
            _across(own, gram[:, 1, 1]),
            _across(own, cells[:, 1]) - _across(moments[:, 0], gram[:, 1]),
            _across(own, squares) - 2 * _across(moments[:, 0], cells) + _across(moments, gram),
        )
        return _facing(libraries(own)[0].stack(sums), axis)


def _odds(logits: Any) -> Any:
    """exp(u) in each block, at every pair of nodes: (K, L, nodes, nodes)."""
    shifts = np.exp(np.add.outer(_GRID, _GRID)).astype(logits.dtype)
    return libraries(logits)[0].exp(logits.clip(-60, 60))[..., None, None] * shifts


def _three_points(mean: Any, covariance: Any) -> list[Any]:
    """Those of Gauss and Hermite's rule for an effect, whose weights are as 1, 4 and 1."""
    mean, step = mean[:, 0], (3 * covariance[:, 0, 0]) ** 0.5
    return [x.clip(-_REACH, _REACH) for x in (mean - step, mean, mean + step)]


def _slopes(odds: Any) -> tuple[Any, Any]:
    """The two derivatives of log(1 + exp(u))."""
    miss = 1 / (1 + odds)
    return (chance := odds * miss), chance * miss


class LogitBlocks(NumericalBlocks):
    """Each block has one parameter, so that Newton's method needs no differentiation."""

    def first(self) -> Params:
        ones, nodes = self.statistics
        return {"probability": (ones + 0.5) / (nodes.sum((2, 3)) + 1)}

    def maximise(self, params: Params, prior: bool, steps: int | None) -> Params:
        (ones, nodes), (xp, functions) = self.statistics, libraries(self.weight)
        extra = (self.cells.family.declaration.concentration - 1) * prior / self.fold
        logits = self.cells.distribution(params)
        for _ in range(3 if steps else 1):
            expected, variance = ((x * nodes).sum((2, 3)) for x in _slopes(_odds(logits)))
            chance = functions.expit(logits)
            step = (ones - expected + extra * (1 - 2 * chance)) / (
                xp.abs(variance) + extra / 2 + 1e-3
            )
            logits = xp.clip(logits + xp.sign(step) * xp.log1p(xp.abs(step)), -20, 14)
        return self.mirror({"probability": functions.expit(logits)})

    @staticmethod
    def assess_labels(
        cells: Any, rows: np.ndarray, columns: np.ndarray, params: Params, symmetric: bool
    ) -> tuple[float, float]:
        """The integral is by Laplace's method, so that ICL compares with that of plain cells."""
        found = jax.device_get(cells.statistics(0, cells.project(0, columns), rows))
        counted = np.outer(rows.any(0), columns.any(0)) * 1.0
        folds = 1 + np.eye(*counted.shape) * symmetric
        counted = counted * (1 - symmetric / 2) * folds  # each block once, with each cell once
        ones, nodes = found[0].astype(float), found[1].astype(float)
        at = np.asarray(cells.distribution(params), float)
        shape, logits = cells.family.declaration.concentration, at.clip(-10, 10)
        for _ in range(_LAPLACE_STEPS):
            expected, variance = ((x * nodes).sum((2, 3)) for x in _slopes(_odds(logits)))
            chance = special.expit(logits)
            bend = np.abs(variance) / folds + 2 * shape * chance * (1 - chance)
            step = ((ones - expected) / folds + shape * (1 - 2 * chance)) / bend
            logits = logits + np.sign(step) * np.log1p(np.abs(step))
        complete, peak = (cells.log_likelihood((ones, nodes), x) / folds for x in (at, logits))
        prior = shape * (logits - 2 * np.logaddexp(0, logits)) - special.betaln(shape, shape)
        integral = peak + prior + np.log(2 * np.pi / bend) / 2
        return float((complete * counted).sum() * (1 + symmetric)), float(
            (integral * counted).sum()
        )


@pytree
class LogitEffects(ProductEffects):
    """An effect is added to the log-odds. Its moments are its weights on a grid of nodes.

    A block's statistics are its ones, and its cells at each pair of nodes. The expectation over an
    effect is by Gauss-Hermite quadrature with three points.
    """

    solver: ClassVar = LogitBlocks
    reach: ClassVar[float] = _REACH

    @property
    def family(self) -> Family:
        return with_effects(self.base.family)

    def moments(self, mean: Array, covariance: Array) -> Array:
        xp, orders = libraries(mean)[0], np.arange(_NODES, dtype=mean.dtype)

        def polynomials(points: Any) -> Any:
            return xp.cos(outer(xp.arccos(points / _REACH).T.ravel(), orders))

        low, middle, high = map(polynomials, _three_points(mean, covariance))
        weights = _along(low + 4 * middle + high, _TO_NODES / 6)
        return weights.T.reshape(-1, *mean[:, 0].T.shape).T.swapaxes(1, 2)

    def work(self, rows: int, columns: int) -> float:
        items = sum(map(len, self.sizes)) * _NODES * max(rows, columns)
        return work(self.base, rows, columns) + 30 * (items + rows * columns * _NODES**2)

    def level(self, mean: Array, covariance: Array) -> Array:
        low, middle, high = _three_points(mean, covariance)
        return (low + 4 * middle + high) / 6

    def distribution(self, params: Params) -> Array:
        return self.base.distribution(params)[1]

    def average_distribution(self, nodes: Params, weights: Array) -> Array:
        return (jax.vmap(self.distribution)(nodes) * weights).sum(0)

    def expand(self, axis: int, projection: Projection, distribution: Array) -> Expansion:
        (stored, total), logits = projection, _facing(distribution, axis)
        xp, own = libraries(stored)[0], self.effects[axis].moments[:, 1:].T
        odds = _odds(logits.astype(stored.dtype)).swapaxes(1, 2).reshape(len(logits), _NODES, -1)
        table = xp.stack([xp.log1p(odds), *_slopes(odds)], 1)  # (K, 3, nodes, L * nodes)
        found = table @ (self.base.background[0] * total[1:]).T.ravel() @ own * self.sizes[axis]
        if self.operator.depth > 1:
            each = table.reshape(-1, table.shape[3]) @ stored[:, 0, 1:].T.reshape(-1, len(stored))
            found += xp.einsum("kcgn,kgn->kcn", each.reshape(*table.shape[:3], -1), own)
        loss, expected, variance = found.transpose(1, 2, 0)
        value = _along(stored[:, -1, 0], logits) - loss
        return Expansion(value, -expected[:, None], variance[:, None, None])

    def statistics(self, axis: int, projection: Projection, own: Array) -> tuple[Array, Array]:
        (stored, total), moments, n = projection, self.effects[axis].moments[:, 1:], len(own)
        sums = _totals(moments, own, self.sizes[axis]), self.base.background[0] * total[1:]
        nodes = sums[0].T.reshape(-1, 1) * sums[1].T.ravel()
        if self.operator.depth > 1:
            weighted = (own[:, None] * moments).T.reshape(-1, n)
            nodes += weighted @ stored[:, 0, 1:].T.reshape(-1, n).T
        nodes = nodes.reshape(own.shape[1], _NODES, -1, _NODES).swapaxes(1, 2)
        return _facing(_across(own, stored[:, -1, 0]), axis), nodes.swapaxes(0, axis)

    def log_likelihood(self, statistics: tuple[Array, Array], distribution: Array) -> Array:
        ones, nodes = statistics
        loss = libraries(ones)[0].log1p(_odds(distribution))
        return ones * distribution - (nodes * loss).sum((2, 3))

    def accumulate(self, statistics: tuple[Array, Array], function: Any) -> Any:
        """The log-likelihood is linear in the log-odds together with the loss at every node."""
        ones, nodes = statistics
        weights = jnp.concatenate([ones[..., None], -nodes.reshape(*ones.shape, -1)], -1)

        def table(params: Params) -> Array:
            logits = self.distribution(params)
            losses = jnp.log1p(_odds(logits)).reshape(*logits.shape, -1)
            return jnp.concatenate([logits[..., None], losses], -1)

        return without_nan(function(table, lambda x: (x * weights).sum(-1)))
