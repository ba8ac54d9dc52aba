"""The vector, functional, topic and dynamic block models on planted data.

On each draw ICL chooses the sizes, and a simpler model is given the planted ones.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import lbmx
from lbmx.extensions import simulate_curves, simulate_dynamic, simulate_texts
from lbmx.metrics import ari, matching
from lbmx.results.simulation import Simulation

SHAPE, SIZES = (60, 40), (3, 2)


def blocks(drawn: Simulation, model: Any) -> tuple[np.ndarray, ...]:
    """The planted row and column clusters, in the order of the fitted ones."""
    sides = (drawn.row_labels, model.row_labels_), (drawn.column_labels, model.column_labels_)
    return tuple(np.array([*matching(a.ravel(), b.ravel()).values()]) for a, b in sides)


def planted(drawn: Simulation, model: Any, name: str) -> np.ndarray:
    return drawn.params[name][np.ix_(*blocks(drawn, model))]


def rms(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.sqrt(np.mean((first - second) ** 2)))


def draw_vectors(rng: np.random.Generator) -> Simulation:
    """Four entries whose means add up to 0 in every block, and a covariance for each block."""
    mean, factor = rng.normal(0, 0.5, (*SIZES, 4)), rng.normal(0, 0.5, (*SIZES, 4, 4))
    params = {
        "mean": mean - mean.mean(2, keepdims=True),
        "covariance": factor @ factor.swapaxes(2, 3) + np.eye(4) / 2,
    }
    family = lbmx.families.multivariate_gaussian(4)
    return lbmx.simulate(SHAPE, SIZES, family, params, missing=0.1, random_state=rng)


def vector_errors(drawn: Simulation, model: Any) -> dict[str, float]:
    return {name: rms(x, planted(drawn, model, name)) for name, x in model.params_.items()}


def draw_curves(rng: np.random.Generator) -> Simulation:
    """Waves of mean 0, so that only their shapes tell the blocks apart."""
    angle = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    waves = np.array([wave(h * angle) for h in (1, 2, 3) for wave in (np.sin, np.cos)])
    means, modes = rng.normal(0, 0.4, (*SIZES, 6)) @ waves, [0.5 + 0 * angle, 0.5 * waves[0]]
    return simulate_curves(
        SHAPE, means, modes=modes, noise=1, gaps=0.2, missing=0.05, random_state=rng
    )


def curve_errors(drawn: Simulation, model: Any) -> dict[str, float]:
    return {"mean_curves": rms(model.mean_curves_, planted(drawn, model, "mean_curves"))}


def cell_means(data: np.ndarray) -> np.ndarray:
    return np.ma.masked_invalid(data).mean(2).filled(np.nan)


def draw_texts(rng: np.random.Generator) -> Simulation:
    """Every pair is as likely to have a record, and a block has mostly one of four topics."""
    shares = 0.025 + 0.9 * np.eye(4)[[[0, 1], [1, 2], [3, 0]]]
    topics = rng.dirichlet(np.full(200, 0.2), 4)
    return simulate_texts(SHAPE, shares, topics, probability=0.3, missing=0.1, random_state=rng)


def text_errors(drawn: Simulation, model: Any) -> dict[str, float]:
    topics = np.zeros_like(drawn.params["topics"])
    topics[:, [int(word[1:]) for word in model.vocabulary_]] = model.params_["topics"]
    distances = np.abs(topics[:, None] - drawn.params["topics"]).sum(2) / 2
    pairs = linear_sum_assignment(distances)
    shares = planted(drawn, model, "topic_shares")[..., pairs[1]]
    return {
        "probability": rms(model.params_["probability"], planted(drawn, model, "probability")),
        "topic_shares": rms(model.params_["topic_shares"], shares),
        "topics (total variation)": float(distances[pairs].mean()),
    }


def links(records: pd.DataFrame) -> np.ndarray:
    return pd.crosstab(records["row"], records["column"], dropna=False).to_numpy()


def draw_counts(rng: np.random.Generator) -> Simulation:
    """Over 20 times, one row cluster drains into another while the sparsity rises and falls."""
    at = np.linspace(0, 1, 20)
    return simulate_dynamic(
        (*SHAPE, len(at)),
        [[1, 6], [8, 2], [4, 14]],
        sparsity=0.3 + 0.3 * np.sin(np.pi * at),
        row_weights=np.c_[0.6 - 0.5 * at, 0.3 + 0 * at, 0.1 + 0.5 * at],
        column_weights=np.c_[0.4 + 0.2 * at, 0.6 - 0.2 * at],
        persistence=0.95,
        missing=0.05,
        random_state=rng,
    )


def count_errors(drawn: Simulation, model: Any) -> dict[str, float]:
    rows, columns = blocks(drawn, model)
    return {
        "rate": rms(model.params_["rate"], planted(drawn, model, "rate")),
        "sparsity": rms(model.params_["sparsity"], drawn.params["sparsity"]),
        "row_weights": rms(model.row_weights_, drawn.row_weights[:, rows]),
        "column_weights": rms(model.column_weights_, drawn.column_weights[:, columns]),
    }


@dataclass(frozen=True)
class Design:
    """`flatten` makes the matrix that the simpler model, an LBM of this `family`, is given."""

    draw: Callable[[np.random.Generator], Simulation]
    estimator: Callable[..., Any]
    errors: Callable[[Simulation, Any], dict[str, float]]
    flatten: Callable[[Any], np.ndarray]
    family: str


DESIGNS = {
    "vector": Design(draw_vectors, lbmx.LatentBlockModel, vector_errors, cell_means, "gaussian"),
    "functional": Design(
        draw_curves, lbmx.FunctionalBlockModel, curve_errors, cell_means, "gaussian"
    ),
    "topic": Design(draw_texts, lbmx.TopicBlockModel, text_errors, links, "bernoulli"),
    "dynamic": Design(
        draw_counts, lbmx.DynamicBlockModel, count_errors, lambda x: np.nansum(x, 2), "poisson"
    ),
}


def agreement(drawn: Simulation, model: Any, prefix: str) -> dict[str, float]:
    """Over time, every (item, time) is one item, and a static label stands at every time."""
    found = {}
    for side in "row", "column":
        truth, labels = getattr(drawn, f"{side}_labels").T, getattr(model, f"{side}_labels_").T
        found[f"{prefix}{side} ARI"] = ari(truth.ravel(), np.resize(labels, truth.size))
    return found


def measure(design: Design, seed: int) -> dict[str, float]:
    """Parameters are compared where the sizes are right: by root mean square, unless named."""
    drawn, start = design.draw(np.random.default_rng(seed)), time.process_time()
    model = design.estimator(random_state=seed).fit(drawn.data)
    seconds = time.process_time() - start
    simpler = lbmx.LatentBlockModel(
        SIZES, family=design.family, degree_corrected=False, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # it empties clusters
        simpler.fit(design.flatten(drawn.data))
    right = model.n_clusters_ == SIZES
    if "topics" in drawn.params:
        right &= model.n_topics_ == len(drawn.params["topics"])
    errors = design.errors(drawn, model) if right else {}
    return (
        {"planted sizes": float(right)}
        | agreement(drawn, model, "")
        | agreement(drawn, simpler, "simpler model's ")
        | {f"error of {name}": x for name, x in errors.items()}
        | {"CPU seconds": seconds}
    )


def main(arguments: list[str] | None = None) -> dict[str, pd.DataFrame]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(DESIGNS), default=list(DESIGNS))
    parser.add_argument("--quick", action="store_true", help="one draw in place of ten")
    options, tables = parser.parse_args(arguments), {}
    for name in options.models:
        seeds = range(1 if options.quick else 10)
        table = tables[name] = pd.DataFrame(measure(DESIGNS[name], seed) for seed in seeds)
        print(f"\n{name}: the planted sizes in {table['planted sizes'].sum():.0f} of {len(table)}")
        summary = table.drop(columns="planted sizes").agg(["mean", "median", "min", "max"])
        print(summary.T.to_string(float_format="{:.3f}".format), flush=True)
    return tables


if __name__ == "__main__":
    main()
