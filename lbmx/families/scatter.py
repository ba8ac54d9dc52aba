"""Sparse draws from a block model, in time that follows the entries."""

import numpy as np
import scipy.sparse as sp


def scatter(
    rng: np.random.Generator,
    labels: tuple[np.ndarray, np.ndarray],
    table: np.ndarray,
    sizes: tuple[np.ndarray, np.ndarray] | None,
    graph: bool,
    symmetric: bool,
) -> sp.csr_array:
    """Bernoulli cells with the chances in `table`; with `sizes`, Poisson ones with those rates."""
    members = [
        np.split(
            np.argsort(z, kind="stable").astype(np.int32), np.bincount(z, minlength=k).cumsum()[:-1]
        )
        for z, k in zip(labels, table.shape, strict=True)
    ]
    found = [np.zeros((2, 0), np.int32)]
    for k, l in np.ndindex(table.shape):
        rows, columns = members[0][k], members[1][l]
        if (symmetric and k > l) or not len(rows) * len(columns):
            continue
        if sizes is None:
            cells = len(rows) * len(columns)
            chosen = rng.choice(
                cells, rng.binomial(cells, table[k, l]), replace=False, shuffle=False
            )
            i, j = rows[chosen // len(columns)], columns[chosen % len(columns)]
        else:
            # A block's total is Poisson, and falls on its cells in proportion to their rates.
            masses = sizes[0][rows], sizes[1][columns]
            total = rng.poisson(table[k, l] * masses[0].sum() * masses[1].sum())
            if not total:
                continue
            i, j = (
                rng.choice(x, total, p=m / m.sum())
                for x, m in zip((rows, columns), masses, strict=True)
            )
        kept = slice(None) if not graph or k != l else i < j if symmetric else i != j
        found.append(np.stack([i[kept], j[kept]]))
    i, j = np.hstack(found)
    matrix = sp.csr_array((np.ones(len(i), np.float32), (i, j)), tuple(map(len, labels)))
    return matrix + matrix.T.tocsr() if symmetric else matrix
