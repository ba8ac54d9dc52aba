"""Empty clusters and one-cell blocks: among all labellings, and among the ends of real fits.

    python -m experiments.studies.degenerate [--out results/studies] [--quick]

The fits are Gaussian with 4 x 4 clusters, on design M1, which has 2 x 1.
"""

from fractions import Fraction
from math import comb, factorial, perm
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import stirling2

from experiments.studies.frame import show, study
from lbmx import LatentBlockModel, studies

SIZE = 4
SHAPES = [(9, 9), (50, 50)]
ENGINES = ["vem", "cem", "sem-gibbs", "sgd-gibbs", "gibbs", "v-bayes", "mean-field"]
STARTS = ["random", "kmeans", "spectral", "auto"]


def full_share(n: int, K: int) -> Fraction:
    """The share of the labellings of n items that leave none of K clusters empty."""
    return Fraction(int(stirling2(n, K, exact=True)) * factorial(K), K**n)


def empty_ratio(n: int, d: int, K: int, L: int) -> Fraction:
    """Labellings with an empty cluster: those of rows and columns, over those of rows alone."""
    return L**d * (1 - full_share(n, K) * full_share(d, L)) / (1 - full_share(n, K))


def given_alone_share(n: int, K: int) -> Fraction:
    """The share of labellings in which a given item is alone in its cluster."""
    return Fraction(K - 1, K) ** (n - 1)


def some_alone_share(n: int, K: int) -> Fraction:
    """The share in which some item is, by inclusion and exclusion over such clusters."""
    terms = (comb(K, j) * perm(n, j) * (K - j) ** (n - j) for j in range(1, min(n, K) + 1))
    return Fraction(sum((-1) ** j * term for j, term in enumerate(terms)), K**n)


def formulas() -> pd.DataFrame:
    lines = {
        f"n = d = {n}, K = L = {K}": {
            "empty, blocks over rows": empty_ratio(n, n, K, K),
            "an empty cluster": 1 - full_share(n, K) ** 2,
            "a given column alone": given_alone_share(n, K),
            "some row alone": some_alone_share(n, K),
            "a one-cell block": some_alone_share(n, K) ** 2,
        }
        for n, K in [(5, 2), (9, 4), (50, 4)]
    }
    return pd.DataFrame(lines).map(lambda x: f"{round(x):,}" if 1 < x < 1e9 else f"{float(x):.3g}")


def endings(model: Any, sample: studies.Sample) -> dict[str, float]:
    """Of the model that `fit` returns; and of its starts, before any refill."""
    lone = [(np.bincount(z) == 1).any() for z in (model.row_labels_, model.column_labels_)]
    found = {"fit_empty": model.n_clusters_ != (SIZE, SIZE), "fit_one_cell": all(lone)}
    if model.init == "auto":  # its starts are VEM's, whatever the engine
        return found
    return found | {
        "start_empty": (model.starts_.empty_clusters > 0).mean(),
        "start_one_cell": model.starts_.one_cell_block.mean(),
    }


def picture(shares: pd.DataFrame) -> Figure:
    figure, shapes = Figure((9.3, 5), layout="constrained"), shares.groupby("n")
    rows = figure.subplots(len(shapes), len(shares.columns), squeeze=False, sharey=True)
    for (n, own), row in zip(shapes, rows, strict=True):
        for name, axes in zip(own, row, strict=True):
            grid = own.loc[n, name].dropna().unstack()
            grid = grid.loc[
                [x for x in ENGINES if x in grid.index], [x for x in STARTS if x in grid]
            ]
            axes.imshow(grid, cmap="Oranges", vmin=0, vmax=1.5, aspect="auto")
            for (i, j), share in np.ndenumerate(grid):
                axes.text(j, i, f"{100 * share:.0f}", ha="center", va="center", size="small")
            axes.set_xticks(range(grid.shape[1]), grid.columns, size="x-small")
            axes.set_yticks(range(len(grid)), grid.index)
            who, what = name.split("_", 1)
            axes.set_title(f"{n} x {n}: % of {who}s, {what.replace('_', ' ')}", size="small")
    return figure


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with study("degenerate", __doc__, arguments) as this:
        show("Among all labellings", formulas())
        methods = {
            f"{engine} {init}": LatentBlockModel(
                SIZE, family="gaussian", engine=engine, init=init, n_init=4
            )
            for engine in ENGINES[: 1 if this.quick else None]
            for init in STARTS[: 2 if this.quick else None]
        }
        design = {"M1": studies.DESIGNS["M1"]}
        table = pd.concat(
            this.run(design, methods, n=n, d=d, measure=endings)
            for n, d in SHAPES[: 1 if this.quick else None]
        )
        table[["engine", "init"]] = table.method.str.split(expand=True)
        this.keep(table)
        names = ["start_empty", "fit_empty", "start_one_cell", "fit_one_cell"]
        shares = table.groupby(["n", "engine", "init"], sort=False)[names].mean()
        this.draw(picture(shares.rename_axis(["n", None, None])))
        show("Among the ends of fits", shares.round(3))
    return table


if __name__ == "__main__":
    main()
