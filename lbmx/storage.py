"""Named arrays and one JSON document in a safetensors file, written whole or not at all."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from lbmx import __version__
from lbmx.atomic import replacing

FORMAT, VERSION = "lbmx-model", 3
# The document is an array of bytes, since safetensors limits the size of its header.
_DOCUMENT = {1: "tree", 2: "json", 3: "json"}


class Contents(NamedTuple):
    document: Any
    arrays: dict[str, np.ndarray]
    version: int


def write(path: str | Path, document: Any, arrays: Mapping[str, np.ndarray]) -> None:
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    arrays = {**arrays, _DOCUMENT[VERSION]: np.frombuffer(text, np.uint8)}
    header = {
        "format": FORMAT,
        "version": str(VERSION),
        "lbmx": __version__,
        "checksum": checksum(arrays),
    }
    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, header))


def read(path: Path) -> Contents:
    """safetensors checks the declared sizes against the file's own before it reads any."""
    try:
        with safetensors.safe_open(path, "np") as file:
            header = file.metadata() or {}
            if header.get("format") != FORMAT:
                raise ValueError("it holds tensors, but is not a saved lbmx model")
            if (version := int(header["version"])) > VERSION:
                raise ValueError(
                    f"its format has version {version}, from lbmx {header['lbmx']}, and "
                    f"this one reads up to {VERSION}; upgrade lbmx"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError("it is not a saved lbmx model, or it is cut short") from error
    if checksum(arrays) != header["checksum"]:
        raise ValueError("it is damaged: its content does not match its checksum")
    return Contents(json.loads(arrays.pop(_DOCUMENT[version]).tobytes()), arrays, version)


def checksum(arrays: Mapping[str, np.ndarray]) -> str:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), total)
        total = zlib.crc32(array.data, total)
    return str(total)
