"""CSV, TSV and other delimited text."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from lbmx.io import limits
from lbmx.io.formats.declared import find_declared
from lbmx.io.options import Options
from lbmx.io.source import parsing, read_text
from lbmx.io.tables import cells
from lbmx.io.tables.header import SAMPLE_COLUMNS, SAMPLE_ROWS, Start, find_start, is_comment
from lbmx.io.tables.table import Table, from_grid

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_PADDED = re.compile(r"0\d")
_UNIT = "\x1f"
# `networkx.write_edgelist` ends each line with the edge's attributes.
_ATTRIBUTES = re.compile(r"([ \t,])\{(?:'weight': ([^,}]+))?\}$", re.MULTILINE)


def read_delimited(path: Path, options: Options) -> Table:
    text = read_text(path, options.encoding)
    if "}" in text:
        text = _ATTRIBUTES.sub(lambda match: match[1] + match[2] if match[2] else "", text)
    declared, text = find_declared(text)
    if declared.collection in ("KONECT", "UCI bag of words") and options.header is None:
        options = replace(options, header=False)
    text, separator = separated(text, options.separator)
    if separator == " ":
        text = re.sub(r"(?m)^ +| +$", "", _replace(text, "\t", " "))
    # Python's parser and pandas' must see the same bytes: one counts fields, the other converts.
    content = text.encode()
    del text

    top = islice(_records(content, separator), SAMPLE_ROWS + len(options.skip_lines))
    sample = [(line, row) for line, row in top if line not in options.skip_lines]
    start = find_start(sample, options)
    lines, keep, width = _survey(content, separator, start, options)

    # pandas converts plain numbers; names, and numbers whose marks are in doubt, stay text.
    commas = rb'"[-+ \d.]*\d,\d' if separator == "," else rb"\d,\d"
    body = [row for line, row in sample if line >= start.line]
    likely = separator == ";" or _groups_thousands(body)
    proven = re.search(commas, content) or re.search(rb"\.\d{3}\.\d{3}\b", content)
    doubtful = likely or proven or options.decimal == ","
    padded = {j for row in body[:20] for j, field in enumerate(row) if _PADDED.match(field)}
    as_text = range(width) if doubtful else {0, 1} | padded
    stream = io.BytesIO(content)
    for _ in range(lines[0] - 1):
        stream.readline()
    with parsing("a table"):
        frame = pd.read_csv(
            stream,
            sep=separator,
            header=None,
            names=range(width),
            index_col=False,
            dtype=dict.fromkeys(as_text, object),
            na_values=[""],
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        ).set_axis(lines)[keep]
    return replace(from_grid(frame, start, options), comma_likely=likely, declared=declared)


def separated(text: str, given: str | None) -> tuple[str, str]:
    """The text, and the byte between its fields: the mark that is given, stated or found."""
    separator = _SEPARATOR_NAMES.get(given or "", given)
    if stated := re.match(r'"?sep=(.)"?$', text, re.MULTILINE):
        separator, text = separator or stated[1], text[stated.end() :]
    if separator is not None and (not separator or re.search(r'[\w"\n]', separator[1:])):
        raise ValueError(f"--separator takes a mark such as ; or ::, or tab, not {separator!r}")
    separator = separator or _find_separator(text)
    if len(separator) > 1 or not separator.isascii():  # both parsers want one byte
        return _replace(text, separator, _UNIT), _UNIT
    return text, separator


def _groups_thousands(rows: list[list[str]]) -> bool:
    """Whether all points stand before three digits, as reals' do not in a column that holds 7."""
    columns = list(zip(*(row[:SAMPLE_COLUMNS] for row in rows if len(row) > 1), strict=False))
    dotted = {x for column in columns for x in column if re.fullmatch(r"-?\d*\.\d+", x)}
    mixed = any(dotted.intersection(x) and any(map(str.isdecimal, x)) for x in columns)
    return mixed and all(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", x) for x in dotted)


def _replace(text: str, old: str, new: str) -> str:
    """Outside quotes."""
    if '"' not in text or old not in text:
        return text.replace(old, new)
    return re.sub(rf'(?<!\w)("[^"\n]*")|{re.escape(old)}', lambda found: found[1] or new, text)


def _records(content: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts."""
    stream = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="\n")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} opens a quote that never closes, or is no table") from error


def _find_separator(text: str) -> str:
    """The mark that splits most lines and frees most numbers. Names hold spaces, so they come last.

    `csv.Sniffer` is no use here: titles, short headers and decimal commas all mislead it.
    """
    lines = [match[0][:2000] for match in islice(re.finditer(r"(?m)^[^#%\n].*", text), 50)]
    lines = [line for line in lines if line.strip()]
    lines = lines[len(lines) // 3 :]
    scores = {}
    for mark in *"\t;,|", "::":
        marked = (line.replace(mark, _UNIT) for line in lines)
        rows = [next(csv.reader([x], delimiter=_UNIT, skipinitialspace=True)) for x in marked]
        split = [row[:SAMPLE_COLUMNS] for row in rows if len(row) > 1]
        if len(split) > len(rows) / 2:
            values = sum(cells.kind(cell) != cells.Kind.TEXT for row in split for cell in row)
            scores[mark] = (values, len(split))
    return max(scores, key=scores.__getitem__, default=" ")


def _survey(
    content: bytes, separator: str, start: Start, options: Options
) -> tuple[np.ndarray, np.ndarray, int]:
    """The line of each record of the body, whether it is data, and the most fields in one.

    pandas would fill a short row with missing cells, which hides a truncated file.
    """
    limits.check_shape((1, start.width), content.count(b"\n") * start.width)
    lines, keep, width, apart = [], [], start.width, False
    needed = max((j + 1 for j, name in enumerate(start.names or ()) if name), default=start.width)
    for line, row in _records(content, separator):
        if line < start.line:
            continue
        data, blank = line not in options.skip_lines, False
        if len(row) != start.width:
            width = max(width, len(row))
            blank = not any(map(str.strip, row))
            fits = len(row) >= needed and not any(map(str.strip, row[start.width :]))
            note = apart and len(row) == 1 and " " in row[0].strip()
            data = data and not blank and not is_comment(row)
            if data and not fits and not note:
                raise ValueError(
                    f"line {line} has {len(row)} field(s) where the table has {start.width}; "
                    "the file may be truncated. If not, check --separator, or leave the line out "
                    f"with --skip-lines {line}"
                )
        apart = blank or (apart and len(row) == 1)
        lines.append(line)
        keep.append(data)
    if not any(keep):
        raise ValueError("it has no rows of data")
    return np.array(lines), np.array(keep), width
