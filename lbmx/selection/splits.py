"""Proposals to split clusters in two."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from lbmx.data.arrays import one_hot
from lbmx.inference.partitions import Partition
from lbmx.inference.problem import Problem
from lbmx.model.cells.products import ProductCells
from lbmx.model.proportions import Proportions
from lbmx.model.sums import projected_statistics
from lbmx.selection.starting.kmeans import kmeans

_BALANCED, _FREE = 4, 4  # rounds of classification EM


@dataclass(frozen=True, eq=False)
class Splits:
    """A way to halve every cluster of a side, with what each would add to ICL on its own."""

    side: int
    moved: np.ndarray  # whether each item goes to the new half
    gains: np.ndarray  # -inf where a half would be empty

    def best(self, count: int) -> np.ndarray:
        order = np.argsort(-self.gains, kind="stable")[:count]
        return order[np.isfinite(self.gains[order])]

    def apply(self, partition: Partition, clusters: Any) -> Partition:
        labels, size = partition.labels[self.side], partition.sizes[self.side]
        names = np.arange(size)
        names[clusters] = size + np.arange(len(clusters))
        return partition.relabel(
            self.side, np.where(self.moved, names[labels], labels), size + len(clusters)
        )


def item_sums(
    problem: Problem, partition: Partition, side: int, memberships: list | None = None
) -> list[tuple[Any, np.ndarray]]:
    """Closed forms beside each item's statistics, (n, M, L), by cluster of the other axis."""
    marks = memberships or list(map(one_hot, partition.labels, partition.sizes))
    parts = cast(tuple[ProductCells, ...], problem.parts)
    return [
        (parts[term].family.closed_forms, projected_statistics(parts[term], axis, marks[other]))
        for term, axis, other in problem.contacts(side)
    ]


def _halves(
    projections: list, labels: np.ndarray, moved: np.ndarray, size: int
) -> list[np.ndarray]:
    """(M, 2K, L) sums, in which cluster k has the halves 2k and 2k + 1."""
    n = len(labels)
    marks = sp.csc_array(
        (np.ones(n, np.float32), 2 * labels + moved, np.arange(n + 1)), (2 * size, n)
    )
    return [
        (marks @ projection.reshape(n, -1))
        .astype(float)
        .reshape(-1, *projection.shape[1:])
        .swapaxes(0, 1)
        for _, projection in projections
    ]


def _rate(
    problem: Problem, partition: Partition, side: int, projections: list, moved: np.ndarray
) -> Splits:
    labels, size, counts = partition.labels[side], partition.sizes[side], partition.counts[side]
    halves = np.bincount(2 * labels + moved, minlength=2 * size)
    prior = cast(Proportions, problem.priors[side])
    gains = prior.split_gains(counts, halves[::2], halves[1::2], True)
    for (closed_forms, _), sums in zip(
        projections, _halves(projections, labels, moved, size), strict=True
    ):
        apart = closed_forms.evidence_terms(sums).sum(2)
        whole = closed_forms.evidence_terms(sums[:, ::2] + sums[:, 1::2]).sum(2)
        total = whole.sum(1)
        gains += closed_forms.evidence(
            total[:, None] + apart[:, ::2] + apart[:, 1::2] - whole
        ) - closed_forms.evidence(total)
    return Splits(side, moved, np.where(halves.reshape(-1, 2).all(1), gains, -np.inf))


def by_likelihood(
    problem: Problem, partition: Partition, side: int, rng: np.random.Generator
) -> Splits:
    """Two-cluster classification EM inside every cluster at once, with the other side held.

    The first rounds keep the halves balanced, which makes them a power iteration from a random
    start towards the direction in which the cluster is widest.
    """
    projections, labels, size = (
        item_sums(problem, partition, side),
        partition.labels[side],
        partition.sizes[side],
    )
    moved, counts = rng.random(len(labels)) < 0.5, np.maximum(partition.counts[side], 1)
    for done in range(_BALANCED + _FREE):
        lead = np.zeros(len(labels))
        for (closed_forms, projection), sums in zip(
            projections, _halves(projections, labels, moved, size), strict=True
        ):
            distribution = closed_forms.natural(
                closed_forms.estimate(sums, np.ones(sums.shape[1:]), "mean")
            )
            contrast = (
                (distribution[:, 1::2] - distribution[:, ::2])
                .swapaxes(0, 1)
                .astype(projection.dtype)
            )
            lead += np.einsum("nml,nml->n", projection, contrast[labels])
        if done < _BALANCED:
            threshold = np.bincount(labels, lead, size) / counts
        else:
            share = (np.bincount(labels, moved, size) + 0.5) / (counts + 1)
            threshold = np.log((1 - share) / share) * (
                not cast(Proportions, problem.priors[side]).equal
            )
        again = lead > threshold[labels]
        # A cluster keeps its last true split if one half would take all.
        taken = np.bincount(labels, again, size)
        moved = np.where(((taken > 0) & (taken < counts))[labels] | (done == 0), again, moved)
    return _rate(problem, partition, side, projections, moved)


def _two_means(
    points: np.ndarray, labels: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    moved = np.zeros(len(points), bool)
    for cluster in range(size):
        members = np.flatnonzero(labels == cluster)
        moved[members] = kmeans(points[members], 2, rng, tries=2)
    return moved


def by_embedding(
    problem: Problem, partition: Partition, side: int, points: np.ndarray, rng: np.random.Generator
) -> Splits:
    """2-means inside every cluster. It sees groups that the other side's clusters hide."""
    moved = _two_means(points, partition.labels[side], partition.sizes[side], rng)
    return _rate(problem, partition, side, item_sums(problem, partition, side), moved)


def by_level(
    partition: Partition, side: int, levels: np.ndarray, rng: np.random.Generator
) -> Splits:
    """2-means on the items' levels inside every cluster. A gain is the spread that is removed."""
    labels, size = partition.labels[side], partition.sizes[side]
    moved, gains = _two_means(levels, labels, size, rng), np.full(size, -np.inf)
    halves = 2 * labels + moved
    counts, totals = (np.bincount(halves, x, 2 * size).reshape(-1, 2) for x in (None, levels[:, 0]))
    split = counts.all(1)
    gains[split] = np.diff(totals[split] / counts[split])[:, 0] ** 2 / (1 / counts[split]).sum(1)
    return Splits(side, moved, gains)
