"""Checks of the arguments that many public names take."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np


def at_least(least: int, **settings: Any) -> None:
    for name, value in settings.items():
        if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
            raise ValueError(f"`{name}` must be a whole number, at least {least}; got {value!r}.")


def positive(**settings: float | None) -> None:
    for name, value in settings.items():
        if value is not None and not 0 < value < np.inf:
            raise ValueError(f"`{name}` must be a positive number; got {value!r}.")


def one_of(name: str, value: Any, options: Sequence[Any]) -> None:
    if not any(
        value is option or (isinstance(value, str) and value == option) for option in options
    ):
        raise ValueError(f"`{name}` must be one of {list(options)}; got {value!r}.")


def as_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)


def by_side(value: Any, sets: Sequence[str | None], name: str) -> list[Any]:
    """`(rows, columns)` as one entry per side. Columns may be keyed by set."""
    if not (isinstance(value, tuple | list) and len(value) == 2):
        raise ValueError(f"`{name}` must be a pair: one entry for rows, one for columns.")
    rows, columns = value
    if not isinstance(columns, Mapping):
        return [rows, *[columns] * len(sets)]
    if set(columns) != set(sets):
        raise ValueError(
            f"`{name}` names the sets {list(columns)}, but they are {[s for s in sets if s]}."
        )
    return [rows, *(columns[each] for each in sets)]
