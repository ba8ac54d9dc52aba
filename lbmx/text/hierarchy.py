"""The number of clusters of words, and the nested partitions on either side of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from lbmx.text.centres import SoftKMeans
from lbmx.text.neighbours import paired_rows

MOST_CLUSTERS = 20
_STARTS = 10


class Modularity:
    """Newman's modularity, on the graph that links words by their squared cosine, if positive."""

    def __init__(self, scores: np.ndarray) -> None:
        self.rows = paired_rows(len(scores))
        unit = normalize(scores[self.rows])
        self.links = np.square((unit @ unit.T).clip(0))
        np.fill_diagonal(self.links, 0)
        self.links /= self.links.sum() or 1

    def __call__(self, labels: np.ndarray) -> float:
        """`labels` are those of `rows`."""
        members = np.eye(labels.max() + 1)[labels]
        between = members.T @ self.links @ members
        return float(np.trace(between) - np.square(between.sum(0)).sum())


def choose_size(scores: np.ndarray, random_state: Any) -> int:
    """The number of clusters, from 2 to `MOST_CLUSTERS`, at which k-means is most modular."""
    modularity = Modularity(scores)
    sample = scores[modularity.rows]
    sizes = range(2, max(min(MOST_CLUSTERS, _n_distinct(sample, scores)), 2) + 1)
    fits = (SoftKMeans(size, _STARTS, random_state).fit(sample) for size in sizes)
    return max(fits, key=lambda fit: modularity(fit.labels_)).n_clusters


@dataclass(frozen=True)
class Hierarchy:
    """Nested partitions, reached from a clusterer's own by merges and by splits.

    Attributes
    ----------
    labels : (n,) ndarray
        The clusterer's, for the fitted words.
    merged : (K, K) ndarray
        Row k - 1 gives the cluster, among k, that each of the clusterer's K falls in.
    splits : list of (int, SoftKMeans)
        In order, a cluster and the two centres that divide it. The second gets the next number.
    """

    labels: np.ndarray
    merged: np.ndarray
    splits: list[tuple[int, SoftKMeans]]

    @property
    def finest(self) -> int:
        return len(self.merged) + len(self.splits)

    def labels_at(self, size: int, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The clusters among `size` of any words, from those that the clusterer gives them."""
        if size <= len(self.merged):
            return self.merged[size - 1][labels]
        labels = labels.copy()
        for new, (old, halves) in zip(range(len(self.merged), size), self.splits, strict=False):
            labels[(labels == old) & (halves.predict(scores) == 1)] = new
        return labels

    def memberships_at(self, size: int, memberships: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """As `labels_at`, for probabilities: a merge adds them, and a split shares them out."""
        if size <= len(self.merged):
            return memberships @ np.eye(size)[self.merged[size - 1]]
        memberships = np.pad(memberships, [(0, 0), (0, size - len(self.merged))])
        for new, (old, halves) in zip(range(len(self.merged), size), self.splits, strict=False):
            memberships[:, [old, new]] = memberships[:, [old]] * halves.predict_proba(scores)
        return memberships

    def levels(self, scores: np.ndarray) -> pd.DataFrame:
        """Each level's size and criteria. The most modular one after the first is chosen."""
        modularity, total = Modularity(scores), _inertia(scores) or 1
        lines = []
        for size in range(1, self.finest + 1):
            labels = self.labels_at(size, self.labels, scores)
            within = sum(_inertia(scores[labels == cluster]) for cluster in np.unique(labels))
            lines.append((size, modularity(labels[modularity.rows]), 1 - within / total))
        levels = pd.DataFrame(lines, columns=["rows", "modularity", "explained"])
        return levels.assign(chosen=levels.index == levels["modularity"][1:].idxmax())


def build_hierarchy(
    scores: np.ndarray, labels: np.ndarray, size: int, random_state: Any
) -> Hierarchy:
    """Merge `size` clusters down to one, and split them up to twice as many, or `MOST_CLUSTERS`."""
    finest = max(MOST_CLUSTERS, 2 * size)
    splits = _splits(scores, labels, range(size, finest), random_state)
    return Hierarchy(labels, _merges(scores, labels, size), splits)


def _merges(scores: np.ndarray, labels: np.ndarray, size: int) -> np.ndarray:
    """Ward's rule: each merge adds the least inertia."""
    merged = [np.arange(size)]
    for count in range(size, 1, -1):
        members = np.eye(count)[merged[-1][labels]]
        sizes = members.sum(0)
        centres = members.T @ scores / np.maximum(sizes, 1)[:, None]
        costs = cdist(centres, centres, "sqeuclidean") * np.outer(sizes, sizes)
        costs /= np.maximum(sizes[:, None] + sizes, 1)
        costs[np.tril_indices(count)] = np.inf
        kept, lost = divmod(costs.argmin(), count)
        joined = np.where(merged[-1] == lost, kept, merged[-1])
        merged.append(joined - (joined > lost))
    return np.array(merged[::-1])


def _splits(
    scores: np.ndarray, labels: np.ndarray, numbers: range, random_state: Any
) -> list[tuple[int, SoftKMeans]]:
    """Bisecting k-means: each split removes the most inertia, and makes one of `numbers`."""
    labels, splits = labels.copy(), []
    candidates: dict[int, tuple[float, SoftKMeans]] = {}
    untried = list(range(numbers.start))
    for new in numbers:
        for cluster in untried:
            if _n_distinct(members := scores[labels == cluster], scores) > 1:
                halves = SoftKMeans(2, _STARTS, random_state).fit(members)
                candidates[cluster] = _inertia(members) - halves.inertia_, halves
        if not candidates:
            break
        old = max(candidates, key=lambda cluster: candidates[cluster][0])
        splits.append((old, halves := candidates.pop(old)[1]))
        labels[(labels == old) & (halves.predict(scores) == 1)] = new
        untried = [old, new]
    return splits


def _inertia(points: np.ndarray) -> float:
    return float(len(points) * points.var(0, dtype=float).sum())


def _n_distinct(points: np.ndarray, scores: np.ndarray) -> int:
    """How many of the points differ by more than the rounding of `scores`, up to the most tried."""
    tolerance, count = 1e-3 * np.abs(scores).max(), 0
    while len(points) and count < MOST_CLUSTERS:
        points, count = points[np.abs(points - points[0]).max(1) > tolerance], count + 1
    return count
