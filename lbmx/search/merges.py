"""Merging clusters by exact ICL, from block sums alone."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.special import gammaln

from lbmx.data.arrays import one_hot
from lbmx.inference.blocks import block_weights
from lbmx.inference.partitions import Partition
from lbmx.inference.problem import Problem, label_evidence
from lbmx.models.cells import ProductCells
from lbmx.search.neighbours import merge_candidates
from lbmx.search.sums import block_sums


def _join(array: np.ndarray, axis: int, first: int, second: int) -> np.ndarray:
    array = np.moveaxis(array, axis, 0).copy()
    array[first] += array[second]
    return np.moveaxis(np.delete(array, second, 0), 0, axis)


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
            block_sums(cast(ProductCells, cells), marks[0], marks[side])
            for cells, side in zip(problem.parts, problem.sides, strict=True)
        )
        return cls.given(problem, partition, sums)

    @classmethod
    def given(cls, problem: Problem, partition: Partition, sums: tuple) -> "BlockSums":
        return cls(
            problem, partition, sums, partition.counts, tuple(map(np.arange, partition.sizes))
        )

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.counts))

    def partition(self, origin: str) -> Partition:
        labels = tuple(group[z] for group, z in zip(self.groups, self.base.labels, strict=True))
        return Partition(labels, self.sizes, origin)

    def coarsened(self, partition: Partition) -> "BlockSums":
        """The table of a partition whose clusters are unions of this one's."""
        maps = []
        for own, labels, size, coarse in zip(
            self.partition("").labels, partition.labels, self.sizes, partition.sizes, strict=True
        ):
            maps.append(np.zeros((size, coarse)))
            maps[-1][own, labels] = 1
        pairs = zip(self.sums, self.problem.sides, strict=True)
        return BlockSums.given(
            self.problem, partition, tuple(maps[0].T @ x @ maps[s] for x, s in pairs)
        )

    def one_row(self) -> "BlockSums":
        """The table with all the rows in one cluster."""
        partition = self.partition("")
        return self.coarsened(partition.relabel(0, 0 * partition.labels[0], 1))

    def estimates(self) -> tuple[dict[str, np.ndarray], ...]:
        """Each part's most likely parameters."""
        return tuple(
            cells.family.closed_forms.estimate(sums, np.ones(sums.shape[1:]), "likelihood")
            for cells, sums in zip(self.problem.parts, self.sums, strict=True)
        )

    def log_likelihood(self) -> float:
        """That of the cells at those parameters, less their constant."""
        each = zip(self.problem.parts, self.sums, self.estimates(), strict=True)
        total = sum(
            (sums * cells.family.closed_forms.natural(params)).sum() for cells, sums, params in each
        )
        return float(total) / (2 if self.problem.symmetric else 1)

    def _parts(self) -> Iterator[tuple[Any, int, np.ndarray, np.ndarray]]:
        """Each part's closed forms, column side, sums, and evidence terms by block."""
        problem = self.problem
        for cells, side, sums in zip(problem.parts, problem.sides, self.sums, strict=True):
            weight, fold = block_weights(
                np.ones(sums.shape[1]), np.ones(sums.shape[2]), problem.symmetric
            )
            closed_forms: Any = cells.family.closed_forms
            yield closed_forms, side, sums, closed_forms.evidence_terms(sums * fold) * weight

    def _labels(self, counts: np.ndarray) -> Any:
        prior = float(np.asarray(self.problem.concentration))
        return label_evidence(counts, np.ones(counts.shape), prior, self.problem.equal)

    def icl(self) -> float:
        """Exact ICL, less the cells' constant."""
        cells = sum(
            closed_forms.evidence(terms.sum((1, 2))) for closed_forms, _, _, terms in self._parts()
        )
        return float(cells + sum(map(self._labels, self.counts)))

    def gains(self, side: int, labelled: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """What merging each pair of a side's clusters adds to ICL, best first; and the pairs.

        If not `labelled`, only the cells count, and not the labels' prior.
        """
        counts = self.counts[side]
        by_part = list(zip(self.problem.sides, self.sums, strict=True))
        a, b = merge_candidates(
            [sums for _, sums in by_part if side == 0]
            + [sums.swapaxes(1, 2) for own, sums in by_part if own == side]
        )
        if not len(a):
            return np.zeros(0), np.zeros((0, 2), int)
        gain = np.full(len(a), self._labels(_join(counts, 0, 0, 1)) - self._labels(counts))
        if not self.problem.equal:
            prior = float(np.asarray(self.problem.concentration))
            own = (
                gammaln(counts[a] + counts[b] + prior)
                - gammaln(counts[a] + prior)
                - gammaln(counts[b] + prior)
            )
            first = _join(counts, 0, 0, 1)[0], counts[0], counts[1]
            gain += own - gammaln(np.add(first, prior)) @ [1, -1, -1]
        gain *= labelled
        for closed_forms, own_side, sums, terms in self._parts():
            if self.problem.graph:
                change = self._graph_change(closed_forms, sums, terms, a, b)
            elif side in (0, own_side):
                lines, old = (sums.swapaxes(1, 2), terms.sum(1)) if side else (sums, terms.sum(2))
                change = (
                    closed_forms.evidence_terms(lines[:, a] + lines[:, b]).sum(2)
                    - old[:, a]
                    - old[:, b]
                )
            else:
                continue
            total = terms.sum((1, 2))
            gain += closed_forms.evidence(total[:, None] + change) - closed_forms.evidence(total)
        order = np.argsort(-gain, kind="stable")
        return gain[order], np.c_[a, b][order]

    def _graph_change(
        self, closed_forms: Any, sums: np.ndarray, terms: np.ndarray, a: np.ndarray, b: np.ndarray
    ) -> np.ndarray:
        others = np.arange(sums.shape[1])
        others = (others != a[:, None]) & (others != b[:, None])
        inside = sums[:, a, a] + sums[:, a, b] + sums[:, b, a] + sums[:, b, b]
        new = closed_forms.evidence_terms(inside / 2 if self.problem.symmetric else inside)
        for axis in self.problem.axes:
            lines = sums.swapaxes(1, 2) if axis else sums
            new = new + (closed_forms.evidence_terms(lines[:, a] + lines[:, b]) * others).sum(2)
        touching = terms.sum(1) + terms.sum(2)
        twice = terms[:, a, a] + terms[:, a, b] + terms[:, b, a] + terms[:, b, b]
        return new - (touching[:, a] + touching[:, b] - twice)

    def merge(self, side: int, first: int, second: int) -> "BlockSums":
        """Put cluster `second` into `first`, which has the lower number."""
        sums = []
        for own, each in zip(self.problem.sides, self.sums, strict=True):
            each = _join(each, 1, first, second) if side == 0 else each
            sums.append(_join(each, 2, first, second) if side == own else each)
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
