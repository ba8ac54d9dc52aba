"""Hurdle cells: a Bernoulli link, then a log-normal weight."""

import math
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
from lbmx.data.matrix import Matrix
from lbmx.families._categorical import Bernoulli
from lbmx.families._gaussian import Gaussian
from lbmx.families.closed_forms import ClosedForms, Kind, Units
from lbmx.families.family import Family, Params, family


class _HurdleLogNormal(dist.Distribution):
    support = dist.constraints.nonnegative

    def __init__(self, chance: Any, weight: dist.LogNormal) -> None:
        self.link, self.weight = dist.Bernoulli(chance), weight
        super().__init__(jnp.shape(chance), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        first, second = jax.random.split(key)
        return self.link.sample(first, sample_shape) * self.weight.sample(second, sample_shape)

    def log_prob(self, value: Any) -> Any:
        linked = value > 0
        weight = self.weight.log_prob(jnp.where(linked, value, 1.0))
        return self.link.log_prob(linked * 1) + jnp.where(linked, weight, 0)

    @property
    def mean(self) -> Any:
        return self.link.mean * self.weight.mean

    @property
    def variance(self) -> Any:
        return self.link.mean * self.weight.variance + self.link.variance * self.weight.mean**2


def _logs(values: np.ndarray) -> np.ndarray:
    xp, _ = libraries(values)
    return xp.log(xp.where(values > 0, values, 1))


def _of_logs(params: Params) -> Params:
    return {name: params["log_" + name] for name in ("mean", "variance")}


def _joined(link: Params, weight: Params) -> Params:
    return link | {"log_" + name: x for name, x in weight.items()}


@dataclass(frozen=True)
class Hurdle(ClosedForms):
    """T_1 marks a link. It is also the exposure of a Gaussian family on the weights' logarithms."""

    shared_variance: bool
    variance_floor: float

    massive = True
    _link = Bernoulli(1.0)

    @property
    def _weight(self) -> Gaussian:
        return Gaussian(self.shared_variance, None, None, self.variance_floor)

    def __call__(self) -> dist.Distribution:
        with numpyro.handlers.scope(prefix="log", divider="_"):
            logs = self._weight()
        return _HurdleLogNormal(self._link().probs, dist.LogNormal(logs.loc, logs.scale))

    def check(self, matrix: Matrix) -> tuple[int, int, float] | None:
        return matrix.first(lambda x: x < 0) if matrix.profile.low < 0 else None

    def units(self, matrix: Matrix, corrected: bool) -> Units:
        links = max(matrix.profile.nonzero, 1)
        centre = matrix.total(_logs) / links
        spread = math.sqrt(matrix.total(lambda x: (_logs(x[x > 0]) - centre) ** 2) / links)
        return Units(centre, spread if spread > 1e-6 else 1.0)

    def restore(self, params: Params, units: Units) -> Params:
        link = {"probability": params["probability"]}
        return _joined(link, self._weight.restore(_of_logs(params), units))

    def statistics(self, values: np.ndarray, units: Units) -> Iterable[np.ndarray]:
        linked = values > 0
        return linked * 1.0, *(x * linked for x in self._weight.statistics(_logs(values), units))

    def constant(self, matrix: Matrix, units: Units, sizes: tuple[np.ndarray, ...]) -> float:
        unit = math.log(math.sqrt(2 * math.pi) * units.scale)
        return -matrix.total(_logs) - matrix.profile.nonzero * unit

    def salience(self) -> Any:
        return np.array([1.0, 0.5, 0.0])

    def _stacked(self, link: Any, weight: Any) -> Any:
        return libraries(link)[0].stack([link[0], link[1] + weight[0], weight[1], weight[2]])

    def natural(self, params: Params) -> Any:
        return self._stacked(self._link.natural(params), self._weight.natural(_of_logs(params)))

    def estimate(self, sums: Any, weight: Any, kind: Kind) -> Params:
        link = self._link.estimate(sums[:2], weight, kind)
        return _joined(link, self._weight.estimate(sums[1:], weight, kind))

    def draw(self, key: Any, sums: Any, weight: Any) -> Params:
        first, second = jax.random.split(key)
        link = self._link.draw(first, sums[:2], weight)
        return _joined(link, self._weight.draw(second, sums[1:], weight))

    def expected(self, sums: Any, weight: Any) -> Any:
        link = self._link.expected(sums[:2], weight)
        return self._stacked(link, self._weight.expected(sums[1:], weight))

    def evidence_terms(self, sums: Any) -> Any:
        terms = [self._link.evidence_terms(sums[:2]), self._weight.evidence_terms(sums[1:])]
        return libraries(sums)[0].concatenate(terms)

    def evidence(self, terms: Any) -> Any:
        return terms[0] + self._weight.evidence(terms[1:])

    def warning(self, matrix: Matrix, params: Params) -> str | None:
        if matrix.distinct(2) is None or matrix.profile.low > 0:
            return None
        return "Every link has the same weight, so the hurdle adds nothing to family='bernoulli'."


def hurdle(*, shared_variance: bool = True, variance_floor: float = 0.01) -> Family:
    """Weighted links: a cell is 0, or with chance `probability` a log-normal weight.

    The parameters `log_mean` and `log_variance` are the mean and the variance of the weight's
    logarithm. Time and memory follow the number of links.

    Parameters
    ----------
    shared_variance : bool
        One `log_variance` for all blocks. With one each, tied weights can take a fit over.
    variance_floor : float
        The least `log_variance`, as a share of that of all the links.

    Returns
    -------
    Family
        Give it to an estimator, or to `lbmx.simulate`, as `family`.

    Examples
    --------
    >>> hurdle().n_params(3, 3, symmetric=True)
    13
    """
    positive(variance_floor=variance_floor)
    scope = {"log_variance": "shared" if shared_variance else "block"}
    return family(Hurdle(shared_variance, variance_floor), scope=scope)
