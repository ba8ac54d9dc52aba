"""The distribution of a cell in the data's units, where effects or a working family stand between.

Predictions, scores and replicates use it, so that they are probabilities of the data as given.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

from lbmx.data.arrays import libraries
from lbmx.families._categorical import Bernoulli
from lbmx.families.family import Family, Params
from lbmx.families.sites import using_numpyro
from lbmx.model.effects.values import LEVELS, PRODUCTS, Effects

_LEAST = 1e-6  # keeps a dispersion above that of Poisson counts


def located(family: Family) -> bool:
    """Whether the family's cells can be shifted and scaled."""
    return getattr(family.declaration, "located", False) is True


def link(family: Family) -> str | None:
    """The scale on which effects add up under a family, if it can have any."""
    if located(family):
        return "identity"
    if "exposure" in family.arguments:
        return "log"
    return "logit" if isinstance(family.declaration, Bernoulli) else None


def moved(family: Family, params: Params, shift: Any) -> Params:
    """A built-in family's parameters, with `shift` added on the scale of its link."""
    xp, special = libraries(shift)
    if link(family) == "identity":
        return params | {"mean": params["mean"] + shift}
    if link(family) == "log":
        return params | {"rate": params["rate"] * xp.exp(shift)}
    logits = xp.clip(special.logit(params["probability"]) + shift, -30, 15)
    return params | {"probability": special.expit(logits)}


def _linked(cell: Any, _: Any) -> Any:
    """Poisson rates fitted to zeros and ones are chances. Past 0.9 they bend, to stay under 1."""
    rate = cell.rate
    return dist.Bernoulli(jnp.where(rate < 0.9, rate, 1 - 0.01 / jnp.maximum(rate - 0.8, 0.1)))


def _overdispersed(cell: Any, scale: Any) -> Any:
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


def _fractional(cell: Any, scale: Any) -> Any:
    return _ScaledPoisson(cell.rate, scale)


@dataclass(frozen=True, repr=False)
class _WithEffects(Family):
    """`change` turns a working distribution into that of the data."""

    change: Callable | None = None

    @property
    def closed_forms(self) -> None:
        return None

    def cell(self, params: Params, **inputs: Any) -> Any:
        own = {name: inputs.get(name, 0.0) * (name not in self.held) for name in LEVELS}
        shift = inputs.get("offset", 0.0) + sum(
            (inputs[rows] * inputs[columns]).sum() for rows, columns in PRODUCTS if rows in inputs
        )
        scale = inputs.get("column_scale", 1.0)
        if link(self) == "log":
            inputs["exposure"] = inputs.get("exposure", 1.0) * jnp.exp(shift)
        elif link(self) == "logit":
            params = moved(self, params, shift + own["row"] + own["column"])
        else:
            mean = own["column"] + shift + scale * (own["row"] + params["mean"])
            params = params | {"mean": mean, "variance": params["variance"] * scale**2}
        cell = super().cell(params, **inputs)
        return self.change(cell, scale) if self.change else cell

    def log_density(self, params: Params, value: Any, inputs: Mapping[str, Any]) -> Any:
        cell = self.cell(params, **inputs)
        with using_numpyro(validate=False):  # the cells were checked, and counts may be fractions
            return cell.log_prob(value.astype(int) if cell.has_enumerate_support else value).sum()


def with_effects(family: Family, change: Callable | None = None) -> Family:
    """The same family, whose `cell` takes the effects among its inputs."""
    if link(family) is None:  # it reads its own sites
        return family
    return _WithEffects(family.declaration, family.scope, family.covariates, change)


def cell_distribution(family: Family, effects: Effects, cells: str | None) -> Family:
    """The family that gives the distribution of the data as they were given."""
    if cells == "binary" and family.name == "poisson":
        return with_effects(family, _linked)
    if link(family) == "log" and "column_scale" in effects.columns:
        return with_effects(family, _overdispersed if effects.pooled["whole"] else _fractional)
    return with_effects(family) if set(effects.inputs) - set(family.held) else family
