"""Random numbers that compile quickly."""

import jax
import jax.numpy as jnp
from jax import Array

_TRIES = 8  # each is accepted with a chance over 0.95, so all fail once in 1e10 draws


def gamma(key: Array, shape: Array) -> Array:
    """Gamma draws of unit scale by Marsaglia and Tsang's method, its tries side by side.

    `jax.random.gamma` loops over them, which is most of a Gibbs step's compilation.
    """
    uniform = jax.random.uniform(key, (2 * _TRIES + 1, *jnp.shape(shape)), minval=1e-7)
    normal = 2**0.5 * jax.lax.erf_inv(2 * uniform[:_TRIES] - 1)
    small = shape < 1
    d = shape + small - 1 / 3
    y = normal / jnp.sqrt(9 * d)
    bound = normal**2 / 2 + d * (3 * (jnp.log1p(y) - y) - 3 * y**2 - y**3)
    accepted = jnp.log(uniform[_TRIES:-1]) < bound
    y = jnp.take_along_axis(jnp.where(accepted, y, 0), accepted.argmax(0)[None], 0)[0]
    return d * (1 + y) ** 3 * jnp.where(small, uniform[-1] ** (1 / shape), 1)
