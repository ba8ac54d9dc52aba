"""The blocks' Gram matrices, stored when they are small and implicit otherwise."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lbmx.data.eigen import Operator, random_start, resolution, top_eigenpairs
from lbmx.multiway.blocks import Blocks, divide

_RV_OPERATIONS = 3e11


class Grams:
    """S_l = X_l X_l' over its trace, for every block. The unit trace keeps squares in range.

    The n x n matrices are formed only while they take at most twice the data's memory.
    """

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        self.traces = blocks.traces()
        self._shrink = divide(1.0, self.traces)
        self._stored = None
        if blocks.n_rows * len(blocks.widths) <= 2 * sum(blocks.widths):
            grams = jnp.concatenate([x @ x.mT for x in blocks.stacks])
            self._stored = grams * self._shrink[:, None, None]

    def each(self, vectors: Float[Array, "*b n k"]) -> Float[Array, "b n k"]:
        """Each matrix times `vectors`, or times its own slice of them."""
        if self._stored is not None:
            return self._stored @ vectors
        columns = self.blocks.transposed_times(vectors)
        return self.blocks.times(columns * self.blocks.by_column(self._shrink)[:, None])

    def weighted(self, weights: Float[Array, " b"]) -> Operator:
        """The product by their weighted sum."""
        if self._stored is None:
            return lambda vectors: jnp.tensordot(weights, self.each(vectors), 1)
        total = jnp.tensordot(weights, self._stored, 1)
        return lambda vectors: total @ vectors

    def top_eigenvalues(self) -> Float[Array, " b"]:
        """The largest eigenvalue of each."""

        def top(matrix: Array) -> Array:
            start = random_start(len(matrix), 1, matrix)
            # An eigenvalue's error is of the order of its residual squared.
            tol = resolution(matrix.dtype) ** 0.5 / 10
            return top_eigenpairs(lambda vectors: matrix @ vectors, 1, start, tol=tol)[0][0]

        def from_block(x: Array) -> Array:
            matrix = x.T @ x if x.shape[0] > x.shape[1] else x @ x.T
            return top(divide(matrix, jnp.trace(matrix)))

        if self._stored is not None:
            return jax.lax.map(top, self._stored)
        return jnp.concatenate([jax.lax.map(from_block, x) for x in self.blocks.stacks])

    def inner_products(self) -> Float[Array, "b b"]:
        """trace(S_l S_m) for every pair."""
        if self._stored is not None:
            # Summing by rows first keeps each float32 sum short.
            return jnp.einsum("lij,mij->ilm", self._stored, self._stored).sum(0)

        # trace(S_l S_m) is the sum of squares of X_l' X_m, which is formed for one l at a time.
        roots = jnp.sqrt(self._shrink)

        def row(block: Array, root: Array) -> Array:
            crossed = self.blocks.transposed_times(block * root)
            squares = jnp.square(crossed * self.blocks.by_column(roots)[:, None])
            return self.blocks.by_block(squares.sum(1))

        rows, first = [], 0
        for x in self.blocks.stacks:
            rows.append(jax.lax.map(lambda pair: row(*pair), (x, roots[first : first + len(x)])))
            first += len(x)
        return jnp.concatenate(rows)

    def affordable_rv(self) -> Float[Array, "b b"] | None:
        """The RV coefficients, unless they would cost far more than a reduction does."""
        cost = self.blocks.n_rows * sum(self.blocks.widths) ** 2
        if self._stored is None and cost > _RV_OPERATIONS:
            return None
        return cosines(self.inner_products())


def cosines(products: Float[Array, "b b"]) -> Float[Array, "b b"]:
    """Inner products over the two norms."""
    norms = jnp.sqrt(jnp.diag(products))
    return divide(products, jnp.outer(norms, norms))
