"""A scene as the JSON that the page's scripts read, within a budget of bytes.

An array becomes `{"packed": type, "data": base64}`, deflated, with the bytes of its numbers grouped
by their significance. `data.js` undoes that.
"""

import base64
import json
import zlib
from typing import Any

import numpy as np
import pandas as pd

from lbmx.model.column_sets import levels_of
from lbmx.reporting import texts
from lbmx.reporting.scenes import SURE, Scene, Sheet, Side
from lbmx.views.cells import binned, flat, has_own_units, means
from lbmx.views.panel import edges

MOST_CELLS, MOST_BINS, MOST_NAMES = 4_000_000, 1_000_000, 2_000_000  # that a browser goes through
_RANKED = 500  # members of each finest cluster
_BIN_BYTES = 4.2  # the most that a mean of three bytes takes, in base64 and with its place


def packed(values: Any) -> dict[str, str]:
    array = np.ravel(values)
    if array.dtype.kind in "iuf":
        whole = array.dtype.kind != "f" and np.abs(array).max(initial=0) < 2**31
        kind = "i4" if whole else "f4" if array.dtype == np.float32 else "f8"
        raw = array.astype("<" + kind).view(np.uint8).reshape(-1, int(kind[1])).T.tobytes()
    else:
        kind, raw = "text", json.dumps(_texts(array), separators=(",", ":")).encode()
    return {"packed": kind, "data": base64.b64encode(zlib.compress(raw, 5)).decode()}


def _texts(values: Any) -> list[str]:
    return pd.Series(values).astype(str).mask(pd.isna(values), "").tolist()


def table(frame: pd.DataFrame | None) -> list | None:
    """Pairs of a name and its column."""
    return None if frame is None else [[str(name), packed(x)] for name, x in frame.items()]


def size(content: Any) -> int:
    return len(json.dumps(content))


def _members(side: Side, room: float) -> dict[str, Any]:
    """Every item if there is room; else as many of each leaf's most typical and least sure."""
    n, order, leading = len(side.names), side.order, side.leading(side.leaves, _RANKED)
    rank = np.zeros(n, int)
    rank[leading] = np.arange(len(leading)) + 1
    percent = np.rint(100 * side.probability).astype(int)
    percent[side.probability < SURE] = percent[side.probability < SURE].clip(max=100 * SURE - 1)
    doubtful, second = np.flatnonzero(side.probability < SURE), np.full(n, -1)
    others = side.memberships[doubtful]
    others[np.arange(len(doubtful)), side.labels[doubtful]] = -1
    second[doubtful] = others.argmax(1)

    count = min(n, MOST_NAMES)
    while True:
        listed = np.full(n, count == n)
        if count < n:
            listed[side.leading(side.leaves, count * 3 // 4 // side.groups.shape[1])] = True
            listed[doubtful[np.argsort(percent[doubtful], kind="stable")[: count // 4]]] = True
        places = np.flatnonzero(listed[order])
        kept, names = order[places], side.names[order[places]]
        numbers = names.dtype.kind == "i" and np.abs(side.names).max() < 2**30
        found = {
            "places": packed(np.diff(places, prepend=0)),
            "names": packed(
                np.diff(names, prepend=0) if numbers else names.map(str).astype(object)
            ),
            "percent": packed(percent[kept]),
            "second": packed(second[kept]),
            "rank": packed(rank[kept]),
            "notes": None if side.notes is None else packed(side.notes.to_numpy(object)[kept]),
        }
        if (taken := size(found)) <= room or count < 100:
            return found
        count = int(0.9 * min(count, len(kept)) * max(room, 0) / taken)


def _side(side: Side, room: float) -> dict[str, Any]:
    (codes, classes), leaves = side.known, side.groups.shape[1]
    ends = np.flatnonzero(np.diff(codes[side.order], append=-2)) + 1
    return _members(side, room) | {
        "noun": side.noun,
        "clustered": side.clustered,
        "rankedBy": side.ranked_by,
        "noteTitle": None if side.notes is None else side.notes.name,
        "edges": packed(edges(np.bincount(side.leaves))),
        "groups": packed(side.groups),
        "unsure": packed(np.bincount(side.leaves[side.probability < SURE], minlength=leaves)),
        "classes": list(map(str, classes)),
        "classEnds": packed(ends),
        "classCodes": packed(codes[side.order][ends - 1]),
    }


def _sparse(keys: np.ndarray, values: np.ndarray, width: int) -> dict[str, Any]:
    """The cells at these increasing places of a grid: each row's count, and the gaps in it."""
    rows, columns = np.divmod(keys, width)
    gaps = np.where(np.diff(rows, prepend=-1) > 0, columns, np.diff(columns, prepend=0))
    return {"counts": packed(np.bincount(rows)), "gaps": packed(gaps), "values": packed(values)}


def _exact(sheet: Sheet, rows: Side, columns: Side, most: float) -> dict[str, Any] | None:
    """Every cell that differs from the background, unless they are more than `most`."""
    down, across, keys, values = np.argsort(rows.order), np.argsort(columns.order), [], []
    for span, matrix in sheet.pieces():  # type: ignore[misc]
        (i, j), own = matrix.positions(), flat(matrix)
        keys.append((down[span][i] * len(across) + across[j]).ravel()[own != matrix.fill])
        values.append(own[own != matrix.fill])
        if sum(map(len, keys)) > most:
            return None
    order = np.argsort(places := np.concatenate(keys))
    found = _sparse(places[order], np.concatenate(values)[order].astype("f"), len(across))
    return found | {"steps": [1, 1], "absentIsZero": bool(matrix.fill == 0)}


def _cells(sheet: Sheet, rows: Side, columns: Side, room: float) -> dict[str, Any]:
    found = _exact(sheet, rows, columns, min(MOST_CELLS, 2 * room))
    if found and size(found) <= room:
        return found
    bins, (n, d) = np.clip(room / _BIN_BYTES, 100, MOST_BINS), (len(rows.names), len(columns.names))
    width = int(min(d, max(bins**0.5, bins / n)))
    (down, heights), (across, widths) = (
        binned(rows.order, int(bins / width)),
        binned(columns.order, width),
    )
    values = means(sheet.pieces(), down, across, sheet.part)  # type: ignore[misc]
    if values.ndim == 3:
        values = np.where(np.isnan(values[..., 0]), np.nan, values.argmax(2))
    rounded = (
        ((values.astype("f").view(np.uint32) + 0x80) & np.uint32(0xFFFFFF00)).view("f").ravel()
    )
    found = _sparse(np.arange(values.size), rounded, values.shape[1])
    return found | {"steps": [int(heights[1]), int(widths[1])], "absentIsZero": False}


def scene(scene: Scene, room: float) -> dict[str, Any]:
    """The blocks come first, then the names, and the cells have what is left."""
    rows, markers, ladder = scene.sides[0], scene.markers, scene.ladder
    blocks = pd.concat(dict(enumerate(scene.blocks)), names=["level"]).reset_index(level=0)
    blocks = blocks.astype(dict.fromkeys(blocks.select_dtypes(float), "f"))
    if markers is not None:  # where each is drawn
        markers = markers.assign(side=0, place=0)
        for sheet in scene.sheets:
            side, own = scene.sides[sheet.side], sheet.part.columns
            own = np.arange(len(side.names)) if own is None else own
            places = pd.Index(own[side.order]).get_indexer(markers["position"])
            markers.loc[places >= 0, "side"] = sheet.side
            markers.loc[places >= 0, "place"] = places[places >= 0]
        markers = markers.drop(columns="position")
        markers = markers.astype(dict.fromkeys(markers.select_dtypes(float), "f"))
    found: dict[str, Any] = {
        "title": scene.title,
        "own": rows.own,
        "ladder": ladder and vars(ladder) | {"criteria": table(ladder.criteria)},
        "blocks": table(blocks),
        "aboutParameters": texts.about_parameters(scene),
        "markers": table(markers),
        "curves": scene.curves and {name: packed(x) for name, x in scene.curves.items()},
        "tables": [[title, table(x)] for title, x in scene.tables.items()],
        "sides": [],
        "sheets": [],
    }
    sides: dict[Side, Any] = {}
    for side in sorted(scene.sides, key=lambda side: len(side.names)):
        left = room - size(found) - size([*sides.values()])
        sides[side] = _side(side, 0.85 * left / (len(scene.sides) - len(sides)))
    found["sides"] = [sides[side] for side in scene.sides]
    left, width = room - size(found), sum(len(scene.sides[x.side].names) for x in scene.sheets)
    for sheet in scene.sheets:
        part, columns = sheet.part, scene.sides[sheet.side]
        levels, share = part and levels_of(part.family), len(columns.names) / width
        found["sheets"].append(
            {
                "side": sheet.side,
                "name": str(part.name) if part and part.name is not None else "",
                "parameter": sheet.parameter,
                "levels": levels and list(map(str, levels)),
                "ordered": bool(levels and part.family.declaration.ordered),
                "ownUnits": bool(part and has_own_units(part)),
                "cells": sheet.pieces and _cells(sheet, rows, columns, left * share),
            }
        )
    return found
