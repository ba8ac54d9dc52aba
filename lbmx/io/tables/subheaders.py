"""Signs that a header goes on below its first row."""

import warnings
from itertools import groupby

import numpy as np
import pandas as pd

from lbmx.io.options import Options
from lbmx.io.tables import cells
from lbmx.io.tables.cells import Kind
from lbmx.io.tables.header import SAMPLE_COLUMNS, SAMPLE_ROWS, are_names
from lbmx.io.tables.table import Table


def check_one_header(table: Table, options: Options) -> None:
    """Stop where the first rows under the header are more of it. Told by a flag, only warn."""
    frame = table.frame.iloc[:SAMPLE_ROWS, :SAMPLE_COLUMNS]
    if table.unit != "line" or len(frame) < 3 or frame.shape[1] < 2:
        return
    grid = cells.texts(frame.to_numpy(object).ravel()).reshape(frame.shape)
    names = [table.names[j] for j in frame] if table.has_header else None
    count = _header_rows(names, grid, options)
    if not count:
        return
    first, last = frame.index[0], frame.index[count - 1]
    span = f"{first}" if first == last else f"{first}-{last}"
    text = (
        f"the header seems to take several rows, down to line {last}; leave out all but one, "
        f"as --skip-lines {span} does"
    )
    if options.header is None:
        flag = "--header" if table.has_header else "--no-header"
        raise ValueError(f"{text}, or use {flag} if those lines are data")
    warnings.warn(text, stacklevel=2)


def _header_rows(names: list[str] | None, grid: np.ndarray, options: Options) -> int:
    """How many of the first rows stand apart from those below, as headers do."""
    most = min(5, len(grid) // 2)
    codes, distinct = pd.factorize(grid.ravel())
    kinds = np.array([cells.kind(x, options.missing) for x in distinct])[codes].reshape(grid.shape)
    count = 0
    # Rows with no name, above rows that all have one.
    if grid[0, 0] == "" and 0 < (unnamed := int(np.argmax(grid[:, 0] != ""))) <= most:
        below = grid[unnamed:, 0]
        worded = (kinds[unnamed:, 0] == Kind.TEXT).all()
        corner = names is not None and not names[0]
        count = unnamed if (worded or corner) and are_names(below) else 0
    # A second level, which goes through the same values under each name of the first.
    top, rest = (names, grid) if names else (grid[0], grid[1:])
    for start in 0, 1:
        nested = [_nests(top[start:], row[start:]) for row in rest]
        if nested[0] and sum(nested[most:]) <= len(nested) / 50:
            count = max(count, 1 if names else 2)
    # Words over columns of numbers, or words that their columns of categories never hold again.
    lower, filled = kinds[most:], kinds != Kind.MISSING
    settled = np.array(
        [
            (own == Kind.NUMBER).sum() > (own == Kind.TEXT).sum()
            or len(set(column)) <= len(column) / 3
            for own, column in zip(lower.T, grid[most:].T, strict=True)
        ]
    )
    while names and count < most and (judged := np.flatnonzero(settled & filled[count])).size > 1:
        row, later = grid[count], grid[most:]
        if (
            np.mean([kinds[count, j] == Kind.TEXT and row[j] not in later[:, j] for j in judged])
            < 0.8
        ):
            break
        count += 1
    # pandas ends such a header with the name of the index alone.
    levels = count or (names and len(set(names)) < len(names) - 1 and grid[0, 0])
    return count + bool(levels and not (grid[count, 1:] != "").any())


def _nests(upper: list[str] | np.ndarray, lower: np.ndarray) -> bool:
    """Whether `upper` runs in groups, as a,a,b,b or a,,b, do, and `lower` counts within each."""
    if len(upper) < 4 or not upper[0] or not all(lower):
        return False
    spread, last = [], ""
    for name in upper:
        spread.append(last := name or last)
    ends = np.cumsum([len(list(run)) for _, run in groupby(spread)])
    groups = sorted(map(list, np.split(lower, ends[:-1])), key=len)
    longest = groups[-1]
    return (
        1 < len(groups) == len(set(spread)) <= len(upper) / 2
        and len(set(longest)) == len(longest)
        and all(group == longest[: len(group)] for group in groups)
    )
