"""A study's finished rows on disk, a line of JSON each, so that a stopped study can resume."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

_HEADER = b'{"format": "lbmx study", "version": 1}\n'


def _plain(value: Any) -> Any:
    """What identifies a value from one process to the next, in terms that JSON can hold."""
    if isinstance(value, pd.DataFrame):
        return [_plain(value.columns), _plain(pd.util.hash_pandas_object(value).to_numpy())]
    if sp.issparse(value):
        value = value.tocoo()
        return _plain([value.shape, value.row, value.col, value.data])
    if isinstance(value, type):
        return f"{value.__module__}.{value.__qualname__}"
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        return [array.shape, array.dtype.str, hashlib.sha256(content).hexdigest()]
    if hasattr(value, "get_params"):
        return _plain([type(value), value.get_params(deep=False)])
    if is_dataclass(value):
        return _plain([type(value), [getattr(value, each.name) for each in fields(value)]])
    if isinstance(value, partial):
        return _plain([value.func, value.args, value.keywords])
    if isinstance(value, Mapping):
        return _plain(sorted(value.items(), key=lambda item: str(item[0])))
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def fingerprint(*values: Any) -> str:
    """A digest of data and settings. A function counts by its name alone."""
    return hashlib.sha256(json.dumps(_plain(values)).encode()).hexdigest()[:32]


class Journal:
    """Rows by fingerprint. With no path it keeps nothing. It only ever appends to a file."""

    def __init__(self, path: str | Path | None) -> None:
        self.path = None if path is None else Path(path)
        self.rows: dict[str, dict[str, Any]] = {}
        if self.path is None:
            return
        text = self.path.read_bytes() if self.path.exists() else b""
        if not (text.startswith(_HEADER) or _HEADER.startswith(text)):
            raise ValueError(f"{self.path} exists and is not a study's journal: use another path.")
        for line in text.splitlines()[1:]:
            try:
                entry = json.loads(line)
                self.rows[entry["key"]] = entry["row"]
            except (ValueError, KeyError, TypeError):
                continue  # cut short when the study stopped: that fit is made again
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(_HEADER[len(text) :] or b"\n" * (not text.endswith(b"\n")))

    def add(self, key: str, row: dict[str, Any]) -> None:
        if self.path is not None:
            with self.path.open("ab") as file:
                file.write(json.dumps({"key": key, "row": row}).encode() + b"\n")
