"""Saved models: a safetensors file of arrays, one of which is the JSON that puts them together."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from sklearn.utils.validation import check_is_fitted

import lbmx
from lbmx.files import tree
from lbmx.files.output import replacing
from lbmx.models.family import Family

FORMAT, VERSION = "lbmx-model", 1
_TREE = "tree"


def save(model: Any, path: str | Path) -> None:
    """Write a fitted estimator whole. An earlier file is replaced only once the new one is done."""
    check_is_fitted(model)
    writer = tree.Writer()
    content = {"model": writer.write(model), "declarations": writer.declarations()}
    text = json.dumps(content, allow_nan=False, separators=(",", ":")).encode()
    arrays = writer.arrays | {_TREE: np.frombuffer(text, np.uint8)}
    header = {
        "format": FORMAT,
        "version": str(VERSION),
        "lbmx": lbmx.__version__,
        "checksum": _checksum(arrays),
    }
    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, header))


def load(path: str | Path, family: Any = None) -> Any:
    """Open a model that `save` wrote. Nothing in the file is run.

    Parameters
    ----------
    path : str or Path
    family : family, list or dict, optional
        The declared families that the model was fitted with, which a file cannot hold: one, a
        list, or the mapping that `family` was. Built-in families are in the file.

    Raises
    ------
    ValueError
        If the file is foreign, damaged or of a later version, or a declared family is missing.

    Examples
    --------
    >>> import lbmx, numpy as np, tempfile
    >>> model = lbmx.multiway.MFA(2).fit(np.random.default_rng(0).normal(size=(20, 3, 4)))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/mfa.lbmx")
    ...     lbmx.load(f"{folder}/mfa.lbmx").scores_.shape
    (20, 2)
    """
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder, not a saved model")
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file")
    try:
        arrays = _arrays(path)
        reader, content = tree.Reader(arrays), json.loads(arrays[_TREE].tobytes())
        reader.declare(content["declarations"], _families(family))
        return reader.read(content["model"])
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(
            f"{path}: it is damaged, or from a later version of lbmx ({error!r})"
        ) from error


def _arrays(path: Path) -> dict[str, np.ndarray]:
    """safetensors checks the declared sizes against the file's own before it reads any."""
    try:
        with safetensors.safe_open(path, "np") as file:
            header = file.metadata() or {}
            if header.get("format") != FORMAT:
                raise ValueError("it holds tensors, but is not a saved lbmx model")
            if int(header["version"]) > VERSION:
                raise ValueError(
                    f"its format has version {header['version']}, from lbmx {header['lbmx']}, and "
                    f"this one reads up to {VERSION}; upgrade lbmx"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError("it is not a saved lbmx model, or it is cut short") from error
    if _checksum(arrays) != header["checksum"]:
        raise ValueError("it is damaged: its content does not match its checksum")
    return arrays


def _checksum(arrays: Mapping[str, np.ndarray]) -> str:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), total)
        total = zlib.crc32(array.data, total)
    return str(total)


def _families(given: Any) -> list[Family]:
    if isinstance(given, Mapping):
        given = list(given.values())
    if isinstance(given, list | tuple):
        return [family for item in given for family in _families(item)]
    return [given] if isinstance(given, Family) else []
