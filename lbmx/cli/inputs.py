"""The files that a command reads, and what their content settles about the model."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import lbmx
from lbmx.cli.flags import node_count
from lbmx.data.named import NamedMatrix
from lbmx.io.options import Options, listing
from lbmx.io.reading import read_with
from lbmx.io.tables.pairs import LayeredError

_MOST_LAYERS = 50


def read_layers(file: Path, options: Options, ask: bool = True) -> dict[str | None, NamedMatrix]:
    """The file's matrix, under None; or each layer of an edge list that has several."""
    try:
        return {None: (read_one if ask else read_with)(file, options)}
    except ValueError as error:
        cause = error.__cause__
        if not isinstance(cause, LayeredError) or len(cause.layers) > _MOST_LAYERS:
            raise
    return {name: read_with(file, replace(options, select=name)) for name in cause.layers}


def read_one(file: Path, options: Options) -> NamedMatrix:
    """In Python the estimator says whether a square matrix is a graph. Here a flag must."""
    matrix = read_with(file, options)
    data, rows, columns = matrix.data, matrix.row_names, matrix.column_names
    if matrix.graph or options.layout or data.shape[0] != data.shape[1]:
        return matrix
    if rows is not None and columns is not None and not all(map(str.isdecimal, rows)):
        alike = sorted(rows) == sorted(columns)
    elif sparse.issparse(data):
        alike = not (data != data.T).nnz
    else:
        alike = isinstance(data, np.ndarray) and np.array_equal(data, data.T, equal_nan=True)
    if alike:
        raise ValueError(
            f"{file}: its rows and columns could be the same items; give them the same clusters "
            "with --graph, or their own with --layout table"
        )
    return matrix


def estimator(matrix: NamedMatrix, counts: tuple, file: Path, settings: dict[str, Any]) -> Any:
    """That of a matrix, or of a graph."""
    if not matrix.graph:
        return lbmx.LatentBlockModel(counts, **settings)
    return lbmx.StochasticBlockModel(node_count(counts, file), directed=matrix.directed, **settings)


def features(file: Path | None) -> NamedMatrix | None:
    """The reading flags hold for the data alone, so an error here must not advise them."""
    options = Options(layout="table", totals="keep", explains=True)
    try:
        return None if file is None else read_with(file, options)
    except ValueError as error:
        problem = re.sub(r"[;,][^;,]*--[a-z].*", "", str(error))
        cure = "no flag holds for a table of features, so correct the file"
        raise ValueError(f"{problem}; {cure}") from error


def beside(file: Path, options: Options, **sources: str | None) -> tuple[Options, dict[str, Any]]:
    """The batches and the offset, each a file or a column; and options without such columns."""
    sources = {name: text for name, text in sources.items() if text is not None}
    columns = [str(text) for text in sources.values() if not Path(str(text)).is_file()]
    found, unused = dict[str, Any](), list[str]()
    for name, text in sources.items():
        if text in columns:
            others = [x for x in (options.label, *columns) if x not in (text, None)]
            own = replace(options, label=text, drop=(*options.drop, *others), unused=unused)
            values = read_with(file, own).classes
            if values is None or f"--label {text}" in unused:
                raise ValueError(f"--{name} {text} is neither a file nor a column of {file}")
            found[name] = pd.Series(values, dtype=object).mask(lambda x: x == "").to_numpy()
            if name == "offset":
                found[name] = pd.to_numeric(found[name], errors="coerce")[:, None]
        else:
            table: Any = features(Path(str(text)))
            frame = pd.DataFrame(
                table.data.toarray() if sparse.issparse(table.data) else table.data
            )
            frame.index = frame.index if table.row_names is None else table.row_names
            frame.columns = frame.columns if table.column_names is None else table.column_names
            frame = frame.squeeze(1) if frame.shape[1] == 1 else frame
            found[name] = frame.to_numpy() if table.row_names is None else frame
    unused.clear()
    if columns:  # one of `obs` is not among the cells, so there is nothing to leave out
        rest = read_with(file, replace(options, drop=(*options.drop, *columns), unused=unused))
        for name, text in sources.items():
            if options.transpose and rest.column_names is not None and text in rest.column_names:
                raise ValueError(f"--{name} cannot take a row of {file}; give it a file of its own")
    cells = [column for column in columns if f"--drop {column}" not in unused]
    return replace(options, drop=(*options.drop, *cells)), found


def has_answers_among_measurements(data: Any) -> bool:
    """Columns of yes and no are no Gaussian numbers, though all the others are."""
    if not isinstance(data, np.ndarray):
        return False
    cells = data[:: -(-len(data) // 2000)]
    binary = (cells == 0).any(0) & (cells == 1).any(0)
    binary &= (np.isin(cells, (0, 1)) | np.isnan(cells)).all(0)
    others = cells[:, ~binary]
    return bool(binary.any() and (others % 1 > 0).any() and (others == 0).mean() < 0.5)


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
        elif own and len(strays) <= len(own) / 2:
            raise ValueError(
                f"column {name!r} holds {listing(strays, 3)} among the levels; correct it, add it "
                f"to --levels, or use --missing {strays[0]!r}"
            )
    if not found:
        raise ValueError(
            "--levels needs --family ordinal or --family categorical, or else columns of "
            "categories that hold only these levels; --categorical makes numbers categories"
        )
    return replace(matrix, data=frame)
