"""Ordered levels under the BOS law (binary ordinal search) of Biernacki and Jacques."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from lbmx.data.arrays import einsum
from lbmx.families.categories import Levelled, as_levels
from lbmx.families.family import Family, family

_MOST_LEVELS = 20


@cache
def _coefficients(levels: int) -> np.ndarray:
    """c[position, level, j], where P(level) = sum_j c * precision^j * (1 - precision)^(m - 1 - j).

    All are non-negative, so the sum has no cancellation. An interval of s levels ends within s - 1
    steps; a search that ends sooner is multiplied by (precision + 1 - precision) to that degree.
    """

    @cache
    def outcome(low: int, high: int, position: int) -> np.ndarray:
        size = high - low
        table = np.zeros((levels, size))
        if size == 1:
            table[low] = 1
            return table
        for cut in range(low, high):
            pieces = [(a, b) for a, b in ((low, cut), (cut, cut + 1), (cut + 1, high)) if b > a]
            nearest = min(
                pieces, key=lambda piece: max(piece[0] - position, position - piece[1] + 1)
            )
            for a, b in pieces:
                step = np.array([(b - a) / size, float((a, b) == nearest)]) / size
                for _ in range(size - 1 - (b - a)):
                    step = np.convolve(step, [1, 1])
                table += [
                    np.convolve(row, step) for row in outcome(a, b, min(max(position, a), b - 1))
                ]
        return table

    return np.stack([outcome(0, levels, position) for position in range(levels)])


def bos_probabilities(levels: int, position: Any, precision: Any) -> Any:
    """The probability of each level, from 0, in a block."""
    powers = jnp.stack([precision**j * (1 - precision) ** (levels - 1 - j) for j in range(levels)])
    return einsum("xj,j->x", jnp.asarray(_coefficients(levels), float)[position], powers)


@dataclass(frozen=True)
class Ordinal(Levelled):
    ordered = True

    def __post_init__(self) -> None:
        if self.levels and len(self.levels) > _MOST_LEVELS:
            raise ValueError(
                f"The ordinal family takes at most {_MOST_LEVELS} levels; got {len(self.levels)}. "
                "Group them, or use family='gaussian'."
            )

    def __call__(self) -> dist.Distribution:
        levels = self.n_levels
        position = numpyro.sample("position", dist.Categorical(jnp.full(levels, 1 / levels)))
        precision = numpyro.sample("precision", dist.Beta(1.0, 1.0))
        return dist.Categorical(bos_probabilities(levels, position, precision))


def ordinal(levels: int | Iterable[Any] | None = None) -> Family:
    """Ordered levels under the BOS law, with parameters `position` and `precision`.

    `position` is the index, from 0, of the most likely level. Precision 0 makes all levels equally
    likely, and precision 1 puts every cell at the position.

    Parameters
    ----------
    levels : int or sequence, optional
        The levels in order, or their number m for 0 to m - 1. By default, an ordered pandas
        categorical's levels, or every whole number from the data's least to its greatest.

    Returns
    -------
    Family
        Give it to an estimator, or to `lbmx.simulate`, as `family`.

    Examples
    --------
    >>> ordinal(["low", "middle", "high"]).n_params(2, 2, symmetric=False)
    8
    """
    return family(Ordinal(as_levels(levels)))
