"""Weka's ARFF tables."""

import io
import re
from pathlib import Path

import pandas as pd
from scipy.io import arff

from lbmx.io.options import Options
from lbmx.io.source import parsing, read_text
from lbmx.io.tables.table import Table, from_frame


def read_arff(path: Path, options: Options) -> Table:
    text = read_text(path, options.encoding)
    if re.search(r"(?im)^\s*(\{|@attribute\s.*\s(string|relational)\s*$)", text):
        raise ValueError(
            "ARFF with sparse rows, or with string or relational attributes, is not read; "
            "export it from Weka as CSV"
        )
    # SciPy keeps nominal values as ASCII, so other letters travel through it escaped.
    escaped = text.encode("ascii", "xmlcharrefreplace").decode()
    with parsing("ARFF"):
        records, meta = arff.loadarff(io.StringIO(escaped))
    _check_widths(text, len(meta.names()))
    frame = pd.DataFrame(records)
    for name, kind in zip(meta.names(), meta.types(), strict=True):
        if kind == "nominal":
            levels, cells = pd.unique(pd.Series(meta[name][1])), frame[name].str.decode("ascii")
            values = pd.Categorical(cells.where(cells.isin(levels)), levels)  # "?" is a gap
            frame[name] = values.rename_categories(_restore)
    return from_frame(frame.rename(columns=_restore))


def _check_widths(text: str, width: int) -> None:
    """SciPy drops the values that a row has beyond the declared attributes."""
    head, body = re.split(r"(?im)^[ \t]*@data", text, maxsplit=1)
    for number, line in enumerate(body.split("\n"), head.count("\n") + 1):
        bare = re.sub(r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|%.*""", "", line).rstrip(", \t")
        if bare.count(",") >= width:
            raise ValueError(f"line {number} has more than the {width} values that it declares")


def _restore(text: str) -> str:
    return re.sub(r"&#(\d{3,6});", lambda match: chr(int(match[1])), text).strip("'\"")
