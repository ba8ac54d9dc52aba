"""How a fit was chosen, how it ended, and how sure it is."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lbmx.arguments import one_of
from lbmx.plot.common import (
    BESIDE,
    CHOSEN,
    PLAIN,
    axes,
    label_clusters,
    plain_numbers,
    scatter_gaps,
    side_number,
    whole_numbers,
)
from lbmx.results import parameters
from lbmx.selection.criteria import NAMES
from lbmx.views.blocks import deciding, visited
from lbmx.views.matrices import fitted_of
from lbmx.views.panel import distinct, edges, short

_BINS = 1000


def criterion(model: Any, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The criterion at every size that the search visited, with a ring around the one chosen.

    It is a curve where one number of clusters varied, and a map over K and L where both did. The
    sets of a mixed table are added up.

    Parameters
    ----------
    model : fitted block model
        It must have chosen its sizes, from "auto" or a range.
    name : str, optional
        A key of `criteria_`; by default the one that chose.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import lbmx, networkx as nx
    >>> model = lbmx.StochasticBlockModel(random_state=0).fit(nx.caveman_graph(3, 6))
    >>> criterion(model).get_xlabel()
    'Clusters'
    """
    fitted = fitted_of(model)
    if model.search_ is None:
        raise ValueError("The model has made no search: fit it with n_clusters='auto' or a range.")
    name = name or deciding(fitted)
    table, sizes = visited(model, name)
    ax, title = axes(ax), name.upper().replace("_", " ") if name in NAMES else name.capitalize()
    x, y = table[sizes[0]], table["value"]
    if len(sizes) == 1:
        ax.plot(x, y, "o-", markersize=4)
        ax.set(xlabel=sizes[0].capitalize(), ylabel=title)
        plain_numbers(ax, "y")
    else:
        x, y = table[sizes[1]], x
        area = float(np.clip(200 / max(np.ptp(x), np.ptp(y)), 4, 11)) ** 2
        scatter_gaps(ax, x, y, area, table["value"], title, marker="s")
        ax.set(xlabel=sizes[1].capitalize(), ylabel=sizes[0].capitalize())
        whole_numbers(ax.yaxis)
    ax.scatter(x[table["chosen"]], y[table["chosen"]], **CHOSEN, zorder=3)
    whole_numbers(ax.xaxis)
    return ax


def convergence(model: Any, parameter: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The objective by iteration of the final run; or a sampler's draws of one parameter.

    Parameters
    ----------
    model : fitted block model
        The model to draw.
    parameter : str, optional
        A key of `draws_`. Each chain has a colour, and each block a line in it.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import lbmx
    >>> model = lbmx.LatentBlockModel(2, random_state=0).fit(np.kron(np.ones((6, 4)), np.eye(2)))
    >>> len(convergence(model).lines[0].get_xdata()) == model.n_iter_
    True
    """
    fitted = fitted_of(model)
    if parameter is None:
        ax, history = axes(ax), model.history_
        ax.plot(np.arange(1, len(history) + 1), history, marker="o" * (len(history) < 40), ms=4)
        ax.set(xlabel="Iteration", ylabel="Objective")
        if len(history) and np.ptp(history) < 1:  # rounding would otherwise fill the axes
            ax.set_ylim(history[-1] - 1, history[-1] + 1)
        plain_numbers(ax, "y")
    elif fitted.solution.draws is None:
        raise ValueError("Only a sampler has traces of parameters, such as engine='gibbs'.")
    else:
        one_of("parameter", parameter, list(model.draws_))
        ax, draws = axes(ax), model.draws_[parameter]
        for chain, colour in zip(draws, distinct(len(draws)), strict=True):
            ax.plot(chain.reshape(len(chain), -1), color=colour, linewidth=0.6, alpha=0.7)
        ax.set_xlabel("Draw")
        ax.set_ylabel(short(parameter), **PLAIN)
    whole_numbers(ax.xaxis)
    return ax


def uncertainty(model: Any, side: str = "rows", *, ax: Axes | None = None) -> Axes:
    """Every row's memberships as a stacked bar, by cluster and from the surest to the least sure.

    Parameters
    ----------
    model : fitted block model
        The model to draw.
    side : "rows", "columns", or a set's name
        The side whose clusters are drawn.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import lbmx
    >>> model = lbmx.LatentBlockModel(2, random_state=0).fit(np.kron(np.ones((6, 4)), np.eye(2)))
    >>> uncertainty(model, "columns").get_xlim()[1].item()
    8.0
    """
    fitted = fitted_of(model)
    number = side_number(fitted, side)
    shares, partition = fitted.solution.proba(number), fitted.solution.partition
    order = np.lexsort((-shares.max(1), partition.labels[number]))
    bounds = edges(partition.counts[number])
    cuts = np.union1d(bounds, np.linspace(0, len(order), _BINS + 1).astype(int))
    tops = (np.add.reduceat(shares[order], cuts[:-1]) / np.diff(cuts)[:, None]).cumsum(1)
    ax, below = axes(ax, (7, 3)), np.zeros(len(tops))
    for top, colour in zip(tops.T, distinct(shares.shape[1]), strict=True):
        ax.stairs(top, cuts, baseline=below, fill=True, color=colour, linewidth=0)
        below = top
    ax.vlines(bounds[1:-1], 0, 1, "black", linewidth=0.6)
    label_clusters(ax.xaxis, [bounds])
    ax.set(xlim=(0, len(order)), ylim=(0, 1), ylabel="Probability of each cluster")
    noun = fitted.side_names[number][:-1] or "node"
    ax.set_xlabel(f"{short(noun).capitalize()}{'s' * (not fitted.sets)}, by cluster", **PLAIN)
    return ax


def factors(model: Any, *, ax: Axes | None = None) -> Axes:
    """The rows on their first two factors, in their clusters' colours; with one factor, by cluster.

    Parameters
    ----------
    model : LatentBlockModel
        A fitted model that has factors.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import lbmx
    >>> X = np.random.default_rng(0).normal(size=(30, 8))
    >>> factors(lbmx.LatentBlockModel(2, n_factors=2).fit(X)).get_ylabel()
    'Factor 2'
    """
    fitted = fitted_of(model)
    if fitted.sets or not fitted.parts or not (scores := parameters.factors(fitted)[0]).size:
        raise ValueError("The model has no factors: fit it with `n_factors`.")
    ax, labels, several = axes(ax), fitted.solution.partition.labels[0], scores.shape[1] > 1
    for k, colour in enumerate(distinct(fitted.solution.sizes[0])):
        x, y = np.c_[scores, labels][labels == k, :2].T
        ax.scatter(x, y, 12, colour, label=str(k))
    ax.legend(title="Cluster", **BESIDE)
    ax.set(xlabel="Factor 1", ylabel="Factor 2" if several else "Cluster")
    return ax
