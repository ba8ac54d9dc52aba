"""The ELBO and the model-selection criteria, totalled in float64 on the host."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.special import entr

from lbmx.data.arrays import one_hot
from lbmx.inference.state import State
from lbmx.model.effects.shapes import shape_gain
from lbmx.model.label_priors import Assessment
from lbmx.model.solvers.blocks import Blocks
from lbmx.model.solvers.updates import has_effects, solver
from lbmx.model.sums import block_sums
from lbmx.selection.merges import BlockSums
from lbmx.selection.task import Task

NAMES = ("icl", "icl_exact", "icl_bic", "bic")


def effects_price(task: Task, effects: tuple) -> tuple[float, float]:
    """What random effects add to the ELBO; and beyond it to the criteria, for their priors."""
    bound = extra = 0.0
    for cells, own in zip(task.holding(effects).parts, effects, strict=True):
        for axis in range(2 - cells.symmetric) if own else ():
            side = cells.sides[axis]
            bound += float(np.sum(cells.gain(axis), dtype=float))
            extra -= sum(side.learnt) * math.log(len(side.start)) / 2
            extra += shape_gain(side.anchors, own[axis]) if side.learnt[0] else 0
    return bound, extra


def _marks(task: Task, parts: tuple, soft: list[np.ndarray]) -> list[np.ndarray]:
    """The labels at which ICL is taken. Whether a column is relevant is summed over.

    With hard labels, a few columns that tell a little would never be worth their own.
    """
    marks = [one_hot(each.argmax(1), each.shape[1]).astype(float) for each in soft]
    for cells, (a, b) in zip(parts, task.problem.ends, strict=True):
        if getattr(cells, "blocks", "") == "irrelevant":
            sums, live = block_sums(cells, soft[a], soft[b]), (soft[a].any(0), soft[b].any(0))
            tied = Blocks.given(cells, sums, live, False).tied
            best = one_hot(np.where(tied, -1, soft[b]).argmax(1), len(tied))
            marks[b] = soft[b] * tied + best * (soft[b] @ ~tied)[:, None]
    return marks


def assess(
    task: Task, state: State, sizes: tuple[int, ...], effects: tuple = ()
) -> dict[str, float]:
    """The ELBO and every criterion that exists. The state may be padded beyond `sizes`.

    `effects` stand for the state's own, if those are held.
    """
    problem, memberships, weights = task.problem, list[Any](state.memberships), state.weights
    params, effects = (state.params, effects) if effects else problem.folded(state)
    parts = task.holding(effects).parts
    # The bound is tighter where an item has effects for each cluster that it may be in.
    apart = zip(
        *((parts, params) if params is state.params else (problem.cells(state), state.params)),
        strict=True,
    )
    # Rows that sum to 1 only in float32 would scale a total of 1e8 by a visible amount.
    soft: list[Any] = [each / each.sum(1, keepdims=True, dtype=float) for each in memberships]
    hard, evidence, learnt = _marks(task, parts, soft), list[Any](), 0.0
    elbo, complete = (sum(entr(each).sum() for each in own) for own in (soft, hard))
    doubt = complete
    for cells, (a, b), symmetric, own in zip(
        parts, problem.ends, problem.symmetric, params, strict=True
    ):
        whole, unfolded = next(apart)
        elbo += solver(whole).assess(whole, soft[a], memberships[b], unfolded) / (1 + symmetric)
        if has_effects(whole):
            elbo += sum(x.sum() for x in whole.bound((soft[a], soft[b])))
        marks = hard[a], hard[b].astype(memberships[b].dtype)
        found, integral = solver(cells).assess_labels(cells, *marks, own, symmetric)
        complete += found / (1 + symmetric)
        evidence.append(integral)
        if cells.family.conjugate and getattr(cells, "blocks", "") == "pooled":
            live = marks[0].any(0), marks[1].any(0)
            learnt += Blocks.given(cells, block_sums(cells, *marks), live, symmetric).prior_gain()
    sets = zip(problem.priors, soft, hard, weights, sizes, strict=True)
    labels = [prior.assess(x, z, own, size) for prior, x, z, own, size in sets]
    for side, tally in enumerate(state.tallies):
        if tally is not None:  # the bound is tighter for a chain than for independent labels
            prior: Any = problem.priors[side]
            elbo += ((tally - prior.tally(soft[side])) * prior.free(weights[side])).sum()
            elbo += state.entropy[side].sum(dtype=float) - entr(soft[side]).sum()
    exact = None if None in evidence else (sum(evidence) + doubt, learnt)
    price = effects_price(task, effects)
    return _criteria(task, sizes, elbo - price[0], complete, exact, labels, price)


def assess_table(
    task: Task, table: BlockSums, price: tuple[float, float]
) -> tuple[tuple, dict[str, float]]:
    """The parameters and the criteria of hard labels, from their block sums alone."""
    labels = [prior.assess_counts(m) for prior, m in zip(table.priors, table.counts, strict=True)]
    cells, exact = table.log_likelihood(), table.evidence() if task.conjugate else None
    return table.estimates(), _criteria(task, table.sizes, cells, cells, exact, labels, price)


def _criteria(
    task: Task,
    sizes: tuple[int, ...],
    elbo: float,
    complete: float,
    evidence: tuple[float, float] | None,
    sets: list[Assessment],
    price: tuple[float, float],
) -> dict[str, float]:
    """From the cells' terms, less their constant, those of each label set, and the effects'."""
    labels, problem = Assessment(*np.sum(sets, 0)), task.problem
    penalty = labels.penalty
    for part, (a, b), symmetric in zip(task.encoded, problem.ends, problem.symmetric, strict=True):
        count = partial(part.encoding.family.n_params, symmetric=symmetric)
        free = count(sizes[a], sizes[b])
        if part.encoding.blocks == "irrelevant":
            free -= count(sizes[a], 1) - count(1, 1)
        penalty += free * math.log(max(part.observed / (1 + symmetric), 1)) / 2
    base = task.constant + sum(price) - sum(part.encoding.effects.cost for part in task.encoded)
    values = {
        "icl_bic": base + complete + labels.hard - penalty,
        "bic": base + elbo + labels.soft - penalty,
    }
    if evidence and task.conjugate and labels.exact == len(sets):
        values = {"icl_exact": base + evidence[0] + labels.evidence} | values
    icl = values["icl_bic"] if evidence is None else base + sum(evidence) + labels.evidence
    values = {"elbo": task.constant + price[0] + elbo + labels.soft, "icl": icl} | values
    return {name: float(value) for name, value in values.items()}
