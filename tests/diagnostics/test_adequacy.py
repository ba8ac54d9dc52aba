"""Checks of fit, residuals and markers, against NumPy statements of the same."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import lbmx
from experiments.studies import calibration
from lbmx import diagnostics, plot
from lbmx.diagnostics import adequacy

RATES = np.array([[6.0, 1], [1, 6], [3, 3]])[np.arange(42) % 3][:, np.arange(12) // 6]


def fitted(X):
    return lbmx.LatentBlockModel((3, 2), family="poisson", random_state=0).fit(X)


def test_poisson_is_flagged_on_overdispersed_counts_and_seldom_on_its_own():
    rng = np.random.default_rng(0)
    wrong = [rng.poisson(rng.gamma(1.5, RATES / 1.5)) for _ in range(4)]
    true = [rng.poisson(RATES) for _ in range(12)]
    assert all(diagnostics.check(fitted(X), X)["flagged"]["dispersion"] for X in wrong)
    assert sum(diagnostics.check(fitted(X), X)["flagged"].any() for X in true) <= 1


def test_true_sparse_counts_with_random_sizes_are_seldom_flagged():
    """Their dispersion is about 0.8, since each count raises its own mean."""
    draw, _ = calibration.CASES["Poisson, mostly zeros", "Poisson"]
    tables = [draw(np.random.default_rng(seed)) for seed in range(4)]
    assert not any(diagnostics.check(fitted(X), X)["flagged"].any() for X in tables)


def test_counts_that_vary_too_little_are_flagged():
    X = np.random.default_rng(0).binomial(8, RATES / 8)
    line = diagnostics.check(fitted(X), X).loc["dispersion"]
    assert line["flagged"]
    assert line["observed"] < line["lower"]


def test_statistics_and_residuals_are_those_of_the_fitted_means(counts):
    model, X = counts.model, counts.X.to_numpy()
    mean = model.predict_cells(*np.indices(X.shape))
    pearson, table = (X - mean) / np.sqrt(mean), diagnostics.check(model, sp.csr_array(X))
    spreads = X.sum(1).std(), X.sum(0).std()
    observed = (X == 0).mean(), (pearson**2).mean(), (abs(pearson) > 3).mean(), *spreads
    assert_allclose(table["observed"], observed, 1e-5)
    assert_allclose(table["expected"][:2], [np.exp(-mean).mean(), 1], 0.04)

    line = diagnostics.residuals(model, X).iloc[3]
    block = np.ix_(model.row_labels_ == 1, model.column_labels_ == 1)
    rows = (X - mean)[block].sum(1) ** 2 / mean[block].sum(1)
    assert_allclose(
        line[["cells", "mean", "dispersion", "row_dispersion"]],
        [84, pearson[block].mean(), (pearson[block] ** 2).mean(), rows.mean()],
        1e-4,
    )


def test_large_data_is_checked_on_some_rows_and_columns(counts, monkeypatch):
    monkeypatch.setattr(adequacy, "_MOST_RESIDUALS", 300)
    assert diagnostics.residuals(*counts)["cells"].sum() == 300


def test_graphs_and_mixed_tables(graph, mixed):
    table = diagnostics.check(*graph)
    assert table["observed"]["zeros"] == pytest.approx(1 - graph.X.number_of_edges() / 210)
    assert table["observed"]["degrees"] == pytest.approx(np.std([*dict(graph.X.degree).values()]))
    assert diagnostics.residuals(*graph)["cells"].tolist() == [28, 56, 48, 21, 42, 15]
    table = diagnostics.check(*mixed)
    assert {"gaussian.zeros", "categorical.dispersion"} < set(table.index)
    assert not table["flagged"].any()
    for case in graph, mixed:
        for draw in plot.check, plot.residuals:
            figure = Figure()
            assert draw(*case, ax=figure.subplots()).collections
            figure.draw_without_rendering()


@pytest.mark.slow
def test_a_distribution_with_no_variance():
    @lbmx.family
    def cauchy():
        return dist.Cauchy(numpyro.sample("location", dist.Normal(0.0, 5.0)), 1.0)

    rng = np.random.default_rng(0)
    for X, flagged in (rng.standard_cauchy((40, 30)), False), (rng.normal(size=(40, 30)), True):
        model = lbmx.LatentBlockModel(1, family=cauchy).fit(X)
        assert diagnostics.check(model, X)["flagged"]["tails"] == flagged


def test_a_specific_column_leads_an_abundant_one():
    rng, rates = np.random.default_rng(0), RATES.copy()
    rates[:, 0], rates[:, 1] = np.resize([400, 200, 200], 42), np.resize([3, 0.02, 0.02], 42)
    rates[:, 2:] *= 20
    X = rng.poisson(rates)
    model = fitted(X)
    table = diagnostics.markers(model, X, 12).query("cluster == @model.labels_[0]")
    rare, abundant = table.iloc[0], table[table["position"] == 0].iloc[0]
    assert rare["position"] == 1
    assert abundant["effect"] > rare["effect"]
    own, even = np.arange(42) % 3 == 0, X[:, 1] * X.sum(1).mean() / X.sum(1)
    fold = (even[own].sum() + 0.5) / 14 / ((even[~own].sum() + 0.5) / 28)
    shares = (X[own, 1] > 0).mean(), (X[~own, 1] > 0).mean()
    assert_allclose(
        rare[["fold_change", "share_inside", "share_outside"]].astype(float), [fold, *shares], 0.02
    )


def test_observed_over_expected_does_not_depend_on_a_row_s_depth(counts):
    model, X = counts.model, counts.X.to_numpy(float)

    def relative(X):
        return model.transform(X, relative=True)

    totals = X @ np.eye(2)[model.column_labels_]
    assert_allclose(relative(X), totals / np.outer(X.sum(1), totals.sum(0) / X.sum()))
    assert_allclose(relative(X * np.arange(1, 43)[:, None]), relative(X))


def test_a_barely_observed_column_is_no_marker():
    rows = np.arange(60) % 2
    X = np.random.default_rng(0).normal(3 * np.equal.outer(rows, np.arange(12) % 2))
    X[:, 0] = np.r_[5, 0, 5.01, 0.01, np.full(56, np.nan)]
    model = lbmx.LatentBlockModel(2, family="gaussian", random_state=0).fit(X)
    found = set(lbmx.diagnostics.markers(model, X)["position"])
    assert found == set(range(1, 12))
