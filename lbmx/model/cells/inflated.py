"""Counts over time: 0 with a chance that belongs to the time, and else Poisson at the block's rate.

An item is a row, or a column, at one time. The cells are block diagonal, with a block for each.
"""

import math
from dataclasses import replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Float

from lbmx.data.arrays import cast, einsum, libraries, pytree, static
from lbmx.data.compiling import jit
from lbmx.data.matrix import Matrix
from lbmx.data.operators import Operator
from lbmx.data.operators.stacking import Placement
from lbmx.data.timed import Timed
from lbmx.families._poisson import poisson
from lbmx.families.closed_forms import Units
from lbmx.families.family import Params
from lbmx.families.family import family as declare
from lbmx.model.cells.products import ProductCells
from lbmx.model.effects.values import Effects
from lbmx.model.encoding import Encoding
from lbmx.model.solvers.augmented import (
    AugmentedBlocks,
    Dirichlet,
    Gamma,
    OwnFamily,
    in_float64,
    statistics_of,
)

_SETTLING = 200  # steps of EM


class InflatedBlocks(AugmentedBlocks):
    """ICL takes the most likely parameters for the labels, less BIC's penalty."""

    def first(self) -> Params:
        positive, total = jnp.moveaxis(self.statistics[..., 1:].sum(2), 2, 0)
        return self.each("mean", self.priors) | {"rate": (total + 1) / (positive + 1)}

    @staticmethod
    def assess(cells: Any, rows: np.ndarray, columns: np.ndarray, params: Params) -> float:
        return _total(cells, statistics_of(cells, rows.astype(columns.dtype), columns), params)

    @staticmethod
    def assess_labels(
        cells: Any, rows: np.ndarray, columns: np.ndarray, params: Params, symmetric: bool
    ) -> tuple[float, float]:
        sums, count = statistics_of(cells, rows, columns), len(cells.times)
        penalty = rows.any(0).sum() * columns.any(0).sum() * math.log(sums[..., :2].sum())
        penalty += count * math.log(len(rows) * len(columns) / count**2)
        best = _total(cells, sums, _settled(cells, sums, params))
        return _total(cells, sums, params), best - penalty / 2


@jit()
def _settled(cells: "InflatedCells", sums: Array, params: Params) -> Params:
    return InflatedBlocks.of(cells, sums).maximise(params, False, _SETTLING)


def _total(cells: "InflatedCells", sums: Array, params: Params) -> float:
    return float((in_float64(sums) * cells.distribution(in_float64(params))).sum())


@pytree
class InflatedCells:
    """A block's statistics at a time are its zeros, its positive cells and their total.

    The site `sparsity` has, for each time, the chance of a forced zero and its complement.
    """

    operator: Any  # the observed cells, the positive ones, and the counts
    sizes: tuple[Float[Array, " Tn"], Float[Array, " Td"]]
    unit: Array  # the mean of a rate's exponential prior
    times: Float[Array, " T"]  # from 0 to 1
    family: OwnFamily = static()

    solver: ClassVar = InflatedBlocks
    laws: ClassVar[dict[str, Any]] = {"rate": Gamma, "sparsity": Dirichlet}

    @classmethod
    def of(cls, data: Timed, times: np.ndarray) -> "InflatedCells":
        missing, positive, counts = _layers(data)
        operator = data.sliced(_sparse(-missing, positive, counts), _sizes(data), np.eye(3)[0])
        unit = jnp.asarray(counts.sum() / max(positive.nnz, 1))
        return cls(operator, _sizes(data), unit, jnp.asarray(times), OwnFamily(1, len(times)))

    def work(self, rows: int, columns: int) -> float:
        items = sum(map(len, self.sizes))
        return (self.operator.entries + 12.0 * items) * max(rows, columns)

    def priors(self, rows: int, columns: int) -> Params:
        rate = jnp.broadcast_to(jnp.stack([1.0, 1 / self.unit]), (rows, columns, 2))
        return {"rate": rate, "sparsity": jnp.ones((1, 1, len(self.times), 2))}

    def law(self, naturals: Params) -> Float[Array, "K L T 3"]:
        xp, _ = libraries(naturals["rate"])
        rate, gate = naturals["rate"][:, :, None], naturals["sparsity"]
        positive = gate[..., 1] + rate[..., 1]
        return xp.stack(
            [xp.logaddexp(gate[..., 0], positive), positive, rate[..., 0] + 0 * positive], 3
        )

    def distribution(self, params: Params) -> Array:
        return self.law({name: self.laws[name].natural(x) for name, x in params.items()})

    def project(self, axis: int, other: Array) -> Float[Array, "T n 3 L"]:
        found = self.operator.product(axis, other)
        found = found.at[:, 0].set(jnp.maximum(found[:, 0] - found[:, 1], 0))
        return self.operator.grids[axis].spread(found)

    def scores(self, axis: int, projection: Array, distribution: Array) -> Array:
        scores = einsum("tnml,kltm->tnk", projection, distribution.swapaxes(0, axis))
        return self.operator.grids[axis].gather(scores)

    def statistics(self, axis: int, projection: Array, own: Array) -> Float[Array, "K L T 3"]:
        own = self.operator.grids[axis].spread(own)
        return einsum("tnml,tnk->kltm", projection, own).swapaxes(0, axis)

    def log_likelihood(self, statistics: Array, distribution: Array) -> Float[Array, "K L"]:
        return (statistics * distribution).sum((2, 3))

    def draw_counts(self, key: Array, sums: Array, params: Params) -> Params:
        """Draw how many of the zeros were forced."""
        gate = params["sparsity"]
        own = gate[..., 1] * jnp.exp(-params["rate"][..., None])
        forced = jax.random.binomial(
            key, jnp.round(sums[..., 0]), gate[..., 0] / (gate[..., 0] + own)
        )
        free = sums[..., 0] + sums[..., 1] - forced
        return {
            "rate": jnp.stack([sums[..., 2], free], 3).sum(2),
            "sparsity": jnp.stack([forced, free], 3).sum((0, 1), keepdims=True),
        }


@declare
def _zero_inflated(sparsity: Any = 0.0) -> dist.Distribution:
    return dist.ZeroInflatedPoisson(sparsity, numpyro.sample("rate", dist.Exponential(1.0)))


def as_declared(rate: np.ndarray, sparsity: np.ndarray) -> tuple[Encoding, Params]:
    """The fitted model as a declared family, given the sparsity at each row's time."""
    effects = Effects({"sparsity": sparsity})
    return Encoding(_zero_inflated, Units(), effects=effects), {"rate": rate}


def _layers(cells: Timed) -> list[Any]:
    """The missing cells, the positive ones, and the counts."""
    values = cells.stored.astype(float)
    found = [cells.holding(1.0 * x).values.copy() for x in (np.isnan(values), values > 0, values)]
    for layer in found:
        layer.data = np.nan_to_num(layer.data)
        layer.eliminate_zeros()
    return found


def _sparse(*layers: Any) -> Operator:
    return Placement().sparse(Matrix(layers[0]), list(layers))


def _sizes(cells: Timed) -> Any:
    return cast(tuple(map(np.ones, cells.shape)))


def stand_ins(cells: Timed) -> list[ProductCells]:
    """Two Poisson terms: a block's positive cells, given its time's; and their counts beyond 1."""
    (missing, positive, counts), grid, sizes = _layers(cells), cells.grids[0], _sizes(cells)
    by_time = [grid.spread(x).sum(1) for x in (positive.sum(1), cells.margins[0][1])]
    shares = cast(by_time[0] / np.maximum(by_time[1], 1))[grid.periods]
    lost = missing.multiply(shares[:, None]).tocsr()
    linked = cells.sliced(_sparse(-lost, positive), (shares, sizes[1]), np.eye(2)[0])
    unit = max(counts.sum() / positive.nnz - 1, 0.1)
    first = ProductCells(linked, sizes, cast(np.zeros(2)), poisson())
    return [first, replace(first, operator=_sparse(unit * positive, counts - positive))]
