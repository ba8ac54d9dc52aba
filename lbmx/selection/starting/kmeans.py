"""A small k-means for starts, written once for NumPy and for JAX.

On NumPy arrays it runs on the host, where a new shape costs no compilation. On JAX arrays it runs
on their device, with the same draws.
"""

from typing import Any

import numpy as np

from lbmx.data.arrays import by_item, libraries, repeat
from lbmx.data.compiling import jit
from lbmx.inference.partitions import padded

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


def find_centres(points: Any, first: Any, draws: Any, live: Any = True, real: Any = True) -> Any:
    """The centres of the best of several tries: greedy k-means++, then Lloyd's steps.

    Each try begins at the point numbered in `first`. The uniform `draws`, shaped (centres - 1,
    tries, candidates, 1), pick its other centres. Only the centres marked in `live` take points,
    and only the points marked in `real` count.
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
        members = distances == least
        return members if real is True else members & real, ((least[:, 0] + norms) * real).sum(1)

    def lloyd(rounds: Any, centres: Any, members: Any, inertia: Any, _: Any) -> tuple:
        members = members.astype(points.dtype)
        counts = members.sum(2, keepdims=True)
        centres = xp.where(counts > 0, members @ points / xp.maximum(counts, 1), centres)
        return rounds + 1, centres, *measure(centres), inertia

    def improving(rounds: Any, _: Any, __: Any, inertia: Any, before: Any) -> Any:
        return (rounds < _ROUNDS) & (inertia < 0.999 * before).any()

    gaps = xp.maximum(nearness(points, points[first]) + norms, 0) * real
    state = 1, points[first][:, None].repeat(len(slots), 1), gaps
    centres = repeat(xp, lambda x: x[0] < len(slots), lambda x: seed(*x), state)[1]
    start: tuple = 0, centres, *measure(centres), xp.full(len(first), xp.inf, points.dtype)
    _, centres, _, inertia, _ = repeat(xp, lambda x: improving(*x), lambda x: lloyd(*x), start)
    return centres[inertia.argmin()]


def _sampled(size: int) -> int:
    return max(600, 100 * size)


@jit()
def _labels_on_device(points: Any, sample: Any, first: Any, draws: Any, size: Any) -> Any:
    """The `sample` is padded with -1, and the `draws` go on beyond `size` centres."""
    live, xp = np.arange(len(draws) + 1) < size, libraries(points)[0]
    centres = find_centres(points[sample], first, draws, live, sample >= 0)
    return xp.where(live[:, None], nearness(points, centres), xp.inf).argmin(0)


def kmeans(
    points: Any, size: int, rng: np.random.Generator, tries: int = 3, rows: Any = slice(None)
) -> np.ndarray:
    """The labels of the points in `rows`, from the best of several tries on a sample of them."""
    sample = np.arange(len(points))[rows]
    if size == 1 or not len(sample) * points.shape[1]:
        return np.zeros(len(sample), int)
    if len(sample) > _sampled(size):
        sample = sample[rng.choice(len(sample), _sampled(size), replace=False)]
    first = rng.integers(len(sample), size=tries)
    draws = rng.random((size - 1, tries, candidates(size), 1))
    if libraries(points)[0] is np:
        centres = find_centres(by_item(points[sample]), first, draws)
        return nearness(points[rows], centres).argmin(0)
    (most,) = padded((size,), 2)
    sample = np.pad(sample, (0, _sampled(most) - len(sample)), constant_values=-1)
    spare = (0, most - size), (0, 0), (0, candidates(most) - candidates(size)), (0, 0)
    found = _labels_on_device(points, sample, first, np.pad(draws, spare, "edge"), size)
    return np.array(found, int)[rows]
