"""What the caller of `read` has settled, and how they name a column."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True)
class Options:
    """The arguments of `lbmx.read`, which documents them."""

    transpose: bool = False
    drop: tuple[str, ...] = ()
    label: str | None = None
    graph: bool = False
    directed: bool | None = None
    layout: str | None = None
    values: str | None = None
    select: str | None = None
    header: bool | None = None
    row_names: str | bool | None = None
    skip_lines: frozenset[int] = frozenset()
    categorical: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    blank: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def refuse(self, names: set[str], kind: str) -> None:
        """An option that cannot act is an error: ignoring it would hide a misread."""
        for field in fields(self):
            if field.name in names and getattr(self, field.name) != field.default:
                raise ValueError(f"--{field.name.replace('_', '-')} does not apply to {kind}")


def locate(wanted: Sequence[str], names: Sequence[str], flag: str) -> list[int]:
    """Positions of the columns given by name, or else by their number from 1, or as `a,b,c`."""
    found = []
    for name in wanted:
        matches = [j for j, other in enumerate(names) if other == name] or [
            j for j, other in enumerate(names) if other.casefold() == name.strip().casefold()
        ]
        if not matches and name.isdecimal() and 1 <= int(name) <= len(names):
            matches = [int(name) - 1]
        if not matches and len(listed := [each for each in name.split(",") if each]) > 1:
            matches = locate(listed, names, flag)
        if not matches:
            known = f"names are {listing(names)}" if any(names) else "columns have no names"
            raise ValueError(
                f"{flag}: no column is called {name!r}; the {known}, "
                f"and numbers run from 1 to {len(names)}"
            )
        found += matches
    return found


def locate_one(wanted: str, names: Sequence[str], flag: str) -> int:
    found = locate([wanted], names, flag)
    if len(found) > 1:
        raise ValueError(f"{flag}: {len(found)} columns are called {wanted!r}; give its number")
    return found[0]


def choose(wanted: str | None, likely: Sequence[str], present: Sequence[str], noun: str) -> str:
    """The sheet or variable that `--select` names, or else the only likely one."""
    if wanted is not None and wanted not in present:
        raise ValueError(f"--select: no {noun} is called {wanted!r}; there are {listing(present)}")
    if wanted is None and not likely:
        raise ValueError(f"no {noun} holds a matrix; there are {listing(present)}")
    if wanted is None and len(likely) > 1:
        raise ValueError(f"several {noun}s hold data ({listing(likely)}); name one with --select")
    return likely[0] if wanted is None else wanted


def listing(names: Sequence[object] | np.ndarray, most: int = 8) -> str:
    shown = ", ".join(quoted(name) for name in names[:most]) or "none"
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def quoted(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 50 else text[:47] + "...")
