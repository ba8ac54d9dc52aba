"""Warm fits beside the tools that they replace, each time with its score."""

import runpy
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
import numpy as np
from sklearn.cluster import SpectralCoclustering
from sklearn.metrics import adjusted_mutual_info_score as ami

import lbmx
from experiments.benchmarks import timing
from experiments.benchmarks.cases import MODELS, estimator, load, shared
from lbmx.data import compiling

SPECTRAL = {"classic3": 1, "webace_counts": 5, "counts-large": 0.7}


def _race(what: str, against: str, runs: dict, classes: Any, repeats: int, most: float) -> dict:
    labels = {}
    kept = {name: lambda name=name: labels.update({name: runs[name]()}) for name in runs}
    line = timing.ratio(what, against, *timing.least_times(kept, repeats).values(), most)
    return line | {f"{name} AMI": ami(classes, found) for name, found in labels.items()}


def pipeline(options: Namespace) -> Iterator[dict]:
    real = runpy.run_path(str(shared() / "real.py"))
    for name in ["iris"] if options.quick else options.cases or ["ng20", "pbmc"]:
        X, classes, kind = real["CASES"][name]()
        runs = {
            "our": lambda X=X: lbmx.LatentBlockModel(random_state=0).fit(X).labels_,
            "their": lambda X=X, kind=kind: real["leiden"](X, kind),
        }
        yield _race(f"{name}, no settings", "the pipeline", runs, classes, 2, 2)


def spectral(options: Namespace) -> Iterator[dict]:
    for name in ["classic3"] if options.quick else options.cases or SPECTRAL:
        X, classes, _ = load(name)
        theirs = SpectralCoclustering(MODELS[name][1][0], random_state=0)
        runs = {
            "our": lambda X=X, name=name: estimator(name).fit(X).labels_,
            "their": lambda X=X, theirs=theirs: theirs.fit(X).row_labels_,
        }
        repeats = 1 if options.quick or X.nnz > 1e6 else 7
        yield _race(name, "SpectralCoclustering", runs, classes, repeats, SPECTRAL[name])


def _hosted(name: str) -> dict:
    (X, classes, _), model, calls = load(name), estimator(name), []

    def size(arrays: Any, kind: type) -> int:
        return sum(x.nbytes for x in jax.tree.leaves(arrays) if isinstance(x, kind))

    def timed(*key: Any, program: Callable = compiling._program) -> Callable:
        def call(*arguments: Any, **named: Any) -> Any:
            start = timing.clock()
            result = jax.block_until_ready(program(*key)(*arguments, **named))
            calls.append(
                (timing.clock() - start, size(arguments, np.ndarray), size(result, jax.Array))
            )
            return result

        return call

    model.fit(X)
    with mock.patch.object(compiling, "_program", timed):
        start = timing.clock()
        model.fit(X)
        whole = timing.clock() - start
    inside, sent, returned = np.reshape(calls, (-1, 3)).sum(0)
    line = timing.ratio(f"{name}, on the host", "the whole fit", whole - inside, whole, 0.05)
    moved = {"MB sent": sent / 1e6, "MB fetched, at most": returned / 1e6}
    return line | {"our AMI": ami(classes, model.labels_)} | moved


def compiled(options: Namespace) -> Iterator[dict]:
    """The part of a warm fit that passes outside the compiled programs, and what those exchange."""
    return map(
        _hosted, ["gaussian-medium"] if options.quick else ["gaussian-large", "counts-large"]
    )
