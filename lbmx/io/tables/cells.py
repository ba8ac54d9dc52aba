"""What one cell of a table holds: nothing, a number, yes or no, or text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from enum import IntEnum
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lbmx.io.options import Options, quoted

MISSING = ("", "NA", "N/A", "NaN", "NULL", "?", "#N/A", "<NA>")
_MISSING = {word.casefold() for word in MISSING}
_ANSWERS = dict.fromkeys(("y", "yes", "t", "true"), 1.0)
_ANSWERS |= dict.fromkeys(("n", "no", "f", "false"), 0.0)
_NUMBERS = {
    point: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{point}]\d*)?|[{point}]\d+)"
        r"(?:e[-+]?\d+)?|[-+]?inf(?:inity)?",
        re.ASCII,
    )
    for point, group in (".,", ",.")
}


class Kind(IntEnum):
    MISSING = 0
    NUMBER = 1
    ANSWER = 2
    TEXT = 3


def text(cell: Any) -> str:
    """The cell as a name: 7.0 from a spreadsheet is "7"."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip()).replace("\N{NO-BREAK SPACE}", " ")
    if pd.isna(cell) is True:
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def texts(cells: Any) -> np.ndarray:
    codes, distinct = pd.factorize(np.asarray(cells, dtype=object))
    return np.array([*map(text, distinct), ""], dtype=object)[codes]


def are_numeric(frame: pd.DataFrame) -> np.ndarray:
    """Whether each column already holds numbers."""
    return np.array([dtype.kind in "biufc" for dtype in frame.dtypes], dtype=bool)


def one_spelling(names: Any, options: Options) -> np.ndarray:
    """Distinct names, with "Oak" and "oak." made one if the options say so. Asks if they do not."""
    seen: dict[str, str] = {}
    first = [seen.setdefault(_plain(name).rstrip("."), name) for name in names]
    for name, other in zip(names, first, strict=True):
        if other != name and options.spellings is None:
            raise ValueError(
                f"{quoted(other)} and {quoted(name)} differ only in spelling; make them one with "
                "--spellings merge, or keep them apart with --spellings keep"
            )
    return np.array(first if options.spellings == "merge" else names, object)


def as_classes(values: Any, options: Options) -> np.ndarray:
    """Classes as text, with "" for an unknown one."""
    codes, names = pd.factorize(texts(values))
    names = ["" if kind(name, options.missing) == Kind.MISSING else name for name in names]
    return one_spelling(names, options)[codes]


def kind(cell: Any, missing: Sequence[str] = ()) -> Kind:
    """The cell's kind under either decimal mark, for judging a layout before the mark is known."""
    return min(_parse(cell, point, missing)[0] for point in _NUMBERS)


def number(cell: Any) -> float:
    """The cell's value under either decimal mark, or NaN. "y" and "n" are no numbers here."""
    readings = (_parse(cell, point, ()) for point in _NUMBERS)
    return next((value for kind, value in readings if kind == Kind.NUMBER), np.nan)


def parse(frame: pd.DataFrame, options: Options, comma_likely: bool) -> tuple[np.ndarray, ...]:
    """The kinds and the values of all cells. Each distinct text is looked at once."""
    ready = are_numeric(frame)
    values = np.empty(frame.shape, order="F")
    values[:, ready] = frame.iloc[:, ready].to_numpy(dtype=float, na_value=np.nan)
    kinds = (~np.isnan(values)).astype(np.int8)

    codes, distinct = pd.factorize(frame.iloc[:, ~ready].to_numpy(dtype=object).ravel("F"))
    point = options.decimal or _decimal_mark(distinct, comma_likely)
    parsed = _parse_all(distinct, point, options.missing)
    codes = codes.reshape((len(frame), np.sum(~ready)), order="F")
    kinds[:, ~ready], values[:, ~ready] = parsed[codes, 0], parsed[codes, 1]

    for code in options.missing:
        absent = (values == number(code)) & (kinds == Kind.NUMBER)
        kinds[absent], values[absent] = Kind.MISSING, np.nan
    return kinds, values


def _parse_all(cells: np.ndarray, point: str, missing: Sequence[str]) -> np.ndarray:
    """A kind and a value per cell, and a last, missing one for the code -1."""
    parsed = np.full((len(cells) + 1, 2), (Kind.MISSING, np.nan))
    # Most cells are plain decimals, which go several times faster together.
    simple = re.compile(rf"-?[0-9]+(?:[{point}][0-9]+)?").fullmatch
    plain = np.array([type(cell) is str and bool(simple(cell)) for cell in cells], dtype=bool)
    parsed[:-1][plain, 0] = Kind.NUMBER
    parsed[:-1][plain, 1] = [float(cell.replace(",", ".")) for cell in cells[plain]]
    for i in np.flatnonzero(~plain):
        parsed[i] = _parse(cells[i], point, missing)
    return parsed


def _plain(cell: str) -> str:
    if not cell.isascii():
        # Full-width digits and no-break spaces; but a superscript is a footnote, not a digit.
        cell = re.sub(r"[\s\uff01-\uff5e]", lambda x: unicodedata.normalize("NFKC", x[0]), cell)
        cell = cell.replace("\N{MINUS SIGN}", "-")
    return cell.strip().casefold()


def _parse(cell: Any, point: str, missing: Sequence[str]) -> tuple[Kind, float]:
    if isinstance(cell, Real) and not np.isnan(float(cell)):
        return Kind.NUMBER, float(cell)
    word = _plain(cell if isinstance(cell, str) else text(cell))
    if word in _MISSING or (missing and text(cell) in missing):
        return Kind.MISSING, np.nan
    if word in _ANSWERS:
        return Kind.ANSWER, _ANSWERS[word]
    if _NUMBERS[point].fullmatch(word):
        for group in " '" + ("," if point == "." else "."):
            word = word.replace(group, "")
        return Kind.NUMBER, float(word.replace(",", "."))
    return Kind.TEXT, np.nan


def _decimal_mark(cells: Iterable[Any], comma_likely: bool) -> str:
    """The mark that most cells prove. Where none does, 1,234 could be either of two numbers."""
    votes, doubtful = {".": 0, ",": 0}, None
    for cell in cells:
        if isinstance(cell, str) and ("," in cell or "." in cell):
            word = _plain(cell)
            fits = [point for point, pattern in _NUMBERS.items() if pattern.fullmatch(word)]
            if len(fits) == 1:
                votes[fits[0]] += 1
            elif fits and (comma_likely or "," in cell):
                doubtful = doubtful or cell
            if max(votes.values()) >= 1000:
                break
    if doubtful and not any(votes.values()):
        raise ValueError(
            f"the mark in {quoted(doubtful)} could be decimal or separate thousands; "
            "name the decimal mark with --decimal . or --decimal ,"
        )
    return "," if votes[","] > votes["."] else "."
