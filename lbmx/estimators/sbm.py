"""The stochastic block model."""

import warnings
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.utils import Tags

from lbmx.estimators.base import BlockModel, Covariates
from lbmx.estimators.fitted import Fitted
from lbmx.estimators.prediction import row_scores
from lbmx.estimators.preparation import Prepared, prepare_incoming


class StochasticBlockModel(BlockModel):
    """Cluster a graph's nodes: a block model with the same labels on both axes, and no diagonal.

    Loops are left out, with a warning. In a networkx graph, repeated edges count once or add
    their `weight`, with a warning too.

    Parameters
    ----------
    n_clusters : int, range or "auto"
    directed : bool, optional
        By default what the graph says of itself, or else whether its matrix is asymmetric.
    degree_corrected : bool, optional
        Whether nodes have their own degrees, which takes the Poisson family. By default, only
        where family="auto" finds hubs.
    init : str or array
        As in `LatentBlockModel`, with one array for given labels. So are all other parameters.

    Attributes
    ----------
    labels_, proba_, weights_, order_ : ndarray
        As the rows' in `LatentBlockModel`, whose other attributes it shares.
    directed_ : bool

    Examples
    --------
    >>> import networkx as nx
    >>> StochasticBlockModel(random_state=0).fit(nx.caveman_graph(3, 6)).n_clusters_
    3
    """

    _graph = True

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        directed: bool | None = None,
        family: Any = "auto",
        engine: Any = "vem",
        effects: Any = "auto",
        degree_corrected: bool | None = None,
        init: Any = "auto",
        n_init: Any = "auto",
        max_iter: int | None = None,
        max_time: float | None = None,
        tol: float = 1e-5,
        criterion: str = "auto",
        search: str = "greedy",
        proportions: str = "free",
        concentration: float = 4.0,
        unstored: str = "zero",
        dtype: Any = "float32",
        mesh: Any = None,
        verbose: int | bool | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.directed = directed
        self.family = family
        self.engine = engine
        self.effects = effects
        self.degree_corrected = degree_corrected
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.max_time = max_time
        self.tol = tol
        self.criterion = criterion
        self.search = search
        self.proportions = proportions
        self.concentration = concentration
        self.unstored = unstored
        self.dtype = dtype
        self.mesh = mesh
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        return tags

    def _sizes_by_side(self, n_clusters: Any, sets: list) -> list:
        return [n_clusters]

    def _by_side(self, prepared: Prepared, known_labels: Any) -> tuple[list, Any, list]:
        return (
            [self.n_clusters],
            self.init if isinstance(self.init, str) else [self.init],
            [known_labels],
        )

    def predict_proba(
        self, X: Any, *, covariates: Covariates = None, incoming: Any = None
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
        """
        rows = self._rows(X, covariates)
        scores, fitted = self._scores(rows)[0], self._fitted
        if not self.directed_:
            if incoming is not None:
                raise ValueError("The graph is undirected, so X holds the incoming links too.")
            return softmax(scores, 1)
        names, part = rows.named.row_names, fitted.parts[0]
        same = names is not None and np.array_equal(names, fitted.names(0))
        if (
            incoming is None
            and same
            and not (part.family.covariates or part.encoding.effects.inputs)
        ):
            incoming = X
        if incoming is None:
            warnings.warn(
                "The graph is directed, and these nodes are placed by their outgoing links alone. "
                "Pass the links into them as `incoming`, shaped (fitted nodes, new nodes).",
                stacklevel=2,
            )
        else:
            with self._precision():
                scores += row_scores(fitted, prepare_incoming(self, incoming, len(scores)), 1)[0]
        return softmax(scores, 1)

    def predict(self, X: Any, *, covariates: Covariates = None, incoming: Any = None) -> np.ndarray:
        """The most probable cluster of each new node. The arguments are `predict_proba`'s."""
        return self.predict_proba(X, covariates=covariates, incoming=incoming).argmax(1)

    def _adopt(self, fitted: Fitted) -> None:
        super()._adopt(fitted)
        self.n_clusters_, self.directed_ = fitted.solution.sizes[0], not fitted.symmetric
        self.labels_, self.proba_, self.weights_, self.order_ = self._side(0)
