"""Three differential equations, for the logits of the two proportions and of the sparsity."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import path_aware_map
from jax import Array
from jax.flatten_util import ravel_pytree
from jaxtyping import Bool, Float

_SPAN = 4.0  # the length of the whole period, in the equations' own time
_RATE = 0.02
_NAMES = "rows", "columns", "sparsity"

Logits = tuple[Float[Array, "T K"], Float[Array, "T L"], Float[Array, "T 1"]]


class Slope(nn.Module):
    """A right-hand side. It sees the time too: without it a scalar could never turn back.

    On time alone it learns smooth trends. `detailed` adds cosines of time, for seasons and jumps.
    """

    width: int

    @nn.compact
    def __call__(self, logits: Array, time: Array, detailed: Array) -> Array:
        dense = partial(nn.Dense, precision="highest")
        inputs = jnp.append(jnp.tanh(logits / 4), _SPAN * (2 * time - 1))
        waves = detailed * jnp.cos(np.pi * time * jnp.arange(1, self.width + 1))
        hidden = dense(self.width)(inputs) + dense(self.width, False, name="waves")(waves)
        hidden = dense(self.width)(jnp.tanh(hidden))
        return dense(len(logits), name="last")(jnp.tanh(hidden))


class Flows(nn.Module):
    """The three curves by Euler's rule, each from a learnt offset to its first guess."""

    width: int

    @nn.compact
    def __call__(
        self, guess: tuple[Array, ...], times: Float[Array, " T"], detailed: Bool[Array, "3"]
    ) -> tuple[Array, ...]:
        def euler(_: nn.Module, logits: tuple, step: tuple[Array, Array]) -> tuple[tuple, tuple]:
            moved = (
                x + step[1] * Slope(self.width, name=name)(x, step[0], own)
                for x, name, own in zip(logits, _NAMES, detailed, strict=True)
            )
            return tuple(moved), logits

        first = tuple(
            x + self.param(f"{name}_offset", nn.initializers.zeros, x.shape, x.dtype)
            for name, x in zip(_NAMES, guess, strict=True)
        )
        scan = nn.scan(euler, variable_broadcast="params", split_rngs={"params": False})
        return scan(self, first, (times, _SPAN * jnp.diff(times, append=times[-1:])))[1]


def initial(flows: Flows, rng: np.random.Generator, inputs: tuple) -> Any:
    """Weights with flat curves. They are drawn on the host, where that compiles nothing."""

    def draw(path: tuple, leaf: Any) -> np.ndarray:
        hidden = path[-2].startswith("Dense")
        scale = leaf.shape[0] ** -0.5 if path[-1] == "kernel" else 1.0
        return rng.normal(0, scale * hidden, leaf.shape).astype(leaf.dtype)

    shapes = jax.eval_shape(lambda: flows.init(jax.random.key(0), *inputs))
    return path_aware_map(draw, shapes)


def losses(logits: tuple, counts: Any, live: tuple, sums: Array, rate: Array) -> Array:
    """For each curve, the part of the negative ELBO that it enters."""
    gate, zeros = logits[2][:, 0], sums[..., 0]
    cells = zeros * jnp.logaddexp(gate, -rate[..., None])
    cells -= (zeros + sums[..., 1]) * jax.nn.softplus(gate)
    sides = (
        (m * jax.nn.log_softmax(jnp.where(on, x, -1e4))).sum()
        for m, on, x in zip(counts, live, logits, strict=False)
    )
    return -jnp.stack([*sides, cells.sum()])


def train(
    flows: Flows, weights: Any, inputs: tuple, targets: tuple, steps: Array
) -> tuple[Any, Logits]:
    """Adam, with a rate that rises and falls once. Returns the weights and their curves."""
    flat, unravel = ravel_pytree(weights)  # one array compiles and steps faster than twenty
    optimizer = optax.adam(lambda done: _RATE * jnp.sin(np.pi * done / (steps - 1)) ** 2)

    def loss(flat: Array) -> tuple[Array, Any]:
        logits: Any = flows.apply(unravel(flat), *inputs)
        return losses(logits, *targets).sum(), logits

    def step(_: Array, carry: tuple) -> tuple:
        flat, state, _ = carry
        gradient, logits = jax.grad(loss, has_aux=True)(flat)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(flat, updates), state, logits

    # The last step has a rate of 0, so the curves that it saw are those of the final weights.
    guess, times, _ = inputs
    blank = tuple(jnp.zeros((len(times), len(first)), first.dtype) for first in guess)
    flat, _, logits = jax.lax.fori_loop(0, steps, step, (flat, optimizer.init(flat), blank))
    return unravel(flat), logits
