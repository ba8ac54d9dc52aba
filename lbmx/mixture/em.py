"""EM for Gaussian mixtures, as a pure function."""

import math
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from lbmx.arguments import one_of
from lbmx.data.compiling import jit
from lbmx.mixture.starts import starting_labels

COVARIANCE_TYPES = ("spherical", "diag", "full")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mixture:
    """K fitted Gaussians; a pytree of device arrays.

    Attributes
    ----------
    weights, means : (K,), (K, d)
        The clusters' proportions and means.
    roots : (K, 1), (K, d) or (K, r, r)
        For columns over `scale`: the standard deviations, or upper triangular R with the covariance
        R'R. With more columns than rows, r = n, R is in `basis`, and every direction outside it has
        the variance `ridge`.
    scale : (d,)
        The unit of each column in `roots`.
    basis : (d, r) or None
        With full covariances and more columns than rows, a basis of the rows' span.
    ridge : float
        What was added to each variance, in the units of `scale`.
    proba : (n, K)
        The training rows' memberships.
    log_likelihood : float
        Their mean log-density.
    n_iter, converged : int, bool
        How the best run ended.

    Examples
    --------
    >>> replicates = jax.random.normal(jax.random.key(0), (5, 30, 2))
    >>> keys = jax.random.split(jax.random.key(1), 5)
    >>> fits = jax.vmap(lambda key, X: fit_mixture(key, X, 2, "diag"))(keys, replicates)
    >>> fits.weights.shape, fits.proba.shape
    ((5, 2), (5, 30, 2))
    """

    weights: Float[Array, " K"]
    means: Float[Array, "K d"]
    roots: Float[Array, "K ..."]
    scale: Float[Array, " d"]
    basis: Float[Array, "d r"] | None
    ridge: Float[Array, ""]
    proba: Float[Array, "n K"]
    log_likelihood: Float[Array, ""]
    n_iter: Int[Array, ""]
    converged: Bool[Array, ""]

    @property
    def labels(self) -> Int[Array, " n"]:
        """The training rows' most probable clusters."""
        return self.proba.argmax(-1)

    @jit(quick=False)
    def log_joint(self, X: Float[Array, "m d"]) -> tuple[Float[Array, "m K"], Float[Array, " m"]]:
        """log p(row, cluster), as a part for each cluster plus a part that all of them share.

        Parameters
        ----------
        X : (m, d) array
            Any rows.

        Returns
        -------
        (m, K) array, (m,) array
            The part of each cluster, and the shared part.
        """
        with jax.default_matmul_precision("highest"):
            centre = self.weights @ self.means
            rows, means = (X - centre) / self.scale, (self.means - centre) / self.scale
            shared = jnp.full(len(X), -jnp.log(self.scale).sum())
            if self.basis is not None:
                outside = jnp.square(rows - rows @ self.basis @ self.basis.T).sum(1)
                shared += _outside(self.basis, self.ridge) - outside / (2 * self.ridge)
                rows, means = rows @ self.basis, means @ self.basis
            return _log_joint(rows, self.weights, means, self.roots), shared


def _outside(basis: Float[Array, "d r"], ridge: Array) -> Array:
    """The log-normaliser of the directions that the training rows do not span."""
    return -(basis.shape[0] - basis.shape[1]) / 2 * jnp.log(2 * math.pi * ridge)


def _log_joint(Z: Float[Array, "n r"], weights: Array, means: Array, roots: Array) -> Array:
    def log_density(mean: Array, root: Array) -> Array:
        if root.ndim == 2:
            white, sizes = solve_triangular(root, (Z - mean).T, trans="T").T, jnp.diag(root)
        else:
            white, sizes = (Z - mean) / root, jnp.broadcast_to(root, mean.shape)
        return -jnp.square(white).sum(1) / 2 - jnp.log(jnp.abs(sizes) * math.tau**0.5).sum()

    return jax.vmap(log_density, out_axes=1)(means, roots) + jnp.log(weights)


def _maximise(
    Z: Float[Array, "n r"], proba: Float[Array, "n K"], covariance_type: str, ridge: Array
) -> tuple[Array, Array, Array]:
    def cluster(shares: Array) -> tuple[Array, Array]:
        mean = shares @ Z
        if covariance_type == "full":
            # The QR of the deviations cannot fail, where Cholesky's factor of a singular float32
            # covariance does.
            deviations = jnp.sqrt(shares)[:, None] * (Z - mean)
            padding = jnp.sqrt(ridge) * jnp.eye(len(mean), dtype=Z.dtype)
            return mean, jnp.linalg.qr(jnp.vstack([deviations, padding]), mode="r")
        variances = shares @ jnp.square(Z - mean)
        if covariance_type == "spherical":
            variances = variances.mean(keepdims=True)
        return mean, jnp.sqrt(variances + ridge)

    sizes = proba.sum(0)
    means, roots = jax.vmap(cluster, 1)(proba / jnp.maximum(sizes, jnp.finfo(Z.dtype).eps))
    return sizes / sizes.sum(), means, roots


def _scale(centred: Float[Array, "n d"], apart: bool | Array) -> Float[Array, " d"]:
    """Each column's standard deviation, or the common one where it has none or must share it."""
    peak = jnp.abs(centred).max()
    peak = jnp.where(peak > 0, peak, 1)
    variances = jnp.square(centred / peak).mean(0)
    common = jnp.where(variances.max() > 0, variances.mean(), 1)
    own = (variances > 0) & apart
    return peak * jnp.sqrt(jnp.where(own, variances, common))


@jit(static_argnames=("n_components", "covariance_type", "n_init"), quick=False)
def fit_mixture(
    key: Array,
    X: Float[Array, "n d"],
    n_components: int,
    covariance_type: str = "full",
    *,
    n_init: int = 9,
    max_iter: int = 300,
    tol: float = 1e-4,
    ridge: float = 1e-6,
    scale: bool = True,
    init: Int[Array, " n"] | None = None,
) -> Mixture:
    """Fit a Gaussian mixture from several starts: `GaussianMixture` as a pure function.

    Parameters
    ----------
    key : PRNG key
        Seeds the starts.
    X : (n, d) array
        The rows, with no missing value.
    n_components, covariance_type, n_init : int, str, int
        As in `GaussianMixture`. They are static, so each value compiles anew.
    max_iter, tol, ridge, scale
        As in `GaussianMixture`.
    init : (n,) array of int, optional
        One starting partition, in place of the `n_init` others.

    Returns
    -------
    Mixture
        The best run, as a pytree of device arrays.

    Examples
    --------
    >>> replicates = jax.random.normal(jax.random.key(0), (5, 30, 2))
    >>> keys = jax.random.split(jax.random.key(1), 5)
    >>> jax.vmap(lambda key, X: fit_mixture(key, X, 2, "diag").labels)(keys, replicates).shape
    (5, 30)
    """
    one_of("covariance_type", covariance_type, COVARIANCE_TYPES)
    if X.ndim != 2 or not 1 <= n_components <= len(X):
        raise ValueError(f"Cannot find {n_components} clusters in data of shape {X.shape}.")
    X = X.astype(jnp.result_type(X, jnp.float32))
    floor = jnp.asarray(ridge, X.dtype)
    with jax.default_matmul_precision("highest"):
        # Less its first row, a constant column is exactly 0.
        shift = (X - X[0]).mean(0)
        centred = X - X[0] - shift
        units = _scale(centred, scale & (covariance_type != "spherical"))
        Z, basis, constant = centred / units, None, -jnp.log(units).sum()
        if covariance_type == "full" and X.shape[1] > len(X):
            # Outside the rows' span every cluster has the variance `ridge`, so the fit lies in it.
            basis, triangle = jnp.linalg.qr(Z.T)
            Z, constant = triangle.T, constant + _outside(basis, floor)

        def step(state: Mixture) -> Mixture:
            weights, means, roots = _maximise(Z, state.proba, covariance_type, floor)
            joint = _log_joint(Z, weights, means, roots)
            new = jax.nn.logsumexp(joint, 1).mean()
            # With a ridge the likelihood may fall on the way to the fixed point.
            change, rounding = new - state.log_likelihood, 4 * jnp.finfo(new.dtype).eps * new
            converged = ~(jnp.abs(change) > jnp.maximum(tol, jnp.abs(rounding)))
            rest = jax.nn.softmax(joint), new, state.n_iter + 1, converged
            return Mixture(weights, means, roots, units, None, floor, *rest)

        def run(labels: Array) -> Mixture:
            proba = jax.nn.one_hot(labels, n_components, dtype=X.dtype)
            shapes = jax.eval_shape(lambda: _maximise(Z, proba, covariance_type, floor))
            weights, means, roots = jax.tree.map(jnp.zeros_like, shapes)
            rest = proba, jnp.array(-jnp.inf, X.dtype), jnp.int32(0), jnp.array(False)
            first = Mixture(weights, means, roots, units, None, floor, *rest)
            return jax.lax.while_loop(lambda s: (s.n_iter < max_iter) & ~s.converged, step, first)

        rows = centred / units.max()
        starts = starting_labels(key, rows, n_components, n_init) if init is None else init[None]
        runs = jax.lax.map(run, starts)
        best = _choose(runs, rows, Z.shape[1] + 1 if covariance_type == "full" else 2)
        fit = jax.tree.map(lambda leaf: leaf[best], runs)
        means = X[0] + shift + units * (fit.means if basis is None else fit.means @ basis.T)
        return replace(fit, means=means, basis=basis, log_likelihood=fit.log_likelihood + constant)


def _choose(runs: Mixture, rows: Float[Array, "n d"], fewest: int) -> Int[Array, ""]:
    """The likeliest run whose clusters all have the rows to determine their covariance.

    With fewer, the likelihood measures only the ridge. If every run has such a cluster, as when d
    exceeds n, the one whose means explain the most variance is taken.
    """
    sizes = runs.proba.sum(1)
    sound = sizes.min(1) > fewest - 0.5
    between = (jnp.square(runs.proba.mT @ rows).sum(2) / jnp.maximum(sizes, 1)).sum(1)
    return jnp.where(sound.any(), jnp.where(sound, runs.log_likelihood, -jnp.inf), between).argmax()
