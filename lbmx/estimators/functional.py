"""The functional latent block model."""

import warnings
from dataclasses import asdict, fields, replace
from typing import Any, Self

import numpy as np

from lbmx.arguments import at_least, one_of
from lbmx.data.curves import BASES, Smoother, as_times, make_basis
from lbmx.data.intake import as_matrix, as_named, name_cell
from lbmx.data.named import NamedMatrix
from lbmx.estimators.base import Covariates
from lbmx.estimators.given import Given
from lbmx.estimators.lbm import LatentBlockModel
from lbmx.families import multivariate_gaussian
from lbmx.results.result import FitResult
from lbmx.results.rows import Rows
from lbmx.results.simulation import Simulation


def _as_curves(X: Any) -> NamedMatrix:
    named = as_named(X)
    if len(named.shape) != 3:
        raise ValueError(
            f"Curves come as an (n, d, T) array, with NaN in the gaps; got shape {named.shape}."
        )
    matrix = as_matrix(named.data)
    if stray := matrix.first(np.isinf):
        raise ValueError(
            f"The curve at {name_cell(named, *stray[:2])} holds {stray[2]}: make that point NaN."
        )
    return replace(named, data=matrix.values)


def _follow_gaps(gaps: np.ndarray, labels: np.ndarray) -> bool:
    """Whether at some time a cluster's share of gaps is far, beyond chance, from the overall one.

    Gaps are filled before the clusters are known, so curves that lack the same part look alike.
    """
    present, marks = ~gaps.all(2, keepdims=True), np.eye(labels.max() + 1)[labels].T
    lacking, curves = marks @ (gaps & present).sum(1), np.maximum(marks @ present.sum(1), 1)
    excess = np.abs(lacking / curves - lacking.sum(0) / curves.sum())
    return bool((excess > 0.25 + 2 / np.sqrt(curves)).any())


class FunctionalBlockModel(LatentBlockModel):
    """Co-cluster a table of curves (Bouveyron et al. 2018).

    Each curve is projected on a basis, and within a block the coefficients are normal. Methods
    take and give curves, but for `transform` and `score_cells`, which are about coefficients.

    Parameters
    ----------
    n_clusters : (K, L), or one value for both
        Each is a whole number, a `range`, or "auto".
    basis : "fourier" or "spline"
        Fourier for curves that span one period, else cubic splines.
    n_basis : int
        The number of basis functions. A curve with fewer observed points is a missing cell.
    covariance, rank
        As in `lbmx.families.multivariate_gaussian`.
    engine : str, engine or list
        "vem", "cem" or "sem-gibbs"; with a "full" or "diagonal" covariance, any.
    init, n_init, max_iter, tol, criterion, search, proportions, concentration
        As in `LatentBlockModel`.
    dtype, verbose, random_state
        As in `LatentBlockModel`.

    Attributes
    ----------
    mean_curves_ : ndarray
        (K, L, T), at `times_`.
    basis_ : ndarray
        (T, n_basis). `params_` and the criteria are those of the coefficients on it.
    row_labels_, column_labels_, n_clusters_
        These and the other attributes are those of `LatentBlockModel`.

    Examples
    --------
    >>> import lbmx, numpy as np
    >>> wave = np.sin(np.linspace(0, 2 * np.pi, 24, endpoint=False))
    >>> means = [[wave, -wave], [0 * wave, wave]]
    >>> drawn = lbmx.extensions.simulate_curves((20, 12), means, gaps=0.2, random_state=0)
    >>> FunctionalBlockModel(2, n_basis=3, random_state=0).fit(drawn.data).mean_curves_.shape
    (2, 2, 24)
    """

    effects, irrelevant_columns, n_factors = None, False, 0

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        basis: str = "fourier",
        n_basis: int = 7,
        covariance: str = "low-rank",
        rank: int = 2,
        engine: Any = "vem",
        init: Any = "auto",
        n_init: Any = "auto",
        max_iter: int | None = None,
        tol: float = 1e-5,
        criterion: str = "auto",
        search: str = "greedy",
        proportions: str = "free",
        concentration: float = 4.0,
        dtype: Any = "float32",
        verbose: int | bool | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.basis, self.n_basis = n_clusters, basis, n_basis
        self.covariance, self.rank, self.engine = covariance, rank, engine
        self.init, self.n_init, self.max_iter, self.tol = init, n_init, max_iter, tol
        self.criterion, self.search, self.proportions = criterion, search, proportions
        self.concentration, self.dtype = concentration, dtype
        self.verbose, self.random_state = verbose, random_state

    def fit(  # type: ignore[override]
        self, X: Any, y: Any = None, *, times: Any = None, known_labels: Any = None
    ) -> Self:
        """Find the clusters, and each block's mean curve and spread.

        Parameters
        ----------
        X : (n, d, T) array, or a `NamedMatrix` of one
            NaN is a gap. Curves observed at different times go on the union of those times.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        times : array, optional
            The T increasing times, as numbers or dates. Evenly spaced by default.
        known_labels : array, or a pair of them for rows and columns, optional
            Labels to hold fixed, with -1 for unknown ones.

        Returns
        -------
        self
            The fitted estimator.
        """
        one_of("basis", self.basis, BASES)
        at_least(1, n_basis=self.n_basis)
        named = _as_curves(X)
        times = as_times(times, named.shape[2])
        smoother = Smoother.learn(make_basis(self.basis, self.n_basis, times), named.data)
        coefficients = smoother.coefficients(named.data)
        if short := (np.isnan(coefficients[..., 0]) & ~np.isnan(named.data).all(2)).sum():
            warnings.warn(
                f"{short} curve(s) have fewer than n_basis={self.n_basis} points, and count as "
                "missing.",
                stacklevel=2,
            )
        self._fit(
            replace(named, data=coefficients), known_labels, {"times": times, **asdict(smoother)}
        )
        gaps = np.isnan(named.data)
        for side, labels in enumerate((self.row_labels_, self.column_labels_)):
            if _follow_gaps(gaps.swapaxes(0, side), labels):
                warnings.warn(
                    f"The {('row', 'column')[side]} clusters differ in where their curves have "
                    "gaps, and may follow the gaps. Ask for fewer clusters, or keep to the times "
                    "that most curves cover.",
                    stacklevel=2,
                )
        return self

    @property
    def family(self) -> Any:
        return multivariate_gaussian(self.n_basis, covariance=self.covariance, rank=self.rank)

    def _given(self, X: Any, known_labels: Any, extras: Any, *_: Any) -> Given:
        return replace(
            super()._given(X, known_labels, (None, None), None, None, None), extras=extras
        )

    @property
    def _smoother(self) -> Smoother:
        return Smoother(**{each.name: self._fitted.extras[each.name] for each in fields(Smoother)})

    def _adopt(self, fitted: FitResult) -> None:
        super()._adopt(fitted)
        self.times_, self.basis_ = fitted.extras["times"], self._smoother.basis
        self.mean_curves_ = self.params_["mean"] @ self.basis_.T

    def _rows(self, X: Any, covariates: Covariates, *known: Any, **options: bool) -> Rows:
        smoother, named = self._smoother, _as_curves(X)
        named = replace(named, data=smoother.coefficients(named.data))
        return super()._rows(named, covariates, *known, **options)

    def predict_cells(self, rows: Any, columns: Any, **options: Any) -> np.ndarray:
        """The expected curve of each cell `(rows[i], columns[i])`.

        Parameters
        ----------
        rows, columns : arrays of one length
            The cells' rows and columns among the fitted ones, by position or by name.
        **options
            As in the same method of `LatentBlockModel`.

        Returns
        -------
        (cells, T) ndarray
            A curve for each cell, at `times_`.
        """
        coefficients = super().predict_cells(rows, columns, **options)
        return np.inner(coefficients, self.basis_) if coefficients.size else coefficients

    def score_cells(self, rows: Any, columns: Any, values: Any, **options: Any) -> np.ndarray:
        """The log-density of each held-out curve's coefficients.

        Parameters
        ----------
        rows, columns : arrays of one length
            The cells' rows and columns among the fitted ones, by position or by name.
        values : (cells, T) array
            The curve of each cell.
        **options
            As in the same method of `LatentBlockModel`.

        Returns
        -------
        ndarray
            A log-likelihood for each cell, in nats.
        """
        coefficients = self._smoother.coefficients(np.asarray(values, float))
        return super().score_cells(rows, columns, coefficients, **options)

    def impute(self, X: Any, **options: Any) -> np.ndarray:
        """A copy of X with gaps bridged, and its block's mean in place of a missing curve.

        Parameters
        ----------
        X : (n, d, T) array
            Curves at the fitted times, with NaN in the gaps.
        **options
            As in the same method of `LatentBlockModel`.

        Returns
        -------
        (n, d, T) ndarray
            The completed curves. Observed points are unchanged.
        """
        smooth, curves = super().impute(X, **options) @ self.basis_.T, _as_curves(X).data
        return np.where(np.isnan(curves), smooth, curves)

    def sample(self, shape: Any = None, **options: Any) -> Simulation:
        """Draw smooth curves from the fitted model.

        Parameters
        ----------
        shape : (n, d), or n for a graph, optional
            The size of the data to draw. By default, that of the fit.
        **options
            As in the same method of `LatentBlockModel`.

        Returns
        -------
        Simulation
            The `data`, with the labels and the parameters that they were drawn from.
        """
        drawn = super().sample(shape, **options)
        return replace(drawn, data=drawn.data @ self.basis_.T)
