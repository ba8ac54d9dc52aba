"""Linked tables, features, the hurdle and informative gaps, against sums over every labelling."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lbmx
from lbmx.engines import Gibbs
from tests import oracle, tiny

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(still improving|left empty|count as missing|separate some|do not agree)"
)
LONG = Gibbs(burn_in=200, n_draws=4000, keep_labels=True)


def every(length):
    return [np.array(z) for z in itertools.product(range(2), repeat=length)]


def urn(labels, concentration=4.0):
    return stats.betabinom.logpmf(labels.sum(), len(labels), concentration, concentration) - np.log(
        special.comb(len(labels), labels.sum())
    )


def cells_given(X, structure, z, w, log_density):
    i, j = np.nonzero(oracle.counted(X, structure))
    return log_density(X[i, j], z[i], w[j]).sum()


def bernoulli(chances):
    return lambda x, k, l: stats.bernoulli.logpmf(x, chances[k, l])


def blocks_given(X, structure, z, w, evidence=oracle.flat_bernoulli):
    labels = urn(z) + (urn(w) if structure == "matrix" else 0)
    return oracle.integrated(X, structure, z, w, (2, 2), evidence, 4.0) - labels


def check_bound(model, values):
    truth = special.logsumexp(values)
    assert truth - 2 < model.elbo_ <= truth + 1e-3
    assert np.diff(model.history_).min() > -1e-3


def check_draws(draws, labellings, values):
    expected = oracle.together(labellings, values)
    assert np.ptp(expected[np.triu_indices(len(expected), 1)]) > 0.15
    np.testing.assert_allclose(oracle.together(draws), expected, atol=0.035)


@pytest.fixture(scope="module")
def web():
    """A graph of 6 nodes, and a table on which they are the columns: shuffled, and one absent."""
    graph, table = tiny.cells("bernoulli", "directed"), tiny.cells("bernoulli", "matrix").T
    names, order = np.array(list("abcdef")), [4, 1, 0, 3, 2]
    whole = np.full((4, 6), np.nan)
    whole[:, order] = table
    X = {
        ("nodes", "nodes"): pd.DataFrame(graph, names, names),
        ("tags", "nodes"): pd.DataFrame(table, columns=names[order]),
    }
    start = {"nodes": np.arange(6) % 2, "tags": np.arange(4) % 2}
    model = lbmx.MultipartiteBlockModel(2, family="bernoulli", init=start, random_state=0)
    return X, graph, whole, model, list(itertools.product(every(6), every(4)))


def test_linked_tables_bound_and_icl(web):
    X, graph, whole, model, pairs = web
    model.set_params(engine="vem", tol=0, max_iter=15).fit(X)
    links, tags = (bernoulli(model.params_[key]["probability"]) for key in X)
    values = [
        cells_given(graph, "directed", z, z, links)
        + cells_given(whole, "matrix", w, z, tags)
        + np.log(model.weights_["nodes"][z]).sum()
        + np.log(model.weights_["tags"][w]).sum()
        for z, w in pairs
    ]
    check_bound(model, values)
    z, w = model.labels_["nodes"], model.labels_["tags"]
    cells = blocks_given(graph, "directed", z, z) + blocks_given(whole, "matrix", w, z)
    assert model.icl_ == pytest.approx(cells + urn(z) + urn(w), abs=1e-3)


@pytest.mark.slow
def test_linked_tables_sampler(web):
    X, graph, whole, model, pairs = web
    model.set_params(engine=LONG, max_iter=None).fit(X)
    values = [
        blocks_given(graph, "directed", z, z)
        + blocks_given(whole, "matrix", w, z)
        + urn(z)
        + urn(w)
        for z, w in pairs
    ]
    check_draws(model.draws_["nodes_labels"], [z for z, _ in pairs], values)


@pytest.mark.slow
def test_features_bound_and_sampler():
    X, x = tiny.cells("bernoulli", "directed"), np.array([-1.0, -0.8, 0.1, 0.3, 1.2, 2.0])
    model = tiny.estimator("directed", family="bernoulli", init=tiny.halves(X, "directed"))
    model.set_params(tol=0, max_iter=15).fit(X, features=x)
    intercept, slope = model.coefficients_["estimate"]
    links, chances = bernoulli(model.params_["probability"]), special.expit(intercept + slope * x)
    check_bound(
        model,
        [
            cells_given(X, "directed", z, z, links) + stats.bernoulli.logpmf(z, chances).sum()
            for z in every(6)
        ],
    )
    # The difference of two weights of deviation 5 is integrated on a grid.
    grid = np.mgrid[-30:30:301j, -30:30:301j].reshape(2, -1)
    odds = grid[0] + np.outer((x - x.mean()) / x.std(), grid[1])
    prior = stats.norm.logpdf(grid, 0, 50**0.5).sum(0) - np.logaddexp(0, odds).sum(0)
    values = [
        blocks_given(X, "directed", z, z) + special.logsumexp(prior + z @ odds) for z in every(6)
    ]
    model.set_params(engine=Gibbs(burn_in=200, n_draws=12000, keep_labels=True), max_iter=None)
    check_draws(model.fit(X, features=x).draws_["labels"], every(6), values)


def test_the_hurdle_bound_icl_and_sampler():
    X = tiny.cells("bernoulli", "directed") * np.exp(tiny.cells("gaussian", "directed"))
    family, logs = lbmx.families.hurdle(shared_variance=False), np.log(X[X > 0])

    def evidence(cells):
        """With the mean and the variance integrated out, the logarithms have Student's law."""
        own = np.log(cells[cells > 0])
        shape = 0.02 * logs.var() * (np.eye(len(own)) + 100)
        weights = (
            stats.multivariate_t.logpdf(own - logs.mean(), shape=shape, df=3) if len(own) else 0
        )
        return oracle.flat_bernoulli(cells > 0) + weights - own.sum()

    def density(x, k, l):
        chance, mean, variance = (each[k, l] for each in model.params_.values())
        weight = stats.lognorm.logpdf(x, np.sqrt(variance), scale=np.exp(mean))
        return np.where(x > 0, np.log(chance) + weight, np.log1p(-chance))

    model = tiny.estimator("directed", family=family, init=tiny.halves(X, "directed"))
    model.set_params(tol=0, max_iter=15).fit(X)
    model.params_ = {k: model.params_[k] for k in ("probability", "log_mean", "log_variance")}
    shares, z = np.log(model.weights_), model.labels_
    check_bound(
        model, [cells_given(X, "directed", z, z, density) + shares[z].sum() for z in every(6)]
    )
    assert model.icl_ == pytest.approx(
        blocks_given(X, "directed", z, z, evidence) + urn(z), abs=2e-3
    )
    i, j = np.nonzero(oracle.counted(X, "directed"))
    sure = (model.proba_.max(1)[i] > 0.9999) & (model.proba_.max(1)[j] > 0.9999)
    found, expected = model.score_cells(i, j, X[i, j]), density(X[i, j], z[i], z[j])
    assert sure.sum() > 5
    np.testing.assert_allclose(found[sure], expected[sure], atol=0.01)

    X = tiny.cells("bernoulli", "directed") * np.exp(np.random.default_rng(0).normal(size=(6, 6)))
    logs = np.log(X[X > 0])
    values = [blocks_given(X, "directed", z, z, evidence) + urn(z) for z in every(6)]
    model.set_params(engine=Gibbs(burn_in=200, n_draws=12000, keep_labels=True), max_iter=None)
    check_draws(model.fit(X).draws_["labels"], every(6), values)


def test_informative_gaps_bound_icl_and_sampler():
    X = tiny.cells("bernoulli", "directed")
    X[[0, 0, 2, 2, 4, 4, 3], [2, 4, 0, 4, 0, 5, 1]] = np.nan
    mask = ~np.isnan(X) * 1.0
    seen = mask[oracle.counted(mask, "directed")]
    at_random = stats.bernoulli.logpmf(seen, seen.mean()).sum()
    model = tiny.estimator("directed", family="bernoulli", init=tiny.halves(X, "directed"))
    model.set_params(missing="informative", tol=0, max_iter=15).fit(X)
    # The observed cells' law, from that of all the cells.
    whole, share = model.params_["probability"], model.observed_["probability"]
    observed = model._fitted.params[0]["probability"]
    missing = special.expit(special.logit(observed) - model.observed_["slope"])
    mixed = np.where(np.isnan(whole), np.nan, share * observed + (1 - share) * missing)
    np.testing.assert_allclose(whole, mixed, atol=1e-6)
    values = [
        cells_given(X, "directed", z, z, bernoulli(observed))
        + cells_given(mask, "directed", z, z, bernoulli(share))
        + np.log(model.weights_[z]).sum()
        for z in every(6)
    ]
    check_bound(model, np.array(values) - at_random)

    def joint(z):
        return blocks_given(X, "directed", z, z) + blocks_given(mask, "directed", z, z) + urn(z)

    assert model.icl_ == pytest.approx(joint(model.labels_) - at_random, abs=1e-3)
    model.set_params(engine=LONG, max_iter=None).fit(X)
    check_draws(model.draws_["labels"], every(6), list(map(joint, every(6))))
