"""Tables and summaries, written so that other programs take them as they are meant."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

# What a spreadsheet would run as a formula. A signed number is harmless, and stays a number.
_FORMULA = r"(?![-+]\d*\.?\d+(?:[eE][-+]?\d+)?$)\s*[-+=@]|\t"


def write_csv(table: pd.DataFrame, path: str | Path, float_format: str | None = None) -> None:
    """Write `table` without its index, with an apostrophe before text that reads as a formula."""
    safe = table.reset_index(drop=True)
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, _as_text(safe.iloc[:, position]))
    header = _as_text(pd.Series(list(table.columns), dtype=object))
    safe.to_csv(
        path,
        index=False,
        header=header.tolist(),
        encoding="utf-8",
        lineterminator="\n",
        float_format=float_format,
    )


def write_json(content: Any, path: str | Path) -> None:
    """Write strict JSON: arrays and tables become lists, and NaN and infinity become null."""
    loose = json.dumps(content, default=_plain)
    strict = json.loads(loose, parse_constant=lambda _: None)
    Path(path).write_text(json.dumps(strict, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.astype(object).where(pd.notna, None).to_dict("records")
    return value.tolist()


def _as_text(values: pd.Series) -> pd.Series:
    text = values.astype("string[python]").fillna("")
    # A bare carriage return would be written unquoted, and start a row of its own.
    text = text.str.replace(r"\r\n?", "\n", regex=True)
    return text.mask(text.str.match(_FORMULA), "'" + text)
