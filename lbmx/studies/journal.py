"""A study's finished rows on disk, a line of JSON each, so that a stopped study can resume."""

import json
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from sklearn.base import clone

from lbmx.studies import released
from lbmx.studies.designs import Sample
from lbmx.studies.fingerprints import fingerprint

_HEADER = b'{"format": "lbmx study", "version": 1}\n'
# What a study itself changes, such as a count of calls or a generator's state, is no edit. This
# takes a method's fingerprint after a study in this process to the one that it had before.
_BEFORE: dict[str, str] = {}

Row = dict[str, Any]


class Journal:
    """The rows of some methods. Open it before anything is drawn; it only ever appends.

    An entry has a `key` for the method's name, the sample and the seed; the fingerprint of the
    `method` and the measure; and the `row`. An entry of lbmx 0.1 or 0.2 has no `method`.
    """

    def __init__(self, path: str | Path, methods: Any, measure: Any) -> None:
        self.path, self.methods, self.measure = Path(path), methods, measure
        self.entries: dict[str, list[Row]] = {}
        self.released: dict[str, list[Row]] = {}
        self.told: set[str] = set()
        text = self.path.read_bytes() if self.path.exists() else b""
        if not (text.startswith(_HEADER) or _HEADER.startswith(text)):
            raise ValueError(f"{self.path} exists and is not a study's journal: use another path.")
        for line in text.splitlines()[1:]:
            with suppress(ValueError, KeyError, TypeError):  # cut short: that fit is made again
                if isinstance((entry := json.loads(line))["row"], dict):
                    entries = self.entries if "method" in entry else self.released
                    entries.setdefault(entry["key"], []).append(entry)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._append(_HEADER[len(text) :] or b"\n" * (not text.endswith(b"\n")))
        self.versions = {name: _BEFORE.get(x := self._version(name), x) for name in methods}

    def _append(self, text: bytes) -> None:
        with self.path.open("ab") as file:
            file.write(text)

    def _version(self, name: str) -> str:
        method = self.methods[name]
        with suppress(Exception):  # it is no estimator; or its fits will fail too, and say why
            method = clone(method)
        return fingerprint(method, self.measure)

    def find(self, name: str, key: str, sample: Sample, seed: int) -> Row | None:
        """The method's row for this sample. Where one cannot be trusted, a warning says why."""
        why = ""
        for entry in self.entries.get(key, ()):
            if entry["method"] == self.versions[name]:
                return entry["row"]
            why = "its settings, its code, `measure` or a value that they read has changed"
        try:
            fit = name, self.methods[name], self.measure, sample, seed
            if row := self.released and released.find(self.released, *fit):
                return row
        except released.UnverifiableError as error:
            why = why or f"an earlier lbmx kept too little of {error} to verify them"
        if why and name not in self.told:
            self.told.add(name)
            warnings.warn(f"Any rows of {name!r} in {self.path} are refitted: {why}.", stacklevel=2)
        return None

    def add(self, name: str, key: str, row: Row) -> None:
        entry = {"key": key, "method": self.versions[name], "row": row}
        self._append(json.dumps(entry).encode() + b"\n")

    def close(self) -> None:
        _BEFORE.update({self._version(name): self.versions[name] for name in self.methods})
