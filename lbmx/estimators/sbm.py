"""The stochastic block model."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from lbmx.estimators.base import BlockModel, Covariates
from lbmx.estimators.label_sets import LabelSet
from lbmx.results import placing
from lbmx.results.result import FitResult, Table
from lbmx.results.rows import places_columns, read_columns


@dataclass(eq=False, repr=False, kw_only=True)
class StochasticBlockModel(BlockModel):
    """Cluster a graph's nodes: a block model with the same labels on both axes, and no diagonal.

    Loops are left out, with a warning. In a networkx graph, repeated edges count once or add
    their `weight`, with a warning too.

    Parameters
    ----------
    n_clusters : int, range or "auto"
        The number of clusters, or those to choose among.
    directed : bool, optional
        By default what the graph says of itself, or else whether its matrix is asymmetric.
    family, engine, effects, missing, n_init, max_iter, max_time, tol
        As in `LatentBlockModel`.
    degree_corrected : bool, optional
        Whether nodes have their own degrees, which takes the Poisson family. By default, only
        where family="auto" finds hubs.
    init : str or array
        As in `LatentBlockModel`, with one array for given labels.
    criterion, search, proportions, concentration
        As in `LatentBlockModel`.
    unstored, dtype, mesh, verbose, random_state
        As in `LatentBlockModel`.

    Attributes
    ----------
    labels_, proba_, weights_, order_, coefficients_
        As the rows' in `LatentBlockModel`, whose other attributes it shares.
    directed_ : bool
        Whether the graph was fitted as a directed one.

    Examples
    --------
    >>> import networkx as nx
    >>> StochasticBlockModel(random_state=0).fit(nx.caveman_graph(3, 6)).n_clusters_
    3
    """

    _graph = True

    directed: bool | None = None
    mesh: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        covariates: Covariates = None,
        known_labels: Any = None,
        features: Any = None,
        offset: Any = None,
    ) -> Self:
        """Find the clusters and the blocks' parameters.

        Ctrl-C during a search leaves the best model so far in the attributes, with a warning.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame, AnnData, networkx graph, or what `lbmx.read` gives
            NaN is a missing cell.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        covariates : dict, optional
            The family's arguments: arrays shaped (n, 1), (1, d) or (n, d), with any trailing axes.
        known_labels : array, optional
            Labels to hold fixed, with -1 for unknown ones. Their numbering is kept.
        features : DataFrame or array, optional
            Numbers or categories that explain membership, through a multinomial logit. Their lines
            are matched to the data by name, or else by position.
        offset : array, optional
            Known exposures of counts, log-odds of 0 and 1, or means of other numbers: one for each
            row, for each column, or for each cell.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, known_labels, (features,), covariates, None, offset)

    def _label_sets(self, table: Table, known_labels: Any, *features: Any) -> list[LabelSet]:
        if isinstance(self.proportions, tuple | list | dict):
            raise ValueError("A graph has one set of labels, so `proportions` is one prior.")
        n, init = table.shape[0], None if isinstance(self.init, str) else self.init
        nodes = LabelSet("nodes", n, self.n_clusters, init, known_labels, self.proportions)
        return [nodes.checked(table.row_names, features[0], "features")]

    def predict_proba(
        self,
        X: Any,
        *,
        covariates: Covariates = None,
        incoming: Any = None,
        features: Any = None,
        offset: Any = None,
    ) -> np.ndarray:
        """The memberships of new nodes, from their links with the fitted ones.

        Parameters
        ----------
        X : matrix, (new nodes, fitted nodes)
            The links from the new nodes.
        covariates : dict, optional
            As in `fit`, for the cells of X.
        incoming : matrix, (fitted nodes, new nodes), optional
            In a directed graph, the links into the new nodes. If the rows of X have the fitted
            nodes' names, X itself. Without it only outgoing links count, with a warning.
        features : DataFrame or array, optional
            Those of the new nodes, if the fit had any. With them, X may be None.
        offset : array, optional
            That of the cells of X, if the fit had one.

        Returns
        -------
        (new nodes, K) ndarray
            The probability of each cluster. Each row sums to 1.
        """
        (rows, scores), fitted = self._placed(X, features, covariates, None, offset), self._fitted
        if fitted.symmetric and incoming is not None:
            raise ValueError("The graph is undirected, so X holds the incoming links too.")
        if not fitted.symmetric and incoming is None and rows is not None:
            names = rows.named.row_names
            same = names is not None and np.array_equal(names, fitted.names(0))
            if same and places_columns(fitted.parts[0]):
                incoming = X
            else:
                warnings.warn(
                    "The graph is directed, and these nodes are placed by their outgoing links "
                    "alone. Pass the links into them as `incoming`, shaped (fitted nodes, new "
                    "nodes).",
                    stacklevel=2,
                )
        if incoming is not None:
            scores += placing.cell_scores(fitted, read_columns(fitted, incoming, len(scores)))
        return placing.memberships(fitted, 0, scores)

    def predict(
        self,
        X: Any,
        *,
        covariates: Covariates = None,
        incoming: Any = None,
        features: Any = None,
        offset: Any = None,
    ) -> np.ndarray:
        """The most probable cluster of each new node.

        Parameters
        ----------
        X, covariates, incoming, features, offset
            As in `predict_proba`.

        Returns
        -------
        (n,) ndarray
            Each one's cluster, from 0.
        """
        given = {"covariates": covariates, "incoming": incoming, "features": features}
        return self.predict_proba(X, **given, offset=offset).argmax(1)

    def _adopt(self, fitted: FitResult) -> None:
        super()._adopt(fitted)
        self.n_clusters_, self.directed_ = fitted.solution.sizes[0], not fitted.symmetric
        self.labels_, self.proba_, self.weights_, self.order_, self.coefficients_ = self._side(0)
