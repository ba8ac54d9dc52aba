"""A small k-means for starts, written once for NumPy and for JAX.

On NumPy arrays it runs on the host, where a new shape costs no compilation. On JAX arrays it can
be traced, as the Gaussian mixture's pure function needs.
"""

from typing import Any

import numpy as np

from lbmx.data.arrays import by_item, libraries, repeat

_ROUNDS = 12


def nearness(points: Any, centres: Any) -> Any:
    """Squared distances, less the points' own norms: (..., centres, points)."""
    flat = centres.reshape(-1, centres.shape[-1])  # one product for all the tries
    found = -2 * flat @ points.T
    found += (flat**2).sum(1)[:, None]
    return found.reshape(*centres.shape[:-1], len(points))


def candidates(size: int) -> int:
    """How many points are tried for each first centre."""
    return 2 + int(2 * np.log(size))


def find_centres(points: Any, first: Any, draws: Any, live: Any = True) -> Any:
    """The centres of the best of several tries: greedy k-means++, then Lloyd's steps.

    Each try begins at the point numbered in `first`. The uniform `draws`, shaped (centres - 1,
    tries, candidates, 1), pick its other centres. Only the centres marked in `live` take points.
    """
    xp, _ = libraries(points)
    norms, tries, slots = (points**2).sum(1), xp.arange(len(first)), xp.arange(len(draws) + 1)
    barred = xp.where(xp.asarray(live), 0, xp.inf).astype(points.dtype).reshape(-1, 1)

    def seed(k: Any, centres: Any, gaps: Any) -> tuple:
        """Of a few points drawn by squared distance, keep the one that helps most."""
        ladder = gaps.cumsum(1)
        marks = draws[k - 1] * ladder[:, None, -1:]
        if xp is not np:
            steps = (ladder[:, None] < marks).sum(2)
        else:
            steps = np.array(list(map(np.searchsorted, ladder, marks[..., 0])))
        drawn = points[xp.minimum(steps, len(points) - 1)]
        options = xp.minimum(xp.maximum(nearness(points, drawn) + norms, 0), gaps[:, None])
        best = options.sum(2).argmin(1)
        centres = xp.where(slots[:, None] == k, drawn[tries, best][:, None], centres)
        return k + 1, centres, options[tries, best]

    def measure(centres: Any) -> tuple:
        distances = nearness(points, centres)
        distances = distances if live is True else distances + barred
        least = distances.min(1, keepdims=True)
        return distances == least, (least[:, 0] + norms).sum(1)

    def lloyd(rounds: Any, centres: Any, members: Any, inertia: Any, _: Any) -> tuple:
        members = members.astype(points.dtype)
        counts = members.sum(2, keepdims=True)
        centres = xp.where(counts > 0, members @ points / xp.maximum(counts, 1), centres)
        return rounds + 1, centres, *measure(centres), inertia

    def improving(rounds: Any, _: Any, __: Any, inertia: Any, before: Any) -> Any:
        return (rounds < _ROUNDS) & (inertia < 0.999 * before).any()

    gaps = xp.maximum(nearness(points, points[first]) + norms, 0)
    state = 1, points[first][:, None].repeat(len(slots), 1), gaps
    centres = repeat(xp, lambda x: x[0] < len(slots), lambda x: seed(*x), state)[1]
    start: tuple = 0, centres, *measure(centres), xp.full(len(first), xp.inf, points.dtype)
    _, centres, _, inertia, _ = repeat(xp, lambda x: improving(*x), lambda x: lloyd(*x), start)
    return centres[inertia.argmin()]


def kmeans(points: np.ndarray, size: int, rng: np.random.Generator, tries: int = 3) -> np.ndarray:
    """Labels from the best of several tries by inertia, each fitted on a sample of the points."""
    if size == 1 or not points.size:
        return np.zeros(len(points), int)
    most = max(600, 100 * size)
    sample = points[rng.choice(len(points), most, replace=False)] if len(points) > most else points
    first = rng.integers(len(sample), size=tries)
    draws = rng.random((size - 1, tries, candidates(size), 1))
    return nearness(points, find_centres(by_item(sample), first, draws)).argmin(0)
