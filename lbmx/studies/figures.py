"""A study's means as curves along any of its axes, or as a phase diagram over two."""

from itertools import cycle
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_any_real_numeric_dtype

from lbmx.arguments import one_of
from lbmx.studies.grids import shown, title
from lbmx.studies.summary import BAYES, axes_of, summarise, with_bayes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _places(axis: Any, values: pd.Series, spaced: bool) -> dict:
    """Where each value goes on an axis: numbers at their values if `spaced`, else one apart."""
    numeric, each = is_any_real_numeric_dtype(values), values.drop_duplicates()
    axis.set_label_text(values.name, parse_math=False)
    if numeric and spaced:
        return {x: x for x in each}
    each = each.sort_values() if numeric else each
    axis.set_ticks(range(len(each)), list(map(shown, each)), parse_math=False)
    return {x: place for place, x in enumerate(each)}


def _curves(axes: "Axes", means: pd.DataFrame, x: str, styles: dict) -> dict:
    """Draw the curves, and return them by name."""
    curves: dict = {}
    means = means.assign(_x=means[x].map(_places(axes.xaxis, means[x], True)))
    for method, line in means.groupby("method", sort=False):
        line = line.sort_values("_x")
        if method == BAYES:
            (curves[method],) = axes.plot(line._x, line["mean"], "k--", marker="_", linewidth=1)
        else:
            margin = np.array([line["mean"] - line.lower, line.upper - line["mean"]])
            curves[method] = axes.errorbar(line._x, line["mean"], margin, **styles[method])
    if means._x.max() > 20 * means._x.min() > 0:
        axes.set_xscale("log")
    return curves


def _phases(axes: "Axes", means: pd.DataFrame, x: str, y: str, limits: pd.Series) -> Any:
    across, up = _places(axes.xaxis, means[x], False), _places(axes.yaxis, means[y], False)
    cells = np.full((len(up), len(across)), np.nan)
    cells[means[y].map(up), means[x].map(across)] = means["mean"]
    axes.set_facecolor("0.85")  # shows where there is no mean
    return axes.imshow(cells, origin="lower", aspect="auto", vmin=limits.min(), vmax=limits.max())


def _varies(means: pd.DataFrame, axis: str, fixed: list[str]) -> bool:
    others = ["method", *(name for name in fixed if name != axis)]
    return means.groupby(others, dropna=False)[axis].nunique().max() > 1


def _usual_axis(means: pd.DataFrame, names: list[str], y: str | None) -> str:
    free = [name for name in [*names[2:], "n"] if name != y]
    together = "n" in free and _varies(means, "n", ["design"])
    return next((x for x in free if _varies(means, x, names)), "n" if together else free[0])


def _panel_axes(means: pd.DataFrame, names: list[str], drawn: list[str]) -> list[str]:
    """The other axes, less any that moves in step with a drawn one and would leave it one point."""
    moving = [name for name in drawn if _varies(means, name, ["design"])]
    others = [name for name in names if name not in drawn]
    return [name for name in others if all(_varies(means, x, ["design", name]) for x in moving)]


def _title(labels: dict) -> str:
    """Two labels to a line."""
    pairs = list(labels.items())
    return "\n".join(title(dict(pairs[at : at + 2])) for at in range(0, len(pairs), 2))


def _count_failures(axes: "Axes", means: pd.DataFrame) -> None:
    if (failed := means.groupby("method", sort=False).failures.sum()).any():
        text = "\n".join(f"{name}: {count} failed" for name, count in failed[failed > 0].items())
        corner = {"ha": "right", "va": "top", "size": "small", "backgroundcolor": "white"}
        axes.text(0.98, 0.98, text, corner, transform=axes.transAxes, parse_math=False)


def plot(
    table: pd.DataFrame,
    value: str = "error",
    level: float = 0.95,
    *,
    x: str | None = None,
    y: str | None = None,
) -> "Figure":
    """Each method's mean with its confidence interval; errors beside the Bayes error.

    There is a panel for each combination of the other axes, which counts its failed fits.

    Parameters
    ----------
    table, value, level
        As in `summarise`.
    x : str, optional
        `d`, `n`, `design` or a name in the grid. By default the first of d, the grid's names and n
        that varies on its own. Where n and d grow together, the curves go along n.
    y : str, optional
        A second of those, for a phase diagram: each method has a panel, coloured by its mean.

    Returns
    -------
    matplotlib Figure
        A new figure, with its panels.

    Examples
    --------
    >>> from sklearn.cluster import KMeans
    >>> from lbmx.studies import DESIGNS, run
    >>> table = run(DESIGNS, {"k-means": KMeans(2)}, n=30, d=[5, 50], replicates=2)
    >>> len(plot(table).axes)
    6
    """
    from matplotlib.figure import Figure

    means, names = summarise(table, value, level), axes_of(table)
    x = x or _usual_axis(means, names, y)
    one_of("x", x, names)
    one_of("y", y, [None, *(name for name in names if name != x)])
    drawn = [x, y] if y else [x]
    apart = _panel_axes(means, names, drawn) + ["method"] * bool(y)
    means = with_bayes(means, names, value).dropna(subset=drawn)
    panels = means.groupby(apart or np.zeros(len(means)), sort=False, dropna=False)
    styles = {
        method: {"color": f"C{i}", "marker": marker, "markersize": 3.5, "linewidth": 1}
        for (i, method), marker in zip(enumerate(means.method.unique()), cycle("os^vDPX"))
    }
    width = 2 if len(panels) == 4 else min(len(panels), 3)
    height, label = ceil(len(panels) / width), value.replace("_", " ")
    figure = Figure((max(3.1 * width, 5), 2.5 * height + 0.7), layout="constrained")
    entries: dict = {}
    for number, (_, panel) in enumerate(panels):
        axes = figure.add_subplot(height, width, number + 1)
        if y:
            image = _phases(axes, panel, x, y, means["mean"])
        else:
            axes.sharey(figure.axes[0])
            entries |= _curves(axes, panel, x, styles)
            axes.set_ylabel("" if number % width else label, parse_math=False)
        axes.set_title(_title(panel.iloc[0][apart].dropna().to_dict()), parse_math=False)
        _count_failures(axes, panel)
    if y:
        figure.colorbar(image, ax=figure.axes).set_label(label, parse_math=False)
        return figure
    blank = [""] * len(entries)
    legend = figure.legend(
        entries.values(), blank, loc="outside lower center", ncols=2 + width, frameon=False
    )
    # Set afterwards, since a legend drops names that start with an underscore.
    for entry, name in zip(legend.get_texts(), entries, strict=True):
        entry.set(text=name, parse_math=False)
    return figure
