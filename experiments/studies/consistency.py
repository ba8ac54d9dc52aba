"""Label and parameter error of a well-specified 3 x 2 block model, as n and d grow together.

python -m experiments.studies.consistency [--out results/studies] [--quick]
"""

from itertools import permutations, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import lbmx
from experiments.studies.frame import show, study
from lbmx import studies

SIZES = [25, 50, 100, 200, 400]
CASES = {
    "gaussian": {"mean": [[0, 0.6], [0.6, 0], [0.6, 0.6]], "variance": np.ones((3, 2))},
    "bernoulli": {"probability": [[0.35, 0.65], [0.65, 0.35], [0.65, 0.65]]},
}
ERRORS = ["error", "column_error", "parameter_error"]


def design(family: str) -> Any:
    def draw(rng: np.random.Generator, n: int, d: int) -> studies.Sample:
        drawn = lbmx.simulate((n, d), (3, 2), family, CASES[family], random_state=rng)
        return studies.Sample(drawn.data, drawn.row_labels, truth=drawn)

    return draw


def distance(true: np.ndarray, found: np.ndarray) -> float:
    """The root mean square gap between two tables of blocks, under the best numbering.

    Where clusters were left empty, each of the others may stand for several true ones.
    """
    rows, columns = (
        permutations(range(k)) if k == size else product(range(k), repeat=size)
        for k, size in zip(found.shape, true.shape, strict=True)
    )
    return min(np.mean((found[np.ix_(*at)] - true) ** 2) for at in product(rows, columns)) ** 0.5


def other_errors(model: Any, sample: studies.Sample) -> dict[str, float]:
    truth, site = sample.truth, "mean" if "mean" in model.params_ else "probability"
    labels, true = (truth.row_labels, truth.column_labels), truth.params[site]
    cells = pd.DataFrame(truth.data).groupby(labels[0]).mean().T.groupby(labels[1]).mean().T
    return {
        "column_error": 1 - lbmx.metrics.accuracy(truth.column_labels, model.column_labels_),
        "parameter_error": distance(true, model.params_[site]),
        "known_labels_error": distance(true, cells.to_numpy()),
    }


def picture(table: pd.DataFrame) -> Figure:
    figure = Figure((9.3, 2.8), layout="constrained")
    titles = "Rows misassigned", "Columns misassigned", "Error of the block means"
    for axes, value, title in zip(figure.subplots(1, 3), ERRORS, titles, strict=True):
        for name, line in studies.summarise(table, value).groupby("design", sort=False):
            axes.errorbar(line.n, line["mean"], line.upper - line["mean"], marker=".", label=name)
        axes.set(title=title, xlabel="n = d", xscale="log")
        axes.set_xticks(table.n.unique(), table.n.unique())
        axes.set_xticks([], minor=True)
    known = table.pivot_table("known_labels_error", "n", "design", sort=False)
    axes.plot(known, "k--", linewidth=1)[0].set_label("with the true labels")
    axes.set_yscale("log")
    axes.legend(frameon=False, fontsize="small")
    return figure


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with study("consistency", __doc__, arguments) as this:
        designs = {name: design(name) for name in list(CASES)[: 1 if this.quick else None]}
        method = {"LBM": lbmx.LatentBlockModel((3, 2), init="kmeans" if this.quick else "auto")}
        table = pd.concat(
            this.run(designs, method, n=n, d=n, measure=other_errors)
            for n in ([200] if this.quick else SIZES)
        )
        this.keep(table)
        this.draw(picture(table))
        exact = table.assign(all_labels_right=table.error + table.column_error == 0)
        names = [*ERRORS, "known_labels_error", "all_labels_right"]
        show("Means", exact.groupby(["design", "n"])[names].mean())
    return table


if __name__ == "__main__":
    main()
