"""Which columns of a table hold categories, and their levels."""

import re
from functools import cache

import numpy as np
import pandas as pd

from lbmx.io.options import Options, listing, quoted
from lbmx.io.tables import cells
from lbmx.io.tables.cells import Kind
from lbmx.io.tables.table import Table

_WITH_UNIT = re.compile(r"[-+(]?[$€£<>~]? ?[\d.,]+ ?(?:[^\W\d]{0,3}|[^\w]|[^\W\d]+/\w+)")


def find_categories(
    table: Table,
    columns: list[int],
    kinds: np.ndarray,
    values: np.ndarray,
    forced: set[int],
    options: Options,
) -> dict[int, pd.Categorical]:
    """By position among `columns`. A stray cell raises, and never makes a column of categories."""
    frame = table.frame[columns]
    dtypes = list(frame.dtypes)
    declared = np.array([isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes])
    worded = (kinds > Kind.NUMBER).any(0)
    unusual = np.flatnonzero(worded | declared | np.isin(columns, list(forced)))
    block = frame.iloc[:, unusual].to_numpy(object).T
    texts, found = cells.texts(block.ravel()).reshape(block.shape), {}
    with_levels, marks = cache(pd.CategoricalDtype), ["", "?", *options.missing]

    # Most tables that say yes and no say nothing else, and one look serves for all the columns.
    answers = _two_ways(texts.ravel(), kinds.T[unusual].ravel(), values.T[unusual].ravel())
    for k, names in zip(unusual.tolist(), texts, strict=True):
        own, j = kinds[:, k], columns[k]
        if answers and not declared[k] and j not in forced:
            continue
        if declared[k]:  # Its levels stand, in their order, even one called "NA" or never used.
            levels = list(pd.Index(cells.texts(dtypes[k].categories)).difference(marks, sort=False))
            many = len(levels) > 2 or not {*levels}.isdisjoint(cells.MISSING)
            keep = many or not _two_ways(names, own, values[:, k])
        else:
            levels = sorted(set(names[own != Kind.MISSING]))
            keep = not _two_ways(names, own, values[:, k])
            if keep and j not in forced:
                _check_strays(table, j, names, own)
        if keep or j in forced:
            spelt = levels if declared[k] else cells.one_spelling(levels, options)
            numbers, distinct = pd.factorize(np.array(spelt, object))
            dtype = with_levels(tuple(distinct), bool(declared[k] and dtypes[k].ordered))
            codes = dict(zip(levels, numbers, strict=True))
            coded = [codes.get(name, -1) for name in names]
            found[k] = pd.Categorical.from_codes(coded, dtype=dtype, validate=False)
    return found


def has_units(names: np.ndarray) -> bool:
    """Whether the cells are like "12 kg", "$5" or "(3)", which are numbers gone wrong."""
    matches = [name for name in names[:200] if _WITH_UNIT.fullmatch(name)]
    units = {re.sub(r"[-+\d., ]", "", name) for name in matches}
    return len(matches) > len(names[:200]) / 2 and len(units) <= 2


def _two_ways(names: np.ndarray, kinds: np.ndarray, values: np.ndarray) -> bool:
    """Whether the cells say only 0 and 1, yes and no, or true and false.

    The letters t, n and y together are three levels, but whole words may be mixed.
    """
    numbers = set(pd.unique(values[kinds == Kind.NUMBER]))
    if (kinds == Kind.TEXT.value).any() or not numbers <= {0, 1}:
        return False
    letters = {name.casefold() for name in set(names[kinds == Kind.ANSWER]) if len(name) == 1}
    return letters <= {"y", "n"} or letters <= {"t", "f"}


def _check_strays(table: Table, j: int, names: np.ndarray, kinds: np.ndarray) -> None:
    _, numbers, answers, words = np.bincount(kinds, minlength=len(Kind))
    distinct = set(names[kinds != Kind.MISSING])
    if not (numbers or words):  # letters such as t, n and y
        return
    if numbers or (answers and words <= max(1, answers / 10)) or has_units(names):
        i, handle = int(np.argmax(kinds == (Kind.TEXT if words else Kind.ANSWER))), table.handle(j)
        raise ValueError(
            f"{table.cell(i, j)}, which is not {'yes or no' if answers > numbers else 'a number'}; "
            f"correct it, or use --missing {quoted(names[i])}, --skip-lines "
            f"{table.frame.index[i]}, --drop {handle} or --categorical {handle}"
        )
    if len(distinct) > max(5, (words + answers) / 2):
        handle = table.handle(j)
        raise ValueError(
            f"{table.column(j)} holds {len(distinct)} different texts, such as "
            f"{listing(names[:2])}, so it looks like names or notes; use --drop {handle}, "
            f"--row-names {handle} or --categorical {handle}"
        )
