"""The distribution of a cell in the data's units, where effects or a working family stand between.

Predictions, scores and replicates use it, so that they are probabilities of the data as given.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

from lbmx.families.family import Family, Params
from lbmx.model.effects import Effects

_LEAST = 1e-6  # keeps a dispersion above that of Poisson counts


def located(family: Family) -> bool:
    """Whether the family's cells can be shifted and scaled."""
    return getattr(family.declaration, "located", False) is True


def _moved(cell: Any, row: Any, column: Any, scale: Any) -> Any:
    arguments = column + scale * (row + cell.loc), scale * cell.scale
    return dist.StudentT(cell.df, *arguments) if hasattr(cell, "df") else dist.Normal(*arguments)


def _linked(cell: Any, *_: Any) -> Any:
    """Poisson rates fitted to zeros and ones are chances. Past 0.9 they bend, to stay under 1."""
    rate = cell.rate
    return dist.Bernoulli(jnp.where(rate < 0.9, rate, 1 - 0.01 / jnp.maximum(rate - 0.8, 0.1)))


def _overdispersed(cell: Any, row: Any, column: Any, scale: Any) -> Any:
    """The negative binomial law whose variance is `scale` times its mean."""
    inverse = 1 / jnp.maximum(scale - 1, _LEAST)
    return dist.GammaPoisson(cell.rate * inverse, inverse)


class _ScaledPoisson(dist.Distribution):
    """`scale` times a count. Between its values, the density is only a quasi-likelihood."""

    support = dist.constraints.nonnegative

    def __init__(self, mean: Any, scale: Any) -> None:
        self.counts, self.scale = dist.Poisson(mean / scale, validate_args=False), scale
        super().__init__(jnp.shape(mean), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        return self.scale * self.counts.sample(key, sample_shape)

    def log_prob(self, value: Any) -> Any:
        return self.counts.log_prob(value / self.scale) - jnp.log(self.scale)

    @property
    def mean(self) -> Any:
        return self.scale * self.counts.mean

    @property
    def variance(self) -> Any:
        return self.scale * self.mean


def _fractional(cell: Any, row: Any, column: Any, scale: Any) -> Any:
    return _ScaledPoisson(cell.rate, scale)


@dataclass(frozen=True, repr=False)
class _Changed(Family):
    change: Callable = _moved

    def cell(self, params: Params, **inputs: Any) -> Any:
        effects = inputs.get("row", 0), inputs.get("column", 0), inputs.get("column_scale", 1)
        return self.change(super().cell(params, **inputs), *effects)


def cell_distribution(family: Family, effects: Effects, cells: str | None) -> Family:
    """A family whose `cell` takes the effects among its inputs."""
    change: Callable
    if cells == "binary" and family.name == "poisson":
        change = _linked
    elif family.held or not effects.inputs:
        return family
    elif located(family):
        change = _moved
    else:
        change = _overdispersed if effects.pooled["whole"] else _fractional
    return _Changed(family.declaration, family.scope, family.covariates, change)
