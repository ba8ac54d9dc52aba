"""Axes, labels and colour keys."""

from itertools import pairwise
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, SymLogNorm
from matplotlib.ticker import MaxNLocator

from lbmx.arguments import one_of
from lbmx.results.result import FitResult
from lbmx.views.panel import Panel, distinct, short

# For every text that comes from the user, in which `$` is a dollar.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
CHOSEN: dict[str, Any] = {"s": 220, "facecolors": "none", "edgecolors": "#c0392b", "linewidths": 2}
BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
_MOST_KEYED = 30


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def side_number(fitted: FitResult, side: str) -> int:
    """`side` is "rows", "columns", or the name of a set: a linked one, or one of a mixed table."""
    if fitted.sets:
        sides = {part or name: i for i, (name, part) in enumerate(fitted.sets)}
    else:
        names = [part.name or "columns" for part in fitted.parts] or ["columns"]
        sides = dict(zip(names, fitted.sides, strict=True))
    sides = {"rows": 0} | sides
    one_of("side", side, list(sides))
    return sides[side]


def whole_numbers(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def plain_numbers(ax: Axes, axis: Literal["x", "y"]) -> None:
    """Log-likelihoods in full: they differ in their last digits, which an offset would hide."""
    ax.ticklabel_format(axis=axis, style="plain", useOffset=False)


def scatter_gaps(ax: Axes, x: Any, y: Any, area: Any, values: Any, name: str, **style: Any) -> None:
    """Marks coloured by their nats below the best, where 1 matters as well as a million."""
    gaps = values.max() - values
    scale = SymLogNorm(1, vmin=0, vmax=max([10, *gaps[np.isfinite(gaps)]]))
    marks = ax.scatter(x, y, area, gaps, norm=scale, cmap="viridis_r", **style)
    ax.figure.colorbar(marks, ax=ax, label=f"{name} below the best", format="{x:,.0f}")
    ax.margins(0.1)


def colour_keys(ax: Axes, drawn: list[tuple[Panel, Any]]) -> None:
    """A colour bar for each panel, one above the other if there are several."""
    for place, (panel, mappable) in enumerate(drawn, 1):
        levels = panel.levels or ()
        if panel.shares:
            scale = Normalize(-0.5, len(levels) - 0.5)
            mappable = ScalarMappable(scale, ListedColormap(distinct(len(levels))))
        height = 1 / len(drawn)
        own = None
        if len(drawn) > 1:
            own = ax.inset_axes((1.03, 1 - (place - 0.08) * height, 0.03, 0.84 * height))
        low, high = mappable.get_clim()
        below, above = (panel.values < low).any(), (panel.values > high).any()
        ends = "neither" if levels else ("neither", "min", "max", "both")[below + 2 * above]
        bar = ax.figure.colorbar(mappable, cax=own, ax=ax, extend=ends, fraction=0.04, pad=0.03)
        bar.set_label(short(panel.title), **PLAIN)
        bar.outline.set_linewidth(0.5)
        if 0 < len(levels) <= _MOST_KEYED:
            bar.set_ticks(list(range(len(levels))), labels=list(map(short, levels)), **PLAIN)
            bar.ax.tick_params(labelsize="small")
        if panel.shares:
            bar.ax.invert_yaxis()  # a list, read from the top


def label_clusters(axis: Any, edges: list[np.ndarray], names: list[str] | None = None) -> None:
    """Name the clusters at their middles, by default with their numbers, where there is room."""
    names = names or [str(k) for own in edges for k in range(len(own) - 1)]
    longest = max(len(line) for name in names for line in name.splitlines())
    across = axis.axis_name == "x"
    width = max(14, 6 * longest * across)
    least, marks = edges[-1][-1] * width / points(axis.axes)[1 - across], dict[float, str]()
    for name, (start, end) in zip(names, (x for own in edges for x in pairwise(own)), strict=True):
        if end > start and (start + end) / 2 - max(marks, default=-np.inf) >= least:
            marks[(start + end) / 2] = name
    axis.set_ticks(list(marks), list(marks.values()))
    axis.set_tick_params(length=0)


def points(ax: Axes) -> np.ndarray:
    """The width and height of the axes, as text is measured."""
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi
