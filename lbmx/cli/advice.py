"""Where a file's content suggests another model than the one that the flags ask for."""

from collections.abc import Iterator

import numpy as np

from lbmx.estimators.reading import Reading
from lbmx.io.options import quoted

_UNLIKE = 100  # a ratio of deviations that only different units explain


def advice(reading: Reading) -> Iterator[str]:
    named = reading.named
    if named.graph:
        return
    names = np.arange(1, named.shape[1] + 1) if named.column_names is None else named.column_names
    for part, term in zip(reading.table.parts, reading.terms, strict=False):
        family, values = term.asked.family, term.matrix.values
        plain = values.ndim == 2 and not (term.matrix.sparse or term.asked.effects)
        unscaled = family.name == "gaussian" if family else term.asked.effects == ()
        if unscaled and plain and not (family is None and term.matrix.profile.counts):
            yield from _measurements(values, names if part.columns is None else names[part.columns])


def _measurements(cells: np.ndarray, names: np.ndarray) -> Iterator[str]:
    cells = cells[:: -(-len(cells) // 2000)]
    gaps = np.isnan(cells)
    binary = (cells == 1).any(0) & ((cells == 0) | (cells == 1) | gaps).all(0)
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
