"""Find where a table starts below its title, and whether its first row is a header."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from lbmx.io.options import Options, listing
from lbmx.io.tables import cells, vocabulary
from lbmx.io.tables.cells import Kind

# The layout is judged on this many rows, and this many of their columns.
SAMPLE_ROWS = 200
SAMPLE_COLUMNS = 60
_COMMENTS = "#", "%", "```", "!Series_", "!Sample_", "!series_matrix_"  # the last three are GEO's

Record = tuple[int, list[Any]]  # a line's number and its fields


@dataclass(frozen=True)
class Start:
    """`names` has one entry per field of a data row; the data is the lines from `line` on."""

    line: int
    width: int
    names: list[str] | None
    note: str


def is_comment(row: list[Any]) -> bool:
    return bool(row) and isinstance(row[0], str) and row[0].startswith(_COMMENTS)


def find_start(sample: list[Record], options: Options) -> Start:
    """Judge the first records of a text file or a sheet."""
    records = [(line, row) for line, row in sample if any(map(cells.text, row))]
    if not records:
        raise ValueError("it holds no data")
    plain = [row for _, row in records if not is_comment(row)] or [records[0][1]]
    lower = plain[len(plain) // 3 :]
    counts = Counter(map(len, lower))
    width = max(counts, key=lambda size: (counts[size], size))
    records = _without_comments(records, width)
    rows = [row for _, row in records]

    filled = (j for j in range(width) if any(j < len(row) and cells.text(row[j]) for row in lower))
    used = list(islice(filled, SAMPLE_COLUMNS))
    top = next((i for i in range(len(rows)) if _spans(records, i, used, width)), 0)
    # A header with unnamed columns does not span the table, and the row that does is its data.
    above = rows[top - 1] if top else []
    gappy = len(above) == width and sum(bool(cells.text(cell)) for cell in above) > 1
    if gappy and options.header and _numbers(rows[top]) > len(used) / 2 and not _numbers(above):
        top -= 1
    first = rows[top]
    short = _is_short_header(first, rows[top + 1 :], width)
    first = ["", *first] if short else first
    grid = [[row[j] if j < len(row) else "" for j in used] for row in (first, *rows[top + 1 :])]

    header = options.header
    if header is None:
        header = short or _is_header(grid, records[top][0], options)
    # Above the first full row, a row of values with many gaps is data, not a title.
    for i in range(top):
        if _holds_data(rows[i], width, header):
            if header:
                raise ValueError(
                    f"line {records[i][0]} holds values, but line {records[top][0]} looks like the "
                    "header; leave out what is above the table with --skip-lines"
                )
            top = i
            break
    line = records[top][0]
    if not header:
        return Start(line, width, None, f"no header, data from line {line}")
    names = [cells.text(name) for name in first] + [""] * (width - len(first))
    if len(first) < width and used[-1] >= len(first):
        raise ValueError(
            f"the header on line {line} has {len(first)} fields where the rows have {width}; "
            "check --separator, or leave the line out with --skip-lines"
        )
    names[0] = names[0].removeprefix("# ")
    return Start(line + 1, width, names, f"header on line {line}")


def _without_comments(records: list[Record], width: int) -> list[Record]:
    """Drop the opening comments, but not `#OTU ID` or a header from `numpy.savetxt`."""
    for i, (_, row) in enumerate(records[:-1]):
        below = records[i + 1][1]
        heads_data = not is_comment(below) and _numbers(below[1:]) > 0 and not _numbers(row)
        hashtag = row[0][1:2].isalnum() if is_comment(row) and row[0][0] != "!" else False
        short = len(row) == width - 1 and hashtag and _numbers(below[1:]) > 0
        if not is_comment(row) or short or (len(row) == width and (heads_data or hashtag)):
            return records[i:]
    return records[-1:]


def _numbers(row: list[Any]) -> int:
    return sum(cells.kind(cell) == Kind.NUMBER for cell in row[:SAMPLE_COLUMNS])


def _holds_data(row: list[Any], width: int, header: bool) -> bool:
    filled = [cell for cell in row if cells.text(cell)]
    if header:
        return _numbers(row) > 2 and len(row) == width
    if len(row) == width:
        return len(filled) > 1 or cells.kind(filled[0]) != Kind.TEXT
    return _numbers(row) == len(filled)


def _is_short_header(row: list[Any], below: list[list[Any]], width: int) -> bool:
    """R writes no field above the row names."""
    firsts = [cells.text(other[0]) for other in below]
    if len(row) != width - 1 or not below or not any(cells.text(other[-1]) for other in below):
        return False
    named = any(cells.kind(name) == Kind.TEXT for name in (*firsts, *row[:SAMPLE_COLUMNS]))
    named = named or (are_names(firsts) and are_names(row) and len(below) >= 5)
    return len(set(firsts)) > len(firsts) / 2 and named and cells.text(row[0]) != ""


def _spans(records: list[Record], i: int, used: list[int], width: int) -> bool:
    """Whether the row reaches across the table, as a title or an export's details do not."""
    line, row = records[i]
    filled = [j < len(row) and bool(cells.text(row[j])) for j in used]
    apart = i + 1 < len(records) and records[i + 1][0] > line + 1
    if all(filled[1:]) and any(filled):
        # A title's words or commas can make as many fields as the table has.
        suspect = any(map(cells.text, row[width:])) or (apart and _numbers(row) < len(used) / 2)
        return not suspect or _heads(records, i)
    if len(row) == width - 1 and len(row) > 1:
        return not apart and _heads(records, i)
    # pandas leaves a field empty above each level of the index.
    levels = filled == sorted(filled) and sum(filled) > max(1, len(used) - 4)
    if levels and len(row) == width and not (apart or _numbers(row)) and _heads(records, i):
        return True
    return sum(filled) > max(2, 0.7 * len(used))


def _heads(records: list[Record], i: int) -> bool:
    """Whether data comes next, rather than the real header."""
    below = [row for _, row in records[i + 1 : i + 4]]
    if len(below) < 2:
        return True
    return len(below[0]) == len(below[-1]) and bool(_numbers(below[0]) or not _numbers(below[-1]))


def _is_header(grid: list[list[Any]], line: int, options: Options) -> bool:
    kinds = np.array([[cells.kind(cell, options.missing) for cell in row] for row in grid])
    first = [cells.text(cell) for cell in grid[0]]
    worded = kinds[0] == Kind.TEXT
    if len(grid) == 1:
        return bool(worded.all())
    held = np.isin(kinds[1:], (Kind.NUMBER, Kind.ANSWER)).sum(axis=0)
    valued = held > (kinds[1:] == Kind.TEXT).sum(axis=0)
    # A column of numbers may be called y, n or t.
    worded |= (kinds[0] == Kind.ANSWER) & ~(kinds[1:] == Kind.ANSWER).any(axis=0)
    pairs = options.layout in ("long", "edges") or (options.graph and len(first) <= 3)
    # A header's corner is "id" or the like, or nothing above a column of names.
    bare = not first[0] and len(set(first)) == len(first)
    corner = are_names(row[0] for row in grid[1:]) if bare else vocabulary.names_things(first[0])

    verdict: bool | None
    ends = vocabulary.edge_ends(first) and not valued.any() and len(first[0]) > 1
    if ends or options.time in np.array(first)[worded].tolist():
        verdict = True
    elif not valued.any():
        verdict = _heads_text(first, grid[1:], pairs or len(first) == 2)
    elif worded[valued].mean() > 0.5 or corner:
        verdict = True
    elif worded[valued].any() or (valued.tolist() == [False, False, True] and first[2] == "0"):
        verdict = None  # pandas calls a series with no name 0
    elif pairs or valued.sum() < 3:
        verdict = False
    else:
        values = np.array([[cells.number(cell) for cell in row] for row in grid])
        verdict = _heads_numbers(values[0, valued], values[1:, valued])
        if options.graph and first[1:] == [cells.text(row[0]) for row in grid[1 : len(first)]]:
            verdict = verdict or len(set(first[1:])) == len(first) - 1
    if verdict is None:
        raise ValueError(
            f"line {line} ({listing(first, 5)}) could be a header or data; "
            "say which with --header or --no-header"
        )
    return verdict


def are_names(column: Iterable[Any]) -> bool:
    """Whether the cells are all there, nearly all distinct, and not measurements."""
    names = list(map(cells.text, column))
    whole = all(name.isdecimal() or cells.kind(name) != Kind.NUMBER for name in names)
    return whole and all(names) and len(set(names)) > 0.9 * len(names)


def _heads_text(first: list[str], body: list[list[Any]], pairs: bool) -> bool | None:
    """In a table of words, a header's words do not come again below."""
    columns = [set(map(cells.text, column)) for column in zip(*body, strict=True)]
    if not pairs:
        again = [name in column for name, column in zip(first, columns, strict=True)]
        return sum(again) <= len(again) / 4
    if any(name in column for name in first[:2] for column in columns[:2]):
        return False
    return True if not first[0] or any(map(vocabulary.names_things, first)) else None


def _heads_numbers(first: np.ndarray, body: np.ndarray) -> bool | None:
    """Years, wavelengths and pandas' 0, 1, 2 are in order, where the rows below are not."""
    steps = np.diff(first)
    whole = bool(np.all(first == np.round(first)))
    known = np.nan_to_num(body)
    apart = np.mean((first > known.max(axis=0)) | (first < known.min(axis=0))) > 0.5
    fractions = np.mean(known != np.round(known)) > 0.5
    if np.all(steps > 0) and np.mean(np.all(np.diff(body) > 0, axis=1)) < 0.05:
        regular = whole and np.all(steps == steps[0])
        if len(first) >= 10 or (regular and (len(first) >= 6 or fractions or apart)):
            return True if len(body) >= 5 else None
        if regular and len(first) > 3:
            return None
    distinct = whole and len(set(first)) == len(first) and len(body) >= 10
    return None if distinct and (fractions or first.min() > known.max()) else False
