"""Clustering error as d grows: designs M1 to M6, two mixtures and two block models.

python -m experiments.studies.errors [--out results/studies] [--quick]
"""

import pandas as pd

from experiments.studies.frame import error_table, show, study
from lbmx import LatentBlockModel, studies
from lbmx.mixture import GaussianMixture

COLUMNS = [5, 10, 20, 50, 100, 200, 500, 1000]
METHODS = {
    "LBM 2 x 1": LatentBlockModel((2, 1), family="gaussian", init="kmeans"),
    "LBM 2 x 2": LatentBlockModel((2, 2), family="gaussian", init="kmeans"),
    "spherical": GaussianMixture(2, covariance_type="spherical"),
    "full": GaussianMixture(2, covariance_type="full"),
}


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with study("errors", __doc__, arguments) as this:
        tables = []
        for name, design in studies.DESIGNS.items():
            columns = [100] if this.quick else COLUMNS + [2000, 5000] * (name == "M5")
            tables.append(this.run({name: design}, METHODS, n=30, d=columns))
        table = pd.concat(tables, ignore_index=True)
        this.keep(table)
        this.draw(studies.plot(table))
        show("Mean error (standard error)", error_table(table))
        errors = table.pivot(index=["design", "d", "replicate"], columns="method", values="error")
        gaps = (errors["spherical"] - errors["LBM 2 x 2"]).groupby(["design", "d"])
        show("Spherical less LBM 2 x 2, on the same samples", gaps.agg(["mean", "sem"]).round(3))
        show("Share of the fits", table.groupby("method")[["batched", "converged"]].mean())
    return table


if __name__ == "__main__":
    main()
