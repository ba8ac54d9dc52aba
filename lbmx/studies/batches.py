"""Replicates of a Gaussian mixture in one device call, each ending where its `fit` would."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from lbmx.data.compiling import jit
from lbmx.mixture import GaussianMixture, fit_mixture
from lbmx.studies.stacking import over, stacked

# Row labels and whether the run converged; or None, for a replicate that is left to `fit`.
Ending = tuple[np.ndarray, bool] | None


@jit(0, 1, 2, 5, quick=False)
def _run_mixtures(
    size: int, covariance_type: str, n_init: int, settings: dict, batch: Any, wide: bool
) -> tuple:
    def replicate(seed: Array, X: Array) -> tuple:
        fit = fit_mixture(jax.random.key(seed), X, size, covariance_type, n_init=n_init, **settings)
        return fit.labels, fit.converged, fit.log_likelihood

    return over(replicate, batch, wide)


def _mixtures(model: GaussianMixture, matrices: Sequence[Any], seeds: Sequence[Any]) -> list:
    inputs: list[Any] = []
    for X, seed in zip(matrices, seeds, strict=True):
        try:
            inputs.append(model._set_up(X, seed)[:2])
        except (TypeError, ValueError):
            inputs.append(None)
    settings = {name: getattr(model, name) for name in ("max_iter", "tol", "ridge", "scale")}
    run = partial(_run_mixtures, model.n_components, model.covariance_type, model.n_init, settings)
    return [
        (end[0], bool(end[1])) if end and np.isfinite(end[2]) else None
        for end in stacked(run, inputs)
    ]


def batchable(model: Any) -> bool:
    """A subclass may fit in a way of its own."""
    return type(model) is GaussianMixture


def fit_batch(model: Any, matrices: Sequence[Any], seeds: Sequence[Any]) -> list[Ending]:
    """How each replicate ends."""
    if not batchable(model):
        return [None] * len(matrices)
    with jax.enable_x64(model.dtype in ("float64", np.float64)):
        return _mixtures(copy(model), matrices, seeds)
