"""From a matrix and a family to the cells that engines see."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from lbmx.data.matrix import Matrix
from lbmx.data.sharded import MeshPlacement, Sharded
from lbmx.data.stacking import (
    Placement,
    best_storage,
    stack_shifted,
    stack_statistics,
    stack_values,
)
from lbmx.families.closed_forms import Units
from lbmx.families.family import Family, Params
from lbmx.model.cells.chunks import Cells, ChunkedCells
from lbmx.model.cells.products import IndicatorCells, ProductCells
from lbmx.model.cells.sharded import ShardedChunks
from lbmx.model.distributions import cell_distribution, located
from lbmx.model.effects import Effects, new_levels, residuals, scaled, shifts
from lbmx.model.held import learn_sites

_MOST_VALUES = 256
_MOST_INDICATORS = 2**23  # values times rows and columns: the size of a view, per cluster
_DENSE_VALUES = 8

Sizes = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Encoding:
    """What a fit learns of the cells before it clusters them, and applies to new rows too.

    With the degree correction, `sizes` are the means of the rows and of the columns over `root`,
    the square root of the whole mean. `floors` stand for them where they are 0. `sized` says on
    which axes they vary. `cells` is the kind of data, where the family was chosen for it.
    """

    family: Family
    units: Units
    sizes: Sizes | None = None
    floors: tuple[float, float] = (0.0, 0.0)
    root: float = 1.0
    sized: tuple[bool, bool] = (True, True)
    effects: Effects = field(default_factory=Effects)
    cells: Literal["binary", "counts", "reals"] | None = None

    @property
    def scale(self) -> Any:
        """The columns' scales, which for counts are their dispersions."""
        return 1.0 if self.family.held else self.effects.columns.get("column_scale", 1.0)

    @property
    def distribution(self) -> Family:
        """The family that gives a cell's distribution in the data's units, effects included."""
        return cell_distribution(self.family, self.effects, self.cells)

    def restore(self, params: Params) -> Params:
        """Parameters, one value per block, in float64 and in the data's units."""
        params = {k: x.astype(float if x.dtype.kind == "f" else int) for k, x in params.items()}
        own: Any = self.family.declaration
        return (
            own.restore(params, self.units)
            if self.family.closed_forms or located(self.family)
            else params
        )

    def smoothed_sizes(self, shape: tuple[int, int]) -> Sizes:
        if self.sizes is None:
            return np.ones(shape[0]), np.ones(shape[1])
        rows, columns = (
            np.where(x > 0, x, y) for x, y in zip(self.sizes, self.floors, strict=True)
        )
        return rows, columns

    def adjusted(self, matrix: Matrix) -> Matrix:
        """The cells that the blocks model: what the effects leave."""
        return matrix if self.family.held else residuals(matrix, self.effects)

    def for_rows(
        self, matrix: Matrix, axis: int = 0, covariates: Mapping[str, np.ndarray] | None = None
    ) -> "Encoding":
        """The encoding of new rows, which have sizes and effects of their own.

        With `axis=1`, that of the columns of a graph's new nodes.
        """
        new = self
        if self.sizes is not None:
            own = _sizes(*self.adjusted(matrix).margins[axis], self.root, self.sized[axis])
            new = replace(self, sizes=(self.sizes[0], own) if axis else (own, self.sizes[1]))
        if not self.effects.rows:
            return new
        if not self.family.held:
            return replace(new, effects=new_levels(matrix, self.effects))
        sizes = new.smoothed_sizes(matrix.shape)
        return replace(
            new, effects=learn_sites(matrix, self.family, sizes, covariates or {}, self.effects)
        )


@dataclass(frozen=True, eq=False)
class Encoded:
    """Cells on the device, with the totals that only the host needs."""

    cells: Cells
    encoding: Encoding
    constant: float
    observed: int

    @classmethod
    def hollow(cls, encoding: Encoding, axes: Any, constant: float, observed: int) -> "Encoded":
        """Without the cells, for work on block sums. `axes` are as long as the rows and columns."""
        family = encoding.family
        if family.closed_forms:
            family = replace(family, declaration=family.closed_forms.standard())
        return cls(ProductCells(None, axes, None, family), encoding, constant, observed)  # type: ignore[arg-type]


def learn_encoding(
    matrix: Matrix, family: Family, sized: bool | tuple[bool, bool], effects: Effects | None = None
) -> Encoding:
    """`sized` says whether the rows and the columns have sizes, which go into `exposure`."""
    sized = (sized, sized) if isinstance(sized, bool) else sized
    encoding = Encoding(family, Units(), effects=effects or Effects())
    shifted = _shifted(matrix, encoding)
    matrix = scaled(matrix, encoding.effects) if shifted else encoding.adjusted(matrix)
    own: Any = family.declaration
    if family.closed_forms or located(family):
        units = own.units(matrix, any(sized))
        if shifted and own.mean is None:
            units = units._replace(centre=encoding.effects.pooled["centre"])
        encoding = replace(encoding, units=units)
    if not any(sized):
        return encoding
    if matrix.profile.low < 0:
        raise ValueError("Row and column sizes need cells that are not negative.")
    root = float(np.sqrt(matrix.profile.mean or 1.0))
    rows, columns = (_sizes(*x, root, on) for x, on in zip(matrix.margins, sized, strict=True))
    # Half a count, or half the least total where cells are fractions.
    row_floor, column_floor = (
        float(total[total > 0].min(initial=1) / 2 / max(count.mean(), 1) / root)
        for total, count in matrix.margins
    )
    sizes = rows, columns * encoding.scale
    return replace(encoding, sizes=sizes, floors=(row_floor, column_floor), root=root, sized=sized)


def _sizes(total: np.ndarray, count: np.ndarray, root: float, own: bool) -> np.ndarray:
    return np.where(own & (count > 0), total / np.maximum(count, 1) / root, root)


def _shifted(matrix: Matrix, encoding: Encoding) -> bool:
    """Whether effects move unstored zeros, which a Gaussian operator can leave unstored."""
    effects = encoding.effects
    moved = "row" in effects.rows or "column" in effects.columns
    return bool(moved and encoding.family.closed_forms and best_storage(matrix).zeros)


def encode(
    matrix: Matrix, encoding: Encoding, covariates: dict[str, np.ndarray], placement: Placement
) -> Encoded:
    """Take the fastest path that the family and the cells allow."""
    family, closed_forms, dtype = (
        encoding.family,
        encoding.family.closed_forms,
        jnp.result_type(float),
    )
    observed = matrix.profile.observed // int(np.prod(matrix.cell_shape))
    sizes, shifted = encoding.smoothed_sizes(matrix.shape), _shifted(matrix, encoding)
    # The density of the adjusted cells is turned back into that of the data.
    constant = (
        -float(matrix.margins[1][1] @ np.log(encoding.scale)) if np.ndim(encoding.scale) else 0
    )
    matrix = (
        scaled(best_storage(matrix), encoding.effects) if shifted else encoding.adjusted(matrix)
    )
    cells: Cells
    if closed_forms:
        root, (rows, columns) = (
            np.sqrt(closed_forms.exposure(encoding.units)),
            encoding.sizes or sizes,
        )
        if closed_forms.massive:  # counts over their dispersion, with exposures over it too
            columns = columns / encoding.scale
        rows, columns = (rows * root).astype(dtype), (columns * root).astype(dtype)
        if shifted:
            offsets = shifts(encoding.effects, matrix.shape)
            operator, background = stack_shifted(matrix, offsets, *encoding.units, placement)
        else:
            operator, background = stack_statistics(
                best_storage(matrix),
                lambda x: closed_forms.statistics(x, encoding.units),
                (rows, columns),
                placement,
            )
        standard = replace(family, declaration=closed_forms.standard())
        cells = ProductCells(operator, _put((rows, columns)), _put(background), standard)
        constant += closed_forms.constant(
            matrix, encoding.units, (rows.astype(float), columns.astype(float))
        )
        return Encoded(cells, encoding, constant, observed)

    if located(family):
        centre, scale = encoding.units
        matrix = matrix.to_dense() if centre and matrix.zeros else matrix
        matrix = matrix.holding((matrix.stored - centre) / scale)
        constant -= observed * np.log(scale)
    if family.held:
        covariates = covariates | encoding.effects.inputs
    values = None
    if not (family.covariates or encoding.sizes or matrix.cell_shape):
        values = matrix.distinct(min(_MOST_VALUES, max(2, _MOST_INDICATORS // sum(matrix.shape))))
    if values is not None and len(values):
        cells = _indicators(matrix, values, family, sizes, placement)
    else:
        cells = _chunks(matrix, family, sizes, covariates, placement)
    return Encoded(cells, encoding, float(constant), observed)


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
