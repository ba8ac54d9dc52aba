"""Starts and moves for labels that change over time."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import entr, rel_entr, softmax

from lbmx.data.arrays import one_hot
from lbmx.data.timed import Grid
from lbmx.inference.driver import Driver
from lbmx.inference.partitions import Partition, best_match, padded
from lbmx.inference.problem import Problem
from lbmx.model.effects.lasting import with_lasting
from lbmx.model.effects.values import LEVELS
from lbmx.model.encoding import Encoding
from lbmx.model.sums import projected_statistics
from lbmx.selection.dataset import Dataset
from lbmx.selection.starting.kmeans import kmeans
from lbmx.selection.starting.spectral import Residuals
from lbmx.selection.task import Task

_SWEEPS = 2  # for each fresh attempt at one period's labels
_ROUNDS = 6  # of subspace iteration
_ORDERS = 120
WINDOWS = 1, 0, 0.5, 0.25, 0.75  # a start adds up T ** this many periods at a time

Marks = list[np.ndarray]  # the memberships of each label set, (T, n, K), with 0 for the absent


def _log_shares(memberships: np.ndarray) -> np.ndarray:
    counts = memberships.sum(1, keepdims=True) + 0.5
    return np.log(counts / counts.sum(2, keepdims=True))


def _persistence(overlap: np.ndarray) -> float:
    """The nats that a chance of staying gains over chance, given (K, K) moves between periods."""
    total = max(overlap.sum(), 1)
    stayed, chance = overlap.trace() / total, overlap.sum(0) @ overlap.sum(1) / total**2
    gain = rel_entr([stayed, 1 - stayed], np.clip([chance, 1 - chance], 1e-9, 1)).sum()
    return total * gain if stayed > chance else 0.0


@dataclass(eq=False)
class Periods:
    """A task's guide, from its proposal. Sums are (M, T, K, L), with the statistics of every part.

    Unless the labels are `chained`, only the blocks' parameters tie the periods together.
    """

    problem: Problem
    grids: Sequence[Grid]
    chained: bool
    _points: dict[int, tuple[int, Marks]] = field(default_factory=dict)
    _apart: dict[tuple[int, ...], Marks] = field(default_factory=dict)

    @property
    def _graph(self) -> bool:
        return len(self.grids) == 1

    def _view(self, axis: int, other: np.ndarray) -> np.ndarray:
        flat = self.grids[axis - 1].gather(other)
        found = np.hstack([projected_statistics(x, axis, flat) for x in self.problem.parts])
        return np.moveaxis(self.grids[-axis].spread(found), 2, 0)

    def _sums(self, marks: Marks) -> np.ndarray:
        sums = marks[0].swapaxes(1, 2) @ self._view(0, marks[-1])
        return sums.astype(float) / (1 + self.problem.symmetric[0])

    def _law(self, sums: np.ndarray) -> np.ndarray:
        parts = self.problem.parts
        each = np.split(sums.sum(1), np.cumsum([len(x.background) for x in parts])[:-1])
        forms: Any = (cells.family.closed_forms for cells in parts)
        return np.vstack(
            [own.natural(own.estimate(x, 1.0, "mean")) for own, x in zip(forms, each, strict=True)]
        )

    def _marks(self, partition: Partition) -> Marks:
        return list(map(Grid.spread, self.grids, map(one_hot, partition.labels, partition.sizes)))

    def _embedded(self, length: int, rank: int, rng: np.random.Generator) -> Marks:
        """(windows, n, rank) coordinates, from the residuals added up over `length` periods."""
        count, parts = len(self.grids[0].numbers), list(map(Residuals.of, self.problem.parts))
        shape = -(-count // length), self.grids[-1].numbers.shape[1], rank + 4
        basis, found = rng.standard_normal(shape, np.float32), {}
        for axis in (0, 1) * _ROUNDS:
            flat = self.grids[axis - 1].gather(basis[np.arange(count) // length])
            joined = self.grids[-axis].spread(np.hstack([x.times(axis, flat) for x in parts]))
            joined = np.add.reduceat(joined, range(0, count, length)) if length > 1 else joined
            values, vectors = np.linalg.eigh((joined.swapaxes(1, 2) @ joined).astype(float))
            values, vectors = (x[..., ::-1][..., : rank + 4] for x in (values, vectors))
            found[axis] = joined @ vectors.astype(np.float32)
            basis = found[axis] / np.sqrt(values.clip(1e-6 * values[:, :1] + 1e-30))[:, None]
            basis = basis.astype(np.float32)
        return [found[0], found[1]]

    def _spectral(self, length: int, sizes: tuple[int, ...], rng: np.random.Generator) -> Marks:
        """Clusters that last for `length` periods, numbered apart in each such window."""
        rank, marks = max(sizes), []
        if self._points.get(length, (0,))[0] < rank:
            self._points[length] = rank + 2, self._embedded(length, rank + 2, rng)
        points = [x[..., :rank] for x in self._points[length][1]]
        points = [np.dstack(points[: 2 - self.problem.symmetric[0]])] if self._graph else points
        for grid, windows, size in zip(self.grids, points, sizes, strict=True):
            labels = np.zeros(grid.numbers.shape, int)
            for first, own in zip(itertools.count(0, length), windows):
                kept = grid.mask[first : first + length].any(0)
                labels[first : first + length, kept] = kmeans(own[kept], size, rng)
            marks.append(one_hot(labels, size) * grid.mask[..., None])
        return marks

    def start(self, number: int, sizes: tuple[int, ...], rng: np.random.Generator) -> Partition:
        """Spectral clusters in windows of time. The fullest window's blocks label the others."""
        count = len(self.grids[0].numbers)
        length = round(count ** WINDOWS[number % len(WINDOWS)])
        marks = self._aligned(self._spectral(length, sizes, rng), None)
        sums = self._sums(marks)
        contrast = (
            sums * (self._law(sums) - self._law(sums.sum((2, 3), keepdims=True)))[:, None]
        ).sum((0, 2, 3))
        first = int(contrast.argmax()) // length * length
        marks = self._mended(self._mended(marks, rng, slice(first, first + length)), rng)
        return Partition(self._labels(marks), sizes, "spectral")

    def mend(self, partition: Partition, rng: np.random.Generator) -> list[Partition]:
        """The proposal's blocks may favour a numbering that a chain would not, so it gets both."""
        mended = replace(partition, labels=self._labels(self._mended(self._marks(partition), rng)))
        moved = mended.signature() != partition.signature()
        return [mended, partition] if self.chained and moved else [mended]

    def _labels(self, marks: Marks) -> tuple[np.ndarray, ...]:
        return tuple(grid.gather(x).argmax(1) for grid, x in zip(self.grids, marks, strict=True))

    def _mended(self, marks: Marks, rng: np.random.Generator, window: slice = slice(None)) -> Marks:
        """Each period can be stuck in an optimum of its own, under the blocks of a `window`.

        In a chain its neighbours draw it out, once its clusters have the right numbers.
        """
        law = self._law((sums := self._sums(marks))[:, window])
        renumbered = self._renumbered(marks, sums, law, rng)
        if not self.chained:
            return self._aligned(self._retried(marks, renumbered, law, rng), law)
        return self._aligned(renumbered, law)

    def _renumbered(self, marks: Marks, sums: np.ndarray, law: np.ndarray, rng: Any) -> Marks:
        """Each period's clusters under the numbers with which its blocks best fit the law.

        Every order of the columns' clusters is tried, or a sample of many.
        """
        size, marks = law.shape[2], [x.copy() for x in marks]
        if math.factorial(size) <= _ORDERS:
            orders = np.array(list(itertools.permutations(range(size))))
        else:
            orders = np.vstack([np.arange(size), rng.random((_ORDERS, size)).argsort()])
        for t, own in enumerate(sums.swapaxes(0, 1)):
            if self._graph:
                inside = best_match(law.diagonal(0, 1, 2).T @ own.diagonal(0, 1, 2))
                tried = np.vstack([orders, inside])
                scores = np.einsum("mokl,mkl->o", own[:, tried[..., None], tried[:, None]], law)
                marks[0][t] = marks[0][t][:, tried[scores.argmax()]]
                continue
            scores = np.tensordot(own[..., orders], law, ([0, 3], [0, 2]))
            places = scores[:, scores.max(2).sum(0).argmax()].argmax(1)
            columns = best_match(np.tensordot(law[:, places], own, ([0, 1], [0, 1])))
            rows = best_match(np.tensordot(law, own[..., columns], ([0, 2], [0, 2])))
            marks[0][t], marks[1][t] = marks[0][t][:, rows], marks[1][t][:, columns]
        return marks

    def _retried(self, marks: Marks, renumbered: Marks, law: np.ndarray, rng: Any) -> Marks:
        """Each period's best from its own columns, its neighbours' and its spectral ones."""

        def heights(marks: Marks) -> np.ndarray:
            labels = sum((x * _log_shares(x) + entr(x)).sum((1, 2)) for x in marks)
            return (self._sums(marks) * law[:, None]).sum((0, 2, 3)) + labels

        if (sizes := tuple(x.shape[2] for x in marks)) not in self._apart:
            self._apart[sizes] = self._spectral(1, sizes, rng)
        apart = self._renumbered(self._apart[sizes], self._sums(self._apart[sizes]), law, rng)
        best, record = [x.copy() for x in marks], heights(marks)
        tables = law.swapaxes(1, 2)[:, None].astype(np.float32), law[:, None].astype(np.float32)
        for columns in *(np.roll(marks[-1], x, 0) for x in (0, 1, -1)), renumbered[-1], apart[-1]:
            new, logs = [columns] * len(marks), list[Any]([0] * len(marks))
            for side in [*range(len(marks))] * _SWEEPS:
                met = {axis: new[other] for _, axis, other in self.problem.contacts(side)}
                scores = sum((self._view(axis, x) @ tables[axis]).sum(0) for axis, x in met.items())
                new[side] = softmax(scores + logs[side], 2) * self.grids[side].mask[..., None]
                logs[side] = _log_shares(new[side])
            height = heights(new)
            better, record = height > record, np.maximum(height, record)
            for old, own in zip(best, new, strict=True):
                old[better] = own[better]
        return [one_hot(x.argmax(2), x.shape[2]) * x.any(2, keepdims=True) for x in best]

    def _aligned(self, marks: Marks, law: np.ndarray | None) -> Marks:
        """Keep the numbers that the rows last had, unless the law clearly tells otherwise."""
        sums, last = None if law is None else self._sums(marks), [x[0].copy() for x in marks]
        for t in range(1, len(marks[0])):
            overlaps = [old.T @ x[t] for old, x in zip(last, marks, strict=True)]
            orders = list(map(best_match, overlaps))
            margin = math.log(marks[0].shape[1] * marks[-1].shape[1])
            for x, order in zip(overlaps, orders, strict=True) if self.chained else ():
                margin += _persistence(x[:, order]) - _persistence(x)
            if (
                sums is None
                or ((sums[:, t] - sums[:, t][:, orders[0]][..., orders[-1]]) * law).sum() < margin
            ):
                for x, order in zip(marks, orders, strict=True):
                    x[t] = x[t][:, order]
            last = [
                np.where(x[t].any(1)[:, None], x[t], old)
                for old, x in zip(last, marks, strict=True)
            ]
        return marks


@dataclass(frozen=True, eq=False)
class Timeline(Dataset):
    """One term over time. Each label set's prior has its grid."""

    def task(self, encodings: Sequence[Encoding], partition: Partition | None = None) -> Task:
        """The lasting parts of any random levels are those at a partition, or at one cluster."""
        task = guided(super().task(encodings), self.priors)
        problem, (part,) = task.problem, task.encoded
        if not lasts(task):
            return task
        alone = Partition(tuple(np.zeros(n, int) for n in problem.lengths), (1,) * len(self.priors))
        partition, effects, sides = partition or alone, part.encoding.effects, [*part.cells.sides]
        driver = Driver(problem, np.random.default_rng(0), lambda: False)
        state = driver.start(
            [partition], partition.sizes if driver.on_host else padded(partition.sizes)
        )[0].state
        for axis, own in enumerate(problem.folded(state)[1][0][: 2 - problem.symmetric[0]]):
            if sides[axis].random:
                given = own, self.priors[-axis].grid, partition.labels[-axis]
                sides[axis], variance, price = with_lasting(sides[axis], *given)
                pooled = effects.pooled | {f"{LEVELS[axis]}_lasting": variance}
                effects = replace(effects, pooled=pooled, cost=effects.cost + price)
        cells = replace(part.cells, sides=(sides[0], sides[1 - problem.symmetric[0]]))
        part = replace(part, cells=cells, encoding=replace(part.encoding, effects=effects))
        return replace(task, problem=replace(problem, parts=(cells,)), encoded=(part,))


def lasts(task: Task) -> bool:
    """Whether a task has random levels."""
    return bool(set(LEVELS) & set(task.encoded[0].encoding.effects.spreads))


def guided(task: Task, priors: Sequence) -> Task:
    """The usual test of the residuals knows no periods, so the task keeps no cells for it."""
    guide = Periods(task.proposal, [prior.grid for prior in priors], priors[0].linked)
    return replace(task, guide=guide, encoded=tuple(replace(x, seen=None) for x in task.encoded))
