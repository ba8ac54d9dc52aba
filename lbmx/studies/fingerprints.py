"""joblib's hash, with the user's code counted by what it does and reads, and not by its name.

A library's estimator counts by its class's name and the settings that are not the defaults. So
neither a moved class nor a new argument changes a fingerprint.
"""

import dis
import inspect
import random
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from joblib.hashing import NumpyHasher
from sklearn.utils import check_random_state

_LIBRARIES = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
# Their state differs in every process, and each of SciPy's distributions holds the first.
_GLOBAL_GENERATORS = id(check_random_state(None)), id(random.random.__self__)  # type: ignore[attr-defined]


def text(value: Any) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def settings_of(value: Any, kept: Iterable[str] = ()) -> dict[str, Any]:
    """Those of an estimator or a dataclass that are named in `kept`, or are not the defaults."""
    if hasattr(value, "get_params"):
        given = value.get_params(deep=False)
    else:
        given = {each.name: getattr(value, each.name, None) for each in fields(value)}
    defaults = {x.name: repr(x.default) for x in inspect.signature(type(value)).parameters.values()}
    changed = (name for name in given if repr(given[name]) != defaults.get(name))
    return {name: given[name] for name in (*kept, *changed) if name in given}


def is_users(thing: ModuleType | type | FunctionType) -> bool:
    """Whether it comes from a script, a notebook, or a file that is not an installed library's."""
    space = getattr(thing, "__globals__", vars(thing))  # `functools.wraps` leaves it as it is
    module = str(thing.__module__ if isinstance(thing, type) else space.get("__name__"))
    file = getattr(sys.modules.get(module), "__file__", None)
    if module.split(".")[0] in ("lbmx", *sys.builtin_module_names):
        return False
    return module == "__main__" or not (file and any(map(Path(file).is_relative_to, _LIBRARIES)))


def name_of(thing: type | FunctionType) -> str:
    return f"{str(thing.__module__).split('.')[0]} {thing.__qualname__}"


def _steps(code: CodeType) -> Iterator[tuple[str, Any]]:
    """What the code does, inner functions included. Comments and layout have no part in it."""
    yield "arguments", (code.co_argcount, code.co_varnames, code.co_exceptiontable)
    for step in dis.get_instructions(code):
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if step.opname != "EXTENDED_ARG":
            yield from _steps(value) if isinstance(value, CodeType) else [(step.opname, value)]


def _code(function: FunctionType) -> tuple[list, list]:
    """Its steps; and the variables, modules and members of the user's modules that they name."""
    steps, space, read = list(_steps(function.__code__)), function.__globals__, []
    for at, (operation, name) in enumerate(steps):
        if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
            read.append(space.get(name))
        elif operation == "IMPORT_NAME":
            with suppress(Exception):  # the fit will say why, or never come here
                read.append(__import__(name, space, {}, steps[at - 1][1], steps[at - 2][1]))
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            read.append(cell.cell_contents)
    names, seen = sorted({name for _, name in steps if isinstance(name, str)}), set()
    for value in read:  # it grows
        if isinstance(value, ModuleType) and is_users(value) and value not in seen:
            seen.add(value)
            read += [vars(value).get(name) for name in names]
    return steps, read


def _stand_in(value: Any) -> Any:
    """What counts of a value that `pickle` would keep by name, in part, or in no fixed order."""
    if isinstance(value, FunctionType):
        if is_users(value):
            return _code(value), value.__defaults__, value.__kwdefaults__, vars(value)
        made = "<locals>" in value.__qualname__  # from settings, as by `optax.adam(0.02)`
        return name_of(value), made and value.__closure__, vars(value).get("__wrapped__")
    if isinstance(value, type):
        if not is_users(value):
            return name_of(value)
        own = {k: x for k, x in vars(value).items() if not k.startswith(("__", "_abc_"))}
        methods = {k: x for k, x in vars(value).items() if isinstance(x, FunctionType)}
        return value.__qualname__, value.__bases__, own | methods
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, set | frozenset):
        return sorted(map(text, value))
    if isinstance(value, np.ma.MaskedArray):
        return value.data, value.mask
    if id(value) in _GLOBAL_GENERATORS:
        return text(value)
    if hasattr(type(value), "get_params") and not is_users(type(value)):
        learnt = {k: x for k, x in vars(value).items() if "_" in (k[0], k[-1])}
        return type(value), settings_of(value), learnt
    if is_dataclass(value) and not is_users(type(value)):
        return type(value), settings_of(value)
    if callable(value) and "__wrapped__" in dir(value):  # `jax.jit`, `functools.cache`
        state = is_users(type(value)) and vars(value)
        return type(value), value.__wrapped__, getattr(value, "__self__", None), state
    return value


class _Hasher(NumpyHasher):
    dispatch_table = cloudpickle.Pickler.dispatch_table  # for closures, properties and the like

    def __init__(self) -> None:
        super().__init__()
        self.replaced: dict[int, tuple[int, Any]] = {}

    def save(self, value: Any) -> None:
        if id(value) in self.replaced:  # code refers to itself
            return super().save(("again", self.replaced[id(value)][0]))
        if (stand_in := _stand_in(value)) is not value:
            self.replaced[id(value)] = len(self.replaced), value
        try:
            super().save(stand_in)
        except Exception:  # a lock, an open file, a device
            self.replaced[id(value)] = len(self.replaced), value
            super().save((text(value), getattr(value, "__dict__", None)))

    def memoize(self, value: Any) -> None:
        if not isinstance(value, tuple):  # whether two equal ones are the same is an accident
            super().memoize(value)


def fingerprint(*values: Any) -> str:
    """A digest that is the same in every process, and changes with whatever the values do."""
    return _Hasher().hash(values)
