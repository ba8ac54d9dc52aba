"""How often `lbmx.diagnostics.check` flags a wrong model, and how often the true one."""

from collections.abc import Callable
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import lbmx
from experiments.studies.frame import show, study

SHAPE, SIZES = (100, 60), (3, 2)
RATES = np.array([[3, 1], [1, 3], [2, 2]])


@lbmx.family
def negative_binomial(exposure: Any) -> dist.Distribution:
    rate = numpyro.sample("rate", dist.Gamma(1.0, 1.0))
    concentration = numpyro.sample("concentration", dist.Gamma(2.0, 0.5))
    return dist.NegativeBinomial2(rate * exposure, concentration)


def means(rng: np.random.Generator, spread: float = 0.4) -> np.ndarray:
    rows, columns = (rng.integers(size, size=n) for size, n in zip(SIZES, SHAPE, strict=True))
    return RATES[rows][:, columns] * np.outer(*(rng.lognormal(0, spread, n) for n in SHAPE))


def overdispersed(rng: np.random.Generator) -> np.ndarray:
    return rng.poisson(means(rng) * rng.gamma(5, 1 / 5, SHAPE))


def graph(rng: np.random.Generator) -> np.ndarray:
    return lbmx.simulate(
        60, 3, params={"probability": 0.1 + 0.3 * np.eye(3)}, random_state=rng
    ).data


# (data, model) -> the generator and the family. The first three models are wrong.
CASES: dict[tuple[str, str], tuple[Callable, Any]] = {
    ("negative binomial", "Poisson"): (overdispersed, "poisson"),
    ("Student's t", "Gaussian"): (lambda rng: means(rng, 0) + rng.standard_t(5, SHAPE), "gaussian"),
    ("Gaussian with row effects", "Gaussian"): (
        lambda rng: rng.normal(means(rng, 0) + rng.normal(0, 0.3, (SHAPE[0], 1))),
        "gaussian",
    ),
    ("Poisson", "Poisson"): (lambda rng: rng.poisson(means(rng)), "poisson"),
    ("Poisson, mostly zeros", "Poisson"): (lambda rng: rng.poisson(means(rng) / 10), "poisson"),
    ("negative binomial", "negative binomial"): (overdispersed, negative_binomial),
    ("Gaussian", "Gaussian"): (lambda rng: rng.normal(means(rng, 0)), "gaussian"),
    ("Bernoulli", "Bernoulli"): (lambda rng: rng.random(SHAPE) < means(rng, 0) / 5, "bernoulli"),
    ("Bernoulli graph", "Bernoulli"): (graph, "bernoulli"),
}


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with study("calibration", __doc__, arguments) as this:
        lines = []
        for (data, name), (draw, family) in list(CASES.items())[: 1 if this.quick else None]:
            for seed in range(this.replicates):
                X = draw(np.random.default_rng(seed))
                kind = lbmx.StochasticBlockModel if draw is graph else lbmx.LatentBlockModel
                model = kind(3 if draw is graph else SIZES, family=family, random_state=seed).fit(X)
                flags = lbmx.diagnostics.check(model, X, random_state=seed)["flagged"]
                lines.append({"data": data, "model": name, "any": flags.any()} | flags.to_dict())
        table = pd.DataFrame(lines)
        this.keep(table)
        show(f"Flagged, of {this.replicates}", table.groupby(["data", "model"], sort=False).sum())
    return table


if __name__ == "__main__":
    main()
