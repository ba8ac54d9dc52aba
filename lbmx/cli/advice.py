"""Where a file's content suggests another model than the one that the flags ask for."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lbmx.estimators.preparation import Prepared
from lbmx.io.options import listing, quoted
from lbmx.io.tables.pairs import KINDS

_UNLIKE = 100  # a ratio of deviations that only different units explain


def advice(model: Any, prepared: Prepared) -> Iterator[str]:
    named = prepared.named
    if named.graph:
        return
    rows, columns = named.row_names, named.column_names
    if rows is not None and columns is not None and np.array_equal(rows, columns):
        yield "rows and columns have the same names; to give them the same clusters, use --graph"
    cells = prepared.matrices[0]
    if named.source.startswith(KINDS["long"]) and cells.zeros and cells.stored.size:
        stored = cells.stored[~np.isnan(cells.stored)]
        # Counts are mostly small, where marks out of 5 or 10 are not.
        if stored.size and stored.max() <= 10 and np.median(stored) > 2:
            yield (
                "pairs that the file does not list are fitted as zeros; if these are ratings, "
                "use --unstored missing"
            )
    names = np.arange(1, named.shape[1] + 1) if columns is None else columns
    for part, matrix in zip(prepared.parts, prepared.matrices, strict=True):
        effects = part.encoding.effects.columns
        if part.family.name == "gaussian" and isinstance(matrix.values, np.ndarray) and not effects:
            own = names if part.columns is None else names[part.columns]
            yield from _measurements(matrix.values, own, model.family == "auto")


def _measurements(cells: np.ndarray, names: np.ndarray, chosen_by_values: bool) -> Iterator[str]:
    cells = cells[:: -(-len(cells) // 2000)]
    gaps = np.isnan(cells)
    binary = (cells == 1).any(0) & ((cells == 0) | (cells == 1) | gaps).all(0)
    if chosen_by_values and binary.any():
        yield (
            f"{binary.sum():,} column(s) of yes and no ({listing(names[binary], 3)}) are fitted as "
            "Gaussian numbers; --family mixed gives each type of column its own family"
        )
    spread = np.ma.masked_array(cells, gaps).std(0).filled(0)
    if len(varied := np.flatnonzero((spread > 0) & ~binary)):
        # Among many columns, a few that barely vary are no sign of units.
        order, end = varied[np.argsort(spread[varied])], len(varied) // 10
        low, high = order[end], order[-1 - end]
        if spread[high] > _UNLIKE * spread[low]:
            yield (
                f"column {quoted(names[high])} varies {spread[high] / spread[low]:,.0f} times as "
                f"much as {quoted(names[low])}, so columns will group by their units and the small "
                "ones count for little; use --effects column,column_scale"
            )
