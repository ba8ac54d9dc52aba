"""The leading eigenpairs of a symmetric matrix or operator, on the host or on the device."""

from collections.abc import Callable
from functools import partial
from operator import matmul
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float
from scipy.sparse import issparse

from lbmx.data.arrays import libraries, repeat

Operator = Callable[[Float[Array, "n k"]], Float[Array, "n k"]]

# Up to these sizes a whole decomposition is the quicker: of an operator, and of a dense matrix.
_SMALL_OPERATOR, _SMALL_MATRIX = 64, 512


class _State(NamedTuple):
    n_iter: Any
    values: Float[Array, " m"]
    basis: Float[Array, "n 2*m"]  # the vectors, then their last step
    images: Float[Array, "n 2*m"]  # the operator times the basis


def resolution(dtype: Any) -> float:
    """The share of the largest eigenvalue below which another cannot be told from rounding."""
    return 8 * float(np.finfo(dtype).eps)


def random_start(n: int, k: int, like: Any) -> Any:
    """A fixed (n, m) start for k eigenpairs, with spare columns, which speed up the last of them.

    It has the library, NumPy or JAX, and the precision of the array `like`.
    """
    xp, m = libraries(like)[0], min(n, k + 2 + k // 2)
    # Hashing the indices compiles far faster than a random generator, and a start needs no more.
    bits = xp.arange(n, dtype=np.uint32)[:, None] * m + xp.arange(1, m + 1, dtype=np.uint32)
    for _ in range(3):
        bits = (bits ^ (bits >> 16)) * 0x45D9F3B
    return (bits >> 8).astype(xp.result_type(like.dtype, np.float32)) / 2**24 - 0.5


def top_eigenpairs(
    matrix: Any, k: int, start: Any = None, *, tol: float = 0.0, max_iter: int = 2000
) -> tuple[Any, Any]:
    """The k largest eigenvalues in decreasing order, and their vectors. JAX can trace it.

    Parameters
    ----------
    matrix : (n, n) array, sparse matrix or callable
        Symmetric. A function multiplies it by an (n, m) array, and needs `start`.
    k : int
        The number of pairs that must converge.
    start : (n, m) array, optional
        From `random_start`, or an earlier call's vectors. It sets the library and the precision,
        and all its m pairs are returned, though those after the first k are rough.
    tol : float
        Stop when the residuals, over the top eigenvalue, are within this of rounding.
    max_iter : int
        The most products after the first. At that point the best pairs so far are returned.

    Returns
    -------
    (k,) array, (n, k) array
        The values, and the orthonormal vectors. There are m with `start`, and never more than n.

    Examples
    --------
    >>> scales = np.arange(1.0, 201)[:, None]
    >>> values, _ = top_eigenpairs(lambda x: scales * x, 2, random_start(200, 2, scales))
    >>> values[:2].round(6)
    array([200., 199.])
    """
    if start is None and callable(matrix):
        raise TypeError("A function needs `start`, which gives its size: see `random_start`.")
    count = k if start is None else start.shape[1]
    start = random_start(matrix.shape[0], k, matrix) if start is None else start
    operator = matrix if callable(matrix) else partial(matmul, matrix)
    dense, (n, m) = not (callable(matrix) or issparse(matrix)), start.shape
    if n > max(3 * m, _SMALL_MATRIX if dense else _SMALL_OPERATOR):
        values, vectors = _iterate(operator, k, start, tol, max_iter)
    else:
        whole = matrix if dense else operator(libraries(start)[0].eye(n, dtype=start.dtype))
        values, vectors = _descending(whole)
    return values[:count], vectors[:, :count]


def _iterate(operator: Operator, k: int, start: Any, tol: float, max_iter: int) -> tuple[Any, Any]:
    """LOBPCG (Knyazev, 2001), on an orthonormal basis of the vectors, last step and residuals.

    Householder's QR keeps that basis sound when the operator's rank is low.
    """
    xp, m = libraries(start)[0], start.shape[1]

    def residuals(state: _State) -> Array:
        top = xp.maximum(xp.abs(state.values).max(), np.finfo(start.dtype).tiny)
        return (state.images[:, :m] - state.basis[:, :m] * state.values) / top

    def improve(state: _State) -> _State:
        new = xp.linalg.qr(xp.hstack([state.basis, residuals(state)]))[0][:, -m:]
        basis, images = xp.hstack([state.basis, new]), xp.hstack([state.images, operator(new)])
        values, vectors = _descending(basis.T @ images)
        # Of the directions orthogonal to the new vectors, keep those that span the old ones.
        step = vectors[:, m:] @ xp.linalg.qr(vectors[:m, m:].T)[0]
        kept = xp.hstack([vectors[:, :m], step])
        return _State(state.n_iter + 1, values[:m], basis @ kept, images @ kept)

    def unfinished(state: _State) -> Array:
        # Rounding builds up in `images`, so what can be asked of the residuals loosens with it.
        limit = tol + resolution(start.dtype) * (1 + state.n_iter.astype(start.dtype) / 8)
        worst = xp.linalg.norm(residuals(state)[:, :k], axis=0).max()
        return (state.n_iter == 0) | ((worst > limit) & (state.n_iter < max_iter))

    # There is no last step yet, and any other directions will do.
    basis = xp.linalg.qr(xp.hstack([start, xp.roll(start, 1, axis=0)]))[0]
    images = operator(basis)
    state = _State(xp.int32(0), (basis * images).sum(0)[:m], basis, images)
    state = repeat(xp, unfinished, improve, state)
    return state.values, state.basis[:, :m]


def _descending(matrix: Any) -> tuple[Any, Any]:
    values, vectors = libraries(matrix)[0].linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1]


def top_left_vectors(matrix: Any, k: int) -> Any:
    """The k leading left singular vectors of a dense matrix with at least one short side."""
    n, m = matrix.shape
    if n <= m or k > m:
        return _descending(matrix @ matrix.T)[1][:, :k]
    return libraries(matrix)[0].linalg.qr(matrix @ _descending(matrix.T @ matrix)[1][:, :k])[0]
