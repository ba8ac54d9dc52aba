"""Every engine on easy, medium and hard planted problems: python -m inference.study [--quick]

Each replicate is a 150 x 100 binary matrix with 5 x 4 clusters of unequal sizes, whose blocks'
chances are drawn within `contrast` of 1/2. On each, the engines share 4 random starts, which shows
how they escape poor optima, and then lbmx's default start, which shows what users get.
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd

import lbmx
from inference.annealed import AnnealedVEM

CONTRASTS = {"easy": 0.4, "medium": 0.28, "hard": 0.2}
ENGINES = [*lbmx.engines.BY_NAME, AnnealedVEM(), ["sem-gibbs", "vem"]]


def replicate(level: str, init: str, seed: int, engines: list) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    chances = {"probability": 0.5 + CONTRASTS[level] * rng.uniform(-1, 1, (5, 4))}
    weights = {"row_weights": np.linspace(1, 3, 5), "column_weights": np.linspace(1, 3, 4)}
    drawn = lbmx.simulate((150, 100), (5, 4), "bernoulli", chances, random_state=rng, **weights)
    n_init = "auto" if init == "auto" else 4
    table = lbmx.compare(
        drawn.data,
        (5, 4),
        engines,
        labels=drawn.labels,
        init=init,
        n_init=n_init,
        random_state=seed,
    )
    truth = lbmx.LatentBlockModel((5, 4), init=(drawn.row_labels, drawn.column_labels))
    shortfall = truth.fit(drawn.data).elbo_ - table["elbo"]
    return table.assign(level=level, init=init, shortfall=shortfall, ms=1e3 * table["run_time"])


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--quick", action="store_true", help="two engines on one easy problem")
    options = parser.parse_args(arguments)
    cases = itertools.product(CONTRASTS, ("random", "auto"), range(options.replicates))
    if options.quick:
        cases = itertools.product(["easy"], ("random", "auto"), [0])
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        table = pd.concat(
            replicate(*case, ENGINES[: 2 if options.quick else None]) for case in cases
        )
    columns = ["ari", "shortfall", "empty_clusters", "n_iter", "ms"]
    means = table.groupby(["level", "init", "engine"], sort=False)[columns].mean()
    print("Means. `shortfall` is the ELBO under that of VEM started at the true labels.")
    print(means.round(2).to_string())
    return means


if __name__ == "__main__":
    main()
