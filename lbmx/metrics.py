"""Agreement between partitions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.metrics.cluster import contingency_matrix

__all__ = ["accuracy", "ari", "coclustering_ari", "matching", "nmi"]


def _table(true: ArrayLike, found: ArrayLike, sparse: bool = False) -> Any:
    true, found = np.asarray(true), np.asarray(found)
    if true.ndim != 1 or true.shape != found.shape or not true.size:
        raise ValueError(
            f"Two non-empty lists of labels of one length are needed; got shapes {true.shape} "
            f"and {found.shape}."
        )
    return contingency_matrix(true, found, sparse=sparse)


def matching(true: ArrayLike, found: ArrayLike) -> dict[Any, Any]:
    """Pair clusters with classes, one to one, so that the most items agree.

    Parameters
    ----------
    true : (n,) array
        Each item's known class.
    found : (n,) array
        Each item's cluster.

    Returns
    -------
    dict
        Found label -> true label. Clusters beyond the number of classes are left out.

    Examples
    --------
    >>> matching(["a", "a", "b"], [1, 1, 0])
    {0: 'b', 1: 'a'}
    """
    clusters, classes = linear_sum_assignment(_table(true, found).T, maximize=True)
    pairs = np.unique(found)[clusters].tolist(), np.unique(true)[classes].tolist()
    return dict(zip(*pairs, strict=True))


def accuracy(true: ArrayLike, found: ArrayLike) -> float:
    """The share of items in the right class under the best `matching`.

    Parameters
    ----------
    true : (n,) array
        Each item's known class.
    found : (n,) array
        Each item's cluster.

    Returns
    -------
    float
        From 0 to 1. The items of a cluster that is paired with no class count as wrong.

    Examples
    --------
    >>> accuracy([0, 0, 1, 1], [1, 1, 0, 1])
    0.75
    """
    table = _table(true, found)
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / table.sum())


def coclustering_ari(
    true_rows: ArrayLike, true_columns: ArrayLike, rows: ArrayLike, columns: ArrayLike
) -> float:
    """The adjusted Rand index between two partitions of the cells into blocks.

    The blocks' contingency table is the Kronecker product of the rows' and the columns', so every
    sum of squares is a product of two small ones. Python integers keep them exact.

    Parameters
    ----------
    true_rows, true_columns : array
        The known classes of the rows, and of the columns.
    rows, columns : array
        The clusters that were found for them.

    Returns
    -------
    float
        1 if the partitions are the same, and about 0 if they agree only by chance.

    Examples
    --------
    >>> coclustering_ari([0, 0, 1], [0, 1], [1, 1, 0], [1, 0])
    1.0
    """
    cells, squares = 1, [1, 1, 1]
    for table in _table(true_rows, rows, True), _table(true_columns, columns, True):
        cells *= int(table.sum())
        for i, counts in enumerate((table.data, table.sum(0), table.sum(1))):
            squares[i] *= sum(count**2 for count in np.ravel(counts).tolist())
    both, first, second = ((square - cells) // 2 for square in squares)
    pairs = cells * (cells - 1) // 2
    room = pairs * (first + second) - 2 * first * second
    return 2 * (pairs * both - first * second) / room if room else 1.0
