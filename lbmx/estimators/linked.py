"""How several tables are aligned over the label sets that they share."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from lbmx.data import memory
from lbmx.data.alignment import join_names
from lbmx.data.named import NamedMatrix, absent_cells
from lbmx.results.result import Key, key_text


def check_keys(X: Any) -> None:
    if not (isinstance(X, Mapping) and X):
        raise ValueError(
            "X must map each pair of sets to its table, as in {('plants', 'ants'): A}; got "
            f"{type(X).__name__}."
        )
    for key in X:
        if not (isinstance(key, tuple) and len(key) in (2, 3)):
            raise ValueError(
                "A key is (the rows' set, the columns' set), with a layer's name after them if "
                f"two tables have the same sets; got {key!r}."
            )
    sets = list(dict.fromkeys(name for key in X for name in key[:2]))
    links = np.array([[sets.index(name) for name in key[:2]] for key in X]).T
    groups = connected_components(sp.coo_array((np.ones(len(X)), links), (len(sets),) * 2))[1]
    if groups.any():
        raise ValueError(
            f"No table links the set {sets[0]!r}, even through others, to "
            f"{sets[groups.argmax()]!r}. Check the sets' spelling, or fit these tables apart."
        )


class Alignment(NamedTuple):
    """Each set's names, and by table, where each item of its two sets is in it, or -1."""

    names: dict[Hashable, np.ndarray | None]
    sources: dict[Key, tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, tables: Mapping[Key, NamedMatrix]) -> "Alignment":
        """The set that most tables have comes first, and leads the hierarchy."""
        axes: dict[Hashable, dict[str, tuple]] = {}
        for key, table in tables.items():
            given = table.row_names, table.column_names
            for axis in range(2 - (key[0] == key[1])):
                axes.setdefault(key[axis], {})[repr(key)] = given[axis], table.shape[axis]
        joined = {
            name: join_names(own, name)
            for name, own in sorted(axes.items(), key=lambda pair: -len(pair[1]))
        }
        return cls(
            {name: names for name, (names, _) in joined.items()},
            {key: (joined[key[0]][1][repr(key)], joined[key[1]][1][repr(key)]) for key in tables},
        )

    def report(self) -> pd.DataFrame:
        """A line for each table's each set. A table that lacks some items is warned of."""
        lines = []
        for key, pair in self.sources.items():
            for name, own in dict(zip(key, pair, strict=False)).items():
                others = [
                    x[k.index(name)] >= 0
                    for k, x in self.sources.items()
                    if k != key and name in k[:2]
                ]
                matched = np.count_nonzero(np.any(others, 0) & (own >= 0))
                if others:
                    lines.append(
                        (key_text(key), name, int((own >= 0).sum()), matched, int((own < 0).sum()))
                    )
        frame = pd.DataFrame(lines, columns=["table", "set", "items", "matched", "absent"])
        for table, name, items, matched, absent in frame[frame["absent"] > 0].to_numpy():
            warnings.warn(
                f"The table {table} has {items:,} of the {items + absent:,} {name}, and "
                f"{matched:,} of its names are in another table. The {absent:,} that it lacks "
                "count as missing there, not as zeros.",
                stacklevel=5,
            )
        return frame


def rearranged(
    table: NamedMatrix, names: Sequence, sources: Sequence[np.ndarray], *, unstored: str
) -> NamedMatrix:
    """The table over whole sets, with missing cells for the items that it lacks."""
    (rows, columns), data = sources, table.data
    absent = (rows < 0).sum() * float(len(columns)) + (columns < 0).sum() * float(len(rows))
    if isinstance(data, pd.DataFrame):
        data = data.set_axis(range(len(data))).set_axis(range(data.shape[1]), axis=1)
        data = data.reindex(index=rows, columns=columns)
    elif sp.issparse(data):
        cells = sp.csr_array(data, dtype=float)[rows][:, columns].tocoo()
        kept = (rows[cells.row] >= 0) & (columns[cells.col] >= 0)
        data = sp.csr_array((cells.data[kept], (cells.row[kept], cells.col[kept])), cells.shape)
        if absent and absent_cells(table, unstored) == "zero":
            memory.require(24 * absent, "A table with its absent items", "Leave that table out.")
            down, across = (sp.csr_array(np.where(x < 0, np.nan, 0)[None]) for x in sources)
            data += _gaps(down, across)
    else:
        data = data[rows][:, columns].astype(object if data.dtype == object else float)
        data[rows < 0] = data[:, columns < 0] = np.nan
    return replace(table, data=data, row_names=names[0], column_names=names[1], classes=None)


def _gaps(rows: sp.csr_array, columns: sp.csr_array) -> sp.csr_array:
    n, d = (sp.csr_array(np.ones(each.shape)) for each in (rows, columns))
    return rows.T @ d + n.T @ columns
