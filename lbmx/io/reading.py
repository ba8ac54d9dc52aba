"""`lbmx.read`: a matrix and its names from any of the usual files."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from lbmx import atomic
from lbmx.data.named import NamedMatrix
from lbmx.io import arrange, foreign
from lbmx.io.entries import TWO_MODES
from lbmx.io.formats.market import find_matrix
from lbmx.io.options import Options, name_arguments
from lbmx.io.source import is_gzip, names_beside, opening
from lbmx.io.tables.layout import find_layout, without_counter
from lbmx.io.tables.pairs import read_pairs
from lbmx.io.tables.periods import find_periods
from lbmx.io.tables.roles import without_bookkeeping
from lbmx.io.tables.table import Table
from lbmx.io.tables.wide import read_wide
from lbmx.io.totals import without_shared_totals, without_totals

__all__ = ["read"]


@dataclass(frozen=True)
class _Format:
    reader: str  # module.function, imported on use
    takes: set[str]  # its options, beyond those of every format
    gzip: bool = False


_TABLE = {"values", "row_names", "categorical", "missing", "decimal", "blank", "skip_lines"}
_GRID = _TABLE | {"header"}
_TEXT = _Format("delimited.read_delimited", _GRID | {"separator", "encoding", "select"}, gzip=True)
_MARKET = _Format("market.read_market", {"encoding", "select"}, gzip=True)
_SVMLIGHT = _Format("documents.read_svmlight", {"encoding"}, gzip=True)
_CLUTO = _Format("documents.read_cluto", {"encoding"}, gzip=True)
_PAJEK = _Format("pajek.read_pajek", {"encoding", "select"}, gzip=True)
_R = _Format("r.read_r", _TABLE | {"select", "encoding"}, gzip=True)
_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm"), _Format("excel.read_excel", _GRID | {"select"}, gzip=True)),
    **dict.fromkeys((".parquet", ".pq"), _Format("parquet.read_parquet", _TABLE)),
    ".arff": _Format("arff.read_arff", _TABLE | {"encoding"}, gzip=True),
    ".mtx": _MARKET,
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), _SVMLIGHT),
    **dict.fromkeys((".rds", ".rda", ".rdata"), _R),
    ".npy": _Format("arrays.read_npy", set()),
    ".npz": _Format("arrays.read_npz", {"select"}),
    ".mat": _Format("arrays.read_mat", {"select"}),
    ".h5ad": _Format("h5ad.read_h5ad", {"select"}),
    ".gml": _Format("networks.read_gml", {"values", "encoding"}, gzip=True),
    ".graphml": _Format("networks.read_graphml", {"values"}, gzip=True),
    ".adjlist": _Format("networks.read_adjlist", {"encoding"}, gzip=True),
    ".gexf": _Format("networks.read_gexf", {"values"}, gzip=True),
}
# Text formats that go by many suffixes, or none, and whose first lines leave no doubt.
_OPENINGS = {
    rb"%%?MatrixMarket\s": _MARKET,
    rb"(?i)(?:\s|%.*\n)*+\*(?:vertices[ \t]+\d|network\b)": _PAJEK,
    rb"(?:#.*\n|[-+]?[\d.]+[ \r]*\n)*+"
    rb"[-+\d.,]+(?: +qid:\d+)?"
    rb"(?:[ \t]+(?:0|[1-9]\d*):[-+\d.eE]+)++[ \t]*(?:[#\r\n]|[\d:]*\Z)": _SVMLIGHT,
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
    values: str | int | Iterable[str | int] | None = None,
    unstored: str | None = None,
    repeats: str | None = None,
    select: str | None = None,
    header: bool | None = None,
    row_names: str | int | bool | None = None,
    skip_lines: Iterable[int] = (),
    categorical: str | int | Iterable[str | int] = (),
    missing: str | float | Iterable[str | float] = (),
    blank: str | None = None,
    totals: str | None = None,
    spellings: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> NamedMatrix:
    r"""Read a matrix or a graph, with its names. Sparse files stay sparse.

    The suffix gives the format: .xlsx, .parquet, .arff, .mtx (or a 10x folder), .npy, .npz, .mat,
    .h5ad, .rds, .rda, .gml, .graphml, .gexf or .adjlist. Pajek, svmlight and CLUTO are known by
    their first lines, and any other file is delimited text.

    What is left as None is worked out from the file. Where the file could mean two things, the
    error names the argument that settles it. A column is given by its name, or its number from 1.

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
        Whether it is a directed graph. An edge list in which no pair appears in both directions
        needs it, unless its header or its order tells.
    layout : {"table", "long", "edges"}
        A column per variable; a line per row, column and value; or a line per edge.
    values : column or list of columns
        The values of a long table, or the column or attribute that weights the edges. In a plain
        table, columns that are data though they look like ids, times or classes.
    unstored : {"zero", "missing"}
        What the cells are that a sparse file does not list. Under a header such as `rating` they
        are missing, and under one such as `count` zeros.
    repeats : {"sum", "mean", "last"}
        What the values of a pair that is listed twice come to. Counts are added by default.
    select : str
        The sheet, variable, R object, layer, type of feature or Pajek relation to read. In an edge
        list, one value of the column `layer`.
    header : bool
        Whether the table's first row names the columns.
    row_names : column or bool
        The column that names the rows; True for the first, False for none.
    skip_lines : list of int
        Lines of a text file, or rows of another table, to leave out, counted from 1.
    categorical : column or list of columns
        Columns to keep as categories, whatever they look like.
    missing : str, number or list
        What else marks a missing cell, beside an empty one, NA, N/A, NaN, NULL and "?".
    blank : {"missing", "zero"}
        What a table's empty cells are. By default missing, or zeros among ticks such as "x". It
        must be given if they are many and no cell is 0.
    totals : {"drop", "keep"}
        What becomes of a row or column that could be totals. One that is called so and adds up is
        left out by default.
    spellings : {"merge", "keep"}
        What becomes of ids, levels or classes that differ only as "Oak" and "oak." do.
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
    arguments = dict(locals())
    return read_with(Path(arguments.pop("path")), Options(**arguments))


def read_with(path: Path, options: Options) -> NamedMatrix:
    with located(path) as file:
        found, options = _parse(file, options)
        if isinstance(found, Table):
            matrix = arrange.checked(_from_table(found, options))
            if found.declared.collection == "UCI bag of words" and "docword" in file.name:
                beside = [file.name.removesuffix(".gz").replace("docword", "vocab")]
                words = names_beside(file, beside, matrix.shape[1], options.encoding)
                matrix = matrix if words is None else replace(matrix, column_names=words)
        else:
            matrix = arrange.checked(found)
            if not (matrix.graph or matrix.source.endswith(TWO_MODES)):
                options.refuse({"layout"} if options.layout != "table" else (), "a matrix")
                matrix = arrange.without_columns(matrix, options)
                matrix = without_totals(matrix, options) if options.totals else matrix
        return arrange.as_told(matrix, options)


def read_periods(path: Path, options: Options) -> tuple[list[NamedMatrix], Any]:
    """A matrix or a graph for each period that has a pair, and the times at which those begin."""
    with located(path) as file:
        found, options = _parse(file, options)
        if not isinstance(found, Table) or options.layout == "table":
            raise ValueError("--time needs an edge list or a long table, with a column of times")
        table, j = _kept(found, options), options.column("time", found.names) or 0
        table.check_kept(j)
        times, periods = find_periods(table, j, options.period)
        pairs = without_counter(replace(table, frame=table.frame.drop(columns=j)))
        layout = options.layout or ("edges" if options.graph else find_layout(pairs, options))
        if layout == "table":
            raise ValueError(
                "--time needs pairs; use --graph for an edge list, or else --layout long"
            )
        steps = read_pairs(pairs, layout, options, periods)
        steps = without_shared_totals(steps, options) if layout == "long" else steps
        return [arrange.as_told(arrange.checked(x), options) for x in steps], times


@contextmanager
def located(path: Path) -> Iterator[Path]:
    """Yield the file that a path means. An error in reading it then begins with the path."""
    path = path.expanduser()
    atomic.restore(path if path.is_dir() else path.parent)
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    try:
        yield find_matrix(path) if path.is_dir() else path
    except ValueError as error:
        raise ValueError(f"{path}: {name_arguments(str(error))}") from error


def _format(path: Path, suffix: str, options: Options) -> _Format:
    start = opening(path) if path.is_file() else b""  # a pipe can be read only once
    if suffix == ".mat" and re.match(rb"[ \t]*\d+(?:[ \t]+\d+){1,2}\s*?\n", start):
        return _CLUTO
    if suffix == ".mat" and re.fullmatch(rb"(?!MATLAB)[\s -~]+", start):
        raise ValueError("it is text, but not in CLUTO's format; if it is a table, rename it .txt")
    if suffix in _FORMATS or options.separator is not None:
        return _FORMATS.get(suffix, _TEXT)
    foreign.refuse(suffix, start)
    return next((form for sign, form in _OPENINGS.items() if re.match(sign, start)), _TEXT)


def _parse(path: Path, options: Options) -> tuple[Table | NamedMatrix, Options]:
    """What the file holds, and the options that are still to act on it."""
    graph = options.graph or (options.directed is not None and options.unused is None)
    layout = "edges" if graph and options.layout == "long" else options.layout
    options = replace(options, graph=graph, layout=layout)
    suffix = (path.with_suffix("") if is_gzip(path) else path).suffix.lower()
    form, kind = _format(path, suffix, options), f"{suffix or 'such'} files"
    if is_gzip(path) and not form.gzip:
        raise ValueError(f"{kind} are not read through gzip; unpack it first")
    options.refuse(_TEXT.takes - form.takes, kind)
    module, function = form.reader.split(".")
    found = getattr(import_module(f"lbmx.io.formats.{module}"), function)(path, options)
    # In any other format, `select` has already chosen the table.
    return found, options if form is _TEXT else replace(options, select=None)


def _kept(table: Table, options: Options) -> Table:
    dropped, skipped = options.columns("drop", table.names), list(options.skip_lines)
    table = replace(table, frame=table.frame.drop(index=skipped, columns=dropped, errors="ignore"))
    if table.frame.empty:
        raise ValueError("--drop leaves no column" if dropped else "it has no rows of data")
    if not skipped:
        table.declared.check_lines(len(table.frame))
    return table


def _from_table(table: Table, options: Options) -> NamedMatrix:
    pairs = without_counter(table := _kept(table, options))
    layout = options.layout or find_layout(without_bookkeeping(pairs, options), options)
    if layout == "edges":
        return read_pairs(pairs, layout, options)[0]
    if layout == "long":
        return without_totals(read_pairs(pairs, layout, options)[0], options)
    return without_totals(read_wide(without_bookkeeping(table, options), options), options)
