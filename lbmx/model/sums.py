"""Sums of the cells' statistics by cluster."""

from typing import Any

import numpy as np

from lbmx.data.arrays import libraries
from lbmx.data.operators import multiply
from lbmx.model.cells.products import ProductCells


def projected_statistics(cells: ProductCells, axis: int, other: Any) -> Any:
    """(n, M, L): each row's (axis 0) or column's statistics times `other`, where that lies."""
    stored, xp = multiply(cells.operator, axis, other), libraries(other)[0]
    total = xp.asarray(cells.background)[:, None] * (xp.asarray(cells.sizes[1 - axis]) @ other)
    result = xp.asarray(cells.sizes[axis])[:, None, None] * total.astype(stored.dtype)
    if xp is not np:
        return result.at[:, -stored.shape[1] :].add(stored)
    result[:, -stored.shape[1] :] += stored
    return result


def block_sums(cells: Any, rows: np.ndarray, columns: np.ndarray) -> Any:
    """(M, K, L) in float64, from memberships. Only sums along one row are made in float32."""
    return cells.statistics(0, cells.project(0, columns.astype(float)), rows.astype(float))
