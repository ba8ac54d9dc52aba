"""Open a file, and turn a library's failure on it into one plain sentence."""

import gzip
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from lbmx.io import limits


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Wrap a library's parser, which on a damaged file may raise any exception at all."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        detail = "".join(filter(str.isprintable, " ".join(str(error).split())))[:160]
        raise ValueError(
            f"it is truncated, damaged or not {kind} ({detail or type(error).__name__})"
        ) from error


def require(package: str, kind: str) -> None:
    if find_spec(package) is None:
        raise ImportError(f"reading {kind} needs the {package} package: pip install {package}")


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_bytes(path: Path) -> bytes:
    limits.check_text_size(path.stat().st_size)
    if not is_gzip(path):
        return path.read_bytes()
    content = bytearray()
    with parsing("gzip"), gzip.open(path) as stream:
        while len(content) <= limits.MAX_TEXT_BYTES and (chunk := stream.read(2**24)):
            content += chunk
    limits.check_text_size(len(content))
    return bytes(content)


def read_text(path: Path, encoding: str | None) -> str:
    """The file's text, with Unix line ends."""
    advice = (
        f"it is not {encoding or 'UTF-8'} text; if it is text, name its encoding with --encoding "
        "(such as cp1252 or utf-16), and otherwise give it its format's suffix"
    )
    try:
        text = read_bytes(path).decode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"--encoding: {encoding!r} is not a known encoding") from None
    except UnicodeError as error:
        raise ValueError(advice) from error
    if "\0" in text:
        raise ValueError(f"it holds a NUL character, so {advice}")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def opening(path: Path) -> bytes:
    """The first bytes, by which some text formats are known."""
    with parsing("gzip"), gzip.open(path) if is_gzip(path) else path.open("rb") as stream:
        return stream.read(4096).removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"\n")


def names_beside(
    matrix: Path, files: Iterable[str], count: int, encoding: str | None
) -> np.ndarray | None:
    """The lines of the first of these files that lies beside the matrix."""
    path = next(filter(Path.is_file, map(matrix.with_name, files)), None)
    if path is None:
        return None
    try:
        lines = read_text(path, encoding).rstrip("\n").split("\n")
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from error
    if len(lines) != count:
        raise ValueError(f"{path.name} has {len(lines):,} names where the matrix needs {count:,}")
    return np.array([line.strip(" ") for line in lines], dtype=object)
