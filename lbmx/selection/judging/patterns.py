"""The test of whether residuals are independent, given the rows' clusters.

No direction may stand out from the same residuals with their signs drawn at random, which keeps
every cell's size and loses every pattern.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigvalsh

from lbmx.constants import LONGEST_RESIDUAL, SLACK, STANDARD_ERRORS
from lbmx.data.arrays import one_hot
from lbmx.data.eigen import random_start, top_eigenpairs, top_left_vectors

_FLIPS, _DIRECTIONS, _ROUNDS = 2, 6, 4


def _without(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - np.dot(basis, basis.T @ values)  # `@` is far slower for a rank of 1 or 0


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
    rows: np.ndarray
    weights: np.ndarray
    taken: np.ndarray
    located: bool = False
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

    def rank(self, labels: np.ndarray, most: int, spread: bool) -> int:
        """How many directions leave only noise, of the family's `spread` if that is asked.

        It is 0 if `most` of them do not.
        """
        if sp.issparse(self.values) or not (total := len(self.standing_out(labels))):
            return 0
        (left, right), values = self._clean(labels), np.nan_to_num(self.values)
        values = _without(right, _without(left, values).T).T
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
            x = _without(left, x)
            x -= np.dot(x @ right, right.T)
            return x

        def dense_spectrum(x: np.ndarray) -> np.ndarray:
            x = cleaned(x)
            gram = x @ x.T if len(x) < x.shape[1] else x.T @ x
            values = eigvalsh(gram, check_finite=False)[::-1]  # NumPy's would work in float64
            return values / max(values.sum(), 1e-30)

        def sparse_spectrum(x: Any) -> np.ndarray:
            def gram(basis: np.ndarray) -> np.ndarray:
                return _without(left, x @ _without(right, across @ _without(left, basis)))

            across = x.T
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
        means = left.T @ values / ((left**2).T @ seen).clip(1e-9)
        values = cleaned(values - np.dot(left, means) * seen) * seen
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
