"""A model as a JSON tree with its arrays apart, and back.

Null, truth values, finite numbers, text and lists stand for themselves. Anything else is
`{kind: content}`, where the kind is a key of `CLASSES` or one of the few handled here.
"""

import datetime
import math
import pkgutil
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

import jax
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from lbmx.files.registry import CLASSES
from lbmx.models.family import Family

_KINDS = {home: kind for kind, home in CLASSES.items()}


def _frame(index: Any, names: Any, *columns: Any) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(columns)), index).set_axis(names, axis=1)


def _generator(state: dict) -> np.random.Generator:
    kinds = {
        name: getattr(np.random, name)
        for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
    }
    bits = kinds[state["bit_generator"]]()
    bits.state = state
    return np.random.Generator(bits)


def _random_state(state: tuple) -> np.random.RandomState:
    rng = np.random.RandomState()
    rng.set_state(state)
    return rng


def _time_parts(time: datetime.datetime) -> list[str]:
    zone = getattr(time.tzinfo, "key", None) or getattr(time.tzinfo, "zone", None)
    return [time.isoformat(), zone] if zone else [time.isoformat()]


def _time(text: str, zone: str | None = None) -> Any:
    return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)


def _csr_parts(matrix: Any) -> tuple:
    matrix = matrix.tocsr()
    return (matrix.data, matrix.indices, matrix.indptr), matrix.shape


def _csr(parts: tuple, shape: tuple) -> sp.csr_array:
    matrix = sp.csr_array(parts, shape)
    matrix.check_format()
    return matrix


# Kind -> the type, how to take a value apart, and how to put those parts together.
_VALUES: dict[str, tuple[Any, Callable, Callable]] = {
    "float": (float, lambda x: [repr(x)], float),
    "tuple": (tuple, list, lambda *items: items),
    "dict": (Mapping, lambda x: map(list, x.items()), lambda *pairs: dict(pairs)),
    "range": (range, lambda x: (x.start, x.stop, x.step), range),
    "slice": (slice, lambda x: (x.start, x.stop, x.step), slice),
    "bytes": (bytes, lambda x: [x.hex()], bytes.fromhex),
    "dtype": (np.dtype, lambda x: [x.name], np.dtype),
    "time": (datetime.datetime, _time_parts, _time),
    "date": (datetime.date, lambda x: [x.isoformat()], datetime.date.fromisoformat),
    "period": (pd.Period, lambda x: (str(x), x.freqstr), pd.Period),
    "duration": (datetime.timedelta, lambda x: [pd.Timedelta(x).value], pd.Timedelta),
    "clock": (datetime.time, lambda x: [x.isoformat()], datetime.time.fromisoformat),
    "decimal": (Decimal, lambda x: [str(x)], Decimal),
    "uuid": (UUID, lambda x: [str(x)], UUID),
    "frozenset": (frozenset, list, lambda *items: frozenset(items)),
    "na": (type(pd.NA), lambda x: [], lambda: pd.NA),
    "interval": (pd.Interval, lambda x: (x.left, x.right, x.closed), pd.Interval),
    "index": (pd.Index, lambda x: [x.to_numpy()], pd.Index),
    "series": (pd.Series, lambda x: (x.to_numpy(), x.index), pd.Series),
    "frame": (
        pd.DataFrame,
        lambda x: (x.index, x.columns, *(column.to_numpy() for _, column in x.items())),
        _frame,
    ),
    "sparse": (sp.sparray | sp.spmatrix, _csr_parts, _csr),
    "generator": (np.random.Generator, lambda x: [x.bit_generator.state], _generator),
    "random_state": (np.random.RandomState, lambda x: [x.get_state()], _random_state),
}


class UnstorableError(TypeError):
    """A value that is code, or of a class that the format does not list."""


@dataclass(frozen=True, repr=False)
class Unsaved:
    """Stands for a setting that was code. The model predicts, but a refit needs it set again."""

    description: str

    def __repr__(self) -> str:
        return f"<not saved: {self.description}>"


def _kind(value: Any) -> str | None:
    return _KINDS.get(f"{type(value).__module__}.{type(value).__qualname__}")


def _sites(family: Family) -> list[list]:
    return [[site.name, site.scope, list(site.shape)] for site in family.sites]


@dataclass
class Writer:
    """Collects the arrays, each once, and the declarations that stay outside the file."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    declared: list[Family] = field(default_factory=list)
    _seen: dict[int, tuple[Any, Any]] = field(default_factory=dict)

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufUS":
            value = value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, list):
            return [self.write(item) for item in value]
        if isinstance(value, type) and issubclass(value, np.floating | float):
            return self.write(np.dtype(value))
        if isinstance(value, np.ndarray | jax.Array):
            if id(value) not in self._seen:
                self._seen[id(value)] = value, self._array(np.asarray(value))
            return self._seen[id(value)][1]
        if isinstance(value, Unsaved):
            return {"unsaved": value.description}
        if isinstance(value, Family) and not _kind(value.declaration):
            return {"declared": self._declared(value)}
        if kind := _kind(value):
            return {kind: self._fields(value)}
        if not hasattr(value, "_fields"):  # a named tuple would come back as a plain one
            for kind, (type_, parts, _) in _VALUES.items():
                if isinstance(value, type_):
                    return {kind: [self.write(part) for part in parts(value)]}
        raise UnstorableError(f"a saved model cannot hold a {type(value).__qualname__}")

    def _array(self, array: np.ndarray) -> dict:
        if array.dtype.kind in "mM":
            return {"times": [array.dtype.name, self._array(array.astype(np.int64))]}
        if array.dtype.kind not in "biuf":
            items = [self._name(item) for item in array.ravel().tolist()]
            return {"names": [list(array.shape), array.dtype.kind == "U", items]}
        key = str(len(self.arrays))
        self.arrays[key] = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        return {"array": key}

    def _name(self, name: Any) -> Any:
        try:
            if isinstance(name, np.datetime64):
                name = pd.Timestamp(name)
            return self.write(tuple(name) if isinstance(name, tuple) else name)
        except UnstorableError:
            warnings.warn(f"Names of type {type(name).__name__} are saved as text.", stacklevel=1)
            return str(name)

    def _declared(self, family: Family) -> dict:
        known = [(each.declaration, each.scope) for each in self.declared]
        key = family.declaration, family.scope
        if key not in known:
            self.declared.append(family)
        return {"number": [*known, key].index(key), "bound": self.write(family.covariates)}

    def _fields(self, value: Any) -> dict:
        if isinstance(value, BaseEstimator):
            learnt = vars(value)
            names = ["_fitted"] if "_fitted" in learnt else [x for x in learnt if x.endswith("_")]
            # What was learnt comes first: only there is a declared family bound to its covariates.
            return {
                "learnt": {name.strip("_"): self.write(learnt[name]) for name in names},
                "settings": {k: self._setting(k, x) for k, x in value.get_params(False).items()},
            }
        names = [f.name for f in fields(value) if f.init] if is_dataclass(value) else value._fields
        return {name: self.write(getattr(value, name)) for name in names}

    def _setting(self, name: str, value: Any) -> Any:
        try:
            return None if name == "mesh" else self.write(value)  # devices belong to one machine
        except UnstorableError as error:
            warnings.warn(
                f"The setting `{name}` is left out, since {error}. The loaded model has all its "
                "results; set it again before a refit.",
                stacklevel=1,
            )
            return {"unsaved": getattr(value, "name", "") or type(value).__name__}

    def declarations(self) -> list[dict]:
        """What the families given to `load` are checked against."""
        return [
            {"name": each.name, "bound": self.write(each.covariates), "sites": _sites(each)}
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
            bound = Family(family.declaration, family.scope, self.read(wanted["bound"]))
            if _sites(bound) != wanted["sites"]:
                raise ValueError(
                    f"the family {name!r} had the sites {wanted['sites']} when it was fitted, and "
                    f"now has {_sites(bound)}"
                )
            self.declared.append(family)

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        if kind in _VALUES:
            return _VALUES[kind][2](*self.read(content))
        if kind in CLASSES:
            return self._instance(pkgutil.resolve_name(CLASSES[kind]), content)
        match kind:
            case "array":
                return self.arrays[content]
            case "times":
                return self.read(content[1]).astype(content[0])
            case "names":
                shape, text, items = content
                names = np.fromiter(self.read(items), object, len(items)).reshape(shape)
                return names.astype(str) if text else names
            case "declared":
                family = self.declared[content["number"]]
                return Family(family.declaration, family.scope, self.read(content["bound"]))
            case "unsaved":
                return Unsaved(content)
        raise ValueError(f"it holds a {kind!r}, which this version of lbmx does not know")

    def _instance(self, cls: type, content: dict) -> Any:
        if not issubclass(cls, BaseEstimator):
            return cls(**{name: self.read(x) for name, x in content.items()})
        model = cls(**{name: self.read(x) for name, x in content["settings"].items()})
        for name, value in content["learnt"].items():
            if name == "fitted":
                model._adopt(self.read(value))
            else:
                setattr(model, name.strip("_") + "_", self.read(value))
        return model
