"""What the opening lines of a text file declare about its layout and its size."""

import re
from dataclasses import dataclass

_KONECT = re.compile(
    r"% *(bip|sym|asym)\b[ \t]*(\w*).*\n(?:% *(\d+)[ \t]+(\d+)(?:[ \t]+(\d+))?[ \t]*$)?",
    re.MULTILINE,
)
_KONECT_VALUES = dict.fromkeys(("unweighted", "positive", "posweighted"), "count")
_KONECT_VALUES |= dict.fromkeys(("weighted", "multiweighted"), "rating")
_BAG_OF_WORDS = re.compile(r"(\d+) *\n(\d+) *\n(\d+) *\n(?=\d+[ \t]+\d+[ \t]+\d+ *$)", re.MULTILINE)
_GCT = re.compile(r"#1\.2\s*\n(\d+)\t(\d+)")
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
    values: str = ""  # what a header would call them

    def check_lines(self, count: int) -> None:
        if self.lines is None or count == self.lines:
            return
        # Collections count an undirected edge once, whether it has one line or two.
        if not (self.layout == "edges" and self.lines < count <= 2 * self.lines):
            raise ValueError(
                f"it is truncated or damaged: it declares {self.lines:,} lines of data, and has "
                f"{count:,}. If that is intended, remove the declared sizes"
            )


def find_declared(text: str) -> tuple[Declared, str]:
    """The declaration, and the text with any bare numbers of it blanked out."""
    if found := _KONECT.match(text):
        kind, weights, lines, n, d = found.groups()
        shape, count = ((int(n), int(d or n)), int(lines)) if lines else (None, None)
        layout, directed = ("long", None) if kind == "bip" else ("edges", kind == "asym")
        called = _KONECT_VALUES.get(weights, "")
        return Declared("KONECT", layout, directed, shape, count, called), text
    if found := _BAG_OF_WORDS.match(text):
        n, d, lines = map(int, found.groups())
        blanked = "\n\n\n" + text[found.end() :]
        return Declared("UCI bag of words", "long", None, (n, d), lines, "count"), blanked
    if found := _GCT.match(text):
        return Declared("GCT", "table", lines=int(found[1])), text
    head = text[:2000] if text.startswith("#") else ""
    counts, kind = _SNAP_SIZE.search(head), _SNAP_KIND.search(head)
    if not (counts or kind):
        return Declared(), text
    size = ((int(counts[1]),) * 2, int(counts[2])) if counts else (None, None)
    return Declared("SNAP", "edges", kind and kind[1] == "Directed", *size), text
