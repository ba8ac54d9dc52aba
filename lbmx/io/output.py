"""Write a command's result files so that a failure leaves earlier results whole."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from lbmx.storage import scratch_folder

# What a spreadsheet would run as a formula. A signed number is harmless, and stays a number.
_FORMULA = r"(?![-+]\d*\.?\d+(?:[eE][-+]?\d+)?$)\s*[-+=@]|\t"


def check_writable(folder: str | Path) -> None:
    """Raise OSError now if results could not be written to `folder` later. Creates nothing."""
    folder = Path(folder)
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise NotADirectoryError(f"cannot write results to {folder}: {existing} is not a folder")
    try:
        with tempfile.TemporaryFile(dir=existing):
            pass
    except OSError as error:
        raise OSError(f"cannot write results to {folder}: {error.strerror}") from error


@contextmanager
def _naming(folder: Path) -> Iterator[None]:
    """An error names the user's folder, and not the hidden one inside it."""
    try:
        yield
    except OSError as error:
        if error.errno is None or isinstance(error, BrokenPipeError):
            raise
        raise type(error)(f"cannot write results to {folder}: {error.strerror}") from error


@contextmanager
def staged(folder: str | Path, stale: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder, whose files move into `folder` once the block ends without error.

    `stale` names files of an earlier run, which are removed unless this one writes them again,
    so that the folder never mixes two results. Other files are left alone.
    """
    folder = Path(folder)
    with _naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    # Inside the folder, hence on its file system, where a rename needs no space.
    with _naming(folder), scratch_folder(folder) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        old.mkdir()
        yield new
        written = sorted(path.name for path in new.iterdir())
        for name in written:
            if (folder / name).is_dir():
                raise IsADirectoryError(f"cannot write {folder / name}: it is a folder")
        earlier = [name for name in {*written, *stale} if (folder / name).is_file()]
        moves = [(folder / name, old / name) for name in earlier]
        moves += [(new / name, folder / name) for name in written]
        done = []
        try:
            for source, target in moves:
                source.replace(target)
                done.append((source, target))
        except BaseException:
            for source, target in reversed(done):
                target.replace(source)
            raise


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
    """Write strict JSON: NumPy values become plain ones, and NaN and infinity become null."""
    loose = json.dumps(content, default=lambda value: value.tolist())
    strict = json.loads(loose, parse_constant=lambda _: None)
    Path(path).write_text(json.dumps(strict, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _as_text(values: pd.Series) -> pd.Series:
    text = values.astype("string[python]").fillna("")
    # A bare carriage return would be written unquoted, and start a row of its own.
    text = text.str.replace(r"\r\n?", "\n", regex=True)
    return text.mask(text.str.match(_FORMULA), "'" + text)
