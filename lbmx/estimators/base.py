"""What the models of one matrix or one graph share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from lbmx.arguments import as_generator
from lbmx.estimators.given import Given
from lbmx.estimators.label_sets import LabelSet
from lbmx.estimators.reading import read_table
from lbmx.estimators.searched import SearchedModel
from lbmx.estimators.settings import Settings, sizes_by_side
from lbmx.results import parameters, placing, prediction, tables, together
from lbmx.results.recommending import recommend
from lbmx.results.result import FitResult, Table
from lbmx.results.simulation import Simulation, replicate

Covariates = Mapping[str, Any] | None


class OneTableModel(SearchedModel):
    """Its items are the rows and the columns of one table, whose cells may have a third axis."""

    def _table(self, axis: int) -> pd.DataFrame:
        return tables.items(self._fitted, axis)

    def row_table(self) -> pd.DataFrame:
        """Each row's name, cluster, and probability of being in it, in input order.

        Returns
        -------
        DataFrame
            A line for each item, with the columns `name`, `cluster` and `probability`. Over time,
            a line for each item at each `time`, and whether it was `present`, unless all were.
        """
        return self._table(0)

    def column_table(self) -> pd.DataFrame:
        """The same for the columns; in a mixed table, with their `set`.

        Returns
        -------
        DataFrame
            As `row_table`.
        """
        return self._table(1)

    def co_assignment(self, rows: Any = None) -> np.ndarray:
        """The chance that two rows share a cluster, over a sampler's draws.

        It does not depend on how clusters are numbered, nor on how many there are in a draw.

        Parameters
        ----------
        rows : positions or names, optional
            Rows, or nodes, of the fit. By default, all of them.

        Returns
        -------
        (rows, rows) ndarray; over time, (rows, rows, T)
            A probability for each pair, in the order of `rows`; NaN at a time when either has no
            label.

        Examples
        --------
        >>> import lbmx, networkx as nx
        >>> model = lbmx.StochasticBlockModel(3, engine="gibbs", random_state=0)
        >>> model.fit(nx.caveman_graph(3, 6)).co_assignment([0, 1, 6])[0].round().tolist()
        [1.0, 1.0, 0.0]
        """
        return together.co_assignment(self._fitted, rows)


class BlockModel(ClusterMixin, Settings, OneTableModel):
    _graph: ClassVar[bool]

    feature_names_in_: np.ndarray

    @abstractmethod
    def _label_sets(self, table: Table, known_labels: Any, *features: Any) -> list[LabelSet]: ...

    def _wanted(self, n_clusters: Any) -> tuple:
        sets = [part.name for part in self._fitted.parts]
        return (n_clusters,) if self._graph else sizes_by_side(n_clusters, sets)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _given(self, X: Any, known_labels: Any, features: tuple, *beside: Any) -> Given:
        """`beside` are the covariates, the batches and the offset."""
        reading = read_table(self, X, self._graph, *beside)
        extras = {"batch_column": beside[1]} if isinstance(beside[1], str) else {}
        sets = self._label_sets(reading.table, known_labels, *features)
        return Given((reading,), tuple(sets), extras=extras)

    def _adopt(self, fitted: FitResult) -> None:
        super()._adopt(fitted)
        solution = fitted.solution
        self.params_, self.family_, self.effects_ = parameters.described(fitted)
        self.spreads_ = fitted.keyed(map(parameters.spreads, fitted.parts))
        self.degree_corrected_ = any(part.encoding.sizes is not None for part in fitted.parts)
        gaps = ({"probability": each.share, "slope": each.slope} for each in fitted.selections)
        self.observed_ = fitted.keyed(gaps) if fitted.mask else None
        self.labels_ = solution.partition.labels[0]
        self.n_features_in_ = fitted.shape[1]
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if fitted.column_names is not None and all(isinstance(x, str) for x in fitted.column_names):
            self.feature_names_in_ = fitted.column_names.astype(object)

    def _placed(self, X: Any, features: Any, *beside: Any) -> tuple[Any, np.ndarray]:
        """New rows, if they have cells; and their scores, with the prior."""
        if X is None and features is not None:
            return None, placing.log_prior(self._fitted, 0, features, None, None)
        rows = self._rows(X, *beside)
        scores, names = placing.cell_scores(self._fitted, rows), rows.named.row_names
        return rows, scores + placing.log_prior(self._fitted, 0, features, names, len(scores))

    def score(
        self,
        X: Any,
        y: Any = None,
        *,
        covariates: Covariates = None,
        batch: Any = None,
        offset: Any = None,
    ) -> float:
        """The mean, over new rows, of the lower bound on a row's log-likelihood.

        Parameters
        ----------
        X : matrix
            New rows, with the columns of the fit in their order. In a graph, the links from new
            nodes to the fitted ones.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        covariates : dict, optional
            The family's covariates, for the rows or cells given here.
        batch, offset : optional
            Those of the rows given here, if the fit had any.

        Returns
        -------
        float
            In nats. Higher is better.
        """
        rows = self._rows(X, covariates, batch, offset)
        scores, constant, _ = placing.place(self._fitted, rows)
        scores = scores + np.log(self._fitted.solution.weights[0])
        return float((logsumexp(scores, 1).sum() + constant) / len(scores))

    def predict_cells(
        self, rows: Any, columns: Any, *, covariates: Covariates = None
    ) -> np.ndarray:
        """The expected value of the cells `(rows[i], columns[i])`, given by position or by name.

        Levels that are not ordered numbers have no mean, and give the most probable one.

        Parameters
        ----------
        rows, columns : arrays of one length
            The cells' rows and columns among the fitted ones, by position or by name.
        covariates : dict, optional
            The family's covariates, for the rows or cells given here.

        Returns
        -------
        ndarray
            A value for each cell.
        """
        return prediction.predict_cells(self._fitted, rows, columns, covariates)

    def score_cells(
        self, rows: Any, columns: Any, values: Any, *, covariates: Covariates = None
    ) -> np.ndarray:
        """The log-likelihood of each held-out value, under a mixture over the memberships.

        Parameters
        ----------
        rows, columns : arrays of one length
            The cells' rows and columns among the fitted ones, by position or by name.
        values : array
            The value of each cell.
        covariates : dict, optional
            The family's covariates, for the rows or cells given here.

        Returns
        -------
        ndarray
            A log-likelihood for each cell, in nats.
        """
        return prediction.score_cells(self._fitted, rows, columns, values, covariates)

    def impute(
        self, X: Any, *, covariates: Covariates = None, batch: Any = None, offset: Any = None
    ) -> Any:
        """A copy of X, or of the fitted graph, with the expected value in each missing cell.

        Parameters
        ----------
        X : matrix or graph
            Any rows with the columns of the fit, or the fitted graph.
        covariates : dict, optional
            The family's covariates, for the rows or cells given here.
        batch, offset : optional
            Those of the rows given here, if the fit had any.

        Returns
        -------
        array or DataFrame
            The completed data. Observed cells are unchanged.
        """
        rows = self._rows(X, covariates, batch, offset, whole=self._graph)
        return prediction.impute(self._fitted, rows)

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
        fitted, taken = self._fitted, None
        if exclude is not None:
            taken = self._rows(exclude, None, whole=True, values_only=True).matrices[0]
        return recommend(fitted, rows, n, taken, covariates)

    def sample(
        self, shape: Any = None, *, covariates: Covariates = None, random_state: Any = None
    ) -> Simulation:
        """Draw data from the fitted model, as `lbmx.simulate` does.

        By default, for the fitted rows and columns. With a `shape`, for others picked among them.

        Parameters
        ----------
        shape : (n, d), or n for a graph, optional
            The size of the data to draw. By default, that of the fit.
        covariates : dict, optional
            The family's covariates, for the rows or cells given here.
        random_state : int, Generator or RandomState, optional
            Seeds every random choice. A whole number gives the same result on every call.

        Returns
        -------
        Simulation
            The `data`, with the labels and the parameters that they were drawn from.
        """
        return replicate(self._fitted, shape, covariates, as_generator(random_state))

    def summary(self, level: float = 0.95, *, weights: bool = False) -> pd.DataFrame:
        """A line for each parameter of each block; with `weights`, for each proportion too.

        `sgd-gibbs` adds standard errors and confidence intervals at `level`, the Bayesian engines
        posterior deviations and credible intervals, and samplers R-hat and effective sample size.

        Parameters
        ----------
        level : float
            The probability that an interval is meant to cover.
        weights : bool
            Whether to add a line for each cluster's proportion.

        Returns
        -------
        DataFrame
            A line for each parameter and block, with its `estimate`. Where the engine gives them,
            also `std_error`, `lower`, `upper`, `r_hat` and `ess`.
        """
        return tables.summary(self._fitted, level, weights)
