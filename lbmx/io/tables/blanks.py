"""Empty cells: unknown values in most tables, but absences in those that people tick by hand."""

import warnings

import numpy as np
import pandas as pd

from lbmx.io.tables import cells
from lbmx.io.tables.cells import Kind


def settle_blanks(
    frame: pd.DataFrame, kinds: np.ndarray, values: np.ndarray, blank: str | None
) -> None:
    """Make the empty cells zeros, in place, if `blank` says so; if it is silent, warn in doubt."""
    gaps = kinds == Kind.MISSING
    if blank == "missing" or (blank is None and (gaps.mean() < 0.2 or (values <= 0).any())):
        return
    empty, ticks = np.zeros_like(gaps), np.zeros_like(gaps)
    ready = cells.are_numeric(frame)
    empty[:, ready] = frame.iloc[:, ready].isna()
    texts = frame.iloc[:, ~ready].to_numpy(object)
    texts, worded = cells.texts(texts.ravel()).reshape(texts.shape), kinds[:, ~ready] == Kind.TEXT
    # An empty cell among categories stays missing.
    ticked = (~worded | (texts == "x") | (texts == "X")).all(0)
    empty[:, ~ready], ticks[:, ~ready] = (texts == "") & ticked, worded & ticked
    if blank == "zero":
        kinds[empty | ticks], values[empty], values[ticks] = Kind.NUMBER, 0, 1
    elif empty.mean() >= 0.2 and (np.nan_to_num(values) % 1 == 0).all():
        warnings.warn(
            f"{empty.mean():.0%} of the cells are empty and none is 0; they are read as missing. "
            "Say which they are with --blank zero or --blank missing",
            stacklevel=2,
        )
