"""What a user gets with a seed and no other setting, on real data and on planted misfit."""

import runpy
import time
import warnings
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.linear_model import Ridge
from sklearn.metrics import adjusted_mutual_info_score as ami

import lbmx
from experiments.benchmarks import timing
from experiments.benchmarks.cases import MODELS, load, shared
from experiments.benchmarks.footprint import apart
from lbmx.metrics import ari

MISFITS = "negative binomial", "unlike columns", "answers 1 to 5", "Student 1.5", "hubs"


def _workloads() -> dict[str, Any]:
    return runpy.run_path(str(shared() / "real.py"))


def _fit(X: Any, graph: bool, seed: int, **settings: Any) -> Any:
    model = lbmx.StochasticBlockModel if graph else lbmx.LatentBlockModel
    with warnings.catch_warnings(action="ignore"):
        return model(random_state=seed, **settings).fit(X)


def scores(X: Any, classes: np.ndarray, kind: str, seed: int) -> dict:
    """How well the recommended level, the best level and the pipeline agree with the classes."""
    start = time.perf_counter()
    model = _fit(X, kind == "graph", seed)
    seconds = time.perf_counter() - start
    return {
        "lbmx": ami(classes, model.labels_),
        "best level": max(ami(classes, model.cut(k).labels_) for k in model.levels_["rows"]),
        "pipeline": ami(classes, _workloads()["leiden"](X, kind)),
        "first call": seconds,
        "clusters": model.n_clusters_,
        "chosen by": model.criterion_,
    }


def _real_set(name: str, seed: int) -> dict:
    return {"set": name, **scores(*_workloads()["CASES"][name](), seed)}


def labelled(options: Namespace) -> Iterator[dict]:
    """Each set in a process of its own, with no cache, so that its time includes compilation."""
    names = ["karate"] if options.quick else options.cases or list(_workloads()["CASES"])
    lines = [apart(_real_set, name, options.seed) for name in names]
    yield from lines
    yield {"set": "mean", **pd.DataFrame(lines)[["lbmx", "best level", "pipeline"]].mean()}


def corpus(options: Namespace) -> Iterator[dict]:
    """Each set of the corpus; then each stratum's mean, and the mean of those, for each part."""
    source, lines = runpy.run_path(str(shared() / "corpus.py")), []
    sets = source["sets"]()
    for name in ["glass"] if options.quick else options.cases or sets.index:
        (X, classes, _), (stratum, part) = source["load"](name), sets.loc[name, ["stratum", "part"]]
        start = timing.clock()
        model = _fit(X, stratum == "graph", options.seed)
        line = {"set": name, "stratum": stratum, "part": part, "seconds": timing.clock() - start}
        line["lbmx"] = ami(classes, model.labels_)
        line["pipeline"] = ami(classes, source["pipeline"](X, stratum))
        lines.append(line | {"classes": len(set(classes)), "clusters": model.n_clusters_})
    yield from lines
    table = pd.DataFrame(lines)
    for part, own in [*table.groupby("part"), ("both", table)]:
        means = own.groupby("stratum")[["lbmx", "pipeline"]].mean()
        for stratum, line in [*means.iterrows(), ("all", means.mean())]:
            yield {"set": "mean", "stratum": stratum, "part": part, **line}


def misfit_case(kind: str, seed: int, n: int = 300, d: int = 60) -> tuple[Any, np.ndarray]:
    """Four groups of rows under noise that the plain family of their cells does not allow."""
    rng = np.random.default_rng(seed)
    rows, noise = rng.integers(4, size=n), rng.normal(size=(n, d))
    blocks = rows[:, None] == rng.integers(4, size=d)
    if kind == "negative binomial":
        means = 3.0**blocks * rng.lognormal(0, 0.5, (n, 1)) * rng.lognormal(1, 0.7, d)
        return rng.poisson(means * rng.gamma(2, 0.5, (n, d))), rows
    if kind == "unlike columns":
        return (1.2 * blocks + noise) * rng.lognormal(0, 2, d) + rng.normal(0, 50, d), rows
    if kind == "answers 1 to 5":
        return np.clip(np.rint(2.7 + 1.2 * blocks + noise), 1, 5), rows
    if kind == "Student 1.5":
        return 2 * blocks + rng.standard_t(1.5, (n, d)), rows
    degrees = 1 + rng.pareto(2, n)
    chances = np.outer(degrees, degrees) * np.where(rows[:, None] == rows, 12, 0.8) / n
    links = np.triu(rng.random((n, n)) < chances, 1)
    return sp.csr_array((links | links.T).astype(float)), rows


def misfit(options: Namespace) -> Iterator[dict]:
    for kind in MISFITS[:1] if options.quick else MISFITS:
        cases = [misfit_case(kind, 100 + seed) for seed in range(5)]
        models = [_fit(X, kind == "hubs", seed) for seed, (X, _) in enumerate(cases)]
        found = [ari(rows, m.labels_) for (_, rows), m in zip(cases, models, strict=True)]
        yield {
            "noise": kind,
            "least ARI": min(found),
            "mean ARI": np.mean(found),
            "family": models[0].family_.name,
        }


def _ridge_means(X: Any, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> float:
    """The least error, over a few penalties, of a row's mean plus a column's."""

    def design(i: np.ndarray, j: np.ndarray) -> Any:
        return sp.hstack(
            [sp.eye_array(size, format="csr")[at] for size, at in zip(X.shape, (i, j), strict=True)]
        )

    known = X.tocoo()
    fits = (Ridge(penalty).fit(design(*known.coords), known.data) for penalty in (2, 5, 10, 20))
    return min(np.sqrt(np.mean((fit.predict(design(rows, columns)) - values) ** 2)) for fit in fits)


def ratings(options: Namespace) -> Iterator[dict]:
    for split in range(1 if options.quick else 3):
        X, (rows, columns, values) = _workloads()["ratings"](split)
        predicted = _fit(X, False, options.seed, unstored="missing").predict_cells(rows, columns)
        ours, theirs = (
            np.sqrt(np.mean((predicted - values) ** 2)),
            _ridge_means(X, rows, columns, values),
        )
        yield {"split": split, "ours": ours, "theirs": theirs, "ratio": ours / theirs}


def sizes(options: Namespace) -> Iterator[dict]:
    rng = np.random.default_rng(options.seed)
    links = np.triu(rng.random((500, 500)) < 0.02, 1)
    nulls = {
        "Gaussian noise": (rng.normal(size=(300, 60)), (1, 1)),
        "Poisson noise": (rng.poisson(2, (300, 60)), (1, 1)),
        "Bernoulli noise": (rng.binomial(1, 0.3, (300, 60)), (1, 1)),
        "a random graph": ((links | links.T).astype(float), 1),
    }
    planted = [name for name in list(MODELS)[7:] if name not in ("counts-huge", "graph-large")]
    for name in ["bernoulli-small"] if options.quick else options.cases or [*nulls, *planted]:
        X, true = nulls.get(name) or (load(name, options.seed).data, MODELS[name][1])
        start = time.perf_counter()
        model = _fit(X, not isinstance(true, tuple), options.seed)
        yield {
            "case": name,
            "planted": true,
            "found": model.n_clusters_,
            "chosen by": model.criterion_,
            "dispersion": model.dispersion_,
            "seconds": time.perf_counter() - start,
        }
