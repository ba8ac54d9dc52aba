"""Refuse work that cannot fit in memory, before any of it is taken."""

from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_MODEST = 2**27  # bytes that are taken without asking


class TooLargeError(MemoryError, ValueError):
    """What was asked for needs more memory than there is."""


def available() -> int:
    """Bytes that this process may still take: of the machine, its container and its own limit."""
    process = psutil.Process()
    used, room = process.memory_info(), [psutil.virtual_memory().available]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # no container, or "max"
            room.append(int(Path(path).read_text()) - used.rss)
    for name, taken in ("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data"):
        if hasattr(process, "rlimit") and (limit := process.rlimit(getattr(psutil, name))[0]) > 0:
            room.append(limit - getattr(used, taken))
    return max(min(room), 0)


def require(size: float, what: str, cure: str) -> None:
    """Raise `TooLargeError` unless `size` bytes are free. `what` is the sentence's subject."""
    if size > _MODEST and size > (room := available()):
        raise TooLargeError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, and {room / 1e9:,.1f} GB is "
            f"free. {cure}"
        )
