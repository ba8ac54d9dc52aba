"""Starts that find a few informative columns among thousands, from columns that agree."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lbmx.data.eigen import top_left_vectors
from lbmx.inference.partitions import Partition
from lbmx.inference.problem import Problem
from lbmx.selection.starting.kmeans import kmeans
from lbmx.selection.starting.spectral import Residuals

_SEEDS, _ROUNDS = 256, 5
_NUMBERS = 2**23  # in a basis for the columns


@dataclass(eq=False)
class Agreeing:
    """A task's guide.

    From each of many columns, a sparse power iteration looks for the root of d columns whose sum
    agrees best with each of them. The rows are then clustered by the best such sets alone.
    """

    problem: Problem

    @cached_property
    def _found(self) -> list[tuple[Residuals, np.ndarray]]:
        """For each term, its residuals; and for each set, from the best, every column's rank."""
        found, rng = [], np.random.default_rng(0)
        for part in map(Residuals.of, self.problem.parts):
            d = len(part.scales[1])
            count, width = int(np.sqrt(d)) // 2 + 1, min(_SEEDS, d, _NUMBERS // d + 1)
            weights = np.zeros((d, width), np.float32)
            weights[rng.choice(d, width, replace=False), np.arange(width)] = 1
            for _ in range(_ROUNDS):
                rows = part.times(0, weights)[:, :width]
                rows /= np.linalg.norm(rows, axis=0) + 1e-30
                agreement = part.times(1, rows)[:, :width].T
                sizes = np.abs(agreement)
                least = np.partition(sizes, -min(count, d), 1)[:, -min(count, d), None]
                weights = (np.sign(agreement) * (sizes >= least)).T
            # The best column of a set may only be the one that it grew from.
            merit = (sizes * (sizes >= least)).sum(1) - sizes.max(1)
            found.append((part, sizes[np.argsort(-merit)] / (least[np.argsort(-merit)] + 1e-30)))
        return found

    def start(self, number: int, sizes: tuple[int, ...], rng: np.random.Generator) -> Partition:
        """Later numbers take more of the sets."""
        blocks, chosen = [], list[Any]()
        for part, shares in self._found:
            best = shares[: 4 ** (number % 4)].max(0)
            kept: Any = best >= 1
            kept[np.argsort(-best)[_NUMBERS // len(best) + 1 :]] = False
            chosen.append(kept)
            marks = np.zeros((len(kept), kept.sum()), np.float32)
            marks[kept, np.arange(kept.sum())] = 1
            blocks.append(part.times(0, marks)[:, : kept.sum()])
        cells = np.hstack(blocks)
        rank = min(max(sizes[0] // 2, 1), *cells.shape)
        vectors = top_left_vectors(cells, rank)
        labels = [kmeans(vectors * np.linalg.norm(cells.T @ vectors, axis=0), sizes[0], rng)]
        labels += [
            np.arange(n) % k for n, k in zip(self.problem.lengths[1:], sizes[1:], strict=True)
        ]
        for (_, side), kept, own in zip(self.problem.ends, chosen, blocks, strict=True):
            if sizes[side] > 1 and kept.sum() < len(kept):
                labels[side] = np.zeros(len(kept), int)
                labels[side][kept] = 1 + kmeans(own.T @ vectors, sizes[side] - 1, rng)
        return Partition(tuple(labels), sizes, "agreeing")

    def mend(self, partition: Partition, rng: np.random.Generator) -> list[Partition]:
        return [partition]
