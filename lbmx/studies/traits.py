"""All that decides what a method does: its settings, the user's code, and the values it reads.

Installed libraries, lbmx among them, count by the names of their classes and by the settings that
differ from their defaults. So neither a moved class nor a new argument changes anything.
"""

import dis
import hashlib
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

_MOST_HELD = 100  # entries of a list or a dict that are followed one by one
_DEEPEST = 40
_BOOKKEEPING = "_abc_impl", "_sklearn_auto_wrap_output_keys"

Part = tuple[Any, dict[str, Any]]  # what a value is in itself, and the values that it holds


def array_digest(value: Any) -> list:
    array = np.asarray(value)
    content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return [array.shape, array.dtype.str, hashlib.sha256(content).hexdigest()]


def _digest(plain: Any) -> str:
    return hashlib.sha256(repr(plain).encode()).hexdigest()[:32]


def settings_of(value: Any) -> dict[str, Any]:
    """Those of an estimator or of a dataclass."""
    if hasattr(value, "get_params"):
        return dict(value.get_params(deep=False))
    return {each.name: getattr(value, each.name, None) for each in fields(value)}


def changed_settings(value: Any) -> dict[str, Any]:
    """The settings that are not at their defaults."""
    defaults = inspect.signature(type(value)).parameters
    return {
        name: x
        for name, x in settings_of(value).items()
        if name not in defaults or not _same(x, defaults[name].default)
    }


def _same(value: Any, default: Any) -> bool:
    plain = isinstance(default, str | int | float | tuple)
    return value is default or (plain and repr(value) == repr(default))


def _text(value: Any) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


@cache
def _installed(file: str) -> bool:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(Path(file).is_relative_to(x) for x in [*folders, str(Path(__file__).parents[1])])


def _users(module: str | None) -> bool:
    """Whether a module is the user's own: a script, a notebook, or a file that they can edit."""
    if module == "__main__" or (module or "") not in sys.modules:
        return True
    file = getattr(sys.modules[module or ""], "__file__", None)
    return not _installed(file) if file else module.split(".")[0] not in sys.stdlib_module_names  # type: ignore[union-attr]


def _name(thing: Any) -> str:
    module = thing.__module__
    return thing.__qualname__ if _users(module) else f"{module.split('.')[0]} {thing.__qualname__}"


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    """What the code does, inner functions included. Comments and layout have no part in it."""
    yield "arguments", (code.co_argcount, code.co_varnames, code.co_exceptiontable)
    for step in dis.get_instructions(code):
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if isinstance(value, CodeType):
            yield from _instructions(value)
        else:
            yield step.opname, sorted(map(repr, value)) if isinstance(value, frozenset) else value


def _source(module: str) -> bytes | None:
    """The file of a user's module that a function imports as it runs."""
    with suppress(ImportError, ValueError, OSError):
        spec = find_spec(module)
        if spec and spec.has_location and spec.origin and not _installed(spec.origin):
            return Path(spec.origin).read_bytes()
    return None


def _function(function: FunctionType) -> Part:
    code, held = function.__code__, dict[str, Any]()
    own = not _installed(code.co_filename)
    if own or "<locals>" in function.__qualname__:  # such as `optax.adam(0.02)`
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                held[name] = cell.cell_contents
    if not own:
        return _name(function), held | _wrapped(function)
    steps = list(_instructions(code))
    for operation, name in steps:
        if operation in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
            held[name] = function.__globals__[name]
        elif operation == "IMPORT_NAME":
            held[f"import {name}"] = _source(name)
    attributes = {x for operation, x in steps if operation in ("LOAD_ATTR", "LOAD_METHOD")}
    modules = [(name, x) for name, x in held.items() if isinstance(x, ModuleType)]
    for name, module in modules:  # of a user's module, the attributes that the code names
        for attribute in sorted(attributes):
            if _users(module.__name__) and attribute in vars(module):
                x = held[f"{name}.{attribute}"] = vars(module)[attribute]
                if isinstance(x, ModuleType) and all(x is not seen for _, seen in modules):
                    modules.append((f"{name}.{attribute}", x))
    given = {"defaults": function.__defaults__, "keywords": function.__kwdefaults__}
    return ("code", steps), held | {f".{name}": x for name, x in (given | vars(function)).items()}


def _wrapped(value: Any) -> dict[str, Any]:
    inner = inspect.getattr_static(value, "__wrapped__", None)
    return {} if inner is None else {"wrapped": inner}


def _class(kind: type) -> Part:
    if not _users(kind.__module__):
        return _name(kind), {}
    members = {
        name: x
        for name, x in vars(kind).items()
        if name not in _BOOKKEEPING and (not name.startswith("__") or isinstance(x, FunctionType))
    }
    return ("code", _name(kind)), members | {"bases": kind.__bases__}


def _instance(value: Any) -> Part:
    kind, state = type(value), getattr(value, "__dict__", None)
    if hasattr(value, "get_params"):
        learnt = {k: x for k, x in (state or {}).items() if k[-1] == "_" and k[0] != "_"}
        return "object", {"class": kind} | changed_settings(value) | learnt
    if is_dataclass(value):
        return "object", {"class": kind} | changed_settings(value)
    if _users(kind.__module__):
        slots = (name for base in kind.__mro__ for name in getattr(base, "__slots__", ()))
        state = {name: getattr(value, name, None) for name in slots} | dict(state or {})
        return "object", {"class": kind} | state
    if wrapped := _wrapped(value):
        return _name(kind), wrapped
    if state and kind.__repr__ is object.__repr__:  # such as `scipy.stats.norm(0, 2)`
        plain = str | int | float | tuple | dict | np.ndarray
        return _text(value), {
            k: x for k, x in state.items() if k[0] != "_" and isinstance(x, plain)
        }
    return _text(value), {}


def _part(value: Any) -> Part:
    if value is None or isinstance(value, str | bytes | int | float):
        return value, {}
    if isinstance(value, type):
        return _class(value)
    if isinstance(value, ModuleType):
        return value.__name__, {}
    if isinstance(value, FunctionType):
        return _function(value)
    if isinstance(value, MethodType):
        return "method", {"function": value.__func__, "self": value.__self__}
    if isinstance(value, staticmethod | classmethod):
        return "method", {"function": value.__func__}
    if isinstance(value, property | cached_property):
        return "property", {"function": getattr(value, "fget", None) or value.func}  # type: ignore[union-attr]
    if isinstance(value, partial):
        return "partial", {"function": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, pd.DataFrame):
        return "frame", {"all": [value.columns, pd.util.hash_pandas_object(value).to_numpy()]}
    if sp.issparse(value):
        cells = value.tocoo()
        return [cells.shape, *map(array_digest, (*cells.coords, cells.data))], {}
    if hasattr(type(value), "__array__"):
        with suppress(TypeError, ValueError):
            return array_digest(value), {}
    if isinstance(value, Mapping):
        return sorted(map(_text, value)), {_text(key): x for key, x in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_text, value)), {}
    if isinstance(value, list | tuple):
        return len(value), {str(place): x for place, x in enumerate(value)}
    return _instance(value)


class Traits:
    """A digest of each thing that some values depend on, by the path that leads to it.

    Attributes
    ----------
    digests : dict
    coded : bool
        Whether any of the user's own code is among them.
    """

    def __init__(self, **values: Any) -> None:
        self.digests: dict[str, str] = {}
        self.coded = False
        self._seen: dict[int, tuple[str, Any]] = {}
        for name, value in values.items():
            self._add(name, value, self.digests, 0)

    def _add(self, path: str, value: Any, digests: dict[str, str], depth: int) -> None:
        # Code refers to itself, and much of it is reached by several paths.
        once = isinstance(value, type | FunctionType)
        if id(value) in self._seen or depth > _DEEPEST:
            digests[path] = _digest(self._seen.get(id(value), ("",))[0])
            return
        self._seen[id(value)] = path, value
        own, held = _part(value)
        self.coded |= isinstance(own, tuple) and own[0] == "code"
        whole = len(held) > _MOST_HELD and isinstance(value, list | tuple | Mapping)
        inner: dict[str, str] = {} if whole else digests
        for name in sorted(held):
            self._add(f"{path}/{name}", held[name], inner, depth + 1)
        digests[path] = _digest([own, list(inner.values()) if whole else None])
        if not once:
            del self._seen[id(value)]

    def digest(self, ignored: Any = ()) -> str:
        """One digest for all but the `ignored` paths and what lies beneath them."""
        below = tuple(f"{path}/" for path in ignored)
        kept = (x for x in self.digests.items() if not f"{x[0]}/".startswith(below))
        return _digest(sorted(kept))

    def differences(self, other: "Traits") -> set[str]:
        """The paths at which the two differ, without those that lie beneath another."""
        paths = {path for path, _ in self.digests.items() ^ other.digests.items()}
        return {path for path in paths if path.rpartition("/")[0] not in paths}
