"""Tables with a line for each cell or edge: find the columns' roles, and gather the pairs."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lbmx.data.named import NamedMatrix
from lbmx.io import entries, limits
from lbmx.io.formats.declared import Declared
from lbmx.io.options import Options, joined, listing, quoted
from lbmx.io.tables import cells, vocabulary
from lbmx.io.tables.cells import Kind
from lbmx.io.tables.layout import holds_times, is_clock, is_worded, numbers
from lbmx.io.tables.table import Table

KINDS = {"edges": "an edge list", "long": "a long table", "svmlight": "svmlight"}
_LAYERS = "layer", "relation"


class LayeredError(ValueError):
    """An edge list has several layers, and none was chosen."""

    def __init__(self, message: str, layers: list[str]) -> None:
        super().__init__(message)
        self.layers = layers


def read_pairs(
    table: Table, layout: str, options: Options, periods: Sequence[np.ndarray] = ()
) -> list[NamedMatrix]:
    """The matrix of all the lines; or one for the lines of each period, with all the names."""
    options.refuse({"label", "row_names", "categorical", "blank"}, KINDS[layout])
    declared = _declared(table, layout, options)
    table, chosen = _layer(table, layout, options)
    ends, one_way = _ends(table, layout, options)
    weight = _weight(table, ends, options)
    left, right = (_ids(table, j) for j in ends)
    values = None if weight is None else _values(table, weight, options)
    groups = [x[chosen[x]] for x in periods] or [np.flatnonzero(chosen)]
    called = declared.values or ("" if weight is None else table.names[weight])
    others = [table.names[j] or j + 1 for j in table.frame if j not in (*ends, weight)]
    origin = "no values" if weight is None else f"values in {table.column(weight)}"
    note = joined(KINDS[layout], declared.collection, table.note, origin)
    note = joined(note, others and f"{listing(others, 3)} left out")

    n, d = declared.shape or (None, None)
    if layout == "long":
        (rows, row_names), (columns, names) = _number(left, n, options), _number(right, d, options)
        values, called = (np.ones(len(rows)), "count") if values is None else (values, called)
        sides = row_names, names
        found = [
            entries.gather((rows[at], columns[at]), values[at], sides, called, options.repeats)
            for at in groups
        ]
        whole = all(x.data.nnz == len(row_names) * len(names) for x in found)
        told = whole or vocabulary.meaning(called) in ("counts", "ratings")
        unstored = found[0].unstored if told else "unknown"
        return [replace(x, source=joined(note, x.source), unstored=unstored) for x in found]
    codes, names = _number(np.column_stack([left, right]).ravel(), n, options)
    places = codes[::2][chosen], codes[1::2][chosen]
    if declared.collection == "SNAP":  # which calls a graph directed if it lists each edge twice
        one_way = declared.directed
    elif declared.directed is not None:
        options = entries.declared_direction(declared.directed, options)
    if one_way is None and not table.has_header:
        # Programs list an undirected graph's edges with the lower number always on one side.
        ordered = (places[0] <= places[1]).all() or (places[0] >= places[1]).all()
        one_way = False if ordered and all(map(str.isdecimal, names)) else None

    def graph(at: np.ndarray, options: Options) -> NamedMatrix:
        own = (codes[::2][at], codes[1::2][at]), None if values is None else values[at]
        return entries.adjacency(*own, names, options, note, called, one_way)

    if periods:  # the direction is that of the whole file
        whole_file = graph(np.concatenate(groups), replace(options, repeats="mean"))
        options = replace(options, directed=whole_file.directed)
    return [graph(at, options) for at in groups]


def _layer(table: Table, layout: str, options: Options) -> tuple[Table, np.ndarray]:
    """The table less its column of layers, and the lines of the one chosen. It keeps every node."""
    named = (j for j in table.frame if vocabulary.word(table.names[j]) in _LAYERS)
    if layout != "edges" or (j := next(named, None)) is None:
        options.refuse({"select"}, f"{KINDS[layout]} with no column 'layer'")
        return table, np.ones(len(table.frame), bool)
    own = cells.texts(table.frame[j])
    if len(layers := list(pd.unique(own))) > 1 and options.select is None:
        raise LayeredError(
            f"{table.column(j)} holds layers ({listing(layers, 3)}); read one layer with --select, "
            f"or all the pairs alike with --drop {table.handle(j)}",
            layers,
        )
    layer = options.choose(layers, layers, "layer")
    note = joined(table.note, f"layer {layer!r}, with every node")
    return replace(table, frame=table.frame.drop(columns=j), note=note), own == layer


def _declared(table: Table, layout: str, options: Options) -> Declared:
    """What the file says of itself, once it is seen to hold."""
    declared, lines = table.declared, len(table.frame)
    if declared.layout == "long" and options.graph:
        raise ValueError(
            f"it declares itself bipartite ({declared.collection}), so its two columns number "
            "different things; omit --graph to cluster each side"
        )
    limits.check_shape(declared.shape or (1, 1), 0)
    if not (declared.layout or table.has_header or options.header is False) and lines > 3:
        block = np.column_stack([numbers(table.frame[j]) for j in table.frame.columns[:3]])
        first, largest = block[0], block[1:, :2].max(0)
        counted = first[-1] == lines - 1 and (first[:2].max() >= largest).all()
        if counted or (first[:2] >= largest).all():
            line = table.frame.index[0]
            raise ValueError(
                f"{table.unit} {line} could give the sizes of what follows; leave it out with "
                f"--skip-lines {line}, or keep it with --no-header"
            )
    return declared if declared.layout == layout else Declared()


def _ends(table: Table, layout: str, options: Options) -> tuple[list[int], bool | None]:
    """The two columns of names, and whether their header gives edges a direction."""
    weight = options.column("values", table.names)
    columns = [j for j in table.frame if j != weight]
    if len(columns) < 2:
        raise ValueError(f"{KINDS[layout]} needs two columns of names, and it has {len(columns)}")
    if named := vocabulary.edge_ends([table.names[j] for j in columns]):
        return [columns[k] for k in named[0]], named[1]
    plain = [j for j in columns if not vocabulary.meaning(table.names[j])]
    columns = plain if len(plain) > 1 else columns
    worded = [j for j in columns if is_worded(table.frame[j]) and not holds_times(table, j)]
    if len(columns) == 2 or (len(columns), len(worded)) == (3, 2):
        return (columns if len(columns) == 2 else worded), None
    # Lists of contacts put a time before the two nodes, and others a weight or a counter.
    a, b, c = (set(cells.texts(table.frame[j].iloc[:20_000])) for j in columns[:3])
    later = layout == "edges" and len(b & c) / len(b | c) > max(0.4, 2 * len(a & b) / len(a | b))
    if not table.declared.layout and ((later and len(b) > 5) or holds_times(table, columns[0])):
        raise ValueError(
            f"{table.column(columns[0])} does not seem to hold ids; leave it out with --drop "
            f"{table.handle(columns[0])}. If it does, use --values {table.handle(columns[2])} or "
            f"--drop {table.handle(columns[2])}"
        )
    return columns[:2], None


def _weight(table: Table, ends: list[int], options: Options) -> int | None:
    """The column of values, if there is one."""
    others = [j for j in table.frame if j not in ends]
    if (weight := options.column("values", table.names)) is not None:
        table.check_kept(weight)
        return weight
    if table.declared.collection == "KONECT":  # two ids, then perhaps a weight and a time
        return 2 if 2 in others else None
    if len(called := [j for j in others if vocabulary.meaning(table.names[j])]) == 1:
        return called[0]
    others = [j for j in others if not vocabulary.names_things(table.names[j])]
    stamps = [j for j in others if vocabulary.names_time(table.names[j])]
    others = [j for j in others if not (j in stamps and is_clock(table.frame[j]))]
    if len(others) > 1:
        raise ValueError(
            f"pairs have one column of values at most, but these have {len(others)}; name it with "
            f"--values {' or '.join(map(table.handle, others[:3]))}, leave them out with --drop "
            f"{','.join(str(j + 1) for j in others[:20])}, or use --layout table"
        )
    for j in others:
        values, handle = numbers(table.frame[j]), table.handle(j)
        years = np.isin(values, range(1800, 2101)).all()
        rising = len(set(values)) >= 10 and values.min() >= 0 and (np.diff(values) >= 0).all()
        if years or (rising and not table.has_header) or holds_times(table, j):
            raise ValueError(
                f"{table.column(j)} could be times, not values; leave it out with --drop {handle}, "
                f"or keep it with --values {handle}"
            )
    return others[0] if others else None


def _ids(table: Table, j: int) -> np.ndarray:
    """Among numbers, NA is no name. Nor is a header that comes again, as in joined files."""
    ids = cells.texts(table.frame[j])
    marks = [""] if is_worded(table.frame[j]) else [*cells.MISSING, table.names[j]]
    if (wrong := pd.Series(ids).isin(marks)).any():
        i = int(wrong.argmax())
        raise ValueError(
            f"{table.cell(i, j)}, which is no name; fill it in, or leave the line out with "
            f"--skip-lines {table.frame.index[i]}"
        )
    return ids


def _values(table: Table, j: int, options: Options) -> np.ndarray:
    kinds, values = cells.parse(table.frame[[j]], options, table.comma_likely)
    if (kinds == Kind.TEXT).any():
        i = int(np.argmax(kinds == Kind.TEXT))
        gap = f"use --missing {quoted(cells.text(table.frame[j].iloc[i]))}, or "
        raise ValueError(
            f"{table.cell(i, j)}, which is not a number; {gap * (Kind.NUMBER in kinds)}read all "
            f"the pairs alike with --drop {table.handle(j)}"
        )
    return values[:, 0]


def _number(ids: np.ndarray, size: int | None, options: Options) -> tuple[np.ndarray, np.ndarray]:
    """Each id's position, and the name at each position.

    Names come in order of first appearance, and whole numbers in their own order. An id that never
    appears has a position only if the file declares a `size` that its numbers count up to.
    """
    codes, names = pd.factorize(ids)
    values = np.array([float(n) if n.isdecimal() else cells.number(n) for n in names])
    if size is not None and len(names) > size:
        raise ValueError(f"it declares {size:,} ids on a side, and has {len(names):,}")
    # "007" is a name, and so is a number too long for a float to keep apart from its neighbour.
    whole = (values == np.round(values)) & (values >= 0) & (values < 2**53)
    if not whole.all() or any(re.match(r"0\d", name) for name in names):
        merged, names = pd.factorize(cells.one_spelling(names, options))
        return merged[codes], names
    known = np.unique(values).astype(np.int64)
    if size is not None and known[-1] < (first := min(known[0], 1)) + size:
        known = np.arange(first, first + size)
    elif size is not None and len(known) < size:
        raise ValueError(f"it declares {size:,} ids on a side, but one is {known[-1]}")
    return np.searchsorted(known, values)[codes], known.astype(str).astype(object)
