"""M1 to M6 with L chosen by ICL, beside k-means and PCA then a mixture; and the golub data.

    python -m experiments.studies.beyond [--out results/studies] [--quick]

golub is read from LBMX_SHARED (by default ../shared), and left out if it is not there.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from experiments.studies.frame import Study, error_table, show, study
from lbmx import LatentBlockModel, studies
from lbmx.mixture import GaussianMixture

COLUMNS = [10, 100, 1000]
BASELINES = {
    "k-means": KMeans(2, n_init=10),
    "PCA, then a mixture": make_pipeline(PCA(2), GaussianMixture(2)),
}
METHODS = {
    "LBM 2 x L by ICL": LatentBlockModel((2, "auto"), family="gaussian", criterion="icl"),
    "LBM 2 x 2": LatentBlockModel((2, 2), family="gaussian"),
} | BASELINES


def column_clusters(model: Any, sample: studies.Sample) -> dict[str, float]:
    return {"L": model.n_clusters_[1]} if isinstance(model, LatentBlockModel) else {}


def golub(this: Study) -> pd.DataFrame | None:
    """The data never changes here, so replicates differ only by their seeds."""
    shared = os.environ.get("LBMX_SHARED", Path(__file__).parents[3] / "shared")
    folder = Path(shared, "data/matrices")
    if not (folder / "golub.csv").is_file():
        print(f"\ngolub is left out: {folder} has no golub.csv. Set LBMX_SHARED.")
        return None
    X, labels = pd.read_csv(folder / "golub.csv"), np.loadtxt(folder / "golub_labels.txt", str)
    methods = METHODS | {
        "LBM 2 x 1": LatentBlockModel((2, 1), family="gaussian"),
        "spherical": GaussianMixture(2, covariance_type="spherical"),
        "full": GaussianMixture(2, covariance_type="full"),
    }
    table = this.run(
        {"golub": lambda rng, n, d: (X, labels)},
        {"k-means": methods["k-means"]} if this.quick else methods,
        n=len(X),
        d=X.shape[1],
        measure=column_clusters,
    )
    this.keep(table, "golub")
    columns = [name for name in ("error", "L") if name in table]
    show("golub", table.groupby("method", sort=False)[columns].agg(["mean", "min", "max"]))
    return table


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with study("beyond", __doc__, arguments) as this:
        methods = {name: x for name, x in METHODS.items() if not this.quick or name != "LBM 2 x 2"}
        columns = {name: COLUMNS + [5000] * (name == "M5") for name in studies.DESIGNS}
        table = pd.concat(
            this.run({name: studies.DESIGNS[name]}, methods, n=30, d=d, measure=column_clusters)
            for name, d in ({"M5": [100]} if this.quick else columns).items()
        )
        this.keep(table)
        this.draw(studies.plot(table))
        show("Mean error (standard error)", error_table(table))
        chosen = table.query("method == 'LBM 2 x L by ICL'").reset_index()
        show("Times that ICL chose each L", pd.crosstab([chosen.design, chosen.d], chosen.L))
        real = golub(this)
    return pd.concat([table, real], ignore_index=True)


if __name__ == "__main__":
    main()
