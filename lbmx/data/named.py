"""A matrix with the names of its rows and columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class NamedMatrix:
    """What `lbmx.read` returns, and one of the things that `fit` takes.

    Attributes
    ----------
    data : ndarray, SciPy sparse array or DataFrame
        The cells; NaN is a missing one. A DataFrame when some columns hold categories.
    row_names, column_names : ndarray or None
        In the order of the cells. Names may repeat.
    classes : ndarray or None
        Known classes of the rows, to score a result against. No fit reads them.
    directed : bool or None
        Whether the graph is directed, where the source says so.
    graph : bool
        Whether rows and columns are the same nodes.
    source : str
        How the file was understood, in words, such as "a table, header on line 3".

    Examples
    --------
    >>> matrix = NamedMatrix(np.eye(2), row_names=np.array(["north", "south"]))
    >>> matrix.shape
    (2, 2)
    """

    data: Any
    row_names: np.ndarray | None = None
    column_names: np.ndarray | None = None
    classes: np.ndarray | None = None
    directed: bool | None = None
    graph: bool = False
    source: str = ""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)
