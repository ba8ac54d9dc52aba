"""A declared family's own effects: the sites whose scope is "row" or "column".

They take the posterior's mode under one block for all the cells. The family then reads them as it
reads covariates.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy.optimize import minimize

from lbmx.data.arrays import host_precision
from lbmx.data.compiling import jit
from lbmx.data.matrix import Matrix
from lbmx.families import cellwise
from lbmx.families.family import Family, Params
from lbmx.model.effects import Effects, price

_MOST_CELLS = 2**24


def _places(family: Family) -> np.ndarray:
    """Whether each unconstrained coordinate belongs to a row (0), a column (1) or the block (2)."""
    sites = family.whole.sites
    return np.repeat([family.held.get(site.name, 2) for site in sites], [s.size for s in sites])


def _points(family: Family, free: Array) -> Any:
    """The sites at each line of coordinates."""
    whole, diagonal = family.whole, jnp.asarray(True)
    central = whole.central(diagonal)
    return jax.vmap(lambda line: whole.constrain(line, central, diagonal))(free)


def _lines(family: Family, free: tuple[Array, ...], axis: int) -> Array:
    """Whole coordinates for each item of an axis."""
    return jnp.where(_places(family) == axis, free[axis], free[2])


@jit(0)
def _loss(family: Family, free: tuple[Array, ...], cells: tuple) -> tuple[Array, Any]:
    def loss(free: tuple[Array, ...]) -> Array:
        rows, columns, values, inputs = cells
        total, sites = jnp.zeros(()), {}
        for axis in 0, 1, 2:
            point = _points(family, _lines(family, free, axis))
            at = (rows, columns, 0 * rows)[axis]
            for name, value in point.params.items():
                if family.held.get(name, 2) == axis:
                    total += jnp.sum(point.log_prior[name] + point.log_jacobian[name])
                    sites[name] = value[at]
        return -total - jax.vmap(family.whole.log_density)(sites, values, inputs).sum()

    return jax.value_and_grad(loss)(free)


def _observed(matrix: Matrix, sizes: tuple, covariates: Mapping[str, np.ndarray]) -> tuple:
    if matrix.profile.observed > _MOST_CELLS or matrix.values.shape[0] < matrix.shape[0]:
        raise ValueError(
            f"Sites of scope 'row' or 'column' take {_MOST_CELLS:,} observed cells at most, in one "
            "process. The Gaussian and Poisson families take `effects` at any size."
        )
    matrix = matrix.to_dense() if matrix.fill == 0 else matrix
    rows, columns = (x.ravel() for x in np.broadcast_arrays(*matrix.positions()))
    values = matrix.stored.reshape(len(rows), *matrix.cell_shape).astype(float)
    seen = ~np.isnan(values).reshape(len(rows), -1).any(1)
    rows, columns = rows[seen], columns[seen]
    return rows, columns, values[seen], cellwise.inputs_at(rows, columns, sizes, covariates)


def learn_sites(
    matrix: Matrix,
    family: Family,
    sizes: tuple,
    covariates: Mapping[str, np.ndarray],
    fitted: Effects | None = None,
) -> Effects:
    """The held sites of every row and column; or, given `fitted`, only those of new rows."""
    cells, places = _observed(matrix, sizes, covariates), _places(family)
    with host_precision():
        whole, diagonal = family.whole, jnp.asarray(True)
        start = np.asarray(whole.unconstrain(whole.central(diagonal), diagonal))
        free = [np.tile(start, (length, 1)) for length in (*matrix.shape, 1)]
        if fitted:
            free[1:] = fitted.pooled["free"]
        moving = 1 if fitted else 3
        # An item's curvature grows with its cells, and the search is quick only on one scale.
        counts: Any = (
            *(np.bincount(cells[a], minlength=matrix.shape[a]) for a in (0, 1)),
            [len(cells[0])],
        )
        steps = np.concatenate(counts[:moving])[:, None].clip(1) ** -0.5
        ends = np.cumsum([len(each) for each in free[: moving - 1]], dtype=int)

        def unpack(flat: np.ndarray) -> tuple:
            return *np.split(flat.reshape(len(steps), -1) * steps, ends), *free[moving:]

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            value, slopes = _loss(family, unpack(flat), cells)
            return float(value), (np.vstack(slopes[:moving]) * steps).ravel()

        first = (np.vstack(free[:moving]) / steps).ravel()
        best = unpack(minimize(objective, first, jac=True, method="L-BFGS-B").x)
        found: list[Params] = [_points(family, _lines(family, best, a)).params for a in (0, 1)]
    rows, columns = (
        {name: np.asarray(found[axis][name]) for name, own in family.held.items() if own == axis}
        for axis in (0, 1)
    )
    if fitted:
        return replace(fitted, rows=rows)
    cost = sum(price(matrix, axis) * (places == axis).sum() for axis in (0, 1))
    return Effects(rows, columns, float(cost), pooled={"free": list(best[1:])})


@dataclass(frozen=True)
class LogitBernoulli:
    """Zeros and ones whose log-odds are a block's, plus a row's and a column's own."""

    concentration: float
    effects: tuple[str, ...]

    __name__: ClassVar[str] = "bernoulli"

    def __call__(self) -> dist.Distribution:
        chance = numpyro.sample("probability", dist.Beta(self.concentration, self.concentration))
        own = sum(numpyro.sample(name, dist.Normal(0.0, 1.0)) for name in self.effects)
        return dist.BernoulliLogits(jax.scipy.special.logit(chance) + own)
