"""The Tucker decomposition, by higher-order orthogonal iteration."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lbmx.data.eigen import random_start, resolution, top_eigenpairs, top_left_vectors
from lbmx.multiway.blocks import Blocks, Multiway, divide, standardise, unit_columns
from lbmx.multiway.result import Reduction, check_components, check_count, pure, signs, summarise


def unit_tensor(blocks: Blocks) -> tuple[Float[Array, "b n width"], Float[Array, ""]]:
    """The blocks as one tensor of norm 1, and the norm that it had."""
    if len(blocks.stacks) > 1:
        raise ValueError(f"CP and Tucker need blocks of one width; got {blocks.widths}.")
    norm = jnp.sqrt(blocks.traces().sum())
    return divide(blocks.stacks[0], norm), norm


def feature_basis(tensor: Float[Array, "b n width"], k: int) -> Float[Array, "width k"]:
    """Nearly the k leading singular vectors of the feature mode, as a start."""

    def covariance(vectors: Array) -> Array:
        return ((tensor @ vectors).mT @ tensor).sum(0).T

    start = random_start(tensor.shape[2], k, tensor)
    return top_eigenpairs(covariance, k, start, tol=1e-3)[1][:, :k]


def with_factors(result: Reduction, tensor: Array, norm: Array, **details: Array) -> Reduction:
    """Add the row factor, and the distance to the `unit_tensor` from the residuals themselves."""
    rows = divide(result.scores, norm)
    slices = result.loadings.reshape(len(tensor), tensor.shape[2], -1).mT
    squares = jax.lax.map(lambda x: jnp.square(x[0] - rows @ x[1]).sum(1).sum(), (tensor, slices))
    details["row_factor"] = unit_columns(result.scores)
    details["relative_error"] = jnp.sqrt(squares.sum())
    return replace(result, details=details)


@pure
def tucker(
    X: Multiway,
    n_components: int,
    *,
    block_rank: int | None = None,
    feature_rank: int | None = None,
    center: bool = True,
    scale: bool = True,
    max_iter: int = 200,
    tol: float = 1e-7,
) -> Reduction:
    """The Tucker decomposition: `Tucker` as a pure function.

    `details` holds `core`, `row_factor`, `block_factor`, `feature_factor`, `relative_error`,
    `n_iter` and `converged`.

    Parameters
    ----------
    X : (n, blocks, features) array, or list of (n, width) arrays
        The blocks, which share their rows.
    n_components : int
        The number of components. It is static, as is every argument but `X` and a seed.
    block_rank, feature_rank, center, max_iter, tol
        As in `Tucker`.
    scale : bool
        Whether the centred columns get variance 1.

    Returns
    -------
    Reduction
        The scores, loadings and contributions, as a pytree of device arrays.

    Examples
    --------
    >>> import jax
    >>> X = jax.random.normal(jax.random.key(0), (20, 3, 6))
    >>> tucker(X, 4, feature_rank=2).details["core"].shape
    (4, 3, 2)
    """
    blocks = standardise(X, center, scale)
    tensor, norm = unit_tensor(blocks)
    b, n, width = tensor.shape
    check_components(blocks, n_components)
    block_rank = min(b, n_components) if block_rank is None else block_rank
    feature_rank = min(width, n_components) if feature_rank is None else feature_rank
    check_count("block_rank", block_rank, b)
    check_count("feature_rank", feature_rank, width)
    check_count("max_iter", max_iter)
    if n_components > block_rank * feature_rank:
        raise ValueError(
            f"n_components={n_components}, but block_rank={block_rank} and feature_rank="
            f"{feature_rank} leave a rank of at most {block_rank * feature_rank}."
        )

    def compress(by_block: Array, by_feature: Array) -> Float[Array, "n q*r"]:
        return jnp.einsum("bnr,bq->nqr", tensor @ by_feature, by_block).reshape(n, -1)

    def sweep(state: tuple) -> tuple:
        count, by_block, by_feature, fit, _ = state
        slices = top_left_vectors(compress(by_block, by_feature), n_components).T @ tensor
        by_block = top_left_vectors((slices @ by_feature).reshape(b, -1), block_rank)
        fibres = jnp.einsum("bpw,bq->wqp", slices, by_block).reshape(width, -1)
        by_feature = top_left_vectors(fibres, feature_rank)
        new = jnp.square(by_feature.T @ fibres).sum()
        return count + 1, by_block, by_feature, new, new - fit

    flat = tensor.reshape(b, -1)
    one = jnp.ones((), tensor.dtype)
    count, by_block, by_feature, _, gain = jax.lax.while_loop(
        lambda state: (state[0] < max_iter) & (state[-1] > tol),
        sweep,
        (
            jnp.int32(0),
            top_left_vectors(flat @ flat.T, block_rank),
            feature_basis(tensor, feature_rank),
            -one,
            jnp.inf * one,
        ),
    )

    by_block, by_feature = by_block * signs(by_block), by_feature * signs(by_feature)
    triangle = jnp.linalg.qr(compress(by_block, by_feature), mode="r")
    _, values, mixing = jnp.linalg.svd(triangle, full_matrices=False)
    mixing = mixing[:n_components].reshape(n_components, block_rank, feature_rank)
    loadings = jnp.einsum("pqr,bq,wr->bwp", mixing, by_block, by_feature).reshape(b * width, -1)
    live = values[:n_components] > resolution(tensor.dtype) ** 0.5 * values[0]
    result = summarise(blocks, loadings, loadings, jnp.ones(b, tensor.dtype), live, None)
    lengths = jnp.linalg.norm(result.scores, axis=0)
    details = {
        "core": mixing * (signs(loadings) * lengths)[:, None, None],
        "block_factor": by_block,
        "feature_factor": by_feature,
        "n_iter": count,
        "converged": gain <= tol,
    }
    return with_factors(result, tensor, norm, **details)
