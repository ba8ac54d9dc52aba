"""Matrix Market files, with the names that a 10x folder keeps beside them."""

import io
import re
from pathlib import Path

import numpy as np
import scipy.io

from lbmx.data.named import NamedMatrix
from lbmx.files.readers import limits
from lbmx.files.readers.options import Options, listing, quoted
from lbmx.files.readers.source import parsing, read_bytes, read_text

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
    with parsing("Matrix Market"):
        n, d, entries, layout, field, _ = scipy.io.mminfo(path)
    limits.check_shape((n, d), entries if layout == "coordinate" else None)
    prefix, found, _ = path.name.rpartition("matrix.mtx")
    rows = columns = None
    if found:
        rows = _names(path, [prefix + "features", prefix + "genes"], n, options)
        columns = _names(path, [prefix + "barcodes"], d, options)
    if field == "complex":
        raise ValueError("it holds complex values, not real numbers")
    # As reals, because programs write 1.5 and 1e+05 under a banner that says integer.
    content = re.sub(rb"(?i)\A(\S+ +\S+ +\S+ +)\S*integer", rb"\1real", read_bytes(path), count=1)
    content += b"\n"
    _check_entries(content, layout, field, entries)
    with parsing("Matrix Market"):
        data = scipy.io.mmread(io.BytesIO(content), spmatrix=False)
    note = "Matrix Market" if rows is None else "10x output, features in rows"
    return NamedMatrix(data, rows, columns, source=note)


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
    if layout == "coordinate" and entries > lines:
        raise ValueError(f"it is truncated: it declares {entries:,} entries but has fewer lines")


def _names(matrix: Path, stems: list[str], count: int, options: Options) -> np.ndarray | None:
    paths = [matrix.with_name(stem + suffix) for stem in stems for suffix in (".tsv", ".tsv.gz")]
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        return None
    try:
        lines = read_text(path, options.encoding).rstrip("\n").split("\n")
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from error
    if len(lines) != count:
        raise ValueError(f"{path.name} has {len(lines):,} names where the matrix needs {count:,}")
    # A feature's line is its id, then the symbol that people know it by.
    return np.array([line.split("\t")[:2][-1].strip() for line in lines], dtype=object)
