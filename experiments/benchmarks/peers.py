"""Whole fits beside the peers, each at its defaults, in its own process, and stopped at a cap."""

import json
import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from experiments.benchmarks.cases import Case, load
from experiments.benchmarks.timing import COLD
from lbmx.metrics import ari, nmi

SKLEARN, GRAPH_TOOL = "scikit-learn", "graph-tool"
SPARSEBM = "sparsebm", "sparsebm, 10 starts"
FITS = {
    "classic3": [SKLEARN],
    "cstr_counts": [SKLEARN],
    "cstr_tfidf": [SKLEARN],
    "webace_counts": [SKLEARN],
    "votes84": [],  # no peer takes missing cells
    "football": [SKLEARN, GRAPH_TOOL],
    "polblogs1222": [SKLEARN, GRAPH_TOOL],
    "rugged": [SKLEARN],
    "bernoulli-small": [SKLEARN, SPARSEBM[1]],
    "bernoulli-medium": [SKLEARN],
    "gaussian-medium": [SKLEARN],
    "gaussian-large": [SKLEARN],
    "binary-sparse": [SKLEARN, *SPARSEBM],
    "graph-medium": [*SPARSEBM],
    "counts-large": [SKLEARN],
}
HUGE = {"counts-huge": [], "graph-large": []}
SEARCHES = {
    "bernoulli-small": [],
    "bernoulli-medium": [],
    "gaussian-medium": [],
    "binary-sparse": [],
    "counts-large": [],
    "classic3": [],
    "football": [GRAPH_TOOL],
    "graph-medium": [GRAPH_TOOL],
}


def measure(tool: str, name: str, case: Case, path: Path, mode: str, options: Namespace) -> dict:
    python = options.graph_tool_python if tool == GRAPH_TOOL else sys.executable
    command = [python, "-m", "experiments.benchmarks.worker", tool, name, str(path), mode]
    command += [str(options.baseline.resolve())] if tool == "baseline" else []
    cold = os.environ | COLD
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=cold,
        cwd=Path(__file__).parents[2],
    ) as process:
        try:
            output, errors = process.communicate(timeout=options.cap)
            note = "".join(errors.splitlines()[-1:])[:60] if process.returncode else ""
        except subprocess.TimeoutExpired:
            process.kill()
            output, note = process.communicate()[0], f"stopped at {options.cap:g} s"
    calls = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    line: dict[str, Any] = {"case": name, "tool": tool}
    if not calls:
        return line | {"note": note}
    clock = "cpu" if options.cpu_time else "seconds"
    labels, X = np.load(path.with_name("labels.npy")), case.data
    size = sum(x.nbytes for x in (X.data, X.indices, X.indptr)) if sp.issparse(X) else X.nbytes
    return line | {
        "first s": calls[0][clock],
        "warm s": min((call[clock] for call in calls[1:]), default=np.nan),
        "peak MB": calls[0]["peak"] / 1e6,
        "input MB": size / 1e6,
        "K": len(np.unique(labels)),
        "ARI": ari(case.rows, labels),
        "NMI": nmi(case.rows, labels),
    }


def table(cases: dict[str, list[str]], mode: str, options: Namespace) -> Iterator[dict]:
    for name in ["football"] if options.quick else cases:
        if options.cases and name not in options.cases:
            continue
        case = load(name)
        with tempfile.TemporaryDirectory() as folder:
            if sp.issparse(case.data):
                sp.save_npz(path := Path(folder, "data.npz"), sp.csr_matrix(case.data), False)
            else:
                np.save(path := Path(folder, "data.npy"), case.data)
            ours = ["lbmx", "baseline"] if options.baseline else ["lbmx"]
            for tool in [*ours, *([] if options.alone else cases.get(name, []))]:
                yield measure(tool, name, case, path, mode, options)


def fits(options: Namespace) -> Iterator[dict]:
    return table(FITS, "fixed", options)


def huge(options: Namespace) -> Iterator[dict]:
    return table(HUGE, "fixed", options)


def searches(options: Namespace) -> Iterator[dict]:
    return table(SEARCHES, "auto", options)
