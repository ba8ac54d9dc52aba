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
from experiments.benchmarks.accelerator import as_accelerator
from experiments.benchmarks.cases import MODELS, estimator, load, shared
from lbmx.data import compiling
from lbmx.data.operators import stacking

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


def _hosted(name: str, where: str) -> dict:
    (X, classes, _), model, inside, sent, fetched = load(name), estimator(name), [], [], {}

    def timed(function: Callable, upload: bool) -> Callable:
        def call(*arguments: Any, **named: Any) -> Any:
            start = timing.clock()
            result = jax.block_until_ready(function(*arguments, **named))
            inside.append(timing.clock() - start)
            leaves = [] if upload else jax.tree.leaves(arguments)
            sent.extend(x.nbytes for x in leaves if isinstance(x, np.ndarray))
            return result

        return call

    def program(function: Callable, *key: Any, make: Callable = compiling._program) -> Callable:
        if function is stacking._written.__wrapped__:  # it is timed with the whole stack
            return make(function, *key)
        return timed(make(function, *key), function.__name__ == "_summary_on_device")

    def noted(convert: Callable) -> Callable:
        def call(x: Any, *arguments: Any, **named: Any) -> Any:
            fetched.update({id(x): x} if isinstance(x, jax.Array) else {})
            return convert(x, *arguments, **named)

        return call

    model.fit(X)
    with (
        mock.patch.object(compiling, "_program", program),
        mock.patch.object(stacking, "_stack_on_device", timed(stacking._stack_on_device, True)),
        mock.patch.multiple(np, asarray=noted(np.asarray), array=noted(np.array)),
    ):
        start = timing.clock()
        model.fit(X)
        whole = timing.clock() - start
    hosted = whole - sum(inside)
    line = timing.ratio(f"{name}{where}: on the host", "the whole fit", hosted, whole, 0.05)
    moved = {"MB sent": sum(sent), "MB fetched": sum(x.nbytes for x in fetched.values())}
    return line | {"our AMI": ami(classes, model.labels_)} | {k: x / 1e6 for k, x in moved.items()}


def compiled(options: Namespace) -> Iterator[dict]:
    """The part of a warm fit that passes outside the compiled programs, and what those exchange."""
    for name in ["gaussian-medium"] if options.quick else ["gaussian-large", "counts-large"]:
        yield _hosted(name, "")
        if not compiling.remote():
            with as_accelerator():
                yield _hosted(name, ", placed as on an accelerator")
