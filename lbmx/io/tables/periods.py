"""Pairs with a column of times: which lines fall in each period."""

import numpy as np
import pandas as pd

from lbmx.io.options import quoted
from lbmx.io.tables import cells
from lbmx.io.tables.table import Table

_MOST_TIMES = 100  # more distinct times than this are moments, and not periods


def _times(table: Table, j: int) -> pd.Series:
    """Numbers, or dates in UTC if they have a zone."""
    texts = pd.Series(cells.texts(table.frame[j]))
    found = pd.to_numeric(texts, errors="coerce")
    if found.isna().mean() > 0.5:
        found = pd.to_datetime(texts, errors="coerce", format="ISO8601", utc=True)
        found = found.dt.tz_localize(None)
    if (wrong := ~np.isfinite(found.to_numpy())).any():
        raise ValueError(
            f"{table.cell(int(wrong.argmax()), j)}, which is no time; --time takes a column of "
            "numbers, or of dates such as 2024-01-31 or 2024-01-31 08:30"
        )
    return found


def _starts(times: pd.Series, width: str, column: str) -> pd.Series:
    """When each line's period begins. The first begins at the earliest time, or on its day."""
    step, dated = float(pd.to_numeric(width, errors="coerce")), times.dtype.kind == "M"
    if dated:
        step = pd.to_timedelta(width.replace("d", "D") if np.isnan(step) else "", errors="coerce")
    if not step > 0 * step:  # nor is an infinite one, for 0 times that is NaN
        wanted = "dates, so --period takes a length such as 30min, 6h or 7d"
        wanted = wanted if dated else "numbers, so --period takes a positive number"
        raise ValueError(f"{column} holds {wanted}, not {quoted(width)}")
    step = int(step) if not dated and step.is_integer() else step
    first = times.min().normalize() if dated else times.min()
    # Rounding keeps 0.3 from falling just short of three periods of 0.1.
    return first + step * np.floor(((times - first) / step).round(9)).astype(np.int64)


def find_periods(table: Table, j: int, width: str | None) -> tuple[np.ndarray, list[np.ndarray]]:
    """The time at which each period that has a line begins, and the positions of its lines."""
    times, column = _times(table, j), table.column(j)
    if width is None and (count := times.nunique()) > _MOST_TIMES:
        raise ValueError(f"{column} holds {count:,} times; give each period's width with --period")
    times = times if width is None else _starts(times, width, column)
    starts, counts = np.unique(times.to_numpy(), return_counts=True)
    if len(starts) < 2:
        cure = "omit --time" if width is None else "give a shorter --period"
        raise ValueError(f"by {column}, every line falls in one period; {cure}")
    return starts, np.split(np.argsort(times.to_numpy(), kind="stable"), counts.cumsum()[:-1])
