"""What the opening lines of a list of pairs declare, in the conventions of three collections."""

import re
from dataclasses import dataclass

_KONECT = re.compile(
    r"% *(bip|sym|asym)\b.*\n(?:% *(\d+)[ \t]+(\d+)(?:[ \t]+(\d+))?[ \t]*$)?", re.MULTILINE
)
_BAG_OF_WORDS = re.compile(r"(\d+) *\n(\d+) *\n(\d+) *\n(?=\d+[ \t]+\d+[ \t]+\d+ *$)", re.MULTILINE)
_SNAP_SIZE = re.compile(r"(?m)^# *Nodes: *(\d+),?\s+Edges: *(\d+)")
_SNAP_KIND = re.compile(r"(?m)^# *(Directed|Undirected) graph\b")


@dataclass(frozen=True)
class Declared:
    """Whatever is None was not declared."""

    collection: str = ""
    layout: str | None = None
    directed: bool | None = None
    shape: tuple[int, int] | None = None
    lines: int | None = None


def find_declared(text: str) -> tuple[Declared, str]:
    """The declaration, and the text with any bare numbers of it blanked out."""
    if found := _KONECT.match(text):
        kind, lines, n, d = found.groups()
        size = ((int(n), int(d or n)), int(lines)) if lines else (None, None)
        directed = None if kind == "bip" else kind == "asym"
        return Declared("KONECT", "long" if kind == "bip" else "edges", directed, *size), text
    if found := _BAG_OF_WORDS.match(text):
        n, d, lines = map(int, found.groups())
        blanked = "\n\n\n" + text[found.end() :]
        return Declared("UCI bag of words", "long", None, (n, d), lines), blanked
    head = text[:2000] if text.startswith("#") else ""
    counts, kind = _SNAP_SIZE.search(head), _SNAP_KIND.search(head)
    if not (counts or kind):
        return Declared(), text
    size = ((int(counts[1]),) * 2, int(counts[2])) if counts else (None, None)
    return Declared("SNAP", "edges", kind and kind[1] == "Directed", *size), text
