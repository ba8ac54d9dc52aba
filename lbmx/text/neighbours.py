"""A metric under which a word is close to those that every layer finds similar to it."""

import numpy as np
from sklearn.preprocessing import normalize

from lbmx.constants import RIDGE
from lbmx.data.eigen import top_eigenpairs

# Whatever compares all pairs of words takes a sample, so that its cost is bounded.
_MOST_PAIRED = 2000
# A word with this cosine is the word itself or a copy, whose difference from it is rounding.
_COPY = 0.9999


def paired_rows(n: int) -> np.ndarray:
    """The rows whose pairs are compared: all of them, or a fixed sample."""
    return np.sort(np.random.default_rng(0).permutation(n)[:_MOST_PAIRED])


def neighbour_projection(
    layers: np.ndarray, scores: np.ndarray, n_neighbours: int, n_components: int
) -> np.ndarray:
    """The map from `scores` to the `n_components` directions in which neighbours agree most.

    Neighbours mostly share a meaning, and differ in what should not count, such as tense or number.
    So the scores are whitened by the covariance of the differences between neighbours, and then
    reduced by PCA. This is a locality preserving projection (He and Niyogi, 2003) with a ridge.
    """
    rows = paired_rows(len(scores))
    similarity = _least_cosines(layers, rows)
    similarity[similarity > _COPY] = 0
    nearest = np.argsort(-similarity, 1, kind="stable")[:, :n_neighbours]
    weights = np.take_along_axis(similarity, nearest, 1).clip(0)

    scores = scores.astype(float)
    differences = weights[..., None] * (scores[rows, None] - scores[rows[nearest]])
    differences = differences.reshape(-1, scores.shape[1])
    variances, axes = np.linalg.eigh(differences.T @ differences)
    # Among a few words there may be no similar pair, and then no direction is favoured.
    whitening = axes / np.sqrt(variances / variances.mean() + RIDGE) if variances.any() else axes
    white = (scores - scores.mean(0)) @ whitening
    return whitening @ top_eigenpairs(white.T @ white, n_components)[1]


def _least_cosines(layers: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each pair's cosine at the layer where it is lowest, after the columns are standardised."""
    least = np.ones((len(rows), len(rows)), np.float32)
    for layer in layers.swapaxes(0, 1):
        # Less its first row, a constant column is exactly 0.
        shifted = layer[rows] - layer[rows[0]]
        unit = normalize(normalize(shifted - shifted.mean(0), axis=0))
        np.minimum(least, unit @ unit.T, out=least)
    return least
