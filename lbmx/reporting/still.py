"""The page without scripts: the plots' own panels, as bare pixels and as tables.

It does without matplotlib, which takes longer to import and draw than many a fit.
"""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from lbmx.reporting.contents import Scene
from lbmx.views.blocks import block_panels
from lbmx.views.cells import block_means, picture
from lbmx.views.panel import Panel, distinct, edges, is_dark, written

_BINS, _MOST_BLOCKS = 460, 900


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
    shown = picture(scene.fitted, scene.data, _BINS, ordered)  # type: ignore[arg-type]
    return {
        "strips": list(map(_png, shown.strips)),
        "sets": list(zip(shown.panels, map(_png, shown.panels), shown.cluster_edges, strict=True)),
        "rows": edges(scene.sides[0].counts),
        "keys": list(map(_key, shown.panels + shown.strips)),
    }


def blocks(fitted: Any, data: Any = None) -> list[dict[str, Any]]:
    """Each set's means or, without the data, its main parameter; `cells` is None if too many."""
    tables, counts = [], fitted.solution.partition.counts
    panels = block_panels(fitted) if data is None else block_means(fitted, data)
    for panel, side in zip(panels, fitted.sides, strict=True):
        cells = None
        if len(counts[0]) * len(counts[side]) <= _MOST_BLOCKS:
            cells = [
                [
                    (text, bytes(np.rint(255 * x).astype(np.uint8)).hex(), is_dark(x))
                    for text, x in zip(*line, strict=True)
                ]
                for line in zip(written(panel), panel.colours(), strict=True)
            ]
        tables.append(
            {"title": panel.title, "cells": cells, "rows": counts[0], "columns": counts[side]}
        )
    return tables
