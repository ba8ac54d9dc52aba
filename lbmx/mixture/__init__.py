"""Gaussian mixtures: a scikit-learn estimator, and the pure function beneath it."""

from lbmx.mixture.em import Mixture, fit_mixture
from lbmx.mixture.estimator import GaussianMixture

__all__ = ["GaussianMixture", "Mixture", "fit_mixture"]
