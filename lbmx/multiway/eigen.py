"""The leading eigenpairs of a positive semi-definite operator."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Operator = Callable[[Float[Array, "n k"]], Float[Array, "n k"]]

_DENSE_SIZE = 64
_MAX_ITER = 2000


class _State(NamedTuple):
    n_iter: Array
    values: Float[Array, " m"]
    basis: Float[Array, "n 2*m"]  # the vectors, then their last step
    images: Float[Array, "n 2*m"]  # the operator times the basis


def resolution(dtype: jnp.dtype) -> float:
    """The share of the largest eigenvalue below which another cannot be told from rounding."""
    return 8 * float(jnp.finfo(dtype).eps)


def random_start(n: int, k: int, dtype: jnp.dtype) -> Float[Array, "n k"]:
    """A fixed start for `top_eigenpairs`, with spare columns, which speed up the last of k."""
    m = min(n, k + 2 + k // 2)
    # Hashing the indices compiles far faster than a random generator, and a start needs no more.
    bits = jnp.arange(n, dtype=jnp.uint32)[:, None] * m + jnp.arange(1, m + 1, dtype=jnp.uint32)
    for _ in range(3):
        bits = (bits ^ (bits >> 16)) * 0x45D9F3B
    return (bits >> 8).astype(dtype) / 2**24 - 0.5


def top_eigenpairs(
    operator: Operator, start: Float[Array, "n m"], k: int, tol: float = 0.0
) -> tuple[Float[Array, " m"], Float[Array, "n m"]]:
    """m eigenpairs by decreasing eigenvalue, of which the first k have converged.

    This is LOBPCG (Knyazev, 2001) on an orthonormal basis of the current vectors, their last step
    and their residuals. Householder's QR keeps that basis sound when the operator's rank is low.
    It stops when the residuals, over the top eigenvalue, are within `tol` of rounding.
    """
    n, m = start.shape
    if n <= max(3 * m, _DENSE_SIZE):
        values, vectors = _descending(operator(jnp.eye(n, dtype=start.dtype)))
        return values[:m], vectors[:, :m]

    def residuals(state: _State) -> Array:
        top = jnp.maximum(state.values.max(), jnp.finfo(start.dtype).tiny)
        return (state.images[:, :m] - state.basis[:, :m] * state.values) / top

    def improve(state: _State) -> _State:
        new = jnp.linalg.qr(jnp.hstack([state.basis, residuals(state)]))[0][:, -m:]
        basis, images = jnp.hstack([state.basis, new]), jnp.hstack([state.images, operator(new)])
        values, vectors = _descending(basis.T @ images)
        # Of the directions orthogonal to the new vectors, keep those that span the old ones.
        step = vectors[:, m:] @ jnp.linalg.qr(vectors[:m, m:].T)[0]
        kept = jnp.hstack([vectors[:, :m], step])
        return _State(state.n_iter + 1, values[:m], basis @ kept, images @ kept)

    def unfinished(state: _State) -> Array:
        # Rounding builds up in `images`, so what can be asked of the residuals loosens with it.
        limit = tol + resolution(start.dtype) * (1 + state.n_iter.astype(start.dtype) / 8)
        worst = jnp.linalg.norm(residuals(state)[:, :k], axis=0).max()
        return (state.n_iter == 0) | ((worst > limit) & (state.n_iter < _MAX_ITER))

    # There is no last step yet, and any other directions will do.
    basis = jnp.linalg.qr(jnp.hstack([start, jnp.roll(start, 1, axis=0)]))[0]
    images = operator(basis)
    first = _State(jnp.int32(0), (basis * images).sum(0)[:m], basis, images)
    last = jax.lax.while_loop(unfinished, improve, first)
    return last.values, last.basis[:, :m]


def _descending(matrix: Float[Array, "m m"]) -> tuple[Array, Array]:
    values, vectors = jnp.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1]


def top_left_vectors(matrix: Float[Array, "n m"], k: int) -> Float[Array, "n k"]:
    """The k leading left singular vectors of a matrix with at least one short side."""
    n, m = matrix.shape
    if n <= m or k > m:
        return _descending(matrix @ matrix.T)[1][:, :k]
    return jnp.linalg.qr(matrix @ _descending(matrix.T @ matrix)[1][:, :k])[0]
