"""K-means that also says how sure each assignment is."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import KMeans


@dataclass(eq=False, repr=False)
class SoftKMeans(ClusterMixin, BaseEstimator):
    """K-means, with the memberships of equally likely spherical Gaussians at its centres."""

    n_clusters: int
    n_init: int = 30
    random_state: Any = None

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        return self.adopt(KMeans(**self.get_params()).fit(X))

    def adopt(self, fitted: KMeans) -> Self:
        """Take the result of scikit-learn's k-means, in a form that can be saved."""
        self.cluster_centers_, self.labels_ = fitted.cluster_centers_, fitted.labels_
        self.inertia_ = float(fitted.inertia_)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return cdist(X, self.cluster_centers_).argmin(1)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        variance = self.inertia_ / (len(self.labels_) * self.cluster_centers_.shape[1])
        distances = cdist(X, self.cluster_centers_, "sqeuclidean")
        return softmax(-distances / (2 * max(variance, 1e-30)), 1)
