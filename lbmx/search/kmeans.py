"""A small k-means for starts. It runs on the host, where a new shape costs no compilation."""

import numpy as np

_ROUNDS = 12


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Squared distances, less the points' own norms: (..., centres, points)."""
    return (centres**2).sum(-1)[..., None] - 2 * centres @ points.T


def kmeans(points: np.ndarray, size: int, rng: np.random.Generator, tries: int = 3) -> np.ndarray:
    """Labels from the best of several tries by inertia, each fitted on a sample of the points."""
    if size == 1 or not points.size:
        return np.zeros(len(points), int)
    most = max(600, 100 * size)
    sample = points[rng.choice(len(points), most, replace=False)] if len(points) > most else points
    norms, each = (sample**2).sum(1), np.arange(tries)

    # Greedy k-means++: of a few points drawn by squared distance, keep the one that helps most.
    centres = np.empty((tries, size, points.shape[1]), points.dtype)
    centres[:, 0] = sample[rng.integers(len(sample), size=tries)]
    gaps = np.maximum(_nearest(sample, centres[:, 0]) + norms, 0)
    for k in range(1, size):
        ladder = gaps.cumsum(1)
        marks = rng.random((tries, 2 + int(2 * np.log(size)), 1)) * ladder[:, None, -1:]
        drawn = sample[np.minimum((ladder[:, None] < marks).sum(2), len(sample) - 1)]
        options = np.clip(_nearest(sample, drawn) + norms, 0, gaps[:, None])
        best = options.sum(2).argmin(1)
        centres[:, k], gaps = drawn[each, best], options[each, best]

    inertia = np.full(tries, np.inf)
    for _ in range(_ROUNDS):
        distances = _nearest(sample, centres)
        least = distances.min(1, keepdims=True)
        before, inertia = inertia, (least[:, 0] + norms).sum(1)
        if (inertia >= 0.999 * before).all():
            break
        members = (distances == least).astype(points.dtype)
        counts = members.sum(2, keepdims=True)
        centres = np.where(counts > 0, members @ sample / np.maximum(counts, 1), centres)
    return _nearest(points, centres[inertia.argmin()]).argmin(0)
