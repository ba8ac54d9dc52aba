"""What is done to a matrix once it is read: check it, and arrange it as the options say."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from lbmx.data.named import NamedMatrix
from lbmx.io.options import Options, joined, listing
from lbmx.io.source import parsing
from lbmx.io.tables.cells import as_classes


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


def taken(matrix: NamedMatrix, kept: np.ndarray, axis: int, options: Options) -> NamedMatrix:
    """Some of the rows (axis 0) or columns, with their names and classes."""
    data = matrix.data.tocsr() if sparse.issparse(matrix.data) else matrix.data
    cells = data.iloc if isinstance(data, pd.DataFrame) else data
    side, classes = ("row_names", "column_names")[axis], matrix.classes
    # Lines that had no names keep their positions as names.
    names = kept.astype(str) if (own := getattr(matrix, side)) is None else own[kept]
    if classes is not None and axis == options.transpose:
        classes = classes[kept]
    changes: dict = {"data": cells[:, kept] if axis else cells[kept], side: names.astype(object)}
    return replace(matrix, classes=classes, **changes)


def without_columns(matrix: NamedMatrix, options: Options) -> NamedMatrix:
    """Drop columns, and take the classes from one if the format had no place for them."""
    names = [""] * matrix.shape[1] if matrix.column_names is None else list(matrix.column_names)
    gone = options.columns("drop", names)
    if matrix.classes is None and (label := options.column("label", names)) is not None:
        options.refuse({"transpose"}, "a matrix whose --label is one of its columns")
        gone.append(label)
        column = matrix.data[:, [label]]
        column = column.toarray() if sparse.issparse(column) else column
        matrix = replace(matrix, classes=as_classes(column[:, 0], options))
    if len(set(gone)) == len(names):
        raise ValueError("--drop leaves no column")
    return taken(matrix, np.delete(range(len(names)), gone), 1, options) if gone else matrix


def as_told(matrix: NamedMatrix, options: Options) -> NamedMatrix:
    """The options that act last, on a matrix from any format."""
    if options.transpose:
        matrix = _transposed(matrix)
    if options.graph and not matrix.graph:
        matrix = _as_graph(matrix, options.directed)
    return replace(matrix, unstored=options.unstored or matrix.unstored)


def _transposed(matrix: NamedMatrix) -> NamedMatrix:
    if isinstance(matrix.data, pd.DataFrame):
        raise ValueError("a table with columns of categories cannot be transposed; --drop them")
    data = matrix.data.T.tocsr() if sparse.issparse(matrix.data) else matrix.data.T.copy()
    names: dict = {"row_names": matrix.column_names, "column_names": matrix.row_names}
    return replace(matrix, data=data, source=f"{matrix.source}, transposed", **names)


def one_kind(matrix: NamedMatrix, kinds: np.ndarray, axis: int, options: Options) -> NamedMatrix:
    """Of single cells' genes, antibodies and peaks, keep what `select` names, or the genes."""
    present = list(pd.unique(kinds))
    likely = ["Gene Expression"] if "Gene Expression" in present else present
    if (chosen := options.choose(likely, [*present, "all"], "type")) == "all" or len(present) == 1:
        return matrix
    note = joined(matrix.source, f"{listing([x for x in present if x != chosen])} left out")
    return taken(replace(matrix, source=note), np.flatnonzero(kinds == chosen), axis, options)


def _as_graph(matrix: NamedMatrix, directed: bool | None) -> NamedMatrix:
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
    elif rows is not None and columns is not None and not all(map(str.isdecimal, columns)):
        moved = (rows != columns) & pd.Series(columns).isin(rows).to_numpy()
        if moved.any():
            raise ValueError(
                f"--graph needs the same nodes on both sides, but column {columns[moved][0]!r} "
                f"stands where row {rows[moved][0]!r} does, and the names are not all shared"
            )
    names = columns if rows is None else rows
    return replace(
        matrix, data=data, row_names=names, column_names=names, directed=directed, graph=True
    )
