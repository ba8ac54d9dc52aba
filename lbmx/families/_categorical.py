"""Bernoulli and categorical cells, under a symmetric Dirichlet prior."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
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
from lbmx.families.categories import Levelled, as_levels
from lbmx.families.closed_forms import RATE_FLOOR, ClosedForms, Kind, Units
from lbmx.families.family import Family, Params, family

# Level 0 is what the others leave, so float32 cannot tell a smaller share of it from none.
_BASE_FLOOR = 1e-6


def _digamma_less_log(x: Any) -> Any:
    return jnp.where(x > 1e3, -0.5 / x, jax.scipy.special.digamma(x) - jnp.log(x))


class _Dirichlet(ClosedForms):
    """T_m marks level m, and `table` is the (M, K, L) probabilities of the levels."""

    concentration: float

    @abstractmethod
    def _params(self, table: Any) -> Params: ...

    def _counts(self, sums: Any) -> Any:
        xp, _ = libraries(sums)
        return xp.maximum(xp.concatenate([sums[:1] - sums[1:].sum(0), sums[1:]]), 0)

    def _floored(self, mass: Any) -> Params:
        xp, _ = libraries(mass)
        mass = xp.maximum(mass, 1e-30)
        table = xp.maximum(mass / mass.sum(0), RATE_FLOOR)
        base = xp.maximum(table[:1], _BASE_FLOOR)
        table = xp.concatenate([base, table[1:]])
        return self._params(table / table.sum(0))

    def estimate(self, sums: Any, weight: Any, kind: Kind) -> Params:
        extra = {"likelihood": 0, "mode": self.concentration - 1, "mean": self.concentration}
        return self._floored(self._counts(sums) + extra[kind])

    def draw(self, key: Any, sums: Any, weight: Any) -> Params:
        return self._floored(gamma(key, self._counts(sums) + self.concentration))

    def expected(self, sums: Any, weight: Any) -> Any:
        mass = self._counts(sums) + self.concentration
        # A difference of two large digammas would lose the rare levels' effect on the common one.
        base = -jnp.log1p(mass[1:].sum(0) / mass[0]) - _digamma_less_log(mass.sum(0))
        excess = _digamma_less_log(mass)
        return jnp.concatenate(
            [base + excess[:1], jnp.log(mass[1:] / mass[0]) + excess[1:] - excess[0]]
        )

    def evidence_terms(self, sums: Any) -> Any:
        _, special = libraries(sums)
        mass, levels = self._counts(sums) + self.concentration, len(sums)
        prior = math.lgamma(levels * self.concentration) - levels * math.lgamma(self.concentration)
        return (prior + special.gammaln(mass).sum(0) - special.gammaln(mass.sum(0)))[None]


@dataclass(frozen=True)
class Bernoulli(_Dirichlet):
    concentration: float

    massive = True

    def __call__(self) -> dist.Distribution:
        prior = dist.Beta(self.concentration, self.concentration)
        return dist.Bernoulli(numpyro.sample("probability", prior))

    def check(self, matrix: Matrix) -> tuple[int, int, float] | None:
        return None if matrix.profile.binary else matrix.first(lambda x: (x != 0) & (x != 1))

    def statistics(self, values: np.ndarray, units: Units) -> Iterable[np.ndarray]:
        return (values,)

    def _params(self, table: Any) -> Params:
        return {"probability": table[1]}

    def natural(self, params: Params) -> Any:
        xp, _ = libraries(params["probability"])
        chance = xp.clip(params["probability"], RATE_FLOOR, 1 - _BASE_FLOOR)
        return xp.stack([xp.log1p(-chance), xp.log(chance / (1 - chance))])


@dataclass(frozen=True)
class Categorical(Levelled, _Dirichlet):
    concentration: float

    def __call__(self) -> dist.Distribution:
        prior = dist.Dirichlet(jnp.full(self.n_levels, self.concentration))
        return dist.Categorical(numpyro.sample("probabilities", prior))

    def statistics(self, values: np.ndarray, units: Units) -> Iterable[np.ndarray]:
        return (values == level for level in range(1, self.n_levels))

    def _params(self, table: Any) -> Params:
        return {"probabilities": libraries(table)[0].moveaxis(table, 0, -1)}

    def natural(self, params: Params) -> Any:
        xp, _ = libraries(params["probabilities"])
        table = xp.maximum(xp.moveaxis(params["probabilities"], -1, 0), RATE_FLOOR)
        # log1p keeps the digits that matter when nearly every cell has level 0.
        odds = table[1:] / table[0]
        return xp.concatenate([-xp.log1p(odds.sum(0))[None], xp.log(odds)])


def bernoulli(*, concentration: float = 1.0) -> Family:
    """Cells that are 0 or 1, with parameter `probability`.

    Parameters
    ----------
    concentration : float
        Both parameters of the beta prior; 1 is flat.

    Returns
    -------
    Family
        Give it to an estimator, or to `lbmx.simulate`, as `family`.

    Examples
    --------
    >>> bernoulli(concentration=0.5)
    Bernoulli(concentration=0.5)
    """
    positive(concentration=concentration)
    return family(Bernoulli(float(concentration)))


def categorical(levels: int | Iterable[Any] | None = None, *, concentration: float = 1.0) -> Family:
    """Cells that take one of a few unordered levels, with parameter `probabilities`.

    Parameters
    ----------
    levels : int or sequence, optional
        The levels, or their number m for 0 to m - 1. By default, those in the data.
    concentration : float
        That of the symmetric Dirichlet prior; 1 is flat.

    Returns
    -------
    Family
        Give it to an estimator, or to `lbmx.simulate`, as `family`.

    Examples
    --------
    >>> categorical(["yes", "no", "absent"]).n_params(2, 2, symmetric=False)
    8
    """
    positive(concentration=concentration)
    return family(Categorical(as_levels(levels), float(concentration)))
