"""A page's contents as the JSON that the page's scripts read, within a budget of bytes.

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
from lbmx.reporting import measures, texts
from lbmx.reporting.contents import SURE, Contents, Scene, Sheet, Side
from lbmx.results import parameters, tables
from lbmx.results.cell_features import is_numeric, is_ordered
from lbmx.views import panel
from lbmx.views.cells import binned, flat, has_own_units, means

MOST_CELLS, MOST_BINS, MOST_NAMES = 4_000_000, 1_000_000, 2_000_000  # that a browser goes through
_RANKED = 500  # members of each finest cluster
_MOST_PROFILED, _MOST_POINTS = 60_000, 5000  # sums to compare clusters by; rows of a scatter
_BIN_BYTES = 4.2  # the most that a mean of three bytes takes, in base64 and with its place


def packed(values: Any) -> dict[str, str]:
    array = np.array(values, object) if isinstance(values, list) else np.ravel(values)
    if array.dtype.kind in "iuf":
        reach, kind = np.abs(array).max(initial=0), "f4" if array.dtype == np.float32 else "f8"
        if reach < 2**31 and (array == np.rint(array)).all():
            kind = "i1" if reach < 2**7 else "i2" if reach < 2**15 else "i4"
        raw = array.astype("<" + kind).view(np.uint8).reshape(-1, int(kind[1])).T.tobytes()
    else:
        kind, raw = "text", json.dumps(panel.as_text(array), separators=(",", ":")).encode()
    return {"packed": kind, "data": base64.b64encode(zlib.compress(raw, 6)).decode()}


def _pack(arrays: dict[str, Any]) -> dict[str, Any]:
    """With each array packed, and other values as they are."""
    return {name: packed(x) if isinstance(x, np.ndarray) else x for name, x in arrays.items()}


def table(frame: pd.DataFrame | None) -> list | None:
    """Pairs of a name and its column."""
    return None if frame is None else [[str(x), packed(texts.plain(y))] for x, y in frame.items()]


def _titled(frames: dict[str, pd.DataFrame]) -> list:
    return [[title, table(frame), texts.ABOUT.get(title)] for title, frame in frames.items()]


def size(content: Any) -> int:
    return len(json.dumps(content))


def _members(side: Side, room: float, timed: bool) -> dict[str, Any]:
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
            "names": packed(np.diff(names, prepend=0) if numbers else side.texts(kept)),
            "percent": packed(percent[kept]),
            "second": packed(second[kept]),
            "rank": packed(rank[kept]),
            "positions": packed(kept) if timed else None,
            "notes": None if side.notes is None else packed(side.notes.to_numpy(object)[kept]),
        }
        if (taken := size(found)) <= room or count < 100:
            return found
        count = int(0.9 * min(count, len(kept)) * max(room, 0) / taken)


def _side(side: Side, room: float, timed: bool) -> dict[str, Any]:
    leaves, groupings = side.groups.shape[1], []
    for title, (codes, names) in side.groupings.items():
        ends = np.flatnonzero(np.diff(codes[side.order], append=-2)) + 1
        runs = {"ends": ends, "codes": codes[side.order][ends - 1]}
        groupings.append({"title": title, "names": names} | _pack(runs))
    return _members(side, room, timed) | {
        "noun": side.noun,
        "clustered": side.clustered,
        "rankedBy": side.ranked_by,
        "noteTitle": None if side.notes is None else side.notes.name,
        "edges": packed(panel.edges(np.bincount(side.leaves))),
        "groups": packed(side.groups),
        "unsure": packed(np.bincount(side.leaves[side.probability < SURE], minlength=leaves)),
        "irrelevant": packed(np.bincount(side.leaves[side.irrelevant], minlength=leaves)),
        "groupings": groupings,
    }


def _sparse(keys: np.ndarray, values: np.ndarray, width: int) -> dict[str, Any]:
    """The cells at these increasing places of a grid: each row's count, and the gaps in it."""
    rows, columns = np.divmod(keys, width)
    gaps = np.where(np.diff(rows, prepend=-1) > 0, columns, np.diff(columns, prepend=0))
    return {"counts": packed(np.bincount(rows)), "gaps": packed(gaps), "values": packed(values)}


def _exact(sheet: Sheet, most: float) -> dict[str, Any] | None:
    """Every cell that differs from the background, unless they are more than `most`."""
    down, across, keys, values = sheet.rows.places, sheet.columns.places, [], []
    for span, matrix in sheet.matrix.pieces():
        (i, j), own = matrix.positions(), flat(matrix)
        keys.append((down[span][i] * len(across) + across[j]).ravel()[own != matrix.fill])
        values.append(own[own != matrix.fill])
        if sum(map(len, keys)) > most:
            return None
    order = np.argsort(places := np.concatenate(keys))
    found = _sparse(places[order], np.concatenate(values)[order].astype("f"), len(across))
    return found | {"steps": [1, 1], "absentIsZero": bool(matrix.fill == 0)}


def _cells(sheet: Sheet, room: float) -> dict[str, Any]:
    found = _exact(sheet, min(MOST_CELLS, 2 * room))
    if found and size(found) <= room:
        return found
    bins, (n, d) = np.clip(room / _BIN_BYTES, 100, MOST_BINS), sheet.matrix.shape
    width = int(min(d, max(bins**0.5, bins / n)))
    down, heights = binned(sheet.rows.order, int(bins / width))
    across, widths = binned(sheet.columns.order, width)
    values = means(sheet.matrix, down, across, sheet.part)
    if values.ndim == 3:
        values = np.where(np.isnan(values[..., 0]), np.nan, values.argmax(2))
    rounded = (
        ((values.astype("f").view(np.uint32) + 0x80) & np.uint32(0xFFFFFF00)).view("f").ravel()
    )
    found = _sparse(np.arange(values.size), rounded, values.shape[1])
    return found | {"steps": [int(heights[1]), int(widths[1])], "absentIsZero": False}


def _sheet(scene: Scene, sheet: Sheet, room: float) -> dict[str, Any]:
    """All but its cells. A parameter's values come level after level."""
    part, levels, fitted = sheet.part, levels_of(sheet.part.family), []
    for name, (_, named) in sheet.parameters[0].items():
        values = np.concatenate([level[name][0].ravel() for level in sheet.parameters])
        shares = sheet.parameters[0][name][0].ndim == 3
        own = {"name": name, "levels": named and panel.as_text(named), "shares": shares}
        fitted.append(own | {"values": packed(values.astype("f"))})
    found = {
        "side": scene.sides.index(sheet.columns),
        "name": "" if part.name is None else str(part.name),
        "fitted": fitted,
        "shapes": [next(iter(level.values()))[0].shape[:2] for level in sheet.parameters],
        "levels": levels and panel.as_text(levels),
        "ordered": is_ordered(part.family),
        "numeric": bool(levels and is_ordered(part.family) and is_numeric(levels)),
        "ownUnits": has_own_units(sheet.part),
    }
    if sheet.matrix is None:
        return found
    return found | {
        "binary": bool(sheet.matrix.profile.binary and not (levels or sheet.matrix.cell_shape)),
        "signed": bool(sheet.matrix.profile.low < 0),
        "features": sheet.features,
        "sums": _pack(measures.blocks(sheet)),
        "profiles": _pack(measures.profiles(sheet, int(min(_MOST_PROFILED, room / 200)))),
    }


def _intervals(scene: Scene) -> list | None:
    """Those of the model's level, if its engine gives any."""
    if "blocks" in scene.fitted.extras or scene.fitted.solution.spread is None:
        return None
    return table(tables.summary(scene.fitted, 0.95, False).drop(columns=["rows", "columns"]))


def _factors(scene: Scene) -> dict[str, Any] | None:
    if not (scores := parameters.factors(scene.fitted)[0]).size:
        return None
    rows = np.arange(0, len(scores), -(-len(scores) // _MOST_POINTS))
    return _pack({"places": scene.sides[0].places[rows], "scores": scores[rows].T.astype("f")})


def _scene(scene: Scene, markers: pd.DataFrame | None, room: float, timed: bool) -> dict[str, Any]:
    """The blocks come first, then the names, and the cells have what is left."""
    found: dict[str, Any] = {
        "title": scene.title,
        "time": scene.number,
        "symmetric": bool(scene.fitted.symmetric),
        "markers": table(markers),
        "intervals": _intervals(scene),
        "factors": _factors(scene),
        "tables": _titled(scene.tables),
        "sheets": [_sheet(scene, sheet, room / len(scene.sheets)) for sheet in scene.sheets],
    }
    sides: dict[Side, Any] = {}
    for side in sorted(scene.sides, key=lambda side: side.size):
        left = room - size(found) - size([*sides.values()])
        sides[side] = _side(side, 0.85 * left / (len(scene.sides) - len(sides)), timed)
    found["sides"] = [sides[side] for side in scene.sides]
    left = room - size(found) - 20 * len(scene.sheets)
    for sheet, own in zip(scene.sheets, found["sheets"], strict=True):
        share = sheet.columns.size / scene.fitted.shape[1]
        own["cells"] = sheet.matrix and _cells(sheet, left * share)
    return found


def content(contents: Contents, markers: list, room: float) -> dict[str, Any]:
    """What the scripts read, in about `room` bytes."""
    ladder, timed = contents.ladder, bool(contents.paths)
    shared = {
        "ladder": vars(ladder) | {"criteria": table(ladder.criteria), "sizes": None},
        "tables": _titled(contents.tables),
        "times": contents.times,
        "basis": None if contents.basis is None else packed(contents.basis),
        "paths": [
            {"names": packed(x.texts()), "leaves": packed(x.leaves), "groups": packed(x.groups)}
            for x in contents.paths
        ],
    }
    room = (room - size(shared) - 1000) / len(contents.scenes)
    return {
        "shared": shared,
        "sure": SURE,
        "colours": {
            "distinct": panel.distinct(20),
            "sequential": panel.SEQUENTIAL,
            "diverging": panel.DIVERGING,
            "missing": panel.MISSING,
        },
        "scenes": [_scene(*x, room, timed) for x in zip(contents.scenes, markers, strict=True)],
    }
