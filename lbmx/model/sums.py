"""Sums of the cells' statistics by cluster, brought to the host."""

from typing import Any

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


def block_sums(cells: Any, rows: np.ndarray, columns: np.ndarray) -> Any:
    """(M, K, L) in float64, from memberships. Only sums along one row are made in float32."""
    return cells.statistics(0, cells.project(0, columns.astype(float)), rows.astype(float))
