"""Proposals to split clusters in two. One set of formulas serves the host and the device."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from lbmx.data.arrays import libraries, one_hot, repeat
from lbmx.data.compiling import jit
from lbmx.inference.driver import Driver
from lbmx.inference.partitions import Partition, padded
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
) -> list[tuple[Any, Any]]:
    """Closed forms beside each item's statistics, (n, M, L), by cluster of the other axis."""
    marks = memberships or list(map(one_hot, partition.labels, partition.sizes))
    parts = cast(tuple[ProductCells, ...], problem.parts)
    return [
        (parts[term].family.closed_forms, projected_statistics(parts[term], axis, marks[other]))
        for term, axis, other in problem.contacts(side)
    ]


def _totals(labels: Any, values: Any, size: int) -> Any:
    """The sum of some numbers in each cluster."""
    if libraries(labels)[0] is np:
        return np.bincount(labels, values, size)
    return (1.0 * values) @ one_hot(labels, size)


def _halves(projections: list, labels: Any, moved: Any, size: int) -> list:
    """(M, 2K, L) sums, in which cluster k has the halves 2k and 2k + 1."""
    n, halves = len(labels), 2 * labels + moved
    if libraries(halves)[0] is np:
        marks = sp.csc_array((np.ones(n, np.float32), halves, np.arange(n + 1)), (2 * size, n))
    else:
        marks = one_hot(halves, 2 * size).T
    return [
        (marks @ x.reshape(n, -1)).astype(float).reshape(-1, *x.shape[1:]).swapaxes(0, 1)
        for _, x in projections
    ]


def _halve(
    problem: Problem, labels: tuple, sizes: tuple[int, ...], side: int, moved: Any, rounds: Any
) -> tuple[Any, list]:
    """Who has `moved` after some rounds of two-cluster classification EM, and the halves' sums.

    The first rounds keep the halves balanced, which makes them a power iteration from a random
    start towards the direction in which the cluster is widest.
    """
    projections, xp = item_sums(problem, Partition(labels, sizes), side), libraries(moved)[0]
    own, size, equal = labels[side], sizes[side], cast(Proportions, problem.priors[side]).equal
    counts = xp.maximum(_totals(own, xp.ones(len(own)), size), 1)

    def step(done: Any, moved: Any) -> tuple:
        lead, halves = xp.zeros(len(own)), _halves(projections, own, moved, size)
        for (forms, projection), sums in zip(projections, halves, strict=True):
            natural = forms.natural(forms.estimate(sums, xp.ones(sums.shape[1:]), "mean"))
            contrast = (natural[:, 1::2] - natural[:, ::2]).swapaxes(0, 1).astype(projection.dtype)
            lead += xp.einsum("nml,nml->n", projection, contrast[own])
        share = (_totals(own, moved, size) + 0.5) / (counts + 1)
        odds, mean = xp.log((1 - share) / share) * (not equal), _totals(own, lead, size) / counts
        again = lead > xp.where(done < _BALANCED, mean, odds)[own]
        # A cluster keeps its last true split if one half would take all.
        taken = _totals(own, again, size)
        return done + 1, xp.where(((taken > 0) & (taken < counts))[own] | (done == 0), again, moved)

    moved = repeat(xp, lambda x: x[0] < rounds, lambda x: step(*x), (0, moved))[1]
    return moved, _halves(projections, own, moved, size)


_halve_on_device = jit(2, 3)(_halve)


def _rated(driver: Driver, partition: Partition, side: int, moved: Any, rounds: int) -> Splits:
    """The splits after so many rounds. Their gains are found in float64, from the halves' sums."""
    problem, labels, sizes = driver.problem, partition.labels, partition.sizes
    if driver.remote:
        found = _halve_on_device(driver.on_device, labels, padded(sizes), side, moved, rounds)
    else:
        found = _halve(problem, labels, sizes, side, moved, rounds)
    moved, prior = np.asarray(found[0]), cast(Proportions, problem.priors[side])
    halves = np.bincount(2 * labels[side] + moved, minlength=2 * sizes[side])
    gains = prior.split_gains(partition.counts[side], halves[::2], halves[1::2], True)
    for (term, _, other), sums in zip(problem.contacts(side), found[1], strict=True):
        forms = problem.parts[term].family.closed_forms
        sums = np.asarray(sums, float)[:, : len(halves), : sizes[other]]
        apart = forms.evidence_terms(sums).sum(2)
        whole = forms.evidence_terms(sums[:, ::2] + sums[:, 1::2]).sum(2)
        total, change = whole.sum(1), apart[:, ::2] + apart[:, 1::2] - whole
        gains += forms.evidence(total[:, None] + change) - forms.evidence(total)
    return Splits(side, moved, np.where(halves.reshape(-1, 2).all(1), gains, -np.inf))


def by_likelihood(
    driver: Driver, partition: Partition, side: int, rng: np.random.Generator
) -> Splits:
    """Classification EM inside every cluster at once, with the other side held."""
    moved = rng.random(len(partition.labels[side])) < 0.5
    return _rated(driver, partition, side, moved, _BALANCED + _FREE)


def _two_means(points: Any, labels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    moved = np.zeros(len(points), bool)
    for cluster in range(size):
        members = np.flatnonzero(labels == cluster)
        moved[members] = kmeans(points, 2, rng, 2, members)
    return moved


def by_embedding(
    driver: Driver, partition: Partition, side: int, points: Any, rng: np.random.Generator
) -> Splits:
    """2-means inside every cluster. It sees groups that the other side's clusters hide."""
    moved = _two_means(points, partition.labels[side], partition.sizes[side], rng)
    return _rated(driver, partition, side, moved, 0)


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
