"""Exact answers on tiny matrices and graphs, by summing over every labelling, with no JAX."""

import itertools

import numpy as np
from scipy import special, stats

DENSITIES = {
    "bernoulli": lambda x, p: stats.bernoulli.logpmf(x, p["probability"]),
    "poisson": lambda x, p: stats.poisson.logpmf(x, p["rate"]),
    "gaussian": lambda x, p: stats.norm.logpdf(x, p["mean"], np.sqrt(p["variance"])),
}


def labellings(shape, sizes, structure):
    """Pairs of row and column labels; in a graph, the same labels twice."""
    rows = np.array(list(itertools.product(range(sizes[0]), repeat=shape[0])))
    if structure != "matrix":
        return [(z, z) for z in rows]
    columns = np.array(list(itertools.product(range(sizes[1]), repeat=shape[1])))
    return list(itertools.product(rows, columns))


def counted(X, structure):
    """The cells that enter the likelihood."""
    i, j = np.indices(X.shape)
    return ~np.isnan(X) & {"matrix": True, "directed": i != j, "undirected": i < j}[structure]


def complete(X, structure, density, params, weights):
    """Every labelling, and its complete log-likelihood. `weights` has an entry per side."""
    sizes, seen = (len(weights[0]), len(weights[-1])), counted(X, structure)
    table = density(np.nan_to_num(X)[..., None, None], params) * np.ones(sizes)
    i, j = np.nonzero(seen)
    pairs = labellings(X.shape, sizes, structure)
    values = [
        table[i, j, z[i], w[j]].sum()
        + sum(np.log(share[labels]).sum() for share, labels in zip(weights, (z, w), strict=False))
        for z, w in pairs
    ]
    return pairs, np.array(values)


def log_likelihood(X, structure, density, params, weights):
    return special.logsumexp(complete(X, structure, density, params, weights)[1])


def integrated(X, structure, z, w, sizes, block_evidence, concentration):
    """log p(X, z, w), from the evidence of one block's cells."""
    seen, total = counted(X, structure), 0.0
    k, l = np.broadcast_arrays(z[:, None], w[None, :])
    if structure == "undirected":
        k, l = np.minimum(k, l), np.maximum(k, l)
    for a, b in np.ndindex(sizes):
        if (cells := seen & (k == a) & (l == b)).any():
            total += block_evidence(X[cells])
    for labels, size in list(zip((z, w), sizes, strict=True))[: 2 if structure == "matrix" else 1]:
        # Polya's urn: each label given those before it.
        for i, label in enumerate(labels):
            total += np.log(
                ((labels[:i] == label).sum() + concentration) / (i + size * concentration)
            )
    return total


def flat_bernoulli(cells):
    return special.betaln(1 + cells.sum(), 1 + (1 - cells).sum())


def joint(X, structure, sizes, block_evidence, concentration):
    pairs = labellings(X.shape, sizes, structure)
    return pairs, np.array(
        [integrated(X, structure, z, w, sizes, block_evidence, concentration) for z, w in pairs]
    )


def partitions(n):
    """Every way to group n items, once, with the clusters numbered as they first appear."""
    found = [[0]]
    for _ in range(n - 1):
        found = [[*z, k] for z in found for k in range(max(z) + 2)]
    return np.array(found)


def together(labels, log_weights=None):
    """The chance that two items share a cluster, over labellings or draws."""
    labels = np.asarray(labels).reshape(-1, np.shape(labels)[-1])
    weights = None if log_weights is None else special.softmax(log_weights)
    return np.average(labels[:, :, None] == labels[:, None, :], 0, weights)
