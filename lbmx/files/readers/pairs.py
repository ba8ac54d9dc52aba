"""Tables with a row per cell or per edge: recognise them, and gather their pairs."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from lbmx.data.named import NamedMatrix
from lbmx.files.readers import cells, limits, vocabulary
from lbmx.files.readers.cells import Kind
from lbmx.files.readers.edges import adjacency
from lbmx.files.readers.header import are_names
from lbmx.files.readers.options import Options, listing, quoted
from lbmx.files.readers.table import Table

KINDS = {"edges": "an edge list", "long": "a long table"}


def without_counter(table: Table) -> Table:
    """R and pandas number the lines of whatever they write, in a first column with no name."""
    first = table.frame.columns[0]
    unnamed = table.has_header and not table.names[first] and table.frame.shape[1] > 2
    square = table.frame.shape[1] == len(table.frame) + 1
    counter = cells.texts(table.frame[first].iloc[:200])
    if unnamed and not square and are_names(counter) and all(map(str.isdecimal, counter)):
        return replace(table, frame=table.frame.drop(columns=first))
    return table


def find_layout(table: Table, options: Options) -> str:
    """Whether this is a "table", a "long" table or "edges". Raises where it could be several."""
    frame = table.frame
    names = [table.names[j] for j in frame]
    width = frame.shape[1]
    if width < 2 or options.label or options.categorical or options.row_names is not None:
        return "table"
    ends = vocabulary.edge_ends(names) if width <= 12 else None
    if ends and len(names[ends[0]]) > 1:
        return "edges"
    if table.has_header and not names[0]:
        return "table"
    if options.graph or options.directed is not None:
        return "edges" if width <= 3 else "table"

    sample = frame.iloc[:100_000]
    left, right = (cells.texts(sample[j]) for j in _ends(table))
    sides = set(left), set(right)
    called = all(map(vocabulary.names_things, names[:2]))
    distinct = len(set(zip(left, right, strict=True))) / len(left)
    repeats = len(sides[0]) < 0.9 * len(left) or len(sides[0] & sides[1]) > len(sides[1]) / 2
    if not repeats or not (called or (width <= 3 and distinct > 0.75)):
        return "table"
    worded = [_is_worded(sample[j]) for j in _ends(table)]
    valued = width == 3 and not any(_is_worded(sample[j]) for j in frame if j not in _ends(table))
    if all(worded) and (width == 2 or valued):
        return "edges" if len(sides[0] & sides[1]) > min(map(len, sides)) / 10 else "long"
    numbered = [side for side, text in zip(sides, worded, strict=True) if not text]
    whole = all(cells.number(name) % 1 == 0 for side in numbered for name in side)
    if any(worded):
        likely = valued and not all(worded)
    else:
        likely = min(cells.number(name) for side in sides for name in side) in (0, 1)
    if whole and (called or (likely and len(left) >= 10 and distinct > 0.95)):
        raise ValueError(
            "its first two columns look like pairs of ids; use --graph for an edge list, "
            "--layout long for rows, columns and values, or --layout table for a plain table"
        )
    return "table"


def _is_worded(column: pd.Series) -> bool:
    return np.mean([cells.kind(cell) == Kind.TEXT for cell in column.iloc[:50]]).item() > 0.5


def _ends(table: Table) -> list[int]:
    """The two columns of names: by their header, else the only two of text, else the first two."""
    columns = list(table.frame)
    if declared := vocabulary.edge_ends([table.names[j] for j in columns]):
        return [columns[k] for k in declared]
    worded = [j for j in columns if _is_worded(table.frame[j])] if len(columns) == 3 else []
    return worded if len(worded) == 2 else columns[:2]


def read_pairs(table: Table, layout: str, options: Options) -> NamedMatrix:
    kind = KINDS[layout]
    options.refuse({"label", "row_names", "categorical", "blank"}, kind)
    (source, target), weight = _roles(table, kind)
    left, right = cells.texts(table.frame[source]), cells.texts(table.frame[target])
    for j, side in ((source, left), (target, right)):
        if (side == "").any():
            line = table.frame.index[np.argmax(side == "")]
            raise ValueError(
                f"{table.unit} {line} has no name in {table.column(j)}; fill it in, or leave it "
                f"out with --skip-lines {line}"
            )
    values = None if weight is None else _values(table, weight, options)
    note = ", ".join(filter(None, (kind, table.note)))

    if layout == "edges":
        codes, names = _number(np.column_stack([left, right]).ravel())
        return adjacency(codes[::2], codes[1::2], values, names, options.directed, note)
    (rows, row_names), (columns, column_names) = _number(left), _number(right)
    shape = len(row_names), len(column_names)
    limits.check_shape(shape, len(rows))
    counts = np.ones(len(rows)) if values is None else values
    data = sparse.csr_array((counts, (rows, columns)), shape=shape)
    if repeats := len(rows) - data.nnz:
        warnings.warn(f"{repeats} repeated cell(s) were added to the first", stacklevel=2)
    return NamedMatrix(data, row_names, column_names, source=note)


def _roles(table: Table, kind: str) -> tuple[list[int], int | None]:
    """The two columns of names, and the column of values if there is one."""
    columns = list(table.frame)
    if len(columns) < 2:
        raise ValueError(f"{kind} needs two columns of names; check --separator")
    ends = _ends(table)
    others = [j for j in columns if j not in ends]
    weights = [j for j in others if vocabulary.word(table.names[j]) in vocabulary.WEIGHTS]
    if len(others) > 1 and len(weights) != 1:
        raise ValueError(
            f"{kind} has one column of values at most, but this has "
            f"{listing([table.names[j] or j + 1 for j in others])}; leave some out with --drop, "
            "or use --layout table"
        )
    if len(others) > 1:
        warnings.warn(
            f"values come from {table.column(weights[0])}; not read: "
            f"{listing([table.names[j] or j + 1 for j in others if j not in weights])}",
            stacklevel=2,
        )
    return ends, next(iter(weights or others), None)


def _values(table: Table, j: int, options: Options) -> np.ndarray:
    kinds, values = cells.parse(
        table.frame[[j]], options.decimal, options.missing, table.comma_likely
    )
    if (kinds == Kind.TEXT).any():
        i = int(np.argmax(kinds == Kind.TEXT))
        raise ValueError(
            f"{table.cell(i, j)}, which is not a number; correct it, or use --missing "
            f"{quoted(cells.text(table.frame[j].iloc[i]))} or --drop {table.handle(j)}"
        )
    return values[:, 0]


def _number(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each id's position, and the name at each position.

    Names come in order of first appearance, and whole numbers in their own order. Numbers that
    count from 0 or 1 are positions, so one that never appears still has its empty row.
    """
    codes, names = pd.factorize(ids)
    numbers = np.array([float(n) if n.isdecimal() else cells.number(n) for n in names])
    strays = np.isnan(numbers)
    if 0 < strays.mean() < 0.1:
        warnings.warn(
            f"most ids are numbers, but {listing(names[strays], 3)} is not, "
            "so all are read as names",
            stacklevel=2,
        )
    # "007" is a name, and so is a number too long for a float to keep apart from its neighbour.
    whole = (numbers == np.round(numbers)) & (numbers >= 0) & (numbers < 2**53)
    if not whole.all() or any(re.match(r"0\d", name) for name in names):
        cells.warn_of_spellings(names)
        return codes, names
    known = np.unique(numbers).astype(np.int64)
    if known[0] <= 1 and known[-1] < 4 * len(known):
        known = np.arange(known[0], known[-1] + 1)
    return np.searchsorted(known, numbers)[codes], known.astype(str).astype(object)
