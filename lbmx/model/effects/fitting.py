"""Between an encoding, which holds a value for each effect, and cells whose effects are random."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import lax

from lbmx.data.arrays import cast, host_precision, libraries, repeat
from lbmx.data.compiling import jit
from lbmx.data.matrix import Matrix
from lbmx.data.operators.stacking import Placement
from lbmx.families.family import Params
from lbmx.model.effects.chunks import ChunkEffects, own_sites, site_axes
from lbmx.model.effects.distributions import link
from lbmx.model.effects.products import GaussianEffects, LogitEffects, PoissonEffects
from lbmx.model.effects.random import ABSENT, EffectCells, Estimate, Side
from lbmx.model.effects.values import BATCHES, FACTORS, LEVELS, Effects, dispersions, shifts
from lbmx.model.encoding import Encoded, Encoding, encode
from lbmx.model.solvers.updates import item_scores, on_host

_STEPS = 12  # of Newton's method, for the effects of new items
COORDINATES = "row_coordinates", "column_coordinates"  # of a declared family's own sites


def _kind(encoding: Encoding) -> type[EffectCells]:
    family, effects = encoding.family, encoding.effects
    if not family.closed_forms:
        return ChunkEffects
    if link(family) == "identity":
        return GaussianEffects
    if link(family) == "log":
        return ChunkEffects if FACTORS[0] in effects.rows else PoissonEffects
    return ChunkEffects if effects.beyond_levels else LogitEffects


def _levels(encoding: Encoding, axis: int, shape: tuple[int, int]) -> np.ndarray:
    """An axis's levels, on the scale of the link and in the units of the fit."""
    if link(encoding.family) == "log":
        return np.log(encoding.smoothed_sizes(shape)[axis] / (encoding.scale if axis else 1))
    return shifts(encoding.effects, shape)[axis] / encoding.units.scale


def _declared_side(encoding: Encoding, axis: int, length: int, new: int | None) -> Side:
    """The spread of a declared site starts as that of its declared prior."""
    family, effects = encoding.family, encoding.effects
    size = int((site_axes(family) == axis).sum())
    zeros, variance = np.zeros((length, max(size, 1))), np.full(max(size, 1), ABSENT)
    if size and new is None:
        with host_precision():
            bend = jax.hessian(lambda x: own_sites(family, axis, x)[1])(np.zeros(size))
        variance = 1 / np.where(np.diag(bend) < 0, -np.diag(bend), 1)
    elif size:
        variance = effects.spreads[COORDINATES[axis]] ** 2
    start = zeros if new in (None, axis) or not size else effects.pooled[COORDINATES[axis]]
    random, learnt = size > 0 and new in (None, axis), (size > 0 and new is None,) * len(variance)
    return Side(*cast((zeros, start, zeros[:, 0], variance)), learnt, random, False)  # type: ignore[call-arg]


def _side(encoding: Encoding, seen: Matrix, axis: int, new: int | None) -> Side:
    """`new` is the axis of new items, whose prior is known and whose other axis is held."""
    effects, kind, n = encoding.effects, _kind(encoding), seen.shape[axis]
    if encoding.family.held:
        return _declared_side(encoding, axis, n, new)
    levels, scale = _levels(encoding, axis, seen.shape), link(encoding.family)
    factors = (effects.rows, effects.columns)[axis].get(FACTORS[axis], np.zeros((n, 0)))
    unit = encoding.units.scale if scale == "identity" else 1
    if axis:
        factors = (
            factors / unit / (np.reshape(encoding.scale, (-1, 1)) if scale == "identity" else 1)
        )
    elif new is None:  # the blocks come first, and the factors take what they leave
        factors = 0 * factors
    own, fitting = LEVELS[axis] in effects.spreads and new in (None, axis), new is None
    anchors, start = np.zeros((n, 1 + factors.shape[1])), np.c_[np.zeros(n), factors]
    variance = np.r_[ABSENT, np.ones(factors.shape[1])]
    if scale == "logit":
        start[:, 0] = levels
    elif own:
        anchors[:, 0] = levels - effects.pooled[f"{LEVELS[axis]}_centre"]
    if own and not fitting:
        variance[0] = max((effects.spreads[LEVELS[axis]] / unit) ** 2, ABSENT)
        variance[0] += effects.pooled.get(f"{LEVELS[axis]}_lasting", 0)
    totals = np.zeros(n)
    if kind in (PoissonEffects, LogitEffects):
        totals = encoding.adjusted(seen).margins[axis][0]
    learnt = (own and fitting, *[bool(axis) and fitting] * factors.shape[1])
    random = own or (factors.shape[1] > 0 and new in (None, axis))
    # Irrelevant columns would follow a level that belonged to a cluster of rows.
    centred = own and fitting and not (encoding.blocks == "irrelevant" and axis == 0)
    return Side(*cast((anchors, start, totals, variance)), learnt, random, centred)  # type: ignore[call-arg]


def encode_random(
    matrix: Matrix,
    encoding: Encoding,
    covariates: dict[str, np.ndarray],
    placement: Placement,
    new: int | None = None,
) -> Encoded:
    """`encode`, with the effects that are random left to move: all, or those of a `new` axis."""
    if not encoding.effects.spreads:
        return encode(matrix, encoding, covariates, placement)
    kind, moving = _kind(encoding), [*FACTORS, *encoding.family.held]
    moving += LEVELS if link(encoding.family) == "logit" else ()
    bare = replace(encoding, effects=encoding.effects.without(*moving))
    plain = encode(matrix, bare, covariates, placement, kind is ChunkEffects)
    assert plain.seen
    sides = _side(encoding, plain.seen, 0, new), _side(encoding, plain.seen, 1, new)
    return replace(
        plain, cells=kind(plain.cells, sides, None, placement.symmetric), encoding=encoding
    )


def fitted(encoding: Encoding, estimates: Sequence[Estimate | None]) -> Encoding:
    """The encoding with the values that a fit gave its random effects."""
    effects, scale, family = encoding.effects, link(encoding.family), encoding.family
    values, sizes = list[dict]([dict(effects.rows), dict(effects.columns)]), encoding.sizes
    spreads, pooled = dict(effects.spreads), dict(effects.pooled)
    unit: Any = encoding.units.scale if scale == "identity" else 1
    for axis, own in enumerate(estimates):
        if own is None:
            continue
        mean, deviations, name = (
            own.mean.astype(float),
            np.sqrt(own.variance, dtype=float),
            LEVELS[axis],
        )
        shape = len(mean), len(mean)
        if axis in family.held.values():
            with host_precision():
                values[axis] |= jax.device_get(
                    jax.vmap(lambda x, a=axis: own_sites(family, a, x)[0])(mean)
                )
            spreads[COORDINATES[axis]], pooled[COORDINATES[axis]] = deviations, mean
            continue
        stretch = unit * (
            np.reshape(encoding.scale, (-1, 1)) if axis and scale == "identity" else 1
        )
        if FACTORS[axis] in values[axis]:
            values[axis][FACTORS[axis]] = mean[:, 1:] * (stretch if axis else 1)
            spreads[FACTORS[axis]] = deviations[1:]
        if name not in spreads:
            continue
        spreads[name] = float(deviations[0] * unit)
        if scale == "log":
            found = list(replace(encoding, sizes=sizes).smoothed_sizes(shape))
            found[axis] = found[axis] * np.exp(mean[:, 0] + own.covariance[:, 0, 0] / 2)
            sizes = found[0], found[1]
        else:
            values[axis][name] = (mean[:, :1] * stretch)[:, 0] + (scale != "logit") * values[axis][
                name
            ]
    effects = replace(effects, rows=values[0], columns=values[1], spreads=spreads, pooled=pooled)
    return replace(encoding, effects=effects, sizes=sizes)


def anchored(encoding: Encoding, shape: tuple[int, int]) -> Encoding:
    """With the mean of each random level, about which its prior lies."""
    names = [name for name in LEVELS if name in encoding.effects.spreads]
    centres = {
        f"{x}_centre": float(_levels(encoding, LEVELS.index(x), shape).mean()) for x in names
    }
    return replace(
        encoding, effects=replace(encoding.effects, pooled=encoding.effects.pooled | centres)
    )


def for_new(encoding: Encoding, matrix: Matrix, axis: int, known: Effects) -> Encoding:
    """The encoding of new rows (axis 0) or columns, with their effects where a fit starts them.

    `known` has their batches and their offset. A batch that is new starts with no effects.
    """
    effects, count = encoding.effects, matrix.shape[axis]
    old = (effects.rows, effects.columns)[axis]
    own = {name: np.zeros((count, *x.shape[1:])) for name, x in old.items()}
    if axis:
        scales = {"column_scale": dispersions(matrix)} if "column_scale" in own else {}
        encoding = replace(encoding, effects=replace(effects, columns=own | scales), bounds=None)
    else:
        rows, columns = own | known.rows, dict(effects.columns)
        if BATCHES[0] in rows:
            more = rows[BATCHES[0]].shape[1] - columns[BATCHES[1]].shape[1]
            columns[BATCHES[1]] = np.pad(columns[BATCHES[1]], ((0, 0), (0, more)))
        encoding = replace(
            encoding, effects=replace(effects, rows=rows, columns=columns, offset=known.offset)
        )
    return encoding.for_items(encoding.seen(matrix), axis)


def _settle(cells: Any, axis: int, other: Any, params: Params, prior: Any) -> tuple:
    """New items' scores, and their effects, which take turns with their memberships."""
    xp, special = libraries(other)
    law, shares = cells.distribution(params), xp.zeros((len(cells.sizes[axis]), 1)) + prior
    shares = shares.astype(other.dtype)
    cells = cells.first((other, shares) if axis else (shares, other))
    projection = cells.project(axis, other)

    def loop(step: Callable, start: Any) -> Any:
        return repeat(xp, lambda x: x[0] < _STEPS, lambda x: (x[0] + 1, step(x[1])), (0, start))[1]

    def within(marks: Any) -> Any:
        own = loop(lambda x: x.updated(axis, projection, law, 0 * shares + marks), cells)
        return xp.where(marks > 0, own.scores(axis, projection, law), 0).sum(1)

    if not cells.apart:  # an effect that suits one cluster would hold an item there
        each = lax.map(within, xp.eye(len(prior), dtype=other.dtype)).T
        shares = special.softmax(each + xp.log(prior), axis=1).astype(other.dtype)

    def step(carry: tuple) -> tuple:
        cells = carry[0].updated(axis, projection, law, carry[1])
        scores = cells.scores(axis, projection, law)
        found = special.softmax(scores + xp.log(prior), axis=1).astype(other.dtype)
        return cells, found if cells.apart else carry[1], scores if cells.apart else each

    cells, shares, scores = loop(step, (cells, shares, shares))
    return scores, cells.folded(params, (other, shares) if axis else (shares, other))[1][axis]


_compiled_settle = jit(1)(_settle)


def place_items(
    cells: Any, axis: int, other: np.ndarray, params: Params, prior: np.ndarray
) -> tuple:
    """The scores of new items in each cluster, less a constant; and their effects."""
    if not isinstance(cells, EffectCells):
        return item_scores(cells, axis, other, params), None
    settle = _settle if on_host(cells) else _compiled_settle
    return jax.device_get(settle(cells, axis, other, cast(params), cast(prior)))
