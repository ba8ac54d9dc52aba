"""The search over sizes, for models whose blocks share more than block sums can tell.

The LBM's own search rates a merge from those sums. Here every candidate is refitted.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from lbmx.inference.partitions import first_members
from lbmx.search.kmeans import kmeans

Sizes = tuple[int, ...]
Pair = tuple[np.ndarray, np.ndarray]

_SCREEN, _LOOSE = 20, 1e-3  # iterations, and nats per item, for a candidate
_MOVES = 2  # splits, and merges, tried on each side
_LADDER = 6  # always reached, since a weak structure may not pay at any smaller size
_PATIENCE = 2  # sizes explored in a row without a gain
_MARGIN = 0.5  # nats that count as one


@dataclass(frozen=True, eq=False)
class Fit:
    """Memberships have the clusters on their last axis, and the items on the one before it."""

    memberships: Pair
    weights: Pair
    params: dict[str, np.ndarray]
    sizes: Sizes
    icl: float
    history: np.ndarray
    converged: bool


@dataclass(frozen=True, eq=False)
class Start:
    """Memberships to begin from, and what parameters are known."""

    memberships: Pair
    params: dict[str, np.ndarray]


@dataclass
class Fitter(ABC):
    """A model with its data. `hard` makes the engine CEM, in place of VEM."""

    rng: np.random.Generator
    hard: bool
    concentration: float

    @abstractmethod
    def starts(self, sizes: Sizes) -> Iterable[Start]:
        """Starts made from the data alone."""

    @abstractmethod
    def features(self, fit: Fit, side: int) -> np.ndarray:
        """Coordinates of a side's items, in which to split and merge its clusters."""

    @abstractmethod
    def improve(self, start: Start, steps: int, tol: float) -> Fit:
        """Iterate. The fit has no empty cluster, and its largest ones first."""

    def assign(self, scores: np.ndarray) -> np.ndarray:
        return np.eye(scores.shape[-1])[scores.argmax(-1)] if self.hard else softmax(scores, -1)

    def moves(self, fit: Fit, axis: int, grow: bool) -> Iterator[Start]:
        """Starts with one more or one fewer along an axis of the sizes."""
        points, shape = self.features(fit, axis), fit.memberships[axis].shape
        labels, size = fit.memberships[axis].argmax(-1).ravel(), shape[-1]
        options = _splits(points, labels, self.rng) if grow else _merges(points, labels)
        for new in itertools.islice(options, _MOVES):
            marks = np.eye(size + 1 if grow else size - 1)[new.reshape(shape[:-1])]
            pair = (fit.memberships[0], marks) if axis else (marks, fit.memberships[1])
            yield Start(pair, fit.params)


def _splits(
    points: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """2-means in each cluster, by falling drop in inertia."""
    options, size = [], labels.max() + 1
    for members in (np.flatnonzero(labels == cluster) for cluster in range(size)):
        moved = kmeans(points[members], 2, rng) == 1
        if 0 < (count := moved.sum()) < len(members):
            gap = points[members[moved]].mean(0) - points[members[~moved]].mean(0)
            options.append((count * (1 - count / len(members)) * gap @ gap, members[moved]))
    for _, chosen in sorted(options, key=lambda option: -option[0]):
        yield np.where(np.isin(np.arange(len(labels)), chosen), size, labels)


def _merges(points: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    """Pairs of clusters, by Ward's rule."""
    counts = np.bincount(labels)
    centres = np.array([points[labels == cluster].mean(0) for cluster in range(len(counts))])
    a, b = np.triu_indices(len(counts), 1)
    costs = ((centres[a] - centres[b]) ** 2).sum(1) / (1 / counts[a] + 1 / counts[b])
    for pair in np.argsort(costs):
        yield np.where(labels == b[pair], a[pair], labels - (labels > b[pair]))


def hardened(memberships: np.ndarray) -> np.ndarray:
    return np.eye(memberships.shape[-1])[memberships.argmax(-1)]


def kept_clusters(memberships: np.ndarray) -> np.ndarray:
    """Those with members, largest first."""
    labels, size = memberships.argmax(-1).ravel(), memberships.shape[-1]
    counts = np.bincount(labels, minlength=size)
    return np.lexsort((first_members(labels, size), -counts))[: np.count_nonzero(counts)]


def ordered(fit: Fit, by_block: Sequence[str]) -> Fit:
    """Renumber full clusters. `by_block` names the parameters that begin with the axes (K, L)."""
    rows, columns = map(kept_clusters, fit.memberships)
    return replace(
        fit,
        memberships=(fit.memberships[0][..., rows], fit.memberships[1][..., columns]),
        weights=(fit.weights[0][..., rows], fit.weights[1][..., columns]),
        params=fit.params | {name: fit.params[name][rows][:, columns] for name in by_block},
    )


def without_empty(memberships: Pair) -> Pair | None:
    """The memberships less the clusters that no item prefers, if there are any such."""
    rows, columns = (each[..., kept_clusters(each)] for each in memberships)
    if (rows.shape, columns.shape) == (memberships[0].shape, memberships[1].shape):
        return None
    return rows / rows.sum(-1, keepdims=True), columns / columns.sum(-1, keepdims=True)


@dataclass
class Climb:
    """Keeps the best fit at each size. `allowed` has the sizes on each axis."""

    fitter: Fitter
    allowed: tuple[range, ...]
    tick: Callable[[], None]
    fits: dict[Sizes, Fit] = field(default_factory=dict)
    _started: set[Sizes] = field(default_factory=set)

    def distance(self, sizes: Sizes) -> int:
        """How far the sizes are from being allowed."""
        return sum(abs(a - b) for a, b in zip(sizes, self.nearest(sizes), strict=True))

    def nearest(self, sizes: Iterable[int]) -> Sizes:
        return tuple(
            min(max(size, options[0]), options[-1])
            for size, options in zip(sizes, self.allowed, strict=True)
        )

    @property
    def best(self) -> Fit:
        return max(self.fits.values(), key=lambda fit: (-self.distance(fit.sizes), fit.icl))

    def _visit(self, starts: Iterable[Start]) -> None:
        for start in starts:
            fit = self.fitter.improve(start, _SCREEN, _LOOSE)
            if fit.sizes not in self.fits or fit.icl > self.fits[fit.sizes].icl:
                self.fits[fit.sizes] = fit
            self.tick()

    def _start(self, sizes: Sizes) -> None:
        if sizes not in self._started:
            self._started.add(sizes)
            self._visit(self.fitter.starts(sizes))

    def _gained(self, before: Fit) -> bool:
        if self.distance(self.best.sizes) < self.distance(before.sizes):
            return True
        return self.best.icl > before.icl + _MARGIN

    def _around(self, fit: Fit) -> None:
        """Moves may pass one step outside the allowed sizes, to come back by another way."""
        for axis, step in itertools.product(range(len(fit.sizes)), (-1, 1)):
            sizes = tuple(k + step * (i == axis) for i, k in enumerate(fit.sizes))
            if min(sizes) and self.distance(sizes) <= max(1, self.distance(fit.sizes)):
                self._visit(self.fitter.moves(fit, axis, step > 0))

    def run(self) -> None:
        """Start at growing sizes, up to twice the best; then split and merge the best fits."""
        rung, limits = 1, [_LADDER] * len(self.allowed)
        while rung <= max(limits):
            self._start(self.nearest(min(rung, limit) for limit in limits))
            limits = [max(_LADDER, 2 * size) for size in self.best.sizes]
            rung += max(1, rung // 2)
        explored, failures = dict[Sizes, float](), 0
        while failures <= _PATIENCE:
            before = self.best
            self._start(self.nearest(before.sizes))
            waiting = [
                fit
                for fit in self.fits.values()
                if fit.icl > explored.get(fit.sizes, -np.inf) + _MARGIN
            ]
            if not waiting:
                return
            fit = self.best if self.best in waiting else max(waiting, key=lambda fit: fit.icl)
            explored[fit.sizes] = fit.icl
            self._around(fit)
            failures = 0 if self._gained(before) else failures + 1
