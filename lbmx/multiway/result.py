"""What every reduction returns, and the steps that all of them share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from numbers import Integral
from typing import Any, ParamSpec, TypeVar, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from lbmx.data.compiling import jit
from lbmx.multiway.blocks import Blocks, Multiway, divide, stack, unit_columns

P = ParamSpec("P")
R = TypeVar("R")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Reduction:
    """p components of n rows in b blocks of D columns in all; a pytree of device arrays.

    A transformer has the same fields as NumPy attributes, with a trailing underscore.

    Attributes
    ----------
    scores : (n, p)
        The rows' coordinates on the components.
    partial_scores : (n, b, p)
        The rows as each block alone places them. Their mean over the blocks is `scores`.
    mean, scale : (D,)
        Of the training columns, block after block. A constant column has the scale 0.
    projection : (D, p)
        Takes a standardised row to its scores.
    loadings : (D, p)
        Of length 1, with the largest entry positive, which fixes the signs.
    explained_variance, explained_variance_ratio : (p,)
        The mean square of the scores, and its share of the weighted blocks' total.
    block_weights : (b,)
        The weight that the method gave each block.
    row_contributions, column_contributions, block_contributions : (n, p), (D, p), (b, p)
        Each column sums to 1.
    rv : (b, b) or None
        The RV coefficients. None for CP and Tucker, and for data so large that they would cost
        far more than the reduction; `rv_coefficients` always computes them.
    rank : int
        How many components rise above rounding. The others are all zeros.
    details : dict
        What only this method has.

    Examples
    --------
    >>> from lbmx.multiway import mfa
    >>> X = jax.random.normal(jax.random.key(0), (20, 3, 4))
    >>> mfa(X, 2).project(X[:5]).shape
    (5, 2)
    """

    scores: Float[Array, "n p"]
    partial_scores: Float[Array, "n b p"]
    mean: Float[Array, " D"]
    scale: Float[Array, " D"]
    projection: Float[Array, "D p"]
    loadings: Float[Array, "D p"]
    explained_variance: Float[Array, " p"]
    explained_variance_ratio: Float[Array, " p"]
    block_weights: Float[Array, " b"]
    row_contributions: Float[Array, "n p"]
    column_contributions: Float[Array, "D p"]
    block_contributions: Float[Array, "b p"]
    rv: Float[Array, "b b"] | None
    rank: Int[Array, ""]
    details: dict[str, Array] = field(default_factory=dict)

    def project(self, X: Multiway) -> Float[Array, "m p"]:
        """The scores of new rows.

        Parameters
        ----------
        X : (m, blocks, features) array, or list of (m, width) arrays
            New rows, in the fitted blocks.

        Returns
        -------
        (m, p) array
            Their coordinates on the components.
        """
        rows = jnp.hstack([x.swapaxes(0, 1).reshape(x.shape[1], -1) for x in stack(X)])
        if rows.shape[1] != len(self.mean):
            raise ValueError(f"Expected {len(self.mean)} columns in all; got {rows.shape[1]}.")
        standardised = divide(rows - self.mean, self.scale)
        return jnp.matmul(standardised, self.projection, precision="highest")


def pure(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function of the data at full precision. Its settings, but the seed, are static."""

    @wraps(function)
    def run(X: Any, *args: Any, **kwargs: Any) -> Any:
        def call(X: Any) -> Any:
            return cast(Any, function)(X, *args, **kwargs)

        for leaf in jax.tree.leaves(X):
            if (mesh := jax.typeof(leaf).sharding.mesh).explicit_axes:
                # Sums over sharded rows are ambiguous on explicit axes: let the compiler choose.
                with jax.sharding.use_abstract_mesh(mesh):
                    return jax.sharding.auto_axes(call, out_sharding=jax.P())(X)
        return call(X)

    _, *names = inspect.signature(function).parameters
    settings = [name for name in names if name != "random_state"]
    return cast(Callable[P, R], jit(static_argnames=settings, quick=False)(run))


def check_count(name: str, value: Any, most: int | None = None) -> None:
    """Refuse anything but an integer from 1 to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive integer; got {value!r}.")
    if most is not None and int(value) > most:
        raise ValueError(f"{name}={value}, but data of this shape has a rank of at most {most}.")


def check_components(blocks: Blocks, n_components: int) -> None:
    """Refuse more components than the data has rows or columns."""
    check_count("n_components", n_components, min(blocks.n_rows, sum(blocks.widths)))


def signs(vectors: Float[Array, "m p"]) -> Float[Array, " p"]:
    """The sign of each column's largest entry."""
    size = jnp.abs(vectors)
    # Of entries that tie, as two standardised columns' do, rounding must not pick.
    first = jnp.argmax(size >= (1 - 1e-3) * size.max(0), axis=0)
    leading = jnp.take_along_axis(vectors, first[None], 0)[0]
    return jnp.where(leading < 0, -1, 1).astype(vectors.dtype)


def summarise(
    blocks: Blocks,
    projection: Float[Array, "D p"],
    loadings: Float[Array, "D p"],
    weights: Float[Array, " b"],
    live: Array,
    rv: Array | None,
) -> Reduction:
    """Fix the signs, clear the components from the first that is not live, and derive the rest."""
    live = jnp.cumsum(~live) == 0
    # Multiplying, where `where` would hide it, lets a NaN in the data show in the result.
    turn = signs(loadings) * live
    projection, loadings = projection * turn, unit_columns(loadings) * turn
    parts = blocks.times(projection)
    scores = parts.sum(0)
    squares = jnp.square(scores).sum(0)
    return Reduction(
        scores=scores,
        partial_scores=len(parts) * parts.swapaxes(0, 1),
        mean=blocks.mean,
        scale=blocks.scale,
        projection=projection,
        loadings=loadings,
        explained_variance=squares / blocks.n_rows,
        explained_variance_ratio=divide(squares, weights @ blocks.traces()),
        block_weights=weights,
        row_contributions=divide(jnp.square(scores), squares),
        column_contributions=jnp.square(loadings),
        block_contributions=blocks.by_block(jnp.square(loadings)),
        rv=rv,
        rank=live.sum(dtype=jnp.int32),
    )
