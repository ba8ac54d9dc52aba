"""One tool on one case, in a process of its own, so that first calls and memory are its own.

    python -m experiments.benchmarks.worker TOOL CASE FILE.npz fixed|auto [CHECKOUT]

After each call it prints a line of JSON, and writes the labels beside the data. graph-tool comes
with another Python, so only NumPy and SciPy are imported here for all.
"""

import json
import re
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from experiments.benchmarks.cases import MODELS, estimator

Fit = Callable[[Any], np.ndarray]
_WARM_SECONDS, _MOST_CALLS = 3, 8


def lbmx(name: str, sizes: Any) -> Fit:
    model = estimator(name, n_clusters=sizes, criterion="icl")
    return lambda X: model.fit(X).labels_


def scikit_learn(name: str, sizes: Any) -> Fit:
    from sklearn.cluster import SpectralBiclustering, SpectralClustering, SpectralCoclustering

    if not isinstance(sizes, tuple):
        return SpectralClustering(sizes, affinity="precomputed", random_state=0).fit_predict
    if MODELS[name][0] == "gaussian" or sizes[0] != sizes[1]:
        return lambda X: SpectralBiclustering(sizes, random_state=0).fit(X).row_labels_
    return lambda X: SpectralCoclustering(sizes[0], random_state=0).fit(X).row_labels_


def sparsebm(name: str, sizes: Any, **settings: int) -> Fit:
    from sparsebm import LBM, SBM

    def fit(X: Any) -> np.ndarray:
        if isinstance(sizes, tuple):
            model = LBM(*sizes, verbosity=0, use_gpu=False, **settings)
            model.fit(sp.csr_matrix(X))
            return model.row_labels
        model = SBM(sizes, verbosity=0, use_gpu=False, **settings)
        model.fit(sp.csr_matrix(X), symmetric=True)
        return model.labels

    return fit


def graph_tool(name: str, sizes: Any) -> Fit:
    import graph_tool as gt
    from graph_tool.inference import minimize_blockmodel_dl

    def fit(X: Any) -> np.ndarray:
        graph = gt.Graph(directed=False)
        graph.add_vertex(X.shape[0])
        graph.add_edge_list(np.transpose(sp.triu(X).nonzero()))
        bounds = {} if sizes == "auto" else {"B_min": sizes, "B_max": sizes}
        return minimize_blockmodel_dl(graph, multilevel_mcmc_args=bounds).get_blocks().a.copy()

    gt.seed_rng(1)
    return fit


TOOLS: dict[str, Callable[[str, Any], Fit]] = {
    "lbmx": lbmx,
    "baseline": lbmx,
    "scikit-learn": scikit_learn,
    "sparsebm": sparsebm,
    "sparsebm, 10 starts": lambda *case: sparsebm(*case, n_init=10, n_init_total_run=1),
    "graph-tool": graph_tool,
}


def peak_bytes() -> float:
    """Linux's mark for this process; `ru_maxrss` would inherit its parent's."""
    status = Path("/proc/self/status")
    return (
        1024 * int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0])
        if status.exists()
        else np.nan
    )


def main(tool: str, name: str, path: str, mode: str, *checkout: str) -> None:
    sys.path[:0] = checkout  # from which lbmx will be imported
    X = sp.load_npz(path) if path.endswith(".npz") else np.load(path)
    fit, seconds = TOOLS[tool](name, "auto" if mode == "auto" else MODELS[name][1]), []
    while len(seconds) < 2 or (len(seconds) < _MOST_CALLS and sum(seconds[1:]) < _WARM_SECONDS):
        start, used = time.perf_counter(), time.process_time()
        labels = fit(X)
        seconds.append(time.perf_counter() - start)
        line = {"seconds": seconds[-1], "cpu": time.process_time() - used, "peak": peak_bytes()}
        if len(seconds) == 1:
            np.save(Path(path).with_name("labels.npy"), labels)
        print(json.dumps(line), flush=True)
        if seconds[0] > (60 if TOOLS[tool] is lbmx else 10):  # little of that was compilation
            break


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
