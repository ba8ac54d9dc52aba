"""M1 to M6 and the golub data by the default model, beside three other methods.

    python -m experiments.studies.beyond [--out results/studies] [--quick]

golub is read from LBMX_SHARED (by default ../shared), and left out if it is not there.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from experiments.studies.frame import Study, error_table, show, study
from experiments.studies.rivals import FactorMixture, SparseKMeans
from lbmx import LatentBlockModel, studies

COLUMNS = [100, 1000]
METHODS = {
    "LBM, K = 2": LatentBlockModel((2, "auto")),
    "LBM, K chosen": LatentBlockModel(),
    "k-means": KMeans(2, n_init=10),
    "sparse k-means": SparseKMeans(),
    "factor analysers": FactorMixture(),
}


def sizes(model: Any, sample: studies.Sample) -> dict[str, float]:
    return {"K": model.n_clusters_[0]} if isinstance(model, LatentBlockModel) else {}


def golub(this: Study) -> pd.DataFrame | None:
    """The data never changes here, so replicates differ only by their seeds."""
    shared = os.environ.get("LBMX_SHARED", Path(__file__).parents[3] / "shared")
    folder = Path(shared, "data/matrices")
    if not (folder / "golub.csv").is_file():
        print(f"\ngolub is left out: {folder} has no golub.csv. Set LBMX_SHARED.")
        return None
    X, labels = pd.read_csv(folder / "golub.csv"), np.loadtxt(folder / "golub_labels.txt", str)
    methods = METHODS | {"LBM 2 x 2": LatentBlockModel((2, 2))}
    table = this.run(
        {"golub": lambda rng, n, d: (X, labels)},
        {"k-means": methods["k-means"]} if this.quick else methods,
        n=len(X),
        d=X.shape[1],
        measure=sizes,
    )
    this.keep(table, "golub")
    columns = [name for name in ("error", "K") if name in table]
    show("golub", table.groupby("method", sort=False)[columns].agg(["mean", "min", "max"]))
    return table


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with study("beyond", __doc__, arguments) as this:
        columns = {name: COLUMNS + [5000] * (name == "M5") for name in studies.DESIGNS}
        table = pd.concat(
            this.run({name: studies.DESIGNS[name]}, METHODS, n=30, d=d, measure=sizes)
            for name, d in ({"M5": [100]} if this.quick else columns).items()
        )
        this.keep(table)
        this.draw(studies.plot(table))
        show("Mean error (standard error)", error_table(table))
        chosen = table.query("method == 'LBM, K chosen'").reset_index()
        show("Times that each K was chosen", pd.crosstab([chosen.design, chosen.d], chosen.K))
        real = golub(this)
    return pd.concat([table, real], ignore_index=True)


if __name__ == "__main__":
    main()
