"""A few fitted models, made once for the tests of files, plots and commands."""

import copy
import warnings
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lbmx
from lbmx.families.closed_forms import Units
from lbmx.model.encoding import Encoding
from lbmx.results.result import FitResult, Part, Table
from lbmx.selection.fitting import Outcome

# Names that a spreadsheet, a browser or matplotlib would take for more than text.
AWKWARD = ["=1+1", "<script>alert(1)</script>", r"$\nosuch{x}$", "_under & 'quoted'"]


class Case(NamedTuple):
    model: Any
    X: Any


def count_table():
    """42 rows in the groups `i % 3`, and 12 columns in the groups `j // 6`."""
    rates = np.array([[24, 1], [1, 24], [12, 12]])[np.arange(42) % 3][:, np.arange(12) // 6]
    index = [*AWKWARD, *(f"r{i}" for i in range(4, 42))]
    columns = [*AWKWARD, *(f"c{j}" for j in range(4, 12))]
    return pd.DataFrame(np.random.default_rng(0).poisson(rates), index, columns)


def mixed_table():
    """40 rows in the groups `i % 2`; numbers and answers take turns, in two groups each."""
    rng, agree = np.random.default_rng(0), (np.arange(40) % 2)[:, None] == np.arange(4) // 2
    numbers = rng.normal(5.0 * agree).round(2)
    answers = np.where(agree, "often", rng.choice(["never", "$rarely$"], agree.shape))
    table = {}
    for j in range(4):
        table |= {f"size{j}": numbers[:, j], f"habit{j}": pd.Categorical(answers[:, j])}
    return pd.DataFrame(table).add_prefix("p", axis=0)


def cliques():
    """Three cliques of 8, 7 and 6 nodes, in a chain."""
    graph = nx.disjoint_union_all(map(nx.complete_graph, (8, 7, 6)))
    graph.add_edges_from([(0, 8), (9, 15)])
    return nx.relabel_nodes(graph, lambda node: f"n{node}")


def webs():
    """Twelve plants in the groups `i % 2`, with their ants and, for ten of them, their birds."""
    cells = pd.DataFrame(np.kron(np.ones((6, 4)), np.eye(2))).add_prefix("plant", axis=0)
    birds = (1 - cells)[:1:-1].add_prefix("bird")
    return {("plants", "ants"): cells.add_prefix("ant"), ("plants", "birds"): birds}


# Each test folder imports these fixtures, and so has its own: the cache shares the fits.
@cache
def _case(estimator, n_clusters, make):
    X = make()
    return Case(estimator(n_clusters, random_state=0).fit(X), X)


@pytest.fixture
def counts():
    return _case(lbmx.LatentBlockModel, (3, 2), count_table)


@pytest.fixture
def mixed():
    return _case(lbmx.LatentBlockModel, 2, mixed_table)


@pytest.fixture
def graph():
    return _case(lbmx.StochasticBlockModel, "auto", cliques)


@pytest.fixture
def linked():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The table plants:birds has 10 of the 12 plants")
        return _case(lbmx.MultipartiteBlockModel, 2, webs)


@cache
def _nuisances():
    """60 rows in the groups `i % 2`, with batches, a factor, a stray, and 30 irrelevant columns."""
    rng, rows = np.random.default_rng(0), np.arange(60)
    cells = rng.normal(size=(60, 40)) + np.outer(rng.normal(size=60), rng.normal(size=40))
    cells += np.outer(rows >= 30, rng.normal(size=40))
    cells[:, :10] += 5 * np.outer((-1) ** rows, (-1) ** rows[:10])
    cells[3, 5] = 999
    X = pd.DataFrame(cells).add_prefix("r", axis=0).add_prefix("c")
    X["shift"] = np.where(rows >= 30, "pm", "am")
    model = lbmx.LatentBlockModel((2, 3), irrelevant_columns=True, n_factors=1, random_state=0)
    return Case(model.fit(X, batch="shift"), X)


@pytest.fixture
def nuisances():
    return _nuisances()


def imitation(model, rows, columns, family=None, **settings):
    """An LBM with these labels, made from a fitted one: any size and family, with no compiling."""
    fitted, labels = model._fitted, (np.asarray(rows), np.asarray(columns))
    sizes = [z.max() + 1 for z in labels]
    family = family or model.family_
    values = {site.name: np.ones((*sizes, *site.shape)) for site in family.sites}
    solution = replace(
        fitted.solution,
        memberships=tuple(
            np.eye(k, dtype=np.float32)[z] for z, k in zip(labels, sizes, strict=True)
        ),
        weights=tuple(np.bincount(z) / len(z) for z in labels),
        params=(values,),
        effects=(),
        temperatures=(),
    )
    other = lbmx.LatentBlockModel(tuple(sizes), **settings)
    part = Part(None, None, Encoding(family, Units()))
    shape = len(labels[0]), len(labels[1])
    table = Table((0, 1), shape, parts=(part,), unstored=other.unstored)
    other._adopt(FitResult((table,), Outcome(solution, solution.sizes)))
    return other


def with_outcome(model, **changes):
    other = copy.copy(model)
    other._adopt(replace(model._fitted, outcome=replace(model._fitted.outcome, **changes)))
    return other


def with_search(model):
    """The 3 x 2 model, as if it had beaten three smaller ones by 30, 20 and 10."""
    best = model._fitted.solution
    smaller = [
        replace(
            best,
            weights=tuple(map(np.ones, sizes)),
            criteria={name: value - gap for name, value in best.criteria.items()},
        )
        for sizes, gap in {(2, 1): 30, (2, 2): 20, (3, 1): 10}.items()
    ]
    return with_outcome(model, visited=[*smaller, best], starts=[])
