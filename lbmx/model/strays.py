"""Stray cells: a small share that come from a wide distribution, and say nothing of any block.

A cell is taken to be wholly stray, or not at all. It is stray if it lies further outside the bulk
of its column than that bulk is wide, where the wide distribution is far likelier than any block.
Several far cells that nearly agree are a rare group instead. Equal ones may be a code.
"""

import numpy as np

from lbmx.constants import BULK_DOUBT, ROWS_IN_A_CLUSTER, TAIL
from lbmx.data.matrix import Matrix
from lbmx.model.effects.values import at_cells
from lbmx.model.transforms import sample_rows


def _end(cells: np.ndarray, high: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The top of each bulk, or of far cells that lie as close together as the bulk's do."""
    far = cells > high + reach
    top, bottom = (
        np.max(cells, 0, where=far, initial=-np.inf),
        np.min(cells, 0, where=far, initial=np.inf),
    )
    group = (far.sum(0) >= ROWS_IN_A_CLUSTER) & (bottom < top) & (top < bottom + reach)
    return np.where(group, top, high)


def real_bounds(matrix: Matrix, share: float = 1.0) -> np.ndarray:
    """The least and the greatest cell of each column that is not stray, or a `share` of the way."""
    cells = sample_rows(matrix)
    count = (~np.isnan(cells)).sum(0)
    ends = np.maximum(np.ceil(TAIL * count), 1).astype(int)
    low, high = np.take_along_axis(cells, np.array([ends, count - 1 - ends]) % len(cells), 0)
    # A bulk of few cells, or of one value, says little of how far the next cell may lie.
    reach = np.where(
        (high > low) & (count > 3), (high - low) * (1 + BULK_DOUBT / count.clip(1)), np.inf
    )
    low, high = -_end(-cells, -np.nan_to_num(low), reach), _end(cells, np.nan_to_num(high), reach)
    return np.array([low - share * reach, high + share * reach])


def count_bounds(matrix: Matrix) -> np.ndarray:
    """Among counts, the stray cells are those that no count can be."""
    return np.array([[0], [np.inf]]).repeat(matrix.shape[1], 1)


def _outside(rows: Matrix, bounds: np.ndarray) -> np.ndarray:
    low, high = (at_cells(rows, 1, x) for x in bounds)
    return (rows.stored < low) | (rows.stored > high)


def without_strays(matrix: Matrix, bounds: np.ndarray) -> Matrix:
    return matrix.map(lambda rows: np.where(_outside(rows, bounds), np.nan, rows.stored))


def stray_cells(matrix: Matrix, bounds: np.ndarray) -> np.ndarray:
    """The row, the column and the value of each."""
    found = [np.zeros((0, 3))]
    for _, piece in matrix.pieces():
        (rows, columns), far = np.broadcast_arrays(*piece.positions()), _outside(piece, bounds)
        found.append(np.c_[rows[far] + piece.first_row, columns[far], piece.stored[far]])
    return matrix.gather(np.vstack(found))


def stray_likelihood(matrix: Matrix, bounds: np.ndarray) -> float:
    """That of which cells are stray, and of their values under Cauchy's distribution."""
    _, columns, values = stray_cells(matrix, bounds).T
    low, high = bounds[:, columns.astype(int)]
    high = np.where(np.isfinite(high), high, low + 2 * np.sqrt(matrix.profile.variance))
    scale, total = (high - low) / 2, matrix.profile.observed
    wide = -np.log(np.pi * scale * (1 + ((values - low - scale) / scale) ** 2)).sum()
    share = max(len(values), 1) / (total + 1)
    return float(wide + len(values) * np.log(share) + (total - len(values)) * np.log1p(-share))
