"""Replicates of a Gaussian mixture in one device call, each ending where its `fit` would."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from lbmx.data.compiling import jit
from lbmx.mixture import GaussianMixture, fit_mixture

# Row labels and whether the run converged; or None, for a replicate that is left to `fit`.
Ending = tuple[np.ndarray, bool] | None


def side_by_side() -> bool:
    # Side by side every replicate waits for the slowest, and a CPU gains nothing from the width.
    return jax.default_backend() != "cpu"


@jit(0, 1, 2, 5, quick=False)
def _run_mixtures(
    size: int, covariance_type: str, n_init: int, settings: dict, batch: tuple, wide: bool
) -> tuple:
    def replicate(given: tuple[Array, Array]) -> tuple:
        key, X = jax.random.key(given[0]), given[1]
        fit = fit_mixture(key, X, size, covariance_type, n_init=n_init, **settings)
        return fit.labels, fit.converged, fit.log_likelihood

    return jax.vmap(replicate)(batch) if wide else jax.lax.map(replicate, batch)


def batchable(model: Any) -> bool:
    """A subclass may fit in a way of its own."""
    return type(model) is GaussianMixture


def fit_batch(model: Any, matrices: Sequence[Any], seeds: Sequence[Any]) -> list[Ending]:
    """How each replicate ends. Those of one shape go in one call."""
    endings: list[Ending] = [None] * len(matrices)
    if not batchable(model):
        return endings
    by_shape = defaultdict(list)
    for place, (X, state) in enumerate(zip(matrices, seeds, strict=True)):
        with suppress(TypeError, ValueError):  # its own `fit` will say why
            seed, rows, *_ = copy(model)._set_up(X, state)
            by_shape[rows.shape].append((place, seed, rows))
    settings = {name: getattr(model, name) for name in ("max_iter", "tol", "ridge", "scale")}
    run = partial(_run_mixtures, model.n_components, model.covariance_type, model.n_init, settings)
    for group in by_shape.values():
        places, *batch = map(np.array, zip(*group, strict=True))
        with jax.enable_x64(model.dtype in ("float64", np.float64)):
            found = jax.device_get(run(tuple(batch), side_by_side()))
        for place, labels, converged, likelihood in zip(places, *found, strict=True):
            endings[place] = (labels, bool(converged)) if np.isfinite(likelihood) else None
    return endings
