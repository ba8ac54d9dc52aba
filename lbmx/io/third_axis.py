"""The files of saved models whose cells are curves or texts."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lbmx.data.named import NamedMatrix
from lbmx.io.options import Options
from lbmx.io.source import parsing, read_bytes, read_text

_FIELDS = ["row", "column", "text"]


def read_curves(path: Path) -> NamedMatrix:
    content = io.BytesIO(read_bytes(path))
    with parsing("a .npy array of curves"):
        return NamedMatrix(np.lib.format.read_array(content))


def read_records(path: Path, options: Options, names: tuple[Any, Any]) -> pd.DataFrame:
    """A row or a column that is written as one of a fit's `names` is that one."""
    text = io.StringIO(read_text(path, options.encoding))
    with parsing("a CSV table of texts"):
        frame = pd.read_csv(text, sep=options.separator or ",", dtype=object, na_filter=False)
    if not set(_FIELDS) <= set(frame):
        raise ValueError(
            f"{path} needs the columns row, column and text, between commas or else --separator"
        )
    for field, own in zip(_FIELDS, names, strict=False):
        known = {str(name): name for name in own}
        frame[field] = [known.get(name, name) for name in frame[field]]
    return frame[_FIELDS]
