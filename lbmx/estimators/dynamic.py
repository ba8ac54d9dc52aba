"""The dynamic zero-inflated latent block model."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from lbmx.arguments import at_least
from lbmx.data.alignment import check_names
from lbmx.data.curves import as_times, unit_times
from lbmx.data.slices import Slices, as_slices
from lbmx.estimators.given import Given
from lbmx.estimators.searched import Tick
from lbmx.estimators.three_way import ThreeWayModel, rough
from lbmx.families.closed_forms import Units
from lbmx.model.cells.inflated import InflatedCells, stand_ins
from lbmx.model.encoding import Encoded, Encoding
from lbmx.model.proportions import Proportions
from lbmx.model.solvers.updates import item_scores
from lbmx.results.result import FitResult
from lbmx.selection import fitting
from lbmx.selection.periods import Periods
from lbmx.selection.spec import ModelSpec
from lbmx.selection.task import Task, Term, make_task


def _term(data: Slices, times: np.ndarray) -> Term:
    if not data.layers[1].nnz:
        raise ValueError("Every count is 0 or missing.")
    cells: Any = InflatedCells.of(data, unit_times(times))
    encoded = Encoded(cells, Encoding(cells.family, Units()), data.constant, data.observed)
    return Term(encoded, (0, 1), False, stand_ins(data))


class DynamicBlockModel(ThreeWayModel):
    """Co-cluster sparse counts over time, with rows and columns free to change cluster.

    A count is 0 with a chance that varies in time, and else Poisson with its block's constant rate.
    That chance and the clusters' proportions follow differential equations whose right-hand sides
    are small neural networks (Marchello, Corneli and Bouveyron 2023).

    Parameters
    ----------
    n_clusters : (K, L), or one value for both
        Each is a whole number, a `range`, or "auto". ICL chooses.
    engine : str, engine or list
        As in `LatentBlockModel`. The networks go with "vem" and "cem". Any other engine leaves the
        sparsity and the proportions free at each time.
    width : int
        The units in each of a network's two hidden layers.
    concentration : float
        That of the Dirichlet prior on each time's proportions, for ICL.
    max_iter : int
        The most iterations of the final run, each of which trains the networks further. At this
        default, a sampler keeps its own schedule.
    tol : float
        That run stops once its bound rises by less than this many nats per label.
    verbose, random_state
        As in `LatentBlockModel`.

    Attributes
    ----------
    row_labels_, row_order_ : (n, T) ndarray
        Clusters keep their numbers over time. Likewise for columns, here and below.
    row_proba_ : (n, T, K) ndarray
        Each row's probability of each cluster at each time.
    row_weights_ : (T, K) ndarray
        The curves of the proportions, at `times_`.
    params_ : dict
        `rate`, (K, L), and the curve of the `sparsity`, (T,).
    n_clusters_, elbo_, icl_, criteria_, history_, n_iter_, converged_, search_, levels_, draws_
        As in `LatentBlockModel`.

    Examples
    --------
    >>> import lbmx
    >>> drawn = lbmx.extensions.simulate_dynamic((30, 20, 6), [[1, 6], [12, 2]], random_state=0)
    >>> DynamicBlockModel(2, random_state=0).fit(drawn.data).row_labels_.shape
    (30, 6)
    """

    _usual_iterations = 100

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
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        times : array, optional
            The T increasing times, as numbers or dates. Evenly spaced by default.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, times)

    def _given(self, X: Any, times: Any) -> Given:
        at_least(1, width=self.width)
        data = as_slices(X)
        (n, d, count), times = data.shape, as_times(times, data.shape[2])
        return self._given_cells(
            data, "periods", {"times": times}, lambda k, l: count * ((n + d) * (k + l) + 3 * k * l)
        )

    def _search(
        self, given: Given, spec: ModelSpec, rng: np.random.Generator, tick: Tick
    ) -> tuple[fitting.Outcome, dict]:
        """The search leaves the curves free at each time. The networks come in the final run."""
        term, plain = (
            _term(given.data, given.extras["times"]),
            Proportions(float(self.concentration)),
        )
        task = make_task([term], plain, [replace(plain, periods=given.data.shape[2])] * 2)
        task = replace(task, guide=Periods(given.data, list(term.proposals)))
        found = fitting.fit(task, rough(spec), rng, tick)
        if (last := spec.chain[-1]).name in ("vem", "cem"):
            from lbmx.engines.smoothing import Smoothing  # it imports flax

            final = Smoothing(width=self.width, hard=last.name == "cem", max_iter=last.max_iter)
            spec = replace(spec, chain=[*spec.chain, final])
        start = task.guide.aligned(found.solution.partition)
        outcome = fitting.refit(task, spec, found, rng, tick, found.visited, start)
        return outcome, {
            "visited": {x.sizes: x.criteria["icl"] for x in (*outcome.visited, outcome.solution)}
        }

    def _params(self, params: tuple[dict, ...]) -> dict[str, np.ndarray]:
        sparsity = params[0]["sparsity"][..., 0, 0, :, 0]
        return {"rate": params[0]["rate"].astype(float), "sparsity": sparsity.astype(float)}

    def _adopt(self, fitted: FitResult) -> None:
        super()._adopt(fitted)
        self.times_ = fitted.extras["times"]

    def _slices(self, X: Any, sides: tuple[int, ...]) -> Slices:
        """Counts that have the fit's times, and its items on these sides."""
        check_is_fitted(self)
        data, shape = as_slices(X), (*self._fitted.shape, len(self.times_))
        for axis in (*sides, 2):
            noun = ("row", "column", "time")[axis]
            if data.shape[axis] != shape[axis]:
                raise ValueError(f"The fit had {shape[axis]} {noun}s; got {data.shape[axis]}.")
            if axis < 2 and not np.array_equal(data.names[axis], range(shape[axis])):
                check_names(self._fitted.names(axis), data.names[axis], noun)
        return data

    def _task(self, X: Any, covariates: Any) -> Task:
        term = _term(self._slices(X, (0, 1)), self.times_)
        return make_task([term], Proportions(self.concentration))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The memberships of new rows at each time.

        Parameters
        ----------
        X : (new rows, d, T) array, or a list of T matrices
            Counts on the fitted columns, at the fitted times.

        Returns
        -------
        (new rows, T, K) ndarray
            The probability of each cluster at each time.
        """
        data, solution = self._slices(X, (1,)), self._fitted.solution
        with self._precision():
            cells = InflatedCells.of(data, unit_times(self.times_))
            scores = item_scores(cells, 0, solution.memberships[1], solution.params[0])
        scores = np.asarray(scores, float).reshape(data.shape[2], data.shape[0], -1)
        return softmax(scores.swapaxes(0, 1) + np.log(self.row_weights_ + 1e-300), 2)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable cluster of each new row at each time.

        Parameters
        ----------
        X
            As in `predict_proba`.

        Returns
        -------
        (new rows, T) ndarray
            Each row's cluster at each time, from 0.
        """
        return self.predict_proba(X).argmax(2)
