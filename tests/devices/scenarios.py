"""Fits that must not depend on the mesh. Run as a script, it is one process of a test."""

import json
import sys

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy.sparse as sp

import lbmx


@lbmx.family
def regression(x):
    slope = numpyro.sample("slope", dist.Normal(0.0, 5.0))
    return dist.Normal(slope * x, 1.0)


def scenario(name):
    """An estimator, its data, and its covariates."""
    rng = np.random.default_rng(0)
    z, w = rng.integers(2, size=61), rng.integers(2, size=30)
    level = np.array([[1.0, 3.0], [4.0, 1.5]])[z][:, w]
    kind, _, engine = name.partition(" ")
    settings = {"engine": engine or "vem", "random_state": 0}
    if engine == "gibbs":  # rounding chooses among starts that tie, and each has other draws
        settings["init"] = z, w
    if kind == "graph":
        upper = np.triu(rng.random((61, 61)) < np.where(z[:, None] == z, 0.4, 0.05), 1)
        return lbmx.StochasticBlockModel(2, **settings), sp.csr_array(upper | upper.T), {}
    if kind == "sparse":
        return lbmx.LatentBlockModel(2, **settings), sp.csr_array(rng.poisson(level**2 / 16)), {}
    if kind == "chunks":
        x = rng.uniform(0.5, 1.5, level.shape)
        return (
            lbmx.LatentBlockModel(2, family=regression, **settings),
            rng.normal(level * x),
            {"x": x},
        )
    X = np.where(rng.random(level.shape) < 0.1, np.nan, rng.normal(level))
    return lbmx.LatentBlockModel("auto" if kind == "search" else 2, **settings), X, {}


def outcome(name, mesh=None, rows=slice(None)):
    model, X, covariates = scenario(name)
    model.set_params(mesh=mesh).fit(X[rows], covariates={k: x[rows] for k, x in covariates.items()})
    return {
        "labels": model.labels_.tolist(),
        "elbo": model.elbo_,
        "params": model.summary()["estimate"].tolist(),
    }


def reduction(name, mesh=None, rows=slice(None)):
    T = np.random.default_rng(0).normal(size=(64, 3, 5)).astype(np.float32) * np.arange(
        1, 6, dtype=np.float32
    )
    if mesh is not None:
        T = jax.make_array_from_process_local_data(jax.NamedSharding(mesh, jax.P("rows")), T[rows])
    result = getattr(lbmx.multiway, name)(T, n_components=2)
    return {"variance": np.asarray(result.explained_variance).tolist()}


if __name__ == "__main__":
    port, process, processes, *names = sys.argv[1:]
    process, processes = int(process), int(processes)
    jax.config.update("jax_num_cpu_devices", 4 // processes)
    if processes > 1:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(
            address,
            processes,
            process,
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
    mesh = jax.make_mesh((4,), ("rows",))
    found = {}
    for name in names:
        reduces = name.startswith("reduce ")
        cut = 32 if reduces else 25  # block models take unequal shares
        rows = slice(None) if processes == 1 else slice(cut, None) if process else slice(cut)
        found[name] = (
            reduction(name.split()[1], mesh, rows) if reduces else outcome(name, mesh, rows)
        )
    print(json.dumps(found))
