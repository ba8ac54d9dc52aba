"""The figures that need no script, as the coordinates and pixels that templates turn into SVG.

They do without matplotlib, which takes longer to import and draw than many a fit.
"""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from lbmx.model.column_sets import levels_of
from lbmx.reporting.scenes import Scene
from lbmx.views.blocks import deciding, visited
from lbmx.views.cells import binned, class_strip, has_own_units, heading, means
from lbmx.views.panel import (
    MISSING,
    SEQUENTIAL,
    Panel,
    distinct,
    edges,
    is_dark,
    line_colour,
    short,
    spaced,
    written,
)

WIDTH, HEIGHT = 460, 400  # of a figure's inner frame
_BINS, _MOST_NAMED = 460, 40
_MOST_BLOCKS = 900


def _hex(colour: np.ndarray) -> str:
    return "#" + bytes(np.rint(255 * colour).astype(np.uint8)).hex()


def _png(panel: Panel) -> str:
    file, image = io.BytesIO(), Image.fromarray(np.rint(255 * panel.colours()).astype(np.uint8))
    image.save(file, "png", compress_level=3)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _key(panel: Panel) -> dict[str, Any]:
    """A colour for each level, or a scale between two ends."""
    if panel.shares and panel.levels:
        colours = distinct(len(panel.levels))
        return {"title": panel.title, "levels": list(zip(panel.levels, colours, strict=True))[:40]}
    ends = Panel("", np.array([panel.limits]), edges([1]), edges([1, 1]), panel.levels)
    title = panel.title or "value"
    return {"title": title, "stops": ", ".join(panel.stops), "ends": written(ends)[0]}


def matrix(scene: Scene, ordered: bool) -> dict[str, Any]:
    """The cells as they were given, or by the clusters of the model's level."""
    rows, sides = scene.sides[0], [scene.sides[sheet.side] for sheet in scene.sheets]
    orders = {
        side: np.lexsort((side.known[0], side.labels)) if ordered else np.arange(len(side.names))
        for side in scene.sides
    }
    (row_bins, row_edges), panels = binned(orders[rows], _BINS), []
    for sheet, side in zip(scene.sheets, sides, strict=True):
        bins, ends = binned(orders[side], _BINS)
        part, relative = sheet.part, bool(sheet.part and has_own_units(sheet.part))
        values = means(sheet.pieces(), row_bins, bins, part, relative)  # type: ignore[misc]
        title, levels = (heading(part, relative), levels_of(part.family)) if part else ("", None)
        panels.append(Panel(title, values, row_edges, ends, levels))
    classes = class_strip(*rows.known, row_bins, row_edges)
    keys = [_key(panel) for panel in [*panels, classes] if panel]
    if any(np.isnan(panel.values).any() for panel in panels):
        keys.append({"title": "", "levels": [("missing", MISSING)]})

    columns = [sheet.blocks.column_edges for sheet in scene.sheets]
    down, across = HEIGHT / len(rows.names), WIDTH / columns[-1][-1]
    marks, named = [], []
    for own, cuts, unit in ([rows], [edges(rows.counts)], down), (sides, columns, across):
        marks.append([(k, middle * unit) for k, middle, _ in spaced(cuts, 30)] if ordered else [])
        shown = cuts[-1][-1] <= _MOST_NAMED and own[0].names.dtype.kind != "i"
        names = [name for side in own if shown for name in side.names[orders[side]]]
        named.append([(short(name), (i + 0.5) * unit) for i, name in enumerate(names)])
    return {
        "images": [
            {
                "png": _png(panel),
                "left": own[0] * across,
                "frame": (own[-1] - own[0]) * across,
                "width": panel.column_edges[-1] * across,
            }
            for panel, own in zip(panels, columns, strict=True)
        ],
        "height": row_edges[-1] * down,
        "classes": classes and _png(classes),
        "row_lines": rows.counts.cumsum()[:-1] * down if ordered else [],
        "column_lines": [x * across for own in columns for x in own[1:-1] if ordered],
        "line_colour": line_colour(panels),
        "marks": marks,
        "names": named,
        "margins": [4 + 5.8 * max((len(name) for name, _ in own), default=0) for own in named],
        "keys": keys,
        "binned": max(len(side.names) for side in scene.sides) > _BINS,
    }


def block_tables(panels: list[Panel]) -> list[dict[str, Any]]:
    """Each set's main parameter, as texts with their colours; `cells` is None if too many."""
    tables = []
    for panel in panels:
        cells = None
        if panel.values.shape[0] * panel.values.shape[1] <= _MOST_BLOCKS:
            cells = [
                [
                    (text, _hex(x), "#fff" if is_dark(x) else "#111")
                    for text, x in zip(*line, strict=True)
                ]
                for line in zip(written(panel), panel.colours(), strict=True)
            ]
        tables.append(
            {
                "title": panel.title,
                "cells": cells,
                "rows": np.diff(panel.row_edges),
                "columns": np.diff(panel.column_edges),
            }
        )
    return tables


def _scale(values: np.ndarray, length: float, whole: bool) -> tuple[np.ndarray, list]:
    """Each value's place along an axis, and the axis's round ticks with theirs."""
    low, span = values.min(), np.ptp(values) or 1
    steps = np.outer(10 ** (np.floor(np.log10(span)) + np.array([-1, 0])), [1, 2, 5]).ravel()
    step = max(steps[span / steps <= (12 if whole else 6)][0], whole)
    ticks = np.arange(np.ceil(low / step), np.floor(values.max() / step) + 1) * step

    def place(x: Any) -> Any:
        return length * (0.05 + 0.9 * (x - low) / span)

    return place(values), [(f"{tick:z,.12g}", place(tick)) for tick in ticks]


def search(model: Any) -> dict[str, Any] | None:
    """The criterion: a curve over one number of clusters, or a map over two."""
    if model.search_ is None:
        return None
    table, sizes = visited(model, deciding(model))
    if table.empty:
        return None
    curve, value, height = len(sizes) == 1, table["value"].to_numpy(), 260
    x, x_ticks = _scale(table[sizes[-1]].to_numpy(), WIDTH, True)
    y, y_ticks = _scale(value if curve else table[sizes[0]].to_numpy(), height, not curve)
    gaps = value.max() - value
    shades = 1 - 0.85 * np.log1p(gaps) / np.log1p(max(gaps.max(), 10))
    colours = Panel("", np.append(shades, [0, 1])[None], edges([1]), edges([1])).colours()[0]
    names = [" x ".join(map(str, line)) for line in table.iloc[:, :-2].to_numpy()]
    lines = zip(names, value, gaps, table["chosen"], x, height - y, colours, strict=False)
    points = [
        {"size": size, "value": v, "gap": gap, "chosen": chosen, "x": x, "y": y}
        | {"colour": SEQUENTIAL[3] if curve else _hex(colour)}
        for size, v, gap, chosen, x, y, colour in lines
    ]
    return {
        "criterion": deciding(model).upper().replace("_", " "),
        "curve": curve,
        "height": height,
        "points": points,
        "radius": 4 if curve else np.clip(110 / max(np.ptp(table[size]) for size in sizes), 2.5, 8),
        "x": (sizes[-1], x_ticks),
        "y": (deciding(model).upper().replace("_", " ") if curve else sizes[0], y_ticks),
    }
