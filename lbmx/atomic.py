"""Write a file, or several that belong together, whole or not at all.

The work is done in a hidden scratch folder beside the target, where a rename needs no space.
Several files change places in three steps, so the folder never shows files of two results:

1. the earlier files move to `old`;
2. `staged` is renamed `ready`;
3. the files of `ready` move in.

Whoever finds the scratch folder of a dead process puts back `ready` if it exists, or else `old`.
"""

import os
import shutil
import signal
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

_SCRATCH = ".lbmx-"
_FAULTS = "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL"  # a handler that returned would meet them again


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` at once if the block ends without error."""
    path = Path(path).expanduser()
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is written to, and stays
            with path.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))  # and so does a link
        with staging(target.parent) as staged:
            with (staged / target.name).open("wb") as file:
                yield file
            _finish(staged / target.name, target)
            (staged / target.name).replace(target)
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield an empty hidden folder inside `folder`, which is locked while its process lives."""
    restore(folder)
    scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=folder))
    try:
        with ExitStack() as held:
            with suppress(OSError, NotImplementedError):  # a file system without locks
                held.enter_context(FileLock(scratch / "lock", timeout=1))
            (scratch / "staged").mkdir()
            yield scratch / "staged"
    finally:
        _put_back(scratch)


def swap(staged: Path, earlier: Iterable[str]) -> None:
    """Replace the `earlier` files of a folder by those that `staging` holds for it."""
    folder, old, ready = staged.parent.parent, staged.with_name("old"), staged.with_name("ready")
    names = sorted(os.listdir(staged))
    for name in names:
        _finish(staged / name, folder / name)
    moves = [(folder / name, old / name) for name in earlier]
    moves += [(staged, ready), *((ready / name, folder / name) for name in names)]
    done = []
    with _signals_put_off():
        old.mkdir()
        if others := set(folder.glob(f"{_SCRATCH}*/old")) - {old}:
            raise FileExistsError(f"another run is writing there, in {min(others).parent.name}")
        try:
            for source, target in moves:
                if os.path.lexists(target):
                    raise FileExistsError(f"{target} has appeared since the work began")
                source.replace(target)
                done.append((source, target))
        except BaseException:
            for source, target in reversed(done):
                target.replace(source)
            raise


def restore(folder: Path) -> None:
    """Make whole the result that a killed run left half moved, and remove its scratch folder."""
    for lock in folder.glob(f"{_SCRATCH}*/lock"):
        with suppress(OSError, NotImplementedError):  # locked, gone, or another user's
            scratch, parts = lock.parent, set(os.listdir(lock.parent)) - {"lock"}
            if parts and parts <= {"staged", "ready", "old", "new"} and not scratch.is_symlink():
                with FileLock(lock, timeout=0):
                    _put_back(scratch)


def _put_back(scratch: Path) -> None:
    """Any step can be taken again, and a file that has since taken a name stays."""
    old, ready, new = (scratch / name for name in ("old", "ready", "new"))
    # Version 0.2 moved files in from `new`, with no rename to say that it had begun.
    if new.is_dir() and any((scratch.parent / path.name).exists() for path in old.glob("*")):
        new.rename(ready)
    for path in sorted((ready if ready.exists() else old).glob("*")):
        if not os.path.lexists(scratch.parent / path.name):
            path.replace(scratch.parent / path.name)
    shutil.rmtree(old, ignore_errors=True)  # first, since without `ready` it would be put back
    shutil.rmtree(scratch, ignore_errors=True)


def _finish(new: Path, old: Path) -> None:
    """Put a file on the disk, with the owner and the permissions of the one that it replaces."""
    with new.open("r+b") as file:
        os.fsync(file.fileno())
    if old.exists():
        was = old.stat()
        for owner in (-1, was.st_gid), (was.st_uid, -1):
            with suppress(OSError, AttributeError):  # not ours to give, or Windows
                os.chown(new, *owner)
        with suppress(OSError, AttributeError):  # no access control list, or not Linux
            os.setxattr(new, "system.posix_acl_access", os.getxattr(old, "system.posix_acl_access"))
        with suppress(PermissionError):  # a file system without modes
            new.chmod(stat.S_IMODE(was.st_mode))


@contextmanager
def _signals_put_off() -> Iterator[None]:
    """A mask would not do: it holds for one thread, and any of JAX's could take the signal."""
    caught: list[int] = []
    handlers = {}
    for number in signal.Signals:
        if number.name not in _FAULTS and signal.getsignal(number) not in (None, signal.SIG_IGN):
            with suppress(OSError, ValueError):  # it cannot be caught, or not by this thread
                handlers[number] = signal.signal(number, lambda sent, _: caught.append(sent))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for sent in caught:
            signal.raise_signal(sent)
