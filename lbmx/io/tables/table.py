"""Cells under a header, as text files, sheets, Parquet and ARFF all give them."""

import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lbmx.io.formats.declared import Declared
from lbmx.io.options import quoted
from lbmx.io.tables import cells
from lbmx.io.tables.header import Start, are_names


@dataclass(frozen=True)
class Table:
    """The frame's columns are labelled by position in the file, from 0, and its rows by line."""

    frame: pd.DataFrame
    names: list[str]  # by position; "" where the file gives none
    has_header: bool = True
    note: str = ""
    unit: str = "line"
    comma_likely: bool = False  # semicolons separate the fields, so 1.234 may be thousands
    declared: Declared = field(default_factory=Declared)

    def column(self, j: int) -> str:
        return f"column {quoted(self.names[j])}" if self.names[j] else f"column {j + 1}"

    def handle(self, j: int) -> str:
        """What to type after a flag to mean this column."""
        name = self.names[j]
        return quoted(name) if 0 < len(name) <= 50 and self.names.count(name) == 1 else str(j + 1)

    def cell(self, i: int, j: int) -> str:
        value = quoted(cells.text(self.frame[j].iloc[i]))
        return f"{self.unit} {self.frame.index[i]}, {self.column(j)} holds {value}"


def from_frame(frame: pd.DataFrame) -> Table:
    """For formats that declare their columns."""
    names = [cells.text(name) for name in frame.columns]
    frame = frame.set_axis(range(len(names)), axis=1).set_axis(range(1, len(frame) + 1))
    return Table(frame, names, unit="row")


def from_grid(
    frame: pd.DataFrame, start: Start, unit: str = "line", comma_likely: bool = False
) -> Table:
    """For what people lay out by hand: drop the margins, and the notes below the table."""
    names = start.names or []
    names = names + [""] * (frame.shape[1] - len(names))
    frame = frame.reindex(columns=range(len(names)))
    empty, worded = frame.isna().to_numpy(copy=True), ~cells.are_numeric(frame)
    texts = frame.iloc[:, worded].to_numpy(object)
    empty[:, worded] = cells.are_empty(texts.ravel()).reshape(texts.shape)

    blank = empty.all(axis=1)
    filled = np.flatnonzero(~blank)
    if not len(filled):
        raise ValueError("it has a header but no rows of data")
    notes = _notes(frame, empty, filled)
    filled = filled[: len(filled) - notes]
    columns = ~empty[filled].all(axis=0) | np.array([bool(name) for name in names])
    if start.names is None and (spacers := np.flatnonzero(~np.trim_zeros(columns))).size:
        warnings.warn(
            f"{len(spacers)} empty column(s) inside the table are left out; to keep one as missing "
            "cells, write NA in it",
            stacklevel=2,
        )
    rows = np.zeros(len(frame), dtype=bool)
    rows[filled] = True

    # Where a missing cell is an empty one and no name marks a row, an empty row is an observation.
    gaps = empty[np.ix_(filled, columns)]
    inner = filled[0] + np.flatnonzero(blank[filled[0] : filled[-1]])
    if len(inner) and gaps.any() and not are_names(frame.iloc[filled[:200], np.argmax(columns)]):
        rows[inner] = True
        warnings.warn(
            f"{len(inner)} empty row(s), the first on {unit} {frame.index[inner[0]]}, are kept as "
            f"rows of missing cells; leave them out with --skip-lines {frame.index[inner[0]]}",
            stacklevel=2,
        )
    note = start.note + (f", {notes} {unit}(s) of notes below left out" if notes else "")
    note += f", {np.sum(~columns)} empty column(s) left out" if not columns.all() else ""
    return Table(frame.loc[rows, columns], names, start.names is not None, note, unit, comma_likely)


def _notes(frame: pd.DataFrame, empty: np.ndarray, filled: np.ndarray) -> int:
    """How many last rows are a lone phrase each, set apart from the table by a blank line."""
    lines = frame.index.to_numpy()
    for count in range(1, min(len(filled), 20)):
        i, above = filled[-count], filled[-count - 1]
        present = np.flatnonzero(~empty[i])
        if len(present) > 1 or " " not in cells.text(frame.iat[i, present[0]]):
            break
        if lines[i] > lines[above] + 1 and np.sum(~empty[above]) > 1:
            return count
    return 0
