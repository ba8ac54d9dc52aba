"""R's .rds and .rda files: a matrix, a data frame or an igraph graph, perhaps inside a list.

rdata parses them. Its conversion is not used, since it loses repeated names and attributes.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import squareform

from lbmx.data.named import NamedMatrix
from lbmx.io import limits
from lbmx.io.entries import with_mirror
from lbmx.io.options import Options, quoted
from lbmx.io.source import parsing, read_bytes, require
from lbmx.io.tables import cells
from lbmx.io.tables.table import Table, from_frame
from lbmx.io.totals import without_totals

_TABLE_OPTIONS = "row_names", "categorical", "missing", "decimal", "blank", "skip_lines"


@dataclass(frozen=True)
class _Object:
    """A vector or a list, with its attributes. An S4 object has only those."""

    value: Any
    about: dict[str, "_Object"]

    def get(self, name: str) -> Any:
        return self.about[name].value if name in self.about else None

    def is_a(self, *kinds: str) -> bool:
        return bool(set(kinds) & set(self.get("class") or ()))

    def items(self) -> Iterator[tuple[str, "_Object"]]:
        names = self.get("names") or [""] * len(self.value or ())
        return zip(names, self.value or (), strict=True)


def read_r(path: Path, options: Options) -> NamedMatrix | Table:
    require("rdata", "R's files")
    import rdata

    content = read_bytes(path)
    # rdata warns of strings with no declared encoding.
    with warnings.catch_warnings(action="ignore"), parsing("a file of R's"):
        parsed = rdata.parser.parse_data(content, extension=path.suffix.lower())
        encoding = options.encoding or parsed.extra.encoding or "utf-8"
        objects = dict(_objects(_convert(parsed.object, encoding), ""))
    likely = [name for name, each in objects.items() if _holds_matrix(each)]
    if (chosen := options.choose(likely, list(objects), "object")) not in likely:
        raise ValueError(f"--select: {chosen!r} is no matrix of numbers, data frame or graph")
    found, note = objects[chosen], f"R's object {chosen!r}" if chosen else "an R object"
    if found.is_a("data.frame"):
        return replace(_table(found, options), note=note)
    options.refuse(_TABLE_OPTIONS, "a matrix")
    if found.is_a("igraph"):
        return _graph(found.value, options, note)
    options.refuse({"values"}, "a matrix")
    with parsing("a sound matrix"):
        data, sides = _matrix(found)
        rows, columns = (None if x.value is None else cells.texts(x.value) for x in sides)
    limits.check_shape(data.shape, data.nnz if sparse.issparse(data) else None)
    matrix = NamedMatrix(data, rows, columns, source=note)
    classes = _vector(objects[options.label]) if options.label in objects else ()
    if len(classes) == data.shape[options.transpose]:
        matrix = replace(matrix, classes=cells.as_classes(classes, options))
    # R's tables have margins as often as spreadsheets do, so they are looked for unasked.
    return matrix if sparse.issparse(data) or options.totals else without_totals(matrix, options)


def _convert(node: Any, encoding: str) -> Any:
    from rdata.conversion import convert_char

    def pairs(node: Any) -> Iterator[tuple[str, Any]]:
        while node is not None and node.info.type.name == "LIST":
            yield node.tag and _convert(node.tag, encoding), _convert(node.value[0], encoding)
            node = node.value[1]

    node = node.referenced_object or node
    match node.info.type.name:
        case "CHAR":
            return convert_char(node, default_encoding=encoding)
        case "SYM":
            return _convert(node.value, encoding)
        case "LIST":
            own = dict(pairs(node))
            return _Object(list(own.values()), {"names": _Object(list(own), {})})
        case "VEC" | "STR":
            value: Any = [_convert(item, encoding) for item in node.value]
        case kind:
            value = node.value if kind in ("LGL", "INT", "REAL") else None
    about = {name: x for name, x in pairs(node.attributes) if isinstance(x, _Object)}
    return _Object(value, about)


def _is_list(found: _Object) -> bool:
    return isinstance(found.value, list) and any(isinstance(x, _Object) for x in found.value[:1])


def _holds_matrix(found: _Object) -> bool:
    plain = isinstance(found.value, np.ndarray) and np.size(found.get("dim")) == 2
    classed = found.is_a("data.frame", "igraph", "simple_triplet_matrix", "dist")
    return plain or classed or "Dim" in found.about


def _objects(found: Any, name: str) -> Iterator[tuple[str, _Object]]:
    """Whatever lists and S4 objects hold, named as `network$counts`."""
    if not isinstance(found, _Object):
        return
    if _holds_matrix(found) or not (found.value is None or _is_list(found)):
        yield name, found
        return
    for i, (key, item) in enumerate(found.items() if found.value else found.about.items(), 1):
        yield from _objects(item, f"{name}${key or i}" if name else str(key or i))


def _vector(found: _Object) -> Any:
    """The values as R shows them, with NaN or None for NA."""
    if not isinstance(found.value, np.ndarray):
        return np.array(found.value or (), object)
    if found.is_a("integer64"):  # bit64 keeps an integer in the bits of a real
        values = found.value.view(np.int64)
        return np.where(values == np.iinfo(np.int64).min, np.nan, values)
    values = np.ma.filled(found.value.astype(float), np.nan)
    values = np.where(np.isnan(values), np.nan, values)  # R's NA signals, so arithmetic would warn
    if found.is_a("factor"):
        levels = np.array([*found.get("levels"), None], object)
        labels = levels[np.nan_to_num(values).astype(int) - 1]
        return pd.Categorical(labels, pd.Series(levels).dropna().unique(), found.is_a("ordered"))
    if found.is_a("Date", "POSIXct"):
        return pd.to_datetime(values, unit="D" if found.is_a("Date") else "s")
    return values


def _table(found: _Object, options: Options) -> Table:
    names, columns = [name for name, _ in found.items()], {}
    for j, (name, column) in enumerate(found.items()):
        nested = _is_list(column) or ("dim" in column.about and column.get("dim")[1:].prod() > 1)
        if nested and name not in options.drop:
            raise ValueError(f"a column holds lists; leave it out with --drop {quoted(name)}")
        columns[j] = None if nested else _vector(column)
    with parsing("a data frame of plain columns"):
        frame = pd.DataFrame(columns).set_axis(names, axis=1)
        rows = cells.texts(_vector(found.about["row.names"]))
    # R numbers the rows that have no names, and stores that as NA and their count.
    numbered = (len(rows) == 2 and not rows[0]) or list(rows) == list(map(str, frame.index + 1))
    return from_frame(frame if numbered else frame.set_axis(rows))


def _matrix(found: _Object) -> tuple[Any, list[_Object]]:
    """The cells, and the names on each side."""
    unnamed = [_Object(None, {})] * 2
    if found.is_a("dist"):
        return squareform(_vector(found)), [found.about.get("Labels", unnamed[0])] * 2
    if found.is_a("simple_triplet_matrix"):  # slam's, as tm's document-term matrices are
        own = {name: x.value for name, x in found.items()}
        values, shape = _vector(_Object(own["v"], {})), (int(own["nrow"][0]), int(own["ncol"][0]))
        data = sparse.coo_array((values, (own["i"] - 1, own["j"] - 1)), shape)
        return data, own.get("dimnames") or unnamed
    if "Dim" in found.about:
        return _from_matrix_package(found), found.get("Dimnames") or unnamed
    return _vector(found).reshape(found.get("dim"), order="F"), found.get("dimnames") or unnamed


def _from_matrix_package(found: _Object) -> Any:
    """The class's name gives its structure and its storage: a dsCMatrix is symmetric, by column."""
    name, shape = found.get("class")[0], tuple(map(int, found.get("Dim")))
    indices = found.get("j" if name[2] == "R" else "i")
    values = _vector(found.about["x"]) if "x" in found.about else np.ones_like(indices, float)
    if name[1:3] == "ge":
        return values.reshape(shape, order="F")
    if name[1:3] in ("sy", "tr", "po"):
        half = sparse.triu if found.get("uplo") == ["U"] else sparse.tril
        data = half(values.reshape(shape, order="F"))
    elif name[1] not in "gst" or name[2] not in "CRT":
        raise ValueError(f"a {name} is not read; save it as a dgCMatrix")
    elif name[2] == "T":
        data = sparse.csr_array((values, (indices, found.get("j"))), shape)
        data = data if name[0] == "d" else data.sign()  # a logical entry may be given twice
    else:
        form = sparse.csr_array if name[2] == "R" else sparse.csc_array
        data = form((values, indices, found.get("p")), shape)
        data.check_format()
    if found.get("diag") == ["U"]:
        return data + sparse.diags_array(1 - data.diagonal())
    return with_mirror(data) if name[1] in "sp" else data


def _graph(parts: list[_Object], options: Options, note: str) -> NamedMatrix:
    """igraph keeps its size, direction and edges' two ends first, and its attributes ninth."""
    import networkx as nx

    from lbmx.io.formats.networks import from_graph

    def records(attributes: _Object, count: int) -> Iterator[dict]:
        columns = {key: _vector(x) for key, x in attributes.items() if not _is_list(x)}
        return ({key: x[i] for key, x in columns.items()} for i in range(count))

    with parsing("an igraph graph"):
        (n,), (directed,), sources, targets = (x.value.astype(int).tolist() for x in parts[:4])
        limits.check_shape((n, n), len(sources))
        graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
        graph.add_nodes_from(enumerate(records(parts[8].value[2], n), 1))
        edges = zip(sources, targets, records(parts[8].value[3], len(sources)), strict=True)
        graph.add_edges_from((i + 1, j + 1, own) for i, j, own in edges)
    return from_graph(graph, options, note)
