"""The workloads: planted cases and real sets, from the folder that LBMX_SHARED names."""

import os
import runpy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io
import scipy.sparse as sp

# Name -> family, and the true numbers of clusters: one number for a graph.
MODELS: dict[str, tuple[str, Any]] = {
    "classic3": ("poisson", (3, 3)),
    "cstr_counts": ("poisson", (4, 4)),
    "cstr_tfidf": ("poisson", (4, 4)),
    "webace_counts": ("poisson", (20, 20)),
    "votes84": ("bernoulli", (2, 2)),
    "football": ("bernoulli", 12),
    "polblogs1222": ("poisson", 2),
    "rugged": ("bernoulli", (8, 6)),
    "bernoulli-small": ("bernoulli", (5, 4)),
    "bernoulli-medium": ("bernoulli", (5, 4)),
    "gaussian-medium": ("gaussian", (5, 4)),
    "gaussian-large": ("gaussian", (10, 10)),
    "binary-sparse": ("bernoulli", (5, 5)),
    "counts-large": ("poisson", (20, 20)),
    "counts-huge": ("poisson", (20, 20)),
    "graph-medium": ("bernoulli", 8),
    "graph-large": ("bernoulli", 10),
}
# Those that keep the sizes that they are given.
ENGINES = "vem", "cem", "sem-gibbs", "sgd-gibbs", "gibbs", "v-bayes", "mean-field"


class Case(NamedTuple):
    data: Any
    rows: np.ndarray | None  # the true labels, or the known classes
    columns: np.ndarray | None = None


def shared() -> Path:
    return Path(os.environ.get("LBMX_SHARED", Path(__file__).parents[3] / "shared"))


def planted() -> dict[str, Any]:
    """The generators, which owe nothing to lbmx."""
    return runpy.run_path(str(shared() / "planted.py"))


def load(name: str, seed: int = 0) -> Case:
    """A planted case drawn with this seed, or a real set with its rows shuffled by it."""
    if name in (cases := planted()["CASES"]):
        return Case(*cases[name](seed=seed))
    graph = (shared() / f"data/graphs/{name}.tsv").exists()
    folder = shared() / "data" / ("graphs" if graph else "matrices")
    classes = np.loadtxt(folder / f"{name.split('_')[0]}_labels.txt", str)
    order = np.random.default_rng(seed).permutation(len(classes))
    if graph:
        ends = np.loadtxt(folder / f"{name}.tsv", np.int32).T
        arcs = sp.csr_array((np.ones(ends.shape[1]), tuple(ends)), (len(classes),) * 2)
        return Case((arcs + arcs.T).sign()[order][:, order], classes[order])
    if (table := folder / f"{name}.csv").exists():
        return Case(np.genfromtxt(table, delimiter=",", skip_header=1)[order], classes[order])
    X = scipy.io.mmread(folder / f"{name}.mtx.gz", spmatrix=False)
    return Case(X.tocsr()[order], classes[order])


def estimator(name: str, **settings: Any) -> Any:
    """The case's model at its true size, with defaults otherwise."""
    import lbmx

    family, sizes = MODELS[name]
    settings = {"n_clusters": sizes, "family": family, "random_state": 0} | settings
    if isinstance(sizes, tuple):
        return lbmx.LatentBlockModel(**settings)
    return lbmx.StochasticBlockModel(degree_corrected=family == "poisson", **settings)
