"""Stand-ins with closed forms, on which the starts and moves of any other family are made.

A proposal only proposes partitions. The declared family refits them, and alone decides among them.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtri

from lbmx.data.compiling import jit
from lbmx.data.matrix import Matrix
from lbmx.data.operators.stacking import Placement
from lbmx.families._categorical import bernoulli, categorical
from lbmx.families._gaussian import gaussian
from lbmx.families._poisson import poisson
from lbmx.families.categories import Levelled
from lbmx.families.family import Family
from lbmx.model.cells.chunks import Cells, ChunkedCells
from lbmx.model.effects.chunks import own_sites, site_axes
from lbmx.model.effects.distributions import link, located
from lbmx.model.effects.values import FACTORS, LEVELS, Effects, learn_levels
from lbmx.model.encoding import Encoded, encode, has_products, learn_encoding
from lbmx.model.solvers.blocks import Blocks
from lbmx.model.solvers.newton import central, maximise
from lbmx.model.solvers.updates import plain
from lbmx.model.transforms import Transform

_MOST_SCORES = 2**28  # numbers
_WINDOW = 2**18


def proposal_parts(matrix: Matrix, encoded: Encoded, placement: Placement) -> list[Cells]:
    """Cells with closed forms whose log-likelihoods, added, see what the family can see.

    Their effects are held at those of one block, so that they propose by pattern and not by level.
    """
    encoding, cells = encoded.encoding, plain(encoded.cells)
    family, effects = encoding.family, encoding.effects
    if has_products(encoding):
        if FACTORS[0] in effects.rows:
            cells = encode(matrix, encoding, {}, placement).cells
        return [replace(cells, blocks="free") if cells.blocks == "irrelevant" else cells]
    matrix, free = encoding.adjusted(encoding.seen(matrix)), sum(site.size for site in family.sites)
    axes = {*family.held.values(), *(i for i in (0, 1) if LEVELS[i] in effects.spreads)}
    sized = 0 in axes, 1 in axes
    if encoding.sizes:
        sized = encoding.sized

    def part(matrix: Matrix, family: Family, known: Effects | None = None) -> Cells:
        if located(family):
            names = tuple(LEVELS[axis] for axis in sorted(axes) if encoding.family.held)
            known = learn_levels(matrix, names, Effects(), placement.symmetric)
        own = learn_encoding(matrix, family, sized if link(family) == "log" else False, known)
        return encode(matrix, own, {}, placement).cells

    if isinstance(family.declaration, Levelled):
        return [part(matrix, categorical(family.declaration.n_levels))]
    given = {name for name, *_ in family.covariates} - set(family.held)
    if type(cells) is ChunkedCells and given and 0 < free * np.prod(matrix.shape) <= _MOST_SCORES:
        cells, shared = _with_sites(cells), gaussian(shared_variance=True)
        return [part(matrix.like(scores), shared) for scores in _scores(cells, placement.symmetric)]
    if matrix.cell_shape:
        layers = np.moveaxis(matrix.values.reshape(*matrix.values.shape[:2], -1), 2, 0)
        return [part(_normal_scores(matrix.like(layer)), gaussian()) for layer in layers]
    if matrix.profile.binary and link(family) == "logit" and matrix.profile.mean > 0.5:
        matrix = Transform.learn("rarer", matrix)(matrix)
    if matrix.profile.binary and not (any(sized) or effects.beyond_levels):
        return [part(matrix, bernoulli())]
    if encoding.sizes or (matrix.profile.counts and family.discrete):
        known = replace(effects.without(*LEVELS, *family.held), spreads={}, pooled={})
        parts = [part(matrix, poisson(), known)]
        if not any(sized) and sum(site.size for site in family.sites if site.scope != "shared") > 1:
            parts.append(part(matrix.holding(np.sign(matrix.stored)), bernoulli()))
        return parts
    return [part(_normal_scores(matrix), gaussian())]


def _with_sites(cells: ChunkedCells) -> ChunkedCells:
    """The cells with a declared family's own effects at the centre of their priors."""
    family, inputs = cells.family, dict(cells.covariates)
    for axis in set(family.held.values()):
        found = own_sites(family, axis, jnp.zeros((site_axes(family) == axis).sum()))[0]
        inputs |= {name: x[None, None] for name, x in found.items()}
    return replace(cells, covariates=inputs)


def _normal_scores(matrix: Matrix) -> Matrix:
    """Cells as the normal quantiles of their ranks, so that outliers lose their pull."""
    flat, sample = matrix.stored.reshape(-1), matrix.sample(20_000)
    if not sample.size:
        return matrix
    levels = (np.arange(200) + 0.5) / 200
    knots, group = np.unique(np.quantile(sample, levels), return_inverse=True)
    heights = np.bincount(group, ndtri(levels)) / np.bincount(group)
    heights -= np.interp(0, knots, heights)  # so that unstored zeros stay zeros
    scores = np.where(np.isnan(flat), np.nan, np.interp(flat, knots, heights).astype(np.float32))
    return matrix.holding(scores.reshape(matrix.stored.shape))


@jit(1)
def _pooled_fit(cells: ChunkedCells, symmetric: bool) -> tuple[Array, dict]:
    everyone = tuple(jnp.ones((len(size), 1)) for size in cells.sizes)
    blocks = Blocks(cells, everyone, jnp.ones((1, 1)), 1.0, symmetric)
    params = maximise(blocks, central(blocks, 50), "none", 50)
    free = blocks.own(blocks.free(params))
    if cells.family.paired:  # between a cluster and itself, a distance has no slope
        free += 0.01 * jnp.arange(free.shape[2])
    return jax.tree.map(lambda x: x[0, 0], (free, params))


@jit(2)
def _window_scores(
    cells: ChunkedCells, start: Array, count: int, free: Array, params: dict
) -> Array:
    values, inputs, seen = cells.window(0, start, count)

    def log_density(free: Array, value: Array, inputs: dict) -> Array:
        point = cells.family.constrain(free, params, jnp.asarray(True)).params
        return cells.family.log_density(point, value, inputs)

    each = jax.vmap(jax.vmap(jax.jacfwd(log_density), (None, 0, 0)), (None, 0, 0))
    return jnp.where(
        seen[..., None], jnp.nan_to_num(each(free, values, inputs), posinf=0, neginf=0), jnp.nan
    )


def _scores(cells: ChunkedCells, symmetric: bool) -> list[np.ndarray]:
    """Each cell's whitened score under one block for all: the pull of its own block."""
    n, d = map(len, cells.sizes)
    free, params = _pooled_fit(cells, symmetric)
    count, scores = max(1, min(n, _WINDOW // d)), np.empty((n, d, len(free)), np.float32)
    for start in np.minimum(np.arange(0, n, count), n - count):
        scores[start : start + count] = _window_scores(cells, start, count, free, params)
    flat = np.nan_to_num(scores.reshape(n * d, -1))
    scale = np.sqrt((flat**2).mean(0)) + 1e-30
    values, vectors = np.linalg.eigh((flat / scale).T @ (flat / scale) / len(flat))
    kept = values >= min(1e-3, values[-1])
    whitening = vectors[:, kept] / np.sqrt(values[kept] + 1e-30) / scale[:, None]
    return [np.clip(scores @ direction, -5, 5) for direction in whitening.T]
