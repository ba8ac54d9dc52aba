"""What the levels of random effects gain from a prior that need not be normal.

Without this, skewed or flat levels would be cut into clusters. The prior is Jones and Pewsey's
(2009) sinh-arcsinh distribution, which has one mode, so only a gap between levels makes a cluster.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from lbmx.model.effects.random import Estimate

_SKEWS, _TAILS = np.linspace(-1.5, 1.5, 17)[:, None, None], np.geomspace(0.4, 2, 9)[:, None]
_MOST_MODES = 5
_JITTER = 0.5  # of an estimate's standard error
_POINTS = 128  # quantiles, which stand for all the levels


def _best_density(levels: np.ndarray) -> float:
    """The highest mean log-density over a grid of shapes, less the normal's.

    Each shape's place and width are those of the line through its quantile plot.
    """
    chances = (np.arange(count := min(len(levels), _POINTS)) + 0.5) / count
    points, normal = np.quantile(levels, chances, method="hazen"), ndtri(chances)
    quantiles = np.sinh((np.arcsinh(normal) + _SKEWS) / _TAILS)
    weights = (1 / np.gradient(quantiles, normal, axis=-1) ** 2)[..., None, :]

    def mean(x: np.ndarray) -> np.ndarray:
        return (weights @ x[..., None])[..., 0] / weights.sum(-1)

    centred = quantiles - mean(quantiles)
    width = (mean(centred * points) / mean(centred**2)).clip(1e-9)
    standard = (points - mean(points + 0 * centred)) / width + mean(quantiles)
    squares = np.sinh(_TAILS * np.arcsinh(standard) - _SKEWS) ** 2
    densities = np.log(_TAILS / width) + (np.log((1 + squares) / (1 + standard**2)) - squares) / 2
    return float(densities.mean(-1).max() + (np.log(points.var() + 1e-30) + 1) / 2)


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def shape_gain(anchors: np.ndarray, own: Estimate) -> float:
    """The log-likelihood of the items' unshrunk levels over the normal's, less BIC's penalty."""
    seen = own.precision[:, 0] > 0
    weight = (own.variance[0] * own.precision[seen, 0]).astype(float)
    levels = (anchors + own.mean)[seen, 0] * np.sqrt((1 + 1 / weight) / own.variance[0])
    if len(levels) < 3:
        return 0.0
    # Items with equal totals have equal estimates, but their levels are not a spike.
    levels += np.random.default_rng(0).normal(0, _JITTER / np.sqrt(1 + weight))
    # Only so much of a level is the item's own: the shape of the rest is that of its noise.
    gain = _best_density(_standard(levels)) * (weight / (1 + weight)).sum()
    return max(float(gain - np.log(len(levels))), 0.0)


def modes(values: np.ndarray, noise: float, divide: Callable) -> np.ndarray:
    """Each value's mode, if ICL prefers a mixture to every shape that has one mode.

    No mode has less variance than `noise`. `divide(points, count)` clusters the values.
    """
    n, best = len(values), np.zeros(len(values), int)
    if n < 3 or not values.std():
        return best
    values, noise = _standard(values), noise / values.var()
    top = max(n * _best_density(values) - np.log(n), 0)
    for count in range(2, min(_MOST_MODES, n // 2) + 1):
        labels = np.unique(divide(values[:, None], count), return_inverse=True)[1]
        sizes = np.bincount(labels)
        within = max(np.var(values - (np.bincount(labels, values) / sizes)[labels]), noise, 1e-12)
        gain = sizes @ np.log(sizes / n) - n * np.log(within) / 2 - (count - 1) * np.log(n)
        if gain > top:
            top, best = gain, labels
    return best
