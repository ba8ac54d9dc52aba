"""Tables of words in sentences, from delimited text or Excel."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from lbmx.io.options import Options, name_arguments
from lbmx.io.source import parsing, read_bytes, read_text
from lbmx.io.tables.cells import as_classes
from lbmx.text.spans import locate_in_table

Records = list[tuple[int, list[str]]]

_HEADER_LINES = 50
_NAMES = {
    "word": ("word", "words", "target"),
    "sentence": ("sentence", "sentences", "context", "text"),
    "start": ("start",),
    "end": ("end",),
    "label": ("label", "labels"),
}
_MISSING = "", "NA", "N/A", "n/a", "#N/A", "NaN", "nan"
_NO_HEADER = "no line names the columns: 'sentence', and 'word' or both 'start' and 'end'"


def read_words(path: Path, label: str | None = None, **reading: Any) -> pd.DataFrame:
    """The columns word, sentence, start and end, and label if the file has one.

    `label` names the column of known classes, where it is not called label. `encoding` and
    `spellings` are as in `lbmx.read`.
    """
    options = Options(label=label, **reading)
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _table(_excel(path), options)
        return _delimited(read_text(path, options.encoding), options)
    except OSError as error:
        raise OSError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {name_arguments(str(error))}") from error


def _excel(path: Path) -> Records:
    """The rows of the one sheet that holds a table of words."""
    content = io.BytesIO(read_bytes(path))
    with parsing("an Excel workbook"):
        sheets = pd.read_excel(content, None, header=None, dtype=str, na_filter=False)
    grids = {name: sheet.to_numpy().tolist() for name, sheet in sheets.items()}
    tables = [name for name, rows in grids.items() if any(map(_columns, rows[:_HEADER_LINES]))]
    if len(tables) != 1:
        raise ValueError(f"the sheets {tables} all hold words; keep one" if tables else _NO_HEADER)
    return list(enumerate(grids[tables[0]], 1))


def _delimited(text: str, options: Options) -> pd.DataFrame:
    lines = text.split("\n")
    headers = (
        (i, mark)
        for i, line in enumerate(lines[:_HEADER_LINES])
        for mark in "\t,;|"
        if _columns(line.split(mark))
    )
    first, separator = next(headers, (None, ""))
    if first is None:
        raise ValueError(f"{_NO_HEADER}, between tabs, commas or semicolons")
    readings, problems = [], []
    try:
        readings.append(list(_quoted(lines, first, separator)))
    except ValueError as error:
        problems.append(error)
    if separator == "\t":
        # Spreadsheets quote a field with a quotation mark in it, and corpora do not. Read the wrong
        # way, a corpus loses rows or its spans miss their words.
        readings.append([(i, line.split("\t")) for i, line in enumerate(lines[first:], first + 1)])
        problems.clear()
    for records in sorted(readings, key=len, reverse=True):
        try:
            return _table(records, options)
        except ValueError as error:
            problems.append(error)
    raise max(problems, key=_line_of)


def _line_of(problem: ValueError) -> int:
    """How far a reading got: the right one fails last."""
    return int(found[1]) if (found := re.match(r"line (\d+)", str(problem))) else 0


def _quoted(lines: list[str], first: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    # Spans count a sentence's leading spaces, unless the header shows that every field has some.
    padded = f"{separator} " in lines[first]
    ended = (f"{line}\n" for line in lines[first:])
    reader = csv.reader(ended, delimiter=separator, strict=True, skipinitialspace=padded)
    line = first + 1
    try:
        for row in reader:
            yield line, row
            line = first + 1 + reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {line} is not valid CSV ({error}); check its quotes") from error


def _columns(header: list[str], label: str | None = None) -> dict[str, int]:
    """Where each known column is; nothing if this row is no header."""
    names = [name.strip().strip("\"'").strip().casefold() for name in header]
    wanted = _NAMES if label is None else _NAMES | {"label": (label.strip().casefold(),)}
    found = {}
    for column, spellings in wanted.items():
        if present := [name for name in spellings if name in names]:
            found[column] = names.index(present[0])
    located = "word" in found or {"start", "end"} <= found.keys()
    return found if located and "sentence" in found else {}


def _table(records: Records, options: Options) -> pd.DataFrame:
    first = next(i for i, (_, row) in enumerate(records) if _columns(row) or i == len(records) - 1)
    header, label = records[first][1], options.label
    columns = _columns(header, label)
    if not columns:
        raise ValueError(_NO_HEADER)
    if label is not None and "label" not in columns:
        raise ValueError(f"it has no column {label!r}, only {header}")
    for j in columns.values():
        if header.count(header[j]) > 1:
            raise ValueError(f"it has several columns named {header[j]!r}")
    width = max(j + 1 for j, name in enumerate(header) if name.strip())

    rows, places = [], []
    for line, row in records[first + 1 :]:
        if not any(map(str.strip, row)) or row == header:
            continue
        if len(row) < width or any(map(str.strip, row[len(header) :])):
            raise ValueError(
                f"line {line} has {len(row)} field(s) where the header has {width}; remove a line "
                "that is no word, and put a sentence that holds the separator in double quotes"
            )
        cells: dict[str, object] = {name: row[j] for name, j in columns.items()}
        for name in {"start", "end"} & columns.keys():
            cells[name] = _offset(row[columns[name]], name, line)
        rows.append(cells)
        places.append(f"line {line}")
    if not rows:
        raise ValueError("it has no rows below its header")

    table = pd.DataFrame(rows, dtype=object)
    sentences, spans = locate_in_table(table, places)
    words = [sentence[start:end] for sentence, (start, end) in zip(sentences, spans, strict=True)]
    clean = pd.DataFrame(
        {"word": words, "sentence": sentences, "start": spans[:, 0], "end": spans[:, 1]}
    )
    if "label" in table and table["label"].str.strip().any():
        clean["label"] = pd.Series(as_classes(table["label"], options)).mask(lambda x: x == "")
    return clean


def _offset(cell: str, name: str, line: int) -> int | None:
    # Not "1.000", which is one in some countries and a thousand in others.
    if found := re.fullmatch(r"\s*\+?(\d+)(?:[.,]00?)?\s*", cell):
        return int(found[1])
    if re.fullmatch(r"\s*\d(\.\d+)?[eE]\+?0?\d\s*", cell) and float(cell).is_integer():
        return int(float(cell))
    if cell.strip() in _MISSING:
        return None
    raise ValueError(f"line {line}: {name} must be a whole number of characters; got {cell!r}")
