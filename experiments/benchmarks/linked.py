"""Linked tables, features that explain membership, and informative gaps."""

import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, expit

import lbmx
from experiments.benchmarks.cases import shared
from experiments.benchmarks.defaults import _workloads
from lbmx.inference.partitions import best_match, confusion
from lbmx.metrics import ari

_MEANS = {"gaussian": "mean", "bernoulli": "probability", "poisson": "rate"}


def _seeds(options: Namespace, count: int) -> range:
    return range(options.seed, options.seed + (1 if options.quick else count))


def plants(options: Namespace) -> Iterator[dict]:
    """R's sbm reports the ELBO, less the labels' entropy and BIC's penalty."""
    web = {
        ("plants", name): pd.read_csv(shared() / f"data/matrices/plants_{name}.csv", index_col=0)
        for name in ("visitors", "ants", "birds")
    }
    for seed in _seeds(options, 10):
        model = lbmx.MultipartiteBlockModel(family="bernoulli", criterion="icl_bic")
        model.set_params(random_state=seed).fit(web)
        memberships = model._fitted.solution.memberships  # `proba_` are softer than the ELBO's
        entropy = sum(entr(each.astype(float)).sum() for each in memberships)
        found = {"icl_bic": model.criteria_["icl_bic"], "sbm's": model.criteria_["bic"] - entropy}
        yield model.n_clusters_ | {name: f"{x:.1f}" for name, x in found.items()}


def layers(options: Namespace) -> Iterator[dict]:
    for seed in _seeds(options, 5):
        rng = np.random.default_rng(seed)
        group, graphs = rng.integers(4, size=400), {}
        for name, half in ("first", group // 2), ("second", group % 2):
            links = np.triu(rng.random((400, 400)) < np.where(half[:, None] == half, 0.1, 0.02), 1)
            graphs["nodes", "nodes", name] = (links | links.T) * 1.0
        both = lbmx.MultipartiteBlockModel(random_state=seed).fit(graphs).labels_["nodes"]
        alone = lbmx.StochasticBlockModel(random_state=seed).fit_predict
        yield {"both": ari(group, both)} | {k[2]: ari(group, alone(x)) for k, x in graphs.items()}


def _explained(rng: np.random.Generator, n: int, d: int, gap: float) -> tuple[Any, ...]:
    """Three row clusters, their log-odds 2x and -2x against the first; cells `gap` apart."""
    x = rng.normal(size=n)
    rows = np.argmax(np.outer(x, [0, 2, -2]) + rng.gumbel(size=(n, 3)), 1)
    return x, rows, rng.normal(gap * np.eye(3)[rows][:, np.arange(d) % 3])


def features(options: Namespace) -> Iterator[dict]:
    scores = []
    for seed in _seeds(options, 10):
        rng = np.random.default_rng(seed)
        x, rows, X = _explained(rng, 600, 30, 0.6)
        model = lbmx.LatentBlockModel(3, family="gaussian", random_state=seed)
        given = None, x, rng.normal(size=len(x))
        scores.append([ari(rows, model.fit(X, row_features=each).labels_) for each in given])
    yield dict(zip(["none", "informative", "useless"], np.mean(scores, 0), strict=True))


def intervals(options: Namespace) -> Iterator[dict]:
    for gap in (1.5, 0.8):
        covered = []
        for seed in _seeds(options, 200):
            x, rows, X = _explained(np.random.default_rng(seed), 600, 30, gap)
            model = lbmx.LatentBlockModel(3, family="gaussian", random_state=seed)
            table = model.fit(X, row_features=x).row_coefficients_
            slopes = np.array([0, 2, -2])[best_match(confusion(model.labels_, rows, 3))]
            true = np.r_[0, 0, slopes[1:] - slopes[0]]
            covered.append((table["lower"] < true) & (true < table["upper"]))
        intercepts, slopes = np.mean(covered, 0).reshape(2, 2).mean(1)
        yield {"gap between blocks": gap, "intercepts": intercepts, "slopes": slopes}


def gaps(options: Namespace) -> Iterator[dict]:
    """The mean absolute error of the blocks' means, when gaps follow the value or the block."""
    means = {
        "gaussian": np.array([[0.0, 1, 2], [2, -1, 0.5], [-1.5, 1.5, -0.5]]),
        "bernoulli": np.array([[0.8, 0.2, 0.4], [0.1, 0.6, 0.3], [0.5, 0.15, 0.9]]),
        "poisson": np.array([[1.0, 3, 2], [4, 0.5, 1.5], [2.5, 3.5, 0.8]]),
    }
    for family, true in means.items():
        for slope, spread in [(1, 0), (1, 0.3), (0, 0.5), (0, 0)][: 1 if options.quick else 4]:
            errors: dict[str, list] = {"at_random": [], "informative": []}
            for seed in _seeds(options, 5):
                rng = np.random.default_rng(seed)
                rows, columns = np.arange(300) % 3, np.arange(150) % 3
                draw = {"gaussian": rng.normal, "poisson": rng.poisson}.get(family)
                at = np.ix_(rows, columns)
                X = draw(true[at]) if draw else rng.binomial(1, true[at])
                odds = slope * (X - X.mean()) / X.std() + rng.normal(0, spread, (3, 3))[at]
                X = np.where(rng.random(X.shape) < expit(odds), X, np.nan)
                for missing, found in errors.items():
                    model = lbmx.LatentBlockModel(3, family=family, effects=None, missing=missing)
                    model.set_params(random_state=seed).fit(X)
                    pairs = (rows, model.row_labels_), (columns, model.column_labels_)
                    order = np.ix_(*(best_match(confusion(*pair, 3)) for pair in pairs))
                    found.append(model.params_[_MEANS[family]][order] - true)
            case = {"family": family, "slope": slope, "blocks' spread": spread}
            yield case | {name: np.abs(x).mean() for name, x in errors.items()}
    if not options.quick:
        X, (rows, columns, values) = _workloads()["ratings"](0)
        found = {"family": "MovieLens, held-out RMSE"}
        for missing in errors:
            model = lbmx.LatentBlockModel(unstored="missing", missing=missing, random_state=0).fit(
                X
            )
            found[missing] = np.sqrt(np.mean((model.predict_cells(rows, columns) - values) ** 2))
        yield found


def one_table(options: Namespace) -> Iterator[dict]:
    for name in ("football",) if options.quick else ("cstr", "football", "polblogs"):
        X, _, kind = _workloads()["CASES"][name]()
        key = "a", "a" if kind == "graph" else "b"
        plain = lbmx.StochasticBlockModel if kind == "graph" else lbmx.LatentBlockModel
        seconds = np.zeros((4, 2))
        for turn, i in np.ndindex(seconds.shape):
            start = time.process_time()
            if i:
                linked = lbmx.MultipartiteBlockModel(random_state=0).fit({key: X})
            else:
                alone = plain(random_state=0).fit(X)
            seconds[turn, i] = time.process_time() - start
        same = np.array_equal(alone.labels_, linked.labels_["a"]) and alone.icl_ == linked.icl_
        yield {"case": name, "same result": same, "time": np.divide(*seconds[1:].min(0)[::-1])}
