"""What is done to a matrix once it is read: check it, and arrange it as the options say."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from lbmx.data.named import NamedMatrix
from lbmx.io.options import Options, listing, locate, locate_one
from lbmx.io.source import parsing
from lbmx.io.tables.wide import as_classes


def checked(matrix: NamedMatrix) -> NamedMatrix:
    """Real numbers in native byte order, and sparse ones as a sound CSR array."""
    data = matrix.data
    if 0 in data.shape:
        raise ValueError(f"it holds no data: the matrix is {data.shape[0]} x {data.shape[1]}")
    if isinstance(data, pd.DataFrame):
        return matrix
    if data.dtype.kind not in "biuf":
        raise ValueError(f"it holds {data.dtype} values, not real numbers")
    if not sparse.issparse(data):
        return replace(matrix, data=data.astype(data.dtype.newbyteorder("="), copy=False))
    with parsing("a sound sparse matrix"):
        if hasattr(data, "check_format"):
            data.check_format()  # SciPy's kernels trust the indices.
        return replace(matrix, data=sparse.csr_array(data))


def without_columns(matrix: NamedMatrix, options: Options) -> NamedMatrix:
    """Drop columns, and take the classes from one if the format had no place for them."""
    from_column = options.label is not None and matrix.classes is None
    if not options.drop and not from_column:
        return matrix
    names = [""] * matrix.shape[1] if matrix.column_names is None else list(matrix.column_names)
    gone = locate(options.drop, names, "--drop")
    if options.label is not None and from_column:
        options.refuse({"transpose"}, "a matrix whose --label is one of its columns")
        gone.append(locate_one(options.label, names, "--label"))
        column = matrix.data[:, gone[-1:]]
        column = column.toarray() if sparse.issparse(column) else column
        matrix = replace(matrix, classes=as_classes(column[:, 0], options))
    kept = np.delete(np.arange(len(names)), gone)
    if not len(kept):
        raise ValueError("--drop leaves no column")
    # Columns that had no names keep their positions as names.
    kept_names = kept.astype(str) if matrix.column_names is None else matrix.column_names[kept]
    return replace(matrix, data=matrix.data[:, kept], column_names=kept_names.astype(object))


def transposed(matrix: NamedMatrix) -> NamedMatrix:
    if isinstance(matrix.data, pd.DataFrame):
        raise ValueError("a table with columns of categories cannot be transposed; --drop them")
    data = matrix.data.T
    return replace(
        matrix,
        data=data.tocsr() if sparse.issparse(data) else np.ascontiguousarray(data),
        row_names=matrix.column_names,
        column_names=matrix.row_names,
        source=matrix.source + ", transposed",
    )


def _renamed(rows: np.ndarray, columns: np.ndarray) -> bool:
    """Whether the two sides have real names that differ by more than R's or pandas' rewriting."""

    def plain(names: np.ndarray) -> list[str]:
        return [re.sub(r"^[XV](?=\d)|[\W_]", "", name) for name in names]

    counted = any(all(map(str.isdecimal, plain(side))) for side in (rows, columns))
    return plain(rows) != plain(columns) and not counted


def as_graph(matrix: NamedMatrix, directed: bool | None) -> NamedMatrix:
    """An adjacency matrix, with its columns in the order of its rows."""
    (n, d), data, rows, columns = matrix.shape, matrix.data, matrix.row_names, matrix.column_names
    if n != d or isinstance(data, pd.DataFrame):
        raise ValueError(
            f"--graph needs an edge list or a square matrix of numbers, and this is {n:,} x {d:,}; "
            "for an edge list with more columns, use --layout edges"
        )
    if rows is not None and columns is not None and len(set(rows) & set(columns)) == n:
        order = pd.Index(columns).get_indexer(rows)
        data = data if np.all(order == np.arange(n)) else data[:, order]
    elif rows is not None and columns is not None and _renamed(rows, columns):
        moved = (rows != columns) & pd.Series(columns).isin(rows).to_numpy()
        if moved.any():
            raise ValueError(
                f"--graph needs the same nodes on both sides, but column {columns[moved][0]!r} "
                f"stands where row {rows[moved][0]!r} does, and the names are not all shared"
            )
        warnings.warn(
            f"rows and columns have other names, such as {rows[rows != columns][0]!r} and "
            f"{columns[rows != columns][0]!r}, and are taken as the same nodes in order; if they "
            "are different things, omit --graph",
            stacklevel=2,
        )
    names = columns if rows is None else rows
    return replace(
        matrix, data=data, row_names=names, column_names=names, directed=directed, graph=True
    )


def with_order(matrix: NamedMatrix, levels: list[str]) -> NamedMatrix:
    """Make ordinal each column of categories that holds only these levels."""
    if len(set(levels)) < max(len(levels), 2):
        raise ValueError(f"--levels takes two distinct levels or more, not {listing(levels)}")
    frame = matrix.data.copy() if isinstance(matrix.data, pd.DataFrame) else pd.DataFrame()
    found = False
    for j, (name, column) in enumerate(frame.items()):
        own = list(column.cat.categories) if column.dtype == "category" else []
        strays = [level for level in own if level not in levels]
        if own and not strays:
            frame.isetitem(j, column.cat.set_categories(levels, ordered=True))
            found = True
        elif len(strays) < len(own):
            warnings.warn(
                f"column {name!r} is not read as ordinal: --levels lacks {listing(strays, 3)}",
                stacklevel=2,
            )
    if not found:
        raise ValueError(
            "--levels needs --family ordinal or --family categorical, or else columns of "
            "categories that hold only these levels; --categorical makes numbers categories"
        )
    return replace(matrix, data=frame)
