"""A model as a JSON document and named arrays, and back, as `layout` directs.

Null, truth values, finite numbers and text stand for themselves. A JSON list is a tuple, and an
object is a dict or a record. Anything else is an object whose `"$"` says what kind it is.
"""

import math
import pkgutil
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import jax
import numpy as np
import pandas as pd

from lbmx.families.family import Family
from lbmx.results.saving.layout import CODE, KINDS, Model, Record
from lbmx.results.saving.values import VALUES

_KIND_OF = {record.home: kind for kind, record in KINDS.items()}


class UnstorableError(TypeError):
    """A value that is code, or of a class that the format does not list."""


@dataclass(frozen=True, repr=False)
class Unsaved:
    """Stands for a setting that was code. The model predicts, but a refit needs it set again."""

    description: str

    def __repr__(self) -> str:
        return f"<not saved: {self.description}>"


def tagged(kind: str, *parts: Any) -> dict:
    return {"$": kind, "value": list(parts)}


def _kind(value: Any) -> str | None:
    return _KIND_OF.get(f"{type(value).__module__}.{type(value).__qualname__}")


def _sites(family: Family) -> list[list]:
    return [[site.name, site.scope, list(site.shape)] for site in family.sites]


def places(record: Record) -> Iterator[tuple[str, str | None, Any]]:
    """Each attribute, its key, and what lies there. With no key, a record joins its parent."""
    cls = pkgutil.resolve_name(record.home)
    names = getattr(cls, "_fields", None) or [each.name for each in fields(cls)]
    if record.places and (odd := set(names) ^ set(record.places)):
        raise NotImplementedError(
            f"lbmx.results.saving.layout and {record.home} differ in {sorted(odd)}"
        )
    for name in names:
        match record.places.get(name, name):
            case str(key):
                yield name, key, None
            case (key, inner):
                yield name, key, inner
            case inner:
                yield name, None, inner


@dataclass
class Writer:
    """Collects the arrays, each once, and the declarations that stay outside the file."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    declared: list[Family] = field(default_factory=list)
    _seen: dict[int, tuple[Any, Any]] = field(default_factory=dict)

    def write(self, value: Any, at: str = "") -> Any:
        """The JSON of a value. Its arrays are named after `at`, its path in the document."""
        if isinstance(value, np.generic) and value.dtype.kind in "biufUS":
            value = value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, type) and issubclass(value, np.floating | float):
            return self.write(np.dtype(value))
        if isinstance(value, np.ndarray | jax.Array):
            if id(value) not in self._seen:
                self._seen[id(value)] = value, self._array(np.asarray(value), at)
            return self._seen[id(value)][1]
        if isinstance(value, Unsaved):
            return tagged("unsaved", value.description)
        if isinstance(value, Family) and not _kind(value.declaration):
            return tagged("declared", self._number(value), self.write(value.covariates))
        if kind := _kind(value):
            record = KINDS[kind]
            write = self._model if isinstance(record, Model) else self._record
            return {"$": kind} | write(value, record, at)
        if type(value) is tuple:  # a named tuple would come back as a plain one
            return self._each(value, at)
        if isinstance(value, Mapping) and all(isinstance(key, str) and key != "$" for key in value):
            return {key: self.write(item, f"{at}/{key}") for key, item in value.items()}
        for kind, (type_, parts, _) in VALUES.items():
            if isinstance(value, type_):
                return tagged(kind, *self._each(parts(value), at))
        raise UnstorableError(f"a saved model cannot hold a {type(value).__qualname__}")

    def _each(self, values: Any, at: str) -> list:
        return [self.write(value, f"{at}/{i}") for i, value in enumerate(values)]

    def _array(self, array: np.ndarray, at: str) -> dict:
        if array.dtype.kind in "mM":
            return tagged("times", array.dtype.name, self._array(array.astype(np.int64), at))
        if array.dtype.kind not in "biuf":
            items = [self._name(item, at) for item in array.ravel().tolist()]
            return tagged("names", list(array.shape), array.dtype.kind == "U", items)
        name = re.sub(r"[^\w/.-]", "_", at[1:], flags=re.ASCII)
        if name in self.arrays:
            name += f"#{len(self.arrays)}"
        self.arrays[name] = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        return tagged("array", name)

    def _name(self, name: Any, at: str) -> Any:
        try:
            if isinstance(name, np.datetime64):
                name = pd.Timestamp(name)
            return self.write(tuple(name) if isinstance(name, tuple) else name, at)
        except UnstorableError:
            warnings.warn(f"Names of type {type(name).__name__} are saved as text.", stacklevel=1)
            return str(name)

    def _number(self, family: Family) -> int:
        known = [(each.declaration, each.scope) for each in self.declared]
        key = family.declaration, family.scope
        if key not in known:
            self.declared.append(family)
        return [*known, key].index(key)

    def _record(self, value: Any, record: Any, at: str) -> Any:
        if value is None:
            return None
        if type(value) in (list, tuple):
            record = record[0] if isinstance(record, list) else record
            return [self._record(item, record, f"{at}/{i}") for i, item in enumerate(value)]
        node: dict = {}
        for name, key, inner in places(record):
            item = getattr(value, name)
            if key is None:
                node |= self._record(item, inner, at)
            elif inner is None:
                node[key] = self.write(item, f"{at}/{key}")
            elif inner is CODE:
                node[key] = self._maybe_code(item, f"{at}/{key}")
            else:
                node[key] = self._record(item, inner, f"{at}/{key}")
        return node

    def _model(self, model: Any, record: Any, at: str) -> dict:
        # What was learnt comes first: only there is a declared family bound to its covariates.
        if record.fitted:
            learnt = (
                self._record(model._fitted, record.fitted, at) if "_fitted" in vars(model) else {}
            )
        else:
            public = {name[:-1]: x for name, x in vars(model).items() if name.endswith("_")}
            learnt = self.write(public, at)
        settings = {
            # Devices belong to one machine.
            name: None if name == "mesh" else self._maybe_code(value, f"{at}/settings/{name}")
            for name, value in model.get_params(deep=False).items()
        }
        return {"settings": settings} | learnt

    def _maybe_code(self, value: Any, at: str) -> Any:
        try:
            return self.write(value, at)
        except UnstorableError as error:
            warnings.warn(
                f"The setting `{at.rpartition('/')[2]}` is left out, since {error}. The loaded "
                "model has all its results; set it again before a refit.",
                stacklevel=1,
            )
            return tagged("unsaved", getattr(value, "name", "") or type(value).__name__)

    def declarations(self) -> list[dict]:
        """What the families given to `load` are checked against."""
        return [
            {"name": each.name, "covariates": self.write(each.covariates), "sites": _sites(each)}
            for each in self.declared
        ]


@dataclass
class Reader:
    arrays: Mapping[str, np.ndarray]
    declared: list[Family] = field(default_factory=list)

    def declare(self, declarations: list[dict], given: list[Family]) -> None:
        """Find each declaration of the file among the families given: by name, then in order."""
        left = list(dict.fromkeys(given))
        for wanted in declarations:
            name = wanted["name"]
            family = next((each for each in left if each.name == name), None)
            if family is None:
                instead = f", not {[each.name for each in given]}" if given else ""
                raise ValueError(
                    f"it was fitted with the declared family {name!r}{instead}. A file holds no "
                    f"code, so pass that family: lbmx.load(path, family={name})"
                )
            left.remove(family)
            bound = Family(family.declaration, family.scope, self.read(wanted["covariates"]))
            if _sites(bound) != wanted["sites"]:
                raise ValueError(
                    f"the family {name!r} had the sites {wanted['sites']} when it was fitted, and "
                    f"now has {_sites(bound)}"
                )
            self.declared.append(family)

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(self.read, node))
        if not isinstance(node, dict):
            return node
        if "$" not in node:
            return {key: self.read(item) for key, item in node.items()}
        node = dict(node)
        if (kind := node.pop("$")) in KINDS:
            record = KINDS[kind]
            return (self._model if isinstance(record, Model) else self._record)(node, record)
        if kind in VALUES:
            return VALUES[kind][2](*self.read(node["value"]))
        match kind, self.read(node.get("value")):
            case "array", [name]:
                return self.arrays[name]
            case "times", [unit, numbers]:
                return numbers.astype(unit)
            case "names", [shape, text, items]:
                names = np.fromiter(items, object, len(items)).reshape(shape)
                return names.astype(str) if text else names
            case "declared", [number, covariates]:
                family = self.declared[number]
                return Family(family.declaration, family.scope, covariates)
            case "unsaved", [description]:
                return Unsaved(description)
        raise ValueError(f"it holds a {kind!r}, which this version of lbmx does not know")

    def _record(self, node: Any, record: Any) -> Any:
        if node is None:
            return None
        if isinstance(record, list):
            return [self._record(item, record[0]) for item in node]
        if isinstance(node, list):
            return tuple(self._record(item, record) for item in node)
        value = self._take(left := dict(node), record)
        if left:  # without them, the model might answer wrongly
            raise KeyError(*left)
        return value

    def _take(self, node: dict, record: Record) -> Any:
        """Make a record's object from its keys, which leave `node`."""
        values = {}
        for name, key, inner in places(record):
            if key is None:
                values[name] = self._take(node, inner)
            elif key in node:
                plain = inner is None or inner is CODE
                item = node.pop(key)
                values[name] = self.read(item) if plain else self._record(item, inner)
        return pkgutil.resolve_name(record.home)(**values)

    def _model(self, node: dict, record: Any) -> Any:
        model = pkgutil.resolve_name(record.home)(**self.read(node.pop("settings")))
        if not record.fitted:
            for name, value in node.items():
                setattr(model, name.strip("_") + "_", self.read(value))
        elif node:
            model._adopt(self._record(node, record.fitted))
        return model
