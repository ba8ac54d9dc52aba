"""Cells under a header, as text files, sheets, Parquet and ARFF all give them."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lbmx.io.formats.declared import Declared
from lbmx.io.options import Options, joined, quoted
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
    comma_likely: bool = False  # whether 1.234 may be thousands
    declared: Declared = field(default_factory=Declared)

    def column(self, j: int) -> str:
        return f"column {quoted(self.names[j])}" if self.names[j] else f"column {j + 1}"

    def handle(self, j: int) -> str:
        """What to type after a flag to mean this column."""
        name = self.names[j]
        if re.fullmatch(r"[^'\\\x00-\x1f]{1,50}", name) and self.names.count(name) == 1:
            return quoted(name)
        return f"'#{j + 1}'" if str(j + 1) in self.names else str(j + 1)

    def check_kept(self, *columns: int | None) -> None:
        for j in set(columns) - {None, *self.frame}:
            raise ValueError(f"{self.column(j or 0)} is both dropped and used")

    def cell(self, i: int, j: int) -> str:
        value = quoted(cells.text(self.frame[j].iloc[i]))
        return f"{self.unit} {self.frame.index[i]}, {self.column(j)} holds {value}"


def from_frame(frame: pd.DataFrame) -> Table:
    """For formats that declare their columns. An index of names becomes the first."""
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame if frame.index.nlevels > 1 else frame.rename_axis("")
        frame = frame.reset_index(allow_duplicates=True)
    names = [cells.text(name) for name in frame.columns]
    frame = frame.set_axis(range(len(names)), axis=1).set_axis(range(1, len(frame) + 1))
    return Table(frame, names, unit="row")


def from_grid(frame: pd.DataFrame, start: Start, options: Options) -> Table:
    """For what people lay out by hand: drop the margins, and the notes below the table."""
    names = start.names or []
    names = names + [""] * (frame.shape[1] - len(names))
    frame = frame.reindex(columns=range(len(names)))
    empty, worded = frame.isna().to_numpy(copy=True), ~cells.are_numeric(frame)
    texts = frame.iloc[:, worded].to_numpy(object)
    spaces = [type(cell) is str and not cell.strip() for cell in texts.ravel()]
    empty[:, worded] |= np.array(spaces, bool).reshape(texts.shape)

    blank = empty.all(axis=1)
    filled = np.flatnonzero(~blank)
    if not len(filled):
        raise ValueError("it has a header but no rows of data")
    notes = _notes(frame, empty, filled)
    filled = filled[: len(filled) - notes]
    columns = ~empty[filled].all(axis=0) | np.array([bool(name) for name in names])
    rows = np.zeros(len(frame), dtype=bool)
    rows[filled] = True

    # Where a missing cell is an empty one and no name marks a row, an empty row is an observation.
    gaps = empty[np.ix_(filled, columns)]
    inner = filled[0] + np.flatnonzero(blank[filled[0] : filled[-1]])
    if len(inner) and gaps.any() and not are_names(frame.iloc[filled[:200], np.argmax(columns)]):
        if options.blank is None:
            raise ValueError(
                f"line {frame.index[inner[0]]} could be a gap in the table or a row with no value; "
                f"leave it out with --skip-lines {','.join(map(str, frame.index[inner[:50]]))}, or "
                "keep it with --blank missing"
            )
        rows[inner] = True
    note = joined(start.note, notes and f"{notes} line(s) of notes below left out")
    note = joined(note, not columns.all() and f"{np.sum(~columns)} empty column(s) left out")
    return Table(frame.loc[rows, columns], names, start.names is not None, note)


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
