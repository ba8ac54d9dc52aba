"""Signs that a header goes on below its first row."""

import numpy as np
import pandas as pd

from lbmx.io.options import Options
from lbmx.io.tables import cells
from lbmx.io.tables.header import SAMPLE_COLUMNS, SAMPLE_ROWS, are_names
from lbmx.io.tables.table import Table


def check_one_header(table: Table, options: Options) -> None:
    """Stop where the first rows under the header are more of it."""
    frame = table.frame.iloc[:SAMPLE_ROWS, :SAMPLE_COLUMNS]
    told = options.header is not None and options.layout == "table"
    if told or table.unit != "line" or len(frame) < 3 or frame.shape[1] < 2:
        return
    grid = cells.texts(frame.to_numpy(object).ravel()).reshape(frame.shape)
    top = [table.names[j] for j in frame] if table.has_header else list(grid[0])
    count, most = int(not table.has_header), min(5, len(grid) // 2)
    while count < most and _is_header(top, grid[count], grid[most:], options):
        count += 1
    if count > (not table.has_header):
        first, last = frame.index[0], frame.index[count - 1]
        raise ValueError(
            f"the header seems to take several rows, down to line {last}; leave out all but one, "
            f"as --skip-lines {first if first == last else f'{first}-{last}'} does. If they are "
            f"data, use --layout table and --{'' if table.has_header else 'no-'}header"
        )


def _is_header(top: list[str], row: np.ndarray, below: np.ndarray, options: Options) -> bool:
    # It has no name, where the rows below all have one; or as pandas writes, only the index's.
    named = not top[0] and are_names(below[:, 0])
    if (named and not row[0]) or (len(set(top)) < len(top) - 1 and not any(row[1:])):
        return True
    # It goes through the same values under each name of the first row.
    for start in 0, 1:
        if _nests(top[start:], row[start:]):
            return sum(_nests(top[start:], x[start:]) for x in below) <= len(below) / 50
    # It has words over columns of few values, which never hold them again, as questions do.
    lone = [
        cells.kind(cell, options.missing) == cells.Kind.TEXT and cell not in column
        for cell, column in zip(row, below.T, strict=True)
        if cell and (len(set(column)) <= len(column) / 3 or np.isfinite(cells.number(column[0])))
    ]
    return len(lone) > 1 and sum(lone) >= 0.8 * len(lone)


def _nests(upper: list[str], lower: np.ndarray) -> bool:
    """Whether `upper` runs in groups, as a,a,b,b or a,,b, do, and `lower` counts within each."""
    if not (1 < len(set(upper)) <= len(upper) / 2 + 1 and upper[0] and all(lower)):
        return False
    groups = pd.Series(lower).groupby(pd.Series(upper).mask(lambda x: x == "").ffill()).agg(tuple)
    longest = max(groups, key=len)
    alike = all(group == longest[: len(group)] for group in groups)
    return 1 < len(groups) <= len(upper) / 2 and len(set(longest)) == len(longest) and alike
