"""Small problems padded to a few shapes, since compiling one takes longer than fitting it.

An item of padding has no cell and may join no cluster, so its memberships are all 0.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from lbmx.data.operators import small
from lbmx.inference.problem import Problem
from lbmx.inference.state import State
from lbmx.model.cells.products import IndicatorCells, ProductCells
from lbmx.model.proportions import Proportions

_NO_CLUSTER = 2**30


def bucket(length: int) -> int:
    """12, 24, 48, 96, 192; and then, where padding costs more, 256, 384, 512, 768 and so on."""
    thirds = 3 << max(2, ((length - 1) // 3).bit_length())
    return thirds if length <= 192 else min(thirds, 1 << (length - 1).bit_length())


def _resized(array: Any, length: int, fill: int = 0) -> np.ndarray:
    """The first axis cut or filled to `length`."""
    array = np.asarray(array)
    if length <= len(array):
        return array[:length]
    longer = np.full((length, *array.shape[1:]), fill, array.dtype)
    longer[: len(array)] = array
    return longer


def padded_problem(problem: Problem) -> Problem:
    """The problem with its items padded, on the host. A large or unusual one is left as it is."""
    plain = all(type(x) is Proportions and not x.periods for x in problem.priors) and all(
        type(x) in (ProductCells, IndicatorCells) and small(x.operator) for x in problem.parts
    )
    if not plain:
        return problem
    lengths = tuple(map(bucket, problem.lengths))
    parts = tuple(
        replace(
            cells,
            operator=cells.operator.padded(lengths[a], lengths[b]),
            sizes=(_resized(cells.sizes[0], lengths[a]), _resized(cells.sizes[1], lengths[b])),
        )
        for cells, (a, b) in zip(problem.parts, problem.ends, strict=True)
    )
    known: Any = tuple(
        _resized(np.full(n, -1, np.int32) if z is None else np.int32(z), length, _NO_CLUSTER)
        for z, n, length in zip(problem.known, problem.lengths, lengths, strict=True)
    )
    return replace(problem, parts=parts, known=known)


def padded_labels(labels: np.ndarray, length: int) -> np.ndarray:
    return _resized(labels.astype(np.int32), length, _NO_CLUSTER)


def resized_state(state: State, lengths: tuple[int, ...]) -> State:
    """One start's state, with padding added or taken off."""
    if lengths == tuple(map(len, state.memberships)):
        return state
    return state.replace(
        memberships=tuple(map(_resized, state.memberships, lengths)),
        projections=tuple(
            tuple((_resized(stored, length), total) for stored, total in own)
            for own, length in zip(state.projections, lengths, strict=True)
        ),
    )
