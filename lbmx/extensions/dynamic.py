"""The dynamic zero-inflated latent block model."""

from functools import partial
from typing import Any, Self

import numpy as np

from lbmx.extensions.base import Learnt, SearchedModel
from lbmx.extensions.basis import as_times, unit_times
from lbmx.extensions.dynamic_fitter import DynamicFitter
from lbmx.extensions.slices import as_slices
from lbmx.inference.engines.base import at_least


class DynamicBlockModel(SearchedModel):
    """Co-cluster sparse counts over time, with rows and columns free to change cluster.

    A count is 0 with a chance that varies in time, and else Poisson with its block's constant rate.
    That chance and the clusters' proportions follow differential equations whose right-hand sides
    are small neural networks (Marchello, Corneli and Bouveyron 2023).

    Parameters
    ----------
    n_clusters : (K, L), or one value for both
        Each is a whole number, a `range`, or "auto". ICL chooses.
    engine : "vem" or "cem"
    width : int
        The units in each of a network's two hidden layers.
    concentration : float
        That of the Dirichlet prior on each time's proportions, for ICL.
    max_iter : int
        The most iterations of the final run, each of which trains the networks further.
    tol : float
        That run stops once its bound rises by less than this many nats per label.
    verbose : bool, optional
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    row_labels_, row_order_ : (n, T) ndarray
        Clusters keep their numbers over time. Likewise for columns, here and below.
    row_proba_ : (n, T, K) ndarray
    row_weights_ : (T, K) ndarray
        The curves of the proportions, at `times_`.
    params_ : dict
        `rate`, (K, L), and the curve of the `sparsity`, (T,).
    n_clusters_, elbo_, icl_, history_, n_iter_, converged_, search_

    Examples
    --------
    >>> import lbmx
    >>> drawn = lbmx.extensions.simulate_dynamic((30, 20, 6), [[1, 6], [12, 2]], random_state=0)
    >>> DynamicBlockModel(2, random_state=0).fit(drawn.data).row_labels_.shape
    (30, 6)
    """

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        engine: Any = "vem",
        width: int = 16,
        concentration: float = 1.0,
        max_iter: int = 100,
        tol: float = 1e-4,
        verbose: int | bool | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.engine, self.width = n_clusters, engine, width
        self.concentration, self.max_iter, self.tol = concentration, max_iter, tol
        self.verbose, self.random_state = verbose, random_state

    def fit(self, X: Any, y: Any = None, *, times: Any = None) -> Self:
        """Find the labels at each time, the rates, and the curves.

        Parameters
        ----------
        X : (n, d, T) array, or a list of T arrays, sparse matrices or DataFrames
            Counts. NaN is a missing one.
        y : ignored
        times : array, optional
            The T increasing times, as numbers or dates. Evenly spaced by default.
        """
        settings = self._checked()
        at_least(1, width=self.width)
        data = as_slices(X)
        times, allowed = as_times(times, data.shape[2]), self._allowed(data.shape)
        fitter = DynamicFitter(*settings, data)
        finish = partial(
            fitter.finish,
            times=unit_times(times),
            width=self.width,
            steps=self.max_iter,
            tol=self.tol,
        )
        self._search(fitter, allowed, finish, data.names, times)
        return self

    def _numbers(self, fitter: DynamicFitter, sizes: list[int]) -> float:
        n, d, times = fitter.data.shape
        return times * ((n + d) * sum(sizes) + 3 * sizes[0] * sizes[1])

    def _adopt(self, fitted: Learnt) -> None:
        super()._adopt(fitted)
        self.params_, self.times_ = fitted.fit.params, fitted.third_axis

    def _items(self, side: int) -> dict[str, np.ndarray]:
        names = self._fitted.names[side]
        return {"name": names.repeat(len(self.times_)), "time": np.tile(self.times_, len(names))}
