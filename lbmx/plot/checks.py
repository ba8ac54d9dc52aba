"""Whether a model fits, and how engines compare."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from lbmx import diagnostics
from lbmx.arguments import one_of
from lbmx.estimators.base import Covariates
from lbmx.plot.common import CHOSEN, PLAIN, axes, plain_numbers
from lbmx.plot.grids import block_grid
from lbmx.views import matrices
from lbmx.views.blocks import cluster_edges
from lbmx.views.panel import Panel, distinct, short

_WIDEST_RATIO = 100
_RESIDUALS = "mean", "dispersion", "tails", "row_dispersion", "column_dispersion"


def check(model: Any, X: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Each statistic of `lbmx.diagnostics.check` over its expected value; flagged ones are red.

    A grey bar holds 95% of the replicates. The observed and expected values are at the right.

    Parameters
    ----------
    model : fitted block model
        The model to draw.
    X : matrix or graph
        The data that the model was fitted on.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.
    **options
        For `lbmx.diagnostics.check`.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import lbmx
    >>> X = np.random.default_rng(0).negative_binomial(1, 0.2, (40, 30))
    >>> check(lbmx.LatentBlockModel(1, family="poisson").fit(X), X).get_xlabel()
    'Observed over expected'
    """
    matrices.fitted_of(model)
    table = diagnostics.check(model, X, **options)
    ratios = (table[["observed", "lower", "upper"]] + 1e-30).div(table["expected"] + 1e-30, axis=0)
    ratios, lines = ratios.clip(1 / _WIDEST_RATIO, _WIDEST_RATIO), np.arange(len(table))
    ax = axes(ax, (6.4, 1.2 + 0.4 * len(table)))
    ax.axvline(1, color="#5f6b73", linewidth=0.6)
    ax.hlines(lines, ratios["lower"], ratios["upper"], "#c4c9ce", linewidth=9)
    colours = np.where(table["flagged"], CHOSEN["edgecolors"], "black")
    ax.scatter(ratios["observed"], lines, 30, colours, zorder=3)
    reach = max(ratios.max(axis=None), 1 / ratios.min(axis=None), 1.5) ** 1.1
    ax.set(xscale="log", xlim=(1 / reach, reach), ylim=(len(table) - 0.5, -0.5))
    base = 10 if reach > 12 else 2 if reach > 2 else 1.25
    ax.set_xticks([x for x in base ** np.arange(-3.0, 4) if 1 / reach <= x <= reach])
    ax.xaxis.set_major_formatter("{x:.3g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_xlabel("Observed over expected")
    names = (" ".join(name[::-1]) if isinstance(name, tuple) else name for name in table.index)
    ax.set_yticks(lines, [short(name).replace("_", " ") for name in names], **PLAIN)
    pairs = (f"{line.observed:.3g} / {line.expected:.3g}" for line in table.itertuples())
    right = ax.secondary_yaxis("right")
    right.set_yticks(lines, list(pairs))
    right.tick_params(length=0)
    return ax


def residuals(
    model: Any,
    X: Any,
    statistic: str = "dispersion",
    *,
    table: Any = None,
    covariates: Covariates = None,
    colorbar: bool = True,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A summary of each block's Pearson residuals, in a rectangle as large as the block.

    Parameters
    ----------
    model : fitted block model
        The model to draw.
    X : matrix or graph
        The data that the model was fitted on.
    statistic : "dispersion", "mean", "tails", "row_dispersion" or "column_dispersion"
        A column of `lbmx.diagnostics.residuals`.
    table : tuple, optional
        Which of linked tables, by its key. By default, the first. Of texts, the links are drawn.
    covariates : dict, optional
        Those of the fit.
    colorbar : bool
        Whether to draw the colour scale.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.
    **style
        For `pcolormesh`, such as `cmap`, `vmin`, `vmax` or `norm="log"`.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import lbmx
    >>> X = np.random.default_rng(0).negative_binomial(1, 0.2, (40, 30))
    >>> len(residuals(lbmx.LatentBlockModel(1, family="poisson").fit(X), X).texts)
    1
    """
    fitted = matrices.view(model, i := matrices.number(model, table))
    one_of("statistic", statistic, _RESIDUALS)
    found = diagnostics.residuals(model, X, covariates=covariates)
    found = matrices.lines_of(found, matrices.keys(model._fitted)[i])
    (rows, columns), panels = cluster_edges(fitted), []
    for part, edges in zip(fitted.parts, columns, strict=True):
        own = found[found["set"] == part.name] if fitted.mixed else found
        values = np.full((len(rows) - 1, len(edges) - 1), np.nan)
        if fitted.symmetric:
            values[own["column_cluster"], own["row_cluster"]] = own[statistic]
        values[own["row_cluster"], own["column_cluster"]] = own[statistic]
        title = (f"{part.name}: " if fitted.mixed else "") + statistic.replace("_", " ")
        panels.append(Panel(title, values, rows, edges))
    return block_grid(fitted, panels, colorbar, ax, style)


def engines(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each engine's objective against time, from the table of `lbmx.compare`.

    A curve is the `history_` of the engine's best start, with its iterations spaced evenly over
    `run_time`. Engines have different objectives, so a disc marks the ELBO at each one's result.

    Parameters
    ----------
    table : DataFrame
        From `lbmx.compare`, with its column `model`.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import lbmx
    >>> table = lbmx.compare(np.kron(np.eye(2), np.ones((6, 4))), 2, ["vem", "cem"])
    >>> [text.get_text() for text in engines(table).get_legend().texts]
    ['vem', 'cem']
    """
    if not (isinstance(table, pd.DataFrame) and {"engine", "model", "run_time"} <= set(table)):
        raise ValueError("The first argument is the table of lbmx.compare, with its `model`.")
    ax, curves = axes(ax), []
    styles = zip(distinct(len(table)), cycle(["-", "--", "-.", ":"]))
    for line, (colour, dashes) in zip(table.itertuples(), styles, strict=True):
        history = line.model.history_
        times = np.linspace(0, line.run_time, len(history) + 1)[1:]
        curves += ax.plot(times, history, dashes, color=colour, linewidth=1.2)
        ax.scatter(line.run_time, line.model.elbo_, 30, colour, zorder=3)
    ax.set(xscale="log", xlabel="Seconds, without compilation", ylabel="Objective")
    plain_numbers(ax, "y")
    legend = ax.legend(curves, [""] * len(curves), frameon=False, loc="lower right")
    # Set afterwards, since a legend drops names that start with an underscore.
    for text, name in zip(legend.get_texts(), table["engine"], strict=True):
        text.set(text=short(name), **PLAIN)
    return ax
