"""Whether default fits and searches find the right answer, over seeds."""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from experiments.benchmarks.cases import MODELS, Case, estimator, load
from lbmx.metrics import accuracy, ari, nmi

REAL = [*((name, MODELS[name][1]) for name in list(MODELS)[:7]), ("classic3", (3, 10))]
PLANTED = [
    name for name in list(MODELS)[7:] if name not in ("rugged", "counts-huge", "graph-large")
]


def from_truth(name: str, case: Case) -> object:
    graph = not isinstance(MODELS[name][1], tuple)
    return estimator(name, init=case.rows if graph else case[1:]).fit(case.data)


def real(options: Namespace) -> Iterator[dict]:
    for name, sizes in REAL[4:5] if options.quick else REAL:
        scores, wrong = [], []
        for seed in range(5):
            X, classes, _ = load(name, seed)
            labels = estimator(name, n_clusters=sizes, random_state=seed).fit(X).labels_
            scores.append(nmi(classes, labels))
            wrong.append(round(len(labels) * (1 - accuracy(classes, labels))))
        yield {
            "case": name,
            "size": sizes,
            "least NMI": min(scores),
            "most NMI": max(scores),
            "most wrong": max(wrong),
        }


def planted(options: Namespace) -> Iterator[dict]:
    for name in PLANTED[:1] if options.quick else options.cases or PLANTED:
        scores = []
        for seed in range(5):
            case = load(name, seed)
            models = estimator(name, random_state=seed).fit(case.data), from_truth(name, case)
            scores.append([ari(case.rows, model.labels_) for model in models])
        found, true = np.transpose(scores)
        yield {
            "case": name,
            "least ARI": found.min(),
            "most under a start at the truth": (true - found).max(),
        }


def optima(options: Namespace) -> Iterator[dict]:
    seeds, reached, right = range(3 if options.quick else 100), 0, 0
    for seed in seeds:
        case = load("rugged", seed)
        elbo = estimator("rugged", random_state=seed).fit(case.data).elbo_
        reached += elbo >= from_truth("rugged", case).elbo_ - 0.5
    yield {
        "what": "rugged: within 0.5 of the ELBO from the truth",
        "times": reached,
        "of": len(seeds),
    }
    for seed in seeds[:10]:
        model = estimator("bernoulli-small", n_clusters="auto", random_state=seed)
        right += model.fit(load("bernoulli-small", seed).data).n_clusters_ == (5, 4)
    yield {"what": "bernoulli-small: the true sizes", "times": right, "of": len(seeds[:10])}
