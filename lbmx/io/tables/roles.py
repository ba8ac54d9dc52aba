"""Which of a table's columns are no variables: names, keys, classes, a program's bookkeeping."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from lbmx.io.options import Options, joined, listing
from lbmx.io.tables import cells, vocabulary
from lbmx.io.tables.categories import has_units
from lbmx.io.tables.cells import Kind
from lbmx.io.tables.header import SAMPLE_COLUMNS
from lbmx.io.tables.layout import is_clock, is_worded
from lbmx.io.tables.table import Table

_PLACE = "chr chrom chromosome start end strand length"
# The program, the columns by which it is known, and those that hold no data.
_EXPORTS = (
    *(("genomic positions", f"{name} start end", _PLACE) for name in _PLACE.split()[:3]),
    ("mothur", "label group num_otus", "label num_otus"),
    ("PLINK", "fid iid pat mat", "fid pat mat sex phenotype"),
    (
        "Qualtrics",
        "response_id",
        "start_date end_date status ipaddress progress duration_in_seconds finished recorded_date "
        "recipient_last_name recipient_first_name recipient_email external_reference "
        "location_latitude location_longitude distribution_channel user_language",
    ),
)


def without_bookkeeping(table: Table, options: Options) -> Table:
    """Leave out what well-known programs add to their data, unless an option names it."""
    words = {vocabulary.word(table.names[j]): j for j in table.frame.columns[:20]}
    for program, marks, others in _EXPORTS:
        if not set(marks.split()) <= set(words):
            continue
        roles = "label", "row_names", "values", "categorical"
        kept = {j for role in roles for j in options.columns(role, table.names)}
        gone = sorted({words[name] for name in others.split() if name in words} - kept)
        # Qualtrics has two more rows of header: the questions, and their keys.
        top = table.frame[words[marks.split()[0]]].iloc[:2].map(cells.text)
        lines = top.index[: 2 * top.str.startswith('{"ImportId"').any()]
        note = gone and f"{listing([table.names[j] for j in gone], 5)} left out ({program})"
        frame = table.frame.drop(index=lines, columns=gone)
        return replace(table, frame=frame, note=joined(table.note, note))
    return table


def names_column(table: Table, columns: list[int], options: Options) -> int | None:
    if (named := options.column("row_names", table.names)) is not None:
        return named
    if options.row_names is False or not columns:
        return None
    # Names lie near an edge of the table.
    near = columns[1:SAMPLE_COLUMNS] + columns[SAMPLE_COLUMNS:][-SAMPLE_COLUMNS:]
    found = [j for j in near if _identifies(table, j, leading=False)]
    if options.row_names is True or _identifies(table, columns[0], leading=True):
        found.insert(0, columns[0])
    # pandas leaves a field empty above each level of its index.
    blank = [j for j in columns[1:3] if not any(table.names[: j + 1])]
    levels = [j for j in blank if table.has_header and all(table.names[j + 1 :])]
    for j in [*found[1:], *levels]:
        if found and j in columns[:3]:
            raise ValueError(
                f"{table.column(found[0])} and {table.column(j)} both look like names or ids; "
                f"leave one out with --drop {table.handle(found[0])} or --drop {table.handle(j)}"
            )
    return found[0] if found else None


def _identifies(table: Table, j: int, leading: bool) -> bool:
    """Whether the column names the rows: mostly distinct text, a counter, or an id by its name."""
    column, name = table.frame[j], table.names[j]
    if leading and table.has_header and not name:
        return True
    called = vocabulary.names_things(name)
    if not (leading or called) and pd.api.types.is_numeric_dtype(column.dtype):
        return False
    names = cells.texts(column.iloc[:1000])
    kinds, distinct = [cells.kind(x) for x in names[:50]], len(set(names)) / len(names)
    if column.dtype == "category" and not called and (distinct < 1 or len(names) <= 5):
        return False  # Declared levels are no names.
    keyed = leading and (vocabulary.names_key(name) or vocabulary.word(name) in vocabulary.PLACES)
    if is_worded(column) or ((called or keyed) and Kind.TEXT in kinds and distinct > 0.5):
        if leading and called and distinct <= 0.5:
            raise ValueError(
                f"the names in {table.column(j)} keep repeating; use --layout long for a line per "
                f"row, column and value, or else --row-names {table.handle(j)}"
            )
        if leading:
            return distinct > 0.5
        return distinct > 0.9 and (called or len(names) > 5) and not has_units(names)
    if not all(map(str.isdecimal, names)):
        return False
    if called:
        return distinct > 0.9 or (leading and vocabulary.word(name).endswith("id"))
    counter = len(names) >= 5 and set(names.astype(float) - range(len(names))) in ({0}, {1})
    return (keyed and distinct == 1) or (leading and counter)


def check_variables(
    table: Table,
    columns: list[int],
    values: np.ndarray,
    worded: list[int],
    told: set[int],
    named: bool,
    options: Options,
) -> None:
    """Ask about a column that may be no variable. Known classes would flatter any clustering."""
    sample, ends = values[:1000], {columns[0], columns[-1], *worded}
    small = len(sample) >= 5 and np.mean(np.abs(sample[:, :SAMPLE_COLUMNS]) < 1e6) >= 0.5
    for k, j in enumerate(columns):
        name, own = table.names[j], sample[:, k]
        if j in told:
            continue
        labels = j in ends and options.label is None and vocabulary.word(name) in vocabulary.LABELS
        if labels or worded == [j]:
            handle, keep = table.handle(j), "--categorical" if j in worded else "--values"
            raise ValueError(
                f"{table.column(j)} holds categories or classes; score against it with --label "
                f"{handle}, leave it out with --drop {handle}, or fit it with {keep} {handle}"
            )
        if j in worded or (k == 0 and options.row_names is False):
            continue
        leads = k < 3 and vocabulary.word(name) in vocabulary.PLACES | vocabulary.ENTITIES
        # The counts of the word "year" are mostly zeros, which keys are not.
        counts = np.mean(own == 0) > 0.5 and "_" not in vocabulary.word(name)
        keys = (leads or vocabulary.names_key(name)) and not (counts or (own % 1 > 0).any())
        times = small and not 3 <= k < len(columns) - 2 and is_clock(table.frame[j])
        if keys or times or (k == 0 and not named and _unlike(table, j, sample)):
            handle = table.handle(j)
            naming = f"name the rows by it with --row-names {handle}, " * (not named)
            raise ValueError(
                f"{table.column(j)} could be ids or times; {naming}leave it out with --drop "
                f"{handle}, or fit it with --values {handle}"
            )


def _unlike(table: Table, j: int, values: np.ndarray) -> bool:
    """Whether a first column of numbers tells the rows apart, and is unlike the others."""
    first, others, n = values[:, 0], values[:, 1:SAMPLE_COLUMNS], len(values)
    if n < 4 or not np.isfinite(first).all() or not np.isfinite(others).any():
        return False
    known, steps = np.abs(others[np.isfinite(others)]), np.diff(first)
    padded = any(re.fullmatch(r"0\d\d+", x) for x in cells.texts(table.frame[j].iloc[:n]))
    ordered = len(set(first)) >= 8 and ((steps >= 0).all() or (steps <= 0).all())
    even = n >= 5 and np.allclose(np.diff(np.sort(first), 2), 0, atol=1e-9 * np.ptp(first))
    far = np.median(first) > 20 * np.quantile(known, 0.9) or first.min() > 2 * known.max()
    rare = np.median([len(set(x)) for x in others.T]) < n / 2 or np.mean(known % 1 > 0) > 0.5
    whole, distinct = not (first % 1).any(), len(set(first)) == n
    keys = whole and (ordered or (distinct and (far or (rare and n >= 10))))
    return bool(padded or keys or (distinct and even))
