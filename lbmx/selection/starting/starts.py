"""Starting partitions. None of them looks at a label."""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from lbmx.data.arrays import libraries
from lbmx.data.compiling import jit
from lbmx.inference.partitions import Partition
from lbmx.inference.problem import Problem
from lbmx.model.cells.products import ProductCells
from lbmx.selection.starting.kmeans import kmeans
from lbmx.selection.starting.spectral import embed, presence

KINDS = ("mixed", "spectral", "kmeans", "random")


def _leading(points: Any, rank: Any, unit: bool) -> Any:
    """The first coordinates. The device keeps the others as zeros, so that one shape serves."""
    xp, _ = libraries(points)
    points = points[..., :rank] if xp is np else points * (xp.arange(points.shape[2]) < rank)
    points = points.reshape(len(points), -1)
    if unit:
        return points / xp.maximum(xp.linalg.norm(points, axis=1, keepdims=True), 1e-30)
    return points


_leading_on_device = jit(2)(_leading)


@dataclass
class Starts:
    """Makes starts for a problem with closed forms, and keeps its embeddings.

    `counts` says that some cell exceeds 1, so that the binarised matrix is another view of it.
    """

    problem: Problem
    rng: np.random.Generator
    counts: bool
    guide: Any = None
    kind: str = "mixed"  # of the starts that `mixed` makes
    embeddings: dict[bool, tuple[int, list[Any]]] = field(default_factory=dict)

    def points(self, side: int, rank: int, binarised: bool = False, unit: bool = False) -> Any:
        binarised &= self.counts
        if self.embeddings.get(binarised, (0,))[0] < rank:
            parts = [
                presence(cells) if binarised and cells.family.closed_forms.massive else cells  # type: ignore[union-attr]
                for cells in cast(tuple[ProductCells, ...], self.problem.parts)
            ]
            # The widest so far; of equals, that of the same cells.
            known = sorted(self.embeddings.items(), key=lambda x: (x[1][0], x[0] == binarised))
            near = known[-1][1][1][0] if known else None
            self.embeddings[binarised] = rank, embed(self.problem, parts, rank, self.rng, near)
        points = self.embeddings[binarised][1][side]
        return (_leading if type(points) is np.ndarray else _leading_on_device)(points, rank, unit)

    def make(
        self, kind: str, number: int, sizes: tuple[int, ...], rank: int | None = None
    ) -> Partition:
        """Start `number` of a kind. Numbers take turns among embeddings and dimensions.

        "spectral" clusters directions, which suits rows of unequal sizes; "kmeans" clusters the
        principal coordinates themselves, which is k-means on the denoised rows.
        """
        if kind == "mixed":
            return self.mixed(number, sizes, rank)
        if kind == "random":
            pairs = zip(self.problem.lengths, sizes, strict=True)
            return Partition(tuple(self.rng.permutation(n) % k for n, k in pairs), sizes, kind)
        # Centring takes one dimension from a block structure, but degrees may add one.
        least = min(sizes[0], max(sizes[other] for *_, other in self.problem.contacts(0)))
        ranks = [rank or (max(size, least) if number // 2 % 2 else least) for size in sizes]
        binarised = number % 2 == 1
        self.points(0, max(ranks), binarised)
        labels = tuple(
            kmeans(self.points(side, ranks[side], binarised, kind == "spectral"), size, self.rng)
            for side, size in enumerate(sizes)
        )
        return Partition(labels, sizes, kind)

    def mixed(self, number: int, sizes: tuple[int, ...], rank: int | None = None) -> Partition:
        """Start `number` of a sequence that takes turns among the kinds that suit the cells."""
        if self.guide:
            return self.guide.start(number, sizes, self.rng)
        if self.kind != "mixed":
            return self.make(self.kind, number, sizes, rank)
        if self.counts:
            turn, place = divmod(number, 4)
            kind, variant = [("spectral", 0), ("spectral", 1), ("kmeans", 1), ("spectral", 2)][
                place
            ]
            return self.make(kind, variant + 3 * turn, sizes, rank)
        return self.make(("kmeans", "spectral")[number % 2], number, sizes, rank)
