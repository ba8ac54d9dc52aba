"""The data in the order of its clusters, averaged over bins, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from lbmx.data.intake import as_matrix, as_named, take_columns
from lbmx.data.matrix import Matrix
from lbmx.data.named import NamedMatrix
from lbmx.model.column_sets import levels_of, read_cells
from lbmx.model.effects.values import scaled, shifts
from lbmx.results.cell_features import check_relative, is_shifted
from lbmx.results.result import FitResult, Part
from lbmx.views.panel import Panel, edges

_PIECE = 2**21  # stored cells at a time


@dataclass(frozen=True, eq=False)
class Picture:
    """`rows` and `columns` are positions in the data, in the order shown.

    `places` are where those columns are drawn, and `cluster_edges` where their groups are.
    """

    panels: list[Panel]
    rows: np.ndarray
    columns: np.ndarray
    classes: Panel | None
    places: np.ndarray
    cluster_edges: list[np.ndarray]


def picture(
    model: Any,
    X: Any,
    bins: int,
    ordered: bool = True,
    classes: Any = None,
    relative: bool | None = None,
    equal_widths: bool = False,
) -> Picture:
    """At most `bins` a side in each set. Within a cluster, rows of a known class go together.

    By default, effects are taken out only where columns have their own units.
    """
    fitted, named = model._fitted, as_named(X)
    check_same(fitted, named.shape, named.row_names, named.column_names)
    if bins < 1:
        raise ValueError(f"`bins` must be 1 or more; got {bins!r}.")
    if equal_widths and (fitted.graph or not ordered):
        raise ValueError("`equal_widths` is for the ordered columns of a matrix, not of a graph.")
    if relative:
        check_relative(fitted)
    labels, n = fitted.solution.partition.labels, fitted.shape[0]
    codes, names = coded(named.classes if classes is None else classes, n)
    rows = np.lexsort((codes, labels[0])) if ordered else np.arange(n)
    row_bins, row_edges = binned(rows, bins)

    panels, shown, places, groups = [], np.zeros(0, int), [], []
    for part, side in zip(fitted.parts, fitted.sides, strict=True):
        own = np.argsort(labels[side], kind="stable") if ordered else np.arange(len(labels[side]))
        own = rows if fitted.graph else own
        counts, start = fitted.solution.partition.counts[side], len(shown)
        column_bins, column_edges = binned(own, bins)
        groups.append(edges(counts, start))
        repeated: Any = slice(None)
        if equal_widths:
            column_bins, repeated = _even_bins(own, counts, bins)
            column_edges = np.linspace(0, len(own), len(repeated) + 1)
            groups[-1] = start + np.linspace(0, len(own), len(counts) + 1)
        places.append(np.interp(np.arange(len(own)) + 0.5, edges(counts), groups[-1]))
        adjust = has_own_units(part) if relative is None else relative
        cells = pieces(named, part, model._fitted.table.unstored)
        values = means(cells, row_bins, column_bins, part, adjust)[:, repeated]
        title = heading(part, adjust)
        panels.append(
            Panel(title, values, row_edges, column_edges + len(shown), levels_of(part.family))
        )
        shown = np.append(shown, fitted.columns(part)[own])
    strip = class_strip(codes, names, row_bins, row_edges)
    return Picture(panels, rows, shown, strip, np.concatenate(places), groups)


def has_own_units(part: Part) -> bool:
    return is_shifted(part) and "column_scale" in part.encoding.effects.columns


def heading(part: Part, relative: bool) -> str:
    if part.name is not None or not (relative and (part.encoding.sizes or is_shifted(part))):
        return "" if part.name is None else str(part.name)
    return "observed / expected" if part.encoding.sizes else "observed - expected"


def class_strip(
    codes: np.ndarray, names: tuple, bins: np.ndarray, ends: np.ndarray
) -> Panel | None:
    """The shares of the known classes in each bin of rows."""
    if not names:
        return None
    at, size = (bins * len(names) + codes)[codes >= 0], (len(ends) - 1) * len(names)
    counts = np.bincount(at, minlength=size).reshape(-1, 1, len(names))
    return Panel("class", _ratio(counts, counts.sum(2, keepdims=True)), ends, edges(1), names)


def check_same(fitted: FitResult, shape: tuple[int, ...], rows: Any, columns: Any) -> None:
    """Refuse data whose shape or names are not those of the fit."""
    if shape[:2] != fitted.shape:
        raise ValueError(f"This is not the fitted data, of shape {fitted.shape}: it has {shape}.")
    for noun, old, new in (
        ("rows", fitted.row_names, rows),
        ("columns", fitted.column_names, columns),
    ):
        if not (old is None or new is None or old is new or [*map(str, old)] == [*map(str, new)]):
            raise ValueError(f"This is not the fitted data: its {noun} have other names or order.")


def coded(classes: Any, n: int) -> tuple[np.ndarray, tuple]:
    """Each row's class as a number, -1 where it is unknown; and the classes."""
    if classes is None or classes is False:
        return np.zeros(n, int), ()
    if np.shape(classes) != (n,):
        raise ValueError(f"`classes` needs one for each of the {n} rows; got {np.shape(classes)}.")
    column = pd.Series(np.asarray(classes, object))
    codes, names = pd.factorize(column.mask(column.isin([""])), sort=True)
    return codes, tuple(names)


def binned(order: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each item's bin, and the bins' edges. All are as wide, so the last may pass the end."""
    step, places = -(-len(order) // most), np.empty(len(order), np.intp)
    places[order] = np.arange(len(order)) // step
    return places, np.arange(places.max() + 2) * step


def _even_bins(order: np.ndarray, counts: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each item's bin, and each pixel's, when every cluster has as many pixels."""
    width, start = max(1, most // len(counts)), 0
    bins, pixels = [], []
    for count in counts:
        own = min(count, width)
        bins.append(start + np.arange(count) * own // count)
        pixels.append(start + (2 * np.arange(width) + 1) * own // (2 * width))
        start += own
    return np.concatenate(bins)[np.argsort(order)], np.concatenate(pixels)


def pieces(named: NamedMatrix, part: Part, unstored: str) -> Iterator[tuple[slice, Matrix]]:
    """A set's cells as numbers, a few rows at a time."""
    data, n = named.data.tocsr() if sp.issparse(named.data) else named.data, named.shape[0]
    step = max(1, n * _PIECE // max(data.size, 1))
    for start in range(0, n, step):
        rows = slice(start, start + step)
        piece = data.iloc[rows] if isinstance(data, pd.DataFrame) else data[rows]
        own = take_columns(NamedMatrix(piece, np.arange(n)[rows], named.column_names), part.columns)
        if len(own.shape) == 3:  # as it is: a fit would drop, or fill, a vector with a gap
            yield rows, as_matrix(own.data, unstored)
        else:
            yield rows, read_cells(own, part.family, unstored)[0]


def flat(matrix: Matrix) -> np.ndarray:
    """The stored cells in a line. A vector or a curve counts as its mean."""
    values = matrix.stored
    if matrix.cell_shape:
        values = _ratio(np.nansum(values, 2), np.isfinite(values).sum(2))
    return values.ravel()


def means(
    pieces: Iterator[tuple[slice, Matrix]],
    rows: np.ndarray,
    columns: np.ndarray,
    part: Any = None,
    relative: bool = False,
) -> np.ndarray:
    """Each bin's mean over its observed cells; or, for unordered levels, each level's share."""
    levels, shape = part and levels_of(part.family), (rows.max() + 1, columns.max() + 1)
    unordered = levels and not part.family.declaration.ordered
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
    for span, matrix in pieces:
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
                total += np.outer(heights, np.bincount(columns, across)).ravel()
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
