"""The stochastic block model."""

from typing import Any

from sklearn.utils import Tags

from lbmx.estimators.base import BlockModel
from lbmx.estimators.fitted import Fitted
from lbmx.estimators.preparation import Prepared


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
        Whether nodes have their own degrees, which takes the Poisson family. Off by default.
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
        degree_corrected: bool | None = None,
        init: Any = "auto",
        n_init: Any = "auto",
        max_iter: int | None = None,
        tol: float = 1e-5,
        criterion: str = "icl",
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
        self.degree_corrected = degree_corrected
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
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

    def _adopt(self, fitted: Fitted) -> None:
        super()._adopt(fitted)
        self.n_clusters_, self.directed_ = fitted.solution.sizes[0], not fitted.symmetric
        self.labels_, self.proba_, self.weights_, self.order_ = self._side(0)
