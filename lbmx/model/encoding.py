"""From a matrix and a family to the cells that engines see."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from lbmx.data.arrays import cast, float_type
from lbmx.data.matrix import Matrix
from lbmx.data.operators.sharded import MeshPlacement, Sharded
from lbmx.data.operators.stacking import (
    Placement,
    best_storage,
    stack_shifted,
    stack_statistics,
    stack_values,
)
from lbmx.data.timed import Timed
from lbmx.families.closed_forms import Units
from lbmx.families.family import Family, Params
from lbmx.model.cells.chunks import Cells, ChunkedCells
from lbmx.model.cells.products import IndicatorCells, ProductCells
from lbmx.model.cells.sharded import ShardedChunks
from lbmx.model.effects.distributions import cell_distribution, link, located, with_effects
from lbmx.model.effects.values import (
    Effects,
    further_at,
    known_sums,
    new_levels,
    residuals,
    scaled,
    shifts,
)
from lbmx.model.strays import stray_likelihood, without_strays
from lbmx.model.transforms import Transform

_MOST_VALUES = 256
_MOST_INDICATORS = 2**23  # values times rows and columns: the size of a view, per cluster
_DENSE_VALUES = 8

Sizes = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Encoding:
    """What a fit learns of the cells beside their blocks, and applies to new rows too.

    The family sees the cells' `transform`, less any that are stray, which lie outside `bounds`.
    `sizes` start as the means of the rows and of the columns over `root`, and `floors` stand for
    them where they are 0. `sized` says on which axes they vary. `cells` is the kind of data, where
    the family was chosen for it. `blocks` is as in `ProductCells`.
    """

    family: Family
    units: Units
    sizes: Sizes | None = None
    floors: tuple[float, float] = (0.0, 0.0)
    root: float = 1.0
    sized: tuple[bool, bool] = (True, True)
    effects: Effects = field(default_factory=Effects)
    cells: Literal["binary", "counts", "reals"] | None = None
    transform: Transform | None = None
    bounds: np.ndarray | None = None
    blocks: str = "free"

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
        return own.restore(params, self.units) if hasattr(own, "restore") else params

    def smoothed_sizes(self, shape: tuple[int, int]) -> Sizes:
        if self.sizes is None:
            return np.ones(shape[0]), np.ones(shape[1])
        rows, columns = (
            np.where(x > 0, x, y) for x, y in zip(self.sizes, self.floors, strict=True)
        )
        return rows, columns

    def seen(self, matrix: Matrix) -> Matrix:
        """The cells as the family sees them."""
        matrix = matrix if self.bounds is None else without_strays(matrix, self.bounds)
        return self.transform(matrix) if self.transform else matrix

    def adjusted(self, seen: Matrix) -> Matrix:
        """Those cells, less the effects that can be taken out of them."""
        if self.family.held:
            return seen
        return (residuals if located(self.family) else scaled)(seen, self.effects)

    def for_items(self, seen: Matrix, axis: int = 0) -> "Encoding":
        """With the sizes or levels at which new rows (axis 0) or columns start."""
        if self.sizes is not None:
            own = self._sizes(self.adjusted(seen), axis) * (self.scale if axis else 1)
            return replace(self, sizes=(self.sizes[0], own) if axis else (own, self.sizes[1]))
        if located(self.family) and "prior" in self.effects.pooled and not axis:
            return replace(self, effects=new_levels(seen, self.effects))
        return self

    def _sizes(self, adjusted: Matrix, axis: int) -> np.ndarray:
        total, ones = adjusted.margins[axis][0], np.ones((adjusted.shape[1 - axis], 1))
        count = adjusted.margins[axis][1]
        if self.effects.beyond_levels:
            count = known_sums(adjusted, self.effects, axis, ones, True)[:, 0]
        found = total / count.clip(1e-30) / self.root
        return np.where(
            self.sized[axis] & (count > 0), found, self.effects.pooled.get("size", self.root)
        )


@dataclass(frozen=True, eq=False)
class Encoded:
    """Cells as engines see them, with the totals that only the host needs."""

    cells: Cells
    encoding: Encoding
    constant: float
    observed: int
    seen: Matrix | None = None
    covariates: dict[str, np.ndarray] = field(default_factory=dict)
    sources: Any = None  # where each item of the two label sets is in it, if not in its own place

    @classmethod
    def hollow(cls, encoding: Encoding, axes: Any, constant: float, observed: int) -> "Encoded":
        """Without the cells, for work on block sums. `axes` are as long as the rows and columns."""
        family = encoding.family
        if family.closed_forms:
            family = replace(family, declaration=family.closed_forms.standard())
        cells = ProductCells(None, axes, None, family, encoding.blocks)  # type: ignore[arg-type]
        return cls(cells, encoding, constant, observed)


def learn_encoding(
    seen: Matrix, family: Family, sized: bool | tuple[bool, bool], effects: Effects | None = None
) -> Encoding:
    """`sized` says whether the rows and the columns have sizes, which go into `exposure`.

    Sizes that are random lie about 1, so that a rate is a mean count. Held ones share that mean.
    """
    sized = (sized, sized) if isinstance(sized, bool) else sized
    encoding = Encoding(family, Units(), effects=(effects := effects or Effects()))
    shifted, held = _shifted(seen, encoding), any(sized) and not effects.spreads
    matrix = scaled(seen, effects) if shifted else encoding.adjusted(seen)
    own: Any = family.declaration
    mean = matrix.profile.mean or 1.0
    if link(family) == "log" and effects.beyond_levels:
        exposure = known_sums(matrix, effects, 1, np.ones((matrix.shape[0], 1)), True).sum()
        mean *= matrix.profile.observed / exposure
    if hasattr(own, "units"):
        units = own.units(matrix, held)
        if shifted and own.mean is None:
            units = units._replace(centre=effects.pooled["centre"])
        elif link(family) == "log" and not (held or own.mean):
            units = units._replace(scale=mean)
        encoding = replace(encoding, units=units)
    if not any(sized):
        return encoding
    if matrix.profile.low < 0:
        raise ValueError("Row and column sizes need cells that are not negative.")
    root = float(np.sqrt(mean) if held else mean)
    # Half a count, or half the least total where cells are fractions.
    row_floor, column_floor = (
        float(total[total > 0].min(initial=1) / 2 / max(count.mean(), 1) / root)
        for total, count in matrix.margins
    )
    effects = effects if held else replace(effects, pooled=effects.pooled | {"size": 1.0})
    encoding = replace(
        encoding, floors=(row_floor, column_floor), root=root, sized=sized, effects=effects
    )
    sizes = encoding._sizes(matrix, 0), encoding._sizes(matrix, 1) * encoding.scale
    return replace(encoding, sizes=sizes)


def _shifted(matrix: Matrix, encoding: Encoding) -> bool:
    """Whether effects move unstored zeros, which a Gaussian operator can leave unstored."""
    effects, family = encoding.effects, encoding.family
    moved = "row" in effects.rows or "column" in effects.columns or effects.beyond_levels
    simple = located(family) and family.closed_forms and moved and effects.by_batch(matrix.shape)
    scaled_offset = effects.offset is not None and "column_scale" in effects.columns
    return bool(simple and not scaled_offset and best_storage(matrix).zeros)


def has_products(encoding: Encoding) -> bool:
    """Whether the family has closed forms with all its effects held."""
    family, effects = encoding.family, encoding.effects
    return bool(family.closed_forms) and not (link(family) == "logit" and effects.inputs)


def encode(
    matrix: Matrix,
    encoding: Encoding,
    covariates: dict[str, np.ndarray],
    placement: Placement,
    walked: bool = False,
) -> Encoded:
    """Take the fastest path that the family and the cells allow, with every effect held.

    Cells that are `walked` keep their values, so that they can be given other effects.
    """
    constant = 0.0 if encoding.bounds is None else stray_likelihood(matrix, encoding.bounds)
    matrix = seen = encoding.seen(matrix)
    family = encoding.family
    observed = matrix.profile.observed // int(np.prod(matrix.cell_shape))
    if np.ndim(encoding.scale) and (located(family) or not walked):
        # The density of the adjusted cells is turned back into that of the data.
        constant -= float(matrix.margins[1][1] @ np.log(encoding.scale))
    if has_products(encoding) and not walked:
        cells, own = _products(matrix, encoding, placement)
        return Encoded(cells, encoding, constant + own, observed, seen)

    sizes, inputs = encoding.smoothed_sizes(matrix.shape), encoding.effects.inputs
    if located(family):
        (centre, scale), inputs, matrix = encoding.units, {}, encoding.adjusted(matrix)
        matrix = matrix.to_dense() if centre and matrix.zeros else matrix
        matrix = matrix.holding((matrix.stored - centre) / scale)
        constant -= observed * np.log(scale)
    elif forms := family.closed_forms:
        sizes = sizes[0] * forms.exposure(encoding.units), sizes[1]
        family = replace(family, declaration=forms.standard())
    if walked or set(inputs) - set(family.held):
        family = with_effects(family)
    inputs, values = covariates | inputs, None
    if not (walked or inputs or encoding.sizes or matrix.cell_shape):
        values = matrix.distinct(min(_MOST_VALUES, max(2, _MOST_INDICATORS // sum(matrix.shape))))
    if values is not None and len(values):
        cells = _indicators(matrix, values, family, sizes, placement)
    else:
        cells = _chunks(matrix, family, sizes, inputs, placement)
    return Encoded(cells, encoding, float(constant), observed, seen, covariates)


def _products(matrix: Matrix, encoding: Encoding, placement: Placement) -> tuple[Cells, float]:
    """The cells of a family with closed forms, and the constant of their log-likelihood."""
    forms: Any = encoding.family.closed_forms
    effects, units, dtype = encoding.effects, encoding.units, float_type()
    rows, columns = encoding.smoothed_sizes(matrix.shape)
    if encoding.sizes and not effects.spreads:
        rows, columns = encoding.sizes
    if forms.massive:  # counts over their dispersion, with exposures over it too
        columns = columns / encoding.scale
    root, constant = np.sqrt(forms.exposure(units)), 0.0
    sizes = (rows * root).astype(dtype), (columns * root).astype(dtype)
    simple: Any = effects.by_batch(matrix.shape)
    if _shifted(matrix, encoding):
        matrix, (levels, centres) = (
            scaled(best_storage(matrix), effects),
            shifts(effects, matrix.shape),
        )
        by_batch = centres[:, None] + simple[2] / np.reshape(encoding.scale, (-1, 1))
        offsets = levels + simple[0], simple[1], by_batch
        operator, background = stack_shifted(matrix, offsets, *units, placement)
    else:
        matrix, known = encoding.adjusted(matrix), list[Any]()
        stored = best_storage(matrix)
        if forms.massive and effects.beyond_levels:
            stored = stored if simple else stored.to_dense()
            constant = stored.map(lambda x: x.stored * further_at(x, effects)).total(lambda x: x)
            factors = simple and (simple[1] * np.exp(simple[0])[:, None], np.exp(simple[2]))
            known = [lambda x: np.exp(further_at(x, effects)), factors]
        statistics = partial(forms.statistics, units=units)
        operator, background = stack_statistics(stored, statistics, sizes, placement, *known)
    family = replace(encoding.family, declaration=forms.standard())
    cells = ProductCells(operator, sizes, cast(background), family, encoding.blocks)
    return cells, constant + forms.constant(matrix, units, tuple(x.astype(float) for x in sizes))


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
    return IndicatorCells(operator, cast(sizes), cast(background), family, values=cast(values))


def _chunks(
    matrix: Matrix,
    family: Family,
    sizes: Sizes,
    covariates: dict[str, np.ndarray],
    placement: Placement,
) -> ChunkedCells:
    matrix = matrix.explicit() if isinstance(matrix, Timed) else matrix
    operator, spread = stack_values(matrix, placement), {}
    if isinstance(placement, MeshPlacement):
        spread = {name: placement.rows(matrix, x) for name, x in covariates.items() if len(x) > 1}
    whole = {name: x for name, x in covariates.items() if name not in spread}
    fields = cast(sizes), cast(whole), cast(_stand_in(matrix)), family, matrix.fill != 0
    if isinstance(operator, Sharded):
        return ShardedChunks(operator, *fields, spread)
    return ChunkedCells(operator, *fields)


def _stand_in(matrix: Matrix) -> np.ndarray:
    """One observed cell."""
    if not matrix.cell_shape:
        return np.asarray(matrix.profile.low, float)
    cells = matrix.values.reshape(-1, *matrix.cell_shape)
    return matrix.gather(cells[np.argmax(~np.isnan(cells).any(-1))][None].astype(float))[0]
