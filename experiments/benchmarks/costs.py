"""What engines, declared families, the search and the command line cost, beside a plainer way."""

import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpyro
import numpyro.distributions as dist
from sklearn.cluster import SpectralCoclustering

import lbmx
from experiments.benchmarks.cases import ENGINES, estimator, load, shared
from experiments.benchmarks.timing import least_times, ratio
from lbmx.metrics import ari, nmi

SPECTRAL = """
import sys, numpy as np, pandas as pd, scipy.io
from sklearn.cluster import SpectralCoclustering
model = SpectralCoclustering(3, random_state=0).fit(scipy.io.mmread(sys.argv[1]).tocsr())
for name, labels in ("rows", model.row_labels_), ("columns", model.column_labels_):
    pd.DataFrame({"cluster": labels}).to_csv(f"{sys.argv[2]}/their-{name}.csv")
"""
LOAD = """
import runpy, sys
corpus = runpy.run_path(sys.argv[1])
X, stratum = corpus["load"](sys.argv[2])[0], corpus["sets"]().stratum[sys.argv[2]]
"""
DEFAULT_FIT = """
import lbmx
(lbmx.StochasticBlockModel if stratum == "graph" else lbmx.LatentBlockModel)(random_state=0).fit(X)
"""
STUDENT = """
import lbmx, numpy as np
from experiments.benchmarks.worker import peak_bytes
from models.student_t import student_t
rng, (n, d) = np.random.default_rng(0), {shape}
z, w = rng.integers(5, size=n), rng.integers(5, size=d)
X = rng.standard_t(4, (n, d)) + 0.5 * np.eye(5)[z][:, w]
model = lbmx.LatentBlockModel((5, 5), family=student_t, random_state=0).fit(X)
print(peak_bytes() / 1e6, lbmx.metrics.ari(z, model.labels_))
"""


@lbmx.family
def by_hand() -> dist.Distribution:
    return dist.Poisson(numpyro.sample("rate", dist.Gamma(1.0, 1.0)))


def engines(options: Namespace) -> Iterator[dict]:
    X, classes, _ = load("classic3")
    names = ["vem", "cem"] if options.quick else ENGINES
    models = {name: estimator("classic3", engine=name) for name in names}
    spectral = SpectralCoclustering(3, random_state=0)
    seconds = least_times(
        {name: partial(x.fit, X) for name, x in (models | {"": spectral}).items()}, 7
    )
    for name, model in models.items():
        against, theirs, most = "vem", seconds["vem"], 30 if name == "sgd-gibbs" else 10
        if name == "vem":
            against, theirs, most = (
                f"SpectralCoclustering (NMI {nmi(classes, spectral.row_labels_):.3f})",
                seconds[""],
                1,
            )
        yield ratio(
            f"classic3, {name} (NMI {nmi(classes, model.labels_):.3f})",
            against,
            seconds[name],
            theirs,
            most,
        )


def declared(options: Namespace) -> Iterator[dict]:
    for name in ["bernoulli-small"] if options.quick else ["binary-sparse", "classic3"]:
        X = load(name).data
        models = [estimator(name, family=f, degree_corrected=False) for f in (by_hand, "poisson")]
        seconds = least_times({repr(x): partial(x.fit, X) for x in models}, 3).values()
        agreement = ari(*(x.labels_ for x in models))
        yield ratio(
            f"{name}, a declared Poisson (ARI {agreement:.3f} with it)", "the built-in", *seconds, 3
        )
    shape = (100, 80) if options.quick else (5_000, 2_000)
    code = [sys.executable, "-c", STUDENT.format(shape=shape)]
    peak, score = map(float, subprocess.check_output(code, cwd=Path(__file__).parents[2]).split())
    yield ratio(f"Student-t on {shape}, peak MB (ARI {score:.3f})", "2 GB", peak, 2000, 1)


def search(options: Namespace) -> Iterator[dict]:
    name = "bernoulli-small" if options.quick else "bernoulli-medium"
    X, searched = load(name).data, estimator(name, n_clusters="auto")
    seconds = least_times(
        {"auto": partial(searched.fit, X), "fixed": partial(estimator(name).fit, X)}, 3
    )
    yield ratio(f"{name}, a search (found {searched.n_clusters_})", "a fit", *seconds.values(), 10)


def _whole(ours: list, theirs: list, quick: bool) -> Iterator[tuple[str, float, float]]:
    """Our process's time with a cold cache and with a warm one, each beside the other's."""
    base = {key: x for key, x in os.environ.items() if key != "JAX_COMPILATION_CACHE_DIR"}
    with tempfile.TemporaryDirectory() as folder:

        def run(line: list, cold: bool = False) -> None:
            cache = {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=folder) if cold else folder}
            subprocess.run(line, env=base | cache, check=True, capture_output=True)

        runs = {} if quick else {"cold": partial(run, ours, True)}
        runs |= {"warm": partial(run, ours), "theirs": partial(run, theirs)}
        seconds = least_times(runs, 1 if quick else 3)
    other = seconds.pop("theirs")
    return ((cache, own, other) for cache, own in seconds.items())


def command(options: Namespace) -> Iterator[dict]:
    data = str(shared() / "data/matrices/classic3.mtx.gz")
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--rows", "3", "--columns", "3", "--out", f"{folder}/out"]
        ours = [Path(sys.executable).with_name("lbmx"), "fit", data, *flags]
        theirs = [sys.executable, "-c", SPECTRAL, data, folder]
        for cache, *seconds in _whole(ours, theirs, options.quick):
            what, most = f"lbmx fit on classic3, {cache} cache", 5 if cache == "cold" else 3
            yield ratio(what, "a SpectralCoclustering script", *seconds, most)


def scripts(options: Namespace) -> Iterator[dict]:
    """Whole processes that load one set of the corpus, and cluster it with no settings."""
    for name in ["dolphins"] if options.quick else options.cases or ["glass", "tr41", "eurosis"]:
        ours, theirs = (
            [sys.executable, "-c", LOAD + code, shared() / "corpus.py", name]
            for code in (DEFAULT_FIT, "corpus['pipeline'](X, stratum)")
        )
        for cache, *seconds in _whole(ours, theirs, options.quick):
            most = 2.5 if cache == "cold" else 1.5
            yield ratio(f"{name}, {cache} cache", "the pipeline's script", *seconds, most)
