"""The default recipe beside the best layer and the paper's recipe, on many sets of words.

    python -m experiments.words.benchmark [--half held-out] [--sets 48] [--out results/words]

The sets are drawn from one half of the pool's classes (see sets.py). Tune on the development half
alone. The pool is embedded once for each model, and kept in --out with the scores.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from experiments.words.sets import HALVES, draw_sets
from experiments.words.study import BASE, SHARED
from lbmx import metrics
from lbmx.io.words import read_words
from lbmx.text import Embeddings, Recipe, WordClusterer, cluster_layers
from lbmx.text.clusterer import RECIPES
from lbmx.text.store import encode_once

# A method takes the embeddings, the number of classes and a seed, and returns a partition, or one
# for each layer. It never sees the labels.
Method = Callable[[Embeddings, int, int], np.ndarray]


def by_recipe(recipe: Recipe) -> Method:
    return lambda words, k, seed: (
        WordClusterer(k, recipe=recipe, random_state=seed).fit(words).labels_
    )


DEFAULT = RECIPES["default"]
METHODS: dict[str, Method] = {
    "layers": lambda words, k, seed: cluster_layers(
        words.layers, k, random_state=seed, verbose=False
    ),
    "paper": by_recipe(RECIPES["paper"]),
    "default": by_recipe(DEFAULT),
    "no-k": lambda words, _, seed: WordClusterer(random_state=seed).fit_predict(words),
    "first-default": by_recipe(Recipe()),
    "no-neighbours": by_recipe(replace(DEFAULT, neighbours=0)),
    "no-removal": by_recipe(replace(DEFAULT, remove_splitting=False)),
    "no-unit-rows": by_recipe(replace(DEFAULT, unit_rows=False)),
    "with-context": by_recipe(replace(DEFAULT, context=1 / 3)),
}
GAPS = [("default", "best-layer"), ("default", "paper"), ("no-k", "default")]


def evaluate(words: Embeddings, labels: np.ndarray, names: list[str], seed: int) -> list[dict]:
    """A line of scores for each method. The layers give their mean, and their best by NMI."""
    lines = []
    for name in names:
        partitions = np.atleast_2d(METHODS[name](words, len(set(labels)), seed))
        scores = pd.DataFrame(
            [(metrics.nmi(labels, x), metrics.ari(labels, x), len(set(x))) for x in partitions],
            columns=["nmi", "ari", "clusters"],
        )
        if name == "layers":
            lines.append({"method": "best-layer", **scores.loc[scores["nmi"].idxmax()]})
        lines.append({"method": name.replace("layers", "average-layer"), **scores.mean()})
    return lines


def summarise(scores: pd.DataFrame, by: str, score: str = "nmi") -> pd.DataFrame:
    """Means and gaps over sets, each with half the width of its 95% interval.

    The encoders see the same sets, so a set's scores are averaged over them first.
    """
    columns = {}
    for name, group in [("all", scores), *scores.groupby(by, sort=False)]:
        table = group.pivot_table(score, "set", "method", sort=False)
        for first, second in GAPS:
            if {first, second} <= set(table):
                table[f"{first} less {second}"] = table[first] - table[second]
        columns[name, "mean"] = table.mean()
        columns[name, "±"] = table.sem() * stats.t.ppf(0.975, len(table) - 1)
    return pd.DataFrame(columns)


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pool", type=Path, default=SHARED / "data/words/pool.tsv")
    parser.add_argument("--out", type=Path, default=Path("results/words"))
    parser.add_argument("--half", choices=list(HALVES), default="held-out")
    parser.add_argument("--sets", type=int, default=48)
    parser.add_argument("--seed", type=int, default=0, help="of the draw of the sets")
    parser.add_argument(
        "--models", nargs="+", default=BASE, help="names, folders or fastText files"
    )
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS)[:4])
    options = parser.parse_args(arguments)

    pool = read_words(options.pool)
    labels, spans = pool["label"].to_numpy(str), pool[["start", "end"]].to_numpy()
    lines = []
    for model in options.models:
        short = Path(model).name
        words, _ = encode_once(options.out / f"pool-{short}.npz", list(pool.sentence), spans, model)
        for i, drawn in enumerate(draw_sets(labels, options.half, options.sets, options.seed)):
            print(f"{short}, set {i}: {len(drawn.rows)} words", flush=True)
            about = {"model": short, "set": i, "kind": drawn.kind, "sizes": drawn.sizes}
            found = evaluate(words[drawn.rows], labels[drawn.rows], options.methods, i)
            lines += [about | {"classes": drawn.n_classes} | line for line in found]
            pd.DataFrame(lines).to_csv(options.out / f"{options.half}.csv", index=False)

    scores = pd.DataFrame(lines)
    for score, by in ("nmi", "model"), ("nmi", "kind"), ("nmi", "sizes"), ("ari", "model"):
        table = summarise(scores, by, score).to_string(float_format="{:.3f}".format)
        print(f"\n{score.upper()} on the {options.half} classes, by {by}\n{table}")
    return scores


if __name__ == "__main__":
    main()
