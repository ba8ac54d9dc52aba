"""The clusters of new items, with the fitted items' memberships held."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from lbmx.data.arrays import own_settings
from lbmx.data.operators.stacking import Placement
from lbmx.model.effects.batches import new_batches
from lbmx.model.effects.fitting import encode_random, fitted, place_items
from lbmx.model.effects.released import one_block_rows
from lbmx.model.effects.values import BATCHES
from lbmx.model.encoding import encode
from lbmx.results.result import FitResult, Part
from lbmx.results.rows import Rows

_BATCH_ROUNDS = 4  # for the effects of a batch that the fit did not see


class Placed(NamedTuple):
    """Each item's expected log-likelihood in each cluster, less a `constant` over them all.

    The `parts` have these items' own effects.
    """

    scores: np.ndarray
    constant: float
    parts: tuple[Part, ...]


def _scored(result: FitResult, rows: Rows, parts: tuple[Part, ...]) -> Placed:
    solution, axis, scores, constant, found = result.solution, rows.axis or 0, 0.0, 0.0, []
    for i, (part, side) in enumerate(zip(parts, result.sides, strict=True)):
        encoding, given = part.encoding, (rows.covariates[i], Placement())
        if rows.axis is None:
            encoded = encode(rows.matrices[i], encoding, *given)
        else:
            encoding = one_block_rows(rows.matrices[i], encoding, given[0])
            encoded = encode_random(rows.matrices[i], encoding, *given, axis)
        other = solution.memberships[0 if axis else side]
        prior = solution.weights[side if axis else 0]
        own, estimate = place_items(encoded.cells, axis, other, solution.params[i], prior)
        scores, constant = scores + np.asarray(own, float), constant + encoded.constant
        found.append(replace(part, encoding=fitted(encoding, [None] * axis + [estimate])))
    if result.mask:
        masked = place(result.mask, rows.masks(result))
        scores, constant = scores + masked.scores, constant + masked.constant
    return Placed(np.asarray(scores), constant, tuple(found))


def _batch_step(
    result: FitResult, rows: Rows, starts: tuple[Part, ...], placed: Placed
) -> Iterator[Part]:
    """The parts at which the rows start, after a step for the effects of their new batches."""
    shares = softmax(placed.scores + np.log(result.solution.weights[0]), 1)
    for i, start in enumerate(starts):
        encodings = start.encoding, placed.parts[i].encoding, result.parts[i].encoding
        labels = result.solution.partition.labels[result.sides[i]]
        encoding = new_batches(*encodings, rows.matrices[i], result.params[i], shares, labels)
        yield replace(start, encoding=encoding)


def _batch_shapes(parts: tuple[Part, ...]) -> list[tuple[int, ...]]:
    return [np.shape(part.encoding.effects.columns.get(BATCHES[1], ())) for part in parts]


def place(result: FitResult, rows: Rows) -> Placed:
    """Under the result's own family. A new batch's effects take turns with its rows' labels."""
    with own_settings(result.dtype):
        parts = rows.parts(result)
        placed = _scored(result, rows, parts)
        if _batch_shapes(parts) != _batch_shapes(result.parts):
            for _ in range(_BATCH_ROUNDS):
                parts = tuple(_batch_step(result, rows, parts, placed))
                placed = _scored(result, rows, parts)
    return placed


def cell_scores(result: FitResult, rows: Rows) -> np.ndarray:
    """Under the view of the cells that found the clusters, if it applies to these items."""
    seen = result.seen or result
    views = [part.encoding.transform for part in seen.parts]
    if rows.axis and any(view and view.kind not in ("rarer", "presence") for view in views):
        seen = result
    return place(seen, rows).scores


def log_prior(
    result: FitResult, side: int, features: Any, names: Any, count: int | None
) -> np.ndarray:
    """That of `count` new items' labels; with no count, of as many as `features` has."""
    solution, design = result.solution, result.designs.get(side)
    if features is not None:
        if design is None or side not in solution.coefficients:
            raise ValueError("This model has no coefficients, so features would be ignored.")
        return design.log_proba(solution.coefficients[side], features, names, count, "features")
    if count is None:
        raise ValueError("New items need cells or features, and neither was given.")
    if side in solution.coefficients:
        warnings.warn(
            "In the fit each item had a prior of its own. These come with no features, so they are "
            "placed by their cells and the overall proportions.",
            stacklevel=3,
        )
    return np.log(solution.weights[side])


def memberships(result: FitResult, side: int, scores: np.ndarray) -> np.ndarray:
    """From the scores of new items, with their prior."""
    temperatures = result.solution.temperatures
    return softmax(scores / (temperatures[side] if temperatures else 1), 1)
