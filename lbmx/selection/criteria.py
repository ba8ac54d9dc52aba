"""The ELBO and the model-selection criteria, totalled in float64 on the host."""

import math
from typing import Any

import numpy as np
from scipy.special import entr

from lbmx.data.arrays import one_hot
from lbmx.model.label_priors import Assessment
from lbmx.model.solvers.updates import solver
from lbmx.selection.merges import BlockSums
from lbmx.selection.task import Task

NAMES = ("icl", "icl_exact", "icl_bic", "bic")


def assess(
    task: Task, memberships: tuple, weights: tuple, params: tuple, sizes: tuple[int, ...]
) -> dict[str, float]:
    """The ELBO and every criterion that exists. Arrays may be padded beyond `sizes`."""
    problem = task.problem
    hard = [one_hot(each.argmax(1), each.shape[1]).astype(each.dtype) for each in memberships]
    # Rows that sum to 1 only in float32 would scale a total of 1e8 by a visible amount.
    soft = [each / each.sum(1, keepdims=True, dtype=float) for each in memberships]
    elbo, complete, evidence = sum(entr(each).sum() for each in soft), 0.0, list[Any]()
    for cells, (a, b), symmetric, own in zip(
        problem.parts, problem.ends, problem.symmetric, params, strict=True
    ):
        elbo += solver(cells).assess(cells, soft[a], memberships[b], own) / (1 + symmetric)
        found, integral = solver(cells).assess_labels(cells, hard[a], hard[b], own, symmetric)
        complete += found / (1 + symmetric)
        evidence.append(integral)
    sets = zip(problem.priors, soft, hard, weights, sizes, strict=True)
    labels = [prior.assess(x, z, own, size) for prior, x, z, own, size in sets]
    exact = None if None in evidence else sum(evidence)
    return _criteria(task, sizes, elbo, complete, exact, labels)


def assess_table(task: Task, table: BlockSums) -> tuple[tuple, dict[str, float]]:
    """The parameters and the criteria of hard labels, from their block sums alone."""
    labels = [prior.assess_counts(m) for prior, m in zip(table.priors, table.counts, strict=True)]
    cells, exact = table.log_likelihood(), table.evidence() if task.conjugate else None
    return table.estimates(), _criteria(task, table.sizes, cells, cells, exact, labels)


def _criteria(
    task: Task,
    sizes: tuple[int, ...],
    elbo: float,
    complete: float,
    evidence: Any,
    sets: list[Assessment],
) -> dict[str, float]:
    """From the cells' terms, less their constant, and those of each label set."""
    labels, problem = Assessment(*np.sum(sets, 0)), task.problem
    penalty = labels.penalty
    for part, (a, b), symmetric in zip(task.encoded, problem.ends, problem.symmetric, strict=True):
        free = part.encoding.family.n_params(sizes[a], sizes[b], symmetric)
        penalty += free * math.log(max(part.observed / (1 + symmetric), 1)) / 2
    base = task.constant - sum(part.encoding.effects.cost for part in task.encoded)
    values = {
        "icl_bic": base + complete + labels.hard - penalty,
        "bic": base + elbo + labels.soft - penalty,
    }
    if task.conjugate and labels.exact == len(sets):
        values = {"icl_exact": base + evidence + labels.evidence} | values
    icl = values["icl_bic"] if evidence is None else base + evidence + labels.evidence
    values = {"elbo": task.constant + elbo + labels.soft, "icl": icl} | values
    return {name: float(value) for name, value in values.items()}
