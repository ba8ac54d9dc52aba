"""The data in the order of its clusters, averaged over bins, in bounded memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lbmx.data.graphs import without_loops
from lbmx.data.intake import as_matrix, take_columns
from lbmx.data.matrix import Matrix
from lbmx.data.named import NamedMatrix
from lbmx.model.column_sets import levels_of, read_cells
from lbmx.model.effects.values import BATCHES, scaled, shifts
from lbmx.results.cell_features import check_relative, is_shifted
from lbmx.results.result import FitResult, Part
from lbmx.views.blocks import cluster_edges
from lbmx.views.panel import Panel, as_text, edges


@dataclass(frozen=True, eq=False)
class Picture:
    """`rows` and `columns` are positions in the data, in the order shown.

    `places` are where those columns are drawn, and `cluster_edges` where their groups are. `strips`
    have the rows' known classes and batches.
    """

    panels: list[Panel]
    rows: np.ndarray
    columns: np.ndarray
    strips: list[Panel]
    places: np.ndarray
    cluster_edges: list[np.ndarray]


def picture(
    fitted: FitResult,
    named: NamedMatrix,
    bins: int,
    ordered: bool = True,
    relative: bool | None = None,
    equal_widths: bool = False,
) -> Picture:
    """At most `bins` a side in each set. Within a cluster, rows of a known class go together.

    By default, effects are taken out only where columns have their own units.
    """
    if bins < 1:
        raise ValueError(f"`bins` must be 1 or more; got {bins!r}.")
    if equal_widths and (fitted.graph or not ordered):
        raise ValueError("`equal_widths` is for the ordered columns of a matrix, not of a graph.")
    if relative:
        check_relative(fitted)
    partition, n, known = fitted.solution.partition, fitted.shape[0], groupings(fitted, named)
    keys = [partition.labels[0], *(codes for codes, _ in known.values())]
    rows = np.lexsort(keys[::-1]) if ordered else np.arange(n)
    (row_bins, row_edges), groups = binned(rows, bins), cluster_edges(fitted, equal_widths)[1]

    panels, shown, places = [], np.zeros(0, int), []
    for part, side, drawn in zip(fitted.parts, fitted.sides, groups, strict=True):
        labels, ends = partition.labels[side], edges(partition.counts[side], len(shown))
        own = np.argsort(labels, kind="stable") if ordered else np.arange(len(labels))
        own, drawn = rows if fitted.graph else own, drawn if ordered else ends
        column_bins, column_edges = binned(own, bins)
        repeated: Any = slice(None)
        if not np.allclose(drawn, ends):
            column_bins, repeated = _stretched(own, np.diff(ends), np.diff(drawn), bins)
            column_edges = np.linspace(0, len(own), len(repeated) + 1)
        places.append(np.interp(len(shown) + np.arange(len(own)) + 0.5, ends, drawn))
        adjust = has_own_units(part) if relative is None else relative
        cells = read(named, part, fitted.table.unstored)
        values = means(cells, row_bins, column_bins, part, adjust)[:, repeated]
        title, levels = heading(part, adjust), levels_of(part.family)
        panels.append(Panel(title, values, row_edges, column_edges + len(shown), levels))
        shown = np.append(shown, fitted.columns(part)[own])
    strips = [_strip(title, *each, row_bins, row_edges) for title, each in known.items()]
    return Picture(panels, rows, shown, strips, np.concatenate(places), groups)


def block_means(fitted: FitResult, named: NamedMatrix) -> list[Panel]:
    """The mean of each block's cells, or their levels' shares. A graph's loops are left out."""
    (rows, columns), labels, panels = cluster_edges(fitted), fitted.solution.partition.labels, []
    for part, side, ends in zip(fitted.parts, fitted.sides, columns, strict=True):
        cells = read(named, part, fitted.table.unstored)
        cells = without_loops(cells)[0] if fitted.graph else cells
        levels, shape = levels_of(part.family), (len(rows) - 1, len(ends) - 1)
        values = means(cells, labels[0], labels[side], part, shape=shape, shares=True)
        title = f"{part.name}: " * fitted.mixed + ("share" if levels else "mean") + " of the cells"
        panels.append(Panel(title, values, rows, ends, levels))
    return panels


def has_own_units(part: Part) -> bool:
    return is_shifted(part) and "column_scale" in part.encoding.effects.columns


def heading(part: Part, relative: bool) -> str:
    if part.name is not None or not (relative and (part.encoding.sizes or is_shifted(part))):
        return "" if part.name is None else str(part.name)
    return "observed / expected" if part.encoding.sizes else "observed - expected"


def _strip(
    title: str, codes: np.ndarray, names: tuple, bins: np.ndarray, ends: np.ndarray
) -> Panel:
    """The shares of some groups in each bin of rows."""
    at, size = (bins * len(names) + codes)[codes >= 0], (len(ends) - 1) * len(names)
    counts = np.bincount(at, minlength=size).reshape(-1, 1, len(names))
    return Panel(title, _ratio(counts, counts.sum(2, keepdims=True)), ends, edges(1), names)


def groupings(fitted: FitResult, named: NamedMatrix | None) -> dict[str, tuple[np.ndarray, tuple]]:
    """The rows' known classes and their batches, where they have any, as `coded` gives them."""
    given = {"class": named and named.classes}
    for effects in (part.encoding.effects for part in fitted.parts):
        if BATCHES[0] in effects.rows:
            given["batch"] = effects.pooled["batches"][effects.rows[BATCHES[0]].argmax(1)]
    found = {title: coded(values, fitted.shape[0]) for title, values in given.items()}
    return {title: each for title, each in found.items() if each[1]}


def coded(classes: Any, n: int) -> tuple[np.ndarray, tuple]:
    """Each row's class as a number, -1 where it is unknown; and the classes."""
    if classes is None or classes is False:
        return np.zeros(n, int), ()
    if np.shape(classes) != (n,):
        raise ValueError(f"`classes` needs one for each of the {n} rows; got {np.shape(classes)}.")
    column = pd.Series(np.asarray(classes, object))
    codes, names = pd.factorize(column.mask(column.isin([""])), sort=True)
    return codes, tuple(as_text(names))


def binned(order: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each item's bin, and the bins' edges. All are as wide, so the last may pass the end."""
    step, places = -(-len(order) // most), np.empty(len(order), np.intp)
    places[order] = np.arange(len(order)) // step
    return places, np.arange(places.max() + 2) * step


def _stretched(
    order: np.ndarray, counts: np.ndarray, widths: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each item's bin, and each pixel's, where clusters are not as wide as they are large."""
    bins, pixels, start = [], [], 0
    spans = np.diff(np.rint(edges(widths) * most / widths.sum())).astype(int)
    for count, width in zip(counts, spans, strict=True):
        own = min(count, max(width, 1))
        bins.append(start + np.arange(count) * own // count)
        pixels.append(start + (2 * np.arange(width) + 1) * own // max(2 * width, 1))
        start += own
    return np.concatenate(bins)[np.argsort(order)], np.concatenate(pixels)


def read(named: NamedMatrix, part: Part, unstored: str) -> Matrix:
    """A set's cells as numbers. Vectors stay as they are: a fit would drop one with a gap."""
    own = take_columns(named, part.columns)
    if len(own.shape) == 3:
        return as_matrix(own.data, unstored)
    return read_cells(own, part.family, unstored)[0]


def flat(matrix: Matrix) -> np.ndarray:
    """The stored cells in a line. A vector or a curve counts as its mean."""
    values = matrix.stored
    if matrix.cell_shape:
        values = _ratio(np.nansum(values, 2), np.isfinite(values).sum(2))
    return values.ravel()


def means(
    cells: Matrix,
    rows: np.ndarray,
    columns: np.ndarray,
    part: Any = None,
    relative: bool = False,
    shape: Any = None,
    shares: bool = False,
) -> np.ndarray:
    """Each bin's mean over its observed cells; or, for unordered levels, each level's share."""
    levels, shape = part and levels_of(part.family), shape or (rows.max() + 1, columns.max() + 1)
    unordered = levels and (shares or not part.family.declaration.ordered)
    depth, size = len(levels or ()) if unordered else 1, shape[0] * shape[1]
    # Products of a row's and a column's value, to add over the observed cells: 1 counts them.
    encoding, (n, d) = part and part.encoding, (len(rows), len(columns))
    products: list[tuple] = [(None, None)]
    if shifted := relative and is_shifted(part):
        row_shifts, column_shifts = shifts(encoding.effects, (n, d))
        products += [(row_shifts + encoding.effects.pooled["centre"], np.ones(d))]
        products += [(np.ones(n), column_shifts)]
    elif relative and encoding.sizes:
        products.append(encoding.smoothed_sizes((n, d)))
    sums, totals = np.zeros(size * depth), np.zeros((len(products), size))
    for span, matrix in cells.pieces():
        i, j = matrix.positions()
        at = (rows[span][i] * shape[1] + columns[j]).ravel()
        values = flat(scaled(matrix, encoding.effects) if shifted else matrix)
        gaps = np.isnan(values)
        for total, (down, across) in zip(totals, products, strict=True):
            down = None if down is None else down[span]
            weights = None if down is None else (down[i] * across[j]).ravel()
            # Every cell is observed, unless the unstored ones are missing; gaps are taken off.
            if matrix.fill == 0:
                heights = np.bincount(rows[span], down, shape[0])
                total += np.outer(heights, np.bincount(columns, across, shape[1])).ravel()
            else:
                total += np.bincount(at, weights, size)
            total -= np.bincount(at[gaps], None if weights is None else weights[gaps], size)
        if gaps.any():
            at, values = at[~gaps], values[~gaps]
        if unordered:
            sums += np.bincount(at * depth + values.astype(int), minlength=len(sums))
        else:
            sums += np.bincount(at, values, size)
    if shifted:
        sums, totals = sums - totals[1:].sum(0), totals[:1]
    counts = totals[-1] * (totals[0] > 0)
    found = _ratio(sums.reshape(*shape, depth), counts.reshape(*shape, 1))
    if not unordered:
        return found[..., 0]
    found[..., 0] = 1 - found[..., 1:].sum(2)  # the first level may be unstored
    return found


def _ratio(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return sums / np.where(counts > 0, counts, np.nan)
