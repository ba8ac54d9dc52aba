"""The data as a picture, and the blocks' parameters."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.patches import Rectangle

from lbmx.data.named import NamedMatrix
from lbmx.diagnostics.markers import irrelevant
from lbmx.plot.common import CHOSEN, PLAIN, axes, colour_keys, label_clusters, points
from lbmx.results.result import FitResult
from lbmx.views import matrices
from lbmx.views.blocks import block_panels, cluster_edges
from lbmx.views.cells import Picture, block_means, picture
from lbmx.views.panel import MISSING, Panel, as_text, distinct, is_dark, line_colour, short, written

_MOST_NAMED = 50


def matrix(
    model: Any,
    X: Any,
    *,
    table: Any = None,
    ordered: bool = True,
    names: bool | tuple[bool | None, bool | None] | None = None,
    classes: Any = None,
    relative: bool = False,
    equal_widths: bool = False,
    bins: int = 450,
    colorbar: bool = True,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The data with its rows and columns in the order of their clusters. Missing cells are grey.

    Irrelevant columns take at most a tenth of the width, and stray cells have a ring.

    Parameters
    ----------
    model : fitted block model
        The model to draw.
    X : matrix or graph
        The data that the model was fitted on.
    table : optional
        Which of linked tables, by its key, or which time of a dynamic fit. By default, the first.
    ordered : bool
        False shows the data as it came, for a "before" picture.
    names : bool, or a pair for rows and columns, optional
        Whether to write every name, in place of the clusters' numbers. By default, on a side that
        has names and at most 50.
    classes : array or False, optional
        Known classes, drawn beside the rows as any batches are; by default those of `lbmx.read`.
    relative : bool
        Whether to take out the fitted sizes and effects. Counts become observed over expected,
        where 1 is what the sizes of their rows and columns alone would give. Real numbers become
        observed less expected, in their columns' scales.
    equal_widths : bool
        Whether every group of columns is as wide, so that small groups show.
    bins : int
        The most pixels a side. A pixel is the mean of its observed cells, or a blend of levels.
    colorbar : bool
        Whether to draw the colour scale.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.
    **style
        For `imshow`, such as `cmap`, `vmin`, `vmax` or `norm="log"`. The default scale leaves out
        a few extreme pixels.

    Returns
    -------
    matplotlib Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import lbmx
    >>> X = np.kron(np.ones((6, 4)), np.eye(2))
    >>> model = lbmx.LatentBlockModel(2, random_state=0).fit(X)
    >>> matrix(model, X, cmap="Greys").images[0].get_array()[0].tolist()
    [1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0]
    """
    i = matrices.number(model, table)
    fitted, named = matrices.view(model, i), _cells(model, X, i)
    named = named if classes is None else replace(named, classes=classes)
    shown = picture(fitted, named, bins, ordered, relative, equal_widths)
    ax, (n, d) = axes(ax, (6.8, 5.2)), fitted.shape
    rows, columns = cluster_edges(fitted)[0], shown.cluster_edges
    drawn = [
        (panel, _image(ax, panel, style, Rectangle((own[0], 0), own[-1] - own[0], n)))
        for panel, own in zip(shown.panels, columns, strict=True)
    ]
    left = 0.0
    for strip in shown.strips:
        left -= 0.045 * d
        extent = left, left + 0.03 * d, strip.row_edges[-1], 0
        ax.imshow(strip.colours(), extent=extent, aspect="auto", interpolation="nearest")
        drawn.append((strip, None))
    if len(strays := matrices.lines_of(model.stray_cells_, matrices.keys(model._fitted)[i])):
        _ring_strays(ax, fitted, strays, shown)
    _frame(ax, fitted, line_colour(shown.panels) if ordered else None, columns)
    ax.set_xlim(left, d)
    wanted = names if isinstance(names, tuple) else (names, names)
    for side, axis, order, own in (
        (0, ax.yaxis, shown.rows, [rows]),
        (1, ax.xaxis, shown.columns, columns),
    ):
        has_names = not np.array_equal(fitted.names(side), range(len(order)))
        if (has_names and len(order) <= _MOST_NAMED) if wanted[side] is None else wanted[side]:
            labels = list(map(short, as_text(fitted.names(side)[order])))
            places = shown.places if side else np.arange(n) + 0.5
            size = float(np.clip(points(ax)[1 - side] / len(order), 3, 9))
            axis.set_ticks(places, labels, size=size, rotation=90 * side, **PLAIN)
            axis.set_tick_params(length=0)
        elif ordered:
            label_clusters(axis, own, _names(fitted, side, "{0}"))
            axis.set_label_text(_noun(fitted, side))
    if colorbar:
        colour_keys(ax, drawn)
    return ax


def _cells(model: Any, X: Any, i: int) -> NamedMatrix:
    if (named := matrices.data(model, X, i)) is None:
        raise ValueError("`X` does not have the cells of this table.")
    return named


def _ring_strays(ax: Axes, view: FitResult, strays: pd.DataFrame, shown: Picture) -> None:
    places = np.arange(len(shown.rows)) + 0.5, shown.places
    for axis, (noun, order) in enumerate((("row", shown.rows), ("column", shown.columns))):
        strays = strays.merge(pd.DataFrame({noun: view.names(axis)[order], axis: places[axis]}))
    ax.scatter(strays[1], strays[0], 60, "none", edgecolors=CHOSEN["edgecolors"])


def linked(model: Any, X: Any, *, ax: Axes | None = None, **options: Any) -> list[Axes]:
    """Each of some linked tables in the order of its clusters, side by side.

    Parameters
    ----------
    model : MultipartiteBlockModel
        A fitted model.
    X : dict
        The tables that it was fitted on, or some of them, by key.
    ax : Axes, optional
        A subplot whose place the panels take. By default, they get a new figure.
    **options
        For `matrix`.

    Returns
    -------
    list of Axes
        One for each table, three to a row.

    Examples
    --------
    >>> import lbmx
    >>> A = np.kron(np.ones((6, 4)), np.eye(2))
    >>> X = {("plants", "ants"): A, ("plants", "birds"): 1 - A}
    >>> model = lbmx.MultipartiteBlockModel(2, random_state=0).fit(X)
    >>> [panel.get_xlabel() for panel in linked(model, X)]
    ['ants', 'birds']
    """
    fitted, tables = matrices.fitted_of(model), list(X) if isinstance(X, dict) else []
    if not (fitted.sets and tables):
        raise TypeError("`linked` takes a fitted MultipartiteBlockModel, and a dict of its tables.")
    height, width = -(-len(tables) // 3), min(len(tables), 3)
    ax, panels = axes(ax, (4.6 * width, 4.4 * height)), []
    if (place := ax.get_subplotspec()) is None:
        raise ValueError("`ax` must be a subplot, so that its place can be divided.")
    figure, grid = ax.figure, place.subgridspec(height, width)
    ax.remove()
    for i, key in enumerate(tables):
        panel = matrix(model, X, table=key, ax=figure.add_subplot(grid[i]), **options)
        panel.set_ylabel(short(key[0]), **PLAIN)
        panel.set_xlabel(short(key[1]), **PLAIN)
        panel.set_title("".join(map(short, key[2:])), **PLAIN)
        panels.append(panel)
    return panels


def _image(ax: Axes, panel: Panel, style: dict[str, Any], frame: Rectangle) -> Any:
    extent = *panel.column_edges[[0, -1]], *panel.row_edges[[-1, 0]]
    place: dict[str, Any] = {"extent": extent, "aspect": "auto", "interpolation": "nearest"}
    if panel.shares:
        images = [ax.imshow(panel.colours(), **place)]
    else:
        images = [ax.imshow(panel.values, **place | _scale(panel, style))]
        # Apart, since a logarithmic scale treats 0 as it does NaN.
        if (gaps := np.isnan(panel.values)).any():
            images.append(ax.imshow(np.where(gaps, 0, np.nan), ListedColormap([MISSING]), **place))
    frame.set_transform(ax.transData)
    for image in images:
        image.set_clip_path(frame)  # the last bin may pass the last column of its set
    return images[0]


def _scale(panel: Panel, style: dict[str, Any]) -> dict[str, Any]:
    limits = {} if style.get("norm") else {"vmin": panel.limits[0], "vmax": panel.limits[1]}
    return {"cmap": LinearSegmentedColormap.from_list("lbmx", panel.stops)} | limits | style


def _noun(fitted: FitResult, side: int) -> str:
    if fitted.graph:
        return "Cluster" if fitted.symmetric else ("From cluster", "To cluster")[side]
    return ("Row cluster", "Column cluster")[side]


def _names(fitted: FitResult, axis: int, form: str) -> list[str]:
    """Each cluster's number and size in a `form`."""
    partition, names = fitted.solution.partition, []
    for i, side in enumerate(fitted.sides if axis else [0]):
        aside = set(partition.labels[side][irrelevant(fitted, i)] if axis else ())
        sizes = enumerate(partition.counts[side])
        names += [form.format("irrel." if k in aside else k, size) for k, size in sizes]
    return names


def _frame(ax: Axes, fitted: FitResult, colour: str | None, columns: list | None = None) -> None:
    """Lines between the clusters, and the sets' names above them."""
    (n, d), (rows, whole) = fitted.shape, cluster_edges(fitted)
    columns = columns or whole
    if colour:
        inner = np.concatenate([own[1:-1] for own in columns])
        width = 0.8 if max(len(rows), len(inner)) < 20 else 0.4
        ax.hlines(rows[1:-1], 0, d, colour, linewidth=width)
        ax.vlines(inner, 0, n, colour, linewidth=width)
    if fitted.mixed:
        ax.vlines([own[0] for own in columns[1:]], 0, n, "black", linewidth=2)
        above = ax.secondary_xaxis("top")
        names = [short(part.name) for part in fitted.parts]
        above.set_xticks([(own[0] + own[-1]) / 2 for own in columns], names, **PLAIN)
        above.tick_params(length=0)
    ax.set(xlim=(0, d), ylim=(n, 0))


def blocks(
    model: Any,
    parameter: str | None = None,
    *,
    X: Any = None,
    table: Any = None,
    colorbar: bool = True,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A parameter of every block, in a rectangle as large as the block, with the clusters' sizes.

    Parameters
    ----------
    model : fitted block model
        The model to draw.
    parameter : str, optional
        As `summary()` names it; by default the mean, or the family's first. The `probabilities`
        of levels divide each block into bands. It is "adjusted" if the model has effects.
    X : optional
        The data that the model was fitted on, to show the mean of each block's cells instead.
    table : optional
        Which of linked tables, by its key, or which time of a dynamic fit. By default, the first.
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
    >>> model = lbmx.LatentBlockModel(2, random_state=0).fit(np.kron(np.ones((6, 4)), np.eye(2)))
    >>> [text.get_text() for text in blocks(model).texts]
    ['1.00', '0.00', '0.00', '1.00']
    """
    fitted = matrices.view(model, i := matrices.number(model, table))
    if X is None or parameter is not None:
        return block_grid(fitted, block_panels(fitted, parameter), colorbar, ax, style)
    return block_grid(fitted, block_means(fitted, _cells(model, X, i)), colorbar, ax, style)


def block_grid(
    fitted: FitResult, panels: list[Panel], colorbar: bool, ax: Axes | None, style: dict[str, Any]
) -> Axes:
    """A rectangle for each block, with its value written in it."""
    ax, drawn = axes(ax, (6.4, 4.8)), []
    for panel in panels:
        mesh = _bands(ax, panel) if panel.shares else _mesh(ax, panel, style, fitted.shape)
        drawn.append((panel, mesh))
    _frame(ax, fitted, "#333333")
    label_clusters(ax.yaxis, [panels[0].row_edges], _names(fitted, 0, "{0} ({1:,})"))
    label_clusters(ax.xaxis, [x.column_edges for x in panels], _names(fitted, 1, "{0}\n({1:,})"))
    ax.set(ylabel=f"{_noun(fitted, 0)} (size)", xlabel=f"{_noun(fitted, 1)} (size)")
    if colorbar:
        colour_keys(ax, drawn)
    return ax


def _mesh(ax: Axes, panel: Panel, style: dict[str, Any], shape: tuple[int, int]) -> Any:
    rows, columns = panel.row_edges, panel.column_edges
    mesh = ax.pcolormesh(columns, rows, panel.values, **_scale(panel, style))
    texts, (width, height) = written(panel), points(ax)
    needed = 5.5 * np.vectorize(len)(texts) + 2
    tall, wide = np.diff(rows)[:, None] * height / shape[0], np.diff(columns) * width / shape[1]
    level, upright = (tall > 10) & (wide > needed), (wide > 10) & (tall > needed)
    for k, l in zip(*((level | upright) & ~np.isnan(panel.values)).nonzero(), strict=True):
        colour = mesh.to_rgba(panel.values[k, l])
        shade = "white" if colour[3] and is_dark(colour) else "black"
        x, y = columns[l : l + 2].mean(), rows[k : k + 2].mean()
        text = ax.text(x, y, texts[k, l], ha="center", va="center", size=8, color=shade, **PLAIN)
        text.set_rotation(0 if level[k, l] else 90)
    return mesh


def _bands(ax: Axes, panel: Panel) -> Any:
    rows, columns, corners = panel.row_edges, panel.column_edges, []
    for k, l in np.ndindex(panel.values.shape[:2]):
        shares = np.append(0, np.nan_to_num(panel.values[k, l]).cumsum())
        ends = columns[l] + shares * (columns[l + 1] - columns[l])
        corners += [
            [(a, rows[k]), (b, rows[k]), (b, rows[k + 1]), (a, rows[k + 1])]
            for a, b in pairwise(ends)
        ]
    colours = distinct(panel.values.shape[2])
    return ax.add_collection(PolyCollection(corners, facecolors=colours, linewidths=0))
