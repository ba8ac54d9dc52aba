import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import lbmx
from experiments.extensions.recovery import agreement, curve_errors, draw_curves, planted
from lbmx.data.curves import Smoother, make_basis
from lbmx.extensions import simulate_curves
from lbmx.views.cells import picture

DAYS = np.datetime64("2024-01-01") + np.arange(32)


@pytest.fixture(scope="module")
def drawn():
    return draw_curves(np.random.default_rng(0))


@pytest.fixture(scope="module")
def model(drawn):
    return lbmx.FunctionalBlockModel((3, 2), random_state=0).fit(drawn.data, times=DAYS)


def test_a_basis_is_orthogonal_and_spans_its_functions():
    uneven, even = np.sort(np.random.default_rng(0).uniform(3, 5, 40)), np.arange(40)
    for kind, times, curve in (
        ("spline", uneven, uneven**3 - 9 * uneven),
        ("fourier", even, 1 + np.sin(3 * 2 * np.pi * even / 40 + 1)),
    ):
        basis = make_basis(kind, 7, times)
        assert_allclose(basis.T @ basis / 40, np.eye(7), atol=1e-10)
        assert_allclose(basis @ basis.T @ curve / 40, curve, atol=1e-8)


def test_gaps_are_filled_by_the_conditional_mean_under_the_learnt_law():
    rng, basis = np.random.default_rng(1), make_basis("spline", 4, np.arange(20))
    mean, root = rng.normal(size=4), rng.normal(size=(4, 4))
    curves = (mean + rng.normal(size=(1500, 4)) @ root) @ basis.T + rng.normal(0, 0.5, (1500, 20))
    curves[rng.random(curves.shape) < 0.3] = np.nan
    distribution = Smoother.learn(basis, curves)
    assert distribution.noise == pytest.approx(0.25, rel=0.05)
    assert_allclose(distribution.mean, mean, atol=0.25)
    assert_allclose(distribution.covariance, root.T @ root, rtol=0.15, atol=0.3)

    curve, seen = curves[0].copy(), ~np.isnan(curves[0])
    joint, centre = (
        basis @ distribution.covariance @ basis.T + distribution.noise * np.eye(20),
        basis @ distribution.mean,
    )
    pull = np.linalg.solve(joint[seen][:, seen], (curve - centre)[seen])
    curve[~seen] = centre[~seen] + joint[~seen][:, seen] @ pull
    assert_allclose(
        distribution.coefficients(curves[0]), np.linalg.lstsq(basis, curve)[0], atol=1e-8
    )


def test_labels_and_mean_curves_are_recovered_through_gaps(model, drawn):
    assert min(agreement(drawn, model, "").values()) >= 0.95
    assert curve_errors(drawn, model)["mean_curves"] < 0.1


def test_methods_take_and_give_curves(model, drawn):
    X, (z, w) = drawn.data, (model.row_labels_, model.column_labels_)
    assert_array_equal(model.predict(X[:9]), z[:9])
    assert_allclose(model.predict_cells([3], [5])[0], model.mean_curves_[z[3], w[5]], atol=1e-3)
    own, other = planted(drawn, model, "mean_curves")[[z[3], z[3] - 1], w[5]]
    assert np.diff(model.score_cells([3, 3], [5, 5], [other, own])) > 0

    filled, seen = model.impute(X), ~np.isnan(X)
    assert_array_equal(filled[seen], X[seen])
    assert np.isfinite(filled).all()
    i, j = np.argwhere(~seen.any(2))[0]
    assert_allclose(filled[i, j], model.mean_curves_[z[i], w[j]], atol=1e-3)

    sample = model.sample(random_state=0)
    block = sample.data[sample.row_labels == 0][:, sample.column_labels == 0]
    assert_allclose(block.mean((0, 1)), model.mean_curves_[0, 0], atol=0.25)
    with pytest.raises(ValueError, match="the fit's 32 points"):
        model.predict(X[..., :20])


def test_saving(model, drawn, reloaded):
    assert_array_equal(reloaded(model).predict_proba(drawn.data), model.predict_proba(drawn.data))


def test_the_plot_has_each_blocks_curve(model, ax):
    panels = lbmx.plot.block_curves(model, ax=ax).child_axes
    assert_allclose([p.lines[0].get_ydata() for p in panels], model.mean_curves_.reshape(6, -1))
    assert len({p.get_ylim() for p in panels}) == 1


def test_the_matrix_shows_a_curve_with_gaps(model, drawn):
    shown = (
        picture(model._fitted, lbmx.NamedMatrix(drawn.data), 450, ordered=False).panels[0].values
    )
    assert np.isnan(drawn.data).any()
    assert_allclose(shown, np.ma.masked_invalid(drawn.data).mean(2).filled(np.nan), atol=1e-5)


def test_short_curves_and_clusters_that_follow_gaps_are_reported(model, drawn):
    X = drawn.data.copy()
    X[drawn.row_labels == 0, :, 22:] = np.nan
    X[0, 0] = np.where(np.arange(32) < 3, 1, np.nan)
    with (
        pytest.warns(UserWarning, match=r"curve\(s\) have fewer than n_basis=7 points"),
        pytest.warns(UserWarning, match="row clusters differ in where their curves have gaps"),
    ):
        clone(model).fit(X)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("engine", ["cem", "sem-gibbs"])
def test_splines_at_uneven_times_on_the_other_engines(engine):
    rng = np.random.default_rng(0)
    times = np.sort(rng.random(30))
    means = 100 + rng.normal(size=(3, 2, 3)) @ [times, times**2, np.cos(4 * times)]
    drawn = simulate_curves((60, 40), means, gaps=0.2, random_state=0)
    model = lbmx.FunctionalBlockModel((3, 2), basis="spline", engine=engine, random_state=0)
    model.fit(drawn.data, times=times)
    assert min(agreement(drawn, model, "").values()) >= 0.95
    assert curve_errors(drawn, model)["mean_curves"] < 0.05


@pytest.mark.parametrize(
    ("settings", "X", "times", "message"),
    [
        ({}, np.ones((5, 4)), None, r"an \(n, d, T\) array"),
        ({}, np.ones((5, 4, 5)), None, "only 5 point"),
        ({}, np.full((5, 4, 9), np.inf), None, "holds inf"),
        ({}, np.full((5, 4, 9), np.nan), None, "No curve has the 7 points"),
        ({}, np.ones((5, 4, 9)), range(8), "`times` must be 9 numbers"),
        ({}, np.ones((5, 4, 9)), [0] * 9, "increasing"),
        ({"basis": "wavelet"}, np.ones((5, 4, 9)), None, "`basis` must be one of"),
        ({"n_basis": 2}, np.ones((5, 4, 9)), None, "`rank` must be under"),
        ({"engine": "gibbs"}, np.ones((5, 4, 9)), None, "does not support the engine 'gibbs'"),
    ],
)
def test_bad_input_names_its_cause(settings, X, times, message):
    with pytest.raises(ValueError, match=message):
        lbmx.FunctionalBlockModel(2, **settings).fit(X, times=times)


def test_the_simulator_has_the_stated_covariance_and_gaps():
    mode = np.array([1.0, -2.0, 0.0])
    X = simulate_curves((200, 100), [[[5, 0, 1]]], modes=[mode], noise=0.5, random_state=0).data
    assert_allclose(X.mean((0, 1)), [5, 0, 1], atol=0.06)
    assert_allclose(np.cov(X.reshape(-1, 3).T), np.outer(mode, mode) + np.eye(3) / 4, atol=0.2)
    X = simulate_curves((99, 99), np.ones((1, 1, 9)), gaps=0.2, missing=0.5, random_state=0).data
    gaps = np.isnan(X)
    assert (gaps.all(2).mean(), gaps.mean()) == pytest.approx((0.5, 0.6), abs=0.04)
