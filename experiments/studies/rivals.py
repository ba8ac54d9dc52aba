"""Two methods made for many columns, which no package at hand provides."""

from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import KMeans


class SparseKMeans(ClusterMixin, BaseEstimator):
    """Witten and Tibshirani (2010): k-means on weighted columns, with an L1 bound on the weights.

    The bound is the one with the widest gap to tables whose columns are shuffled one by one.
    """

    def __init__(self, n_clusters: int = 2, random_state: Any = None) -> None:
        self.n_clusters = n_clusters
        self.random_state = random_state

    def _solve(self, X: np.ndarray, bound: float) -> tuple[np.ndarray, float]:
        """The labels, and the logarithm of their weighted sum of squares between clusters."""
        weights = np.ones(X.shape[1])
        for _ in range(4):
            kmeans = KMeans(self.n_clusters, n_init=3, random_state=self.random_state)
            marks = np.eye(self.n_clusters)[kmeans.fit_predict(X * np.sqrt(weights))]
            between = ((marks.T @ X) ** 2 / marks.sum(0)[:, None]).sum(0)
            weights = _bounded(between, bound)
        return marks.argmax(1), np.log(weights @ between)

    def fit(self, X: Any, y: Any = None) -> Self:
        X, rng = np.asarray(X, float), np.random.default_rng(self.random_state)
        X = X - X.mean(0)
        shuffled = [rng.permuted(X, axis=0) for _ in range(3)]
        fits = []
        for bound in np.geomspace(1.2, 0.9 * np.sqrt(X.shape[1]), 5):
            labels, value = self._solve(X, bound)
            fits.append((value - np.mean([self._solve(x, bound)[1] for x in shuffled]), labels))
        self.labels_ = max(fits, key=lambda fit: fit[0])[1]
        return self


def _bounded(values: np.ndarray, bound: float) -> np.ndarray:
    """The values, thresholded softly to length 1 and a sum of `bound` at most."""

    def unit(cut: float) -> np.ndarray:
        return (kept := (values - cut).clip(0)) / np.linalg.norm(kept)

    top = values.max() * (1 - 1e-9)
    if unit(0).sum() <= bound or unit(top).sum() >= bound:
        return unit(0 if unit(0).sum() <= bound else top)
    return unit(brentq(lambda cut: unit(cut).sum() - bound, 0, top))


class FactorMixture(ClusterMixin, BaseEstimator):
    """A mixture of factor analysers (Ghahramani and Hinton, 1996) with one variance of noise.

    Each cluster has a mean and one factor. It is the best of ten runs of EM from k-means.
    """

    def __init__(self, n_clusters: int = 2, random_state: Any = None) -> None:
        self.n_clusters = n_clusters
        self.random_state = random_state

    def _step(self, X: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Each row's joint log-density with each cluster, at the parameters that `shares` give."""
        (n, d), counts, parts = X.shape, shares.sum(0), []
        for own, count in zip(shares.T, counts, strict=True):
            gaps = X - own @ X / count
            weighted = gaps * np.sqrt(own / count)[:, None]
            values, vectors = np.linalg.eigh(weighted @ weighted.T)
            axis = weighted.T @ vectors[:, -1] / np.sqrt(max(values[-1], 1e-12))
            parts.append(((gaps**2).sum(1), (gaps @ axis) ** 2, values[-1], values[:-1].sum()))
        lengths, along, leading, rest = map(np.array, zip(*parts, strict=True))
        noise = counts @ rest / (n * (d - 1))
        leading = leading.clip(noise)[:, None]
        squares = (lengths - along) / noise + along / leading
        return np.log(counts / n) - (squares + np.log(leading) + (d - 1) * np.log(noise)).T / 2

    def fit(self, X: Any, y: Any = None) -> Self:
        X, fits = np.asarray(X, float), []
        for seed in np.random.default_rng(self.random_state).integers(2**31, size=10):
            start = KMeans(self.n_clusters, n_init=1, random_state=seed).fit_predict(X)
            shares = np.eye(self.n_clusters)[start]
            for _ in range(20):
                joint = self._step(X, shares + 1e-12)
                shares = np.exp(joint - (totals := logsumexp(joint, 1, keepdims=True)))
            fits.append((totals.sum(), shares.argmax(1)))
        self.labels_ = max(fits, key=lambda fit: fit[0])[1]
        return self
