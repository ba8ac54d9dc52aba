"""From one fine fit down to a few clusters, and the level at which to stop on the way."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lbmx.data.arrays import one_hot
from lbmx.inference.partitions import Partition
from lbmx.inference.problem import Problem
from lbmx.selection.merges import BlockSums
from lbmx.selection.splits import item_sums

_REFITS = 3  # after each merge
_CLIFF = 10.0
_CLEAR = 1.5  # the highest elbow over the median one, from which it stands out
_VOTE = 4  # the power of its elbow with which a level votes


def _sums(projection: np.ndarray, memberships: np.ndarray) -> np.ndarray:
    sums = (memberships.T @ projection.reshape(len(projection), -1)).astype(float)
    return sums.reshape(-1, *projection.shape[1:]).swapaxes(0, 1)


def refit(
    projections: list, memberships: np.ndarray, allowed: np.ndarray | None = None
) -> np.ndarray:
    """One step of EM on the items' sums, which costs no pass over the cells."""
    scores = np.log(memberships.sum(0) + 1e-10)[:, None]
    for closed_forms, projection in projections:
        sums = _sums(projection, memberships)
        distribution = closed_forms.natural(
            closed_forms.estimate(sums, np.ones(sums.shape[1:]), "mean")
        )
        centred = (distribution - distribution.mean(1, keepdims=True)).swapaxes(0, 1)
        flat = centred.reshape(len(centred), -1).astype(projection.dtype)
        scores = flat @ projection.reshape(len(projection), -1).T + scores
    # With the items last and in place, this takes a third of the time of SciPy's softmax.
    scores = scores if allowed is None else np.where(allowed.T, scores, -np.inf)
    scores -= scores.max(0)
    kept = scores > -60  # smaller shares would be subnormal numbers in the next product
    np.exp(np.maximum(scores, -60, out=scores), out=scores)
    scores *= kept
    scores /= scores.sum(0)
    return scores.T


def _table(last: BlockSums, partition: Partition, projections: list) -> BlockSums:
    """The table once the first set has other labels."""
    problem, sums = last.problem, list(last.sums)
    if problem.meets_itself(0):
        return BlockSums.of(problem, partition)
    marks = one_hot(partition.labels[0], partition.sizes[0])
    for (term, axis, _), (_, projection) in zip(problem.contacts(0), projections, strict=True):
        sums[term] = _sums(projection, marks).swapaxes(1, 1 + axis)
    return BlockSums.given(problem, partition, tuple(sums))


def descend(
    problem: Problem, fine: Partition, least: int, late: Callable[[], object]
) -> list[BlockSums]:
    """Merge the rows' clusters one pair at a time, with short refits, down to `least`.

    The coarsest level comes first. The columns keep their fine clusters; in a graph, where they
    are the rows', steps are damped.
    """
    partition = replace(fine.compact(), origin="merged")
    projections = item_sums(problem, partition, 0)
    levels, graph = [BlockSums.of(problem, partition)], problem.meets_itself(0)
    others = list(map(one_hot, partition.labels[1:], partition.sizes[1:]))
    while partition.sizes[0] > least:
        partition = levels[-1].merge(0, *levels[-1].gains(0)[1][0]).partition("merged")
        memberships = one_hot(partition.labels[0], partition.sizes[0])
        for _ in range(0 if late() else _REFITS + graph):
            if graph:
                projections = item_sums(problem, partition, 0, [memberships, *others])
            new = refit(projections, memberships)
            memberships = memberships + 0.7 * (new - memberships) if graph else new
        partition = partition.relabel(0, memberships.argmax(1), partition.sizes[0]).compact()
        levels.append(_table(levels[-1], partition, projections))
    return levels[::-1]


def elbows(sizes: Sequence[int], log_likelihoods: Sequence[float] | np.ndarray) -> np.ndarray:
    """For each level, a cluster's mean gain since half its size, over that up to twice its size.

    The ratio does not change if the likelihood is multiplied by a constant, as dependence among
    cells does, and gains that fall as a power of the size give the same ratio at every level.
    Other levels are read off the concave hull, where a poor merge leaves no dent. The ends get NaN.
    """
    k, y = np.asarray(sizes, float), np.asarray(log_likelihoods)
    hull: list[int] = []
    for i in range(len(k)):
        while len(hull) > 1:
            a, b = hull[-2:]
            if (y[b] - y[a]) * (k[i] - k[b]) >= (y[i] - y[b]) * (k[b] - k[a]):
                break
            hull.pop()
        hull.append(i)
    low, high = np.maximum(k / 2, k[0]), np.minimum(2 * k, k[-1])
    with np.errstate(invalid="ignore", divide="ignore"):
        before = (y - np.interp(low, k[hull], y[hull])) / (k - low)
        after = (np.interp(high, k[hull], y[hull]) - y) / (high - k)
        return before / np.maximum(after, 1e-3)


def cliffs(scores: np.ndarray) -> np.ndarray:
    """Whether each elbow is a peak so high that little but noise comes after it."""
    padded = np.pad(np.nan_to_num(scores, nan=-np.inf), 1, constant_values=-np.inf)
    return (scores > _CLIFF) & (scores >= padded[:-2]) & (scores >= padded[2:])


def recommended(scores: np.ndarray, count: int) -> int:
    """Which of the first `count` levels to take: the finest cliff, or an elbow that stands out.

    Among elbows that are about alike, noise decides which is highest. The levels then vote by
    their elbows, and the median wins, which no small change in a score moves far.
    """
    known = np.maximum(np.nan_to_num(scores), 0)
    if len(steep := np.flatnonzero(cliffs(scores[:count]))):
        return int(steep[-1])
    if known[:count].max() > _CLEAR * np.median(known):
        return int(known[:count].argmax())
    votes = np.cumsum(known**_VOTE)
    return min(int(np.searchsorted(votes, votes[-1] / 2)), count - 1)
