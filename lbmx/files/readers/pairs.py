"""Tables with a row per cell or per edge: recognise them, and gather their pairs."""

import re
import warnings

import numpy as np
import pandas as pd
from scipy import sparse

from lbmx.data.named import NamedMatrix
from lbmx.files.readers import cells, limits, vocabulary
from lbmx.files.readers.cells import Kind
from lbmx.files.readers.edges import adjacency
from lbmx.files.readers.options import Options, listing
from lbmx.files.readers.table import Table


def find_layout(table: Table, options: Options) -> str:
    """Whether this is a "table", a "long" table or "edges". Raises where it could be several."""
    frame = table.frame
    names = [table.names[j] for j in frame]
    n, width = frame.shape
    if width < 2 or options.label or options.categorical or options.row_names is not None:
        return "table"
    ends = vocabulary.edge_ends(names) if width <= 12 and not 0 <= width - n <= 1 else None
    if ends and len(names[ends[0]]) > 1:
        return "edges"
    if table.has_header and not names[0]:
        return "table"
    if options.graph or options.directed is not None:
        return "edges" if width <= 3 else "table"

    sample = frame.iloc[:100_000]
    left, right = (cells.texts(sample.iloc[:, k]) for k in (0, 1))
    sides = set(left), set(right)
    called = all(map(vocabulary.names_things, names[:2]))
    distinct = len(set(zip(left, right, strict=True))) / len(left)
    repeats = len(sides[0]) < 0.9 * len(left) or len(sides[0] & sides[1]) > len(sides[1]) / 2
    if not repeats or not (called or (width <= 3 and distinct > 0.75)):
        return "table"
    worded = [cells.kind(side[len(side) // 2]) == Kind.TEXT for side in (left, right)]
    valued = width == 3 and cells.kind(sample.iloc[0, 2]) != Kind.TEXT
    if all(worded) and (width == 2 or valued):
        return "edges" if sides[0] & sides[1] else "long"
    whole = all(
        name.isdecimal() for side, w in zip(sides, worded, strict=True) if not w for name in side
    )
    counted = len(left) >= 10 and (any(worded) or bool({"0", "1"} & (sides[0] | sides[1])))
    if whole and (called or counted) and (called or valued or not any(worded)):
        raise ValueError(
            "its first two columns look like pairs of ids; use --graph for an edge list, "
            "--layout long for rows, columns and values, or --layout table for a plain table"
        )
    return "table"


def read_pairs(table: Table, layout: str, options: Options) -> NamedMatrix:
    kind = "an edge list" if layout == "edges" else "a long table"
    options.refuse({"label", "row_names", "categorical"}, kind)
    (source, target), weight = _roles(table, kind)
    left, right = cells.texts(table.frame[source]), cells.texts(table.frame[target])
    for j, side in ((source, left), (target, right)):
        if (side == "").any():
            line = table.frame.index[np.argmax(side == "")]
            raise ValueError(f"{table.unit} {line} has no name in {table.column(j)}")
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
    declared = vocabulary.edge_ends([table.names[j] for j in columns])
    ends = [columns[k] for k in declared or (0, 1)]
    others = [j for j in columns if j not in ends]
    weights = [j for j in others if vocabulary.word(table.names[j]) in vocabulary.WEIGHTS]
    if len(others) > 1 and len(weights) != 1:
        raise ValueError(
            f"{kind} has one column of values at most, but this has "
            f"{listing([table.names[j] or j + 1 for j in others])}; leave some out with --drop"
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
        raise ValueError(
            f"{table.cell(int(np.argmax(kinds == Kind.TEXT)), j)}, which is not a number; "
            f"correct it, or use --missing or --drop {table.handle(j)}"
        )
    return values[:, 0]


def _number(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each id's position, and the name at each position.

    Names come in order of first appearance, and whole numbers in their own order. Numbers that
    count from 0 or 1 are positions, so one that never appears still has its empty row.
    """
    codes, names = pd.factorize(ids)
    # `numpy.savetxt` writes 3 as 3.000000000000000000e+00.
    if not all(re.fullmatch(r"0|[1-9]\d{0,14}|\d+\.0|\d\.\d+e\+\d\d", name) for name in names):
        return codes, names
    numbers = names.astype(float)
    if np.any(numbers != np.round(numbers)) or numbers.max() > 2**53:
        return codes, names
    known = np.unique(numbers).astype(np.int64)
    if known[0] <= 1 and known[-1] < 4 * len(known):
        known = np.arange(known[0], known[-1] + 1)
    return np.searchsorted(known, numbers)[codes], known.astype(str).astype(object)
