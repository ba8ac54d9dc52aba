"""Gaussian vectors as cells, under a normal-inverse-Wishart prior."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from lbmx.arguments import positive
from lbmx.data.arrays import einsum, libraries
from lbmx.data.matrix import Matrix
from lbmx.families._gaussian import _CELLS, _RATE, _SHAPE, Gaussian
from lbmx.families.closed_forms import ClosedForms, Kind, Units
from lbmx.families.family import Family, Params, family

_MOST_EMBEDDED = 5  # the longest cell whose cross products enter the spectral starts


def _product(subscripts: str, *arrays: Any) -> Any:
    return (einsum if isinstance(arrays[0], jax.Array) else np.einsum)(subscripts, *arrays)


def _compose(values: Any, vectors: Any) -> Any:
    """The symmetric matrices with these eigenvalues and eigenvectors."""
    matrix = _product("...ai,...bi->...ab", vectors * values[..., None, :], vectors)
    return (matrix + matrix.swapaxes(-1, -2)) / 2


def _outer(x: Any) -> Any:
    return x[..., :, None] * x[..., None, :]


@dataclass(frozen=True)
class _Vectors(ClosedForms):
    """T_1 to T_m are the cell, and the others products of pairs of its entries.

    A cell in the data's units is `centre + scale @ standard`, and priors are in standard ones.
    """

    length: int | None
    variance_floor: float

    __name__ = "multivariate_gaussian"

    @property
    def m(self) -> int:
        if self.length is None:
            raise ValueError("With no data to read it from, the family needs `length=`.")
        return self.length

    @property
    @abstractmethod
    def _pairs(self) -> tuple[np.ndarray, ...]: ...

    @abstractmethod
    def _scale(self, covariance: np.ndarray) -> np.ndarray:
        """From the whole matrix's covariance, a change of units that keeps the blocks' form."""

    @abstractmethod
    def _least_variance(self, params: Params) -> np.ndarray: ...

    def for_cells(self, shape: tuple[int, ...]) -> Self:
        if not shape:
            raise ValueError(
                "The family 'multivariate_gaussian' takes an (n, d, m) array, whose cells are "
                "vectors. For a matrix of numbers, use family='gaussian'."
            )
        return replace(self, length=self.length or shape[0])

    def units(self, matrix: Matrix, corrected: bool) -> Units:
        def mean(function: Any) -> np.ndarray:
            cells = (piece.values.reshape(-1, self.m) for _, piece in matrix.pieces())
            sums = [function(x[~np.isnan(x[:, 0])].astype(float)) for x in cells]
            return matrix.gather(np.array(sums)).sum(0) * self.m / matrix.profile.observed

        centre = mean(lambda x: x.sum(0))
        covariance = mean(lambda x: (x - centre).T @ (x - centre))
        variance = np.diag(covariance)
        constant = variance <= 1e-24 * centre**2
        stand_in = variance[~constant].mean() if not constant.all() else centre @ centre or 1.0
        return Units(centre, self._scale(covariance + np.diag(constant * stand_in)))

    def statistics(self, values: np.ndarray, units: Units) -> Iterable[np.ndarray]:
        xp, _ = libraries(values)
        standard = xp.tensordot(np.linalg.inv(units.scale), values - units.centre, (1, -1))
        yield from standard
        yield from (standard[a] * standard[b] for a, b in zip(*self._pairs, strict=True))

    def constant(self, matrix: Matrix, units: Units, sizes: tuple[np.ndarray, ...]) -> float:
        volume = np.linalg.slogdet(math.sqrt(2 * math.pi) * units.scale)[1]
        return -matrix.profile.observed / self.m * float(volume)

    def salience(self) -> Any:
        first, second = self._pairs
        return np.r_[np.ones(self.m), 0.3 * ((first == second) | (self.m <= _MOST_EMBEDDED))]

    def warning(self, matrix: Matrix, params: Params) -> str | None:
        floored = np.count_nonzero(self._least_variance(params) <= 1.1 * self.variance_floor)
        if not floored:
            return None
        return (
            f"{floored} of the blocks have no spread in some direction: its variance is held at "
            "its floor, and such blocks can take the fit over. Drop entries that are constant or "
            "repeat others, ask for fewer clusters, or take a simpler `covariance`."
        )


@dataclass(frozen=True)
class DiagonalGaussian(_Vectors):
    """Independent entries: the scalar family's formulas, along one more axis."""

    def __call__(self) -> dist.Distribution:
        variance = numpyro.sample("variance", dist.InverseGamma(_SHAPE, _RATE).expand([self.m]))
        mean = numpyro.sample("mean", dist.Normal(0.0, (variance / _CELLS) ** 0.5))
        return dist.Normal(mean, variance**0.5).to_event(1)

    @property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        return np.diag_indices(self.m)

    @property
    def _entry(self) -> Gaussian:
        return Gaussian(False, None, None, self.variance_floor)

    def _scale(self, covariance: np.ndarray) -> np.ndarray:
        return np.diag(np.diag(covariance) ** 0.5)

    def _least_variance(self, params: Params) -> np.ndarray:
        return params["variance"].min(-1)

    def _by_entry(self, sums: Any) -> Any:
        xp, _ = libraries(sums)
        first, second = xp.split(xp.moveaxis(sums[1:], 0, -1), 2, -1)
        return xp.stack([xp.broadcast_to(sums[0][..., None], first.shape), first, second])

    def _joined(self, distribution: Any) -> Any:
        xp, _ = libraries(distribution)
        return xp.moveaxis(
            xp.concatenate([distribution[0].sum(-1, keepdims=True), *distribution[1:]], -1), -1, 0
        )

    def restore(self, params: Params, units: Units) -> Params:
        return self._entry.restore(params, Units(units.centre, np.diag(units.scale)))

    def natural(self, params: Params) -> Any:
        return self._joined(self._entry.natural(params))

    def estimate(self, sums: Any, weight: Any, kind: Kind) -> Params:
        return self._entry.estimate(self._by_entry(sums), weight, kind)

    def draw(self, key: Any, sums: Any, weight: Any) -> Params:
        return self._entry.draw(key, self._by_entry(sums), weight)

    def expected(self, sums: Any, weight: Any) -> Any:
        return self._joined(self._entry.expected(self._by_entry(sums), weight))

    def evidence_terms(self, sums: Any) -> Any:
        return self._entry.evidence_terms(self._by_entry(sums)).sum(-1)


@dataclass(frozen=True)
class FullGaussian(_Vectors):
    """Any covariance. With m = 1 the prior is the scalar family's."""

    def __call__(self) -> dist.Distribution:
        prior = dist.InverseWishart(self._freedom, 2 * _RATE * jnp.eye(self.m))
        covariance = self._shaped(numpyro.sample("covariance", prior))
        mean = numpyro.sample("mean", dist.MultivariateNormal(0.0, covariance / _CELLS))
        return dist.MultivariateNormal(mean, covariance)

    @property
    def _freedom(self) -> float:
        return 2 * _SHAPE + self.m - 1

    @property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        return np.triu_indices(self.m)

    def _scale(self, covariance: np.ndarray) -> np.ndarray:
        deviations = np.diag(covariance) ** 0.5
        values, vectors = np.linalg.eigh(covariance / _outer(deviations))
        return deviations[:, None] * _compose(np.maximum(values, 1e-6) ** 0.5, vectors)

    def _least_variance(self, params: Params) -> np.ndarray:
        return np.linalg.eigvalsh(params["covariance"])[..., 0]

    def _spectrum(self, values: Any) -> Any:
        """The most likely eigenvalues that the family allows, from a scatter's, least first."""
        return libraries(values)[0].maximum(values, self.variance_floor)

    def _shaped(self, covariance: Any) -> Any:
        """The covariance of a cell, from the site of that name."""
        return covariance

    def _floored(self, covariance: Any) -> Any:
        """Gradient steps and draws can pass under the floor that estimates keep to."""
        xp, _ = libraries(covariance)
        covariance = self._shaped(covariance)
        held = covariance if xp is np else jax.lax.stop_gradient(covariance)
        lift = xp.maximum(self.variance_floor / 2 - xp.linalg.eigvalsh(held)[..., :1, None], 0)
        return covariance + lift * xp.eye(self.m, dtype=covariance.dtype)

    def restore(self, params: Params, units: Units) -> Params:
        covariance = units.scale @ self._floored(params["covariance"]) @ np.transpose(units.scale)
        return {
            "mean": units.centre + np.inner(params["mean"], units.scale),
            "covariance": (covariance + covariance.swapaxes(-1, -2)) / 2,
        }

    def _law(self, mean: Any, precision: Any, rest: Any) -> Any:
        xp, _ = libraries(mean)
        (first, second), pull = self._pairs, (precision * mean[..., None, :]).sum(-1)
        level = -((pull * mean).sum(-1) + rest)[..., None] / 2
        halves = np.where(first == second, -0.5, -1).astype(mean.dtype)
        pairs = precision[..., first, second] * halves
        return xp.moveaxis(xp.concatenate([level, pull, pairs], -1), -1, 0)

    def natural(self, params: Params) -> Any:
        xp, _ = libraries(params["mean"])
        root = xp.linalg.cholesky(self._floored(params["covariance"]))
        inverse = xp.linalg.inv(root)
        volume = 2 * xp.log(xp.diagonal(root, 0, -2, -1)).sum(-1)
        return self._law(params["mean"], _product("...ia,...ib->...ab", inverse, inverse), volume)

    def _moments(self, sums: Any, extra: float) -> tuple[Any, Any, Any]:
        """The count, mean and scatter of each block, with `extra` cells at 0."""
        xp, _ = libraries(sums)
        place, (first, second) = np.zeros((self.m, self.m), int), self._pairs
        place[first, second] = place[second, first] = 1 + self.m + np.arange(len(first))
        sums = xp.moveaxis(sums, 0, -1)
        cells = xp.maximum(sums[..., 0] + extra, max(extra, 1e-6))
        mean = sums[..., 1 : 1 + self.m] / cells[..., None]
        return cells, mean, sums[..., place] - cells[..., None, None] * _outer(mean)

    def _posterior(self, sums: Any) -> tuple[Any, ...]:
        """The mean and its weight, the degrees of freedom, and the scale matrix's eigenpairs."""
        xp, _ = libraries(sums)
        cells, mean, scatter = self._moments(sums, _CELLS)
        values, vectors = xp.linalg.eigh(scatter)
        freedom = self._freedom + cells - _CELLS
        return mean, cells, freedom, xp.maximum(values, 0) + 2 * _RATE, vectors

    def _halves(self, freedom: Any) -> Any:
        """The arguments of the multivariate gamma function's factors."""
        return (freedom[..., None] - np.arange(self.m, dtype=freedom.dtype)) / 2

    def estimate(self, sums: Any, weight: Any, kind: Kind) -> Params:
        xp, _ = libraries(sums)
        if kind == "likelihood":
            # A block with no cell takes the whole matrix's mean and spread.
            void = sums[0][..., None] < 1e-6
            cells, mean, scatter = self._moments(sums, 0.0)
            values, vectors = xp.linalg.eigh(scatter / cells[..., None, None])
            mean, values = xp.where(void, 0, mean), xp.where(void, 1, values)
        else:
            mean, _, freedom, values, vectors = self._posterior(sums)
            values /= freedom[..., None] + (self.m + 2 if kind == "mode" else -self.m - 1)
        return {"mean": mean, "covariance": _compose(self._spectrum(values), vectors)}

    def draw(self, key: Any, sums: Any, weight: Any) -> Params:
        mean, cells, freedom, values, vectors = self._posterior(sums)
        keys = jax.random.split(key, 3)
        # Bartlett's factor of a standard Wishart matrix.
        squares = 2 * jax.random.gamma(keys[0], self._halves(freedom))
        factor = jnp.tril(jax.random.normal(keys[1], vectors.shape), -1)
        factor += jnp.sqrt(squares)[..., None] * jnp.eye(self.m)
        root = einsum(
            "...ai,...bi->...ab", vectors * jnp.sqrt(values)[..., None, :], jnp.linalg.inv(factor)
        )
        noise = einsum("...ab,...b->...a", root, jax.random.normal(keys[2], mean.shape))
        return {
            "mean": mean + noise / jnp.sqrt(cells)[..., None],
            "covariance": _compose(jnp.ones_like(values), root),
        }

    def expected(self, sums: Any, weight: Any) -> Any:
        mean, cells, freedom, values, vectors = self._posterior(sums)
        volume = (jnp.log(values / 2) - jax.scipy.special.digamma(self._halves(freedom))).sum(-1)
        precision = _compose(freedom[..., None] / values, vectors)
        return self._law(mean, precision, volume + self.m / cells)

    def evidence_terms(self, sums: Any) -> Any:
        xp, special = libraries(sums)
        cells, _, scatter = self._moments(sums, _CELLS)
        rates = xp.maximum(xp.linalg.eigvalsh(scatter), 0) / 2 + _RATE
        freedom = self._freedom + cells - _CELLS
        prior = self._freedom / 2 * self.m * math.log(_RATE)
        prior -= sum(math.lgamma((self._freedom - i) / 2) for i in range(self.m))
        own = special.gammaln(self._halves(freedom)) - freedom[..., None] / 2 * xp.log(rates)
        return (prior + own.sum(-1) - self.m / 2 * xp.log(cells / _CELLS))[None]


@dataclass(frozen=True)
class LowRankGaussian(FullGaussian):
    """A covariance whose eigenvalues are equal, but for the `rank` largest.

    No prior is conjugate to that form. The unconstrained evidence only proposes splits and merges.
    """

    rank: int

    conjugate = False

    def for_cells(self, shape: tuple[int, ...]) -> Self:
        sized = super().for_cells(shape)
        if self.rank >= sized.m:
            raise ValueError(f"`rank` must be under the cells' length, {sized.m}; got {self.rank}.")
        return sized

    def n_constraints(self) -> int:
        equal = self.m - self.rank
        return equal * (equal + 1) // 2 - 1

    def _scale(self, covariance: np.ndarray) -> np.ndarray:
        return np.diag(covariance).mean() ** 0.5 * np.eye(self.m)

    def _levelled(self, values: Any) -> Any:
        noise = values[..., : self.m - self.rank].mean(-1, keepdims=True)
        return libraries(values)[0].where(np.arange(self.m) < self.m - self.rank, noise, values)

    def _spectrum(self, values: Any) -> Any:
        return super()._spectrum(self._levelled(values))

    def _shaped(self, covariance: Any) -> Any:
        values, vectors = libraries(covariance)[0].linalg.eigh(covariance)
        return _compose(self._levelled(values), vectors)


def multivariate_gaussian(
    length: int | None = None,
    *,
    covariance: str = "full",
    rank: int = 2,
    variance_floor: float = 1e-5,
) -> Family:
    """Normal vectors as the cells of an (n, d, m) array. A cell with a NaN is missing.

    The parameters are `mean` and `covariance`; or with a diagonal one, `mean` and `variance`.

    Parameters
    ----------
    length : int, optional
        A cell's length m; by default the data's.
    covariance : "full", "diagonal" or "low-rank"
        "low-rank" is a matrix of rank `rank` plus a multiple of the identity. It has no exact
        ICL, and takes the engines "vem", "cem" and "sem-gibbs".
    rank : int
        For "low-rank"; 0 is spherical.
    variance_floor : float
        The least variance of a block in any direction, as a share of the whole array's.

    Returns
    -------
    Family
        Give it to an estimator, or to `lbmx.simulate`, as `family`.

    Examples
    --------
    >>> [
    ...     multivariate_gaussian(12, covariance=form).n_params(1, 1, symmetric=False)
    ...     for form in ("diagonal", "low-rank", "full")
    ... ]
    [24, 36, 90]
    """
    positive(variance_floor=variance_floor)
    for name, value, least in ("length", 1 if length is None else length, 1), ("rank", rank, 0):
        if not isinstance(value, Integral) or value < least:
            raise ValueError(f"`{name}` must be a whole number, at least {least}; got {value!r}.")
    closed_forms: dict[str, _Vectors] = {
        "full": FullGaussian(None, variance_floor),
        "diagonal": DiagonalGaussian(None, variance_floor),
        "low-rank": LowRankGaussian(None, variance_floor, int(rank)),
    }
    if covariance not in closed_forms:
        raise ValueError(f"`covariance` must be one of {list(closed_forms)}; got {covariance!r}.")
    chosen = closed_forms[covariance]
    return family(chosen if length is None else chosen.for_cells((int(length),)))
