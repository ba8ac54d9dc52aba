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
    unstored : "zero", "missing" or "unknown"
        What a sparse matrix's absent cells are. A fit refuses "unknown" unless it takes them as
        missing, and takes "missing" whatever its own `unstored` is.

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
    unstored: str = "zero"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)


def absent_cells(data: Any, unstored: str) -> str:
    """What absent cells are, by a model's setting and what the `data` say, or said when fitted."""
    if data.unstored == "unknown" and unstored == "zero":
        raise ValueError(
            "The file lists only some pairs, and does not say what the others are. Read it with "
            "unstored='zero' if they are zeros, as in counts, or unstored='missing', as in ratings."
        )
    return "missing" if data.unstored == "missing" and unstored == "zero" else unstored
