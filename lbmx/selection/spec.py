"""What to fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lbmx.inference.engine import Engine
from lbmx.model.spec import CellSpec


@dataclass(frozen=True)
class ModelSpec:
    """An estimator's settings, checked. `allowed` lists the sizes that each label set may take.

    `cells` has an entry for each term, once the judge has chosen among the candidates.
    """

    allowed: tuple[Sequence[int], ...]
    chain: Sequence[Engine]
    init: str | tuple[np.ndarray, ...]
    n_init: int | None
    max_iter: int | None
    tol: float
    criterion: str
    grid: bool
    cells: tuple[CellSpec, ...] = ()

    @property
    def fixed(self) -> bool:
        return all(len(sizes) == 1 for sizes in self.allowed)
