"""The files of saved models whose cells are curves or texts."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lbmx.data.named import NamedMatrix
from lbmx.io.formats.delimited import separated
from lbmx.io.options import ARGUMENTS, Options
from lbmx.io.reading import located
from lbmx.io.source import parsing, read_bytes, read_text

_FIELDS = ["row", "column", "text"]


def read_curves(path: Path, options: Options) -> NamedMatrix:
    options.refuse(ARGUMENTS, "an array of curves")
    with located(path) as file:
        content = io.BytesIO(read_bytes(file))
        with parsing("a .npy array of curves"):
            return NamedMatrix(np.lib.format.read_array(content))


def read_records(path: Path, options: Options, names: tuple[Any, Any]) -> pd.DataFrame:
    """A row or a column that is written as one of a fit's `names` is that one."""
    options.refuse(ARGUMENTS - {"separator", "encoding"}, "a table of texts")
    with located(path) as file:
        text, separator = separated(read_text(file, options.encoding), options.separator or ",")
        with parsing("a CSV table of texts"):
            frame = pd.read_csv(io.StringIO(text), sep=separator, dtype=object, na_filter=False)
    if not set(_FIELDS) <= set(frame):
        raise ValueError(
            f"{path} needs the columns row, column and text, between commas or else --separator"
        )
    for field, own in zip(_FIELDS, names, strict=False):
        known = {str(name): name for name in own}
        frame[field] = [known.get(name, name) for name in frame[field]]
    return frame[_FIELDS]
