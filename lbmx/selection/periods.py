"""Starts and moves for labels that change over time, where only the rates tie times together."""

import itertools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import entr, softmax
from sklearn.utils.extmath import randomized_svd

from lbmx.data.arrays import one_hot
from lbmx.data.slices import Slices
from lbmx.inference.partitions import Partition, best_match
from lbmx.model.cells.products import ProductCells
from lbmx.model.sums import projected_statistics
from lbmx.selection.kmeans import kmeans

_SWEEPS = 2  # for each fresh attempt at one time's labels
_ORDERS = 120

Pair = tuple[np.ndarray, ...]  # memberships, (T, n, K) and (T, d, L)


def _renumbered(
    columns: np.ndarray, sums: np.ndarray, law: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each time's column memberships, under the numbers with which its blocks best fit the law.

    For every order of the columns' clusters, or a sample of many, each row cluster takes its best
    place. The best order is then mended by one assignment.
    """
    size, result = columns.shape[2], np.empty_like(columns)
    if math.factorial(size) <= _ORDERS:
        orders = np.array(list(itertools.permutations(range(size))))
    else:
        orders = np.vstack([np.arange(size), rng.random((_ORDERS, size)).argsort()])
    for t in range(len(columns)):
        scores = np.tensordot(sums[:, t][..., orders], law, ([0, 3], [0, 2]))
        places = scores[:, scores.max(2).sum(0).argmax()].argmax(1)
        result[t] = columns[t][
            :, best_match(np.tensordot(law[:, places], sums[:, t], ([0, 1], [0, 1])))
        ]
    return result


def _log_shares(memberships: np.ndarray) -> np.ndarray:
    counts = memberships.sum(1, keepdims=True) + 0.5
    return np.log(counts / counts.sum(2, keepdims=True))


@dataclass(eq=False)
class Periods:
    """A task's guide. Sums are (M, T, K, L), with the statistics of all the stand-ins' `parts`."""

    data: Slices
    parts: list[ProductCells]
    _points: dict[tuple[int, int], tuple[int, Pair]] = field(default_factory=dict)
    _apart: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def _view(self, axis: int, other: np.ndarray) -> np.ndarray:
        flat = other.reshape(-1, other.shape[2])
        found = np.hstack([projected_statistics(cells, axis, flat) for cells in self.parts])
        return np.moveaxis(found.reshape(len(other), -1, *found.shape[1:]), 2, 0)

    def _sums(self, memberships: Pair) -> np.ndarray:
        return (memberships[0].swapaxes(1, 2) @ self._view(0, memberships[1])).astype(float)

    def _law(self, sums: np.ndarray) -> np.ndarray:
        forms: Any = self.parts[0].family.closed_forms
        each = np.split(sums.sum(1), len(self.parts))
        return np.vstack([forms.natural(forms.estimate(x, 1.0, "mean")) for x in each])

    def _memberships(self, partition: Partition) -> Pair:
        labels = (z.reshape(self.data.shape[2], -1) for z in partition.labels)
        return tuple(map(one_hot, labels, partition.sizes))

    def _spectral(
        self, first: int, last: int, sizes: tuple[int, ...], rng: Any
    ) -> list[np.ndarray]:
        """Labels of rows and columns, from their counts added up over some times."""
        rank = max(sizes)
        if self._points.get((first, last), (0,))[0] < rank:
            counts, seed = self.data.summed(first, last).sqrt(), int(rng.integers(2**31))
            left, values, right = randomized_svd(counts, rank + 4, random_state=seed)
            self._points[first, last] = rank + 4, (left * values, right.T * values)
        pairs = zip(self._points[first, last][1], sizes, strict=True)
        return [kmeans(points[:, :rank], size, rng) for points, size in pairs]

    def start(self, number: int, sizes: tuple[int, ...], rng: np.random.Generator) -> Partition:
        """Spectral clusters over all times, the busiest or a fifth; their rates label the rest."""
        n, _, count = self.data.shape
        length = [count, 1, -(-count // 5)][number % 3]
        first = int(rng.integers(count - length + 1))
        if number == 1:
            first = int(self.data.layers[1].sum(1).reshape(count, n).sum(1).argmax())
        labels = self._spectral(first, first + length, sizes, rng)
        tiled = Partition(tuple(np.tile(z, count) for z in labels), sizes, "spectral")
        return self.mend(self.mend(tiled, rng, slice(first, first + length)), rng)

    def mend(self, partition: Partition, rng: Any, window: slice = slice(None)) -> Partition:
        """Each time can be stuck in an optimum of its own. So it tries its neighbours' columns, its
        own under other numbers, and its spectral ones, under the rates of a `window` of times.
        """
        best, sizes = self._memberships(partition), partition.sizes
        sums = self._sums(best)
        law = self._law(sums[:, window])

        def heights(memberships: Pair, sums: np.ndarray) -> np.ndarray:
            labels = sum((x * _log_shares(x) + entr(x)).sum((1, 2)) for x in memberships)
            return (sums * law[:, None]).sum((0, 2, 3)) + labels

        if sizes not in self._apart:
            found = zip(
                *(self._spectral(t, t + 1, sizes, rng) for t in range(len(best[0]))), strict=True
            )
            apart = self._memberships(Partition(tuple(map(np.concatenate, found)), sizes))
            self._apart[sizes] = apart[1], self._sums(apart)
        record, own = heights(best, sums), best[1].copy()
        renumbered = (_renumbered(*each, law, rng) for each in ((own, sums), self._apart[sizes]))
        for columns in (own, np.roll(own, 1, 0), np.roll(own, -1, 0), *renumbered):
            logs: list[Any] = [0, 0]
            for _ in range(_SWEEPS):
                rows = softmax(
                    (self._view(0, columns) @ law.swapaxes(1, 2)[:, None]).sum(0) + logs[0], 2
                )
                view = self._view(1, rows)
                columns = softmax((view @ law[:, None]).sum(0) + logs[1], 2)
                logs = [_log_shares(rows), _log_shares(columns)]
            height = heights((rows, columns), view.swapaxes(2, 3) @ columns)
            better, record = height > record, np.maximum(height, record)
            best[0][better], best[1][better] = rows[better], columns[better]
        return replace(partition, labels=tuple(each.argmax(2).ravel() for each in best))

    def aligned(self, partition: Partition) -> Partition:
        """Where the rates cannot tell two numberings apart, keep that of the time before."""
        rows, columns = self._memberships(partition)
        sums, margin = self._sums((rows, columns)), np.log(rows.shape[1] * columns.shape[1])
        law = self._law(sums)
        for t in range(1, len(rows)):
            k, l = (best_match(each[t - 1].T @ each[t]) for each in (rows, columns))
            if ((sums[:, t] - sums[:, t][:, k][:, :, l]) * law).sum() < margin:
                rows[t], columns[t] = rows[t][:, k], columns[t][:, l]
        return replace(partition, labels=(rows.argmax(2).ravel(), columns.argmax(2).ravel()))
