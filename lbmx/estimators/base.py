"""What the two estimators share."""

import copy
import pkgutil
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from sklearn.base import ClusterMixin
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from lbmx.data.alignment import labels_by_name
from lbmx.data.arrays import one_host_thread, own_settings
from lbmx.data.hosts import exchange, spans_processes
from lbmx.estimators import levels, prediction, settings, tables
from lbmx.estimators.doubts import check_memory, doubts
from lbmx.estimators.explanation import explain
from lbmx.estimators.fitted import Fitted
from lbmx.estimators.preparation import Prepared, prepare, prepare_rows
from lbmx.estimators.recommending import recommend
from lbmx.estimators.simulation import Simulation, replicate
from lbmx.estimators.warnings import cautions
from lbmx.progress import progress
from lbmx.saving import SavedEstimator
from lbmx.search import fitting
from lbmx.search.criteria import NAMES
from lbmx.search.task import Task

Covariates = Mapping[str, Any] | None


class BlockModel(ClusterMixin, SavedEstimator, ABC):
    _graph: ClassVar[bool]
    _fitted: Fitted

    n_clusters: Any
    n_clusters_: Any
    init: Any
    criterion: str
    max_time: float | None = None
    dtype: Any
    verbose: Any
    mesh: Any
    random_state: Any
    feature_names_in_: np.ndarray

    @abstractmethod
    def _by_side(self, prepared: Prepared, known_labels: Any) -> tuple[list, Any, list]:
        """`n_clusters`, `init` and `known_labels`, with an entry for each side."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _html_repr(self) -> str:
        """What a notebook shows: the fit, above scikit-learn's diagram."""
        notebook = pkgutil.resolve_name("lbmx.reporting.notebook")  # a layer above this one
        return (notebook(self) if hasattr(self, "_fitted") else "") + estimator_html_repr(self)

    def _precision(self) -> Any:
        return own_settings(self.dtype)

    def _set_up(
        self, X: Any, covariates: Covariates, known_labels: Any
    ) -> tuple[Prepared, Task, fitting.Plan]:
        prepared = prepare(self, X, covariates, self._graph)
        asked, init, known = self._by_side(prepared, known_labels)
        sets = [part.columns for part in prepared.parts]
        init = labels_by_name(init, prepared.named, sets, "init")
        known = labels_by_name(known, prepared.named, sets, "known_labels")
        lengths, items = [prepared.shape[0]], ["nodes" if self._graph else "rows (n_samples)"]
        for part, matrix in (
            [] if self._graph else zip(prepared.parts, prepared.matrices, strict=True)
        ):
            lengths.append(matrix.shape[1])
            items.append(
                "columns " + ("(n_features)" if part.name is None else f"in the set {part.name!r}")
            )
        known = [
            labels
            if labels is None
            else settings.as_labels(labels, length, name, "known_labels", -1)
            for labels, length, name in zip(known, lengths, items, strict=True)
        ]
        plan = settings.make_plan(self, asked, init, known, lengths, items)
        check_memory(prepared, [min(sizes) for sizes in plan.allowed], self.dtype)
        families = [part.family for part in prepared.parts]
        for family in families:
            if family.closed_forms and not family.conjugate:
                settings.check_engines(self, repr(family), ("vem", "cem", "sem-gibbs"))
        if self.criterion == "icl_exact" and not all(family.conjugate for family in families):
            raise ValueError(
                "Exact ICL needs a conjugate built-in family: use criterion='icl_bic'."
            )
        return prepared, prepared.task(self, self._graph, known), prepared.advise(plan)

    def _clock(self) -> Callable[[], bool]:
        """Whether `max_time` has passed. Over several processes, the first one's clock decides."""
        if self.max_time is None:
            return lambda: False
        end, several = time.monotonic() + self.max_time, spans_processes(self.mesh)

        def late() -> bool:
            past = np.array([time.monotonic() > end])
            return bool((exchange(past)[0] if several else past)[0])

        return late

    def fit(
        self, X: Any, y: Any = None, *, covariates: Covariates = None, known_labels: Any = None
    ) -> Self:
        """Find the clusters and the blocks' parameters.

        Ctrl-C during a search leaves the best model so far in the attributes, with a warning.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame, AnnData, networkx graph, or what `lbmx.read` gives
            NaN is a missing cell.
        y : ignored
        covariates : dict, optional
            The family's arguments: arrays shaped (n, 1), (1, d) or (n, d), with any trailing axes.
        known_labels : array, or a pair of them for rows and columns, optional
            Labels to hold fixed, with -1 for unknown ones. Their numbering is kept.
        """
        settings.check_settings(self)
        rng = settings.as_generator(self.random_state)
        if self.random_state is None and spans_processes(self.mesh):
            rng = np.random.default_rng(exchange(rng.integers(2**63, size=1))[0])
        with self._precision(), one_host_thread(), progress(self.verbose) as report:
            late = self._clock()

            def tick(text: str) -> bool:
                report(text, 0, None)
                return late()

            prepared, task, plan = self._set_up(X, covariates, known_labels)
            if plan.criterion == "held_out" and max(map(len, plan.allowed)) > 1:
                known = list(task.problem.known)
                make_task = partial(Prepared.task, model=self, graph=self._graph, known=known)
                outcome = levels.by_held_out(prepared, task, plan, make_task, rng, tick)
            else:
                outcome = fitting.fit(task, plan, rng, tick)
        named = prepared.named
        self._adopt(
            Fitted(
                prepared.parts,
                prepared.shape,
                named.row_names,
                named.column_names,
                self._graph,
                prepared.symmetric,
                outcome,
                explanation=explain(prepared.parts, prepared.models, outcome),
            )
        )
        for caution in (
            *cautions(self._fitted, prepared),
            *map(UserWarning, doubts(self, prepared)),
        ):
            warnings.warn(caution, stacklevel=2)
        if outcome.interrupted:
            raise KeyboardInterrupt
        return self

    def _adopt(self, fitted: Fitted) -> None:
        """Set every fitted attribute."""
        solution, parts = fitted.solution, fitted.parts
        self._fitted = fitted
        self.family_ = fitted.keyed(part.family for part in parts)
        self.params_ = fitted.keyed(map(fitted.reported, range(len(parts))))
        self.effects_ = fitted.keyed(map(fitted.effects, parts))
        outcome, self.explanation_ = fitted.outcome, fitted.explanation
        # A file of format 1 does not say which criterion chose, but its settings do.
        self.criterion_ = outcome.criterion or (self.criterion if outcome.visited else None)
        self.dispersion_ = float("nan") if outcome.chosen else outcome.dispersion
        self.levels_ = tables.levels(fitted)
        self.degree_corrected_ = any(part.encoding.sizes is not None for part in parts)
        self.criteria_ = {name: x for name, x in solution.criteria.items() if name != "elbo"}
        self.elbo_, self.icl_ = solution.criteria["elbo"], solution.criteria["icl"]
        self.history_, self.n_iter_ = solution.history, len(solution.history)
        self.converged_ = solution.converged
        self.draws_ = tables.named_draws(fitted)
        self.search_, self.starts_ = tables.search(fitted), tables.starts(fitted)
        self.labels_ = solution.partition.labels[0]
        self.n_features_in_ = fitted.shape[1]
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if fitted.column_names is not None and all(isinstance(x, str) for x in fitted.column_names):
            self.feature_names_in_ = fitted.column_names.astype(object)

    def _side(self, side: int) -> tuple[np.ndarray, ...]:
        """Labels, memberships, proportions, and the order that shows the blocks."""
        memberships = self._fitted.solution.memberships[side]
        labels = self._fitted.solution.partition.labels[side]
        return (
            labels,
            memberships,
            self._fitted.solution.weights[side],
            np.argsort(labels, kind="stable"),
        )

    def _rows(self, X: Any, covariates: Covariates, **options: bool) -> Prepared:
        check_is_fitted(self)
        return prepare_rows(self, X, covariates, **options)

    def _scores(self, rows: Prepared, fitted: Fitted | None = None) -> tuple[np.ndarray, float]:
        fitted = fitted or self._fitted
        with self._precision():
            scores, constant = prediction.row_scores(fitted, rows)
        return scores + np.log(fitted.solution.weights[0]), constant

    def predict_proba(self, X: Any, *, covariates: Covariates = None) -> np.ndarray:
        """The memberships of new rows; in a graph, of new nodes from their links to the old."""
        return softmax(self._scores(self._rows(X, covariates))[0], 1)

    def predict(self, X: Any, *, covariates: Covariates = None) -> np.ndarray:
        """The most probable cluster of each new row."""
        return self.predict_proba(X, covariates=covariates).argmax(1)

    def score(self, X: Any, y: Any = None, *, covariates: Covariates = None) -> float:
        """The mean, over new rows, of the lower bound on a row's log-likelihood."""
        scores, constant = self._scores(self._rows(X, covariates))
        return float((logsumexp(scores, 1).sum() + constant) / len(scores))

    def predict_cells(
        self, rows: Any, columns: Any, *, covariates: Covariates = None
    ) -> np.ndarray:
        """The expected value of the cells `(rows[i], columns[i])`, given by position or by name.

        Levels that are not ordered numbers have no mean, and give the most probable one.
        """
        check_is_fitted(self)
        return prediction.predict_cells(self._fitted, rows, columns, covariates)

    def score_cells(
        self, rows: Any, columns: Any, values: Any, *, covariates: Covariates = None
    ) -> np.ndarray:
        """The log-likelihood of each held-out value, under a mixture over the memberships."""
        check_is_fitted(self)
        return prediction.score_cells(self._fitted, rows, columns, values, covariates)

    def impute(self, X: Any, *, covariates: Covariates = None) -> Any:
        """A copy of X, or of the fitted graph, with the expected value in each missing cell."""
        rows = self._rows(X, covariates, whole=self._graph)

        def memberships(fitted: Fitted) -> np.ndarray:
            if self._graph:
                return fitted.solution.memberships[0]
            return softmax(self._scores(rows, fitted)[0], 1)

        return prediction.impute(self._fitted, rows, memberships)

    def recommend(
        self, rows: Any = None, n: int = 10, exclude: Any = None, *, covariates: Covariates = None
    ) -> pd.DataFrame:
        """Each row's columns of highest expected value; in a graph, each node's likeliest links.

        Parameters
        ----------
        rows : positions or names, optional
            Rows of the fit. By default, all of them.
        n : int
            The most columns for each row.
        exclude : matrix or graph, optional
            Shaped as the fitted data, and as a rule those data. Its ratings, and its counts or
            links other than 0, are not recommended.
        covariates : dict, optional
            As in `fit`.

        Returns
        -------
        DataFrame
            A line for each recommendation: `row`, `rank` from 1, `column`, and `score`, which is
            the cell's expected value.

        Examples
        --------
        >>> import lbmx, networkx as nx
        >>> graph = nx.caveman_graph(3, 6)
        >>> graph.remove_edge(0, 1)
        >>> model = lbmx.StochasticBlockModel(random_state=0).fit(graph)
        >>> model.recommend([0], n=1, exclude=graph)["column"].tolist()
        [1]
        """
        check_is_fitted(self)
        taken = None
        if exclude is not None:
            taken = self._rows(exclude, None, whole=True, values_only=True).matrices[0]
        return recommend(self._fitted, rows, n, taken, covariates)

    def sample(
        self, shape: Any = None, *, covariates: Covariates = None, random_state: Any = None
    ) -> Simulation:
        """Draw data from the fitted model, as `lbmx.simulate` does.

        By default, for the fitted rows and columns. With a `shape`, for others picked among them.
        """
        check_is_fitted(self)
        return replicate(self._fitted, shape, covariates, settings.as_generator(random_state))

    def row_table(self) -> pd.DataFrame:
        """Each row's name, cluster, and probability of being in it, in input order."""
        check_is_fitted(self)
        return tables.items(self._fitted, 0)

    def column_table(self) -> pd.DataFrame:
        """The same for the columns; in a mixed table, with their `set`."""
        check_is_fitted(self)
        return tables.items(self._fitted, 1)

    def summary(self, level: float = 0.95, *, weights: bool = False) -> pd.DataFrame:
        """A line for each parameter of each block; with `weights`, for each proportion too.

        `sgd-gibbs` adds standard errors and confidence intervals at `level`, the Bayesian engines
        posterior deviations and credible intervals, and samplers R-hat and effective sample size.
        """
        check_is_fitted(self)
        return tables.summary(self._fitted, level, weights)

    def select(self, n_clusters: Any) -> Self:
        """The model that the search visited at this size, with no refit. See `search_`."""
        check_is_fitted(self)
        fitted, wanted = self._fitted, self._wanted(n_clusters)
        visited = levels.visited(fitted)
        if wanted in visited:
            return self._at(visited[wanted])
        if self.criterion_ not in (*NAMES, None):  # that search visited the hierarchy
            return self.cut(
                (n_clusters,) * 2 if np.isscalar(n_clusters) and not self._graph else n_clusters
            )
        raise ValueError(f"No model of size {n_clusters} was visited; there are {list(visited)}.")

    def cut(self, n_clusters: Any) -> Self:
        """The model at another level of its hierarchy, with no refit and no need of the data.

        Levels are nested. At the chosen size this is the fitted model. At any other, each item is
        wholly in one cluster, and the parameters are the most likely ones for those labels.

        Parameters
        ----------
        n_clusters : int or (K, L)
            One number is the rows', and the columns' is then that of its line in `levels_`. Each
            can be at most the finest level's.

        Returns
        -------
        A fitted copy of the estimator, which can be cut again.

        Examples
        --------
        >>> import lbmx, networkx as nx
        >>> model = lbmx.StochasticBlockModel(random_state=0).fit(nx.caveman_graph(3, 6))
        >>> model.n_clusters_, np.bincount(model.cut(2).labels_).tolist()
        (3, [12, 6])
        """
        check_is_fitted(self)
        sizes = self._wanted(n_clusters)
        if not all(isinstance(size, Integral) and not isinstance(size, bool) for size in sizes):
            raise ValueError(f"`cut` takes whole numbers of clusters; got {n_clusters!r}.")
        if isinstance(n_clusters, Integral):
            sizes = levels.level_sizes(self._fitted, int(n_clusters))
        solution = levels.solution_at(self._fitted, tuple(map(int, sizes)))
        if np.isnan(solution.criteria["icl"]):
            warnings.warn(
                "This size is not a line of `levels_`, and the family has no closed forms. So the "
                "parameters are averages of the finer blocks', and there are no criteria: refit "
                "from these labels, with `init`, for exact ones.",
                stacklevel=2,
            )
        return self._at(solution)

    def _wanted(self, n_clusters: Any) -> tuple:
        return tuple(self._sizes_by_side(n_clusters, [part.name for part in self._fitted.parts]))

    def _at(self, solution: Any) -> Self:
        other = copy.copy(self)
        other._adopt(levels.moved(self._fitted, solution))
        return other

    @abstractmethod
    def _sizes_by_side(self, n_clusters: Any, sets: list) -> list: ...
