"""Which pairs of clusters are worth the exact cost of a merge."""

from collections.abc import Sequence

import numpy as np

_MOST_TERMS = 2**21  # pairs times blocks times statistics, up to which every pair is tried
_NEAREST = 4


def merge_candidates(tables: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Pairs `a < b`: all of them, or among many clusters each one's nearest by Ward's distance.

    Each table holds block sums, (statistic, cluster, other cluster), with the exposure first. The
    exact costs of all pairs take K^2 L logarithms, and this takes one matrix product.
    """
    size = tables[0].shape[1]
    if size <= _NEAREST + 1 or size * sum(each[1:].size for each in tables) <= 2 * _MOST_TERMS:
        a, b = np.nonzero(np.arange(size)[:, None] < np.arange(size))
        return a, b
    mass = np.sum([each[0].sum(1) for each in tables], 0).clip(1e-30)
    points = np.hstack([_profiles(each) for each in tables])
    norms, nearest = (points**2).sum(1), []
    for own in np.array_split(np.arange(size), -(-size * size // _MOST_TERMS)):
        gaps = norms[own, None] + norms - 2 * points[own] @ points.T
        gaps /= 1 / mass[own, None] + 1 / mass
        gaps[np.arange(len(own)), own] = np.inf
        nearest.append(np.argpartition(gaps, _NEAREST, 1)[:, :_NEAREST])
    pairs = np.c_[np.arange(size).repeat(_NEAREST), np.vstack(nearest).ravel()]
    a, b = np.unique(np.sort(pairs, 1), axis=0).T
    return a, b


def _profiles(sums: np.ndarray) -> np.ndarray:
    """Each cluster's mean statistics, standardised, and weighted by the other clusters' sizes."""
    means = sums[1:] / np.maximum(sums[0], 1e-30)
    means = means / np.maximum(means.std((1, 2), keepdims=True), 1e-30)
    return np.hstack(list(means * np.sqrt(np.maximum(sums[0].sum(0), 0))))
