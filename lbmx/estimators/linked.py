"""Several tables over shared label sets: how they are aligned, and what their fit keeps."""

import itertools
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from lbmx.data import memory
from lbmx.data.alignment import join_names
from lbmx.data.matrix import Matrix
from lbmx.data.named import NamedMatrix, absent_cells
from lbmx.estimators.explanation import explain
from lbmx.estimators.fitted import Fitted, Learnt, Part, Shape
from lbmx.estimators.label_sets import LabelSet
from lbmx.estimators.preparation import Prepared
from lbmx.model.embedding import embed_encoding
from lbmx.selection.fitting import Outcome
from lbmx.selection.task import Term

Key = tuple  # two sets, and perhaps a layer's name


def key_text(key: Key) -> str:
    return ":".join(map(str, key))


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


@dataclass(frozen=True, eq=False)
class Table:
    """A table's `Fitted`, less the outcome. `sides` are its rows' set, then each part's."""

    key: Key
    sides: tuple[int, ...]
    parts: tuple[Part, ...]
    shape: tuple[int, int]
    symmetric: bool
    masks: tuple[Part, ...]
    marked: tuple[bool, ...]


@dataclass(frozen=True, eq=False)
class Linked(Learnt):
    """`sets` has, for each side, its set's name and, in a table of mixed types, its part's."""

    tables: tuple[Table, ...]
    sets: tuple[tuple[Hashable, str | None], ...]
    names: dict[Hashable, np.ndarray | None]
    matched: pd.DataFrame

    @property
    def side_names(self) -> list[str]:
        return [f"{name}.{part}_" if part else f"{name}_" for name, part in self.sets]

    @property
    def prefixes(self) -> list[str]:
        return [key_text(table.key) + "." for table in self.tables]

    def level(self, sizes: Sequence[int]) -> dict[Any, int]:
        return {
            name: sum(size for size, own in zip(sizes, self.sets, strict=True) if own[0] == name)
            for name in self.names
        }

    def items(self, side: int) -> pd.DataFrame:
        pairs = zip(self.tables, self.views, strict=True)
        return next(view.items(x.sides.index(side)) for x, view in pairs if side in x.sides)

    def by_set(self, values: Any) -> dict:
        """One value for each side, by set; and in a table of mixed types, by part within it."""
        found: dict = {}
        for (name, part), value in zip(self.sets, values, strict=True):
            found[name] = value if part is None else found.get(name, {}) | {part: value}
        return found

    @cached_property
    def views(self) -> list[Fitted]:
        views, first = [], 0
        for table in self.tables:
            terms = slice(first, first := first + len(table.parts) + len(table.masks))
            graph = table.key[0] == table.key[1]
            sides, whole = table.sides[:1] if graph else table.sides, self.outcome
            solution = self.solution.restricted(sides, terms)
            outcome = Outcome(solution, solution.sizes, criterion=whole.criterion)
            if len(self.tables) == 1:
                outcome = whole
            views.append(
                Fitted(
                    table.parts,
                    table.shape,
                    self.names[table.key[0]],
                    self.names[table.key[1]],
                    graph,
                    table.symmetric,
                    table.masks,
                    table.marked,
                    outcome=outcome,
                    designs={i: self.designs[s] for i, s in enumerate(sides) if s in self.designs},
                )
            )
        return views

    @property
    def terms(self) -> list[Shape]:
        return [
            term._replace(ends=tuple(table.sides[end] for end in term.ends))
            for table, view in zip(self.tables, self.views, strict=True)
            for term in view.terms
        ]


@dataclass(frozen=True, eq=False)
class PreparedTables:
    """What `Prepared` is to one table."""

    keys: tuple[Key, ...]
    tables: tuple[Prepared, ...]
    sides: tuple[tuple[Hashable, str | None], ...]
    names: dict[Hashable, np.ndarray | None]
    matched: pd.DataFrame
    sets: tuple[LabelSet, ...]

    def terms(self, mesh: Any) -> list[Term]:
        return [term for table in self.tables for term in table.terms(mesh)]

    def holding(self, matrices: Sequence[Matrix]) -> "PreparedTables":
        each = iter(matrices)
        tables = (t.holding(list(itertools.islice(each, len(t.parts)))) for t in self.tables)
        return replace(self, tables=tuple(tables))

    def learnt(self, outcome: Outcome) -> Linked:
        tables, sentences = [], []
        for key, table in zip(self.keys, self.tables, strict=True):
            parts, masks = (
                tuple(
                    replace(part, encoding=embed_encoding(part.encoding, sources))
                    for part, sources in zip(own, table.sources, strict=False)
                )
                for own in (table.parts, table.gaps.parts if table.gaps else ())
            )
            shape = len(table.sources[0][0]), sum(len(each[1]) for each in table.sources)
            sides = table.ends[0][0], *(ends[1] for ends in table.ends)
            tables.append(Table(key, sides, parts, shape, table.symmetric, masks, table.marked))
            sentences += [(key_text(key), *each) for each in zip(parts, table.models, strict=True)]
        shared = [
            f"The tables share {own['matched'].max():,} of the "
            f"{(own['items'] + own['absent']).max():,} {name}."
            for name, own in self.matched.groupby("set", sort=False)
        ]
        text = " ".join([*shared, explain(sentences, outcome)]).strip()
        own = tuple(tables), self.sides, self.names, self.matched
        return Linked(*own, outcome=outcome, explanation=text)
