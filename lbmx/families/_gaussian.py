"""Gaussian cells, under a normal-inverse-gamma prior."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from lbmx.arguments import positive
from lbmx.data.arrays import libraries
from lbmx.data.draws import gamma
from lbmx.data.matrix import Matrix
from lbmx.families.closed_forms import ClosedForms, Kind, Units
from lbmx.families.family import Family, Params, family

# In standard units: variance ~ InverseGamma(_SHAPE, _RATE), mean ~ Normal(0, variance / _CELLS).
_SHAPE, _RATE, _CELLS = 1.5, 0.03, 0.01


@dataclass(frozen=True)
class Gaussian(ClosedForms):
    shared_variance: bool
    mean: float | None
    scale: float | None
    variance_floor: float

    located = True

    def __call__(self) -> dist.Distribution:
        rate = _RATE * (self.scale or 1.0) ** 2
        variance = numpyro.sample("variance", dist.InverseGamma(_SHAPE, rate))
        mean = numpyro.sample("mean", dist.Normal(self.mean or 0.0, (variance / _CELLS) ** 0.5))
        return dist.Normal(mean, variance**0.5)

    def units(self, matrix: Matrix, corrected: bool) -> Units:
        profile = matrix.profile
        spread = math.sqrt(profile.variance) if profile.high > profile.low else abs(profile.mean)
        return Units(profile.mean if self.mean is None else self.mean, self.scale or spread or 1.0)

    def standard(self) -> "Gaussian":
        return replace(self, mean=None, scale=None)

    def restore(self, params: Params, units: Units) -> Params:
        variance = np.maximum(params["variance"], self.variance_floor) * units.scale**2
        return {"mean": units.centre + units.scale * params["mean"], "variance": variance}

    def statistics(self, values: np.ndarray, units: Units) -> Iterable[np.ndarray]:
        standard = (values - np.float64(units.centre)) / units.scale
        return standard, standard**2

    def constant(self, matrix: Matrix, units: Units, sizes: tuple[np.ndarray, ...]) -> float:
        return -matrix.profile.observed * math.log(math.sqrt(2 * math.pi) * units.scale)

    def noise(self, params: Params) -> Any:
        return params["variance"]

    def salience(self) -> Any:
        return np.array([1.0, 0.0 if self.shared_variance else 0.3])

    def natural(self, params: Params) -> Any:
        xp, _ = libraries(params["mean"])
        mean, variance = params["mean"], xp.maximum(params["variance"], self.variance_floor)
        return xp.stack(
            [-(mean**2 / variance + xp.log(variance)) / 2, mean / variance, -0.5 / variance]
        )

    def _pool(self, term: Any, weight: Any) -> Any:
        """Add up a term over the blocks that share a variance."""
        return (term * weight).sum() + 0 * term if self.shared_variance else term

    def _posterior(self, sums: Any, weight: Any) -> tuple[Any, Any, Any, Any]:
        xp, _ = libraries(sums)
        cells = xp.maximum(sums[0], 0) + _CELLS
        mean = sums[1] / cells
        residual = xp.maximum(sums[2] - sums[1] * mean, 0)
        shape = _SHAPE + self._pool(cells - _CELLS, weight) / 2
        return mean, cells, shape, _RATE + self._pool(residual, weight) / 2

    def estimate(self, sums: Any, weight: Any, kind: Kind) -> Params:
        xp, _ = libraries(sums)
        if kind == "likelihood":
            # A block with no cell takes the whole matrix's mean and variance.
            void = sums[0] < 1e-6
            cells = xp.where(void, 1e-6, sums[0])
            mean = xp.where(void, 0, sums[1] / cells)
            residual = xp.where(void, cells, sums[2] - sums[1] * mean)
            variance = self._pool(residual, weight) / self._pool(cells, weight)
        else:
            mean, cells, shape, rate = self._posterior(sums, weight)
            means = self._pool(xp.ones_like(cells), weight)
            variance = rate / (shape + 1 + means / 2 if kind == "mode" else shape - 1)
        return {"mean": mean, "variance": xp.maximum(variance, self.variance_floor)}

    def draw(self, key: Any, sums: Any, weight: Any) -> Params:
        mean, cells, shape, rate = self._posterior(sums, weight)
        first, second = jax.random.split(key)
        variance = rate / gamma(first, shape[0, 0] if self.shared_variance else shape)
        noise = jax.random.normal(second, mean.shape)
        return {"mean": mean + noise * jnp.sqrt(variance / cells), "variance": variance}

    def expected(self, sums: Any, weight: Any) -> Any:
        mean, cells, shape, rate = self._posterior(sums, weight)
        precision, log_variance = shape / rate, jnp.log(rate) - jax.scipy.special.digamma(shape)
        first = -(mean**2 * precision + 1 / cells + log_variance) / 2
        return jnp.stack([first, mean * precision, -precision / 2])

    def evidence_terms(self, sums: Any) -> Any:
        xp, _ = libraries(sums)
        cells = xp.maximum(sums[0], 0)
        residual = xp.maximum(sums[2] - sums[1] ** 2 / (cells + _CELLS), 0)
        terms = xp.stack([-xp.log1p(cells / _CELLS) / 2, cells, residual])
        return terms if self.shared_variance else _integrate_variance(terms)[None]

    def evidence(self, terms: Any) -> Any:
        return _integrate_variance(terms) if self.shared_variance else terms[0]

    def warning(self, matrix: Matrix, params: Params) -> str | None:
        floored = np.count_nonzero(params["variance"] <= 1.001 * self.variance_floor)
        if not floored:
            return None
        if self.shared_variance:
            if matrix.distinct(params["mean"].size) is not None:
                return None  # the blocks are constant, and no floor is low enough
            return (
                "The variance is held at its floor, a share of the whole matrix's, so it is "
                "overstated. Lower it: family=lbmx.families.gaussian(shared_variance=True, "
                f"variance_floor={self.variance_floor / 1000:.0e}), with dtype='float64'."
            )
        return (
            f"{floored} of the blocks are constant, or nearly: their variance is held at its "
            "floor, and such blocks can take the fit over. Consider "
            "family=lbmx.families.gaussian(shared_variance=True)."
        )


def _integrate_variance(terms: Any) -> Any:
    xp, special = libraries(terms)
    shape, rate = _SHAPE + terms[1] / 2, _RATE + xp.maximum(terms[2], 0) / 2
    prior = _SHAPE * math.log(_RATE) - math.lgamma(_SHAPE)
    return terms[0] + prior + special.gammaln(shape) - shape * xp.log(rate)


def gaussian(
    *,
    shared_variance: bool = False,
    mean: float | None = None,
    scale: float | None = None,
    variance_floor: float = 1e-5,
) -> Family:
    """Normal cells, with parameters `mean` and `variance`.

    Parameters
    ----------
    shared_variance : bool
        One variance for all blocks, in place of one each.
    mean, scale : float, optional
        Where the weak prior is centred; by default the whole matrix's mean and standard deviation.
    variance_floor : float
        The least variance of a block, as a share of `scale ** 2`.

    Returns
    -------
    Family
        Give it to an estimator, or to `lbmx.simulate`, as `family`.

    Examples
    --------
    >>> gaussian(shared_variance=True).n_params(3, 2, symmetric=False)
    7
    """
    positive(scale=scale, variance_floor=variance_floor)
    closed_forms = Gaussian(shared_variance, mean, scale, variance_floor)
    return family(closed_forms, scope={"variance": "shared" if shared_variance else "block"})
