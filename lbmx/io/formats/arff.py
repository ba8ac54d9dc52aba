"""Weka's ARFF tables, dense or sparse.

SciPy reads neither sparse rows nor strings, and misreads uneven spaces. So the text is split here
by Weka's one rule: commas and blanks part the values, unless they are quoted.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lbmx.data.named import NamedMatrix
from lbmx.io import limits
from lbmx.io.options import Options, quoted
from lbmx.io.source import read_text
from lbmx.io.tables import cells
from lbmx.io.tables.table import Table, from_frame

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}%]+""")
Lines = Iterator[tuple[int, list[str]]]
Levels = dict[str, int] | None  # each one's code; None for numbers. Strings' come as they are met.


def read_arff(path: Path, options: Options) -> Table | NamedMatrix:
    text = read_text(path, options.encoding).split("\n")
    split = ([x for x in _TOKEN.findall(line) if x[0] != "%"] for line in text)
    lines = ((number, tokens) for number, tokens in enumerate(split, 1) if tokens)
    names, levels = _attributes(lines)
    nominal = [bool(own) for own in levels]
    data, is_sparse = _cells(lines, levels, nominal)

    def column(j: int, codes: np.ndarray) -> Any:
        if (own := levels[j]) is None or (nominal[j] and len(own) == 1):
            return codes if own is None else codes + 1  # Baskets have one level, and else gaps.
        found = pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), list(own))
        return found if nominal[j] else found.astype(object)

    label, gone = options.column("label", names), options.columns("drop", names)
    worded = [j for j, own in enumerate(levels) if own is not None and not _binary(own)]
    worded += [j for j in (0, len(names) - 1) if names[j].lower() in ("class", "label")]
    if not is_sparse or options.categorical or options.row_names or len({*worded} - {*gone}) > 2:
        limits.check_shape(data.shape)
        columns = {j: column(j, codes) for j, codes in enumerate(data.toarray().T)}
        return from_frame(pd.DataFrame(columns).set_axis(names, axis=1))
    for j in sorted(set(worded) - {label, *gone}):
        name = quoted(names[j])
        raise ValueError(
            f"attribute {name} holds categories or classes; score against it with --label "
            f"{name}, leave it out with --drop {name}, or fit it with --categorical {name}"
        )
    options.refuse({"values", "skip_lines", "missing", "blank"}, "sparse ARFF")
    matrix = NamedMatrix(data, None, cells.texts(names), source="sparse ARFF")
    if label is None:
        return matrix
    options.refuse({"transpose"}, "a matrix whose --label is one of its columns")
    options.drop += (options.label,)
    known = column(label, data[:, [label]].toarray()[:, 0])
    return replace(matrix, classes=cells.as_classes(known, options))


def _binary(levels: dict[str, int]) -> bool:
    return " ".join(levels).lower() in ("0 1", "no yes", "n y", "false true", "f t")


def _bare(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] == token[-1] in "'\"" else token


def _attributes(lines: Lines) -> tuple[list[str], list[Levels]]:
    names: list[str] = []
    levels: list[Levels] = []
    for number, (keyword, *rest) in lines:
        if keyword.lower() == "@data" and names:
            return names, levels
        if keyword.lower() == "@relation":
            continue
        kind = rest[1].lower() if keyword.lower() == "@attribute" and rest[1:] else ""
        if kind == "relational":
            raise ValueError("ARFF's relational attributes are not read; flatten them in Weka")
        if not re.match(r"\{|numeric|real|integer|string|date", kind):
            raise ValueError(f"it is truncated, damaged or not ARFF: line {number} is no attribute")
        listed = dict.fromkeys(_bare(x) for x in rest[2:] if kind == "{" and x != "}")
        names.append(_bare(rest[0]))
        numeric = kind.startswith(("numeric", "real", "integer"))
        levels.append(None if numeric else {level: code for code, level in enumerate(listed)})
    raise ValueError("it is truncated, damaged or not ARFF: it has no @data line")


def _cells(lines: Lines, levels: list[Levels], nominal: list[bool]) -> tuple[Any, bool]:
    """Numbers and levels' codes, and whether the rows are sparse. What one lacks has the code 0."""
    values: list[float] = []
    places: list[int] = []
    starts, width, is_sparse = [0], len(levels), False
    for number, tokens in lines:
        if "{" in tokens[1:]:
            raise ValueError(f"line {number} gives its row a weight, which no model takes")
        try:
            own = list(range(width))
            if tokens[0] == "{" and tokens[-1] == "}":
                is_sparse, own, tokens = True, list(map(int, tokens[1:-1:2])), tokens[2:-1:2]
            if len(tokens) != len(set(own)) or not all(0 <= j < width for j in own):
                raise ValueError(f"it has {len(tokens)} values for {width} attributes")
            for j, token in zip(own, tokens, strict=True):
                if token == "?" or (codes := levels[j]) is None:
                    values.append(np.nan if token == "?" else float(_bare(token)))
                elif _bare(token) in codes or not nominal[j]:
                    values.append(codes.setdefault(_bare(token), len(codes)))
                else:
                    raise ValueError(f"{quoted(_bare(token))} is no declared level")
        except ValueError as error:
            raise ValueError(f"it is truncated or damaged at line {number}: {error}") from None
        places += own
        starts.append(len(places))
    data = sparse.csr_array((np.array(values, float), places, starts), (len(starts) - 1, width))
    return data, is_sparse
