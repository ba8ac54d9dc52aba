"""How often 95% intervals hold the truth: python -m inference.coverage [--quick]

Each simulation is a 120 x 80 Poisson matrix with 2 x 2 clusters that overlap: about one row and
one column in ten are misassigned. Engines have their default settings.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import lbmx
from lbmx.metrics import accuracy, matching

RATES = np.array([[1.0, 1.55], [1.3, 1.15]])
WEIGHTS = np.array([0.6, 0.4]), np.array([0.55, 0.45])


def simulation(seed: int, engine: str) -> pd.DataFrame:
    """A line for each parameter, under its true cluster numbers."""
    drawn = lbmx.simulate(
        (120, 80),
        2,
        "poisson",
        {"rate": RATES},
        row_weights=WEIGHTS[0],
        column_weights=WEIGHTS[1],
        random_state=seed,
    )
    model = lbmx.LatentBlockModel(
        2, family="poisson", engine=engine, degree_corrected=False, random_state=seed
    )
    table = model.fit(drawn.data).summary(weights=True)
    pairs = (drawn.row_labels, model.row_labels_), (drawn.column_labels, model.column_labels_)
    rows, columns = (list(matching(*pair).values()) for pair in pairs)
    names = [f"rate {k}, {l}" for k in rows for l in columns]
    names += [f"row weight {k}" for k in rows] + [f"column weight {l}" for l in columns]
    truth = np.r_[RATES[np.ix_(rows, columns)].ravel(), WEIGHTS[0][rows], WEIGHTS[1][columns]]
    covered = table["lower"].le(truth) & table["upper"].ge(truth)
    table = table.assign(
        engine=engine, parameter=names, covered=covered, misassigned=1 - accuracy(*pairs[0])
    )
    return table[~table["parameter"].str.endswith("weight 1")]  # which the first determines


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--engines", nargs="+", default=["sgd-gibbs", "gibbs", "mean-field"])
    parser.add_argument("--quick", action="store_true", help="10 simulations")
    options = parser.parse_args(arguments)
    seeds = range(10 if options.quick else options.simulations)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        table = pd.concat(simulation(seed, engine) for engine in options.engines for seed in seeds)
    coverage = table.pivot_table(
        "covered", "parameter", "engine", margins=True, margins_name="pooled"
    )
    coverage = coverage[options.engines]
    print(f"{table['misassigned'].mean():.1%} of the rows are misassigned.")
    print((100 * coverage).round(1).to_string())
    return coverage


if __name__ == "__main__":
    main()
