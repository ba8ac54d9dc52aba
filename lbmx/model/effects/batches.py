"""Each batch's own effect on each column, estimated in turn with the blocks."""

from dataclasses import replace

import numpy as np

from lbmx.data.matrix import Matrix
from lbmx.families.family import Params
from lbmx.model.effects.distributions import link
from lbmx.model.effects.values import BATCHES, Effects, known_sums, shrink
from lbmx.model.encoding import Encoding
from lbmx.model.moments import cell_moments

_ROUNDS = 30


def _by_block(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Give each column the totals of its cluster, from (d, batches, K) values."""
    return (columns @ (columns.T @ values.sum(1)))[:, None]


def _differences(
    totals: np.ndarray, counts: np.ndarray, columns: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Backfitting of the blocks' means, the columns' own, and the batches', which are shrunk."""
    own, found = np.zeros((len(totals), 1, 1)), np.zeros((*totals.shape[:2], 1))
    cells = counts.sum(2, keepdims=True).clip(1e-10)
    for _ in range(_ROUNDS):
        left = totals - counts * (own + found)
        left -= counts * _by_block(left, columns) / _by_block(counts, columns).clip(1e-10)
        whole = left.sum(2, keepdims=True) / cells + own + found
        own = np.average(whole, 1, cells, keepdims=True)
        found = shrink((whole - own).ravel(), (noise[:, None, None] / cells).ravel())[0]
        found = found.reshape(whole.shape)
    return found[..., 0]


def _log_ratios(totals: np.ndarray, exposures: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Proportional fitting of the same, with a gamma prior on the batches' own."""
    found, seen = np.ones((*totals.shape[:2], 1)), totals.sum(2, keepdims=True)
    expected = exposures + 1e-30
    for _ in range(_ROUNDS):
        expected = expected * (_by_block(totals, columns) + 1e-30) / _by_block(expected, columns)
        expected *= (seen.sum(1, keepdims=True) + 1e-30) / expected.sum((1, 2), keepdims=True)
        plain = expected.sum(2, keepdims=True) / found
        variance = max(np.sum(((seen - plain) ** 2 - seen) / (plain + 1)), 0) / np.sum(
            plain**2 / (plain + 1)
        )
        new = (1 + variance * seen) / (1 + variance * plain)
        expected, found = expected * new / found + 1e-30, new
    return np.log(found[..., 0])


def fit_batches(
    matrix: Matrix,
    effects: Effects,
    scale: str,
    sizes: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> Effects:
    """The batches' effects at these memberships, with each row's level or size held."""
    marks, others = effects.rows[BATCHES[0]], effects.without(*BATCHES)
    weights = (marks[..., None] * rows[:, None]).reshape(len(rows), -1)
    shape = matrix.shape[1], marks.shape[1], rows.shape[1]
    totals, counts = (x.reshape(shape) for x in matrix.sums(1, weights))
    if scale == "identity":
        unit = np.ones(shape[0]) * effects.columns.get("column_scale", 1)
        levels = matrix.sums(1, weights * effects.rows.get("row", 0 * sizes)[:, None])[1]
        totals = totals - known_sums(matrix, others, 1, weights, False).reshape(shape)
        totals = totals / unit[:, None, None] - levels.reshape(shape)
        totals -= (
            counts * totals.sum((1, 2), keepdims=True) / counts.sum((1, 2), keepdims=True).clip(1)
        )
        noise = np.full(shape[0], effects.pooled.get("noise", matrix.profile.variance))
        found = _differences(totals, counts, columns, noise) * unit[:, None]
    elif scale == "log":
        exposures = known_sums(matrix, others, 1, weights * sizes[:, None], True).reshape(shape)
        unit = np.reshape(effects.columns.get("column_scale", 1), (-1, 1, 1))
        found = _log_ratios(totals / unit, exposures / unit, columns)
    else:  # the odds are the rate of ones over that of zeros
        found = _log_ratios(totals, counts, columns) - _log_ratios(counts - totals, counts, columns)
    return replace(effects, columns=effects.columns | {BATCHES[1]: found})


def new_batches(
    start: Encoding,
    placed: Encoding,
    old: Encoding,
    matrix: Matrix,
    params: Params,
    rows: np.ndarray,
    columns: np.ndarray,
) -> Encoding:
    """`start`, after a Newton step for the effects of the batches that `old` lacks.

    Their prior has the spread of the fitted batches' effects. `placed` has the rows' own effects.
    """
    if BATCHES[1] not in old.effects.columns:
        return start
    known, values = old.effects.columns[BATCHES[1]], start.effects.columns[BATCHES[1]]
    marks, seen = start.effects.rows[BATCHES[0]], start.seen(matrix)
    slope, weight, scale = np.zeros(values.shape), np.zeros(values.shape), link(start.family)
    for at, piece in seen.pieces(dense=True):
        cells = np.arange(seen.height)[at, None], np.arange(seen.shape[1])[None]
        mean, variance = cell_moments(placed, params, (rows.argmax(1), columns), cells, {})
        change = {"identity": 1, "log": mean, "logit": variance}[scale or ""] / (variance + 1e-30)
        slope += np.nan_to_num((piece.values - mean) * change).T @ marks[at]
        weight += (~np.isnan(piece.values) * change**2 * variance).T @ marks[at]
    unit = np.reshape(start.scale if scale == "identity" else 1, (-1, 1))
    precision = 1 / (np.mean((known / unit) ** 2) * unit**2 + 1e-30)
    step = (slope - precision * values) / (weight + precision)
    step = step if scale == "identity" else np.sign(step) * np.log1p(np.abs(step))
    values = np.c_[known, (values + step)[:, known.shape[1] :]]
    return replace(
        start, effects=replace(start.effects, columns=start.effects.columns | {BATCHES[1]: values})
    )
