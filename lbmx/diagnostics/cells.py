"""A sample of the observed cells, with their means, variances and replicates under a fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from lbmx.data.matrix import Matrix
from lbmx.estimators.base import BlockModel, Covariates
from lbmx.families import cellwise
from lbmx.families.family import Family, Params, per_block
from lbmx.results.cell_features import level_features
from lbmx.results.prediction import Standing
from lbmx.results.result import FitResult

_BATCH = 20  # replicates at a time
_MOMENTS = 100  # replicates, from which to estimate the moments that a distribution lacks
_LEAST_LINES = 50  # that a sample keeps on a short side


def _moments(family: Family, params: Params, rows: Array, columns: Array, inputs: dict) -> Array:
    """The mean and the variance of each feature of a cell; NaN if its distribution gives none."""

    def block(params: Params, diagonal: Array) -> tuple[Array, Array]:
        cell = family.cell(params, diagonal=diagonal, **inputs)
        if (table := level_features(family)) is not None:
            chances = jnp.exp(cell.log_prob(jnp.arange(len(table))))
            return chances @ table, chances @ (table - chances @ table) ** 2
        try:
            return jnp.ravel(cell.mean * 1.0), jnp.ravel(cell.variance * 1.0)
        except NotImplementedError:
            return (jnp.full(cell.shape(), jnp.nan).ravel(),) * 2

    (means, variances), shares = per_block(block, params), jnp.outer(rows, columns)
    mean = jnp.tensordot(shares, means)
    return jnp.stack([mean, jnp.tensordot(shares, variances + (means - mean) ** 2)])


def _draws(
    family: Family, params: Params, inputs: dict, k: Array, l: Array, seed: Array, **_: Any
) -> Array:
    """A cell's value in each replicate, on an axis of length 1.

    For counts, that axis holds a mean and a concentration instead: NumPy draws them far faster.
    """

    def one(k: Array, l: Array, seed: Array) -> Array:
        cell = family.cell(jax.tree.map(lambda x: x[k, l], params), diagonal=k == l, **inputs)
        if type(cell).sample is dist.Poisson.sample:
            return jnp.stack([cell.mean, jnp.full_like(cell.mean, jnp.inf)])
        if type(cell).sample is dist.GammaPoisson.sample:
            return jnp.stack(jnp.broadcast_arrays(cell.mean, cell.concentration))
        return cellwise.draw(family, params, k, l, inputs, seed)[None]

    keys = jax.random.split(jax.random.wrap_key_data(seed, impl="threefry2x32"), len(k))
    return jax.vmap(one)(k, l, jax.random.key_data(keys))


@dataclass(frozen=True, eq=False)
class CellSample:
    """Cells of one set of columns. Their values are shaped (cells, features).

    `rows` and `columns` are positions in that set. An undirected graph has each pair once.
    """

    fitted: FitResult
    part: int
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    covariates: dict[str, np.ndarray]
    observed: int  # of the set's cells, sampled or not
    rng: np.random.Generator

    @property
    def family(self) -> Family:
        return self.fitted.parts[self.part].family

    def _at(self, function: Callable, **own: Any) -> np.ndarray:
        cells = self.rows, self.columns
        return Standing.of(self.fitted).at_cells(function, self.part, cells, self.covariates, **own)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Where a distribution gives none, those of its replicates.

        If its tails are too heavy for a variance, they are those of the normal distribution with
        its quartiles.
        """
        mean, variance = self._at(_moments).swapaxes(0, 1)
        if not (known := np.isfinite(mean + variance)).all():
            drawn = np.array(list(self.replicates(_MOMENTS)))
            low, middle, high = np.quantile(drawn, [0.25, 0.5, 0.75], 0)
            found = middle, ((high - low) / 1.349) ** 2
            # With a finite variance, no one of many draws holds much of their sum of squares.
            squares = (drawn - drawn.mean(0)) ** 2
            if np.median(squares.max(0) / (squares.sum(0) + 1e-300)) < 0.5:
                found = drawn.mean(0), drawn.var(0) + np.median(drawn.var(0)) / _MOMENTS
            mean, variance = np.where(known, [mean, variance], found)
        return mean, variance

    def pearson(self, values: np.ndarray) -> np.ndarray:
        """Residuals over their standard deviations. That of a certain value is 0."""
        mean, variance = self.moments
        return (values - mean) / np.sqrt(np.maximum(variance, 1e-24 * mean**2 + 1e-200))

    def replicates(self, count: int) -> Iterator[np.ndarray]:
        """Values drawn from the fit, each time with labels drawn from the memberships."""
        solution, rng = self.fitted.solution, self.rng
        for done in range(0, count, _BATCH):
            k = _labels(solution.memberships[0], rng)
            side = self.fitted.sides[self.part]
            l = _labels(solution.memberships[side], rng) if side else k
            seeds = rng.integers(2**32, size=(len(self.rows), 2), dtype=np.uint32)
            batch = self._at(_draws, k=k[self.rows], l=l[self.columns], seed=seeds)
            for drawn, *others in np.moveaxis(batch, 0, 2)[: count - done]:
                if others:
                    size = np.minimum(others[0], 1e12)
                    drawn = drawn if (size == 1e12).all() else rng.gamma(size, drawn / size)
                    drawn = rng.poisson(drawn)
                yield _features(self.family, drawn)


def _labels(memberships: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    ends = memberships.cumsum(1)[:, :-1]
    labels = [(ends < rng.random((len(ends), 1))).sum(1) for _ in range(_BATCH)]
    return np.stack(labels, 1).astype(np.int32)


def _features(family: Family, values: np.ndarray) -> np.ndarray:
    table = level_features(family)
    return values.reshape(len(values), -1) * 1.0 if table is None else table[values.astype(int)]


def _some(
    matrix: Matrix, graph: bool, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """About `most` observed cells at most: all those of some rows and some columns."""
    (n, d), values = matrix.shape, matrix.values
    share = min(1, most * np.prod(matrix.cell_shape) / matrix.profile.observed)
    short = min(1, max(share**0.5, 0 if graph else _LEAST_LINES / min(n, d)))
    shares = (short, share / short) if n <= d else (share / short, short)
    rows, columns = (
        np.sort(rng.choice(size, min(size, max(2, round(size * own))), replace=False))
        for size, own in zip((n, d), shares, strict=True)
    )
    columns = rows if graph else columns
    values = values[rows][:, columns] if matrix.sparse else values[np.ix_(rows, columns)]
    own = Matrix(values, matrix.fill)
    own = own.to_dense() if own.fill == 0 else own
    i, j = (axis.ravel() for axis in np.broadcast_arrays(*own.positions()))
    found = own.stored.reshape(len(i), -1).astype(float)
    seen = ~np.isnan(found).any(1)
    return rows[i[seen]], columns[j[seen]], found[seen]


def sample_cells(
    model: BlockModel, X: Any, covariates: Covariates, most: int, rng: np.random.Generator
) -> Iterator[CellSample]:
    """A sample for each set of columns."""
    prepared, fitted = model._rows(X, covariates, whole=True), model._fitted
    for i, (part, matrix) in enumerate(zip(fitted.parts, prepared.matrices, strict=True)):
        halves = 2 if fitted.symmetric else 1
        rows, columns, values = _some(matrix, fitted.graph, halves * most, rng)
        if fitted.symmetric:
            rows, columns, values = (x[rows < columns] for x in (rows, columns, values))
        if len(rows):
            values = _features(part.family, values[:, 0] if values.shape[1] == 1 else values)
            observed = matrix.profile.observed // (halves * int(np.prod(matrix.cell_shape)))
            yield CellSample(
                fitted, i, rows, columns, values, prepared.covariates[i], observed, rng
            )
