"""Write a command's result files so that a failure leaves earlier results whole."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
from filelock import FileLock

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
def _scratch(folder: Path) -> Iterator[str]:
    """A hidden folder inside `folder`, locked while its process lives. Those of dead ones go."""
    for other in folder.glob(".lbmx-*"):
        with suppress(OSError):  # locked, gone, or another user's
            _clear(other)
    with (
        tempfile.TemporaryDirectory(prefix=".lbmx-", dir=folder) as scratch,
        ExitStack() as held,
    ):
        with suppress(OSError, NotImplementedError):  # a file system without locks
            held.enter_context(FileLock(Path(scratch, "lock"), timeout=1))
        yield scratch


def _clear(scratch: Path) -> None:
    """Remove what a killed run left. If it died while it moved files, the earlier ones return."""
    new, old = scratch / "new", scratch / "old"
    if scratch.is_symlink() or not set(os.listdir(scratch)) <= {"lock", "new", "old"}:
        return
    if not new.exists() and time.time() - scratch.stat().st_mtime < 60:
        return  # its run may be about to take the lock
    with FileLock(scratch / "lock", timeout=0):
        if old.is_dir() and any(new.iterdir()):
            for path in old.iterdir():
                path.replace(scratch.parent / path.name)
    shutil.rmtree(scratch)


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
    with _naming(folder), _scratch(folder) as scratch:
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


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` at once if the block ends without error."""
    path = Path(path).expanduser()
    try:
        # Beside the target, hence on its file system, where a rename is atomic.
        with _scratch(path.parent) as scratch:
            with Path(scratch, "new").open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            Path(scratch, "new").replace(path)
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror}") from error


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
