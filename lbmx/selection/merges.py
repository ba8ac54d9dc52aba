"""Merging clusters by exact ICL, from block sums alone."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from lbmx.data.arrays import one_hot
from lbmx.data.compiling import jit
from lbmx.inference.partitions import Partition, padded
from lbmx.inference.problem import Problem
from lbmx.model.cells.products import ProductCells
from lbmx.model.proportions import Proportions
from lbmx.model.solvers.blocks import Blocks
from lbmx.model.sums import block_sums
from lbmx.selection.pairs import merge_candidates


def _join(array: np.ndarray, axis: int, first: int, second: int) -> np.ndarray:
    before, kept = (slice(None),) * axis, np.arange(array.shape[axis] - 1)
    joined: Any = array.take(kept + (kept >= second), axis)
    joined[(*before, first)] += array.take(second, axis)
    return joined


def coarsened_sums(
    sums: np.ndarray, fine: list[np.ndarray], coarse: list[np.ndarray]
) -> np.ndarray:
    """A term's sums under labels, of its rows and of its columns, that join the fine ones."""
    maps = []
    for own, labels, size in zip(fine, coarse, sums.shape[1:], strict=True):
        maps.append(np.zeros((size, labels.max() + 1)))
        maps[-1][own, labels] = 1
    return maps[0].T @ sums @ maps[1]


def _graph_change(
    closed_forms: Any,
    sums: np.ndarray,
    terms: Any,
    a: np.ndarray,
    b: np.ndarray,
    symmetric: bool,
) -> np.ndarray:
    others = np.arange(sums.shape[1])
    others = (others != a[:, None]) & (others != b[:, None])
    inside = sums[:, a, a] + sums[:, a, b] + sums[:, b, a] + sums[:, b, b]
    new = closed_forms.evidence_terms(inside / 2 if symmetric else inside)
    for axis in range(2 - symmetric):
        lines = sums.swapaxes(1, 2) if axis else sums
        new = new + (closed_forms.evidence_terms(lines[:, a] + lines[:, b]) * others).sum(2)
    touching = terms.sum(1) + terms.sum(2)
    twice = terms[:, a, a] + terms[:, a, b] + terms[:, b, a] + terms[:, b, b]
    return new - (touching[:, a] + touching[:, b] - twice)


@jit(2)
def _sums_on_device(problem: Problem, labels: tuple, capacity: tuple[int, ...]) -> list:
    marks = list(map(one_hot, labels, capacity))
    terms = zip(problem.parts, problem.ends, strict=True)
    return [cells.statistics(0, cells.project(0, marks[b]), marks[a]) for cells, (a, b) in terms]


@dataclass(frozen=True, eq=False)
class BlockSums:
    """The block sums of a partition, after the merges that `groups` records."""

    problem: Problem
    base: Partition
    sums: tuple[np.ndarray, ...]
    counts: tuple[np.ndarray, ...]
    groups: tuple[np.ndarray, ...]  # per side, where each cluster of `base` has gone

    @classmethod
    def of(cls, problem: Problem, partition: Partition) -> "BlockSums":
        marks = list(map(one_hot, partition.labels, partition.sizes))
        sums = tuple(
            block_sums(cast(ProductCells, cells), marks[a], marks[b])
            for cells, (a, b) in zip(problem.parts, problem.ends, strict=True)
        )
        return cls.given(problem, partition, sums)

    @classmethod
    def on_device(cls, problem: Problem, partition: Partition) -> "BlockSums":
        """With sums in the precision of the fit, which is enough to propose moves."""
        sizes = partition.sizes
        found = _sums_on_device(problem, partition.labels, padded(sizes))
        terms = zip(found, problem.ends, strict=True)
        sums = tuple(np.asarray(x, float)[:, : sizes[a], : sizes[b]] for x, (a, b) in terms)
        return cls.given(problem, partition, sums)

    @classmethod
    def given(cls, problem: Problem, partition: Partition, sums: tuple) -> "BlockSums":
        return cls(
            problem, partition, sums, partition.counts, tuple(map(np.arange, partition.sizes))
        )

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.counts))

    @property
    def priors(self) -> tuple[Proportions, ...]:
        return cast(tuple[Proportions, ...], self.problem.priors)

    def partition(self, origin: str) -> Partition:
        labels = tuple(group[z] for group, z in zip(self.groups, self.base.labels, strict=True))
        return Partition(labels, self.sizes, origin)

    def coarsened(self, partition: Partition) -> "BlockSums":
        """The table of a partition whose clusters are unions of this one's."""
        own = self.partition("").labels
        sums = (
            coarsened_sums(
                x, *([labels[end] for end in ends] for labels in (own, partition.labels))
            )
            for x, ends in zip(self.sums, self.problem.ends, strict=True)
        )
        return BlockSums.given(self.problem, partition, tuple(sums))

    def blocks(self, term: int) -> Blocks:
        sums, problem = self.sums[term], self.problem
        live: Any = tuple(np.ones(size, bool) for size in sums.shape[1:])
        return Blocks.given(problem.parts[term], sums, live, problem.symmetric[term])

    def estimates(self) -> tuple[dict[str, np.ndarray], ...]:
        """Each part's most likely parameters."""
        each: Any = map(self.blocks, range(len(self.sums)))
        return tuple(x.family.closed_forms.estimate(x.sums, x.weight, "likelihood") for x in each)

    def log_likelihood(self) -> float:
        """That of the cells at those parameters, less their constant."""
        problem = self.problem
        each = zip(problem.parts, problem.symmetric, self.sums, self.estimates(), strict=True)
        return sum(
            float((sums * cells.family.closed_forms.natural(params)).sum()) / (1 + symmetric)
            for cells, symmetric, sums, params in each
        )

    def evidence(self) -> tuple[float, float]:
        """The cells' marginal log-likelihood, less their constant; and what learnt priors add."""
        each = list(map(self.blocks, range(len(self.sums))))
        return float(sum(x.evidence() for x in each)), sum(x.prior_gain() for x in each)

    def icl(self) -> float:
        """ICL, less the cells' constant."""
        sets = zip(self.priors, self.counts, strict=True)
        return sum(self.evidence()) + float(sum(prior.count_evidence(m) for prior, m in sets))

    def gains(self, side: int, labelled: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """What merging each pair of a side's clusters adds to ICL, best first; and the pairs.

        If not `labelled`, only the cells count, and not the labels' prior.
        """
        counts, problem = self.counts[side], self.problem
        a, b = merge_candidates(
            [
                sums.swapaxes(1, 1 + axis)
                for axis in (0, 1)
                for sums, ends in zip(self.sums, problem.ends, strict=True)
                if ends[axis] == side
            ]
        )
        if not len(a):
            return np.zeros(0), np.zeros((0, 2), int)
        gain = -self.priors[side].split_gains(counts, counts[a], counts[b], False) * labelled
        for term, axis in dict(each[:2] for each in problem.contacts(side)).items():
            sums, terms = self.sums[term], self.blocks(term).evidence_terms
            closed_forms = problem.parts[term].family.closed_forms
            if problem.ends[term] == (side, side):
                change = _graph_change(closed_forms, sums, terms, a, b, problem.symmetric[term])
            else:
                lines, old = sums.swapaxes(1, 1 + axis), terms.sum(2 - axis)
                new = closed_forms.evidence_terms(lines[:, a] + lines[:, b]).sum(2)
                change = new - old[:, a] - old[:, b]
            total = terms.sum((1, 2))
            gain += closed_forms.evidence(total[:, None] + change) - closed_forms.evidence(total)
        order = np.argsort(-gain, kind="stable")
        return gain[order], np.stack([a[order], b[order]], 1)

    def merge(self, side: int, first: int, second: int) -> "BlockSums":
        """Put cluster `second` into `first`, which has the lower number."""
        sums = []
        for (a, b), each in zip(self.problem.ends, self.sums, strict=True):
            each = _join(each, 1, first, second) if side == a else each
            sums.append(_join(each, 2, first, second) if side == b else each)
        counts, groups = list(self.counts), list(self.groups)
        counts[side] = _join(counts[side], 0, first, second)
        groups[side] = np.where(
            groups[side] == second, first, groups[side] - (groups[side] > second)
        )
        return replace(self, sums=tuple(sums), counts=tuple(counts), groups=tuple(groups))

    def path(
        self, least: tuple[int, ...], stride: int = 5, lazy: bool = False, labelled: bool = True
    ) -> Iterator["BlockSums"]:
        """This table, then the result of each greedy merge, down to `least` clusters.

        Ranking the pairs costs K^2 L, so far from the end one ranking serves for several disjoint
        pairs: a side's excess over `stride`. If `lazy`, a side is ranked anew only when its last
        ranking leads.
        """
        table, leads, ranked = self, np.full(len(least), np.inf), dict[int, np.ndarray]()
        yield table
        while sides := [s for s, size in enumerate(table.sizes) if size > least[s]]:
            side = sides[leads[sides].argmax()]
            if side not in ranked:
                gains, ranked[side] = table.gains(side, labelled)
                leads[side] = gains[0]
                continue
            pairs, ranked, leads = ranked[side], {}, np.where(lazy, leads, np.inf)
            quota, used = max(1, (table.sizes[side] - least[side]) // stride), set[int]()
            names = np.arange(table.sizes[side])
            for a, b in pairs[: 4 * quota].tolist():
                if len(used) < 2 * quota and used.isdisjoint((a, b)):
                    used |= {a, b}
                    table = table.merge(side, names[a], names[b])
                    names = names - (names > names[b])
                    yield table

    def reduce(self, sizes: tuple[int, ...], origin: str = "merged") -> Partition:
        (last,) = deque(self.path(sizes, lazy=True), 1)  # the tables on the way are not kept
        return last.partition(origin)
