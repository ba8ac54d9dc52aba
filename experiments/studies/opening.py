"""Mixtures from 1 to 20 columns: density error, clustering error, and parameter counts.

python -m experiments.studies.opening [--out results/studies] [--quick]
"""

import math
from typing import Any

import numpy as np
import pandas as pd
import sklearn.mixture
from matplotlib.figure import Figure
from scipy.stats import multivariate_normal

from experiments.studies.frame import error_table, show, study
from lbmx import families, studies
from lbmx.mixture import GaussianMixture

COLUMNS = [1, 2, 5, 10, 15, 20]
CASES = [("M1", 30), ("M3", 100), ("M2", 30), ("M1", 100)]
METHODS = {
    "diagonal": GaussianMixture(2, covariance_type="diag"),
    "full": GaussianMixture(2, covariance_type="full"),
    "one full covariance": sklearn.mixture.GaussianMixture(2, covariance_type="tied", n_init=9),
}


def with_test_rows(design: studies.TwoGaussians, count: int = 2000) -> Any:
    """The design, with fresh rows and their true log-density in each sample's `truth`."""

    def draw(rng: np.random.Generator, n: int, d: int) -> studies.Sample:
        sample, fresh = design(rng, n, d), design(rng, count, d).data
        noise = multivariate_normal(cov=np.where(np.eye(d), 1, design.correlation))
        mixed = np.logaddexp(noise.logpdf(fresh), noise.logpdf(fresh - design.shift(d)))
        return sample._replace(truth=(fresh, mixed.mean() - math.log(2)))

    return draw


def divergence(model: Any, sample: studies.Sample) -> dict[str, float]:
    """Kullback-Leibler, from the true density to the fitted one, by Monte Carlo."""
    fresh, true = sample.truth
    return {"divergence": true - model.score(fresh)}


def parameter_counts(d: int) -> dict[str, int]:
    """With two row clusters, and the free proportions."""
    groups = {"LBM 2 x 1": 1, "LBM 2 x 2": min(2, d), "LBM 2 x sqrt(d)": math.isqrt(d)}
    blocks = {name: L + families.gaussian().n_params(2, L, False) for name, L in groups.items()}
    covariances = d, d * (d + 1) // 2
    return blocks | {
        "diagonal": 1 + 2 * d + 2 * covariances[0],
        "full": 1 + 2 * d + 2 * covariances[1],
        "one full covariance": 1 + 2 * d + covariances[1],
    }


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with study("opening", __doc__, arguments) as this:
        table = pd.concat(
            this.run(
                {name: with_test_rows(studies.DESIGNS[name])},
                METHODS,
                n=30 if this.quick else n,
                d=5 if this.quick else COLUMNS,
                measure=divergence,
            )
            for name, n in (CASES[:3] if this.quick else CASES)
        )
        this.keep(table)
        this.draw(studies.plot(table.query("design != 'M1' or n == 30")))
        show("Mean error (standard error)", error_table(table))

        # A cluster with fewer rows than columns has a divergence that only its ridge bounds.
        basic = table.query("design == 'M1' and n == n.max()")
        medians = basic.pivot_table("divergence", "d", "method", "median", sort=False)
        counts = pd.DataFrame(map(parameter_counts, range(1, 21)), pd.RangeIndex(1, 21, name="d"))
        figure = Figure((8, 3), layout="constrained")
        left, right = figure.subplots(1, 2)
        title = f"M1, n = {basic.n.max()}"
        medians.plot(ax=left, logy=True, marker="o", title=title, ylabel="median divergence")
        counts[[*METHODS, *counts.columns[:3]]].plot(ax=right, logy=True, ylabel="parameters")
        left.get_legend().remove()
        right.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        this.draw(figure, "density")
        show(f"Median Kullback-Leibler divergence, {title}", medians)
        show("Parameters", counts.loc[COLUMNS])
    return table


if __name__ == "__main__":
    main()
