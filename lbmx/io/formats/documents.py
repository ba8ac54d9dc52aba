"""Sparse text with a line for each row: svmlight and CLUTO."""

import io
from pathlib import Path

import numpy as np
from scipy import sparse

from lbmx.data.named import NamedMatrix
from lbmx.io import limits
from lbmx.io.options import Options
from lbmx.io.source import names_beside, parsing, read_text
from lbmx.io.tables.cells import as_classes
from lbmx.io.tables.pairs import KINDS


def read_svmlight(path: Path, options: Options) -> NamedMatrix:
    from sklearn.datasets import load_svmlight_file

    content = io.BytesIO(read_text(path, options.encoding).encode())
    with parsing("svmlight"):
        data, targets = load_svmlight_file(content, zero_based=True, multilabel=True)
    limits.check_shape(data.shape, data.nnz)
    first = int(data.indices.min(initial=1) > 0)  # Most files count their columns from 1.
    names = np.arange(first, data.shape[1]).astype(str).astype(object)
    labels = np.array([each[0] if len(each) == 1 else np.nan for each in targets])
    # A regression's targets are no classes, nor is the count that begins a line of LDA-C.
    counts = (labels == np.diff(data.indptr)).all()
    known = not (labels % 1).any() and len(set(labels)) > 1 and not (counts or options.transpose)
    classes = as_classes(labels, options) if known else None
    note = KINDS["svmlight"] + (", classes from its labels" if known else "")
    return NamedMatrix(data[:, first:], None, names, classes, source=note)


def read_cluto(path: Path, options: Options) -> NamedMatrix:
    """A line of sizes; then each row's cells, or in a sparse file its columns and values."""
    head, *lines = read_text(path, options.encoding).removesuffix("\n").split("\n")
    n, d, *stored = map(int, head.split())
    limits.check_shape((n, d), *stored)
    if len(lines) < n or any(map(str.strip, lines[n:])):
        raise ValueError(
            f"it is truncated or damaged: it declares {n:,} rows, and has {len(lines):,}"
        )
    with parsing("CLUTO's text"):
        rows = [np.array(line.split(), float) for line in lines[:n]]
    for number, row in enumerate(rows, 2):
        inside = (row[::2] >= 1) & (row[::2] <= d) & (row[::2] % 1 == 0)
        if (len(row) % 2 or not inside.all()) if stored else len(row) != d:
            raise ValueError(
                f"it is truncated or damaged: line {number} is no row of the {d:,} columns that "
                "it declares"
            )
    data = np.concatenate([[], *rows])
    if not stored:
        data = data.reshape(n, d)
    elif len(data) != 2 * stored[0]:
        raise ValueError(
            f"it is truncated or damaged: it declares {stored[0]:,} entries, and has "
            f"{len(data) // 2:,}"
        )
    else:
        places = np.repeat(np.arange(n), [len(row) // 2 for row in rows]), data[::2].astype(int) - 1
        data = sparse.csr_array((data[1::2], places), (n, d))

    def beside(suffix: str, count: int) -> np.ndarray | None:
        files = f"{path.name}.{suffix}", f"{path.stem}.{suffix}"
        return names_beside(path, files, count, options.encoding)

    classes = None if options.transpose or options.label else beside("rclass", n)
    return NamedMatrix(data, beside("rlabel", n), beside("clabel", d), classes, source="CLUTO")
