"""A study's finished rows on disk, a line of JSON each, so that a stopped study can resume."""

import json
from pathlib import Path
from typing import Any

from sklearn.base import clone

from lbmx.studies.designs import Sample
from lbmx.studies.released import fingerprint
from lbmx.studies.traits import Traits

_HEADER = b'{"format": "lbmx study", "version": 1}\n'

Row = dict[str, Any]


class Journal:
    """Entries by key. It only ever appends to its file.

    An entry has a `key` for the method's name, the sample and the seed, and the `row`. `traits` is
    the digest of the method and the measure, less the `ignored` values that the study itself
    changed. An entry of lbmx 0.1 has no `traits`; one copied from it names it as its `source`.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.entries: dict[str, list[dict[str, Any]]] = {}
        self.copied: set[str] = set()
        text = self.path.read_bytes() if self.path.exists() else b""
        if not (text.startswith(_HEADER) or _HEADER.startswith(text)):
            raise ValueError(f"{self.path} exists and is not a study's journal: use another path.")
        for line in text.splitlines()[1:]:
            try:
                entry = json.loads(line)
                if isinstance(entry["row"], dict):
                    self.entries.setdefault(entry["key"], []).append(entry)
                    self.copied.add(entry.get("source"))
            except (ValueError, KeyError, TypeError):
                continue  # cut short when the study stopped: that fit is made again
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(_HEADER[len(text) :] or b"\n" * (not text.endswith(b"\n")))

    def add(self, **entry: Any) -> None:
        with self.path.open("ab") as file:
            file.write(json.dumps(entry).encode() + b"\n")


class Record:
    """One method's rows in a journal. Make it before the study draws or fits anything.

    Attributes
    ----------
    unchecked : int
        The rows found that lbmx 0.1 wrote for the user's own code, of which it kept no digest.
    """

    def __init__(self, journal: Journal, name: str, method: Any, measure: Any) -> None:
        self.journal, self.name, self.measured = journal, name, measure is not None
        self.released = fingerprint(name, method, measure)
        if hasattr(method, "get_params"):
            method = _unfitted(method)
        self.values = {"method": method, "measure": measure}
        self.traits = Traits(**self.values)
        self.ignored: list[str] = []
        self.unchecked = 0

    def key(self, sample: Sample, mark: str) -> str:
        """`mark` is the fingerprint of the sample and its seed. Only a measure reads the truth."""
        truth = Traits(truth=sample.truth).digest() if self.measured else None
        return fingerprint(self.name, mark, truth)

    def find(self, key: str, mark: str) -> Row | None:
        for entry in self.journal.entries.get(key, ()):
            if entry.get("traits") == self.traits.digest(entry.get("ignored", ())):
                self.unchecked += "source" in entry
                return entry["row"]
        source = fingerprint(self.released, mark)
        if source not in self.journal.entries or source in self.journal.copied:
            return None
        row = self.journal.entries[source][0]["row"]
        if self.traits.coded:  # from here on, an edit is noticed
            self.unchecked += 1
            self.journal.add(key=key, traits=self.traits.digest(), source=source, row=row)
        return row

    def add(self, key: str, row: Row) -> None:
        # What changes while the study runs, such as a count of calls, is no setting.
        changed = self.traits.differences(Traits(**self.values))
        self.ignored = sorted({*self.ignored, *changed})
        self.journal.add(
            key=key, traits=self.traits.digest(self.ignored), ignored=self.ignored, row=row
        )


def _unfitted(estimator: Any) -> Any:
    try:
        return clone(estimator)
    except Exception:  # its fits will fail too, and say why
        return estimator
