"""Where 100 random starts of VEM end, at two tolerances, in a Gaussian and a binary block model.

python -m experiments.studies.maxima [--out results/studies] [--quick]
"""

from itertools import product

import pandas as pd
from matplotlib.figure import Figure

import lbmx
from experiments.studies.frame import show, study

TOLERANCES = 1e-5, 1e-11  # the default; and one that takes float64
SAME = 0.01  # nats, within which two ends count as one
CASES = {
    "gaussian": ((2, 2), {"mean": [[0, 0.5], [0.5, 0]], "variance": [[1, 1], [1, 1]]}),
    "bernoulli": ((3, 3), {"probability": [[0.7, 0.3, 0.3], [0.7, 0.7, 0.3], [0.3, 0.7, 0.7]]}),
}


def ends(family: str, tol: float, starts: int) -> pd.DataFrame:
    """A row for each start. The seed gives both tolerances the same starts."""
    sizes, params = CASES[family]
    X = lbmx.simulate((50, 50), sizes, family, params, random_state=0).data
    model = lbmx.LatentBlockModel(sizes, family=family, init="random", n_init=starts)
    model.set_params(tol=tol, max_iter=20_000, dtype="float64", random_state=0)
    return lbmx.diagnostics.solution_plane(model.fit(X)).assign(family=family, tol=tol)


def describe(starts: pd.DataFrame) -> pd.Series:
    best, empty = starts.objective > starts.objective.max() - SAME, starts.empty_clusters > 0
    return pd.Series(
        {
            "distinct ELBOs": 1 + (starts.objective.sort_values().diff() > SAME).sum(),
            "distinct partitions": starts.partition.nunique(),
            "starts at the best ELBO": best.sum(),
            "starts at its partition": (
                starts.partition == starts.partition[starts.objective.idxmax()]
            ).sum(),
            "others, with an empty cluster": (empty & ~best).sum(),
            "worst less best": starts.objective.min() - starts.objective.max(),
            "median iterations, best": starts.n_iter[best].median(),
            "median iterations, others": starts.n_iter[~best].median(),
            "most iterations": starts.n_iter.max(),
            "not converged": (~starts.converged).sum(),
        }
    )


def picture(table: pd.DataFrame) -> Figure:
    figure = Figure((9.3, 5.2), layout="constrained")
    for (family, own), (curve, *planes) in zip(
        table.groupby("family", sort=False), figure.subplots(2, 3), strict=False
    ):
        gaps = own.objective - own.objective.max()
        for (tol, starts), plane in zip(own.groupby("tol", sort=False), planes, strict=True):
            curve.ecdf(
                gaps[starts.index], label=f"tol = {tol:g}", ls="-" if tol == TOLERANCES[0] else "--"
            )
            spots = starts.assign(gap=gaps).groupby("partition")
            spots = spots.agg(
                x=("x", "first"), y=("y", "first"), gap=("gap", "max"), n=("x", "size")
            )
            dots = plane.scatter(spots.x, spots.y, 12 * spots.n, spots.gap, vmin=gaps.min(), vmax=0)
            plane.set(title=f"Partitions, tol = {tol:g}")
            plane.margins(0.2)
        figure.colorbar(dots, ax=planes, label="ELBO less the best")
        curve.set(title=family.title(), xlabel="ELBO less the best", ylabel="share of starts")
        curve.legend(frameon=False)
    return figure


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with study("maxima", __doc__, arguments) as this:
        cases = product(list(CASES)[: 1 if this.quick else None], TOLERANCES)
        table = pd.concat(ends(*case, 8 if this.quick else 100) for case in cases)
        table = table.rename_axis("start").reset_index()
        this.keep(table)
        this.draw(picture(table))
        groups = table.groupby(["family", "tol"], sort=False)
        show("How the starts end", pd.DataFrame({case: describe(x) for case, x in groups}))
    return table


if __name__ == "__main__":
    main()
