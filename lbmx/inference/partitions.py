"""Hard labels on the host."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment


@dataclass(frozen=True, eq=False)
class Partition:
    """Labels for each side, below that side's size. A cluster may be empty."""

    labels: tuple[np.ndarray, ...]
    sizes: tuple[int, ...]
    origin: str = "given"

    @property
    def counts(self) -> tuple[np.ndarray, ...]:
        return tuple(
            np.bincount(z, minlength=k) for z, k in zip(self.labels, self.sizes, strict=True)
        )

    @property
    def empty(self) -> int:
        return sum(int((counts == 0).sum()) for counts in self.counts)

    def relabel(self, side: int, labels: np.ndarray, size: int) -> "Partition":
        return replace(
            self,
            labels=(*self.labels[:side], labels, *self.labels[side + 1 :]),
            sizes=(*self.sizes[:side], size, *self.sizes[side + 1 :]),
        )

    def compact(self) -> "Partition":
        """Drop the empty clusters."""
        result = self
        for side, counts in enumerate(self.counts):
            ranks = np.cumsum(counts > 0) - 1
            result = result.relabel(side, ranks[self.labels[side]], int(ranks[-1]) + 1)
        return result

    def signature(self) -> bytes:
        """Equal for two partitions if, and only if, they differ by a relabelling."""
        parts = []
        for labels, size in zip(self.labels, self.sizes, strict=True):
            parts.append(
                np.argsort(np.argsort(first_members(labels, size)))[labels].astype(np.int32)
            )
        return np.concatenate(parts).tobytes()

    def holding(self, known: tuple) -> "Partition":
        """Renumber the clusters to agree with known labels, then impose those."""
        result = self
        for side, given in enumerate(known):
            if given is not None:
                given, labels = np.asarray(given), self.labels[side]
                size, held = max(self.sizes[side], int(given.max()) + 1), given >= 0
                names = best_match(confusion(labels[held], given[held], size))
                result = result.relabel(side, np.where(held, given, names[labels]), size)
        return result


def first_members(labels: np.ndarray, size: int) -> np.ndarray:
    first = np.full(size, len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    return first


def confusion(first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(first.astype(int) * size + second, minlength=size**2).reshape(size, size)


def best_match(agreement: np.ndarray) -> np.ndarray:
    """The column for each row, one to one, with the most agreement. Ties keep their numbers."""
    return linear_sum_assignment(agreement + 1e-9 * np.eye(*agreement.shape), maximize=True)[1]


def padded(sizes: tuple[int, ...], least: int = 8) -> tuple[int, ...]:
    """The few capacities for which a search compiles: powers of 2, and from 48 on, their means."""
    powers = (max(least, 1 << (size - 1).bit_length()) for size in sizes)
    return tuple(
        3 * k // 4 if 32 < size <= 3 * k // 4 else k for size, k in zip(sizes, powers, strict=True)
    )
