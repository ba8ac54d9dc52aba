"""Whether a table has a column for each variable, or a line for each cell or edge."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from lbmx.io.options import Options
from lbmx.io.tables import cells, vocabulary
from lbmx.io.tables.header import are_names
from lbmx.io.tables.table import Table

_MOST_FIELDS = 12  # of a list of pairs
_SAMPLE = 20_000  # lines
# Seconds, milliseconds and so on from 1973 to 2096, and dates such as 20240131.
_CLOCKS = *((1e8 * unit, 4e9 * unit) for unit in (1, 1e3, 1e6, 1e9)), (19e6, 21e6)
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}")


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
    n, width = table.frame.shape
    names = [table.names[j] for j in table.frame.columns[:50]]
    if table.declared.layout:
        return table.declared.layout
    if width < 2 or options.label or options.categorical or options.row_names is not None:
        return "table"
    ends, _ = vocabulary.edge_ends(names) or ([], None)
    if ends and len(names[ends[0]]) > 1 and (width <= _MOST_FIELDS or ends == [0, 1]):
        return "edges"
    if width > _MOST_FIELDS or (table.has_header and not names[0]):
        return "table"
    if options.graph:
        return "edges" if width <= 3 or n > width else "table"
    columns = [j for j in table.frame if not holds_times(table, j)]
    ids = {j: x for j in columns[:6] if (x := _ids(table, j)) is not None}
    if layout := _settled(table, columns):
        return layout
    first, second = table.frame.columns[:2]
    if len(columns) == 2 and first in ids and second not in columns and _twins(ids[first]):
        doubtful = [(first, second)]  # a series for each name
    else:
        pairs = [pair for pair in pairwise(columns[:3]) if set(pair) <= set(ids)]
        doubtful = [pair for pair in pairs if _could_be_pairs(table, columns, ids, *pair)]
    for a, b in doubtful:
        raise ValueError(
            f"{table.column(a)} and {table.column(b)} could be pairs of ids; use --graph for an "
            "edge list, --layout long for rows, columns and values, or --layout table otherwise"
        )
    return "table"


def _settled(table: Table, columns: list[int]) -> str | None:
    """Two columns of names and one of values need no question, if the header or the names tell."""
    worded = [j for j in columns if is_worded(table.frame[j])]
    valued = [j for j in columns if vocabulary.meaning(table.names[j])]
    ends = (worded if len(worded) == 2 and not valued else sorted({*columns} - {*valued}))[:2]
    if len(ends) < 2 or len(set(columns) - {*ends, *worded * len(valued)}) > 1:
        return None
    left, right = (cells.texts(table.frame[j].iloc[:_SAMPLE]) for j in ends)
    sides = set(left), set(right)
    stems = {vocabulary.word(table.names[j]).removesuffix("_id") for j in ends}
    if len(stems & vocabulary.ENTITIES - {"id", "name"}) == 2 and (valued or ends == worded):
        return "long" if len(sides[0]) < len(left) else None  # such as user and item
    shared = len(sides[0] & sides[1]) / min(map(len, sides))
    distinct = len(set(zip(left, right, strict=True))) / len(left)
    if ends != worded or distinct <= 0.75 or not (len(sides[0]) < 0.9 * len(left) or shared > 0.5):
        return None
    return "edges" if shared > 0.1 else None if shared else "long"


def _could_be_pairs(
    table: Table, columns: list[int], ids: dict[int, np.ndarray], a: int, b: int
) -> bool:
    left, right, first, n = ids[a], ids[b], ids.get(columns[0]), len(ids[a])
    called = [vocabulary.names_things(table.names[j]) for j in (columns[0], b)]
    if first is not None and len(set(first)) == n and (first.dtype == object or called[0]):
        return False  # each line has its own name
    least = min(len(set(left)), len(set(right)))
    timed = n >= 5 and len(columns) < table.frame.shape[1] <= 5 and not table.has_header
    if all(called) or timed:
        return True  # named so, or a log of events with their times
    # The variables of a narrow table are alike, where values are unlike the ids beside them.
    sizes = {j: np.nan if x.dtype == object else x.max() for j, x in ids.items()}
    size, by = np.maximum(sizes.pop(a), sizes.pop(b)), 2 if len(columns) == 3 else 8
    leading = a == columns[0] and size > 0 and _twins(left) > 0
    narrow = len(columns) <= (6 if leading else 3)
    if narrow and least > 5 and not any(size / by < x < size * by for x in sizes.values()):
        return True
    # Chance alone would repeat many pairs, or put a node beside itself. Lists of pairs do neither.
    repeats = _twins(left) * _twins(right) / max(n * (n - 1) / 2, 1)
    loops = (pd.Series(left).value_counts() * pd.Series(right).value_counts()).sum() / n
    keyed = repeats >= 8 and _twins(left, right) <= (repeats - 8) / 20
    linked = left.dtype == right.dtype == object and len(set(left) & set(right)) >= 10
    return keyed or (least > 5 and loops >= 8 and not (left == right).any()) or linked


def _twins(*columns: np.ndarray) -> float:
    """How many pairs of lines agree in these columns."""
    counts = pd.DataFrame(dict(enumerate(columns))).value_counts().to_numpy(float)
    return float(counts @ (counts - 1) / 2)


def _ids(table: Table, j: int) -> np.ndarray | None:
    """The column's first cells if they could be ids: text, or whole numbers with hardly a gap."""
    if vocabulary.meaning(table.names[j]):
        return None
    if is_worded(table.frame[j]):
        return cells.texts(table.frame[j].iloc[:_SAMPLE])
    values = np.nan_to_num(numbers(table.frame[j]), nan=-1)
    return values if np.mean(values < 0) < 0.05 and (values == values.round()).all() else None


def is_worded(column: pd.Series) -> bool:
    kinds = [cells.kind(cell) for cell in column.iloc[:50]]
    return 2 * kinds.count(cells.Kind.TEXT) > len(kinds) - kinds.count(cells.Kind.MISSING)


def numbers(column: pd.Series) -> np.ndarray:
    """The first cells as numbers, with NaN for the others."""
    return pd.to_numeric(column.iloc[:_SAMPLE].astype(object), errors="coerce").to_numpy(float)


def holds_times(table: Table, j: int) -> bool:
    """Whether the column is called a time, or holds nothing but dates or a clock's readings."""
    name, column = table.names[j], table.frame[j]
    return vocabulary.names_time(name) or (not vocabulary.meaning(name) and is_clock(column))


def is_clock(column: pd.Series) -> bool:
    low, high = numbers(column).min(), numbers(column).max()
    timed = any(first <= low <= high <= min(last, 4 * low) for first, last in _CLOCKS)
    return timed or all(map(_DATE.match, cells.texts(column.iloc[:50])))
