"""How many groups a graph's spectrum shows, where ICL would miss them.

ICL pays for every label, and a few links cannot make a label sure. The Bethe Hessian has a negative
eigenvalue for each assortative group that can be detected at all, and a random graph's has one
(Saade, Krzakala and Zdeborova 2014).
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh

from lbmx.data.matrix import Matrix

_SMALL, _LARGE = 1000, 50_000  # nodes
_MOST = 32  # groups
_STEPS = 60
_CRITICAL = 1.2  # growth under which a graph is about a forest, and its spectrum says nothing


def _growth(links: sp.csr_array, degrees: np.ndarray) -> float:
    """The factor by which the walks that never turn back multiply with each step."""
    before, walks, rates = degrees, links @ degrees - degrees, []
    for _ in range(_STEPS):
        rates.append(walks.sum() / before.sum())
        if rates[-1] < 1e-6:
            return 0.0
        before, walks = walks, links @ walks - (degrees - 1) * before
    return float(np.sqrt(rates[-1] * rates[-2]))  # a bipartite graph's rates alternate


def _negative_eigenvalues(links: sp.csr_array, most: int) -> int:
    """Those of the Bethe Hessian that are clearly so, up to `most` of them."""
    linked = np.flatnonzero(links.sum(1))
    links, n = links[linked][:, linked], len(linked)
    degrees = links.sum(1)
    if n < 4 or (growth := _growth(links, degrees)) < _CRITICAL:
        return 0
    # Scaled by its diagonal the Hessian keeps its signs, and is the identity less this matrix.
    scale = sp.diags_array(growth**0.25 / np.sqrt(degrees + growth - 1))
    scaled, start = scale @ links @ scale, np.random.default_rng(0).normal(size=n)
    edge = 1 + min(0.01, n ** (-2 / 3) / 2)  # a random graph's bulk passes 1 by about this much
    most = min(most, n - 2)
    for count in sorted({min(4, most), most}):
        values = eigsh(scaled, count, which="LA", v0=start, tol=1e-3)[0]
        if values.min() < edge:
            break
    return int((values > edge).sum())


def fewest_groups(matrix: Matrix) -> int:
    """A lower bound on the groups of a graph of 0 and 1, whichever way its links point.

    Labels can be sure from a mean degree of log n, and the count then also takes in groups that
    are only triangles. There it says no more than whether a small graph has two.
    """
    n = matrix.shape[0]
    sparse = matrix.profile.nonzero < n * np.log(n)
    # Where many pairs are missing, the groups might be those of the pairs that were observed.
    if n > (_LARGE if sparse else _SMALL) or matrix.profile.observed < 0.8 * n * (n - 1):
        return 1
    rows, columns = (matrix.values > 0).nonzero()  # a graph's diagonal is missing
    ends = matrix.gather(np.c_[rows + matrix.first_row, columns])
    links = sp.csr_array((np.ones(len(ends)), tuple(ends.T)), (n, n))
    return max(1, _negative_eigenvalues((links + links.T).sign(), _MOST if sparse else 2))
