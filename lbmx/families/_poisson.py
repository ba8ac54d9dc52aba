"""Poisson cells, plain or degree-corrected, under a gamma prior."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import gammaln, xlogy

from lbmx.arguments import positive
from lbmx.data.arrays import libraries
from lbmx.data.draws import gamma
from lbmx.data.matrix import Matrix
from lbmx.families.closed_forms import RATE_FLOOR, ClosedForms, Kind, Units
from lbmx.families.family import Family, Params, family


@dataclass(frozen=True)
class Poisson(ClosedForms):
    shape: float
    mean: float | None

    massive = True

    def __call__(self, exposure: Any = 1.0) -> dist.Distribution:
        rate = numpyro.sample("rate", dist.Gamma(self.shape, self.shape / (self.mean or 1.0)))
        return dist.Poisson(rate * exposure)

    def check(self, matrix: Matrix) -> tuple[int, int, float] | None:
        return matrix.first(lambda x: x < 0) if matrix.profile.low < 0 else None

    def units(self, matrix: Matrix, corrected: bool) -> Units:
        return Units(scale=self.mean or (1.0 if corrected else matrix.profile.mean or 1.0))

    def exposure(self, units: Units) -> float:
        return units.scale

    def standard(self) -> "Poisson":
        return replace(self, mean=None)

    def restore(self, params: Params, units: Units) -> Params:
        return {"rate": np.maximum(params["rate"], RATE_FLOOR) * units.scale}

    def statistics(self, values: np.ndarray, units: Units) -> Iterable[np.ndarray]:
        return (values,)

    def constant(self, matrix: Matrix, units: Units, sizes: tuple[np.ndarray, ...]) -> float:
        margins = zip(matrix.margins, sizes, strict=True)
        exposed = sum(xlogy(total, np.maximum(size, 1e-37)).sum() for (total, _), size in margins)
        # Most counts are 0 or 1, whose factorial is 1.
        return exposed - matrix.total(lambda x: gammaln(x[(x != 0) & (x != 1)] + 1))

    def natural(self, params: Params) -> Any:
        xp, _ = libraries(params["rate"])
        rate = xp.maximum(params["rate"], RATE_FLOOR)
        return xp.stack([-rate, xp.log(rate)])

    def _posterior(self, sums: Any) -> tuple[Any, Any]:
        xp, _ = libraries(sums)
        return sums[1] + self.shape, xp.maximum(sums[0], 0) + self.shape

    def estimate(self, sums: Any, weight: Any, kind: Kind) -> Params:
        xp, _ = libraries(sums)
        if kind == "likelihood":
            rate = xp.where(sums[0] > 1e-20, sums[1] / xp.maximum(sums[0], 1e-20), 1)
        else:
            shape, inverse_scale = self._posterior(sums)
            rate = (shape - (kind == "mode")) / inverse_scale
        return {"rate": xp.maximum(rate, RATE_FLOOR)}

    def draw(self, key: Any, sums: Any, weight: Any) -> Params:
        shape, inverse_scale = self._posterior(sums)
        return {"rate": jnp.maximum(gamma(key, shape) / inverse_scale, RATE_FLOOR)}

    def expected(self, sums: Any, weight: Any) -> Any:
        shape, inverse_scale = self._posterior(sums)
        log_rate = jax.scipy.special.digamma(shape) - jnp.log(inverse_scale)
        return jnp.stack([-shape / inverse_scale, log_rate])

    def evidence_terms(self, sums: Any) -> Any:
        xp, special = libraries(sums)
        shape, inverse_scale = self._posterior(sums)
        prior = self.shape * math.log(self.shape) - math.lgamma(self.shape)
        return (prior + special.gammaln(shape) - shape * xp.log(inverse_scale))[None]

    def noise(self, params: Params) -> Any:
        return params["rate"]

    def warning(self, matrix: Matrix, params: Params) -> str | None:
        if matrix.profile.whole:
            return None
        return (
            "The cells are not all whole numbers, so the Poisson model is fitted as a "
            "quasi-likelihood: the clusters stand, but ICL is approximate and depends on the scale."
        )


def poisson(*, shape: float = 1.0, mean: float | None = None) -> Family:
    """Counts, with parameter `rate`. The estimator's `degree_corrected` sets the exposure.

    Parameters
    ----------
    shape, mean : float
        Those of the rate's gamma prior. The default mean is the whole matrix's rate.

    Returns
    -------
    Family
        Give it to an estimator, or to `lbmx.simulate`, as `family`.

    Examples
    --------
    >>> poisson(shape=2.0)
    Poisson(shape=2.0, mean=None)
    """
    positive(shape=shape, mean=mean)
    return family(Poisson(shape, mean))
