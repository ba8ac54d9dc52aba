"""R's .rds and .rda files: a matrix, a data frame or an igraph graph, perhaps inside a list."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lbmx.data.named import NamedMatrix
from lbmx.io import limits
from lbmx.io.options import Options, choose, listing
from lbmx.io.source import parsing, read_bytes, require
from lbmx.io.tables import cells
from lbmx.io.tables.table import Table, from_frame
from lbmx.io.tables.wide import as_classes

_KIND = "a file of R's"


@dataclass(frozen=True)
class _Classed:
    """An object that is converted only if it is the one to be read."""

    kind: str
    content: Any
    attributes: Mapping[str, Any]


def read_r(path: Path, options: Options) -> NamedMatrix | Table:
    require("rdata", "R's files")
    import rdata

    constructors = dict(rdata.conversion.DEFAULT_CLASS_MAP) | {
        kind: lambda content, attributes, kind=kind: _Classed(kind, content, attributes)
        for kind in ("data.frame", "igraph", "simple_triplet_matrix")
    }
    for kind, unit in ("Date", "D"), ("POSIXct", "s"):
        constructors[kind] = lambda x, _, unit=unit: pd.to_datetime(np.asarray(x, float), unit=unit)
    content = read_bytes(path)
    # rdata warns of each class that it leaves as a plain list.
    with warnings.catch_warnings(action="ignore"), parsing(_KIND):
        parsed = rdata.parser.parse_data(content, extension=path.suffix.lower())
        found = rdata.conversion.convert(parsed, constructors, default_encoding=options.encoding)
        objects = dict(_objects(found, ""))
    likely = [name for name, each in objects.items() if _holds_matrix(each)]
    chosen = choose(options.select, likely, list(objects), "object")
    if chosen not in likely:
        raise ValueError(f"--select: {chosen!r} is no matrix of numbers, data frame or graph")
    value, note = objects[chosen], f"R's object {chosen!r}" if chosen else "an R object"
    if isinstance(value, _Classed) and value.kind == "data.frame":
        return replace(_table(value), note=note)
    options.refuse({"layout", "row_names", "categorical", "missing", "decimal"}, "a matrix")
    if isinstance(value, _Classed) and value.kind == "igraph":
        return _graph(value.content, options, note)
    options.refuse({"values"}, "a matrix")
    with parsing("a sound matrix"):
        data, names = _matrix(value)
        rows, columns = (None if x is None else cells.texts(x) for x in names)
    limits.check_shape(data.shape, data.nnz if sparse.issparse(data) else None)
    matrix = NamedMatrix(data, rows, columns, source=note)
    classes: Any = objects.get(options.label or "")
    if options.label is not None and np.shape(classes) == (data.shape[options.transpose],):
        return replace(matrix, classes=as_classes(classes, options))
    return matrix


def _is_sparse(value: Any) -> bool:
    return isinstance(value, SimpleNamespace) and hasattr(value, "Dim")


def _holds_matrix(value: Any) -> bool:
    plain = getattr(value, "ndim", 0) == 2 and value.dtype.kind in "biuf"
    return plain or _is_sparse(value) or isinstance(value, _Classed)


def _objects(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Whatever lists and S4 objects hold, named as `network$counts`."""
    if isinstance(value, SimpleNamespace) and not _is_sparse(value):
        value = vars(value)
    if isinstance(value, list):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _objects(item, f"{name}${key}" if name else str(key))
    else:
        yield name, value


def _table(value: _Classed) -> Table:
    from rdata.conversion import DEFAULT_CLASS_MAP

    names = list(map(str, value.attributes.get("names", ())))
    if len(set(names)) < len(names):
        repeated = pd.Index(names)[pd.Index(names).duplicated()]
        raise ValueError(f"its data frame repeats the column name {listing(repeated, 1)}")
    with parsing("a data frame of plain columns"):
        frame = DEFAULT_CLASS_MAP["data.frame"](value.content, value.attributes)
    if not pd.api.types.is_integer_dtype(frame.index):  # R numbers rows that have no names
        frame = frame.rename_axis("").reset_index(allow_duplicates=True)
    return from_frame(frame)


def _matrix(value: Any) -> tuple[Any, list]:
    """The cells, and the names on each side."""
    if isinstance(value, _Classed):  # slam's, as tm's document-term matrices are
        own = value.content
        shape = int(own["nrow"][0]), int(own["ncol"][0])
        data = sparse.coo_array((_real(own["v"]), (own["i"] - 1, own["j"] - 1)), shape)
        return data, _sides(own.get("dimnames"))
    if _is_sparse(value):
        return _from_matrix_package(value), _sides(value.Dimnames)
    if hasattr(value, "coords"):
        return _real(value.data), [value[k].data if k in value.coords else None for k in value.dims]
    return _real(value), [None, None]


def _real(values: Any) -> np.ndarray:
    """R's NA is a signalling NaN, on which arithmetic would warn."""
    values = np.ma.filled(values.astype(float), np.nan)
    return np.where(np.isnan(values), np.nan, values)


def _sides(dimnames: Any) -> list:
    sides = list(dimnames.values() if isinstance(dimnames, dict) else dimnames or ())
    return sides if len(sides) == 2 else [None, None]


def _from_matrix_package(value: Any) -> Any:
    """The class's name gives its structure and its storage: a dsCMatrix is symmetric, by column."""
    name, shape = str(getattr(value, "class")[0]), tuple(map(int, value.Dim))
    if name[1:3] == "ge":
        return _real(value.x).reshape(shape, order="F")
    if name[1] not in "gst" or name[2] not in "CRT":
        raise ValueError(f"a {name} is not read; save it as a dgCMatrix")
    indices = value.j if name[2] == "R" else value.i
    values = _real(value.x) if hasattr(value, "x") else np.ones(len(indices))
    if name[2] == "T":
        data = sparse.coo_array((values, (value.i, value.j)), shape)
    else:
        form = sparse.csr_array if name[2] == "R" else sparse.csc_array
        data = form((values, indices, value.p), shape)
        data.check_format()
    if name[1] == "s":
        return data + data.T - sparse.diags_array(data.diagonal())
    unit = name[1] == "t" and value.diag[0] == "U"
    return data + sparse.eye_array(shape[0]) if unit else data


def _graph(parts: list, options: Options, note: str) -> NamedMatrix:
    """igraph keeps its size, direction and edges' two ends first, and its attributes ninth."""
    import networkx as nx

    from lbmx.io.formats.networks import from_graph

    def records(attributes: Any, count: int) -> Iterator[dict]:
        columns = {str(key): x for key, x in (attributes or {}).items() if len(x) == count}
        return ({key: x[i] for key, x in columns.items()} for i in range(count))

    with parsing("an igraph graph"):
        n, sources, targets = int(parts[0][0]), *(np.asarray(x, int).tolist() for x in parts[2:4])
        limits.check_shape((n, n), len(sources))
        graph = nx.MultiDiGraph() if parts[1][0] else nx.MultiGraph()
        graph.add_nodes_from(enumerate(records(parts[8][2], n), 1))
        edges = zip(sources, targets, records(parts[8][3], len(sources)), strict=True)
        graph.add_edges_from((i + 1, j + 1, own) for i, j, own in edges)
    return from_graph(graph, options, note)
