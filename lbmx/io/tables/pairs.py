"""Tables with a row per cell or per edge: recognise them, and gather their pairs."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from lbmx.data.named import NamedMatrix
from lbmx.io import limits
from lbmx.io.edges import adjacency
from lbmx.io.formats.declared import Declared
from lbmx.io.options import Options, listing, locate_one, quoted
from lbmx.io.tables import ambiguous, cells, vocabulary
from lbmx.io.tables.cells import Kind
from lbmx.io.tables.header import are_names
from lbmx.io.tables.table import Table

KINDS = {"edges": "an edge list", "long": "a long table", "svmlight": "svmlight"}
_LAYERS, _MOST_LAYERS = ("layer", "relation"), 50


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
    if table.declared.layout:
        return table.declared.layout
    if width < 2 or options.label or options.categorical or options.row_names is not None:
        return "table"
    ends = vocabulary.edge_ends(names) if width <= 12 else None
    if ends and len(names[ends[0]]) > 1:
        return "edges"
    if table.has_header and not names[0]:
        return "table"
    if options.graph:
        return "edges" if width <= 3 or (width <= 6 and len(frame) > width) else "table"
    layout = _by_names(table)
    if layout == "table":
        ambiguous.check_not_pairs(table)
    return layout


def _by_names(table: Table) -> str:
    """The layout that two columns of repeated names show."""
    frame = table.frame
    names, width = [table.names[j] for j in frame], frame.shape[1]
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
        things = {vocabulary.word(name).removesuffix("_id") for name in names[:2]}
        if len(things & vocabulary.ENTITIES) == 2:  # such as user and item
            return "long"
        return "edges" if len(sides[0] & sides[1]) > min(map(len, sides)) / 10 else "long"
    numbered = [side for side, text in zip(sides, worded, strict=True) if not text]
    whole = all(cells.number(name) % 1 == 0 for side in numbered for name in side)
    if any(worded):
        likely = valued and not all(worded)
    else:
        likely = min(cells.number(name) for side in sides for name in side) in (0, 1)
    if whole and (called or (likely and len(left) >= 10 and distinct > 0.95)):
        raise ValueError(f"its first two columns look like pairs of ids; {ambiguous.LAYOUTS}")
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


class LayeredError(ValueError):
    """An edge list has several layers, and none was chosen."""

    def __init__(self, message: str, layers: list[str]) -> None:
        super().__init__(message)
        self.layers = layers


def _layer(table: Table, layout: str, options: Options) -> tuple[Table, np.ndarray | slice]:
    """The table less its column of layers, and the lines of the one chosen. It keeps every node."""
    named = (j for j in table.frame.columns[2:] if vocabulary.word(table.names[j]) in _LAYERS)
    j = next(named, None) if layout == "edges" else None
    if j is None:
        options.refuse({"select"}, f"{KINDS[layout]} with no column 'layer'")
        return table, slice(None)
    own = cells.texts(table.frame[j])
    layers = list(pd.unique(own))
    if options.select is not None:
        if options.select not in layers:
            raise ValueError(
                f"--select: no layer is {options.select!r}; they are {listing(layers)}"
            )
        note = ", ".join(filter(None, [table.note, f"layer {options.select!r}, with every node"]))
        return replace(table, frame=table.frame.drop(columns=j), note=note), own == options.select
    texts = len(layers) <= _MOST_LAYERS and np.isnan([cells.number(x) for x in layers]).all()
    if texts and table.frame.shape[1] == 3 and options.values is None:
        raise LayeredError(
            f"{table.column(j)} holds text ({listing(layers, 3)}), not values; read one layer with "
            f"--select, or all the pairs alike with --drop {table.handle(j)}",
            layers,
        )
    return table, slice(None)


def read_pairs(table: Table, layout: str, options: Options) -> NamedMatrix:
    kind = KINDS[layout]
    options.refuse({"label", "row_names", "categorical", "blank"}, kind)
    declared = _declared(table, layout, options)
    table, chosen = _layer(table, layout, options)
    (source, target), weight = _roles(table, layout, options)
    left, right = cells.texts(table.frame[source]), cells.texts(table.frame[target])
    for j, side in ((source, left), (target, right)):
        if (side == "").any():
            line = table.frame.index[np.argmax(side == "")]
            raise ValueError(
                f"{table.unit} {line} has no name in {table.column(j)}; fill it in, or leave it "
                f"out with --skip-lines {line}"
            )
    values = None if weight is None else _values(table, weight, options)
    note = ", ".join(filter(None, (kind, declared.collection, table.note, _origin(table, weight))))

    n, d = declared.shape or (None, None)
    if layout == "edges":
        codes, names = _number(np.column_stack([left, right]).ravel(), n)
        directed = declared.directed if options.directed is None else options.directed
        values = None if values is None else values[chosen]
        graph = adjacency(codes[::2][chosen], codes[1::2][chosen], values, names, directed, note)
        # SNAP calls a graph directed when it lists each edge of an undirected one twice.
        doubled = declared.collection == "SNAP" and options.directed is None
        return replace(graph, directed=False) if doubled and _symmetric(graph.data) else graph
    (rows, row_names), (columns, column_names) = _number(left, n), _number(right, d)
    shape = len(row_names), len(column_names)
    limits.check_shape(shape, len(rows))
    counts = np.ones(len(rows)) if values is None else values
    data = sparse.csr_array((counts, (rows, columns)), shape=shape)
    if repeats := len(rows) - data.nnz:
        warnings.warn(f"{repeats} repeated cell(s) were added to the first", stacklevel=2)
    return NamedMatrix(data, row_names, column_names, source=note)


def _symmetric(data: sparse.csr_array) -> bool:
    return not (data != data.T).nnz


def _origin(table: Table, weight: int | None) -> str:
    return "no values" if weight is None else f"values in {table.column(weight)}"


def _declared(table: Table, layout: str, options: Options) -> Declared:
    """What the file says of itself, once it is seen to hold."""
    declared, lines = table.declared, len(table.frame)
    if declared.layout == "long" and options.graph:
        raise ValueError(
            f"it declares itself bipartite ({declared.collection}), so its two columns number "
            "different things; omit --graph to cluster each side"
        )
    if declared.directed is False and options.directed:
        raise ValueError("--directed: the file declares an undirected graph")
    limits.check_shape(declared.shape or (1, 1), 0)
    if not (declared.layout or table.has_header or options.header is False) and lines > 3:
        columns = [ambiguous.numbers(table.frame[j]) for j in table.frame.columns[:3]]
        largest = max(x[0] for x in columns[:2])
        if columns[-1][0] == lines - 1 and all((x[1:] <= largest).all() for x in columns[:2]):
            line = table.frame.index[0]
            raise ValueError(
                f"{table.unit} {line} could give the sizes of what follows; leave it out with "
                f"--skip-lines {line}, or keep it with --no-header"
            )
    return declared if declared.layout == layout else Declared()


def _roles(table: Table, layout: str, options: Options) -> tuple[list[int], int | None]:
    """The two columns of names, and the column of values if there is one."""
    weight = None
    if options.values is not None:
        weight = locate_one(options.values, table.names, "--values")
        if weight not in table.frame:
            raise ValueError(f"{table.column(weight)} is both dropped and used")
        table = replace(table, frame=table.frame.drop(columns=weight))
    columns, kind = list(table.frame), KINDS[layout]
    if len(columns) < 2:
        raise ValueError(f"{kind} needs two columns of names; check --separator")
    if table.declared.collection == "KONECT":  # two ids, then perhaps a weight and a time
        return columns[:2], 2 if weight is None and 2 in columns[2:] else weight
    ends = _ends(table)
    others = [j for j in columns if j not in ends]
    if others and ends == columns[:2] and not vocabulary.edge_ends([table.names[j] for j in ends]):
        _check_first_is_an_end(table, layout)
    if weight is not None or not others:
        return ends, weight
    called = [j for j in others if vocabulary.word(table.names[j]) in vocabulary.WEIGHTS]
    if len(others) > 1 and len(called) != 1:
        raise ValueError(
            f"{kind} has one column of values at most, but this has "
            f"{listing([table.names[j] or j + 1 for j in others])}; name one with --values, "
            "leave some out with --drop, or use --layout table"
        )
    weight = (called or others)[0]
    if len(others) > 1:
        warnings.warn(
            f"values come from {table.column(weight)}; not read: "
            f"{listing([table.names[j] or j + 1 for j in others if j != weight])}",
            stacklevel=2,
        )
    handle = table.handle(weight)
    cure = f"leave it out with --drop {handle}, or keep it with --values {handle}"
    if ambiguous.holds_times(table, weight):
        raise ValueError(f"{table.column(weight)} looks like times, not values; {cure}")
    if not called and ambiguous.may_hold_times(table.frame[weight]):
        warnings.warn(
            f"{table.column(weight)} could be times, but is read as values; {cure}", stacklevel=2
        )
    return ends, weight


def _check_first_is_an_end(table: Table, layout: str) -> None:
    """Lists of contacts put a time before the two nodes, and others a weight or a counter."""
    columns = list(table.frame)[:3]
    a, b, c = (set(cells.texts(table.frame[j].iloc[:20_000])) for j in columns)
    inner, outer = len(b & c) / len(b | c), len(a & b) / len(a | b)
    timed = ambiguous.holds_times(table, columns[0]) and not ambiguous.holds_times(
        table, columns[1]
    )
    if layout == "edges" and (timed or (len(b) > 5 and inner > max(0.4, 2 * outer))):
        first, last = table.handle(columns[0]), table.handle(columns[2])
        raise ValueError(
            f"{table.column(columns[0])} does not seem to hold nodes; leave it out with --drop "
            f"{first}, or name the weights with --values {first} or --values {last}"
        )


def _values(table: Table, j: int, options: Options) -> np.ndarray:
    kinds, values = cells.parse(
        table.frame[[j]], options.decimal, options.missing, table.comma_likely
    )
    if (kinds == Kind.TEXT).any() and not (kinds == Kind.NUMBER).any():
        raise ValueError(
            f"{table.column(j)} holds text ({listing(pd.unique(cells.texts(table.frame[j])), 3)}), "
            f"not values; read all the pairs alike with --drop {table.handle(j)}"
        )
    if (kinds == Kind.TEXT).any():
        i = int(np.argmax(kinds == Kind.TEXT))
        raise ValueError(
            f"{table.cell(i, j)}, which is not a number; correct it, or use --missing "
            f"{quoted(cells.text(table.frame[j].iloc[i]))} or --drop {table.handle(j)}"
        )
    return values[:, 0]


def _number(ids: np.ndarray, size: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Each id's position, and the name at each position.

    Names come in order of first appearance, and whole numbers in their own order. Numbers that
    count from 0 or 1 are positions, so one that never appears still has its empty row. `size` is
    how many the file declares.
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
    if size is not None and len(names) > size:
        raise ValueError(f"it declares {size:,} ids on a side, and has {len(names):,}")
    # "007" is a name, and so is a number too long for a float to keep apart from its neighbour.
    whole = (numbers == np.round(numbers)) & (numbers >= 0) & (numbers < 2**53)
    if not whole.all() or any(re.match(r"0\d", name) for name in names):
        cells.warn_of_spellings(names)
        return codes, names
    known = np.unique(numbers).astype(np.int64)
    first = min(known[0], 1)
    if size is not None:
        if known[-1] < first + size:
            known = np.arange(first, first + size)
        elif len(known) < size:
            raise ValueError(f"it declares {size:,} ids on a side, but one is {known[-1]}")
    elif known[0] <= 1 and known[-1] < 4 * len(known):
        known = np.arange(known[0], known[-1] + 1)
    return np.searchsorted(known, numbers)[codes], known.astype(str).astype(object)
