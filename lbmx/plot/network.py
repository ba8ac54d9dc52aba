"""The graph of blocks."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from lbmx.plot.common import PLAIN, axes
from lbmx.views import matrices
from lbmx.views.blocks import block_panels
from lbmx.views.panel import DIVERGING, distinct, is_dark, rgb, short

_WIDEST = 7  # points
_GREY = "#55606a"


def block_graph(
    model: Any,
    parameter: str | None = None,
    *,
    table: Any = None,
    threshold: float = 0.05,
    ax: Axes | None = None,
) -> Axes:
    """The clusters as discs as large as they are, joined by lines as wide as a block's parameter.

    A graph's clusters lie on a circle, and directed links are arrows. Each has a ring for its own
    block, on a scale apart. A matrix has its row clusters on the left and its column clusters on
    the right.

    Parameters
    ----------
    model : fitted block model
        The model to draw.
    parameter : str, optional
        As in `blocks`, but one number a block: of levels, by default the last one's probability.
        Where some are negative, those are blue and the others red.
    table : optional
        Which of linked tables, by its key, or which time of a dynamic fit. By default, the first.
    threshold : float
        Links under this share of the strongest in their set are left out.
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
    >>> len(block_graph(model).patches)
    2
    """
    fitted = matrices.view(model, matrices.number(model, table))
    panels, counts = block_panels(fitted, parameter), fitted.solution.partition.counts
    ax, K = axes(ax, (5.6, 5.2)), len(counts[0])
    sizes = np.concatenate([count / fitted.shape[side > 0] for side, count in enumerate(counts)])
    areas = 120 + sizes / sizes.max() * min(1200, 6000 / max(K, len(sizes) - K))
    if fitted.graph:
        angles = 2 * np.pi * np.arange(K) / K
        places = np.c_[np.sin(angles), np.cos(angles)]
    else:
        lengths = {-1: K, 1: len(sizes) - K}
        places = np.array([(x, 1 - (2 * i + 1) / n) for x, n in lengths.items() for i in range(n)])
        for x, title in (-1, "Row clusters"), (1, "Column clusters"):
            ax.text(x, 1.15, title, ha="center")

    notes, first, rings = [], 0 if fitted.graph else K, np.zeros(len(sizes))
    for panel in panels:
        values, title = np.nan_to_num(panel.values), short(panel.title)
        if panel.shares and panel.levels:
            values, title = values[..., -1], f"{title}[{short(panel.levels[-1])}]"
        signs = (DIVERGING[-1], DIVERGING[0]) if (values < 0).any() else (_GREY, _GREY)
        if fitted.graph:
            inner = np.abs(np.diag(values))
            rings, values = _WIDEST * inner / (inner.max() or 1), values * (1 - np.eye(K))
            areas = (areas**0.5 + rings) ** 2  # so that a ring does not cover its disc
        strongest = np.abs(values).max()
        notes.append(f"{title} {strongest:.3g}")
        notes += [f"widest ring: {inner.max():.3g}"] if fitted.graph else []
        for (k, l), value in np.ndenumerate(values / (strongest or 1)):
            if not value or abs(value) < threshold or (fitted.symmetric and k > l):
                continue
            arrow = fitted.graph and not fitted.symmetric
            link = FancyArrowPatch(
                tuple(places[k]),
                tuple(places[first + l]),
                arrowstyle="-|>" if arrow else "-",
                connectionstyle=f"arc3,rad={0.12 * arrow}",
                shrinkB=arrow * (areas[first + l] ** 0.5 / 2 + _WIDEST / 2),
                mutation_scale=12,
                linewidth=abs(value) * _WIDEST,
                color=signs[int(value < 0)],
                alpha=0.25 + 0.5 * abs(value),
            )
            ax.add_patch(link)
        first += values.shape[1]

    colours = distinct(K) + ["#e3e6e8"] * (len(sizes) - K)
    x, y = places.T
    ax.scatter(x, y, areas, colours, edgecolors=_GREY, linewidths=list(rings), zorder=3)
    numbers = [(side, k) for side, count in enumerate(counts) for k in range(len(count))]
    for (side, k), place, colour in zip(numbers, places, rgb(colours), strict=True):
        shade = "white" if is_dark(colour) else "black"
        ax.text(place[0], place[1], str(k), ha="center", va="center", color=shade, size="small")
        if side and fitted.mixed:
            name = short(fitted.parts[side - 1].name)
            ax.text(place[0] + 0.22, place[1], name, va="center", size="small", **PLAIN)
    ax.text(
        0, -1.3, "Widest line: " + "; ".join(notes), ha="center", size="small", wrap=True, **PLAIN
    )
    ax.set(xlim=(-1.35, 1.35), ylim=(-1.35, 1.35), aspect="equal" if fitted.graph else "auto")
    ax.set_axis_off()
    return ax
