"""Nested levels of clusters around a fitted one, from which any size is cut without the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lbmx.data.arrays import one_hot
from lbmx.inference.driver import Driver
from lbmx.inference.partitions import Partition, confusion
from lbmx.inference.problem import Problem
from lbmx.model.encoding import Encoded, Encoding
from lbmx.model.proportions import Proportions
from lbmx.model.solvers.updates import has_effects, take_blocks
from lbmx.selection.criteria import assess, assess_table, effects_price
from lbmx.selection.descent import refit
from lbmx.selection.merges import BlockSums
from lbmx.selection.moves import Sizes
from lbmx.selection.solution import Solution, ordered
from lbmx.selection.splits import item_sums
from lbmx.selection.task import Task

Ends = tuple[tuple[int, int], ...]
MOST = 200  # clusters on a side, past which the order of merges would take long to find


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The finest labels of each side, and the order in which its clusters merge.

    Every level has the effects of the chosen one. With closed forms, the finest blocks' `sums`
    give the parameters and criteria of every size.
    Otherwise `params` holds those of each level, which were fitted on the data.
    """

    labels: tuple[np.ndarray, ...]
    merges: tuple[np.ndarray, ...]  # pairs, numbered as the clusters are when they merge
    levels: list[tuple[Sizes, dict[str, float]]]  # sizes and criteria, coarsest first
    constants: tuple[tuple[float, int], ...]  # each part's, with its number of cells
    prior: tuple[float, bool]  # the proportions' concentration, and whether they are equal
    sums: tuple[np.ndarray, ...] = ()
    params: dict[Sizes, tuple] = field(default_factory=dict)
    price: tuple[float, float] = (0.0, 0.0)  # what the chosen level's effects add to the criteria

    @property
    def finest(self) -> Sizes:
        return tuple(len(pairs) + 1 for pairs in self.merges)

    def groups(self, sizes: Sizes) -> tuple[np.ndarray, ...]:
        """Where each of the finest clusters has gone, at these sizes."""
        groups = [np.arange(size) for size in self.finest]
        for group, pairs, size in zip(groups, self.merges, sizes, strict=True):
            for first, second in pairs[: len(group) - size]:
                group[:] = np.where(group == second, first, group - (group > second))
        return tuple(groups)

    def partition(self, sizes: Sizes) -> Partition:
        pairs = zip(self.groups(sizes), self.labels, strict=True)
        return Partition(tuple(group[labels] for group, labels in pairs), sizes, "merged")

    def _task(self, encodings: Sequence[Encoding], ends: Ends, symmetric: Sequence[bool]) -> Task:
        """The fit's task, less its cells."""
        parts = tuple(
            Encoded.hollow(encoding, (self.labels[a], self.labels[b]), *own)
            for encoding, (a, b), own in zip(encodings, ends, self.constants, strict=True)
        )
        cells, count = tuple(part.cells for part in parts), len(self.labels)
        priors = (Proportions(*self.prior),) * count
        problem = Problem(cells, priors, (None,) * count, ends, tuple(symmetric))
        return Task(problem, problem, parts, False)

    def cut(
        self, sizes: Sizes, encodings: Sequence[Encoding], ends: Ends, symmetric: Sequence[bool]
    ) -> Solution:
        """The model at these sizes, with plain proportions and each item wholly in one cluster."""
        task, partition = self._task(encodings, ends, symmetric), self.partition(sizes)
        if self.sums:
            fine = BlockSums.given(task.problem, Partition(self.labels, self.finest), self.sums)
            params, criteria = assess_table(task, fine.coarsened(partition), self.price)
        elif sizes in self.params:
            params, criteria = self.params[sizes], dict(self.levels)[sizes]
        else:
            params = self._averaged(sizes, ends)
            criteria = dict.fromkeys(self.levels[0][1], np.nan)
        marks = tuple(map(one_hot, partition.labels, sizes))
        weights = tuple(np.ones(len(m)) if self.prior[1] else m for m in partition.counts)
        return Solution(
            *ordered(task, partition, marks, weights, params), criteria, np.zeros(0), True, "merged"
        )

    def _averaged(self, sizes: Sizes, ends: Ends) -> tuple:
        """The finest blocks' parameters, averaged by their cells; discrete ones, the largest's."""
        counts, found = Partition(self.labels, self.finest).counts, []
        shares = [
            one_hot(g, k) * m[:, None]
            for g, k, m in zip(self.groups(sizes), sizes, counts, strict=True)
        ]
        for part, pair in zip(self.params[self.finest], ends, strict=True):
            rows, columns = (shares[s] / shares[s].sum(0) for s in pair)
            found.append(
                {
                    name: np.einsum("ak,bl,ab...->kl...", rows, columns, x)
                    if x.dtype.kind == "f" and x.shape[:2] != (1, 1)
                    else take_blocks(x, rows.argmax(0), columns.argmax(0))
                    for name, x in part.items()
                }
            )
        return tuple(found)


def _nest(problem: Problem, chosen: Partition, fine: Partition) -> Partition:
    """Clusters close to the fine ones, each of which lies inside one of the chosen."""
    nested = fine
    for side, (coarse, size) in enumerate(zip(chosen.labels, chosen.sizes, strict=True)):
        own, count = fine.labels[side], fine.sizes[side]
        if count <= size:
            nested = nested.relabel(side, coarse, size)
            continue
        parents = confusion(own, coarse, count).argmax(1)
        parents = np.append(parents, np.setdiff1d(np.arange(size), parents))
        allowed = coarse[:, None] == parents
        memberships = (one_hot(own, len(parents)) + np.float32(1e-3)) * allowed
        memberships /= memberships.sum(1, keepdims=True)
        projections = item_sums(problem, fine, side)
        for _ in range(2):
            memberships = refit(projections, memberships, allowed).astype(np.float32)
        nested = nested.relabel(side, memberships.argmax(1), len(parents))
    return nested.compact()


def _merges(table: BlockSums, side: int, chosen: np.ndarray) -> tuple[np.ndarray, BlockSums]:
    """The greedy merges of a side that pass through the chosen labels; and the table there."""
    parents, pairs, there = np.zeros(table.sizes[side], int), [], table
    parents[table.partition("").labels[side]] = chosen
    while len(parents) > 1:
        best = table.gains(side, labelled=side == 0)[1]
        if inside := len(set(parents)) < len(parents):
            best = np.vstack([best, np.argwhere(np.triu(parents[:, None] == parents, 1))])
            best = best[parents[best[:, 0]] == parents[best[:, 1]]]
        pairs.append(best[0])
        table, parents = table.merge(side, *best[0]), np.delete(parents, best[0][1])
        there = table if inside else there
    return np.array(pairs, np.int32).reshape(-1, 2), there


def _sizes(rows: int, chosen: Sizes, finest: Sizes) -> Sizes:
    """A level's sizes. The columns follow the rows, on the log scale, through the chosen size."""
    known = np.log([1, chosen[0], finest[0]])
    return rows, *(
        own
        if rows == chosen[0]
        else round(np.exp(np.interp(np.log(rows), known, np.log([min(own, 2), own, most]))))
        for own, most in zip(chosen[1:], finest[1:], strict=True)
    )


def build(task: Task, solution: Solution, fine: Partition | None) -> Hierarchy:
    """The hierarchy through a solution, with no level `valued` yet."""
    chosen = solution.partition
    nested = _nest(task.proposal, chosen, fine) if fine else chosen
    table = BlockSums.of(task.holding(solution.effects) if task.summable else task.proposal, nested)
    merges, plain = [], table.priors[0]
    for side, labels in enumerate(chosen.labels):
        pairs, table = _merges(table, side, labels)
        merges.append(pairs)
    labels16 = tuple(labels.astype(np.int16) for labels in nested.labels)
    return Hierarchy(labels16, tuple(merges), [], (), (float(plain.concentration), plain.equal))


def valued(
    hierarchy: Hierarchy, driver: Driver, task: Task, solution: Solution, pad: Callable
) -> Hierarchy:
    """With the parameters and the criteria of each level, under the task that gave the solution.

    The other levels have plain proportions, whatever priors the solution has.
    """
    task, effects, finest = task.plain, solution.effects, hierarchy.finest
    problem, price, table = task.holding(effects), effects_price(task, effects), None
    if task.summable:
        table = BlockSums.of(problem, hierarchy.partition(finest))
    constants = tuple((float(part.constant), part.observed) for part in task.encoded)
    sums, driver = table.sums if table else (), replace(driver, problem=_frozen(problem))
    hierarchy = replace(
        hierarchy, levels=[], constants=constants, sums=sums, params={}, price=price
    )
    for rows in range(1, finest[0] + 1):
        sizes = _sizes(rows, solution.sizes, finest)
        partition = hierarchy.partition(sizes)
        if sizes == solution.sizes:
            criteria, hierarchy.params[sizes] = solution.criteria, solution.params
        elif table:
            criteria = assess_table(task, table.coarsened(partition), price)[1]
        else:
            state = driver.start([partition], pad(finest) if not driver.on_host else sizes)[0].state
            criteria = assess(task, state, sizes, effects or (None,) * len(task.encoded))
            hierarchy.params[sizes] = tuple(
                {name: x[: sizes[a], : sizes[b]] for name, x in part.items()}
                for part, (a, b) in zip(state.params, problem.ends, strict=True)
            )
        hierarchy.levels.append((sizes, criteria))
    return hierarchy


def _frozen(problem: Problem) -> Problem:
    """A problem that holds its effects, and whose starts keep those and any labels as they are."""

    def frozen(cells: Any) -> Any:
        sides = (
            replace(side, start=own.mean[..., 0], random=False, centred=False)
            for side, own in zip(cells.sides, cells.effects, strict=True)
        )
        return replace(cells, sides=tuple(sides), effects=None)

    parts = tuple(frozen(x) if has_effects(x) else x for x in problem.parts)
    return replace(problem, parts=parts, known=(None,) * len(problem.known))
