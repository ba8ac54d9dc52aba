"""`lbmx.read`: a matrix and its names from any of the usual files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from lbmx import atomic
from lbmx.data.named import NamedMatrix
from lbmx.io import arrange
from lbmx.io.formats.market import find_matrix
from lbmx.io.options import Options, locate
from lbmx.io.source import is_gzip, names_beside, opening
from lbmx.io.tables.pairs import KINDS, find_layout, read_pairs, without_counter
from lbmx.io.tables.table import Table
from lbmx.io.tables.wide import read_wide

__all__ = ["read"]


@dataclass(frozen=True)
class _Format:
    reader: str  # module.function, imported on use
    takes: set[str]  # its options, beyond those of every format
    gzip: bool = False


_TABLE = {"layout", "values", "row_names", "categorical", "missing", "decimal"}
_GRID = _TABLE | {"blank", "header", "skip_lines"}
_TEXT = _Format("delimited.read_delimited", _GRID | {"separator", "encoding", "select"}, gzip=True)
_MARKET = _Format("market.read_market", {"encoding", "select"}, gzip=True)
_SVMLIGHT = _Format("documents.read_svmlight", {"encoding"}, gzip=True)
_CLUTO = _Format("documents.read_cluto", {"encoding"}, gzip=True)
_PAJEK = _Format("pajek.read_pajek", {"encoding", "select"}, gzip=True)
_NETWORK = {"values", "layout"}
_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm"), _Format("excel.read_excel", _GRID | {"select"}, gzip=True)),
    **dict.fromkeys((".parquet", ".pq"), _Format("parquet.read_parquet", _TABLE)),
    ".arff": _Format("arff.read_arff", _TABLE | {"encoding"}, gzip=True),
    ".mtx": _MARKET,
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), _SVMLIGHT),
    **dict.fromkeys(
        (".rds", ".rda", ".rdata"), _Format("r.read_r", _TABLE | {"select", "encoding"}, gzip=True)
    ),
    ".npy": _Format("arrays.read_npy", set()),
    ".npz": _Format("arrays.read_npz", {"select"}),
    ".mat": _Format("arrays.read_mat", {"select"}),
    ".h5ad": _Format("h5ad.read_h5ad", {"select"}),
    ".gml": _Format("networks.read_gml", _NETWORK | {"encoding"}, gzip=True),
    ".graphml": _Format("networks.read_graphml", _NETWORK, gzip=True),
    ".adjlist": _Format("networks.read_adjlist", {"encoding"}, gzip=True),
    ".gexf": _Format("networks.read_gexf", _NETWORK, gzip=True),
}
# Text formats that go by many suffixes, or none, and whose first lines leave no doubt.
_OPENINGS = {
    rb"%%?MatrixMarket\s": _MARKET,
    rb"(?i)(?:\s|%.*\n)*+\*(?:vertices[ \t]+\d|network\b)": _PAJEK,
    rb"(?:#.*\n|[-+]?[\d.]+[ \r]*\n)*+"
    rb"[-+\d.,]+(?: +qid:\d+)?"
    rb"(?:[ \t]+(?:0|[1-9]\d*):[-+\d.eE]+)++[ \t]*(?:[#\r\n]|[\d:]*\Z)": _SVMLIGHT,
}
_ADVICE = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "save it as .xlsx or CSV"),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"), "unpack it first"),
    **dict.fromkeys((".dl", ".gdf", ".dot", ".gv", ".gt"), "save it as GraphML or an edge list"),
    **dict.fromkeys((".h5", ".loom"), "convert it to .h5ad or Matrix Market"),
    **dict.fromkeys((".json", ".jsonl", ".pkl", ".pickle", ".sav", ".dta"), "export it as CSV"),
}


def read(
    path: str | Path,
    *,
    transpose: bool = False,
    drop: str | int | Iterable[str | int] = (),
    label: str | int | None = None,
    graph: bool = False,
    directed: bool | None = None,
    layout: str | None = None,
    values: str | int | None = None,
    select: str | None = None,
    header: bool | None = None,
    row_names: str | int | bool | None = None,
    skip_lines: Iterable[int] = (),
    categorical: str | int | Iterable[str | int] = (),
    missing: str | float | Iterable[str | float] = (),
    blank: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> NamedMatrix:
    r"""Read a matrix or a graph, with its names. Sparse files stay sparse.

    The suffix gives the format: .xlsx, .parquet, .arff, .mtx (or a 10x folder), .npy, .npz, .mat,
    .h5ad, .rds, .rda, .gml, .graphml, .gexf or .adjlist. Pajek, svmlight and CLUTO are known by
    their first lines, and any other file is delimited text.

    What is left as None is worked
    out from the file, and where the file is ambiguous the error names the flag that settles it:
    `--row-names` is `row_names` here. A column is given by its name, or its number from 1.

    Parameters
    ----------
    path : str or Path
        The file, or the folder of a 10x data set.
    transpose : bool
        Swap rows and columns, after `drop`.
    drop : column or list of columns
        Columns of the file to leave out.
    label : column
        Known classes of the rows, which go to `classes` and not into the data. Also a MATLAB or
        NumPy variable, an AnnData annotation, a node attribute, or with `transpose` a table's row.
    graph : bool
        The file is an edge list or an adjacency matrix.
    directed : bool
        Whether it is a directed graph. By default an edge list is directed only if some pairs,
        but not all, appear in both directions.
    layout : {"table", "long", "edges"}
        A column per variable; a line per row, column and value; or a line per edge.
    values : column
        The values of a long table, or the column or attribute that weights the edges.
    select : str
        The sheet, variable, R object, layer, type of feature or Pajek relation to read. In an edge
        list, one value of the column `layer`.
    header : bool
        Whether the table's first row names the columns.
    row_names : column or bool
        The column that names the rows; True for the first, False for none.
    skip_lines : list of int
        Lines of a text file or sheet to leave out, counted from 1.
    categorical : column or list of columns
        Columns to keep as categories, whatever they look like.
    missing : str, number or list
        What else marks a missing cell, beside an empty one, NA, N/A, NaN, NULL and "?".
    blank : {"missing", "zero"}
        What a table's empty cells are. By default missing, with a warning if they are many and
        no cell is 0. With "zero", a table ticked with "x" is one of 0 and 1.
    separator, decimal, encoding : str
        Of a text file. The encoding is UTF-8 unless given.

    Returns
    -------
    NamedMatrix
        Its `data` is an array, a CSR array, or a DataFrame if some columns hold categories.

    Raises
    ------
    ValueError
        If the file is damaged, ambiguous or past a size limit.

    Examples
    --------
    >>> import pathlib, tempfile, lbmx
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "plots.csv")
    ...     _ = path.write_text("plot;oak;ash\nnorth;1,5;NA\nsouth;0;2\n")
    ...     matrix = lbmx.read(path)
    >>> matrix.data.tolist(), matrix.row_names.tolist()
    ([[1.5, nan], [0.0, 2.0]], ['north', 'south'])
    """
    if layout not in (None, "table", "long", "edges"):
        raise ValueError(f"--layout is table, long or edges, not {layout!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal is '.' or ',', not {decimal!r}")
    if blank not in (None, "missing", "zero"):
        raise ValueError(f"--blank is missing or zero, not {blank!r}")
    graph = graph or directed is not None
    options = Options(
        transpose=transpose,
        drop=_several(drop),
        label=None if label is None else str(label),
        graph=graph,
        directed=directed,
        layout="edges" if graph and layout == "long" else layout,
        values=None if values is None else str(values),
        select=select,
        header=header,
        row_names=row_names if isinstance(row_names, bool | None) else str(row_names),
        skip_lines=frozenset(skip_lines),
        categorical=_several(categorical),
        missing=_several(missing),
        blank=blank,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
    )
    path = Path(path).expanduser()
    atomic.restore(path if path.is_dir() else path.parent)
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    try:
        return _read(find_matrix(path) if path.is_dir() else path, options)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _several(values: Any) -> tuple[str, ...]:
    return tuple(map(str, [values] if isinstance(values, str | int | float) else values))


def _format(path: Path, suffix: str, options: Options) -> _Format:
    if suffix == ".mat":
        start = opening(path)
        if re.match(rb"[ \t]*\d+(?:[ \t]+\d+){1,2}\s*?\n", start):
            return _CLUTO
        if re.fullmatch(rb"[\s -~]+", start) and not start.startswith(b"MATLAB"):
            raise ValueError(
                "it is text, but not in CLUTO's format; if it is a table, rename it .txt"
            )
    if suffix in _FORMATS or options.separator is not None:
        return _FORMATS.get(suffix, _TEXT)
    start = opening(path) if path.is_file() else b""  # a pipe can be read only once
    return next((form for sign, form in _OPENINGS.items() if re.match(sign, start)), _TEXT)


def _read(path: Path, options: Options) -> NamedMatrix:
    suffix = (path.with_suffix("") if is_gzip(path) else path).suffix.lower()
    if suffix in _ADVICE:
        raise ValueError(f"{suffix} files are not read; {_ADVICE[suffix]}")
    form = _format(path, suffix, options)
    if is_gzip(path) and not form.gzip:
        raise ValueError(f"{suffix} files are not read through gzip; unpack it first")
    options.refuse(_TEXT.takes - form.takes, f"{suffix or 'text'} files")
    module, function = form.reader.split(".")
    found = getattr(import_module(f"lbmx.io.formats.{module}"), function)(path, options)

    if isinstance(found, Table):
        # In any other format, `select` has already chosen the table.
        own = options if form is _TEXT else replace(options, select=None)
        matrix = arrange.checked(_from_table(found, own))
        if found.declared.collection == "UCI bag of words" and matrix.source.startswith(
            KINDS["long"]
        ):
            beside = [path.name.removesuffix(".gz").replace("docword", "vocab")]
            words = names_beside(
                path, beside * ("docword" in path.name), matrix.shape[1], options.encoding
            )
            matrix = matrix if words is None else replace(matrix, column_names=words)
    else:
        matrix = arrange.checked(found)
        network = form.reader.startswith(("networks", "pajek")) or matrix.graph
        matrix = matrix if network else arrange.without_columns(matrix, options)
    if options.transpose:
        matrix = arrange.transposed(matrix)
    if options.graph and not matrix.graph:
        matrix = arrange.as_graph(matrix, options.directed)
    return matrix


def _from_table(table: Table, options: Options) -> NamedMatrix:
    dropped = locate(options.drop, table.names, "--drop")
    table = replace(table, frame=table.frame.drop(columns=dropped, errors="ignore"))
    if table.frame.empty:
        raise ValueError("--drop leaves no column" if dropped else "it has no rows of data")
    if not options.skip_lines:
        table.declared.check_lines(len(table.frame))
    pairs = without_counter(table)
    layout = options.layout or find_layout(pairs, options)
    if layout != "table":
        return read_pairs(pairs, layout, options)
    options.refuse({"select"}, "text files, other than an edge list with layers")
    return read_wide(table, options)
