"""Sums of the cells' statistics by cluster, brought to the host."""

import numpy as np

from lbmx.data.operators import multiply
from lbmx.model.cells.products import ProductCells


def projected_statistics(cells: ProductCells, axis: int, other: np.ndarray) -> np.ndarray:
    """(n, M, L): each row's (axis 0) or column's statistics, times `other`."""
    stored, background = multiply(cells.operator, axis, other), np.asarray(cells.background)
    total = background[:, None] * (np.asarray(cells.sizes[1 - axis]) @ other)
    result = np.multiply.outer(np.asarray(cells.sizes[axis]), total.astype(stored.dtype))
    result[:, -stored.shape[1] :] += stored
    return result


def block_sums(cells: ProductCells, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(M, K, L) in float64, from memberships. Only sums along one row are made in float32."""
    stored = multiply(cells.operator, 0, columns)
    rows, (row_sizes, column_sizes) = (
        rows.astype(float),
        (np.asarray(x, float) for x in cells.sizes),
    )
    common = np.outer(row_sizes @ rows, column_sizes @ columns)
    sums = np.asarray(cells.background, float)[:, None, None] * common
    own = rows.T @ stored.reshape(len(rows), -1)
    sums[-stored.shape[1] :] += own.reshape(-1, *stored.shape[1:]).swapaxes(0, 1)
    return sums
