"""The test of whether a model fits, on a bounded sample of its residuals.

It has two parts. The residuals must have the spread and the shape that the family says. And given
the rows' clusters they must be independent: no direction may stand out from the same residuals
with their signs drawn at random, which keeps every cell's size and loses every pattern.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.fft import dct

from lbmx.constants import LONGEST_RESIDUAL, SLACK, STANDARD_ERRORS
from lbmx.data.arrays import one_hot
from lbmx.data.eigen import random_start, top_eigenpairs, top_left_vectors
from lbmx.data.matrix import Matrix
from lbmx.families.categories import Levelled
from lbmx.model.effects.distributions import link
from lbmx.model.effects.fitting import fitted
from lbmx.model.effects.shapes import modes
from lbmx.model.effects.values import FACTORS, LEVELS
from lbmx.model.embedding import places
from lbmx.model.encoding import Encoded, Encoding
from lbmx.model.moments import cell_moments
from lbmx.selection.solution import Solution
from lbmx.selection.starting.kmeans import kmeans
from lbmx.selection.task import Task

# A dense sample has one side of _SHORT at most, and _CELLS cells. A sparse one has _STORED entries.
_SHORT, _CELLS, _STORED = 400, 2**20, 2**17
_SPARSE = 0.05  # the density under which the sparse sample is the cheaper for what it shows
_FLIPS, _DIRECTIONS, _COLUMNS, _ROUNDS = 2, 6, 100, 4


def _off(terms: np.ndarray, unit: float = 1.0) -> bool:
    """Whether terms whose expectation is 0 have a mean that is neither by chance nor slight."""
    return bool(abs(terms.mean()) > STANDARD_ERRORS * terms.std() / terms.size**0.5 + SLACK * unit)


def resolution(cells: np.ndarray) -> float:
    """The least step between values: that of their rounding, if they were rounded."""
    steps = np.diff(np.unique(cells[~np.isnan(cells)]))
    return float(steps.min()) if len(steps) else 0.0


def _regained(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The factor that gives each column the spread that it had before `basis` was taken out.

    The flipped copies have it taken out again, and would otherwise lose that spread twice.
    """
    after = before = np.mean(values**2, 0) + 1e-30
    for _ in range(_ROUNDS):
        along = np.vecdot(basis @ (basis.T @ (before[:, None] * basis)), basis)
        left = before * (1 - 2 * np.vecdot(basis, basis)) + along
        before = before * (after / left.clip(1e-30)).clip(0, 2)
    return np.sqrt(before / after)


@dataclass(frozen=True, eq=False)
class Residuals:
    """One term's scaled residuals, in some `rows` of a label set.

    A cluster's own mean in each column is taken out of them along `weights`, and so is anything
    along the columns of `taken`, for which the rows have effects. `located` cells are tested for a
    pattern in their residuals' sizes too.
    """

    values: Any
    side: int
    rows: np.ndarray
    weights: np.ndarray
    taken: np.ndarray
    cells: np.ndarray  # a dense sample of the cells themselves
    located: bool = False
    shaped: bool = True  # whether the spread and the shape are the family's
    dispersion: float = float("nan")
    width: int = 1  # the number of adjacent columns that come from one cell
    spread: float = np.inf  # the mean square of the values, if the family fixes it

    def _clean(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Orthonormal bases of what is taken out, on the left and on the right."""
        left = one_hot(labels[self.rows], labels.max() + 1) * self.weights[:, None]
        left /= np.linalg.norm(left, axis=0).clip(1e-30)
        return left.astype(np.float32), np.linalg.qr(self.taken)[0].astype(np.float32)

    def standing_out(self, labels: np.ndarray) -> list[float]:
        """The directions that stand out once these clusters are allowed for, or some of them.

        Each is given by how far it does, in units of the least that counts.
        """
        (left, right), rng = self._clean(labels), np.random.default_rng(0)
        n, d = self.values.shape
        if min(n - left.any(0).sum(), d - right.shape[1]) < 2:
            return []
        # The relative deviation of Tracy and Widom's distribution, in a difference from the flips.
        error = 1.27 * (n**-0.5 + d**-0.5) ** (1 / 3) / (n**0.5 + d**0.5) * (1 + 1 / _FLIPS) ** 0.5
        for observed, flipped, spectrum in self._patterns(left, right, rng):
            edge = np.mean([spectrum(flipped())[0] for _ in range(_FLIPS)])
            heights = (spectrum(observed) / (edge or 1) - 1) / (STANDARD_ERRORS * error + SLACK)
            if heights[0] > 1:
                return heights[heights > 1].tolist()
        return []

    def has_gaps(self) -> bool:
        """Whether some column has several modes, beyond those that rounding gives it."""
        rng = np.random.default_rng(0)
        for column in self.cells.T[:_COLUMNS]:
            column = column[~np.isnan(column)]
            unrounded = column + resolution(column) * rng.random(len(column))
            if modes(unrounded, 0, partial(kmeans, rng=rng)).any():
                return True
        return False

    def rank(self, labels: np.ndarray, most: int, spread: bool) -> int:
        """How many directions leave only noise, of the family's `spread` if that is asked.

        It is 0 if `most` of them do not.
        """
        if sp.issparse(self.values) or not (total := len(self.standing_out(labels))):
            return 0
        (left, right), values = self._clean(labels), np.nan_to_num(self.values)
        values = values - left @ (left.T @ values)
        values -= values @ right @ right.T
        leading = values.T @ top_left_vectors(values, min(most, *values.shape))
        while total <= most:
            rest = replace(self, taken=np.c_[self.taken, leading[:, :total]], located=False)
            if not (count := len(rest.standing_out(labels))):
                noise = np.mean(values**2) - np.sum(leading[:, :total] ** 2) / values.size
                return total * bool(not spread or noise < (1 + SLACK) * self.spread)
            total += count
        return 0

    def _patterns(
        self, left: np.ndarray, right: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple]:
        """Each matrix to test, a maker of its flipped copies, and what gives their spectra."""

        def signs(shape: Any) -> np.ndarray:
            return rng.integers(2, size=shape, dtype=np.int8) * 2 - 1

        def cleaned(x: np.ndarray) -> np.ndarray:
            x = x - left @ (left.T @ x)
            return x - (x @ right) @ right.T

        def dense_spectrum(x: np.ndarray) -> np.ndarray:
            x = cleaned(x)
            values = np.linalg.eigvalsh(x @ x.T if len(x) < x.shape[1] else x.T @ x)[::-1]
            return values / max(values.sum(), 1e-30)

        def sparse_spectrum(x: Any) -> np.ndarray:
            def gram(basis: np.ndarray) -> np.ndarray:
                across = x.T @ (basis - left @ (left.T @ basis))
                back = x @ (across - right @ (right.T @ across))
                return back - left @ (left.T @ back)

            start = random_start(x.shape[0], _DIRECTIONS, left)
            return top_eigenpairs(gram, _DIRECTIONS, start, tol=0.01, max_iter=15)[0]

        if sp.issparse(stored := self.values):
            i, j = stored.tocoo().coords
            # A cell times its residual has the mean of the residual's square, with none at a 0.
            gaps = stored.data - np.vecdot(left[i], (stored.T @ left)[j])
            # The flipped copies lose the clusters' share of that again, so it is given back.
            own = np.sqrt(np.abs(stored.data * gaps) / (1 - np.vecdot(left, left)).clip(1e-3)[i])
            parts = stored.indices, stored.indptr
            yield (
                stored,
                lambda: sp.csr_array((own * signs(len(own)), *parts), stored.shape),
                sparse_spectrum,
            )
            return
        seen, shape = ~np.isnan(stored), (len(stored), stored.shape[1] // self.width)
        values = np.nan_to_num(stored)  # a cluster's mean in a column is that of its observed cells
        values = (
            cleaned(values - left @ (left.T @ values / ((left**2).T @ seen).clip(1e-9)) * seen)
            * seen
        )
        if not np.abs(values).max() > 1e-4 * np.nanmax(np.abs(stored)):  # the clusters are exact
            return
        for _ in range(1 + self.located):
            spread = (values**2).sum() / seen.sum() + np.mean(values**2, 0)
            reach = LONGEST_RESIDUAL * np.sqrt(spread) if np.isinf(self.spread) else np.inf
            values = cleaned(values.clip(-reach, reach)) * seen
            whole = values * _regained(left, values.T)[:, None] * _regained(right, values)
            yield values, lambda x=whole: x * signs(shape).repeat(self.width, 1), dense_spectrum
            sizes = np.abs(values)
            values = cleaned((sizes - sizes.sum(0) / seen.sum(0).clip(1)) * seen) * seen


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


def _sample(seen: Matrix, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, columns and their cells."""
    d, width = seen.shape[1], int(np.prod(seen.cell_shape))
    rows, cells = seen.sampled(_SHORT if d * width > _SHORT else _CELLS // (d * width))
    columns = np.sort(rng.permutation(d)[: _CELLS // (len(rows) * width)])
    return (
        rows,
        columns,
        Matrix(cells.values[:, columns], cells.fill).to_dense().values.astype(float),
    )


def _term(encoded: Encoded, ends: tuple[int, int], solution: Solution, term: int) -> Residuals:
    seen, rng = encoded.seen, np.random.default_rng(0)
    assert seen
    encoding = fitted(encoded.encoding, (solution.effects and solution.effects[term]) or ())
    family, effects, forms = encoding.family, encoding.effects, encoding.family.closed_forms
    labels = [solution.partition.labels[end] for end in ends]
    lines = list(map(places, encoded.sources) if encoded.sources else map(np.arange, seen.shape))
    rows, columns, cells = _sample(seen, rng)
    i, j = lines[0][rows], lines[1][columns]
    found = Residuals(None, ends[0], i, np.ones(len(i)), np.zeros((len(j), 0)), cells)
    if seen.cell_shape or isinstance(family.declaration, Levelled) or (forms and not link(family)):
        layers = np.moveaxis(cells, -1, 0) if seen.cell_shape else [cells]
        if forms and not seen.cell_shape:
            layers = [x + 0 * cells for x in forms.statistics(cells, encoding.units)]
        kept = max(_CELLS // (len(i) * len(layers)), 1)
        values = np.stack([x[:, :kept] for x in layers], -1).reshape(len(i), -1)
        values = (values - np.nanmean(values, 0)) / (
            np.nanstd(values, 0) + np.nanstd(values) + 1e-30
        )
        none = np.zeros((values.shape[1], 0))
        return replace(found, values=values.astype(np.float32), taken=none, width=len(layers))

    at = i[:, None], j[None]
    mean, variance = np.broadcast_arrays(
        *cell_moments(
            encoding, encoding.restore(solution.params[term]), labels, at, encoded.covariates
        ),
        cells,
    )[:2]
    if not np.isfinite(mean).all():  # a distribution with no mean is tested by its cells' ranks
        mean, cells = 0 * cells, pd.DataFrame(cells).rank().to_numpy() - len(cells) / 2
    gaps, known = cells - mean, np.isfinite(variance).all() and variance.any()
    variance = variance if known else np.ones(gaps.shape)
    observed, located = ~np.isnan(gaps), link(family) == "identity"
    view = getattr(encoding.transform, "kind", None)
    sized = (
        "row" in effects.rows
        or bool(encoding.sizes and encoding.sized[0])
        or 0 in family.held.values()
        or view == "logs"
    )
    factors = effects.columns.get(FACTORS[1], np.zeros((len(labels[1]), 0)))[j]
    if located:
        scales = np.ones((len(i), 1)), np.sqrt(variance.mean(0))
        standard = (gaps / np.sqrt(variance))[observed]
        standard /= np.sqrt(np.mean(standard**2)) + 1e-30
        shaped = not forms or not (
            _off(np.sign(standard)) or _off(np.abs(standard) - (2 / np.pi) ** 0.5)
        )
        taken = (
            np.c_[
                np.ones(len(j)) * np.broadcast_to(encoding.scale, len(labels[1]))[j] * sized,
                factors,
            ]
            / scales[1][:, None]
        )
    else:
        margins = variance.mean(1, keepdims=True), variance.mean(0)
        scales = tuple(np.sqrt(x + x.mean()) for x in margins)
        free = 1.0  # the share of each cell's variance that the fitted sizes leave to it
        for name, margin, length in zip(LEVELS, margins, seen.shape[::-1], strict=True):
            prior = effects.spreads.get(name, np.inf) ** -2.0 if encoding.sizes else np.inf
            free = free - variance / (margin * length + prior + 1e-30)
        even = 1 / (variance + variance.mean())  # so that a few large cells do not hide the rest
        excess = ((gaps**2 - free * variance) * even)[observed]
        shaped = not known or seen.profile.binary or not _off(excess, np.mean(variance * even))
        taken = np.c_[np.full(len(j), sized), factors] * (margins[1] / scales[1])[:, None]
        found = replace(found, spread=np.mean(variance / (scales[0] * scales[1]) ** 2))
        found = (
            replace(found, weights=margins[0][:, 0] / scales[0][:, 0])
            if link(family) == "log"
            else found
        )
    dispersion = _dispersion(gaps, variance, labels[1][j], sized) if known else np.nan
    if not located:
        gaps = gaps.clip(-(reach := _reach(variance, cells)), reach)
    values = (gaps / scales[0] / scales[1]).astype(np.float32)
    if view == "axes":  # on any other axes, unequal spreads are correlations
        values = dct(values, norm="ortho")
    found = replace(
        found,
        values=values,
        taken=taken[:, taken.any(0)],
        located=located and view not in ("ranks", "logs"),  # which even out the rows' sizes
        shaped=shaped,
        dispersion=dispersion,
    )
    sparse = (
        seen.profile.nonzero < _SPARSE * seen.profile.observed
        and np.prod(seen.shape, dtype=float) > cells.size
    )
    return (
        _sparse(found, seen, encoding, lines, ends[0] == ends[1])
        if sparse and forms and not effects.beyond_levels
        else found
    )


def _sparse(
    found: Residuals, seen: Matrix, encoding: Encoding, lines: list, graph: bool
) -> Residuals:
    """The same with far more rows, and every column, of cells that are mostly 0."""
    count = seen.shape[0] * _STORED * (8 if graph else 1) // max(seen.profile.nonzero, 1)
    rows, cells = seen.sampled(max(count, _SHORT))
    cells = cells.to_sparse()
    values = cells.holding(np.nan_to_num(cells.stored)).values
    sized, (i, j) = bool(encoding.sizes or encoding.effects.rows), values.tocoo().coords
    mean = abs(values).sum(1)[i] * abs(values).sum(0)[j] / abs(values).sum()
    values.data = values.data.clip(-(reach := mean + _reach(mean, values.data)), reach)
    margins = [abs(values).sum(1 - axis) for axis in (0, 1)]
    scales = [(x + x.mean()) ** -0.5 for x in margins]
    weights, taken = (
        x * scale if sized else scale for x, scale in zip(margins, scales, strict=True)
    )
    values = (
        (sp.diags_array(scales[0]) @ values @ sp.diags_array(scales[1])).tocsr().astype(np.float32)
    )
    values.eliminate_zeros()
    return replace(
        found, values=values, rows=lines[0][rows], weights=weights, taken=taken[:, None][:, :sized]
    )


def residuals(task: Task, solution: Solution) -> list[Residuals]:
    """Those of each term that has cells to test."""
    terms = enumerate(zip(task.encoded, task.problem.ends, strict=True))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of empty columns
        return [_term(encoded, ends, solution, i) for i, (encoded, ends) in terms if encoded.seen]


def standing_out(found: Sequence[Residuals], labels: Sequence[np.ndarray]) -> list[float]:
    """Those of the term that has the most."""
    return max((each.standing_out(labels[each.side]) for each in found), key=len, default=[])


def dispersion(task: Task, solution: Solution) -> float:
    """The mean of the terms'."""
    found = [each.dispersion for each in residuals(task, solution) if np.isfinite(each.dispersion)]
    return float(np.mean(found)) if found else float("nan")
