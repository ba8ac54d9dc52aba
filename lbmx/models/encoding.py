"""From a matrix and a family to the cells that engines see."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lbmx.data.matrix import Matrix
from lbmx.data.sharded import MeshPlacement, Sharded
from lbmx.data.stacking import Placement, best_storage, stack_statistics, stack_values
from lbmx.models.cells import IndicatorCells, ProductCells
from lbmx.models.chunked import Cells, ChunkedCells
from lbmx.models.family import Family, Params
from lbmx.models.forms import Units
from lbmx.models.sharded import ShardedChunks

_MOST_VALUES = 256
_MOST_INDICATORS = 2**23  # values times rows and columns: the size of a view, per cluster
_DENSE_VALUES = 8

Sizes = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Encoding:
    """What a fit learns of the cells before it clusters them, and applies to new rows too.

    With the degree correction, `sizes` are the means of the rows and of the columns over `root`,
    the square root of the whole mean. `floors` stand for them where they are 0.
    """

    family: Family
    units: Units
    sizes: Sizes | None = None
    floors: tuple[float, float] = (0.0, 0.0)
    root: float = 1.0

    def restore(self, params: Params) -> Params:
        """Parameters, one value per block, in float64 and in the data's units."""
        params = {k: x.astype(float if x.dtype.kind == "f" else int) for k, x in params.items()}
        return self.family.forms.restore(params, self.units) if self.family.forms else params

    def smoothed_sizes(self, shape: tuple[int, int]) -> Sizes:
        if self.sizes is None:
            return np.ones(shape[0]), np.ones(shape[1])
        rows, columns = (
            np.where(x > 0, x, y) for x, y in zip(self.sizes, self.floors, strict=True)
        )
        return rows, columns

    def for_rows(self, matrix: Matrix, axis: int = 0) -> "Encoding":
        """The encoding of new rows (or columns), which have sizes of their own."""
        if self.sizes is None:
            return self
        new = _sizes(*matrix.margins[axis], self.root)
        return replace(self, sizes=(self.sizes[0], new) if axis else (new, self.sizes[1]))


@dataclass(frozen=True, eq=False)
class Encoded:
    """Cells on the device, with the totals that only the host needs."""

    cells: Cells
    encoding: Encoding
    constant: float
    observed: int


def learn_encoding(matrix: Matrix, family: Family, corrected: bool) -> Encoding:
    units = family.forms.units(matrix, corrected) if family.forms else Units()
    if not corrected:
        return Encoding(family, units)
    if matrix.profile.low < 0:
        raise ValueError("Row and column sizes need cells that are not negative.")
    root = float(np.sqrt(matrix.profile.mean or 1.0))
    rows, columns = (_sizes(*margin, root) for margin in matrix.margins)
    # Half a count, or half the least total where cells are fractions.
    row_floor, column_floor = (
        float(total[total > 0].min(initial=1) / 2 / max(count.mean(), 1) / root)
        for total, count in matrix.margins
    )
    return Encoding(family, units, (rows, columns), (row_floor, column_floor), root)


def _sizes(total: np.ndarray, count: np.ndarray, root: float) -> np.ndarray:
    return np.where(count > 0, total / np.maximum(count, 1) / root, root)


def encode(
    matrix: Matrix, encoding: Encoding, covariates: dict[str, np.ndarray], placement: Placement
) -> Encoded:
    """Take the fastest path that the family and the cells allow."""
    family, forms, dtype = encoding.family, encoding.family.forms, jnp.result_type(float)
    observed = matrix.profile.observed // int(np.prod(matrix.cell_shape))
    sizes = encoding.smoothed_sizes(matrix.shape)
    cells: Cells
    if forms:
        root = np.sqrt(forms.exposure(encoding.units))
        rows, columns = ((size * root).astype(dtype) for size in encoding.sizes or sizes)
        operator, background = stack_statistics(
            best_storage(matrix),
            lambda x: forms.statistics(x, encoding.units),
            (rows, columns),
            placement,
        )
        standard = replace(family, declaration=forms.standard())
        cells = ProductCells(operator, _put((rows, columns)), _put(background), standard)
        constant = forms.constant(
            matrix, encoding.units, (rows.astype(float), columns.astype(float))
        )
        return Encoded(cells, encoding, constant, observed)

    values = None
    if not (family.covariates or encoding.sizes or matrix.cell_shape):
        values = matrix.distinct(min(_MOST_VALUES, max(2, _MOST_INDICATORS // sum(matrix.shape))))
    if values is not None and len(values):
        cells = _indicators(matrix, values, family, sizes, placement)
    else:
        cells = _chunks(matrix, family, sizes, covariates, placement)
    return Encoded(cells, encoding, 0.0, observed)


def _put(arrays: Any) -> Any:
    return jax.tree.map(jax.device_put, arrays)


def _indicators(
    matrix: Matrix, values: np.ndarray, family: Family, sizes: Sizes, placement: Placement
) -> IndicatorCells:
    if len(values) > _DENSE_VALUES and not matrix.sparse:
        matrix = matrix.to_sparse(0.0 if 0 in values else np.nan)
    elif len(values) <= _DENSE_VALUES:
        matrix = best_storage(matrix)
    values = values[np.argsort(values != 0, kind="stable")]  # 0, which CSR leaves out, comes first
    marked = values[1:] if len(values) > 1 else [np.nan]
    operator, background = stack_statistics(
        matrix, lambda x: (x == value for value in marked), sizes, placement
    )
    values = np.resize(values, len(background))
    return IndicatorCells(operator, _put(sizes), _put(background), family, _put(values))


def _chunks(
    matrix: Matrix,
    family: Family,
    sizes: Sizes,
    covariates: dict[str, np.ndarray],
    placement: Placement,
) -> ChunkedCells:
    operator, spread = stack_values(matrix, placement), {}
    if isinstance(placement, MeshPlacement):
        spread = {name: placement.rows(matrix, x) for name, x in covariates.items() if len(x) > 1}
    whole = {name: x for name, x in covariates.items() if name not in spread}
    fields = _put(sizes), _put(whole), _put(_stand_in(matrix)), family, matrix.fill != 0
    if isinstance(operator, Sharded):
        return ShardedChunks(operator, *fields, spread)
    return ChunkedCells(operator, *fields)


def _stand_in(matrix: Matrix) -> np.ndarray:
    """One observed cell."""
    if not matrix.cell_shape:
        return np.asarray(matrix.profile.low, float)
    cells = matrix.values.reshape(-1, *matrix.cell_shape)
    return matrix.gather(cells[np.argmax(~np.isnan(cells).any(-1))][None].astype(float))[0]
