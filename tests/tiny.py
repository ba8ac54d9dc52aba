"""Tiny problems, and the library's own view of them."""

import numpy as np

import lbmx
from lbmx.estimators.label_sets import make_dataset
from lbmx.estimators.reading import read_table
from lbmx.selection.judging.candidates import candidates

STRUCTURES = ("matrix", "directed", "undirected")


def cells(family, structure, seed=0):
    """5 x 4, or 6 nodes, in two loose groups, with one missing cell."""
    rng = np.random.default_rng(seed)
    shape = (5, 4) if structure == "matrix" else (6, 6)
    level = np.equal(*np.indices(shape) % 2) * 1.0
    X = {
        "bernoulli": rng.random(shape) < 0.2 + 0.6 * level,
        "poisson": rng.poisson(1 + 2 * level),
        "gaussian": rng.normal(3 + 2 * level),
    }[family].astype(float)
    X[1, 2] = np.nan
    if structure == "undirected":
        X = np.triu(X) + np.triu(X, 1).T
    if structure != "matrix":
        np.fill_diagonal(X, 0)
    return X


def estimator(structure, n_clusters=2, **settings):
    settings = {"random_state": 0, "degree_corrected": False} | settings
    if structure == "matrix":
        return lbmx.LatentBlockModel(n_clusters, **settings)
    return lbmx.StochasticBlockModel(n_clusters, directed=structure == "directed", **settings)


def halves(X, structure):
    rows, columns = (np.arange(size) % 2 for size in X.shape)
    return (rows, columns) if structure == "matrix" else rows


def weights(model):
    return (
        [model.weights_]
        if hasattr(model, "weights_")
        else [model.row_weights_, model.column_weights_]
    )


def labels(model):
    return model.labels_, getattr(model, "column_labels_", model.labels_)


def task(model, X):
    """That of the model's first candidate."""
    given = model._given(X, None, (None,) * (2 - model._graph), None, None, None)
    data = make_dataset(model, given.terms, given.label_sets)
    table = candidates(data.sample(1)[1].terms, [term.matrix for term in data.terms])
    return data.task(data.learn(table.groups[0][0]))


def parts(model, X):
    """The name, the family and the cells of each set of columns."""
    reading = read_table(model, X, model._graph)
    pairs = zip(reading.table.parts, reading.terms, strict=True)
    return [(part, term.asked.family, term.matrix) for part, term in pairs]
