"""Reductions that find one component, deflate the blocks, and repeat: GCCA, MCIA and CCSWA.

The data is never rewritten. A deflated block is Q_l' X_l, where Q_l is the identity less a product
of two thin matrices, so its Gram matrix is Q_l' S_l Q_l.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from lbmx.data.eigen import random_start, resolution, top_eigenpairs
from lbmx.multiway.blocks import Multiway, divide, standardise, unit_columns
from lbmx.multiway.grams import Grams
from lbmx.multiway.result import Reduction, check_components, pure, summarise
from lbmx.multiway.weighted import block_scores

_MAX_ALTERNATIONS = 1000

Vectors = Float[Array, "b n 1"]


def _deflate_apart(
    grams: Grams, n_components: int, regressor: Callable[[Vectors, Vectors], Vectors]
) -> Reduction:
    """Take from each block its score t times (X' a)' / (a' t), where a = `regressor(Q u, t)`."""
    blocks = grams.blocks
    check_components(blocks, n_components)
    total = grams.traces.sum()
    shares = divide(grams.traces, total)
    floor = resolution(blocks.dtype)
    start = random_start(blocks.n_rows, 1, grams.traces)

    def component(state: tuple, k: Array) -> tuple[tuple, tuple]:
        # Q = I - regressors scores', and scores = S sources.
        regressors, scores, sources = state

        def through(vectors: Array) -> tuple[Array, Array, Array]:
            deflated = vectors - regressors @ (scores.mT @ vectors)
            images = grams.each(deflated)
            overlap = regressors.mT @ images
            return deflated, images - scores @ overlap, overlap

        values, vectors = top_eigenpairs(
            lambda vectors: jnp.tensordot(shares, through(vectors)[1], 1), 1, start
        )
        deflated, score, overlap = through(vectors[:, :1])
        source = deflated - sources @ overlap
        # A block with nothing left along this component has only rounding to lose.
        active = deflated.mT @ score > floor * jnp.square(deflated).sum(1, keepdims=True) / 8
        direction = regressor(deflated, score)
        size = jnp.sqrt(jnp.where(active, direction.mT @ score, 0))
        new = (divide(vector, size)[..., 0] for vector in (direction, score, source))
        state = tuple(old.at[..., k].set(vector) for old, vector in zip(state, new, strict=True))
        return state, (values[0], (deflated * active)[..., 0], (source * active)[..., 0])

    empty = jnp.zeros((len(shares), blocks.n_rows, n_components), blocks.dtype)
    _, (values, deflated, sources) = jax.lax.scan(component, (empty,) * 3, jnp.arange(n_components))
    live = values > floor * values[0]
    loadings, projection = (
        blocks.transposed_times(jnp.moveaxis(rows, 0, -1)) for rows in (deflated, sources)
    )
    lengths = jnp.linalg.norm(loadings, axis=0)
    result = summarise(
        blocks,
        divide(projection, lengths),
        loadings,
        jnp.ones_like(shares),
        live & (lengths > 0),
        grams.affordable_rv(),
    )
    return replace(result, details={"block_scores": block_scores(result)})


@pure
def gcca(X: Multiway, n_components: int, *, scale: bool = True) -> Reduction:
    """Generalised canonical correlation analysis: `GCCA` as a pure function.

    `details` holds `block_scores`, which are orthogonal within each block.

    Parameters
    ----------
    X : (n, blocks, features) array, or list of (n, width) arrays
        The blocks, which share their rows.
    n_components : int
        The number of components. It is static, as is every argument but `X` and a seed.
    scale : bool
        Whether the centred columns get variance 1.

    Returns
    -------
    Reduction
        The scores, loadings and contributions, as a pytree of device arrays.

    Examples
    --------
    >>> import jax
    >>> gcca(jax.random.normal(jax.random.key(0), (20, 3, 4)), 2).scores.shape
    (20, 2)
    """
    return _deflate_apart(Grams(standardise(X, scale=scale)), n_components, lambda _, t: t)


@pure
def mcia(X: Multiway, n_components: int, *, scale: bool = True) -> Reduction:
    """Multiple co-inertia analysis: `MCIA` as a pure function. `details` holds `block_scores`.

    Parameters
    ----------
    X : (n, blocks, features) array, or list of (n, width) arrays
        The blocks, which share their rows.
    n_components : int
        The number of components. It is static, as is every argument but `X` and a seed.
    scale : bool
        Whether the centred columns get variance 1.

    Returns
    -------
    Reduction
        The scores, loadings and contributions, as a pytree of device arrays.

    Examples
    --------
    >>> import jax
    >>> mcia(jax.random.normal(jax.random.key(0), (20, 3, 4)), 2).scores.shape
    (20, 2)
    """
    return _deflate_apart(Grams(standardise(X, scale=scale)), n_components, lambda u, _: u)


@pure
def ccswa(X: Multiway, n_components: int, *, scale: bool = True) -> Reduction:
    """Common components and specific weights: `CCSWA` as a pure function.

    `details` holds `saliences`, of shape (blocks, n_components).

    Parameters
    ----------
    X : (n, blocks, features) array, or list of (n, width) arrays
        The blocks, which share their rows.
    n_components : int
        The number of components. It is static, as is every argument but `X` and a seed.
    scale : bool
        Whether the centred columns get variance 1.

    Returns
    -------
    Reduction
        The scores, loadings and contributions, as a pytree of device arrays.

    Examples
    --------
    >>> import jax
    >>> ccswa(jax.random.normal(jax.random.key(0), (20, 3, 4)), 2).details["saliences"].shape
    (3, 2)
    """
    grams = Grams(blocks := standardise(X, scale=scale))
    check_components(blocks, n_components)
    floor = resolution(blocks.dtype)
    start = random_start(blocks.n_rows, 1, grams.traces)

    def component(axes: Array, k: Array) -> tuple[Array, Any]:
        def deflate(vectors: Array) -> Array:
            return vectors - axes @ (axes.T @ vectors)

        def alternate(state: tuple) -> tuple:
            count, vectors, _, saliences = state
            weights = divide(saliences, saliences.sum())
            total = grams.weighted(weights)
            _, vectors = top_eigenpairs(lambda v: deflate(total(deflate(v))), 1, vectors)
            axis = deflate(vectors[:, :1])
            return count + 1, vectors, weights, jnp.maximum(axis.T @ grams.each(axis), 0).ravel()

        def unfinished(state: tuple[Array, ...]) -> Array:
            count, _, weights, saliences = state
            # Measured against the unit traces, so that rounding cannot keep it going.
            moved = jnp.abs(saliences - weights * saliences.sum()).max()
            limit = floor * jnp.sqrt(saliences.max()) * (1 + count.astype(moved.dtype) / 8) / 8
            return (moved > limit) & (count < _MAX_ALTERNATIONS)

        ones = jnp.ones_like(grams.traces)
        state = jax.lax.while_loop(unfinished, alternate, (jnp.int32(0), start, 0 * ones, ones))
        _, vectors, weights, saliences = state
        return axes.at[:, k].set(unit_columns(deflate(vectors[:, :1]))[:, 0]), (weights, saliences)

    empty = jnp.zeros((blocks.n_rows, n_components), blocks.dtype)
    axes, (weights, saliences) = jax.lax.scan(component, empty, jnp.arange(n_components))
    variances = saliences.sum(1)
    live = jnp.cumsum(variances <= floor * variances[0]) == 0
    roots = blocks.by_column(jnp.sqrt(divide(weights.T, grams.traces[:, None])))
    loadings = roots * blocks.transposed_times(axes)
    # X (roots * loadings) mixes each axis with the earlier ones, by a triangular matrix.
    mixing = axes.T @ blocks.times(roots * loadings).sum(0)
    mixing = jnp.where(live, mixing, jnp.eye(n_components, dtype=mixing.dtype))
    projection = solve_triangular(mixing, (roots * loadings).T, trans="T").T
    projection *= jnp.sqrt(blocks.n_rows * variances)
    block_weights = divide(blocks.n_rows, grams.traces)
    result = summarise(blocks, projection, loadings, block_weights, live, grams.affordable_rv())
    return replace(result, details={"saliences": saliences.T * live})
