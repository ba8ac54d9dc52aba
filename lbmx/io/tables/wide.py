"""A table with a column per variable: tell names, classes, numbers and categories apart."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from lbmx.data.named import NamedMatrix
from lbmx.io import limits
from lbmx.io.options import Options, listing, locate, locate_one
from lbmx.io.tables import ambiguous, cells, vocabulary
from lbmx.io.tables.blanks import settle_blanks
from lbmx.io.tables.categories import find_categories, has_units
from lbmx.io.tables.cells import Kind
from lbmx.io.tables.header import SAMPLE_COLUMNS
from lbmx.io.tables.subheaders import check_one_header
from lbmx.io.tables.table import Table


def read_wide(table: Table, options: Options) -> NamedMatrix:
    limits.check_shape(table.frame.shape)
    options.refuse({"values"}, "a plain table; add --graph or --layout long")
    check_one_header(table, options)
    forced = set(locate(options.categorical, table.names, "--categorical"))
    label = None
    if options.label is not None and not options.transpose:
        label = locate_one(options.label, table.names, "--label")
    candidates = [j for j in table.frame if j != label and j not in forced]
    _check_positions(table, candidates)
    named = _names_column(table, candidates, options)
    for j in {label, named} - {None, *table.frame}:
        raise ValueError(f"{table.column(j or 0)} is both dropped and used")
    columns = [j for j in table.frame if j not in (label, named)]
    if not columns:
        raise ValueError("it has no column of values; is it a table, and is --separator right?")

    classes = None if label is None else as_classes(table.frame[label], options)
    if options.label is not None and options.transpose:
        table, classes = _take_class_row(table, named, columns, options)
    kinds, values = cells.parse(
        table.frame[columns], options.decimal, options.missing, table.comma_likely
    )
    settle_blanks(table.frame[columns], kinds, values, options.blank)
    categories = find_categories(table, columns, kinds, values, forced, options)
    _check_roles(table, columns, [columns[k] for k in categories], forced, options)

    row_names = None if named is None else cells.texts(table.frame[named])
    column_names = np.array([table.names[j] or str(j + 1) for j in columns], dtype=object)
    _warn_of_totals(table, values, row_names, columns)
    if options.row_names is None and 0 not in categories:
        ambiguous.warn_of_keys(table, values, columns, named is not None)
    ambiguous.warn_of_stamps(table, values, columns)
    if len(empty := np.flatnonzero(~kinds.any(axis=0))) and kinds.any():
        j = columns[empty[0]]
        warnings.warn(
            f"{len(empty)} column(s) hold no value, the first being {table.column(j)}; they are "
            f"kept as missing cells, unless left out with --drop {table.handle(j)}",
            stacklevel=2,
        )
    data = np.ascontiguousarray(values)
    if categories:
        by_column = {k: categories.get(k, column) for k, column in enumerate(values.T)}
        data = pd.DataFrame(by_column, row_names, copy=False).set_axis(column_names, axis=1)
    names = "no row names" if named is None else f"row names in {table.column(named)}"
    return NamedMatrix(
        data,
        row_names,
        column_names if table.has_header else None,
        classes,
        source=", ".join(filter(None, ("a table", table.note, names))),
    )


def as_classes(values: object, options: Options) -> np.ndarray:
    """Classes as text, with "" for an unknown one."""
    names = cells.texts(values)
    cells.warn_of_spellings(pd.unique(names))
    unknown = [name for name in set(names) if cells.kind(name, options.missing) == Kind.MISSING]
    return np.where(pd.Series(names).isin(unknown), "", names)


def _check_positions(table: Table, candidates: list[int]) -> None:
    """A gene's place on its chromosome is no count."""
    found = {j: table.names[j].casefold() for j in candidates[:12]}
    found = {j: name for j, name in found.items() if name in vocabulary.POSITIONS}
    if {"start", "end"} < set(found.values()) and any("chr" in name for name in found.values()):
        raise ValueError(
            "it has positions on a genome among its columns; leave them out with --drop "
            + ",".join(table.names[j] for j in found)
        )


def _names_column(table: Table, candidates: list[int], options: Options) -> int | None:
    if isinstance(options.row_names, str):
        return locate_one(options.row_names, table.names, "--row-names")
    if options.row_names is False or not candidates:
        return None
    first = candidates[0]
    if options.row_names or _identifies(table, first, leading=True):
        named = first
    else:
        # Names lie near an edge of the table.
        near = candidates[1:SAMPLE_COLUMNS] + candidates[SAMPLE_COLUMNS:][-SAMPLE_COLUMNS:]
        named = next((j for j in near if _identifies(table, j, leading=False)), -1)
    # `to_csv` puts its own counter before the real names.
    for j in candidates[:3]:
        unnamed = table.has_header and not any(table.names[: j + 1]) and all(table.names[j + 1 :])
        if j > named >= 0 and (unnamed or _identifies(table, j, leading=False)):
            raise ValueError(
                f"{table.column(named)} and {table.column(j)} both look like names or ids; "
                f"leave one out with --drop {table.handle(named)} or --drop {table.handle(j)}, "
                "or name the row names with --row-names"
            )
    return None if named < 0 else named


def _identifies(table: Table, j: int, leading: bool) -> bool:
    """Whether the column names the rows: mostly distinct text, a counter, or an id by its name."""
    column, name = table.frame[j], table.names[j]
    if leading and table.has_header and not name:
        return True
    called = vocabulary.names_things(name)
    if not (leading or called) and pd.api.types.is_numeric_dtype(column.dtype):
        return False
    sample = column.iloc[:1000]
    kinds = np.array([cells.kind(cell) for cell in sample.iloc[:50]])
    if not kinds.any():
        return False
    names = cells.texts(sample)
    distinct = len(set(names)) / len(names)
    if column.dtype == "category" and not called and (distinct < 1 or len(names) <= 5):
        return False  # Declared levels are no names.
    worded = np.sum(kinds == Kind.TEXT)
    if (called and worded and distinct > 0.5) or worded > np.sum(kinds != Kind.MISSING) / 2:
        if leading and called and distinct <= 0.5:
            raise ValueError(
                f"the names in {table.column(j)} keep repeating; use --layout long for a line per "
                f"row, column and value, or else --row-names {table.handle(j)}"
            )
        if leading:
            return distinct > 0.5
        return distinct > 0.9 and (called or len(names) > 5) and not has_units(names)
    if not all(re.fullmatch(r"\d+", name) for name in names):
        return False
    if called:
        return distinct > 0.9 or (leading and vocabulary.word(name).endswith("id"))
    if leading and distinct == 1 and vocabulary.word(name) in vocabulary.KEYS:
        return True
    steps = np.diff(names.astype(float))
    if leading and len(names) >= 5 and np.all(steps == 1):
        return True
    if leading and len(names) >= 20 and np.all(steps > 0):
        raise ValueError(
            f"{table.column(j)} always rises, so it could be ids or data; "
            f"say which with --row-names {table.handle(j)} or --no-row-names"
        )
    return False


def _check_roles(
    table: Table, columns: list[int], categories: list[int], forced: set[int], options: Options
) -> None:
    """Known classes among the data would make any clustering look good."""
    guessed = [j for j in categories if j not in forced]
    for j in guessed:
        called = vocabulary.word(table.names[j]) in vocabulary.LABELS and options.label is None
        if called or len(categories) == 1:
            handle = table.handle(j)
            raise ValueError(
                f"{table.column(j)} holds categories "
                f"({listing(pd.unique(cells.texts(table.frame[j])), 3)}); score against it with "
                f"--label {handle}, leave it out with --drop {handle}, or fit it with "
                f"--categorical {handle}"
            )
    if guessed:
        warnings.warn(
            f"{len(guessed)} column(s) are read as categories: "
            f"{listing([table.names[j] or j + 1 for j in guessed])}; if one holds known classes "
            "or ids, name it with --label or --drop",
            stacklevel=2,
        )
    for j in {columns[0], columns[-1]} - forced:
        if options.label is None and vocabulary.word(table.names[j]) in vocabulary.LABELS:
            warnings.warn(
                f"{table.column(j)} is read as data; if it holds known classes, "
                f"use --label {table.handle(j)}",
                stacklevel=2,
            )


def _take_class_row(
    table: Table, named: int | None, columns: list[int], options: Options
) -> tuple[Table, np.ndarray]:
    """The classes of a table that is to be transposed are one of its rows."""
    found = (
        [] if named is None else table.frame.index[cells.texts(table.frame[named]) == options.label]
    )
    if len(found) != 1:
        raise ValueError(
            f"with --transpose, --label names a row of the file, and {len(found)} rows are "
            f"called {options.label!r}"
        )
    classes = as_classes(table.frame.loc[found[0], columns], options)
    return replace(table, frame=table.frame.drop(index=found)), classes


def _warn_of_totals(
    table: Table, values: np.ndarray, row_names: np.ndarray | None, columns: list[int]
) -> None:
    line, j = table.frame.index[-1], columns[-1]
    last_row = "" if row_names is None else row_names[-1]
    for matrix, name, place, flag in (
        (values, last_row, f"{table.unit} {line}", f"--skip-lines {line}"),
        (values.T, table.names[j], table.column(j), f"--drop {table.handle(j)}"),
    ):
        called = vocabulary.word(name) in ("total", "totals", "grand_total", "sum")
        sums = min(matrix.shape) > 3 and np.nansum(np.abs(matrix[-1])) > len(matrix[-1])
        if called or (sums and np.allclose(np.nansum(matrix[:-1], axis=0), matrix[-1])):
            warnings.warn(
                f"{place} looks like totals but is read as data; leave it out with {flag}",
                stacklevel=2,
            )
