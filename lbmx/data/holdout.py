"""Cells set aside, on which a fit to the others is scored."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from lbmx.data.matrix import Matrix

MOST_HIDDEN = 200_000


def hide(
    matrix: Matrix,
    rng: np.random.Generator,
    symmetric: bool = False,
    share: float = 0.1,
    most: int = MOST_HIDDEN,
) -> tuple[Matrix, np.ndarray, np.ndarray, np.ndarray]:
    """The matrix with some cells missing, and the rows, columns and values of those cells.

    Each observed cell, zeros included, has the same chance: `share`, or less so that about `most`
    are hidden. A sparse matrix stays sparse. In a `symmetric` one both halves of a pair are hidden,
    and the pair is listed once, above the diagonal. A graph's diagonal must be missing already.
    """
    if not 0 < share < 1:
        raise ValueError(f"The share of cells to hold out must be between 0 and 1; got {share!r}.")
    if matrix.values.shape[0] < matrix.shape[0]:
        raise ValueError("Cells cannot be held out from rows that are spread over processes.")
    observed = matrix.profile.observed / np.prod(matrix.cell_shape) / (2 if symmetric else 1)
    if observed < 2:
        raise ValueError("There are too few observed cells to hold any out.")
    count = int(np.clip(round(share * observed), 1, min(most, observed - 1)))
    rows, columns, values = _pick(matrix, rng, symmetric, count, observed)
    at = (np.r_[rows, columns], np.r_[columns, rows]) if symmetric else (rows, columns)
    if not matrix.sparse:
        cells = matrix.values.copy()
        cells[at] = np.nan
    elif matrix.fill == 0:
        gaps = np.full(len(at[0]), np.nan, matrix.values.dtype)
        cells = matrix.values + sp.csr_array((gaps, tuple(map(np.int32, at))), matrix.shape)
    else:  # a sum would drop the stored zeros, which are observed here
        own, d = matrix.positions(), np.int64(matrix.shape[1])
        kept = ~np.isin(own[0] * d + own[1], at[0] * d + at[1])
        cells = sp.csr_array((matrix.stored[kept], (own[0][kept], own[1][kept])), matrix.shape)
    return replace(matrix, values=cells), rows, columns, values


def _pick(
    matrix: Matrix, rng: np.random.Generator, symmetric: bool, count: int, observed: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`count` observed cells, in row order: the first in a random order of all the cells."""
    n, d = matrix.shape
    listed = matrix.sparse and matrix.fill != 0
    total = matrix.values.nnz if listed else n * d
    size = min(total, int(1.2 * count * total / observed) + 100)
    while True:
        places = rng.choice(total, size, replace=False)
        if listed:
            rows = np.searchsorted(matrix.values.indptr, places, side="right") - 1
            columns, values = matrix.values.indices[places].astype(int), matrix.stored[places]
        else:
            rows, columns = np.divmod(places, d)
            values = matrix.values[rows, columns]
        usable = ~np.isnan(values).reshape(size, -1).any(1) & (
            rows < columns if symmetric else True
        )
        if usable.sum() >= count or size == total:
            chosen = np.flatnonzero(usable)[:count]
            chosen = chosen[np.argsort(places[chosen])]
            return rows[chosen], columns[chosen], values[chosen]
        size = min(total, 2 * size)
