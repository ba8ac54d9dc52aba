"""Matrix Market files, with the names that a 10x folder keeps beside them."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from lbmx.data.named import NamedMatrix
from lbmx.io import limits
from lbmx.io.arrange import one_kind
from lbmx.io.entries import gather, with_mirror
from lbmx.io.options import Options, joined, listing, quoted
from lbmx.io.source import names_beside, parsing, read_bytes

_VALUE = rb"[-+]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+|(?i:nan|inf(?:inity)?))"


def find_matrix(folder: Path) -> Path:
    found = sorted([*folder.glob("*.mtx"), *folder.glob("*.mtx.gz")])
    if len(found) != 1:
        raise ValueError(
            "a folder is read as 10x output, with one matrix.mtx or matrix.mtx.gz, but its "
            f"matrices are: {listing([path.name for path in found])}; name a file instead"
        )
    return found[0]


def read_market(path: Path, options: Options) -> NamedMatrix:
    # Network Repository's banners have one %.
    content = re.sub(rb"\A(?:\xef\xbb\xbf)?%%?(?=MatrixMarket)", b"%%", read_bytes(path)) + b"\n"
    with parsing("Matrix Market"):
        n, d, entries, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(content))
    limits.check_shape((n, d), entries if layout == "coordinate" else None)
    if field == "complex":
        raise ValueError("it holds complex values, not real numbers")
    if symmetry != "general" and n != d:
        raise ValueError(f"it declares a {symmetry} matrix of {n:,} x {d:,}, which is not square")
    if symmetry != "general" and layout == "array":
        entries = n * (n + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    # As reals, because programs write 1.5 and 1e+05 under a banner that says integer.
    content = re.sub(rb"(?i)\A(\S+ +\S+ +\S+ +)\S*integer", rb"\1real", content, count=1)
    _check_entries(content, layout, field, entries)
    with parsing("Matrix Market"):
        data = scipy.io.mmread(io.BytesIO(content), spmatrix=False)
    data, note = _without_repeats(data, entries, field, symmetry, options)

    prefix, found, _ = path.name.rpartition("matrix.mtx")

    def beside(stems: list[str], count: int) -> np.ndarray | None:
        files = [prefix + stem + suffix for stem in stems for suffix in (".tsv", ".tsv.gz")]
        lines = names_beside(path, files if found else [], count, options.encoding)
        # A feature's line is its id, then the symbol that people know it by, then its type.
        rows = [[x.strip() for x in line.split("\t")] for line in (() if lines is None else lines)]
        return np.array([(x[:2][-1], "".join(x[2:3])) for x in rows], object).T if rows else None

    features, barcodes = beside(["features", "genes"], n), beside(["barcodes"], d)
    columns = None if barcodes is None else barcodes[0]
    if features is not None:
        note = joined("10x output, features in rows", note)
        matrix = NamedMatrix(data, features[0], columns, source=note)
        return one_kind(matrix, features[1], 0, options)
    options.refuse({"select"}, "Matrix Market files")
    # A symmetric pattern is how collections of graphs store them.
    told = options.layout or options.graph or options.drop or options.label
    graph = (field, symmetry) == ("pattern", "symmetric") and not told
    return NamedMatrix(data, None, columns, graph=graph, source=joined("Matrix Market", note))


def _without_repeats(data: Any, count: int, field: str, symmetry: str, options: Options) -> tuple:
    """SciPy adds up repeated entries, and puts the mirror images after the `count` that it read."""
    if isinstance(data, np.ndarray) or data.tocsr().nnz == data.nnz:
        return data, ""
    if symmetry == "skew-symmetric":
        raise ValueError("it declares a skew-symmetric matrix, but lists a cell twice")
    places, general = (data.row[:count], data.col[:count]), symmetry == "general"
    places = places if general else (np.maximum(*places), np.minimum(*places))
    names = np.arange(data.shape[0]) + 1, np.arange(data.shape[1]) + 1
    repeats = options.repeats or ("last" if field == "pattern" else None)
    found = gather(places, data.data[:count], names, "", repeats)
    return found.data if general else with_mirror(found.data), found.source


def _check_entries(content: bytes, layout: str, field: str, entries: int) -> None:
    """SciPy reads 1,5 as 1, and crashes the process on a last line that ends in such a thing."""
    fields = [rb"\d++"] * 2 * (layout == "coordinate") + [_VALUE] * (field != "pattern")
    entry = rb"[ \t]++".join(fields)
    head = rb"(?:[ \t]*+(?:%.*+|\r?)\n)*+.*+\n"
    sound = re.match(head + rb"(?:[ \t]*+(?:" + entry + rb")?+[ \t\r]*+\n)*+", content)
    end = sound.end() if sound else 0
    lines = content.count(b"\n", 0, end)
    if end < len(content):
        entry = content[end : content.index(b"\n", end)]
        raise ValueError(
            f"it is truncated or damaged: line {lines + 1} is not an entry "
            f"({quoted(entry[:60].decode(errors='replace'))})"
        )
    if layout == "array":  # SciPy fills a short triangle with zeros
        lines = sum(1 for _ in re.finditer(rb"(?m)^[ \t]*[^%\s]", content)) - 1
    if entries > lines:
        raise ValueError(f"it is truncated: it declares {entries:,} entries but has fewer lines")
