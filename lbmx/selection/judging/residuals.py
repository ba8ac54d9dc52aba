"""Whether a model fits, on a bounded sample of its cells.

The residuals must have the spread and the shape that the family says, and show no pattern.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.fft import dct

from lbmx.constants import LONGEST_RESIDUAL, SLACK, STANDARD_ERRORS
from lbmx.data.arrays import one_hot
from lbmx.data.matrix import Matrix
from lbmx.families.categories import Levelled
from lbmx.families.family import Params
from lbmx.model.effects.distributions import link
from lbmx.model.effects.fitting import fitted
from lbmx.model.effects.shapes import modes
from lbmx.model.effects.values import FACTORS, LEVELS
from lbmx.model.embedding import places
from lbmx.model.encoding import Encoded, Encoding
from lbmx.model.moments import cell_moments
from lbmx.selection.judging.patterns import Residuals
from lbmx.selection.solution import Solution
from lbmx.selection.starting.kmeans import kmeans
from lbmx.selection.task import Task

# A dense sample has one side of _SHORT at most, and _CELLS cells. A sparse one has _STORED entries.
_SHORT, _CELLS, _STORED = 400, 2**20, 2**17
_SPARSE = 0.05  # the density under which the sparse sample is the cheaper for what it shows
_COLUMNS = 100  # in which gaps are looked for


class _Moments(NamedTuple):
    cells: np.ndarray
    gaps: np.ndarray  # between the cells and their means
    variance: np.ndarray
    known: bool  # or else the variance is taken as 1


@contextmanager
def _quiet() -> Iterator[None]:
    """NumPy warns of the mean of an empty column."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        yield


def _margins(variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return variance.mean(1, keepdims=True), variance.mean(0)


def _off(terms: np.ndarray, unit: float = 1.0) -> float:
    """The mean, in units, of terms whose expectation is 0; or 0, if that is chance or slight."""
    mean, error = float(terms.mean()), terms.std() / terms.size**0.5
    return mean / (unit + 1e-30) if abs(mean) > STANDARD_ERRORS * error + SLACK * unit else 0.0


def resolution(cells: np.ndarray) -> float:
    """The least step between values: that of their rounding, if they were rounded."""
    steps = np.diff(np.unique(cells[~np.isnan(cells)]))
    return float(steps.min()) if len(steps) else 0.0


def _dispersion(gaps: np.ndarray, variances: np.ndarray, labels: np.ndarray, sized: bool) -> float:
    """The variance of the rows' sums over the clusters of columns, over the model's."""
    marks = one_hot(labels, labels.max() + 1)
    gaps, variances = np.nan_to_num(gaps) @ marks, np.where(np.isnan(gaps), 0, variances) @ marks
    total = variances.sum(1, keepdims=True).clip(1e-30)
    if sized and marks.shape[1] > 1:  # a row's own level takes a share of each sum
        gaps = gaps - variances * gaps.sum(1, keepdims=True) / total
        variances = variances * (1 - variances / total)
    expected = (variances / total).sum(0)
    kept = expected > 1e-6 * expected.sum()
    return float(np.mean((gaps**2 / total).sum(0)[kept] / expected[kept])) if kept.any() else 1.0


def _reach(variance: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The longest residual of a count. A usual cell is never cut, however small its mean."""
    usual = np.nansum(np.abs(cells)) / max(np.count_nonzero(np.nan_to_num(cells)), 1)
    return LONGEST_RESIDUAL * (np.sqrt(variance) + usual)


@dataclass(eq=False)
class Sample:
    """Some of one term's cells under a solution. Each statistic is found when it is asked for."""

    encoded: Encoded
    encoding: Encoding  # with the solution's effects
    params: Params
    ends: tuple[int, int]
    labels: list[np.ndarray]

    def __post_init__(self) -> None:
        assert self.encoded.seen
        self.seen, sources = self.encoded.seen, self.encoded.sources
        self.lines = list(map(places, sources) if sources else map(np.arange, self.seen.shape))
        d, width = self.seen.shape[1], int(np.prod(self.seen.cell_shape))
        rows, self._rows = self.seen.sampled(
            _SHORT if d * width > _SHORT else _CELLS // (d * width)
        )
        order = np.random.default_rng(0).permutation(d)
        self._columns = np.sort(order[: _CELLS // (len(rows) * width)])
        self.i, self.j = self.lines[0][rows], self.lines[1][self._columns]

        family, effects = self.encoding.family, self.encoding.effects
        self.forms, self.located = family.closed_forms, link(family) == "identity"
        self.view = getattr(self.encoding.transform, "kind", None)
        # Whether a cell is a number, whose mean and variance say what it should be.
        self.scalar = not (
            self.seen.cell_shape
            or isinstance(family.declaration, Levelled)
            or (self.forms and not link(family))
        )
        self.sized = (
            "row" in effects.rows
            or bool(self.encoding.sizes and self.encoding.sized[0])
            or 0 in family.held.values()
            or self.view == "logs"
        )

    @cached_property
    def cells(self) -> np.ndarray:
        some = Matrix(self._rows.values[:, self._columns], self._rows.fill)
        return some.to_dense().values.astype(float)

    @cached_property
    def _moments(self) -> _Moments:
        cells, at = self.cells, (self.i[:, None], self.j[None])
        params = self.encoding.restore(self.params)
        found = cell_moments(self.encoding, params, self.labels, at, self.encoded.covariates)
        mean, variance, _ = np.broadcast_arrays(*found, cells)
        if not np.isfinite(mean).all():  # a distribution with no mean is tested by its cells' ranks
            mean, cells = 0 * cells, pd.DataFrame(cells).rank().to_numpy() - len(cells) / 2
        known = bool(np.isfinite(variance).all() and variance.any())
        return _Moments(cells, cells - mean, variance if known else np.ones(cells.shape), known)

    @property
    def dispersion(self) -> float:
        if not (self.scalar and (own := self._moments).known):
            return np.nan
        return _dispersion(own.gaps, own.variance, self.labels[1][self.j], self.sized)

    @property
    def standardised(self) -> np.ndarray:
        """The residuals, with their clusters' means taken out, and about one spread for all."""
        if not self.scalar:
            values = pd.DataFrame(self.residuals.values)
            return (values - values.groupby(self.labels[0][self.i]).transform("mean")).to_numpy()
        _, gaps, variance, _ = self._moments
        return gaps / np.sqrt(variance + variance.mean() + 1e-30)

    @cached_property
    @_quiet()
    def shaped(self) -> bool:
        """Whether the spread and the shape are the family's."""
        if not (self.scalar and self.located and self.forms):
            return not self.excess
        _, gaps, variance, _ = self._moments
        standard = (gaps / np.sqrt(variance))[~np.isnan(gaps)]
        standard /= np.sqrt(np.mean(standard**2)) + 1e-30
        return not (_off(np.sign(standard)) or _off(np.abs(standard) - (2 / np.pi) ** 0.5))

    @property
    @_quiet()
    def excess(self) -> float:
        """Where the family fixes the variance, the share by which the cells' clearly differs."""
        if not self.scalar or self.located or self.seen.profile.binary:
            return 0.0
        _, gaps, variance, known = self._moments
        free = 1.0  # the share of each cell's variance that the fitted sizes leave to it
        spreads, margins = self.encoding.effects.spreads, _margins(variance)
        for name, margin, length in zip(LEVELS, margins, self.seen.shape[::-1], strict=True):
            prior = spreads.get(name, np.inf) ** -2.0 if self.encoding.sizes else np.inf
            free = free - variance / (margin * length + prior + 1e-30)
        even = 1 / (variance + variance.mean())  # so that a few large cells do not hide the rest
        excess = ((gaps**2 - free * variance) * even)[~np.isnan(gaps)]
        return known * _off(excess, np.mean(variance * even))

    def has_gaps(self) -> bool:
        """Whether some column has several modes, beyond those that rounding gives it."""
        rng = np.random.default_rng(0)
        for column in self.cells.T[:_COLUMNS]:
            column = column[~np.isnan(column)]
            unrounded = column + resolution(column) * rng.random(len(column))
            if modes(unrounded, 0, partial(kmeans, rng=rng)).any():
                return True
        return False

    @cached_property
    @_quiet()
    def residuals(self) -> Residuals:
        if not self.scalar:
            return self._of_statistics()
        profile, whole = self.seen.profile, np.prod(self.seen.shape, dtype=float)
        sparse = profile.nonzero < _SPARSE * profile.observed and whole > len(self.i) * len(self.j)
        if sparse and self.forms and not self.encoding.effects.beyond_levels:
            return self._of_stored()
        return self._of_reals() if self.located else self._of_counts()

    def _of_statistics(self) -> Residuals:
        """Each entry of a vector cell, or each statistic of a cell, standardised by column."""
        cells, n = self.cells, len(self.i)
        layers = np.moveaxis(cells, -1, 0) if self.seen.cell_shape else [cells]
        if self.forms and not self.seen.cell_shape:
            layers = [x + 0 * cells for x in self.forms.statistics(cells, self.encoding.units)]
        kept = max(_CELLS // (n * len(layers)), 1)
        values = np.stack([x[:, :kept] for x in layers], -1).reshape(n, -1)
        spread = np.nanstd(values, 0) + np.nanstd(values) + 1e-30
        values = (values - np.nanmean(values, 0)) / spread
        none, values = np.zeros((values.shape[1], 0)), values.astype(np.float32)
        return Residuals(values, self.i, np.ones(n), none, width=len(layers))

    def _taken(self, level: Any, scale: np.ndarray) -> np.ndarray:
        """The directions in which a row's own `level`, and its factors, move its residuals."""
        none = np.zeros((len(self.labels[1]), 0))
        factors = self.encoding.effects.columns.get(FACTORS[1], none)[self.j]
        taken = np.c_[np.full(len(self.j), self.sized) * level, factors] * scale[:, None]
        return taken[:, taken.any(0)]

    def _of_reals(self) -> Residuals:
        scale = np.sqrt(self._moments.variance.mean(0))
        values = (self._moments.gaps / scale).astype(np.float32)
        if self.view == "axes":  # on any other axes, unequal spreads are correlations
            values = dct(values, norm="ortho")
        level = np.broadcast_to(self.encoding.scale, len(self.labels[1]))[self.j]
        taken = self._taken(level, 1 / scale)
        even = self.view in ("ranks", "logs")  # in the sizes of the rows' residuals
        return Residuals(values, self.i, np.ones(len(self.i)), taken, not even)

    def _of_counts(self) -> Residuals:
        cells, gaps, variance, _ = self._moments
        margins, reach = _margins(variance), _reach(variance, cells)
        rows, columns = (np.sqrt(x + x.mean()) for x in margins)
        values = (gaps.clip(-reach, reach) / rows / columns).astype(np.float32)
        weights = margins[0] / rows if link(self.encoding.family) == "log" else np.ones_like(rows)
        taken, spread = self._taken(1, margins[1] / columns), variance / (rows * columns) ** 2
        return Residuals(values, self.i, weights[:, 0], taken, spread=spread.mean())

    def _of_stored(self) -> Residuals:
        """Far more rows, and every column, of cells that are mostly 0."""
        seen, graph = self.seen, self.ends[0] == self.ends[1]
        count = seen.shape[0] * _STORED * (8 if graph else 1) // max(seen.profile.nonzero, 1)
        rows, cells = seen.sampled(max(count, _SHORT))
        cells = cells.to_sparse()
        values = cells.holding(np.nan_to_num(cells.stored)).values
        sized = bool(self.encoding.sizes or self.encoding.effects.rows)
        i, j = values.tocoo().coords
        mean = abs(values).sum(1)[i] * abs(values).sum(0)[j] / abs(values).sum()
        values.data = values.data.clip(-(reach := mean + _reach(mean, values.data)), reach)
        margins = [abs(values).sum(1 - axis) for axis in (0, 1)]
        scales = [(x + x.mean()) ** -0.5 for x in margins]
        weights, taken = (
            x * scale if sized else scale for x, scale in zip(margins, scales, strict=True)
        )
        values.data = (values.data * scales[0][i] * scales[1][j]).astype(np.float32)
        values.eliminate_zeros()
        taken = taken[:, None][:, :sized]
        return Residuals(values, self.lines[0][rows], weights, taken)


def samples(task: Task, solution: Solution) -> list[Sample]:
    """That of each term that has cells to test."""
    effects = solution.effects or [None] * len(task.encoded)
    terms = zip(task.encoded, effects, solution.params, task.problem.ends, strict=True)
    labels = solution.partition.labels
    return [
        Sample(x, fitted(x.encoding, own or ()), params, ends, [labels[end] for end in ends])
        for x, own, params, ends in terms
        if x.seen
    ]


def standing_out(found: Sequence[Sample], labels: Sequence[np.ndarray]) -> list[float]:
    """The patterns of the term that has the most."""
    each = (x.residuals.standing_out(labels[x.ends[0]]) for x in found)
    return max(each, key=len, default=[])


@_quiet()
def dispersion(task: Task, solution: Solution) -> float:
    """The mean of the terms'."""
    found = [own for x in samples(task, solution) if np.isfinite(own := x.dispersion)]
    return float(np.mean(found)) if found else float("nan")
