"""Compiled programs, kept between processes in a folder of the user's own.

A program that holds only lbmx's code is found by its arguments, with no tracing. Any other is
traced, and found by its text. Whatever goes wrong with the folder only costs a compilation.
"""

import dataclasses
import hashlib
import os
import pickle
import platform
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize

MOST_BYTES, MOST_ENTRIES = 2**30, 5000
_DIGEST = 32  # bytes


def folder() -> Path | None:
    """None if JAX's own cache is set or is off, or if another user could write here.

    An entry is code, so it is as much trusted as the user's own files.
    """
    from platformdirs import user_cache_path

    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]:
        return None
    with suppress(OSError, RuntimeError):
        path = user_cache_path("lbmx") / "programs"
        path.mkdir(0o700, parents=True, exist_ok=True)
        stat = path.stat()
        if os.name != "posix" or (stat.st_uid == os.getuid() and not stat.st_mode & 0o077):
            return path if jax.device_count() == 1 else None
    return None


@cache
def _machine() -> list[Any]:
    """All that a program's code depends on, beside the call and JAX's settings."""
    sources = [(x.name, x.stat()) for x in sorted(Path(__file__).parents[1].rglob("*.py"))]
    found: list[Any] = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in sources]
    found += map(version, ("jax", "jaxlib", "numpy", "numpyro", "optax"))
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        found += sorted({x for x in lines if x.startswith(("flags", "Features", "model name"))})
    device = jax.devices()[0]
    return [*found, platform.platform(), device.device_kind, device.client.platform_version]


def _described(value: Any) -> Any:
    """Plain data that stand for a static argument in full.

    It is a TypeError if that holds other code, or an object that equals only itself, as files do.
    """
    if value is None or isinstance(value, bool | int | float | str | range | np.dtype):
        return value
    if isinstance(value, np.generic):
        return value.dtype, _described(value.item())
    if isinstance(value, jax.tree_util.PyTreeDef):
        return _described([value.node_data(), value.children()])
    if isinstance(value, tuple | list | dict):
        parts = value.items() if isinstance(value, dict) else value
        return type(value).__name__, *map(_described, parts)
    named = value if isinstance(value, type) or hasattr(value, "__code__") else type(value)
    name = f"{named.__module__}.{named.__qualname__}"
    if name.startswith(("lbmx.", "builtins.")) and "<" not in name:
        if named is value and not hasattr(value, "__self__"):
            return name
        if dataclasses.is_dataclass(value) and type(value).__eq__ is not object.__eq__:
            return name, *(_described(getattr(value, x.name)) for x in dataclasses.fields(value))
    raise TypeError(name)


def _path(home: Path, *what: Any) -> Path:
    settings = jax.config.values, jax.numpy.result_type(float), os.environ.get("XLA_FLAGS")
    return home / hashlib.sha256(repr((_machine(), settings, what)).encode()).hexdigest()


def _read(path: Path, inputs: Any, outputs: Any = None) -> Callable | None:
    with suppress(Exception):
        content = path.read_bytes()
        if hashlib.sha256(content[_DIGEST:]).digest() == content[:_DIGEST]:
            code, own = pickle.loads(content[_DIGEST:])
            program = deserialize_and_load(code, inputs, own if outputs is None else outputs)
            with suppress(OSError):
                path.touch()
            return program
    return None


def _write(path: Path, program: Any, whole: bool) -> None:
    with suppress(Exception):  # a program that calls the host cannot be kept
        code, _, outputs = serialize(program)
        content = pickle.dumps((code, outputs if whole else None))
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(hashlib.sha256(content).digest() + content)
        os.replace(file.name, path)
        prune(path.parent)


def prune(home: Path) -> None:
    """Keep the entries that were used last, within the bounds."""
    entries, total = [(x.stat(), x) for x in home.iterdir()], 0
    for count, (stat, path) in enumerate(sorted(entries, key=lambda x: -x[0].st_mtime), 1):
        if (total := total + stat.st_size) > MOST_BYTES or count > MOST_ENTRIES:
            path.unlink(missing_ok=True)


def program(home: Path, call: tuple, inputs: Any, lower: Callable[[], Any]) -> Callable:
    """`call` is the function, then its options and its kind of call. `inputs` is its tree."""
    path = None
    with suppress(TypeError):
        path = _path(home, _described(call))
    if path and (found := _read(path, inputs)):
        return found
    lowered = lower()
    text = lowered.as_text()
    # JAX sets up its own kernels, such as LAPACK's, only as it lowers a program that calls them.
    if not (whole := bool(path) and "@lapack" not in text and jax.default_backend() == "cpu"):
        path = _path(home, text, call[1], jax.tree.leaves(lowered.in_avals))
        if found := _read(path, inputs, lowered.out_tree):
            return found
    assert path
    _write(path, compiled := lowered.compile(), whole)
    return compiled
