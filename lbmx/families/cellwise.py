"""A family at listed cells: their expected values, log-densities, draws and support."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lbmx.data.arrays import host_precision
from lbmx.data.compiling import jit
from lbmx.data.matrix import Matrix
from lbmx.families.categories import Levelled
from lbmx.families.family import Family, Params, per_block

_TABLE = 2**18  # numbers held at once


@jit(0, 1)
def _mapped(function: Callable, family: Family, shared: Any, cells: Any) -> Array:
    return jax.vmap(lambda cell: function(family, shared, **cell))(cells)


def over_cells(
    function: Callable,
    family: Family,
    shared: Any,
    count: int,
    take: Callable[[np.ndarray], dict],
    width: int = 1,
) -> np.ndarray:
    """`function(family, shared, **cell)` for `count` cells, in float64 and in bounded memory.

    `take(numbers)` gives the arguments of those cells, and one cell needs `width` numbers.
    """
    size = min(max(256, 1 << (count - 1).bit_length()), max(1, _TABLE // width))
    with host_precision():
        parts = [
            np.asarray(
                _mapped(
                    function, family, shared, take(np.minimum(np.arange(at, at + size), count - 1))
                )
            )[: count - at]
            for at in range(0, count, size)
        ]
    return np.concatenate(parts) if parts else np.zeros(0)


def inputs_at(
    rows: np.ndarray,
    columns: np.ndarray,
    sizes: tuple[np.ndarray, ...],
    covariates: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """The declaration's arguments at these cells."""
    inputs = {name: x[rows % x.shape[0], columns % x.shape[1]] for name, x in covariates.items()}
    return inputs | {"exposure": sizes[0][rows] * sizes[1][columns]}


def expectation(family: Family, params: Params, rows: Array, columns: Array, inputs: dict) -> Array:
    """A cell's mean, or the chances of its levels, given its row's and column's memberships."""

    def block(params: Params, diagonal: Array) -> Array:
        cell = family.cell(params, diagonal=diagonal, **inputs)
        if isinstance(family.declaration, Levelled):
            return jnp.exp(cell.log_prob(jnp.arange(family.declaration.n_levels)))
        try:
            return jnp.asarray(cell.mean, float)
        except NotImplementedError:
            raise ValueError(f"NumPyro's {type(cell).__name__} has no mean to predict.") from None

    return jnp.tensordot(jnp.outer(rows, columns), per_block(block, params))


def log_predictive(
    family: Family, params: Params, rows: Array, columns: Array, inputs: dict, value: Array
) -> Array:
    def block(params: Params, diagonal: Array) -> Array:
        return family.log_density(params, value, inputs | {"diagonal": diagonal})

    return jax.nn.logsumexp(per_block(block, params) + jnp.log(jnp.outer(rows, columns)))


def draw(
    family: Family, params: Params, row: Array, column: Array, inputs: dict, seed: Array
) -> Array:
    own = jax.tree.map(lambda x: x[row, column], params)
    return family.cell(own, diagonal=row == column, **inputs).sample(
        jax.random.wrap_key_data(seed, impl="threefry2x32")
    )


def _impossible(family: Family, _: None, inputs: dict, value: Array) -> Array:
    """Whether no parameter can give the value. Far-apart ones stand for all."""
    diagonal = jnp.asarray(True)
    central = family.central(diagonal)
    free = family.unconstrain(central, diagonal)

    def verdict(point: Array) -> tuple[Array, Array]:
        params = family.constrain(point, central, diagonal).params
        support = family.cell(params, **inputs).support
        bounds = (getattr(support, end, jnp.nan) for end in ("lower_bound", "upper_bound"))
        on_edge = sum(jnp.any(value == bound) for bound in bounds) > 0
        singular = on_edge & ~jnp.isfinite(family.log_density(params, value, inputs))
        return ~jnp.all(support.check(value)), singular & (not family.discrete)

    signs = jnp.vstack([jnp.ones(len(free)), jnp.eye(len(free))])
    outside, singular = jax.vmap(verdict)(free + 30 * jnp.vstack([0 * free, signs, -signs]))
    return (outside.all() | singular[0]) & ~jnp.isnan(value).any()


def first_impossible(
    matrix: Matrix, family: Family, covariates: Mapping[str, np.ndarray]
) -> tuple[int, int, Any] | None:
    """The row, column and value of the first cell outside the family's support."""
    if family.closed_forms:
        return family.closed_forms.check(matrix)
    if not (family.covariates or matrix.cell_shape):

        def wrong(values: np.ndarray) -> np.ndarray:
            return over_cells(
                _impossible,
                family,
                None,
                len(values),
                lambda at: {"inputs": {}, "value": values[at].astype(float)},
                16,
            )

        values = matrix.distinct(256)
        return matrix.first(wrong) if values is None or wrong(values).any() else None
    found, sizes = [], tuple(map(np.ones, matrix.shape))
    for rows, piece in matrix.pieces(dense=True):
        values, first = piece.values, rows.start

        def take(at: np.ndarray, values: np.ndarray = values, first: int = first) -> dict:
            i, j = np.divmod(at, matrix.shape[1])
            return {
                "inputs": inputs_at(i + first, j, sizes, covariates),
                "value": values[i, j].astype(float),
            }

        hits = np.flatnonzero(
            over_cells(_impossible, family, None, len(values) * matrix.shape[1], take, 16)
        )
        if len(hits):
            i, j = divmod(int(hits[0]), matrix.shape[1])
            found.append((i + first + matrix.first_row, j, values[i, j].flat[0]))
            break
    table = matrix.gather(np.reshape(found, (-1, 3)))
    return min(((int(i), int(j), float(x)) for i, j, x in table), default=None)


def _depends(family: Family, names: set[str], function: Callable) -> bool:
    """Whether `function(params)` varies with these sites. It is traced, and nothing is run."""

    def trace() -> Any:
        params = family.central(jnp.asarray(True))
        batch = {name: params[name][None] for name in names}
        return jax.vmap(lambda own: function(params | own), out_axes=None)(batch)

    try:
        jax.eval_shape(trace)
    except ValueError:  # `out_axes=None` refuses a result that varies
        return True
    return False


@lru_cache(256)
def for_cells(family: Family, shape: tuple[int, ...]) -> Family:
    """The same family, with what it leaves to the shape of the cells settled."""
    forms = family.closed_forms
    return replace(family, declaration=forms.for_cells(shape)) if forms else family


def _at_both_ends(family: Family, _: None, seed: Array) -> Array:
    key, diagonal = jax.random.key(seed), jnp.asarray(False)
    central = family.central(diagonal)
    free = family.unconstrain(central, diagonal)
    params = family.constrain(free + jax.random.normal(key, free.shape), central, diagonal).params
    value = family.cell(params, diagonal=diagonal).sample(key)
    both = params, params | {name: params[name][::-1] for name in family.paired}
    return jnp.stack([family.log_density(x, value, {"diagonal": diagonal}) for x in both])


@lru_cache(256)
def tells_ends_apart(family: Family) -> bool:
    """Whether some cells' densities change when their two clusters are swapped."""
    return not np.allclose(*over_cells(_at_both_ends, family, None, 16, lambda at: {"seed": at}).T)


def warning(family: Family, matrix: Matrix, params: Params) -> str | None:
    """What the user should know about a fit to these cells."""
    return family.closed_forms.warning(matrix, params) if family.closed_forms else None


def unread_sites(family: Family, priors: bool) -> list[str]:
    """The sites that a cell's distribution does not read; nor, with `priors`, any block's prior."""
    sites, diagonal = () if family.closed_forms else family.sites, jnp.asarray(True)

    def read(params: Params, name: str) -> Any:
        others = [x.name for x in sites if priors and x.name != name]
        return jax.tree.leaves(
            [family.cell(params), *(family.prior(x, params, diagonal) for x in others)]
        )

    return [x.name for x in sites if not _depends(family, {x.name}, partial(read, name=x.name))]


@lru_cache(256)
def _support_moves(family: Family) -> bool:
    names = {site.name for site in family.sites}
    value = jnp.ones(family.cell_shape)
    return _depends(family, names, lambda params: family.cell(params).support.check(value))


def _outside(
    family: Family, params: Params, row: Array, column: Array, inputs: dict, value: Array
) -> Array:
    own = jax.tree.map(lambda x: x[row, column], params)
    support = family.cell(own, diagonal=row == column, **inputs).support
    return ~jnp.all(support.check(value)) & ~jnp.isnan(value).any()


def outside_their_blocks(
    matrix: Matrix,
    family: Family,
    params: Params,
    labels: tuple[np.ndarray, np.ndarray],
    sizes: tuple[np.ndarray, ...],
    covariates: Mapping[str, np.ndarray],
) -> tuple[int, tuple[int, int]]:
    """How many cells their own block cannot produce, and the first. Unstored cells are skipped."""
    if family.closed_forms or not _support_moves(family):
        return 0, (0, 0)
    found, sizes = [], (sizes[0][matrix.first_row :], sizes[1])
    for rows, piece in matrix.pieces():
        i, j = (axis.ravel() for axis in np.broadcast_arrays(*piece.positions()))
        i, values = i + (rows.start or 0), piece.stored.reshape(len(i), *matrix.cell_shape)

        def take(at: np.ndarray, i: Any = i, j: Any = j, values: Any = values) -> dict:
            return {
                "row": labels[0][i[at] + matrix.first_row],
                "column": labels[1][j[at]],
                "inputs": inputs_at(i[at], j[at], sizes, covariates),
                "value": values[at].astype(float),
            }

        if len(hits := np.flatnonzero(over_cells(_outside, family, params, len(i), take))):
            found.append((len(hits), i[hits[0]] + matrix.first_row, j[hits[0]]))
    table = matrix.gather(np.reshape(found, (-1, 3))).astype(int)
    return int(table[:, 0].sum()), tuple(table[0, 1:].tolist()) if len(table) else (0, 0)


def moments(family: Family, params: Params, row: Array, column: Array, inputs: dict) -> Array:
    """The mean and the variance of a cell in one block; NaN where its distribution gives none."""
    own = jax.tree.map(lambda x: x[row, column], params)
    cell = family.cell(own, diagonal=row == column, **inputs)
    try:
        return jnp.stack(jnp.broadcast_arrays(cell.mean * 1.0, cell.variance * 1.0))
    except NotImplementedError:
        return jnp.full((2, *cell.shape()), jnp.nan)
