"""The folder for a command's results, in which lbmx replaces only what it wrote itself.

A hidden record there has each file's digest, and the command that wrote it.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lbmx import atomic
from lbmx.io import signatures

RECORD = ".lbmx.json"


@dataclass(frozen=True)
class Destination:
    """`names` are all the files that a result of this `command` may have."""

    folder: Path
    command: str
    names: tuple[str, ...]

    @classmethod
    def checked(
        cls, folder: Path, command: str, names: Iterable[str], *inputs: Path | None
    ) -> Self:
        """Raise now if the results could not be written later. Creates nothing."""
        self = cls(folder, command, tuple(names))
        check_writable(folder)
        atomic.restore(folder)
        for source in (path for path in inputs if path and path.exists()):
            if any(path.exists() and path.samefile(source) for path in self._present()):
                raise ValueError(
                    f"the results would replace the input, {source}; choose another --out"
                )
        self._earlier(self._record())
        return self

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield an empty folder, whose files replace the earlier result if no error is raised."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomic.staging(self.folder) as staged:
                yield staged
                try:
                    self._commit(staged)
                except FileExistsError as error:  # the folder changed during a long fit
                    aside = staged.rename(self.folder / staged.parent.name.lstrip("."))
                    raise FileExistsError(f"{error}. The new results are in {aside}") from None
        except OSError as error:
            if error.errno is None or isinstance(error, BrokenPipeError):
                raise
            # Name the user's folder, and not the hidden one inside it.
            raise type(error)(f"cannot write results to {self.folder}: {error.strerror}") from error

    def _commit(self, staged: Path) -> None:
        record = self._record()
        earlier = self._earlier(record)
        record = {name: entry for name, entry in record.items() if name not in self.names}
        record |= {path.name: [self.command, _digest(path)] for path in staged.iterdir()}
        text = json.dumps({"written by lbmx": record}, indent=1, sort_keys=True)
        (staged / RECORD).write_text(text, encoding="utf-8")
        atomic.swap(staged, earlier + [RECORD] * (self.folder / RECORD).exists())

    def _present(self) -> list[Path]:
        return [self.folder / name for name in self.names if os.path.lexists(self.folder / name)]

    def _record(self) -> dict[str, list[str]]:
        path = self.folder / RECORD
        try:
            entries = json.loads(path.read_bytes())["written by lbmx"] if path.exists() else {}
            return {name: [command, digest] for name, (command, digest) in entries.items()}
        except (ValueError, LookupError, TypeError, AttributeError):
            raise FileExistsError(
                f"{path} is damaged; remove it, or choose another --out"
            ) from None

    def _earlier(self, record: dict[str, list[str]]) -> list[str]:
        """The files to be replaced. Raises unless lbmx wrote them, and they are a whole result."""
        present = self._present()
        unlisted = [path for path in present if path.name not in record]
        known = {name: command for name, (command, _) in record.items()}
        signed = signatures.results(self.folder) if unlisted else {}
        known = {name: x for name, x in signed.items() if x not in known.values()} | known
        for path in present:
            plain = path.is_file() and not path.is_symlink() and path.name in known
            if not plain or (path not in unlisted and _digest(path) != record[path.name][1]):
                raise FileExistsError(
                    f"{path} is in the way, and is not as lbmx wrote it; move it, or choose "
                    "another --out"
                )
            command = known[path.name]
            others = {name for name in known if known[name] == command} - set(self.names)
            if any((self.folder / name).exists() for name in others):
                raise FileExistsError(
                    f"{self.folder} holds the results of lbmx {command}, whose {path.name} would "
                    "be lost; choose another --out"
                )
        return [path.name for path in present]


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


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
