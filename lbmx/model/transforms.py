"""Other views of the cells, in which a simple family may be nearer to the truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lbmx.constants import NEIGHBOURS, RIDGE, ROWS_IN_A_CLUSTER
from lbmx.data.eigen import top_left_vectors
from lbmx.data.matrix import Matrix, runs_of
from lbmx.model.effects.values import at_cells

_ROWS, _CELLS = 2000, 2**22  # the most that a view is learnt from
_KNOTS, _AXES = 64, 30

DESCRIPTIONS = {
    "rarer": "whether each cell has the rarer of the two values",
    "presence": "whether each cell is 0",
    "damped": "the logarithms of 1 plus the cells, in rows of equal totals",
    "axes": "the cells, as coordinates on uncorrelated axes",
    "directions": "the rows' directions, with less weight on those in which neighbours differ",
    "range": "the cells, with each column scaled to its range",
    "ranks": "each cell's rank in its column, in rows of equal length",
    "logs": "the logarithms of the cells, less the means of their rows and columns",
}


def _some(matrix: Matrix) -> Matrix:
    return matrix.sampled(min(_ROWS, max(50, _CELLS // matrix.shape[1])))[1]


def sample_rows(matrix: Matrix) -> np.ndarray:
    """Some of the rows, with each column sorted, and its missing cells last."""
    return np.sort(_some(matrix).to_dense().values, 0).astype(float)


def nearest(points: np.ndarray) -> np.ndarray:
    """The places of each point's nearest neighbours."""
    count = int(np.clip(len(points) // ROWS_IN_A_CLUSTER // 2, 1, NEIGHBOURS))
    norms, found = (points**2).sum(1) / 2, np.zeros((len(points), count), int)
    for rows in runs_of(len(points), len(points) ** 2, short=True):
        gaps, last = norms - points[rows] @ points.T, np.arange(len(points))[rows]
        for place in range(count):  # so few passes through the cache are quicker than a partition
            gaps[np.arange(len(last)), last] = np.inf
            found[rows, place] = last = gaps.argmin(1)
    return found


def _unit(points: np.ndarray) -> np.ndarray:
    return points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-30)


def _nuisances(points: np.ndarray) -> np.ndarray:
    """N, such that `x - x @ N.T @ N` whitens the differences between neighbours, up to a ridge.

    Neighbours mostly share a cluster, so they differ in what should not count.
    """
    axes = top_left_vectors(points.T, min(_AXES, *points.shape))
    scores = points @ axes
    gaps = (scores[:, None] - scores[nearest(_unit(scores))]).reshape(-1, scores.shape[1])
    variances, turn = np.linalg.eigh(gaps.T @ gaps)
    kept = (1 + variances.clip(0) / (RIDGE * variances.mean() + 1e-30)) ** -0.5
    return (axes @ turn * np.sqrt(1 - kept)).T


def _row_means(rows: Matrix, values: np.ndarray) -> np.ndarray:
    """At each stored cell, the mean of a value over its row."""
    seen, n = ~np.isnan(values), rows.height
    if not rows.sparse:
        return np.where(seen, values, 0).sum(1, keepdims=True) / seen.sum(1, keepdims=True).clip(1)
    at = rows.positions()[0]
    total, count = np.bincount(at, np.where(seen, values, 0), n), np.bincount(at, seen, n)
    count += (rows.fill == 0) * (rows.shape[1] - np.diff(rows.values.indptr))
    return (total / count.clip(1))[at]


def _interpolated(rows: Matrix, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """`np.interp` with each column's own knots."""
    if knots.shape[1] == 1:
        return np.interp(rows.stored, knots[:, 0], heights[:, 0])
    values, columns = rows.stored, rows.positions()[1]
    low = np.zeros(values.shape, np.int32)
    for step in 2 ** np.arange((len(knots) - 2).bit_length())[::-1]:
        further = np.minimum(low + int(step), len(knots) - 2)
        low = np.where(knots[further, columns] <= values, further, low)
    left, right = knots[low, columns], knots[low + 1, columns]
    share = ((values - left) / np.where(right > left, right - left, np.inf)).clip(0, 1)
    return heights[low, columns] * (1 - share) + heights[low + 1, columns] * share


@dataclass(frozen=True, eq=False)
class Transform:
    """A view, learnt from one matrix, that applies to any rows of it.

    Each column is taken through its `knots` to their `heights`, and stays level beyond them. For
    "directions", those are the nuisances and the centre.
    """

    kind: str
    unit: float = 1.0
    knots: Any = None
    heights: Any = None

    @classmethod
    def learn(cls, kind: str, matrix: Matrix) -> "Transform":
        profile = matrix.profile
        if kind in ("presence", "axes"):
            return cls(kind)
        if kind == "rarer":
            ends = np.array([[profile.low], [profile.high]])
            marks = np.array([[0.0], [1.0]])
            return cls(kind, 1.0, ends, marks if profile.mean <= ends.mean() else 1 - marks)
        if kind in ("damped", "logs"):
            sizes = np.abs(_some(matrix).sample(20_000))
            unit = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
            if kind == "damped":  # a row of the usual total is counted in the usual cell's units
                means = matrix.margins[0][0] / matrix.margins[0][1].clip(1)
                return cls(kind, unit / (np.median(means[means > 0]) if means.any() else 1))
            total, count = matrix.map(lambda x: np.arcsinh(x.stored / unit)).margins[1]
            return cls(kind, unit, None, total / count.clip(1))
        if kind == "directions":
            centre = matrix.margins[1][0] / matrix.margins[1][1].clip(1)
            points = _some(matrix).to_dense().values - centre
            return cls(kind, 1.0, _nuisances(np.nan_to_num(points)), centre)
        cells = sample_rows(matrix)
        seen = ~np.isnan(cells)
        count = seen.sum(0).clip(1)
        places = np.linspace(0, 1, 2 if kind == "range" else _KNOTS)[:, None] * (count - 1)
        knots = np.nan_to_num(np.take_along_axis(cells, places.round().astype(int), 0))
        if kind == "range":
            span = np.ptp(knots, axis=0)
            heights = (knots - np.where(seen, cells, 0).sum(0) / count) / np.where(span, span, 1)
            return cls(kind, 1.0, knots, heights)
        # Tied knots share their mean rank.
        ranks = np.array([((knots < x).sum(0) + (knots <= x).sum(0)) for x in knots]) - _KNOTS
        return cls(kind, 1.0, knots, ranks / ranks.std(0).clip(1e-9))

    def _values(self, rows: Matrix) -> np.ndarray:
        if self.kind == "presence":
            return np.sign(rows.stored)
        if self.kind == "damped":
            return np.log1p(rows.stored / (self.unit * _row_means(rows, rows.stored)).clip(1e-30))
        if self.kind == "logs":
            values = np.arcsinh(rows.stored / self.unit) - at_cells(rows, 1, self.heights)
            return values - _row_means(rows, values)
        if self.kind == "directions":
            points = np.nan_to_num(rows.stored - self.heights)
            return _unit(points - points @ self.knots.T @ self.knots) + 0 * rows.stored
        values = _interpolated(rows, self.knots, self.heights)
        if self.kind == "ranks":
            return values / np.sqrt(_row_means(rows, values**2)).clip(1e-9)
        return values

    def __call__(self, matrix: Matrix) -> Matrix:
        if self.kind == "axes":
            return matrix
        if self.kind == "directions":
            matrix = matrix.to_dense()
        if matrix.zeros and self.heights is not None:
            zeros = Matrix(np.zeros((1, matrix.shape[1])))
            matrix = matrix.to_dense() if self._values(zeros).any() else matrix
        return matrix.map(lambda rows: self._values(rows).astype(rows.stored.dtype))
