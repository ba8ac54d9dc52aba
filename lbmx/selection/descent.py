"""From one fine fit down to a few clusters."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lbmx.data.arrays import one_hot
from lbmx.inference.partitions import Partition
from lbmx.inference.problem import Problem
from lbmx.selection.merges import BlockSums
from lbmx.selection.splits import item_sums

_REFITS = 3  # after each merge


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


def extended(problem: Problem, partition: Partition, rows: np.ndarray) -> Partition:
    """A partition of some `rows`, with every other row in the cluster that suits it best."""
    marks = np.zeros((problem.lengths[0], partition.sizes[0]), np.float32)
    marks[rows, partition.labels[0]] = 1
    labels = refit(item_sums(problem, partition, 0), marks).argmax(1)
    return partition.relabel(0, labels, partition.sizes[0])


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
