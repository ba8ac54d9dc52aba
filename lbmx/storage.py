"""Named arrays and one JSON document in a safetensors file, written whole or not at all."""

import json
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from filelock import FileLock

from lbmx import __version__

FORMAT, VERSION = "lbmx-model", 2
# The document is an array of bytes, since safetensors limits the size of its header.
_DOCUMENT = {1: "tree", 2: "json"}


class Contents(NamedTuple):
    document: Any
    arrays: dict[str, np.ndarray]
    version: int


def write(path: str | Path, document: Any, arrays: Mapping[str, np.ndarray]) -> None:
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    arrays = {**arrays, _DOCUMENT[VERSION]: np.frombuffer(text, np.uint8)}
    header = {
        "format": FORMAT,
        "version": str(VERSION),
        "lbmx": __version__,
        "checksum": checksum(arrays),
    }
    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, header))


def read(path: Path) -> Contents:
    """safetensors checks the declared sizes against the file's own before it reads any."""
    try:
        with safetensors.safe_open(path, "np") as file:
            header = file.metadata() or {}
            if header.get("format") != FORMAT:
                raise ValueError("it holds tensors, but is not a saved lbmx model")
            if (version := int(header["version"])) > VERSION:
                raise ValueError(
                    f"its format has version {version}, from lbmx {header['lbmx']}, and "
                    f"this one reads up to {VERSION}; upgrade lbmx"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError("it is not a saved lbmx model, or it is cut short") from error
    if checksum(arrays) != header["checksum"]:
        raise ValueError("it is damaged: its content does not match its checksum")
    return Contents(json.loads(arrays.pop(_DOCUMENT[version]).tobytes()), arrays, version)


def checksum(arrays: Mapping[str, np.ndarray]) -> str:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), total)
        total = zlib.crc32(array.data, total)
    return str(total)


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` at once if the block ends without error."""
    path = Path(path).expanduser()
    try:
        # Beside the target, hence on its file system, where a rename is atomic.
        with scratch_folder(path.parent) as scratch:
            with Path(scratch, "new").open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            Path(scratch, "new").replace(path)
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def scratch_folder(folder: Path) -> Iterator[str]:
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
