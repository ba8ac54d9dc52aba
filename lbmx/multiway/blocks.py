"""Standardised blocks on the device, and their products."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Blocks:
    """b blocks of D columns in all, less `mean` and over `scale`, which is 0 if they are constant.

    Blocks of one width form one stack, so that a product is one batched call; blocks of several
    widths form a stack each, so that none is padded.
    """

    stacks: tuple[Float[Array, "blocks n width"], ...]
    mean: Float[Array, " D"]
    scale: Float[Array, " D"]

    @property
    def n_rows(self) -> int:
        return self.stacks[0].shape[1]

    @property
    def widths(self) -> list[int]:
        return [stack.shape[2] for stack in self.stacks for _ in range(len(stack))]

    @property
    def dtype(self) -> np.dtype:
        return self.stacks[0].dtype

    def times(self, columns: Float[Array, "D k"]) -> Float[Array, "b n k"]:
        """Each block times its own rows of `columns`."""
        ends = np.cumsum([len(stack) * stack.shape[2] for stack in self.stacks])
        parts = zip(self.stacks, jnp.split(columns, ends[:-1]), strict=True)
        return jnp.concatenate([x @ part.reshape(len(x), x.shape[2], -1) for x, part in parts])

    def transposed_times(self, rows: Float[Array, "*b n k"]) -> Float[Array, "D k"]:
        """Each block's transpose times `rows`, or times its own slice of them."""
        rows = jnp.broadcast_to(rows, (len(self.widths), *rows.shape[-2:]))
        ends = np.cumsum([len(stack) for stack in self.stacks])
        parts = zip(self.stacks, jnp.split(rows, ends[:-1]), strict=True)
        # The thin operand is transposed, never the data; the barrier stops XLA from swapping them.
        products = [jax.lax.optimization_barrier(part.mT @ x).mT for x, part in parts]
        return jnp.concatenate([product.reshape(-1, rows.shape[-1]) for product in products])

    def traces(self) -> Float[Array, " b"]:
        """Each block's sum of squares."""
        squares = [jax.lax.map(lambda x: jnp.square(x).sum(1).sum(), x) for x in self.stacks]
        return jnp.concatenate(squares)

    def by_column(self, values: Float[Array, "b ..."]) -> Float[Array, "D ..."]:
        """A block's value, repeated for each of its columns."""
        return values[self._owners()]

    def by_block(self, values: Float[Array, "D ..."]) -> Float[Array, "b ..."]:
        """The sums of `values` over each block's columns."""
        return jax.ops.segment_sum(values, self._owners(), len(self.widths), True)

    def _owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.widths), dtype=np.int32), self.widths)


Multiway = Float[Array, "n b width"] | np.ndarray | Sequence[Any] | Blocks


def stack(X: Multiway) -> tuple[Array, ...]:
    """The stacks of a three-way array or of a list of blocks."""
    if isinstance(X, list | tuple):
        blocks = [jnp.asarray(block) for block in X]
        if not blocks or any(x.ndim != 2 or len(x) != len(blocks[0]) for x in blocks):
            raise ValueError(
                "Blocks must be matrices with the same number of rows; got the shapes "
                f"{[x.shape for x in blocks]}."
            )
        same = len({x.shape for x in blocks}) == 1
        stacks = [jnp.stack(blocks)] if same else [x[None] for x in blocks]
    else:
        tensor = jnp.asarray(X)
        if tensor.ndim != 3:
            raise ValueError(f"Expected (rows, blocks, features); got the shape {tensor.shape}.")
        stacks = [tensor.swapaxes(0, 1)]
    return tuple(x.astype(jnp.result_type(*stacks, jnp.float32)) for x in stacks)


def standardise(X: Multiway, center: bool = True, scale: bool = True) -> Blocks:
    """Centre the columns and divide them by their root mean square. `Blocks` pass through."""
    if isinstance(X, Blocks):
        return X
    stacks, means, scales = [], [], []
    for x in stack(X):
        mean = jnp.zeros_like(x[:, :1])
        if center:
            # Less its own largest value, a constant column is exactly 0, whatever the rounding.
            top = x.max(1, keepdims=True)
            mean = (x - top).mean(1, keepdims=True)
            x, mean = x - top - mean, mean + top
        peak = jnp.abs(x).max(1, keepdims=True)
        varies = peak != 0
        size = varies.astype(x.dtype)
        if scale:
            # Dividing first keeps the squares of very large or small units within range.
            size = peak * jnp.sqrt(jnp.square(divide(x, peak)).mean(1, keepdims=True))
        stacks.append(divide(x, size))
        means.append(mean.ravel())
        scales.append(size.ravel())
    return Blocks(tuple(stacks), jnp.concatenate(means), jnp.concatenate(scales))


def divide(numerator: Array | float, denominator: Array) -> Array:
    """The quotient, and 0 where the denominator is 0."""
    zero = denominator == 0
    return jnp.where(zero, 0, numerator / jnp.where(zero, 1, denominator))


def unit_columns(matrix: Float[Array, "... m k"]) -> Float[Array, "... m k"]:
    """Columns of length 1; a zero column stays 0."""
    return divide(matrix, jnp.linalg.norm(matrix, axis=-2, keepdims=True))
