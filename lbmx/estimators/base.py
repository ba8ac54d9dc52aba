"""What the two estimators share."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from lbmx.data.alignment import labels_by_name
from lbmx.data.arrays import one_host_thread, own_settings
from lbmx.data.hosts import exchange, spans_processes
from lbmx.estimators import prediction, settings, tables
from lbmx.estimators.cautions import cautions
from lbmx.estimators.doubts import check_memory, doubts
from lbmx.estimators.fitted import Fitted
from lbmx.estimators.preparation import Prepared, prepare, prepare_rows
from lbmx.inference import fitting
from lbmx.inference.task import Task
from lbmx.progress import progress
from lbmx.simulation import Simulation, replicate

Covariates = Mapping[str, Any] | None


class BlockModel(ClusterMixin, BaseEstimator, ABC):
    _graph: ClassVar[bool]
    _fitted: Fitted

    n_clusters: Any
    n_clusters_: Any
    init: Any
    criterion: str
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
        from lbmx.files.report import notebook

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
            if family.forms and not family.conjugate:
                settings.check_engines(self, repr(family), ("vem", "cem", "sem-gibbs"))
        if self.criterion == "icl_exact" and not all(family.conjugate for family in families):
            raise ValueError(
                "Exact ICL needs a conjugate built-in family: use criterion='icl_bic'."
            )
        return prepared, prepared.task(self, self._graph, known), plan

    def fit(
        self, X: Any, y: Any = None, *, covariates: Covariates = None, known_labels: Any = None
    ) -> Self:
        """Find the clusters and the blocks' parameters.

        Ctrl-C during a search leaves the best model so far in the attributes.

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
            prepared, task, plan = self._set_up(X, covariates, known_labels)
            outcome = fitting.fit(task, plan, rng, lambda text: report(text, 0, None))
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
            )
        )
        for caution in (
            *cautions(self._fitted, prepared.matrices),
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
        self.params_ = fitted.keyed(
            part.family.by_scope(x) for part, x in zip(parts, fitted.params, strict=True)
        )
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

    def _scores(self, rows: Prepared) -> tuple[np.ndarray, float]:
        with self._precision():
            scores, constant = prediction.row_scores(self._fitted, rows)
        return scores + np.log(self._fitted.solution.weights[0]), constant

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
        memberships = (
            self._fitted.solution.memberships[0]
            if self._graph
            else softmax(self._scores(rows)[0], 1)
        )
        return prediction.impute(self._fitted, rows, memberships)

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

    def save(self, path: str | Path) -> None:
        """Write the whole fitted model to one file, which `lbmx.load` opens."""
        from lbmx.files.saved import save

        save(self, path)

    def select(self, n_clusters: Any) -> Self:
        """The model that the search visited at this size, with no refit. See `search_`."""
        check_is_fitted(self)
        fitted = self._fitted
        wanted = tuple(self._sizes_by_side(n_clusters, [part.name for part in fitted.parts]))
        visited = {each.sizes: each for each in fitted.outcome.visited or [fitted.solution]}
        if wanted not in visited:
            raise ValueError(
                f"No model of size {n_clusters} was visited; there are {list(visited)}."
            )
        other = copy.copy(self)
        other._adopt(
            replace(fitted, outcome=replace(fitted.outcome, solution=visited[wanted], asked=wanted))
        )
        return other

    @abstractmethod
    def _sizes_by_side(self, n_clusters: Any, sets: list) -> list: ...
