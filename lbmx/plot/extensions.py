"""Blocks of curves and of texts, and clusters over time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

import lbmx
from lbmx.arguments import one_of
from lbmx.plot.common import BESIDE, PLAIN, axes, whole_numbers
from lbmx.views.matrices import fitted_of, topic_names
from lbmx.views.panel import distinct

_MOST_LINES = 500  # of a picture of labels


def _label_times(ax: Axes, times: np.ndarray, most: int = 7) -> None:
    if times.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=most + 3))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=most > 3))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(most, integer=times.dtype.kind != "f"))


def block_curves(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each block's mean curve, in a band of one standard deviation, on a grid of `child_axes`.

    Parameters
    ----------
    model : FunctionalBlockModel, or a block model of Gaussian vectors
        A vector's entries stand for the times. A curve's band leaves out the noise of its points.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(12, 8, 10))
    >>> len(block_curves(lbmx.FunctionalBlockModel(1, n_basis=3).fit(X)).child_axes)
    1
    """
    fitted = fitted_of(model)
    if fitted.sets or fitted.mixed or np.ndim(model.params_.get("mean")) != 3:
        raise ValueError("`block_curves` needs a model whose cells are curves or Gaussian vectors.")
    params, length = model.params_, model.params_["mean"].shape[2]
    basis = getattr(model, "basis_", np.eye(length))
    times, means = getattr(model, "times_", np.arange(length)), params["mean"] @ basis.T
    if "variance" in params:
        spread = np.sqrt(params["variance"] @ basis.T**2)
    else:
        spread = np.sqrt(((basis @ params["covariance"]) * basis).sum(-1))
    (rows, columns), counts = means.shape[:2], fitted.solution.partition.counts
    ax, first, colour = axes(ax), None, distinct(1)[0]
    ax.set_axis_off()
    for k, l in np.ndindex(rows, columns):
        place = l / columns, 1 - (k + 1) / rows, 0.95 / columns, 0.93 / rows
        own = ax.inset_axes(place, sharex=first, sharey=first)
        first, mean = first or own, means[k, l]
        own.plot(times, mean, color=colour)
        own.fill_between(
            times, mean - spread[k, l], mean + spread[k, l], color=colour, alpha=0.2, linewidth=0
        )
        own.margins(x=0)
        own.tick_params(labelsize="small", labelleft=l == 0, labelbottom=k == rows - 1)
        _label_times(own, times, 3)
        if l == 0:
            own.set_ylabel(f"Rows {k} ({counts[0][k]:,})", size="small")
        if k == 0:
            own.set_title(f"Columns {l} ({counts[1][l]:,})", size="small")
    return ax


def block_topics(model: Any, *, words: int = 4, ax: Axes | None = None) -> Axes:
    """Each block's shares of the topics, in a bar whose thickness is its chance of a record.

    Parameters
    ----------
    model : TopicBlockModel
        The fitted model to draw.
    words : int
        How many of a topic's top words name it in the legend.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> model = lbmx.TopicBlockModel(1, 1).fit([("a", "x", "ripe ripe pear"), ("b", "y", "ripe")])
    >>> block_topics(model).get_legend().texts[0].get_text()
    '0: ripe, pear'
    """
    fitted_of(model, lbmx.TopicBlockModel)
    names = topic_names(model, words)
    chances, shares = model.params_["probability"], model.params_["topic_shares"]
    ax, (k, l) = axes(ax, (7.6, 4.2)), np.indices(chances.shape).reshape(2, -1)
    widths, heights = 0.9 * shares[k, l], 0.9 * chances[k, l] / chances.max()
    lefts = l[:, None] - 0.45 + widths.cumsum(1) - widths
    for q, (label, colour) in enumerate(zip(names, distinct(len(names)), strict=True)):
        ax.barh(k, widths[:, q], heights, lefts[:, q], color=colour, label=label)
    for text in ax.legend(title="Topic", alignment="left", fontsize="small", **BESIDE).texts:
        text.set(**PLAIN)
    for axis, labels, form in (
        (ax.yaxis, model.row_labels_, "{} ({:,})"),
        (ax.xaxis, model.column_labels_, "{}\n({:,})"),
    ):
        marks = [form.format(*each) for each in enumerate(np.bincount(labels))]
        axis.set_ticks(range(len(marks)), marks)
    ax.tick_params(length=0)
    ax.set(xlim=(-0.5, l.max() + 0.5), ylim=(k.max() + 0.5, -0.5))
    ax.set(xlabel="Column cluster (size)", ylabel="Row cluster (size)")
    ax.set_title(f"Thickest bar: a record in {100 * chances.max():.3g}% of pairs", size="small")
    return ax


def _side(model: Any, side: str) -> tuple[np.ndarray, np.ndarray]:
    """The labels and the proportions."""
    fitted_of(model, lbmx.DynamicBlockModel)
    one_of("side", side, ("rows", "columns"))
    return getattr(model, f"{side[:-1]}_labels_"), getattr(model, f"{side[:-1]}_weights_")


def proportions_over_time(model: Any, side: str = "rows", *, ax: Axes | None = None) -> Axes:
    """The curves of one side's proportions, and that of the sparsity.

    Parameters
    ----------
    model : DynamicBlockModel
        The fitted model to draw.
    side : "rows" or "columns"
        The side whose clusters are drawn.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> X = lbmx.extensions.simulate_dynamic((30, 20, 6), [[1, 6], [12, 2]], random_state=0).data
    >>> ax = proportions_over_time(lbmx.DynamicBlockModel(2, random_state=0).fit(X))
    >>> [line.get_label() for line in ax.lines]
    ['Row cluster 0', 'Row cluster 1', 'Sparsity']
    """
    weights, ax = _side(model, side)[1], axes(ax)
    for k, colour in enumerate(distinct(weights.shape[1])):
        ax.plot(model.times_, weights[:, k], color=colour, label=f"{side[:-1].title()} cluster {k}")
    if "sparsity" in model.params_:
        ax.plot(model.times_, model.params_["sparsity"], "k--", label="Sparsity")
    ax.legend(fontsize="small", **BESIDE)
    ax.set(xlabel="Time", ylabel="Proportion", ylim=(-0.02, 1.02))
    ax.margins(x=0)
    _label_times(ax, model.times_)
    return ax


def labels_over_time(model: Any, side: str = "rows", *, ax: Axes | None = None) -> Axes:
    """Every row's cluster at each time, in the colours of `proportions_over_time`.

    Rows are sorted by their first cluster, then by their next ones. At most 500 are drawn, evenly.

    Parameters
    ----------
    model : DynamicBlockModel
        The fitted model to draw.
    side : "rows" or "columns"
        The side whose clusters are drawn.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> X = lbmx.extensions.simulate_dynamic((30, 20, 6), [[1, 6], [12, 2]], random_state=0).data
    >>> ax = labels_over_time(lbmx.DynamicBlockModel(2, random_state=0).fit(X), "columns")
    >>> ax.collections[0].get_array().shape
    (20, 6)
    """
    (labels, weights), ax = _side(model, side), axes(ax)
    places, size = np.arange(0, len(labels), -(-len(labels) // _MOST_LINES)), weights.shape[1]
    shown, colours = labels[np.lexsort(labels.T[::-1])[places]], ListedColormap(distinct(size))
    mesh = ax.pcolormesh(model.times_, places, shown, cmap=colours, vmin=-0.5, vmax=size - 0.5)
    bar = ax.figure.colorbar(mesh, ax=ax, label="Cluster", fraction=0.04, pad=0.03)
    ax.set(xlabel="Time", ylabel=f"{side.title()}, sorted")
    ax.invert_yaxis()
    whole_numbers(ax.yaxis)
    whole_numbers(bar.ax.yaxis)
    _label_times(ax, model.times_)
    return ax
