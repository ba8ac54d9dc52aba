"""The CP decomposition, by alternating least squares."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float

from lbmx.data.eigen import resolution, top_left_vectors
from lbmx.multiway.blocks import Multiway, standardise, unit_columns
from lbmx.multiway.hooi import feature_basis, unit_tensor, with_factors
from lbmx.multiway.result import Reduction, check_count, pure, signs, summarise

# Starts compete on a Tucker core with this many rows and features per component.
_CORE_FACTOR = 3


class _Factors(NamedTuple):
    blocks: Float[Array, "b p"]
    features: Float[Array, "width p"]


class _Run(NamedTuple):
    n_iter: Array
    factors: _Factors
    previous: _Factors
    streak: Array  # sweeps since the fit last fell
    fit: Array
    converged: Array


def _solve(products: Float[Array, "m p"], first: Array, second: Array) -> Float[Array, "m p"]:
    """One factor, given the two others with columns of length 1."""
    # The ridge keeps the system solvable when components coincide or outnumber a mode.
    ridge = resolution(products.dtype) * jnp.eye(products.shape[1], dtype=products.dtype)
    gram = (first.T @ first) * (second.T @ second) + ridge * len(ridge) ** 0.5
    return cho_solve((jnp.linalg.cholesky(gram), True), products.T).T


def _sweep(tensor: Array, factors: _Factors) -> tuple[_Factors, Array]:
    """Update the three factors in two passes over the data; return the share of it explained."""
    blocks, features = map(unit_columns, factors)
    rows = unit_columns(_solve((tensor @ features * blocks[:, None]).sum(0), blocks, features))
    slices = (rows.T @ tensor).mT
    blocks = unit_columns(_solve((slices * features).sum(1), rows, features))
    products = (slices * blocks[:, None]).sum(0)
    features = _solve(products, rows, blocks)
    return _Factors(blocks, unit_columns(features)), (features * products).sum()


def _alternate(tensor: Array, start: _Factors, max_iter: int, tol: float) -> _Run:
    """Sweeps with Nesterov's momentum, which is dropped whenever it makes the fit worse."""

    def step(run: _Run) -> _Run:
        push = (run.streak / (run.streak + 3)).astype(tensor.dtype)
        ahead = jax.tree.map(lambda new, old: new + push * (new - old), run.factors, run.previous)
        factors, fit = _sweep(tensor, ahead)
        keep = (fit >= run.fit) | (run.streak == 0)
        factors = jax.tree.map(lambda new, old: jnp.where(keep, new, old), factors, run.factors)
        # Relative to what is left unexplained, so that exact data is fitted to the end.
        converged = keep & (fit - run.fit <= tol * (1 - fit))
        streak = jnp.where(keep, run.streak + 1, 0)
        fit = jnp.where(keep, fit, run.fit)
        return _Run(run.n_iter + 1, factors, run.factors, streak, fit, converged)

    zero, worst = jnp.int32(0), jnp.array(-1, tensor.dtype)
    first = _Run(zero, start, start, zero, worst, jnp.array(False))
    return jax.lax.while_loop(lambda run: (run.n_iter < max_iter) & ~run.converged, step, first)


def _best_start(
    tensor: Array, rank: int, n_init: int, key: Array, max_iter: int, tol: float
) -> _Factors:
    """The best of several fits to a compressed tensor, on which a sweep costs almost nothing."""
    b, n, width = tensor.shape
    basis = feature_basis(tensor, min(width, _CORE_FACTOR * rank))
    core = tensor @ basis
    unfolded = core.swapaxes(0, 1).reshape(n, -1)
    core = top_left_vectors(unfolded, min(_CORE_FACTOR * rank, *unfolded.shape)).T @ core
    sizes = b, basis.shape[1]
    starts = _Factors(
        *(
            jax.random.normal(part, (n_init, size, rank), tensor.dtype)
            for part, size in zip(jax.random.split(key), sizes, strict=True)
        )
    )
    # The first start is the singular vectors, padded with random columns where they run out.
    leading = top_left_vectors(core.reshape(b, -1), min(b, rank))
    axes = jnp.eye(sizes[1], min(sizes[1], rank), dtype=tensor.dtype)
    starts = _Factors(
        starts.blocks.at[0, :, : leading.shape[1]].set(leading),
        starts.features.at[0, :, : axes.shape[1]].set(axes),
    )
    runs = jax.lax.map(lambda start: _alternate(core, start, max_iter, tol), starts)
    best = jnp.nanargmax(runs.fit)
    return _Factors(runs.factors.blocks[best], basis @ runs.factors.features[best])


@pure
def cp(
    X: Multiway,
    n_components: int,
    *,
    center: bool = True,
    scale: bool = True,
    n_init: int = 6,
    max_iter: int = 500,
    tol: float = 1e-6,
    random_state: int = 0,
) -> Reduction:
    """The CANDECOMP/PARAFAC decomposition: `CP` as a pure function.

    `details` holds `weights`, `row_factor`, `block_factor`, `feature_factor`, `relative_error`,
    `n_iter` and `converged`.

    Parameters
    ----------
    X : (n, blocks, features) array, or list of (n, width) arrays
        The blocks, which share their rows.
    n_components : int
        The number of components. It is static, as is every argument but `X` and a seed.
    center, n_init, max_iter, tol
        As in `CP`.
    scale : bool
        Whether the centred columns get variance 1.
    random_state : int
        Seeds the starts.

    Returns
    -------
    Reduction
        The scores, loadings and contributions, as a pytree of device arrays.

    Examples
    --------
    >>> import jax
    >>> X = jax.random.normal(jax.random.key(0), (20, 3, 6))
    >>> cp(X, 4).details["block_factor"].shape
    (3, 4)
    """
    for name, count in ("n_components", n_components), ("n_init", n_init), ("max_iter", max_iter):
        check_count(name, count)
    blocks = standardise(X, center, scale)
    tensor, norm = unit_tensor(blocks)
    start = _best_start(tensor, n_components, n_init, jax.random.key(random_state), max_iter, tol)
    run = _alternate(tensor, start, max_iter, tol)

    by_block, by_feature = (factor * signs(factor) for factor in run.factors)
    rows = _solve((tensor @ by_feature * by_block[:, None]).sum(0), by_block, by_feature)
    order = jnp.argsort(-jnp.linalg.norm(rows, axis=0))
    by_block, by_feature = by_block[:, order], by_feature[:, order]
    loadings = (by_block[:, None] * by_feature).reshape(-1, n_components)
    projection = _solve(loadings, by_block, by_feature)
    live = jnp.linalg.norm(rows, axis=0)[order] > 0
    result = summarise(
        blocks, projection, loadings, jnp.ones(len(tensor), tensor.dtype), live, None
    )
    details = {
        "weights": jnp.linalg.norm(result.scores, axis=0),
        "block_factor": by_block,
        "feature_factor": by_feature * signs(loadings),
        "n_iter": run.n_iter,
        "converged": run.converged,
    }
    return with_factors(result, tensor, norm, **details)
