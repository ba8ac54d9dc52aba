"""Signs that columns hold ids or times. None chooses a reading: each names the flags."""

import re
import warnings
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from lbmx.io.tables import cells, vocabulary
from lbmx.io.tables.cells import Kind
from lbmx.io.tables.header import SAMPLE_COLUMNS
from lbmx.io.tables.table import Table

LAYOUTS = (
    "use --graph for an edge list, --layout long for rows, columns and values, or --layout table "
    "for a plain table"
)
_MOST_FIELDS = 10  # of a list of pairs
_SAMPLE = 20_000  # lines
# Seconds, milliseconds and so on from 1973 to 2096, and dates such as 20240131.
_CLOCKS = *((1e8 * unit, 4e9 * unit) for unit in (1, 1e3, 1e6, 1e9)), (19e6, 21e6)
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}")


def numbers(column: pd.Series) -> np.ndarray:
    """The first cells as numbers, with NaN for the others."""
    return pd.to_numeric(column.iloc[:_SAMPLE].astype(object), errors="coerce").to_numpy(float)


def holds_times(table: Table, j: int) -> bool:
    """Whether the column is called a time, or holds nothing but a clock's readings."""
    if vocabulary.names_time(table.names[j]):
        return True
    if table.has_header and vocabulary.word(table.names[j]) in vocabulary.WEIGHTS:
        return False
    dates = all(map(_DATE.match, cells.texts(table.frame[j].iloc[:50])))
    return dates or _on_a_clock(numbers(table.frame[j]))


def _on_a_clock(values: np.ndarray) -> bool:
    low, high = values.min(), values.max()
    return any(first <= low <= high <= min(last, 4 * low) for first, last in _CLOCKS)


def may_hold_times(column: pd.Series) -> bool:
    """Years, or many values that seldom fall from one line to the next."""
    values = numbers(column)
    years = (values >= 1800).all() and (values <= 2100).all() and not (values % 1).any()
    return bool(years or (len(np.unique(values)) >= 10 and np.mean(np.diff(values) >= 0) > 0.95))


def _twins(*columns: np.ndarray) -> float:
    """How many pairs of lines agree in these columns."""
    counts = pd.DataFrame(dict(enumerate(columns))).value_counts().to_numpy(float)
    return float(counts @ (counts - 1) / 2)


def _ids(column: pd.Series) -> np.ndarray | None:
    """The column's first cells if they could be ids: all there, and text or whole numbers."""
    values, names = numbers(column), cells.texts(column.iloc[:_SAMPLE])
    if np.isnan(values).any():
        worded = np.mean([cells.kind(name) == Kind.TEXT for name in names[:200]]) > 0.5
        return names if worded and all(names) else None
    return (
        values
        if np.isfinite(values).all() and (values >= 0).all() and not (values % 1).any()
        else None
    )


def _scattered(values: np.ndarray) -> bool:
    """Whether large numbers, far apart and not round, come again exactly, as no count does."""
    if values.dtype == object:
        return False
    distinct, counts = np.unique(values, return_counts=True)
    upper, counts = distinct[len(distinct) // 2 :], counts[len(distinct) // 2 :]
    if len(upper) < 4 or np.mean(upper % 5 == 0) > 0.6:
        return False
    return bool(np.median(np.diff(upper)) > 10 and np.mean(counts > 1) > 0.3)


def check_not_pairs(table: Table) -> None:
    """Stop at a narrow table in which two columns behave as ids do, and not as measurements."""
    columns, n = list(table.frame), min(len(table.frame), _SAMPLE)
    if len(columns) > _MOST_FIELDS or n < 5:
        return
    clocks = [j for j in columns if holds_times(table, j)]
    ids = {j: x for j in columns[:4] if (x := _ids(table.frame[j])) is not None}
    twins, variety = ({j: f(x) for j, x in ids.items()} for f in (_twins, lambda x: len(set(x))))
    # With no header, a time after two columns of ids is a log of events, however few repeat.
    log = not table.has_header and len(columns) <= 5 and 0 < len(clocks) < len(columns) - 1
    if len(columns) > 3 and twins.get(columns[0]) == 0 and columns[0] not in clocks and not log:
        return  # each line has its own name
    for a, b in combinations(ids, 2):
        both, least = np.concatenate([ids[a], ids[b]]), min(variety[a], variety[b])
        shared = variety[a] + variety[b] - len(set(both))
        repeating = (twins[a] and twins[b]) or shared > least / 2
        # Chance alone would repeat many pairs of values, and no pair of ids comes twice.
        chance = twins[a] * twins[b] / (n * (n - 1) / 2)
        keyed = chance >= 8 and _twins(ids[a], ids[b]) <= (chance - 8) / 20
        others = [j for j in columns if j not in (a, b)]
        narrow = repeating and len(columns) <= 6 and least >= 5
        timed = {a, b}.isdisjoint(clocks) and (
            (log and b < max(clocks)) or (narrow and clocks and not table.has_header)
        )
        bare = len(columns) == 2 and least > 5 and (shared > least / 2 or not table.has_header)
        scattered = narrow and (
            (_scattered(ids[a]) and _scattered(ids[b])) or (shared > 1 and _scattered(both))
        )
        worded = narrow and least >= 10 and ids[a].dtype == ids[b].dtype == object
        linked = worded and (
            (b == columns[1] and clocks) or (len(others) < 2 and shared > least / 2)
        )
        if keyed or timed or bare or scattered or linked:
            extra = [table.handle(j) for j in others if j in clocks]
            raise ValueError(
                f"{table.column(a)} and {table.column(b)} look like pairs of ids; {LAYOUTS}"
                + (f". Leave the times out with --drop {','.join(extra)}" if extra else "")
            )
    for a, b in pairwise(columns[:3]):
        if a in ids and b in ids and len(columns) <= 6 and _unlike(table, a, b, ids[a], ids[b]):
            warnings.warn(
                f"{table.column(a)} and {table.column(b)} could be pairs of ids, but are read as "
                f"data; {LAYOUTS}",
                stacklevel=2,
            )
            return


def _unlike(table: Table, a: int, b: int, left: np.ndarray, right: np.ndarray) -> bool:
    """The columns of a matrix are alike, where a value or a time is unlike the ids beside it."""
    n, sides = len(left), (set(left), set(right))
    low, high = sorted(map(len, sides))
    if n < 10 or low < 5 or low > 0.9 * n:
        return False
    others = [j for j in table.frame if j not in (a, b)]
    hinted = not table.has_header or any(holds_times(table, j) for j in others)
    if object in (left.dtype, right.dtype):
        return hinted and low >= 10 and high < 0.9 * n
    known = left, right

    def apart(values: np.ndarray) -> bool:
        outside = all(values.max() < x.min() or values.min() > x.max() for x in known)
        size = len(set(values))
        return bool((values % 1).any() or outside or size < low / 2 or size > 2 * high)

    runs = (np.diff(left) >= 0).all() and len(sides[0]) < 0.7 * n
    nodes = len(sides[0] & sides[1]) > low / 2 and not (left == right).any()
    hinted = hinted or nodes
    return bool(runs or (hinted and all(apart(numbers(table.frame[j])) for j in others)))


def warn_of_keys(table: Table, values: np.ndarray, columns: list[int], named: bool) -> None:
    """A first column of numbers that tells the rows apart, and is unlike the others."""
    j, first, others = columns[0], values[:1000, 0], values[:1000, 1:SAMPLE_COLUMNS]
    if len(first) < 4 or not np.isfinite(first).all() or not np.isfinite(others).any():
        return
    n, known, steps = len(first), np.abs(others[np.isfinite(others)]), np.diff(first)
    whole, distinct = not (first % 1).any(), len(set(first)) == n
    far = np.median(first) > 20 * np.quantile(known, 0.9) or first.min() > 2 * known.max()
    far = far or (n >= 8 and 10 * first.max() < np.median(known))
    rare = np.median([len(set(x)) for x in others.T]) < n / 2 or np.mean(known % 1 > 0) > 0.5
    padded = any(x[:1] == "0" and x[1:].isdecimal() for x in cells.texts(table.frame[j].iloc[:n]))
    ordered = (steps > 0).all() or (steps < 0).all()
    signs = (
        whole and vocabulary.names_key(table.names[j]),
        whole and distinct and vocabulary.word(table.names[j]) in vocabulary.PLACES,
        whole and padded and first.max() > 99,
        not named and distinct and whole and (far or (rare and n >= 10) or (ordered and n >= 8)),
        not named
        and distinct
        and n >= 5
        and np.allclose(np.diff(np.sort(first), 2), 0, atol=1e-9 * np.ptp(first)),
    )
    if any(signs):
        handle = table.handle(j)
        cure = (
            f"leave it out with --drop {handle}, or name the rows with --row-names"
            if named
            else f"say which with --row-names {handle} or --no-row-names"
        )
        warnings.warn(f"{table.column(j)} could be ids, but is read as data; {cure}", stacklevel=2)


def warn_of_stamps(table: Table, values: np.ndarray, columns: list[int]) -> None:
    """Keys and times after the first column, which exports put near an edge of the table."""
    width, sample = len(columns), values[:1000]
    edges = [k for k in sorted({1, 2, width - 2, width - 1}) if 0 < k < width]
    small = len(sample) >= 5 and np.mean(np.abs(sample[:, :SAMPLE_COLUMNS]) < 1e6) >= 0.5
    for k in edges:
        j, own = columns[k], sample[:, k]
        called = vocabulary.names_key(table.names[j]) and not (own % 1).any()
        if called or (small and _on_a_clock(own)):
            warnings.warn(
                f"{table.column(j)} could be keys or times, but is read as data; leave it out "
                f"with --drop {table.handle(j)}",
                stacklevel=2,
            )
