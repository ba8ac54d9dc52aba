"""NumPy, SciPy and MATLAB files: one matrix, perhaps among its names and classes."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
import scipy.io
from scipy import sparse

from lbmx.data.named import NamedMatrix
from lbmx.io import limits
from lbmx.io.options import Options
from lbmx.io.source import parsing
from lbmx.io.tables import cells

# A variable's shape, and whether it holds "numbers", a "sparse" matrix, "text" or "other" things.
Declared = tuple[tuple[int, ...], str]


def read_npy(path: Path, options: Options) -> NamedMatrix:
    with parsing("a NumPy array"), path.open("rb") as stream:
        shape, kind = _declared(stream)
    limits.check_shape(shape)
    if kind != "numbers":
        raise ValueError("it holds text, records or pickled objects, not numbers")
    with parsing("a NumPy array"):
        data = np.array(np.load(path, mmap_mode="r"))  # Mapping finds a short file at once.
    return NamedMatrix(data, source="a NumPy array")


def read_npz(path: Path, options: Options) -> NamedMatrix:
    variables = {}
    with parsing("a NumPy archive"), ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as stream:
                variables[member.removesuffix(".npy")] = _declared(stream)

    def load(name: str) -> Any:
        limits.check_shape((1, 1), math.prod(variables[name][0]))
        with parsing("a NumPy archive"), np.load(path) as arrays:
            return arrays[name]

    if not {"format", "shape", "data"} <= set(variables):
        return _from_variables(variables, load, options)
    options.refuse({"select", "label"}, "a saved sparse matrix")
    stored = max(math.prod(shape) for shape, _ in variables.values())
    limits.check_shape(tuple(load("shape").tolist()), stored)
    with parsing("a saved sparse matrix"):
        data = sparse.load_npz(path)
    return NamedMatrix(data, source="a SciPy sparse matrix")


def read_mat(path: Path, options: Options) -> NamedMatrix:
    with parsing("a MATLAB file"):
        version, _ = scipy.io.matlab.matfile_version(path)
        listed = scipy.io.whosmat(path) if version < 2 else None
    if listed is None:
        raise ValueError("MATLAB's -v7.3 format is not read; save it again with -v7")
    kinds = {"sparse": "sparse", "cell": "text", "char": "text"}
    kinds |= dict.fromkeys(("struct", "object", "function", "opaque", "unknown"), "other")
    variables = {name: (shape, kinds.get(kind, "numbers")) for name, shape, kind in listed}

    def load(name: str) -> Any:
        with parsing("a MATLAB file"):
            value = scipy.io.loadmat(path, variable_names=[name], spmatrix=False)[name]
        if value.dtype == object:  # a cell array, each of whose items is an array
            return np.array(["".join(map(cells.text, np.ravel(item))) for item in value.ravel()])
        return value

    return _from_variables(variables, load, options)


def _declared(stream: IO[bytes]) -> Declared:
    form = np.lib.format
    old = form.read_magic(stream) == (1, 0)
    shape, _, dtype = (form.read_array_header_1_0 if old else form.read_array_header_2_0)(stream)
    return shape, "numbers" if dtype.kind in "biufc" else "text" if dtype.kind == "U" else "other"


def _from_variables(
    variables: dict[str, Declared], load: Callable[[str], Any], options: Options
) -> NamedMatrix:
    numeric = [name for name, (_, kind) in variables.items() if kind in ("numbers", "sparse")]
    likely = [name for name in numeric if sum(side > 1 for side in variables[name][0]) == 2]
    chosen = options.choose(likely, list(variables), "variable")
    shape, kind = variables[chosen]
    if chosen not in numeric:
        raise ValueError(f"--select: variable {chosen!r} does not hold numbers")
    limits.check_shape(shape, 0 if kind == "sparse" else None)

    def vectors(length: int, *kinds: str) -> list[str]:
        fitting = [x for x, (size, _) in variables.items() if math.prod(size) == length in size]
        return [name for name in fitting if variables[name][1] in kinds]

    def names(length: int, other_side: str) -> np.ndarray | None:
        """The one vector of mostly distinct text that fits this side, if there is just one."""
        found = [name for name in vectors(length, "text") if name != options.label]
        found = [name for name in found if shape[0] != shape[1] or other_side not in name.lower()]
        texts = [cells.texts(np.ravel(load(name))) for name in found]
        texts = [text for text in texts if len(set(text)) > length / 2]
        return texts[0] if len(texts) == 1 else None

    sides = names(shape[0], "col"), names(shape[1], "row")
    matrix = NamedMatrix(load(chosen), *sides, source=f"variable {chosen!r}")
    fitting = vectors(shape[options.transpose], "numbers", "text")
    if (label := options.column("label", fitting, "fitting variable")) is None:
        return matrix
    return replace(matrix, classes=cells.as_classes(np.ravel(load(fitting[label])), options))
