"""The log-density of a declared cell, with a quicker form of the negative binomial's.

A gamma function of a parameter alone, or of a value alone, is computed once for many cells. The
negative binomial has one of their sum, and XLA's general routines for it and its derivatives would
be most of a fit.
"""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array, lax
from numpyro.distributions.discrete import ZeroInflatedLogits, ZeroInflatedProbs

from lbmx.data.compiling import jit
from lbmx.families.family import Family, Params

# Arguments are moved up by 4, from where Stirling's series is exact in float32. Derivatives are
# written out, because each division in them is compiled as a kernel of its own.


def _stirling(u: Array) -> Array:
    """What Stirling's formula leaves of log Gamma(1 / u)."""
    return u * (1 / 12 + u * u * (u * u * (1 / 1260) - 1 / 360))


@jit()
def _moved(y: Array) -> tuple[Array, Array, Array, Array]:
    """1 / (y + 4), and what the move adds to -log Gamma(y), to digamma(y) and to trigamma(y)."""
    u = 1 / (y + 4)
    a, b, c, d = y * u, 1 - 3 * u, 1 - 2 * u, 1 - u
    inverse = 1 / (a * b * c * d)
    outer, inner = b * c * inverse, a * d * inverse
    first = 1 / 2 + u * (1 / 12 + u * u * (u * u * (1 / 252) - 1 / 120)) + (a + d) * (outer + inner)
    second = 1 / 2 + u * (1 / 6 + u * u * (u * u * (1 / 42) - 1 / 30))
    second += (a * outer) ** 2 + (d * outer) ** 2 + (b * inner) ** 2 + (c * inner) ** 2
    return u, jnp.log(a * b * c * d) - _stirling(u), -u * first, u * u * second


@jax.custom_jvp
@jit()
def _negative_binomial(r: Array, rate: Array, x: Array) -> Array:
    """NumPyro's `GammaPoisson(r, rate)`, in terms that do not cancel when r or x is large."""
    (a, own, *_), (b, value, *_), u = _moved(r), _moved(x + 1), 1 / (r + x + 9)
    steps = math.prod((1 - j * u for j in range(1, 9)), start=(r + x) * u)
    return (
        (r - 0.5) * jnp.log1p((x + 5) * a)
        + (x + 0.5) * jnp.log1p((r + 4) * b)
        - jnp.log(steps * lax.rsqrt(u))
        + (_stirling(u) + own + value - math.log(2 * math.pi) / 2)
        - r * jnp.log1p(1 / rate)
        - jnp.where(x > 0, x * jnp.log1p(rate), 0)
    )


@jax.custom_jvp
@jit()
def _slopes(r: Array, rate: Array, x: Array) -> tuple[Array, Array]:
    (u, _, own, _), both = _moved(r), _moved(r + x)[2]
    by_r = jnp.log1p(x * u) + (both - own) - jnp.log1p(1 / rate)
    return by_r, (r * (1 / rate) - x) * (1 / (1 + rate))


@_negative_binomial.defjvp
def _first(point: tuple, step: tuple) -> tuple[Array, Array]:
    by_r, by_rate = _slopes(*point)
    return _negative_binomial(*point), by_r * step[0] + by_rate * step[1]


@_slopes.defjvp
def _second(point: tuple, step: tuple) -> tuple[tuple, tuple]:
    r, rate, x = point
    (u, *_, own), (v, *_, both), p, q = _moved(r), _moved(r + x), 1 / rate, 1 / (1 + rate)
    by_r, mixed, by_rate = both - own - x * u * v, p * q, q * (x * q - r * p * (p + q))
    return _slopes(*point), (by_r * step[0] + mixed * step[1], mixed * step[0] + by_rate * step[1])


def _quick(cell: Any, x: Array) -> Array | None:
    formula = type(cell).log_prob  # a subclass may have its own
    if formula in (ZeroInflatedProbs.log_prob, ZeroInflatedLogits.log_prob):
        if (base := _quick(cell.base_dist, x)) is None:
            return None
        base += jnp.log1p(-cell.gate)
        return jnp.where(x == 0, jnp.logaddexp(jnp.log(cell.gate), base), base)
    if formula is not dist.GammaPoisson.log_prob:
        return None
    r, rate, x = jnp.broadcast_arrays(
        *(jnp.asarray(y, x.dtype) for y in (cell.concentration, cell.rate, x))
    )
    return _negative_binomial(r, rate, x)


@jit(0)  # so that NumPyro runs the declaration only once
def log_density(family: Family, params: Params, value: Array, inputs: Mapping[str, Any]) -> Array:
    """`family.log_density`, for a value that is in the support."""
    quick = _quick(family.cell(params, **inputs), value) if value.dtype == jnp.float32 else None
    return family.log_density(params, value, inputs) if quick is None else quick.sum()
