"""A user's matrices or graphs over time, checked, matched by name and joined into one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from lbmx.data.alignment import check_nodes
from lbmx.data.graphs import without_loops
from lbmx.data.intake import as_matrix, as_named
from lbmx.data.matrix import Matrix
from lbmx.data.named import NamedMatrix, absent_cells
from lbmx.data.timed import Grid, Timed

_NOUNS = "rows", "columns"


@contextmanager
def at_step(time: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"At step {time}: {error}") from None


def by_time(X: Any) -> list[NamedMatrix]:
    if isinstance(X, list | tuple):
        return [as_named(each) for each in X]
    named = as_named(X)
    if len(named.shape) != 3 or sp.issparse(named.data):
        raise ValueError(
            "Cells over time come as a dense (n, d, T) array, or as a list of T matrices; got "
            f"shape {named.shape}."
        )
    return [replace(named, data=each) for each in np.moveaxis(named.data, 2, 0)]


def items(present: Sequence[np.ndarray], chained: bool) -> tuple[np.ndarray, ...]:
    """Where rows and columns have labels. A chain runs on from a row's first period to its last."""
    return tuple(
        (x.cumsum(0) > 0) & (x[::-1].cumsum(0)[::-1] > 0) if chained else x for x in present
    )


@dataclass(frozen=True, eq=False)
class Slices:
    """`places` say where each step's rows, and its columns, are among the `names`."""

    steps: list[NamedMatrix]
    matrices: list[Matrix]
    names: tuple[Any, ...]
    shape: tuple[int, ...]
    places: tuple[list[np.ndarray], ...]
    graph: bool

    @cached_property
    def present(self) -> tuple[np.ndarray, ...]:
        """(T, n) and (T, d): whether a row, or a column, has any observed cell in a period."""
        found = [np.zeros((len(self.steps), length), bool) for length in self.shape]
        for time, matrix in enumerate(self.matrices):
            margins = (without_loops(matrix)[0] if self.graph else matrix).margins
            for axis, (_, count) in enumerate(margins):
                found[axis][time, self.places[axis][time]] = count > 0.5
        return (found[0] | found[1],) * 2 if self.graph else tuple(found)

    def joined(self, masks: Sequence[np.ndarray], stored_zeros: bool = False) -> Matrix:
        """The block-diagonal matrix of the items that (T, n) and (T, d) masks mark."""
        rows, columns = grids = Grid.of(masks[0]), Grid.of(masks[1])
        numbers = [np.where(on, x.numbers, -1) for x, on in zip(grids, self.present, strict=True)]
        entries = []
        for time, matrix in enumerate(map(Matrix.to_sparse, self.matrices)):
            i, j = (numbers[a][time, self.places[a][time]][matrix.positions()[a]] for a in (0, 1))
            entries.append([x[(i >= 0) & (j >= 0)] for x in (matrix.stored, i, j)])
        values, *at = map(np.concatenate, zip(*entries, strict=True))
        cells = sp.csr_array((values, tuple(at)), (len(rows.places), len(columns.places)))
        if self.matrices[0].fill != 0:
            return Matrix(cells, np.nan)
        present = rows.gather(self.present[0]), columns.gather(self.present[1])
        timed = Timed(cells, grids=grids, present=present)
        return timed.explicit() if stored_zeros else timed

    def each(self, check: Callable[[NamedMatrix], object]) -> None:
        """Check the steps one by one, so that an error names its cell as the user knows it."""
        for time, named in enumerate(self.steps):
            with at_step(time):
                if self.present[0][time].any():
                    check(named)


def matched(
    steps: list[NamedMatrix], axis: int, known: tuple | None, first: int = 0
) -> tuple[Any, int, list]:
    """The names on an axis, their number, and where each step's items are among them."""
    given, noun = [(x.row_names, x.column_names)[axis] for x in steps], _NOUNS[axis]
    names, length = known or (given[0], steps[0].shape[axis])
    alike = all(x is None or names is None or np.array_equal(x, names) for x in given)
    if not (alike or known):
        names = pd.unique(np.concatenate([x for x in given if x is not None and len(x)]))
        length = len(names)
    index, places = pd.Index(() if alike else names, tupleize_cols=False), []
    for time, (own, step) in enumerate(zip(given, steps, strict=True), first):
        with at_step(time):
            if alike or own is None:
                if step.shape[axis] != length:
                    raise ValueError(
                        f"There are {step.shape[axis]} {noun}, and not {length}. {noun.title()} "
                        "that enter or leave need names, or else cells that are NaN."
                    )
                places.append(np.arange(length))
                continue
            if not ((own := pd.Index(own, tupleize_cols=False)).is_unique and index.is_unique):
                raise ValueError(
                    f"The {noun} differ between steps, so their names must not repeat."
                )
            places.append(index.get_indexer(own))
            if (places[-1] < 0).any():
                raise ValueError(f"The fit had no {own[places[-1].argmin()]!r} among its {noun}.")
    return names, length, places


def as_slices(X: Any, graph: bool = False, known: Sequence = (None, None)) -> Slices:
    """`known` has, for any axis whose items are those of a fit, their names and their number."""
    steps, matrices = by_time(X), list[Matrix]()
    if len(steps) < 2:
        raise ValueError(f"A dynamic model needs 2 times at least; got {len(steps)}.")
    for time, named in enumerate(steps):
        with at_step(time):
            if len(named.shape) != 2 or (graph and named.shape[0] != named.shape[1]):
                kind = "square matrix" if graph else "matrix"
                raise ValueError(f"Each time needs a {kind}; got shape {named.shape}.")
            if graph:
                check_nodes(named.row_names, named.column_names)
            unstored = absent_cells(named, "zero")
            if unstored != absent_cells(steps[0], "zero"):
                raise ValueError(f"Its unstored cells are {unstored!r}, unlike those of step 0.")
            if 0 in named.shape:  # nobody was there
                matrices.append(Matrix(sp.csr_array(named.shape)))
            else:
                matrices.append(as_matrix(named.data, unstored))
        if unstored == "missing":
            matrices[-1] = replace(matrices[-1].to_sparse(np.nan), fill=np.nan)
    rows = matched(steps, 0, known[0])
    axes = zip(rows, rows if graph else matched(steps, 1, known[1]), strict=True)
    return Slices(steps, matrices, *axes, graph)  # type: ignore[arg-type, call-arg]
