"""30 replicates as one batch, against a loop over `fit` with the same settings and seeds.

    python -m experiments.benchmarks.replicates [--columns 100] [--quick]

Each time is the least of several warm runs, the batch and the loop taken in turn. `same` counts the
replicates whose rows the two partition alike, and `batched` those that the batch did not leave to
`fit`.
"""

import argparse
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from lbmx import studies
from lbmx.metrics import accuracy
from lbmx.mixture import GaussianMixture

METHODS = {
    "full mixture": GaussianMixture(2, covariance_type="full"),
    "spherical mixture": GaussianMixture(2, covariance_type="spherical"),
}


def race(method: Any, matrices: list[np.ndarray], repeats: int) -> dict[str, Any]:
    seeds = range(len(matrices))
    runs = {
        "loop": lambda: [
            clone(method).set_params(random_state=seed).fit(X).labels_
            for X, seed in zip(matrices, seeds, strict=True)
        ],
        "batch": lambda: studies.fit_replicates(method, matrices, seeds),
    }
    labels, fits = (run() for run in runs.values())
    least = dict.fromkeys(runs, np.full(2, np.inf))
    for _ in range(repeats):
        for name, run in runs.items():
            start = np.array([time.perf_counter(), time.process_time()])
            run()
            least[name] = np.minimum(
                least[name], [time.perf_counter(), time.process_time()] - start
            )
    wall, cpu = least["loop"] / least["batch"]
    return {f"{name} ms": 1e3 * seconds[0] for name, seconds in least.items()} | {
        "ratio": wall,
        "CPU ratio": cpu,
        "same": sum(accuracy(z, fit.labels) == 1 for z, fit in zip(labels, fits, strict=True)),
        "batched": sum(fit.batched for fit in fits),
    }


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--quick", action="store_true", help="one case, and one run of it")
    options = parser.parse_args(arguments)
    first = next(iter(METHODS))
    cases = [(design, first) for design in ("M5", "M1", "M2", "M3", "M4", "M6")]
    cases += [("M5", name) for name in METHODS if name != first]
    rows = []
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for design, name in cases[:1] if options.quick else cases:
            samples = (
                studies.draw(studies.DESIGNS[design], 30, options.columns, i) for i in range(30)
            )
            times = race(METHODS[name], [each.data for each in samples], 1 if options.quick else 5)
            rows.append({"design": design, "method": name} | times)
    table = pd.DataFrame(rows)
    print(table.round(1).to_string(index=False))
    return table


if __name__ == "__main__":
    main()
