"""Table 2 of Ait-Saada and Nadif (2023) on substitute word sets.

    python -m experiments.words.study [--out results/words] [--quick]

These sets shaped lbmx's recipes, so benchmark.py, and not this study, measures the default.
By default the two base encoders run on all four sets, and the two large ones on semcor3. The
embeddings are kept in --out and reused. Scores are means over seeds, and are written to
scores.csv. The static baseline is the encoder's embedding layer; --fasttext FILE adds the paper's.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import lbmx
from lbmx import metrics
from lbmx.io.words import read_words
from lbmx.text import Embeddings, Recipe, WordClusterer, cluster_layers, encode
from lbmx.text.clusterer import RECIPES
from lbmx.text.steps import REDUCTIONS, cluster
from lbmx.text.store import encode_once

SHARED = Path(os.environ.get("LBMX_SHARED", Path(__file__).parents[3] / "shared"))
SETS = "semcor3", "semcor4", "gloss3", "semcor6"
BASE = "google-bert/bert-base-cased", "FacebookAI/roberta-base"
LARGE = "google-bert/bert-large-cased", "FacebookAI/roberta-large"
SCORES = ["nmi", "ari", "accuracy"]
COMPONENTS = 15
DIMENSION_GROUPS = 10
TIE = 0.03

# A method takes the embeddings, K and the seeds, and yields for each seed one partition, or one for
# each layer. It never sees the labels.
Method = Callable[[Embeddings, int, range], Iterator[np.ndarray]]


def k_means(view: Callable[[Embeddings], np.ndarray], n_components: int | None = None) -> Method:
    """K-means on each layer of a view of the embeddings."""
    run = partial(cluster_layers, n_components=n_components, verbose=False)
    return lambda words, k, seeds: (run(view(words), k, random_state=seed) for seed in seeds)


def pipeline(recipe: Recipe, reduction: str = "mfa") -> Method:
    """`WordClusterer`. The reduction does not depend on the seed, so it is fitted once."""

    def method(words: Embeddings, k: int, seeds: range) -> Iterator[np.ndarray]:
        model = WordClusterer(k, recipe=recipe, reduction=reduction, random_state=seeds[0])
        yield model.fit(words).labels_
        yield from (cluster(recipe.clusterer, model.scores_, k, seed)[1] for seed in seeds[1:])

    return method


def coclustering(covariance: str) -> Method:
    """Words by dimensions, with no reduction: a cell is one dimension's value at every layer."""

    def method(words: Embeddings, k: int, seeds: range) -> Iterator[np.ndarray]:
        cells = words.layers.swapaxes(1, 2)
        family = lbmx.families.multivariate_gaussian(covariance=covariance)
        # One seed, since a fit reads the whole array at every step.
        model = lbmx.LatentBlockModel((k, DIMENSION_GROUPS), family=family, random_state=seeds[0])
        yield model.fit((cells - cells.mean(0)) / cells.std(0)).row_labels_

    return method


PAPER = RECIPES["paper"]
METHODS: dict[str, Method] = {
    "static": k_means(lambda words: words.states[:, :1]),
    "static-pca": k_means(lambda words: words.states[:, :1], COMPONENTS),
    "layers": k_means(lambda words: words.layers),
    "layers-pca": k_means(lambda words: words.layers, COMPONENTS),
    "unfolded": k_means(lambda words: words.layers.reshape(len(words), 1, -1)),
    **{name: pipeline(PAPER, name) for name in REDUCTIONS},
    **{
        f"mfa-{name}": pipeline(replace(PAPER, clusterer=name))
        for name in ("lbm", "spherical", "diag", "full")
    },
    **{f"coclustering-{name}": coclustering(name) for name in ("diagonal", "full")},
    "default": pipeline(RECIPES["default"]),
}

# Each claim says that the mean NMI of the first methods exceeds that of the second.
CLAIMS = {
    "MFA beats the average layer": (["mfa"], ["layers"]),
    "MFA beats the best layer": (["mfa"], ["best-of-layers"]),
    "MFA beats static vectors": (["mfa"], ["static"]),
    "MFA beats fastText": (["mfa"], ["fasttext"]),
    "PCA improves single layers": (["layers-pca"], ["layers"]),
    "PCA improves the unfolded layers": (["pca"], ["unfolded"]),
    "MFA beats CPCA, GCCA, MCIA and CCSWA": (["mfa"], ["cpca", "gcca", "mcia", "ccswa"]),
    "MFA beats Tucker": (["mfa"], ["tucker"]),
    "MFA beats CP": (["mfa"], ["cp"]),
    "Tucker beats CP": (["tucker"], ["cp"]),
    "MFA beats STATIS and unfolded PCA": (["mfa"], ["statis", "pca"]),
}


def evaluate(words: Embeddings, labels: np.ndarray, names: list[str], seeds: range) -> pd.DataFrame:
    """A row of scores for each method. Of several layers: their mean, and the best by NMI."""
    rows = {}
    for name in names:
        start = time.process_time()
        runs = map(np.atleast_2d, METHODS[name](words, len(set(labels)), seeds))
        scores = [
            [[getattr(metrics, score)(labels, found) for score in SCORES] for found in run]
            for run in runs
        ]
        by_layer = np.mean(scores, 0)
        rows[name] = *by_layer.mean(0), time.process_time() - start
        if len(by_layer) > 1:
            rows[f"best-of-{name}"] = *by_layer[by_layer[:, 0].argmax()], np.nan
    return pd.DataFrame(rows, [*SCORES, "cpu_seconds"]).T.rename_axis("method").reset_index()


def judge(nmi: pd.DataFrame) -> pd.DataFrame:
    """The paper's claims, by a table of methods x cases. Gaps under `TIE` are ties."""
    rows = {}
    for claim, (first, second) in CLAIMS.items():
        if {*first, *second} <= set(nmi.index):
            gaps = nmi.loc[first].mean() - nmi.loc[second].mean()
            verdict = "holds" if gaps.mean() > TIE else "fails" if gaps.mean() < -TIE else "tie"
            rows[claim] = gaps.mean(), (gaps > TIE).sum(), (gaps < -TIE).sum(), verdict
    return pd.DataFrame(rows.values(), list(rows), ["mean gap", "won", "lost", "verdict"])


def report(scores: pd.DataFrame) -> None:
    text = partial(pd.DataFrame.to_string, float_format="{:.3f}".format)
    tables = {
        score: scores.pivot_table(score, "method", ["model", "set"], sort=False) for score in SCORES
    }
    for score, table in tables.items():
        print(f"\n{score}\n{text(table)}")
    # Only the encoders that ran on every set enter a mean.
    sets = scores.groupby("model")["set"].transform("nunique")
    whole = scores[sets == sets.max()]
    means = whole.groupby("method", sort=False)[SCORES].mean()
    print(f"\nMeans over {', '.join(whole['model'].unique())}\n{text(means)}")
    print(
        f"\nThe paper's claims, over {tables['nmi'].shape[1]} cases\n{text(judge(tables['nmi']))}"
    )


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=SHARED / "data/words", help="holds SET.tsv")
    parser.add_argument("--out", type=Path, default=Path("results/words"))
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--models", nargs="+", help="names or folders, each run on every set")
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    parser.add_argument("--fasttext", type=Path, help="a .bin or .vec file of static vectors")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="60 words, one encoder, two seeds")
    options = parser.parse_args(arguments)
    cases = list(product(options.models or BASE, options.sets or SETS))
    if not options.models and not options.sets:
        cases += product(LARGE, SETS[:1])
    size, seeds = (60, range(2)) if options.quick else (None, range(options.seeds))

    results = []
    for model, name in cases[: 1 if options.quick else None]:
        table, short = read_words(options.data / f"{name}.tsv")[:size], Path(model).name
        print(f"{name}, {short}: {len(table)} words", flush=True)
        kept = options.out / f"{name}-{short}{'-quick' * options.quick}.npz"
        spans = table[["start", "end"]].to_numpy()
        words, _ = encode_once(kept, list(table["sentence"]), spans, model)
        # Over 24 layers, a full covariance takes 300 products of every cell.
        methods = [x for x in options.methods if x != "coclustering-full" or model not in LARGE]
        scores = evaluate(words, table["label"].to_numpy(str), methods, seeds)
        if options.fasttext:
            static = encode(table["sentence"], spans, options.fasttext)
            extra = evaluate(static, table["label"].to_numpy(str), ["static", "static-pca"], seeds)
            extra["method"] = extra["method"].str.replace("static", "fasttext")
            scores = pd.concat([scores, extra])
        results.append(scores.assign(set=name, model=short))
        scores = pd.concat(results, ignore_index=True)
        scores.to_csv(options.out / "scores.csv", index=False)
    report(scores)
    return scores


if __name__ == "__main__":
    main()
