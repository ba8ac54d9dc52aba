"""What the page says of the cells. All of it comes from their own moments, never from a fit's."""

from typing import Any

import numpy as np
import pandas as pd

from lbmx.data.arrays import one_hot
from lbmx.diagnostics.markers import leading_columns
from lbmx.reporting.contents import Scene, Sheet
from lbmx.results.cell_features import is_ordered
from lbmx.views.cells import has_own_units

_MOST_MARKERS = 30


def _totals(sheet: Sheet) -> np.ndarray:
    """By feature, column and leaf of the rows. Those of whole numbers are whole."""
    totals = sheet.moments.counts * sheet.moments.means
    whole = sheet.matrix.profile.whole and not is_ordered(sheet.part.family)
    return np.rint(totals) if whole else totals


def blocks(sheet: Sheet) -> dict[str, np.ndarray]:
    """Sums by feature, leaf of the columns and leaf of the rows, which add up to any level's."""
    own, leaves = sheet.moments, sheet.columns.leaves
    marks = one_hot(leaves, leaves.max() + 1).astype(float).T
    sums = {"counts": np.rint(own.counts), "totals": _totals(sheet)}
    if has_own_units(sheet.part):
        variance = (own.squares + own.between).sum(2) / np.maximum(own.counts.sum(2), 1)
        deviation = np.sqrt(np.where(variance > 0, variance, np.inf))[..., None]
        sums["standard"] = own.counts * (own.means - own.overall) / deviation
    return {name: marks @ x for name, x in sums.items()}


def profiles(sheet: Sheet, most: int) -> dict[str, Any]:
    """The sums by leaf of the rows, for as many relevant columns as differ most among those."""
    between = sheet.moments.between.sum(2) * ~sheet.columns.irrelevant
    shares = between / np.maximum(between + sheet.moments.squares.sum(2), 1e-300)
    count = min(max(most // sheet.moments.counts.shape[2], 50), np.count_nonzero(shares))
    at = np.unravel_index(np.argsort(-shares, None, "stable")[:count], shares.shape)
    return {
        "features": at[0],
        "places": sheet.columns.places[at[1]],
        "counts": np.rint(sheet.moments.counts[at]),
        "totals": _totals(sheet)[at],
        "squares": sheet.moments.squares[at].astype("f"),
        "omitted": int(np.count_nonzero(shares) - count),
    }


def explained(scene: Scene) -> tuple[float, float]:
    """The mean share of a column's variance that the clusters account for; and that by chance."""
    rows, found = scene.sides[0], []
    marks = one_hot(rows.groups[rows.own], len(rows.counts)).astype(float)
    for sheet in scene.sheets:
        own = sheet.moments
        counts, gaps = own.counts @ marks, (own.counts * (own.means - own.overall)) @ marks
        between = (gaps**2 / np.maximum(counts, 1)).sum((0, 2))
        total, cells = (own.squares + own.between).sum((0, 2)), counts[0].sum(1)
        chance = ((counts[0] > 0.5).sum(1) - 1) / np.maximum(cells - 1, 1)
        varied = total > 1e-12 * cells * (own.overall**2).sum((0, 2))
        found.append(np.c_[between / np.where(varied, total, 1), chance][varied])
    shares = np.vstack(found)
    return tuple(shares.mean(0)) if len(shares) else (np.nan, np.nan)


def markers(scene: Scene) -> pd.DataFrame | None:
    """The columns that are high in each cluster of any level, given by `first` and `last` leaf."""
    rows = scene.sides[0]
    if scene.data is None or scene.fitted.graph or not scene.sides[1].clustered:
        return None
    runs = {tuple(np.flatnonzero(g == k)[[0, -1]]) for g in rows.groups for k in np.unique(g)}
    (first, last), leaves = np.array(sorted(runs)).T, np.arange(rows.groups.shape[1])[:, None]
    unions = ((first <= leaves) & (leaves <= last)).astype(float)
    matrices = [sheet.matrix for sheet in scene.sheets]
    table = leading_columns(scene.fitted, matrices, rows.leaves, unions, _MOST_MARKERS, clear=True)
    frames = []
    for i, sheet in enumerate(scene.sheets):
        own = table[table["part"] == i]
        if sheet.matrix.cell_shape:  # a curve's neighbouring points would fill the list
            own = own.drop_duplicates(["cluster", "column"])
        f, j, k = (own[name].to_numpy() for name in ("feature", "column", "cluster"))
        found = {"first": first[k], "last": last[k], "sheet": i, "place": sheet.columns.places[j]}
        found |= {"name": sheet.columns.texts(j), "level": np.array(sheet.features, object)[f]}
        found |= {x: y[f, j, k].astype("f") for x, y in sheet.moments.contrast(unions).items()}
        frames.append(pd.DataFrame(found, own.index))
    return pd.concat(frames).sort_index()
