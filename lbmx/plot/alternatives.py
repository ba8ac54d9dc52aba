"""Other solutions than the chosen one: those of the starts, and those that merges give."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from lbmx import diagnostics
from lbmx.plot.common import CHOSEN, axes, plain_numbers, scatter_gaps, side_number, whole_numbers
from lbmx.views.matrices import fitted_of
from lbmx.views.panel import distinct


def starts(model: Any, *, bins: int = 30, ax: Axes | None = None) -> Axes:
    """The distribution of the starts' final objectives, by kind of start, with a line at the best.

    Parameters
    ----------
    model : block model, fitted at a fixed size
        Give it many starts, such as `init="random", n_init=100`.
    bins : int
        The number of bars of the histogram.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import lbmx
    >>> X = np.kron(np.ones((6, 4)), np.eye(2))
    >>> ax = starts(lbmx.LatentBlockModel(2, init="kmeans", n_init=3).fit(X))
    >>> int(sum(bar.get_height() for bar in ax.patches))
    3
    """
    fitted_of(model)
    if model.starts_ is None:
        raise ValueError(
            "The model keeps no starts: fit it at a fixed `n_clusters`, with `n_init`."
        )
    table = model.starts_[np.isfinite(model.starts_["objective"])]
    ax, kinds = axes(ax), dict(list(table.groupby("kind", sort=False)["objective"]))
    low, best = table["objective"].min(), table["objective"].max()
    # Less than one nat apart, objectives differ by where their runs stopped.
    span = min(low, best - 1), best
    ax.hist(
        [*kinds.values()],
        bins,
        range=span,
        stacked=True,
        label=[*kinds],
        color=distinct(len(kinds)),
    )
    ax.axvline(best, color=CHOSEN["edgecolors"])
    title = f"{len(table)} starts, {table['partition'].nunique()} distinct partition(s)"
    ax.legend(title=title, frameon=False, loc="upper left", ncols=3)
    ax.set(xlabel="Final objective", ylabel="Starts")
    ax.set_ylim(top=1.35 * ax.get_ylim()[1])  # room for the legend
    plain_numbers(ax, "x")
    ax.locator_params("x", nbins=4)
    whole_numbers(ax.yaxis)
    return ax


def solution_plane(model: Any, *, ax: Axes | None = None) -> Axes:
    """The starts' partitions on their principal plane, with a ring around the best.

    A disc grows with the number of starts that ended there. See `lbmx.diagnostics.solution_plane`.

    Parameters
    ----------
    model : block model, fitted at a fixed size
        Give it many starts, such as `init="random", n_init=100`.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import lbmx
    >>> X = np.kron(np.ones((6, 4)), np.eye(2))
    >>> solution_plane(lbmx.LatentBlockModel(2, init="kmeans", n_init=3).fit(X)).get_xlabel()
    'Principal axis 1'
    """
    fitted_of(model)
    groups = diagnostics.solution_plane(model).groupby("partition")
    table = groups[["x", "y", "objective"]].max().assign(count=groups.size())
    table = table.sort_values("objective")  # the best are drawn on top
    ax, x, y = axes(ax), table["x"], table["y"]
    areas = 30 + 270 * table["count"] / table["count"].sum()
    scatter_gaps(ax, x, y, areas, table["objective"], "Objective", edgecolors="black", lw=0.3)
    ax.scatter(x.iloc[-1], y.iloc[-1], **CHOSEN | {"s": areas.iloc[-1] + 250})
    ax.set(xlabel="Principal axis 1", ylabel="Principal axis 2")
    return ax


def merge_tree(
    model: Any,
    X: Any,
    side: str = "rows",
    *,
    covariates: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The clusters of one side as a dendrogram, from `lbmx.diagnostics.merge_tree`.

    A join's height is the most ICL lost up to that merge, those of the other sides included.

    Parameters
    ----------
    model : fitted block model
        The model to draw.
    X : matrix or graph
        The data that the model was fitted on.
    side : "rows", "columns", or a set's name
        The side whose clusters are drawn.
    covariates : dict, optional
        The family's covariates, as in `fit`.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import lbmx
    >>> X = np.kron(np.ones((6, 4)), np.eye(2))
    >>> len(merge_tree(lbmx.LatentBlockModel(2).fit(X), X).collections[0].get_segments())
    1
    """
    fitted = fitted_of(model)
    number = side_number(fitted, side)
    merges = diagnostics.merge_tree(model, X, covariates=covariates)
    merges["height"] = (-merges["gain"].astype(float)).cumsum().cummax().clip(lower=0)
    own = merges[merges["side"] == (fitted.side_names[number][:-1] or "node")]
    counts = fitted.solution.partition.counts[number]
    leaves = {k: [k] for k in range(len(counts))}
    for kept, absorbed in zip(own["kept"], own["absorbed"], strict=True):
        leaves[kept] += leaves.pop(absorbed)
    order = [k for group in leaves.values() for k in group]

    tops, joins = {k: (float(place), 0.0) for place, k in enumerate(order)}, []
    for kept, absorbed, height in zip(own["kept"], own["absorbed"], own["height"], strict=True):
        left, right = tops[kept], tops.pop(absorbed)
        joins.append([left, (left[0], height), (right[0], height), right])
        tops[kept] = (left[0] + right[0]) / 2, height
    ax = axes(ax)
    ax.add_collection(LineCollection(joins, colors=distinct(1)))
    labels = [f"{k}\n({counts[k]:,})" if len(order) <= 12 else str(k) for k in order]
    ax.set_xticks(range(len(order)), labels, size="small")
    ax.set(xlim=(-0.5, len(order) - 0.5), ylim=(0, 1.05 * max([1, *own["height"]])))
    ax.set(xlabel="Cluster (size)" if len(order) <= 12 else "Cluster", ylabel="ICL lost")
    return ax
