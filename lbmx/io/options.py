"""What the caller of `read` has settled, and how messages name the ways to settle more."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

_CHOICES = {
    "layout": ("table", "long", "edges"),
    "blank": ("missing", "zero"),
    "unstored": ("zero", "missing"),
    "repeats": ("sum", "mean", "last"),
    "totals": ("drop", "keep"),
    "spellings": ("merge", "keep"),
    "decimal": (".", ","),
}
_SWITCHES = "graph", "directed", "transpose", "header"
_OF_COMMANDS = {"variables", "explains", "time", "period", "unused"}
_VALUE = r"""'[^']*'|"[^"]*"|[\d,-]*\d|\w+|\S"""
_FLAG = re.compile(rf"--(no-|un(?=directed))?([a-z][a-z-]*)(?: ({_VALUE}))?")


@dataclass
class Options:
    """The arguments of `lbmx.read`, which documents them, and five that only commands give."""

    transpose: bool = False
    drop: Any = ()
    label: Any = None
    graph: bool = False
    directed: bool | None = None
    layout: str | None = None
    values: Any = ()
    unstored: str | None = None
    repeats: str | None = None
    select: str | None = None
    header: bool | None = None
    row_names: str | bool | None = None
    skip_lines: Any = frozenset()
    categorical: Any = ()
    missing: Any = ()
    blank: str | None = None
    totals: str | None = None
    spellings: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    variables: frozenset[str] = frozenset()  # the columns that a fitted model has
    explains: bool = False  # whether these are features, which may well be years or classes
    time: str | None = None  # the column by which pairs fall into periods
    period: str | None = None  # the width of those
    # Where several files share the options, those that cannot act on this one are noted here.
    unused: list[str] | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (given := getattr(self, name)) not in (None, *choices):
                wrong = f"--{name} takes {listing(choices)}, not {given!r}"
                raise ValueError(name_arguments(wrong))
        for name in "drop", "values", "categorical", "missing":
            given = getattr(self, name)
            several = isinstance(given, Iterable) and not isinstance(given, str)
            setattr(self, name, tuple(map(str, given if several else {given} - {None})))
        self.label = None if self.label is None else str(self.label)
        if not isinstance(self.row_names, bool | None):
            self.row_names = str(self.row_names)
        self.skip_lines = frozenset(self.skip_lines)

    def cannot_act(self, why: str, what: str) -> None:
        """An option that cannot act is an error: ignoring it would hide a misread."""
        if self.unused is None:
            raise ValueError(why)
        self.unused.append(what)

    def refuse(self, names: Iterable[str], kind: str) -> None:
        for name in sorted(names):
            if getattr(self, name) != getattr(Options, name):
                self.cannot_act(f"{flag_of(name)} does not apply to {kind}", flag_of(name))

    def columns(self, option: str, names: Sequence[str], noun: str = "column") -> list[int]:
        """Positions of the columns given by name, by number from 1 as 3 or #3, or as `a,b,c`."""
        given, flag, found = getattr(self, option), flag_of(option), []
        wanted = list(given) if isinstance(given, tuple) else [given] * isinstance(given, str)
        for name in wanted:
            matches = [j for j, other in enumerate(names) if other == name]
            loose = (j for j, x in enumerate(names) if x.casefold() == name.strip().casefold())
            matches, number = matches or list(loose), name.removeprefix("#")
            if matches or (number.isdecimal() and 1 <= int(number) <= len(names)):
                found += matches or [int(number) - 1]
            elif "," in name.strip(","):
                wanted += filter(None, name.split(","))
            else:
                known = f"names are {listing(names)}" if any(names) else f"{noun}s have no names"
                why = f"no {noun} is called {name!r}; the {known}, and there are {len(names)}"
                self.cannot_act(f"{flag}: {why}", f"{flag} {name}")
        return found

    def column(self, option: str, names: Sequence[str], noun: str = "column") -> int | None:
        if len(found := self.columns(option, names, noun)) > 1:
            flag = flag_of(option)
            raise ValueError(f"{flag} takes one {noun}, and {len(found)} match; give its number")
        return found[0] if found else None

    def choose(self, likely: Sequence[str], present: Sequence[str], noun: str) -> str:
        """The sheet or variable that `select` names, or else the only likely one."""
        if self.select in present:
            return str(self.select)
        if self.select is not None:
            why = f"no {noun} is called {self.select!r}; there are {listing(present)}"
            self.cannot_act(f"--select: {why}", "--select")
        if not likely:
            raise ValueError(f"no {noun} holds a matrix; there are {listing(present)}")
        if len(likely) > 1:
            raise ValueError(f"the {noun}s {listing(likely)} hold data; name one with --select")
        return likely[0]


ARGUMENTS = {field.name for field in fields(Options)} - _OF_COMMANDS


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def name_arguments(message: str) -> str:
    """The message, followed by the arguments of `lbmx.read` for the flags that it names."""
    found = []
    for negated, flag, value in _FLAG.findall(message):
        if (name := flag.replace("-", "_")) not in ARGUMENTS:
            continue
        if negated or name in _SWITCHES:
            value = not negated
        elif name == "skip_lines" and (span := re.fullmatch(r"([\d,]+)(?:-(\d+))?", value)):
            value = f"range({span[1]}, {int(span[2]) + 1})" if span[2] else f"[{value}]"
        elif value in _CHOICES.get(name, ()) or re.fullmatch(r"\d+,[\d,]+", value):
            value = repr(value)
        elif not re.match(r"""['"\d]""", value):
            value = "..."
        found.append(f"{name}={value}")
    return message + (f" (in Python: {', '.join(dict.fromkeys(found))})" if found else "")


def listing(names: Any, most: int = 8) -> str:
    shown = ", ".join(quoted(name) for name in names[:most]) or "none"
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def quoted(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 50 else text[:47] + "...")


def joined(*notes: object) -> str:
    """The notes on how a file was read, less those that are empty."""
    return ", ".join(str(note) for note in notes if note)
