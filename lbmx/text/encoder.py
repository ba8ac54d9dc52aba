"""The forward pass of BERT and RoBERTa, in Flax."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

_dense = partial(nn.Dense, precision="highest")
# The fast variance, E[x^2] - E[x]^2, loses digits on these models' outlying dimensions.
_norm = partial(nn.LayerNorm, use_fast_variance=False)


class _Layer(nn.Module):
    heads: int
    inner_width: int
    epsilon: float

    @nn.compact
    def __call__(
        self, hidden: Float[Array, "rows length width"], visible: Bool[Array, "rows length length"]
    ) -> tuple[Array, Array]:
        rows, length, width = hidden.shape
        # One tall matrix makes each dense layer a single product.
        x = hidden.reshape(-1, width)
        query, key, value = (
            _dense(width, name=name)(x).reshape(rows, length, self.heads, -1).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        logits = jnp.einsum("rhqc,rhkc->rhqk", query, key, precision="highest")
        logits = jnp.where(visible[:, None], logits / (width // self.heads) ** 0.5, -jnp.inf)
        mixed = jnp.einsum("rhqk,rhkc->rhqc", jax.nn.softmax(logits), value, precision="highest")
        x = x + _dense(width, name="attended")(mixed.swapaxes(1, 2).reshape(-1, width))
        x = _norm(self.epsilon, name="attended_norm")(x)
        inner = _dense(self.inner_width, name="inner")(x)
        # The exact GELU. `jax.nn.gelu` writes it with erfc, which is much slower on a CPU.
        inner = inner * (0.5 + 0.5 * jax.lax.erf(inner * 0.5**0.5))
        x = _norm(self.epsilon, name="output_norm")(x + _dense(width, name="output")(inner))
        return (x.reshape(hidden.shape),) * 2


class Encoder(nn.Module):
    """A post-norm Transformer encoder with learned positions, which returns every hidden state.

    A row of the input may hold several texts: a piece attends only to those of its own segment.
    `n_positions` counts the usable positions, from 0.
    """

    vocabulary_size: int
    n_positions: int
    width: int
    n_layers: int
    heads: int
    inner_width: int
    epsilon: float

    @nn.compact
    def __call__(
        self,
        pieces: Int[Array, "rows length"],
        positions: Int[Array, "rows length"],
        segments: Int[Array, "rows length"],
    ) -> Float[Array, "layers+1 rows length width"]:
        first = (
            nn.Embed(self.vocabulary_size, self.width, name="pieces")(pieces)
            + self.param("token_type", nn.initializers.zeros, (self.width,))
            + nn.Embed(self.n_positions, self.width, name="positions")(positions)
        )
        first = _norm(self.epsilon, name="embedding_norm")(first)
        layers = nn.scan(
            _Layer,
            variable_axes={"params": 0},
            split_rngs={"params": True},
            in_axes=nn.broadcast,
            length=self.n_layers,
        )(self.heads, self.inner_width, self.epsilon, name="layers")
        _, rest = layers(first, segments[:, :, None] == segments[:, None, :])
        return jnp.concatenate([first[None], rest])
