"""Counts over time, checked and held sparse."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln

from lbmx.data.intake import as_matrix, as_named, name_cell
from lbmx.data.named import NamedMatrix


@dataclass(frozen=True, eq=False)
class Slices:
    """`cells` is block diagonal, with a block for each time, and NaN in a missing cell."""

    cells: sp.csr_array
    shape: tuple[int, int, int]
    names: tuple[np.ndarray, np.ndarray]

    def _holding(self, values: np.ndarray) -> sp.csr_array:
        layer = self.cells.astype(float, copy=True)
        layer.data[:] = values
        layer.eliminate_zeros()
        return layer

    @cached_property
    def layers(self) -> list[sp.csr_array]:
        """The missing cells, the positive ones, and the counts."""
        values = self.cells.data
        return [self._holding(x) for x in (np.isnan(values), values > 0, np.nan_to_num(values))]

    @cached_property
    def constant(self) -> float:
        return -float(gammaln(self.layers[2].data + 1).sum())

    @property
    def observed(self) -> int:
        return int(np.prod(self.shape)) - self.layers[0].nnz

    def summed(self, first: int, last: int) -> sp.csr_array:
        """The counts added up over the times from `first` to before `last`."""
        n, d, _ = self.shape
        part = self.layers[2][first * n : last * n].tocoo()
        return sp.csr_array((part.data, (part.row % n, part.col % d)), (n, d))


def _by_time(X: Any) -> list[NamedMatrix]:
    if isinstance(X, list | tuple):
        return [as_named(each) for each in X]
    named = as_named(X)
    if len(named.shape) != 3 or sp.issparse(named.data):
        raise ValueError(
            "Counts over time come as a dense (n, d, T) array, or as a list of T matrices; got "
            f"shape {named.shape}."
        )
    return [replace(named, data=each) for each in np.moveaxis(named.data, 2, 0)]


def _names(named: NamedMatrix) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = (
        np.arange(length) if given is None else np.asarray(given)
        for given, length in zip((named.row_names, named.column_names), named.shape, strict=True)
    )
    return rows, columns


def as_slices(X: Any) -> Slices:
    steps, blocks = _by_time(X), []
    if len(steps) < 2:
        raise ValueError(f"A dynamic model needs 2 times at least; got {len(steps)}.")
    for time, named in enumerate(steps):
        if len(named.shape) != 2 or named.shape != steps[0].shape:
            raise ValueError(
                f"Every time needs a matrix of one shape, (n, d); step {time} has {named.shape}."
            )
        if not all(map(np.array_equal, _names(named), _names(steps[0]))):
            raise ValueError(f"Step {time} must have the rows and columns of step 0, in order.")
        matrix = as_matrix(named.data)
        if stray := matrix.first(lambda x: (x < 0) | (x != np.rint(x)) | np.isinf(x)):
            raise ValueError(
                f"At step {time}, the cell at {name_cell(named, *stray[:2])} is {stray[2]:.9g}, "
                "not a count."
            )
        blocks.append(matrix.to_sparse().values)
    cells = sp.csr_array(sp.block_diag(blocks, "csr"))
    n, d = steps[0].shape
    return Slices(cells, (n, d, len(steps)), _names(steps[0]))
