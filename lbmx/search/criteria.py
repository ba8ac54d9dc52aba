"""The ELBO and the model-selection criteria, totalled in float64 on the host."""

import math
from typing import Any

import numpy as np
from jax import Array
from scipy.special import entr, xlogy

from lbmx.data.arrays import one_hot
from lbmx.data.compiling import jit
from lbmx.inference.partitions import Partition
from lbmx.models.cells import ProductCells
from lbmx.models.chunked import Cells
from lbmx.models.family import Params
from lbmx.search.merges import BlockSums
from lbmx.search.sums import block_sums
from lbmx.search.task import Task

NAMES = ("icl", "icl_exact", "icl_bic", "bic")


@jit(1)
def item_scores(cells: Cells, axis: int, other: Array, params: Params) -> Array:
    """Each row's (axis 0) or column's expected log-likelihood in each cluster, less a constant."""
    return cells.scores(axis, cells.project(axis, other), cells.distribution(params))


def _cells(
    cells: Cells, rows: np.ndarray, columns: np.ndarray, params: Params, sums: Any = None
) -> float:
    if closed_forms := cells.family.closed_forms:
        assert isinstance(cells, ProductCells)
        sums = block_sums(cells, rows, columns) if sums is None else sums
        distribution = closed_forms.natural({name: x.astype(float) for name, x in params.items()})
        return float((sums * distribution[:, : sums.shape[1], : sums.shape[2]]).sum())
    return float((np.asarray(item_scores(cells, 0, columns, params), float) * rows).sum())


def penalty(task: Task, sizes: tuple[int, ...]) -> float:
    problem, total = task.problem, 0.0
    if not problem.equal:
        total += sum((k - 1) * math.log(n) for k, n in zip(sizes, problem.lengths, strict=True))
    for part, side in zip(task.encoded, problem.sides, strict=True):
        cells = part.observed / (2 if problem.symmetric else 1)
        free = part.encoding.family.n_params(sizes[0], sizes[side], problem.symmetric)
        total += free * math.log(max(cells, 1))
    return total / 2


def assess(
    task: Task, memberships: tuple, weights: tuple, params: tuple, sizes: tuple[int, ...]
) -> dict[str, float]:
    """The ELBO and every criterion that exists. Arrays may be padded beyond `sizes`."""
    problem, share = task.problem, 0.5 if task.problem.symmetric else 1
    partition = Partition(tuple(each.argmax(1) for each in memberships), sizes)
    table = BlockSums.of(problem, partition) if task.conjugate else None
    hard = [
        one_hot(z, each.shape[1]).astype(each.dtype)
        for z, each in zip(partition.labels, memberships, strict=True)
    ]
    # Rows that sum to 1 only in float32 would scale a total of 1e8 by a visible amount.
    soft = [each / each.sum(1, keepdims=True, dtype=float) for each in memberships]

    elbo = complete = task.constant
    for i, (cells, side) in enumerate(zip(problem.parts, problem.sides, strict=True)):
        elbo += share * _cells(cells, soft[0], memberships[side], params[i])
        complete += share * _cells(cells, hard[0], hard[side], params[i], table and table.sums[i])
    for each, counts, proportions in zip(soft, partition.counts, weights, strict=True):
        logs = np.log(np.maximum(proportions / proportions.sum(dtype=float), 1e-30))
        elbo += each.sum(0) @ logs + entr(each).sum()
        complete += counts @ logs[: len(counts)]
    return _criteria(task, sizes, elbo, complete, table)


def assess_table(task: Task, table: BlockSums) -> tuple[tuple, dict[str, float]]:
    """The parameters and the criteria of hard labels, from their block sums alone."""
    complete = task.constant + table.log_likelihood()
    for counts in table.counts:
        shares = 1 / len(counts) if task.problem.equal else counts / counts.sum()
        complete += xlogy(counts, shares).sum()
    exact = table if task.conjugate else None
    return table.estimates(), _criteria(task, table.sizes, complete, complete, exact)


def _criteria(
    task: Task, sizes: tuple[int, ...], elbo: float, complete: float, table: BlockSums | None
) -> dict[str, float]:
    effects = sum(part.encoding.effects.cost for part in task.encoded)
    cost = penalty(task, sizes) + effects
    values = {"icl_bic": complete - cost, "bic": elbo - cost}
    if table:
        values = {"icl_exact": table.icl() + task.constant - effects} | values
    values = {"elbo": elbo, "icl": values.get("icl_exact", values["icl_bic"])} | values
    return {name: float(value) for name, value in values.items()}
