"""Names decide which row is which: whatever has names is matched by them, or refused.

Names are compared as text, so that 7 from Python is the "7" of a file.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

_ID = re.compile(r"(?i:id|index|unnamed: 0|level_0)|(?P<suffix>.+(?i:[_ .]id)|.*[a-z]I[dD])")


def _text(name: Any) -> str:
    if isinstance(name, tuple):
        return "(" + ", ".join(map(_text, name)) + ")"
    return str(pd.Timestamp(name) if isinstance(name, np.datetime64) else name)


def _texts(names: Any) -> pd.Index:
    return pd.Index([_text(name) for name in names], dtype=object)


def _count_from_zero(names: Any) -> bool:
    """Whether these are pandas' default names, which may mean no names at all."""
    names = np.asarray(names)
    return names.dtype.kind in "iu" and np.array_equal(names, np.arange(len(names)))


def _differ(old: Any, new: Any) -> tuple[pd.Index, pd.Index] | None:
    """Both sides as text, unless they agree or one has no names."""
    if old is None or new is None or old is new:
        return None
    was, now = _texts(old), _texts(new)
    return None if was.equals(now) else (was, now)


def check_names(old: Any, new: Any, noun: str) -> None:
    """Refuse "row" or "column" names that are not the fitted ones in the fitted order."""
    if not (both := _differ(old, new)):
        return
    was, now = both
    shuffled = set(was) == set(now)
    if noun == "row" and not shuffled and _count_from_zero(new):
        return  # the names were dropped
    if noun == "row" and _count_from_zero(old) and not now.isin(was).any():
        return  # names were added
    at = int(np.argmax(was != now))
    cure = f" They are the same {noun}s: put them in the fitted order."
    raise ValueError(
        f"The {noun}s must be those of the fit, in the same order: {noun} {at} was {was[at]!r} "
        f"and is now {now[at]!r}.{cure if shuffled else ''}"
    )


def check_nodes(rows: Any, columns: Any) -> None:
    """Refuse an adjacency matrix whose columns are its rows in another order."""
    if (both := _differ(rows, columns)) and set(both[0]) == set(both[1]):
        raise ValueError("The graph's columns are not in the order of its rows: use X[X.index].")
    if both and not _count_from_zero(rows) and not _count_from_zero(columns):
        moved = both[1].isin(both[0]) & (both[0] != both[1])
        if moved.any():
            raise ValueError(
                f"The graph's rows and columns are different nodes: {both[1][moved][0]!r} has "
                "another place in each. Give both axes the same names, in the same order."
            )


def _order(names: Any, own: pd.Index, what: str) -> np.ndarray | slice:
    """Where each of the data's names is among those of a Series or a DataFrame."""
    if names is None or len(names) != len(own) or not (both := _differ(names, own)):
        return slice(None)
    wanted, given = both
    same = given.is_unique and set(wanted) == set(given)
    if same and not _count_from_zero(own):
        return given.get_indexer(wanted)
    unrelated = _count_from_zero(names) and not given.isin(wanted).any()
    if not same and (_count_from_zero(own) or unrelated):
        return slice(None)
    at = int(np.argmax(wanted != given))
    raise ValueError(
        f"{what} is not named as the data is: entry {at} is {given[at]!r}, where the data has "
        f"{wanted[at]!r}. Give it the data's names, or pass `.to_numpy()` to go by position."
    )


def by_name(given: Any, names: Any, what: str) -> Any:
    """A Series in the order of `names`. Anything else goes by position, and is left as it is."""
    if not isinstance(given, pd.Series):
        return given
    return given.iloc[_order(names, given.index, what)]


def covariates_by_name(covariates: Any, rows: Any, columns: Any) -> Any:
    """Covariates that are DataFrames, in the order of the data's rows and columns."""
    if not isinstance(covariates, Mapping):
        return covariates
    aligned = dict(covariates)
    for name, x in covariates.items():
        if isinstance(x, pd.DataFrame):
            sides = zip((rows, columns), x.axes, strict=True)
            what = f"The covariate {name!r}"
            aligned[name] = x.iloc[
                tuple(_order(each, own, what) if len(own) > 1 else slice(1) for each, own in sides)
            ]
    return aligned


def rows_by_name(names: Any, own: Any, what: str) -> np.ndarray | slice:
    """Where each of the data's names is among a table's, which may have more."""
    if names is None or own is None:
        return slice(None)
    if len(names) == len(own) and set(_texts(names)) == set(_texts(own)):
        return _order(names, pd.Index(own, tupleize_cols=False), what)
    wanted, given = _texts(names), _texts(own)
    if _count_from_zero(own) or (_count_from_zero(names) and not given.isin(wanted).any()):
        return slice(None)
    if len(absent := wanted[~wanted.isin(given)]):
        raise ValueError(
            f"{what} has no line for {len(absent):,} of the names, such as {absent[0]!r}. Give it "
            "the data's names as its index, or pass `.to_numpy()` to go by position."
        )
    if not given.is_unique:
        raise ValueError(f"{what} has two lines for {given[given.duplicated()][0]!r}.")
    return given.get_indexer(wanted)


def join_names(axes: Mapping[str, tuple[Any, int]], of: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """The union of several tables' names for one set, and where each is in each table, or -1.

    `axes` has each table's names, or None, and their number.
    """
    named = {table: _texts(names) for table, (names, _) in axes.items() if names is not None}
    for table, own in list(named.items()):  # pandas' default names, beside real ones, are none
        others = [x for other, x in named.items() if other != table]
        if others and not any(own.isin(x).any() for x in others):
            if not _count_from_zero(axes[table][0]):
                if all(_count_from_zero(axes[other][0]) for other in named if other != table):
                    continue
                raise ValueError(
                    f"The table {table} shares no name of {of!r} with the others: it has "
                    f"{own[0]!r}, where another has {others[0][0]!r}."
                )
            del named[table]
    first = next(iter(named or axes))
    names, length = axes[first]
    if all(own.equals(named[first]) for own in named.values()):
        for table in axes.keys() - named.keys():
            if axes[table][1] != length:
                raise ValueError(
                    f"The table {table} has {axes[table][1]:,} items of {of!r} and no names, and "
                    f"{first} has {length:,}. Give both names, so that they can be matched."
                )
            numbers = _texts(range(length))
            if named and set(named[first]) == set(numbers) and not named[first].equals(numbers):
                raise ValueError(
                    f"The table {table} has no names, and {first} numbers {of!r} in another order "
                    "than 0, 1, 2. Give both names, so that they can be matched."
                )
        return names, dict.fromkeys(axes, np.arange(length))
    for table in axes:
        if table not in named:
            raise ValueError(
                f"The table {table} has no names for {of!r}, and the others differ in theirs. Give "
                "it names, so that it can be matched."
            )
        if not (own := named[table]).is_unique:
            raise ValueError(
                f"The table {table} has two items {own[own.duplicated()][0]!r} of {of!r}."
            )
    every = pd.Index(np.concatenate([own.to_numpy() for own in named.values()]), dtype=object)
    given = np.concatenate([np.asarray(axes[table][0], object) for table in named])
    fresh = ~every.duplicated()
    return given[fresh], {table: own.get_indexer(every[fresh]) for table, own in named.items()}


def find_names(names: Any, length: int, given: Any, count: int, of: Any) -> np.ndarray:
    """Where each of a fitted set's items is among those given, or -1."""
    joined = join_names({"of the fit": (names, length), "given": (given, count)}, of)
    if len(sources := joined[1]["given"]) > length:
        raise ValueError(f"The fit had no {joined[0][length]!r} among {of!r}.")
    return sources


def positions(names: pd.Index, chosen: Any, what: str) -> np.ndarray:
    """Slices and masks are positions, and so are whole numbers unless the names are such."""
    if len(names) and isinstance(names[0], tuple):
        if isinstance(chosen, tuple) and chosen in names:
            return _find(names, np.fromiter([chosen], object), what).reshape(())
        if isinstance(chosen, list | tuple) and all(isinstance(x, tuple) for x in chosen):
            chosen = np.fromiter(chosen, object)
    if not isinstance(chosen, slice):
        chosen = np.asarray(chosen)
        if chosen.size and chosen.dtype.kind == "f" and names.dtype.kind != "f":
            raise ValueError(f"Positions in {what} must be whole numbers; got {chosen.dtype}.")
        if chosen.size and chosen.dtype.kind not in "biu":
            return _find(names, chosen.ravel(), what).reshape(chosen.shape)
        chosen = chosen if chosen.size else chosen.astype(int)
    if not isinstance(chosen, slice) and chosen.dtype != bool and _are_names(names, chosen, what):
        return _find(names, chosen.ravel(), what).reshape(chosen.shape)
    try:
        return np.arange(len(names))[chosen]
    except IndexError as error:
        raise ValueError(f"In {what}, {error}.") from None


def _find(names: pd.Index, wanted: np.ndarray, what: str) -> np.ndarray:
    asked = pd.Index(wanted, tupleize_cols=False)
    if not asked.isin(names).all():
        codes, distinct = pd.factorize(asked, use_na_sentinel=False)
        names, asked = _texts(names), _texts(distinct)[codes]
    if len(absent := asked[~asked.isin(names)]):
        raise ValueError(f"There is no {absent[0]!r} for {what}.")
    if len(found := names.get_indexer_for(asked)) > len(asked):
        raise ValueError(f"Names repeat, so {what} must be given by position.")
    return found


def _are_names(names: pd.Index, numbers: np.ndarray, what: str) -> bool:
    """Whether whole numbers name items, as they do where every item has one for a name."""
    if names.dtype.kind != "O":
        return names.dtype.kind in "iuf" and not _count_from_zero(names) and not (names % 1).any()
    texts, asked = _texts(names), np.unique(numbers)
    if texts.str.fullmatch(r"-?[0-9]+").all():
        return not texts.equals(_texts(range(len(names))))
    moved = asked.size and _texts(asked).isin(texts).all()
    if moved and not _texts(asked).equals(texts[asked.clip(0, len(names) - 1)]):
        raise ValueError(
            f"In {what}, {asked[0]} could be a position or a name. Give names, as text: "
            f"{str(asked[0])!r}."
        )
    return False


def check_no_ids(data: Any) -> None:
    """Refuse a DataFrame in which a column of ids would be fitted as a variable."""
    for j, name in enumerate(data.columns if isinstance(data, pd.DataFrame) else ()):
        if called := _ID.fullmatch(str(name)):
            column = data.iloc[:, j]
            whole = column.dtype.kind in "iuf" and not (column % 1).any()
            if whole and (called["suffix"] or (column.is_unique and len(column) > 2)):
                raise ValueError(
                    f"The column {name!r} holds ids, not a variable. Make it the index, with "
                    f"X.set_index({name!r}), or drop it. To fit it as it is, rename it."
                )
