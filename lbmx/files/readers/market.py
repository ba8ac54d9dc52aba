"""Matrix Market files, with the names that a 10x folder keeps beside them."""

from pathlib import Path

import numpy as np
import scipy.io

from lbmx.data.named import NamedMatrix
from lbmx.files.readers import limits
from lbmx.files.readers.options import Options, listing
from lbmx.files.readers.source import parsing, read_text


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
        n, d, entries, layout, _, _ = scipy.io.mminfo(path)
    limits.check_shape((n, d), entries if layout == "coordinate" else None)
    prefix, found, _ = path.name.rpartition("matrix.mtx")
    rows = columns = None
    if found:
        rows = _names(path, [prefix + "features", prefix + "genes"], n, options)
        columns = _names(path, [prefix + "barcodes"], d, options)
    with parsing("Matrix Market"):
        data = scipy.io.mmread(path, spmatrix=False)
    note = "Matrix Market" if rows is None else "10x output, features in rows"
    return NamedMatrix(data, rows, columns, source=note)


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
