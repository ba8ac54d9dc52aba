"""Excel workbooks."""

import io
import warnings
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
import pandas as pd

from lbmx.io import limits
from lbmx.io.options import Options
from lbmx.io.source import parsing, read_bytes
from lbmx.io.tables.header import SAMPLE_ROWS, find_start
from lbmx.io.tables.table import Table, from_grid

_KIND = "an Excel workbook"


def read_excel(path: Path, options: Options) -> Table:
    content = read_bytes(path)
    with parsing(_KIND), ZipFile(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        stale = b'fullCalcOnLoad="1"' in archive.open("xl/workbook.xml").read(2**20)
    limits.check_text_size(size)

    # openpyxl warns about styles and extensions, which are not read.
    with warnings.catch_warnings(action="ignore"), closing(_open(content, data_only=True)) as book:
        with parsing(_KIND):
            present = [sheet.title for sheet in book.worksheets]
            likely = [sheet.title for sheet in book.worksheets if _holds_table(sheet)]
        title = options.choose(likely, present, "sheet")
        rows = _rows(book[title])
        if stale or any(None in row for row in rows):
            _check_formulas(content, title, rows, stale)

    width = max(map(len, rows), default=0)
    limits.check_shape((len(rows), width))
    kept = ((line, row) for line, row in enumerate(rows, 1) if line not in options.skip_lines)
    records = [(line, row + [None] * (width - len(row))) for line, row in kept]
    start = find_start(records[:SAMPLE_ROWS], options)
    body = {line: row for line, row in records if line >= start.line}
    frame = pd.DataFrame(list(body.values()), index=list(body), dtype=object)
    return from_grid(frame, start, options)


def _open(content: bytes, data_only: bool) -> Any:
    with parsing(_KIND):
        return openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)


def _rows(sheet: Any, most: int | None = None) -> list[list[Any]]:
    sheet.reset_dimensions()  # Programs declare too few cells, or a whole sheet of empty ones.
    with parsing(_KIND):
        return [list(row) for row in islice(sheet.iter_rows(values_only=True), most)]


def _holds_table(sheet: Any) -> bool:
    filled = [sum(cell is not None for cell in row) for row in _rows(sheet, SAMPLE_ROWS)]
    return sheet.sheet_state == "visible" and sum(count > 1 for count in filled) > 1


def _check_formulas(content: bytes, title: str, rows: list[list[Any]], stale: bool) -> None:
    """Programs that compute no formula save nothing for it, or 0 in a workbook marked `stale`."""
    with closing(_open(content, data_only=False)) as book:
        written = _rows(book[title])
    saved = {
        f"{openpyxl.utils.get_column_letter(j)}{line}": value
        for line, (values, formulas) in enumerate(zip(rows, written, strict=True), 1)
        for j, (value, formula) in enumerate(zip(values, formulas, strict=True), 1)
        if value != formula and not (value is None and '""' in str(formula))
    }
    blind = stale and not any(saved.values())
    for cell in (cell for cell, value in saved.items() if blind or value is None):
        raise ValueError(
            f"cell {cell} is a formula that was never computed; open the workbook in a "
            "spreadsheet, recalculate it and save it again"
        )
