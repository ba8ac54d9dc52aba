"""A GPU's or a TPU's answers beside the CPU's, and its times beside those hoped of an H100.

The CPU's answers come from a process of their own. Without an accelerator the CPU stands in for
one, and does in compiled programs what it would otherwise leave to NumPy.
"""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax.experimental.sparse import BCSR

import lbmx
from experiments.benchmarks import timing
from experiments.benchmarks.cases import ENGINES, MODELS, estimator, load
from experiments.benchmarks.footprint import apart
from lbmx.data import compiling, operators
from lbmx.data.compiling import jit
from lbmx.data.operators.sparse import Sparse, to_bands
from lbmx.metrics import ari

SECONDS = {"gaussian-large": 1, "counts-large": 1, "counts-huge": 8}
REDUCTIONS = "mfa", "statis", "cpca", "unfolded_pca", "gcca", "mcia", "ccswa", "cp", "tucker"
DENSE, SPARSE = "gaussian-medium", "counts-large"


def as_accelerator() -> AbstractContextManager:
    return mock.patch.object(compiling, "IN_THE_HOST", ())


def answers(quick: bool) -> dict[str, np.ndarray]:
    """Each engine's labels, and each reduction's explained variances."""
    found, X = {}, load(DENSE).data
    for engine in ["vem"] if quick else ENGINES:
        found[f"engine {engine}"] = estimator(DENSE, engine=engine).fit(X).labels_
    if not quick:
        found["engine vem, sparse"] = estimator(SPARSE).fit(load(SPARSE).data).labels_
    rng = np.random.default_rng(0)
    layers = np.einsum("np,bp,pd->nbd", *map(rng.standard_normal, [(500, 3), (4, 3), (3, 40)]))
    layers = (layers + rng.standard_normal(layers.shape)).astype(np.float32)
    for name in REDUCTIONS[:1] if quick else REDUCTIONS:
        result = getattr(lbmx.multiway, name)(layers, n_components=3)
        found[f"reduction {name}"] = np.asarray(result.explained_variance)
    return found


def _agreement(ours: np.ndarray, theirs: np.ndarray) -> float:
    if ours.dtype.kind == "f":
        return float(1 - np.abs(ours / theirs - 1).max())
    return ari(ours, theirs)


def _sparse_product(name: str) -> dict[str, Any]:
    X, width = load(name).data.astype(np.float32), 8 * MODELS[name][1][1]
    other = jax.device_put(np.random.default_rng(0).random((X.shape[1], width), np.float32))
    side = jax.device_put(to_bands([X], np.float32))
    ours = partial(jit()(lambda side, x: Sparse((side, side), 1).product(0, x)[:, 0]), side, other)
    jax.config.update("jax_bcoo_cusparse_lowering", True)
    theirs = partial(jax.jit(lambda left, x: left @ x), BCSR.from_scipy_sparse(X), other)
    runs = {f: lambda f=f: jax.block_until_ready(f()) for f in (ours, theirs)}
    seconds = timing.least_times(runs, 3).values()  # type: ignore[arg-type]
    line = timing.ratio(f"{name}, a sparse product", "JAX's: cuSPARSE on a GPU", *seconds, 1)
    return line | {"agreement": _agreement(*(np.asarray(f()) + 1 for f in runs))}


def accelerator(options: Namespace) -> Iterator[dict]:
    """`agreement` is an ARI, or 1 less the largest relative difference."""
    print(f"On {jax.devices()[0].device_kind}", flush=True)
    with mock.patch.dict(os.environ, {"JAX_PLATFORMS": "cpu"}):
        expected = apart(answers, options.quick)
    # Tables of this size would be fitted on the host, whatever the device.
    with as_accelerator(), mock.patch.object(operators, "SMALL", 0):
        ours = answers(options.quick)
    for name, found in ours.items():
        agreement = _agreement(found, expected[name])
        yield {"lbmx": name, "against": "the CPU", "met": agreement > 0.98, "agreement": agreement}
    yield _sparse_product("binary-sparse" if options.quick else SPARSE)
    for name, most in ({DENSE: 1} if options.quick else SECONDS).items():
        (X, rows, _), model = load(name), estimator(name)
        seconds = timing.least_times({name: partial(model.fit, X)}, 1)[name]
        line = timing.ratio(f"{name}, warm", "an H100's aim", seconds, most, 1)
        yield line | {"agreement": ari(rows, model.labels_)}
