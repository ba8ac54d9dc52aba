"""A declared negative binomial beside the built-in Poisson, on the variable genes of rnamix.

It reads the data from $LBMX_SHARED. Each family is timed in a process of its own, in CPU seconds.
"""

import multiprocessing
import os
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io

import lbmx
from experiments.studies.calibration import negative_binomial
from experiments.studies.frame import show, study

FAMILIES = {"Poisson": "poisson", "negative binomial": negative_binomial}


def genes() -> np.ndarray:
    folder = Path(os.environ.get("LBMX_SHARED", "../shared"))
    X = scipy.io.mmread(folder / "data/matrices/rnamix_counts.mtx.gz").toarray()
    return X[:, np.argsort(-X.var(0))[:150]]


def timed(X: np.ndarray, sizes: tuple[int, int], engine: str, family: str, seeds: int) -> dict:
    """The first fit compiles; the others are warm, and each has its own seed."""
    seconds, models = [], []
    for seed in 0, *range(seeds):
        model = lbmx.LatentBlockModel(sizes, family=FAMILIES[family], engine=engine)
        began = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            models.append(model.set_params(random_state=seed).fit(X))
        seconds.append(time.process_time() - began)
    line = {"cells": X.shape, "sizes": sizes, "engine": engine, "family": family}
    line |= {"first": seconds[0], "warm": np.mean(seconds[1:]), "elbo": models[0].elbo_}
    if engine == "gibbs":
        line["r_hat"] = [round(float(m.summary()["r_hat"].max()), 3) for m in models[1:]]
    return line


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    with study("declared", __doc__, arguments) as this:
        X, seeds = genes(), 1 if this.quick else 3
        cases = [(X, (7, 4), "vem"), (X[::4, :32], (3, 2), "gibbs"), (X[::4, :32], (7, 4), "gibbs")]
        with ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
        ) as pool:
            table = pd.DataFrame(
                pool.submit(timed, *case, family, seeds).result()
                for case in cases[: 1 if this.quick else None]
                for family in FAMILIES
            )
        this.keep(table)
        show("CPU seconds", table.astype({"elbo": int}))
        models = {name: lbmx.LatentBlockModel((7, 4), family=x) for name, x in FAMILIES.items()}
        show("Held-out cells", lbmx.compare_models(models, X).drop(columns="model"))
    return table


if __name__ == "__main__":
    main()
