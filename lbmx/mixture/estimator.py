"""The Gaussian mixture as a scikit-learn estimator."""

import warnings
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import jax
import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from lbmx.data import memory
from lbmx.data.alignment import check_names
from lbmx.data.arrays import own_settings
from lbmx.mixture.em import Mixture, fit_mixture
from lbmx.results.saving import SavedEstimator


@dataclass(eq=False, repr=False)
class GaussianMixture(ClusterMixin, SavedEstimator):
    """A mixture of Gaussians, fitted by EM from several starts.

    Parameters
    ----------
    n_components : int
        The number of clusters.
    covariance_type : {"full", "diag", "spherical"}
        Each cluster has its own. With more columns than rows, `"full"` forms no d x d matrix.
    n_init : int
        Starts: k-means on the leading principal components, merged from twice the clusters, and
        plain, in turn. The likeliest fit is kept, of those with no singular cluster.
    max_iter : int
        The most iterations of EM from each start.
    tol : float
        Stop when the mean log-likelihood of a row changes by less.
    ridge : float
        The share of each column's variance that is added to every cluster's.
    scale : bool
        False for columns in one unit, such as principal components: `ridge` is then a share of
        their mean variance, and shrinks every covariance towards a sphere.
    dtype : {"float32", "float64"}
        The precision of the arithmetic.
    random_state : int, RandomState or None
        Seeds the starts.

    Attributes
    ----------
    labels_, proba_ : ndarray
        Of the training rows. Clusters are numbered by decreasing weight.
    weights_, means_, covariances_ : ndarray
        Shaped as in scikit-learn. `covariances_` is computed on request, from `roots_`.
    log_likelihood_ : float
        The mean over the training rows.
    n_iter_, converged_ : int, bool
        The iterations of the best run, and whether it stopped before `max_iter`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([0, 9], [40, 20])[:, None]
    >>> np.bincount(GaussianMixture(2, random_state=0).fit_predict(X))
    array([40, 20])
    """

    n_components: int = 2
    _: KW_ONLY
    covariance_type: str = "full"
    n_init: int = 9
    max_iter: int = 300
    tol: float = 1e-4
    ridge: float = 1e-6
    scale: bool = True
    dtype: str = "float32"
    random_state: Any = None

    def _set_up(self, X: Any, random_state: Any) -> tuple[np.uint32, np.ndarray, np.ndarray, float]:
        """The seed and the rows for `fit_mixture`; and the origin and the unit of those rows."""
        for name in "n_components", "n_init", "max_iter":
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.ridge, "ridge", Real, min_val=0, include_boundaries="neither")
        check_scalar(self.scale, "scale", (bool, np.bool_))
        if self.dtype not in ("float32", "float64", np.float32, np.float64):
            raise ValueError(f"dtype must be 'float32' or 'float64'; got {self.dtype!r}.")
        columns, X = getattr(X, "columns", None), validate_data(self, X, dtype=np.float64)
        self.column_names_ = None if columns is None else np.fromiter(columns, object)
        side = min(X.shape) if self.covariance_type == "full" else 1
        memory.require(
            4.0 * self.n_components * (len(X) * (side + 4) + self.n_init * side * min(X.shape)),
            f"A mixture of {self.n_components:,} components on {len(X):,} rows",
            "Ask for fewer components, or covariance_type='diag'.",
        )
        if len(X) < self.n_components:
            raise ValueError(f"n_components={self.n_components}, but n_samples={len(X)}.")
        # Shifting and shrinking in float64 first saves the digits and the range of float32.
        origin = X[0] + (X - X[0]).mean(0)
        unit = float(np.abs(X - origin).max()) or 1.0
        seed = np.uint32(check_random_state(random_state).randint(2**31))
        return seed, ((X - origin) / unit).astype(self.dtype), origin, unit

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the mixture to the rows of `X`; `y` is ignored.

        Parameters
        ----------
        X : (n, d) array or DataFrame
            The rows, with no missing value.
        y : None
            Ignored. It is there for scikit-learn's pipelines.

        Returns
        -------
        self
            The fitted estimator.
        """
        seed, X, origin, unit = self._set_up(X, self.random_state)
        with own_settings(self.dtype):
            fit = fit_mixture(
                jax.random.key(seed),
                X,
                self.n_components,
                self.covariance_type,
                n_init=self.n_init,
                max_iter=self.max_iter,
                tol=self.tol,
                ridge=self.ridge,
                scale=self.scale,
            )
            fit = jax.device_get(fit)

        order = np.argsort(-fit.weights, kind="stable")
        self.weights_, self.roots_ = fit.weights[order], fit.roots[order]
        self.proba_ = fit.proba[:, order]
        self.means_ = origin + unit * fit.means[order].astype(float)
        self.scale_ = unit * fit.scale.astype(float)
        self.basis_ = None if fit.basis is None else np.array(fit.basis)
        self.ridge_ = float(fit.ridge)
        self.labels_ = self.proba_.argmax(1)
        self.log_likelihood_ = float(fit.log_likelihood) - X.shape[1] * float(np.log(unit))
        self.n_iter_, self.converged_ = int(fit.n_iter), bool(fit.converged)
        if not self.converged_:
            message = f"EM was still improving after max_iter={self.max_iter}: raise it, or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if (found := len(np.unique(self.labels_))) < self.n_components:
            message = f"Only {found} of the {self.n_components} clusters hold any row."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    @property
    def covariances_(self) -> np.ndarray:
        check_is_fitted(self)
        roots = self.roots_.astype(float)
        if roots.ndim == 2:
            variances = np.square(roots * self.scale_)
            return variances[:, 0] if self.covariance_type == "spherical" else variances
        covariances = roots.mT @ roots
        if (basis := self.basis_) is not None:
            inside = covariances - self.ridge_ * np.eye(basis.shape[1])
            covariances = basis @ inside @ basis.T + self.ridge_ * np.eye(len(basis))
        return covariances * np.outer(self.scale_, self.scale_)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable cluster.

        Parameters
        ----------
        X : (n, d) array or DataFrame
            The rows, with no missing value.

        Returns
        -------
        (n,) ndarray
            Labels from 0.
        """
        return self._log_joint(X)[0].argmax(1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's (n_components,) memberships.

        Parameters
        ----------
        X : (n, d) array or DataFrame
            The rows, with no missing value.

        Returns
        -------
        (n, n_components) ndarray
            Each row sums to 1.
        """
        return softmax(self._log_joint(X)[0], 1)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-density.

        Parameters
        ----------
        X : (n, d) array or DataFrame
            The rows, with no missing value.

        Returns
        -------
        (n,) ndarray
            In nats.
        """
        own, shared = self._log_joint(X)
        return logsumexp(own, 1) + shared

    def score(self, X: Any, y: Any = None) -> float:
        """The rows' mean log-density.

        Parameters
        ----------
        X : (n, d) array or DataFrame
            The rows, with no missing value.
        y : None
            Ignored. It is there for scikit-learn's pipelines.

        Returns
        -------
        float
            In nats. Higher is better.
        """
        return float(self.score_samples(X).mean())

    def _log_joint(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        columns = getattr(X, "columns", None)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        check_names(getattr(self, "column_names_", None), columns, "column")
        dtype, origin = self.roots_.dtype, self.means_[0]
        values = {field.name: getattr(self, f"{field.name}_") for field in fields(Mixture)}
        values["means"] = ((self.means_ - origin) / self.scale_).astype(dtype)
        values["scale"] = np.ones(len(origin), dtype)
        with own_settings(dtype):
            own, shared = Mixture(**values).log_joint(((X - origin) / self.scale_).astype(dtype))
            return np.array(own, float), np.array(shared, float) - np.log(self.scale_).sum()
