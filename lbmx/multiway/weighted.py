"""Reductions that are one PCA of weighted blocks: unfolded PCA, MFA, STATIS and CPCA."""

from dataclasses import replace

import jax.numpy as jnp
from jaxtyping import Array, Float

from lbmx.data.eigen import random_start, resolution, top_eigenpairs
from lbmx.multiway.blocks import Multiway, divide, standardise, unit_columns
from lbmx.multiway.grams import Grams, cosines
from lbmx.multiway.result import Reduction, check_components, pure, summarise


def _weighted_pca(
    grams: Grams, weights: Float[Array, " b"], n_components: int, rv: Array | None
) -> Reduction:
    blocks = grams.blocks
    check_components(blocks, n_components)
    shares = weights * grams.traces
    start = random_start(blocks.n_rows, n_components, shares)
    _, rows = top_eigenpairs(grams.weighted(divide(shares, shares.sum())), n_components, start)
    # Gram matrices square the condition number. One step on the data itself restores the small
    # components, and tells them from rounding.
    roots = blocks.by_column(jnp.sqrt(weights))[:, None]
    basis = jnp.linalg.qr(roots * blocks.transposed_times(rows))[0]
    triangle = jnp.linalg.qr(blocks.times(roots * basis).sum(0), mode="r")
    _, values, rotation = jnp.linalg.svd(triangle, full_matrices=False)
    loadings = basis @ rotation[:n_components].T * (blocks.scale != 0)[:, None]
    live = values[:n_components] > resolution(blocks.dtype) ** 0.5 * values[0]
    return summarise(blocks, roots * loadings, loadings, weights, live, rv)


@pure
def unfolded_pca(X: Multiway, n_components: int, *, scale: bool = True) -> Reduction:
    """PCA of the blocks side by side: `UnfoldedPCA` as a pure function.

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
    >>> unfolded_pca(jax.random.normal(jax.random.key(0), (20, 3, 4)), 2).scores.shape
    (20, 2)
    """
    grams = Grams(standardise(X, scale=scale))
    return _weighted_pca(grams, jnp.ones_like(grams.traces), n_components, grams.affordable_rv())


@pure
def mfa(X: Multiway, n_components: int, *, scale: bool = True) -> Reduction:
    """Multiple factor analysis: `MFA` as a pure function.

    Parameters
    ----------
    X : (n, blocks, features) array, or list of (n, width) arrays
        The blocks, which share their rows.
    n_components : int
        Static, as is every argument but `X`.
    scale : bool
        Whether the centred columns get variance 1.

    Returns
    -------
    Reduction
        The scores, loadings and contributions, as a pytree of device arrays.

    Examples
    --------
    >>> import jax
    >>> replicates = jax.random.normal(jax.random.key(0), (5, 20, 3, 4))
    >>> jax.vmap(lambda X: mfa(X, 2).scores)(replicates).shape
    (5, 20, 2)
    """
    grams = Grams(standardise(X, scale=scale))
    weights = divide(grams.blocks.n_rows, grams.top_eigenvalues() * grams.traces)
    return _weighted_pca(grams, weights, n_components, grams.affordable_rv())


@pure
def statis(
    X: Multiway, n_components: int, *, scale: bool = True, cosine: bool = False
) -> Reduction:
    """PCA of the blocks' compromise: `STATIS` as a pure function.

    Parameters
    ----------
    X : (n, blocks, features) array, or list of (n, width) arrays
        The blocks, which share their rows.
    n_components : int
        The number of components. It is static, as is every argument but `X` and a seed.
    scale : bool
        Whether the centred columns get variance 1.
    cosine : bool
        Whether the blocks' weights come from the RV coefficients, as in ade4.

    Returns
    -------
    Reduction
        The scores, loadings and contributions, as a pytree of device arrays.

    Examples
    --------
    >>> import jax
    >>> X = jax.random.normal(jax.random.key(0), (20, 3, 4))
    >>> round(float(statis(X, 2).block_weights.sum()), 4)
    1.0
    """
    grams = Grams(standardise(X, scale=scale))
    products = grams.inner_products()
    sizes = divide(grams.traces, grams.traces.max())
    agreement = cosines(products) if cosine else products * jnp.outer(sizes, sizes)
    weights = jnp.abs(top_eigenpairs(agreement, 1)[1][:, 0])
    return _weighted_pca(grams, weights / weights.sum(), n_components, cosines(products))


@pure
def cpca(X: Multiway, n_components: int, *, scale: bool = True) -> Reduction:
    """Consensus PCA: `CPCA` as a pure function. `details` holds `block_scores`.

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
    >>> cpca(jax.random.normal(jax.random.key(0), (20, 3, 4)), 2).details["block_scores"].shape
    (20, 3, 2)
    """
    # Deflating every block by the global score is PCA's own deflation.
    result = unfolded_pca(X, n_components, scale=scale)
    scores = block_scores(result)
    axes = unit_columns(result.scores)
    earlier = jnp.triu(jnp.einsum("nj,nbk->bjk", axes, scores), 1)
    scores -= jnp.einsum("nj,bjk->nbk", axes, earlier)
    return replace(result, details={"block_scores": scores})


def block_scores(result: Reduction) -> Float[Array, "n b p"]:
    """The partial scores for block loadings of length 1."""
    lengths = jnp.sqrt(result.block_contributions)
    return divide(result.partial_scores, len(lengths) * lengths)


@pure
def rv_coefficients(X: Multiway, *, scale: bool = True) -> Float[Array, "b b"]:
    """The cosines between the blocks' Gram matrices: 1 when two blocks place the rows alike.

    Parameters
    ----------
    X : (n, blocks, features) array, or list of (n, width) arrays
        The blocks, which share their rows.
    scale : bool
        Whether the centred columns get variance 1.

    Returns
    -------
    (blocks, blocks) array
        Values from 0 to 1.

    Examples
    --------
    >>> import jax
    >>> block = jax.random.normal(jax.random.key(0), (20, 4))
    >>> round(float(rv_coefficients([block, -2 * block])[0, 1]), 4)
    1.0
    """
    return cosines(Grams(standardise(X, scale=scale)).inner_products())
