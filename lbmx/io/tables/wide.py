"""A table with a column per variable: tell names, classes, numbers and categories apart."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lbmx.data.named import NamedMatrix
from lbmx.io import limits
from lbmx.io.options import Options, joined, listing
from lbmx.io.tables import cells, roles
from lbmx.io.tables.categories import find_categories
from lbmx.io.tables.cells import Kind
from lbmx.io.tables.subheaders import check_one_header
from lbmx.io.tables.table import Table


def read_wide(table: Table, options: Options) -> NamedMatrix:
    limits.check_shape(table.frame.shape)
    options.refuse({"select", "repeats"}, "a plain table")
    check_one_header(table, options)
    forced = set(options.columns("categorical", table.names))
    told = {j for j in table.frame if table.names[j] in options.variables}
    told |= forced | set(options.columns("values", table.names))
    label = None if options.transpose else options.column("label", table.names)
    others = [j for j in table.frame if j != label and j not in told]
    named = roles.names_column(table, others, options)
    table.check_kept(label, named)
    columns = [j for j in table.frame if j not in (label, named)]
    if not columns:
        raise ValueError("it has no column of values, but only names, or one field on each line")

    classes = None if label is None else cells.as_classes(table.frame[label], options)
    if options.label is not None and options.transpose:
        table, classes = _take_class_row(table, named, columns, options)
    kinds, values = cells.parse(table.frame[columns], options, table.comma_likely)
    zeros = _settle_blanks(table, columns, kinds, values, options)
    categories = find_categories(table, columns, kinds, values, forced, options)
    worded = [columns[k] for k in categories]
    if not options.explains:
        roles.check_variables(table, columns, values, worded, told, named is not None, options)

    row_names = None if named is None else cells.texts(table.frame[named])
    column_names = np.array([table.names[j] or str(j + 1) for j in columns], dtype=object)
    data = np.ascontiguousarray(values)
    if categories:
        by_column = {k: categories.get(k, column) for k, column in enumerate(values.T)}
        data = pd.DataFrame(by_column, row_names, copy=False).set_axis(column_names, axis=1)
    empty = column_names[~kinds.any(axis=0)]
    note = joined(
        "a table",
        table.note,
        "no row names" if named is None else f"row names in {table.column(named)}",
        zeros and "empty cells as zeros",
        categories and f"categories in {listing(column_names[list(categories)], 3)}",
        len(empty) and f"no value in {listing(empty, 3)}",
    )
    headings = column_names if table.has_header else None
    return NamedMatrix(data, row_names, headings, classes, source=note)


def _settle_blanks(
    table: Table, columns: list[int], kinds: np.ndarray, values: np.ndarray, options: Options
) -> bool:
    """Make empty cells zeros, in place, if told to or if the others are ticks. Says if it did."""
    gaps, frame = kinds == Kind.MISSING, table.frame[columns]
    if options.blank == "missing" or not gaps.any():
        return False
    empty, ticks = np.zeros_like(gaps), np.zeros_like(gaps)
    ready = cells.are_numeric(frame)
    empty[:, ready] = frame.iloc[:, ready].isna()
    texts = frame.iloc[:, ~ready].to_numpy(object)
    texts, worded = cells.texts(texts.ravel()).reshape(texts.shape), kinds[:, ~ready] == Kind.TEXT
    # An empty cell among categories stays missing.
    plain = (~worded | np.isin(texts, ["x", "X", "\N{CHECK MARK}"])).all(0)
    empty[:, ~ready], ticks[:, ~ready] = (texts == "") & plain, worded & plain
    known = values[~np.isnan(values)]
    if options.blank is None and not (known.size and (known == 1).all()):
        counts = known.size and (known > 0).all() and not (known % 1).any()
        if counts and table.unit == "line" and empty[:, ~gaps.all(0)].mean() >= 0.2:
            raise ValueError(
                f"{empty.mean():.0%} of the cells are empty and none is 0; say what they are with "
                "--blank zero or --blank missing"
            )
        ticked = ticks.any(0) & (ticks | gaps).all(0)
        empty, ticks = empty & ticked, ticks & ticked
    kinds[empty | ticks], values[empty], values[ticks] = Kind.NUMBER, 0, 1
    return bool(empty.any())


def _take_class_row(
    table: Table, named: int | None, columns: list[int], options: Options
) -> tuple[Table, np.ndarray]:
    """The classes of a table that is to be transposed are one of its rows."""
    lines = table.frame.index
    found = [] if named is None else lines[cells.texts(table.frame[named]) == options.label]
    if len(found) != 1:
        raise ValueError(
            f"with --transpose, --label names a row of the file, and {len(found)} rows are "
            f"called {options.label!r}"
        )
    classes = cells.as_classes(table.frame.loc[found[0], columns], options)
    return replace(table, frame=table.frame.drop(index=found)), classes
