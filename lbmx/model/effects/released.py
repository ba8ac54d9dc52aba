"""New rows under a model of format 2, whose own sites were estimated with one block and held."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit

from lbmx.data.arrays import host_precision
from lbmx.data.compiling import jit
from lbmx.data.matrix import Matrix
from lbmx.data.operators.stacking import Placement
from lbmx.model.effects.chunks import central_coordinates, own_sites, site_axes
from lbmx.model.encoding import Encoding, encode

_STEPS = 30


@jit()
def _modes(cells: Any, params: dict, start: jax.Array) -> dict:
    """Newton's method on each row's log-posterior."""
    family = cells.family

    def sites(shift: jax.Array) -> tuple[dict, jax.Array]:
        if family.held:
            return own_sites(family, 0, shift)
        return {"row": shift[0]}, -(shift[0] ** 2) / 2  # a Bernoulli row's log-odds

    def height(shifts: jax.Array) -> jax.Array:
        own, prior = jax.vmap(sites)(shifts)
        placed = replace(
            cells, covariates=cells.covariates | {k: x[:, None] for k, x in own.items()}
        )
        every = jnp.ones((len(cells.sizes[1]), 1))
        return (placed.scores(0, every, cells.distribution(params))[:, 0] + prior).sum()

    def step(_: Any, shifts: jax.Array) -> jax.Array:
        gradient, along = jax.linearize(jax.grad(height), shifts)
        hessian = jax.vmap(lambda x: along(x + 0 * shifts), out_axes=2)(jnp.eye(shifts.shape[1]))
        return shifts - jnp.linalg.solve(hessian, gradient[..., None])[..., 0].clip(-1, 1)

    return jax.vmap(sites)(jax.lax.fori_loop(0, _STEPS, step, start))[0]


def one_block_rows(
    matrix: Matrix, encoding: Encoding, covariates: dict[str, np.ndarray]
) -> Encoding:
    """The encoding with these rows' own sites; any other encoding as it is."""
    effects, family = encoding.effects, encoding.family
    if "free" not in effects.pooled or not effects.rows:
        return encoding
    block = effects.pooled["free"][1][0]
    with host_precision():
        params, size = {"probability": expit(block[0])}, 1
        if family.held:
            diagonal, size = jnp.asarray(True), int((site_axes(family) == 0).sum())
            free = np.where(site_axes(family) == 2, block, central_coordinates(family))
            point = family.whole.constrain(free, family.whole.central(diagonal), diagonal).params  # type: ignore[arg-type]
            params = {site.name: point[site.name] for site in family.sites}
        cells = encode(matrix, encoding, covariates, Placement(), True).cells
        params = {name: jnp.asarray(x)[None, None] for name, x in params.items()}
        rows = jax.device_get(_modes(cells, params, np.zeros((matrix.shape[0], size))))
    return replace(encoding, effects=replace(effects, rows=rows))
