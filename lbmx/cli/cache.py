"""The command line's cache of compiled programs.

JAX can bound a cache itself, but it then lists the whole folder at each write, and stops caching
for good once a kill has parted an entry from its time stamp. So the bound is kept here, once a run.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

MOST_BYTES, MOST_ENTRIES = 2**30, 5000


def _folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("lbmx") / "jax"


def turn_on() -> None:
    """Keep compiled programs between runs, unless the user has set JAX's cache themselves."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with suppress(OSError):  # A read-only home costs time, not the result.
        folder = _folder()
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            prune(folder)
            # JAX reads these when it is imported, which a command that fails early never does.
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = "-1"
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def prune(folder: Path) -> None:
    """Keep the entries last used, within the bounds. Empty ones and JAX's time stamps go."""
    entries, total = [], 0
    for entry in os.scandir(folder):
        with suppress(OSError):  # another run may be pruning too
            stat = entry.stat()
            if entry.name.endswith("-cache") and stat.st_size:
                entries.append((max(stat.st_atime, stat.st_mtime), stat.st_size, entry.path))
            elif entry.name.endswith(("-cache", "-atime")):
                os.unlink(entry.path)
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > MOST_BYTES or count > MOST_ENTRIES:
            with suppress(OSError):
                os.unlink(path)


def mended(warning: object) -> bool:
    """If JAX warns of an entry that was cut short, remove that program's, to be written anew."""
    found = re.match(r"Error reading persistent compilation cache entry for '(.+?)'", str(warning))
    if not found or os.environ.get("JAX_COMPILATION_CACHE_DIR") != str(_folder()):
        return False
    for path in _folder().iterdir():
        if path.name.startswith(found[1] + "-"):
            with suppress(OSError):
                path.unlink()
    return True
