"""A small fit of each kind of model, with its data."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

import lbmx
from tests.fitted_models import mixed_table

Z, W = np.arange(36) % 3, np.arange(10) % 2


def framed(cells):
    return pd.DataFrame(cells).add_prefix("r", axis=0).add_prefix("c")


def with_gaps(cells):
    return np.where(np.random.default_rng(1).random(cells.shape) < 0.05, np.nan, cells)


def counts(rng):
    rates = np.array([[20, 2], [2, 20], [9, 9]])[Z][:, W] * rng.lognormal(0, 0.6, (36, 1))
    X = framed(with_gaps(rng.poisson(rates)))
    classes = np.array(["oak", "elm", "ash", "ash"])[np.arange(36) % 4]
    X = lbmx.NamedMatrix(X.to_numpy(), X.index.to_numpy(), X.columns.to_numpy(), classes)
    model = lbmx.LatentBlockModel((3, 2), family="poisson", degree_corrected=True, random_state=0)
    return model.fit(X, batch=np.where(np.arange(36) < 20, "am", "pm")), X


def units(rng):
    cells = rng.normal(np.array([[3, 0], [0, 3], [3, 3]])[Z][:, W]) * np.geomspace(0.01, 1e3, 10)
    X, effects = framed(with_gaps(cells)), ("column", "column_scale")
    return lbmx.LatentBlockModel((3, 2), family="gaussian", effects=effects).fit(X), X


def ratings(rng):
    X = framed(
        with_gaps(2.0 * rng.binomial(4, np.array([[9, 1], [1, 9], [9, 9]])[Z][:, W] / 10) + 1)
    )
    return lbmx.LatentBlockModel((3, 2), family="ordinal", random_state=0).fit(X), X


def mixed(rng):
    return lbmx.LatentBlockModel(2, random_state=0).fit(X := mixed_table()), X


def graph(rng, symmetric=False):
    cells = rng.poisson(np.array([[9, 1, 0.1], [4, 9, 1], [0.1, 4, 9]])[Z][:, Z])
    X = framed(np.triu(cells) + np.triu(cells, 1).T if symmetric else cells)
    X.columns = X.index
    model = lbmx.StochasticBlockModel(3, family="poisson", degree_corrected=True, random_state=0)
    return model.fit(X), X


def undirected(rng):
    return graph(rng, symmetric=True)


def linked(rng):
    """No ant visits the plants of one cluster, and some plants are not in the table of ants."""
    ants = framed(1 * (rng.random((36, 10)) < np.array([[0.9, 0.5], [0, 0], [0.1, 0.9]])[Z][:, W]))
    birds = framed(rng.poisson(np.array([[20, 2], [9, 9], [2, 20]])[Z][:, W]))
    X = {("plants", "birds"): birds[::-1], ("plants", "ants"): ants[4:]}
    settings = {"family": "poisson", "degree_corrected": True, "random_state": 0}
    return lbmx.MultipartiteBlockModel({"plants": 3, "ants": 2, "birds": 2}, **settings).fit(X), X


def curves(rng):
    wave = 3 * np.sin(np.linspace(0, 2 * np.pi, 6, endpoint=False))
    X = rng.normal(np.array([[1, -1], [0, 1], [-1, 0]])[Z][:, W, None] * wave + 1)
    X = lbmx.NamedMatrix(X, *(axis.to_numpy() for axis in framed(X[..., 0]).axes))
    return lbmx.FunctionalBlockModel((3, 2), n_basis=3, random_state=0).fit(X), X


def topics(rng):
    texts, times = ("crisp sweet fruit", "loud slow engine"), rng.poisson(1.5, (12, 10))
    X = [
        (f"r{i}", f"c{j}", texts[(i + j) % 2])
        for (i, j), n in np.ndenumerate(times)
        for _ in range(n)
    ]
    return lbmx.TopicBlockModel((range(1, 3), 2), 2, random_state=0).fit(X), X


def dynamic(rng):
    rates, moved = np.array([[1, 9], [14, 2]]), np.arange(36) < 5 * np.arange(3)[:, None]
    X = [framed(rng.poisson(rates[(np.arange(36) + each) % 2][:, W])) for each in moved]
    model = lbmx.DynamicBlockModel((range(1, 3), 2), random_state=0)
    return model.fit(X, times=pd.date_range("2024-01-01", periods=3)), X


@cache
def fitted(kind):
    with warnings.catch_warnings(action="ignore"):
        return kind(np.random.default_rng(0))
