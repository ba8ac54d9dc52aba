"""The score that no family owns: how well a partition keeps rows with their nearest neighbours.

Each view of the cells names a row's neighbours, by the row's sums over fine clusters of columns.
Of all those pairs of neighbours a partition parts a share p, where chance would part q. Its score
is q - sqrt(pq), so one cluster scores 0. Modularity, which is q - p, would sooner halve a large
cluster than keep a clean border; under the root, the first pairs to be parted cost the most. A
view's partition scores well only if the other views see it too.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import entr

from lbmx.constants import CONTINUUM
from lbmx.data.arrays import one_hot
from lbmx.inference.partitions import Partition, confusion
from lbmx.selection.splits import item_sums
from lbmx.selection.task import Task

MOST_ROWS = 3000


def profiles(task: Task, fine: Partition, rows: np.ndarray, side: int = 0) -> np.ndarray:
    """Coordinates of some items of a set, in which their noise is about even."""
    found = []
    for forms, sums in item_sums(task.proposal, fine, side):
        sums = sums[rows]
        exposure = sums[:, :1].clip(0)
        usual = exposure.mean(0) + 1e-30
        if forms.massive:
            rates = sums[:, 1:].clip(0) / (exposure + 1e-6 * usual)
            points = 2 * np.sqrt(
                np.where(exposure > 0, rates, sums[:, 1:].mean(0).clip(0) / usual) * usual
            )
        else:
            points = (sums[:, 1:] - exposure * sums[:, 1:].mean(0) / usual) / np.sqrt(usual)
            points *= np.broadcast_to(forms.salience(), points.shape[1])[:, None]
        found.append(points.reshape(len(rows), -1))
    points = np.hstack(found)
    return (points - points.mean(0)).astype(np.float32)


def some_rows(n: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(n)[:MOST_ROWS])


def _score(parted: float, chance: float) -> float:
    return float(chance - np.sqrt(max(parted * chance, 0)))


def _chance(labels: np.ndarray, groups: Any = 0) -> float:
    """The share of the pairs within `groups` that a partition parts."""
    size = labels.max() + 1
    counts = np.bincount(groups * size + labels, minlength=(np.max(groups) + 1) * size)
    counts = counts.reshape(-1, size)
    return 1 - np.sum(counts**2 / counts.sum(1, keepdims=True)) / len(labels)


def _link_score(links: sp.csr_array, labels: np.ndarray) -> float:
    marks = one_hot(labels, labels.max() + 1).astype(float)
    shares = marks.T @ (links @ marks) / links.sum()
    return _score(1 - np.trace(shares), 1 - shares.sum(0) @ shares.sum(1))


@dataclass(frozen=True, eq=False)
class Neighbours:
    """For each of some `rows`, the places of its neighbours among them; and a graph's own links."""

    rows: np.ndarray
    near: np.ndarray
    links: sp.csr_array | None = None
    groups: Any = 0  # a number for each row, where neighbours were sought within groups

    def score(self, labels: np.ndarray) -> float:
        """Linked nodes are neighbours too, as far as links join nodes that are alike."""
        own = labels[self.rows]
        found = _score(np.mean(own[self.near] != own[:, None]), _chance(own, self.groups))
        if self.links is None:
            return found
        return (found + max(_link_score(self.links, labels), 0)) / 2

    def is_continuum(self, labels: np.ndarray, finer: np.ndarray) -> bool:
        """Whether the clusters keep nearly all neighbours, and yet none of them is set apart.

        One is set apart if it parts fewer neighbours from the next than halving a cluster does.
        A single border tells nothing: groups within groups give one too.
        """
        count = self.near.shape[1]
        pairs = np.repeat(self.rows, count), self.rows[self.near.ravel()]
        if self.links is not None and _link_score(self.links, labels) > 0:
            pairs = self.links.nonzero()
        between, within = (
            confusion(z[pairs[0]], z[pairs[1]], z.max() + 1) for z in (labels, finer)
        )
        between = between + between.T - 2 * np.diag(np.diag(between))
        # A split that only peels a few rows off counts for that little.
        splits = np.diff([np.exp(entr(np.bincount(z) / len(z)).sum()) for z in (labels, finer)])[0]
        halving = (within.sum() - np.trace(within) - between.sum() / 2) / max(splits, 1)
        kept = 1 - between.sum() / 2 / within.sum() / max(_chance(labels), 1e-9)
        return (
            splits > 0
            and len(between) > 2
            and kept > CONTINUUM
            and between.max(1).min() > CONTINUUM * halving > 0
        )


def links_of(task: Task) -> sp.csr_array | None:
    """The links among the first set's items, in any layer."""
    found = []
    for encoded, ends in zip(task.encoded, task.problem.ends, strict=True):
        if ends == (0, 0) and encoded.seen and not (encoded.sources or encoded.seen.cell_shape):
            cells = encoded.seen.to_sparse()
            if cells.height == cells.shape[0] and cells.profile.nonzero < cells.profile.observed:
                found.append(cells.holding(1.0 * (cells.stored > 0)).values)
    return sum(found[1:], found[0]) if found and any(x.sum() for x in found) else None
