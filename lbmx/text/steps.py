"""The reductions and clusterers by name, and clustering one layer at a time."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.cluster import KMeans

import lbmx
from lbmx import multiway
from lbmx.mixture import GaussianMixture
from lbmx.mixture.em import COVARIANCE_TYPES
from lbmx.multiway.base import RankError
from lbmx.progress import progress
from lbmx.text.centres import SoftKMeans

REDUCTIONS = {
    "mfa": multiway.MFA,
    "statis": multiway.STATIS,
    "pca": multiway.UnfoldedPCA,
    "cpca": multiway.CPCA,
    "gcca": multiway.GCCA,
    "mcia": multiway.MCIA,
    "ccswa": multiway.CCSWA,
    "cp": multiway.CP,
    "tucker": multiway.Tucker,
}
CLUSTERERS = ("kmeans", "soft-kmeans", "lbm", *COVARIANCE_TYPES)

_COLUMN_GROUPS = 5
# A few hundred words are too few for an unshrunk covariance in each cluster, and k-means seldom
# starts EM near the likeliest fit when the clusters differ in size.
_MIXTURE: dict[str, Any] = {"ridge": 0.3, "scale": False, "n_init": 45}


def check_name(kind: str, step: Any, names: Any) -> None:
    """Refuse a step that is neither one of `names` nor an estimator."""
    if step not in names if isinstance(step, str) else not hasattr(step, "fit"):
        raise ValueError(f"The {kind} must be one of {', '.join(names)}; got {step!r}.")


def reduce(reduction: Any, X: np.ndarray, at_most: bool = False) -> tuple[Any, np.ndarray]:
    """The fitted reduction and its scores; `at_most` settles for the data's rank."""
    try:
        return reduction, np.asarray(reduction.fit_transform(X))
    except RankError as error:
        if not at_most or not error.rank:
            raise
        return reduce(reduction.set_params(n_components=error.rank), X)


def cluster(
    clusterer: Any, X: np.ndarray, n_clusters: int, random_state: Any
) -> tuple[Any, np.ndarray]:
    """The fitted clusterer, which was a name or an estimator, and its labels."""
    check_name("clusterer", clusterer, CLUSTERERS)
    if not isinstance(clusterer, str):
        model = clone(clusterer)
    elif clusterer == "kmeans":
        model = KMeans(n_clusters, n_init=10, random_state=random_state)
    elif clusterer == "soft-kmeans":
        model = SoftKMeans(n_clusters, random_state=random_state)
    elif clusterer == "lbm":
        shape = n_clusters, min(_COLUMN_GROUPS, X.shape[1])
        model = lbmx.LatentBlockModel(shape, family="gaussian", random_state=random_state)
    else:
        model = GaussianMixture(
            n_clusters, covariance_type=clusterer, random_state=random_state, **_MIXTURE
        )
    model.fit(X)
    return model, np.asarray(model.labels_ if hasattr(model, "labels_") else model.predict(X))


def cluster_layers(
    layers: np.ndarray,
    n_clusters: int,
    *,
    n_components: int | None = None,
    clusterer: Any = "kmeans",
    random_state: Any = None,
    verbose: bool | None = None,
) -> np.ndarray:
    """Cluster the rows once for each layer, as it is or after a PCA of its standardised columns.

    Parameters
    ----------
    layers : (n, layers, width) array
        The embeddings, as `embed_words` gives them.
    n_clusters : int
        The number of clusters.
    n_components : int, optional
        Principal components to keep of each layer, or its rank if that is less. None: no PCA.
    clusterer : str or estimator
        As in `WordClusterer`.
    random_state : int, RandomState or None
        Seeds the clusterer's starts.
    verbose : bool, optional
        Whether to show progress. By default, on long runs in a terminal or a notebook.

    Returns
    -------
    (layers, n) ndarray of int
        Each row's cluster at each layer.

    Examples
    --------
    >>> layers = np.random.default_rng(0).normal(size=(20, 3, 8))
    >>> cluster_layers(layers, 2, random_state=0).shape
    (3, 20)
    """
    layers = np.asarray(layers)
    if layers.ndim != 3:
        raise ValueError(f"Expected (words, layers, width); got the shape {layers.shape}.")
    labels: list[np.ndarray] = []
    with progress(verbose) as report:
        for layer in layers.swapaxes(0, 1):
            if n_components is not None:
                _, layer = reduce(multiway.UnfoldedPCA(n_components), layer[:, None], at_most=True)
            labels.append(cluster(clusterer, layer, n_clusters, random_state)[1])
            report("Clustering each layer", len(labels), layers.shape[1])
    return np.array(labels)
