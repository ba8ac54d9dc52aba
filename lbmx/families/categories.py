"""Declarations whose cells take one of a few levels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

MOST_LEVELS = 64


@dataclass(frozen=True)
class Levelled:
    """The declaration draws a level's position in `levels`, which the data give if None."""

    levels: tuple[Any, ...] | None

    ordered: ClassVar[bool] = False

    @property
    def n_levels(self) -> int:
        if self.levels is None:
            raise ValueError("With no data to read them from, the family needs `levels=`.")
        return len(self.levels)


def as_levels(levels: int | Iterable[Any] | None) -> tuple[Any, ...] | None:
    if levels is None:
        return None
    listed = range(levels) if isinstance(levels, int | np.integer) else levels
    found = tuple(x.item() if isinstance(x, np.generic) else x for x in listed)
    if not 2 <= len(found) <= MOST_LEVELS or len(set(found)) < len(found):
        raise ValueError(
            f"A family takes from 2 to {MOST_LEVELS} distinct levels; got {len(found)}, "
            f"beginning with {list(found[:5])}."
        )
    return found
