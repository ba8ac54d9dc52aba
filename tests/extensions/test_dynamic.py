import itertools
import warnings

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import lbmx
from experiments.extensions.recovery import agreement, count_errors, draw_counts, rms
from lbmx.data.slices import as_slices
from lbmx.engines import Gibbs
from lbmx.extensions import simulate_dynamic
from lbmx.model import neural_curves as flows
from tests import oracle
from tests.linked.test_features import ENGINES

WEEKS = np.datetime64("2024-01-01") + 7 * np.arange(20)


@pytest.fixture(scope="module")
def drawn():
    return draw_counts(np.random.default_rng(0))


@pytest.fixture(scope="module")
def model(drawn):
    return lbmx.DynamicBlockModel(random_state=0).fit(drawn.data, times=WEEKS)


def test_sizes_labels_and_curves_are_recovered(model, drawn):
    assert model.n_clusters_ == (3, 2)
    assert min(agreement(drawn, model, "").values()) >= 0.95
    errors = count_errors(drawn, model)
    assert errors["rate"] < 0.1
    assert errors["sparsity"] < 0.02
    assert_allclose(model.row_weights_, model.row_proba_.mean(0), atol=0.1)
    assert_allclose(model.column_weights_, model.column_proba_.mean(0), atol=0.1)


@pytest.mark.slow
def test_the_elbo_rises_and_is_that_of_numpyros_density():
    rate = [[1, 2.5], [3, 1], [0.3, 0.5]]
    X = simulate_dynamic((20, 15, 20), rate, sparsity=0.3, missing=0.1, random_state=0).data
    model = lbmx.DynamicBlockModel((3, 2), random_state=0).fit(X)
    s, t = model.row_proba_, model.column_proba_
    assert s.max(2).min() < 0.9

    gate, counts = model.params_["sparsity"][:, None, None], np.nan_to_num(X)[..., None, None]
    density = jax.jit(lambda *x: dist.ZeroInflatedPoisson(*x[:2]).log_prob(x[2]))
    table = np.asarray(density(gate, model.params_["rate"], counts.astype(int)), float)
    elbo = np.einsum("itk,jtl,ijtkl,ijt", s, t, table, ~np.isnan(X))
    for x, weights in (s, model.row_weights_), (t, model.column_weights_):
        elbo += (x * np.log(weights)).sum() + stats.entropy(x, axis=2).sum()
    assert model.elbo_ == pytest.approx(elbo, abs=0.05)
    assert np.diff(model.history_).min() > -0.01


@pytest.fixture(scope="module")
def sampled():
    X = np.array([[[5, 0], [0, 4]], [[1, 6], [np.nan, 0]], [[4, 1], [2, 0]]], float)
    engine = Gibbs(burn_in=100, n_draws=5000, keep_labels=True)
    with warnings.catch_warnings(action="ignore"):
        return X, lbmx.DynamicBlockModel(2, engine=engine, random_state=0).fit(X)


def labellings(X):
    rows, columns = (
        np.reshape(list(itertools.product(range(2), repeat=2 * n)), (-1, 2, n)) for n in X.shape[:2]
    )
    return list(itertools.product(rows, columns))


def label_evidence(*sides):
    return sum(special.betaln(1 + z.sum(1), 1 + (1 - z).sum(1)).sum() for z in sides)


@pytest.mark.slow
def test_the_sampler_against_enumeration(sampled):
    X, model = sampled
    i, j, t = np.nonzero(~np.isnan(X))
    x, pairs = X[i, j, t], labellings(X)
    free = np.array([*itertools.product(*([1] if value else [0, 1] for value in x))])
    by_time = free @ np.eye(2)[t]
    gates = special.betaln(1 + by_time, 1 + np.bincount(t) - by_time).sum(1)

    def joint(z, w):
        blocks = np.eye(4)[2 * z[t, i] + w[t, j]]
        events, exposure = 1 + x @ blocks, 1 / x[x > 0].mean() + free @ blocks
        rates = (special.gammaln(events) - events * np.log(exposure)).sum(1)
        return special.logsumexp(gates + rates) + label_evidence(z, w)

    values = [joint(*pair) for pair in pairs]
    for side, name in enumerate(["row_labels", "column_labels"]):
        expected = oracle.together([pair[side].ravel() for pair in pairs], values)
        assert_allclose(oracle.together(model.draws_[name]), expected, atol=0.025)


@pytest.mark.slow
def test_the_bound_and_icl_against_their_definitions(sampled):
    X, model = sampled
    i, j, t = np.nonzero(~np.isnan(X))
    x, weights = X[i, j, t], (model.row_weights_, model.column_weights_)

    def cells(rate, sparsity, z, w):
        counts = stats.poisson.pmf(x, rate[z[t, i], w[t, j]])
        return np.log(sparsity[t] * (x == 0) + (1 - sparsity[t]) * counts).sum()

    complete = [
        cells(*model.params_.values(), *pair)
        + sum(
            np.log(np.take_along_axis(*each, 1)).sum() for each in zip(weights, pair, strict=True)
        )
        for pair in labellings(X)
    ]
    assert special.logsumexp(complete) - 5 < model.elbo_ < special.logsumexp(complete)

    z, w, bounds = model.row_labels_.T, model.column_labels_.T, [(1e-6, 9)] * 4 + [(1e-6, 0.99)] * 2
    best = optimize.minimize(
        lambda v: -cells(v[:4].reshape(2, 2), v[4:], z, w), [2] * 4 + [0.3] * 2, bounds=bounds
    )
    penalty = (4 * np.log(len(x)) + 2 * np.log(6)) / 2
    assert model.icl_ == pytest.approx(-best.fun + label_evidence(z, w) - penalty, abs=0.02)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The chains do not agree")
@pytest.mark.parametrize("engine", ENGINES[1:])
def test_every_engine_recovers_the_groups(drawn, engine):
    model = lbmx.DynamicBlockModel((3, 2), engine=engine, random_state=0).fit(drawn.data)
    assert min(agreement(drawn, model, "").values()) >= 0.95
    errors = count_errors(drawn, model)
    assert errors["rate"] < 0.1
    assert errors["sparsity"] < 0.03


def test_new_rows_levels_and_diagnostics(model, drawn):
    assert_array_equal(model.predict(drawn.data[:5]), model.row_labels_[:5])
    with pytest.raises(ValueError, match="The fit had 20 times; got 3"):
        model.predict(drawn.data[..., :3])
    assert model.cut((2, 2)).row_weights_.shape == (20, 2)
    assert lbmx.diagnostics.typical(model, drawn.data)["margin"].min() > 0


def test_the_curves_follow_eulers_rule_at_uneven_times():
    rng, module, times = np.random.default_rng(0), flows.Flows(4), np.float32([0, 0.1, 0.7, 1])
    guess = tuple(np.float32(rng.normal(size=size)) for size in (3, 2, 1))
    inputs = guess, times, np.array([True, False, False])
    weights = flows.initial(module, rng, inputs)
    weights = jax.tree.map(lambda x: np.float32(rng.normal(size=x.shape)), weights)
    curve, slope = jax.jit(module.apply)(weights, *inputs)[0], jax.jit(flows.Slope(4).apply)
    own = {"params": weights["params"]["rows"]}
    expected = [guess[0] + weights["params"]["rows_offset"]]
    for time, step in zip(times, np.diff(times), strict=False):
        expected.append(expected[-1] + 4 * step * np.asarray(slope(own, expected[-1], time, True)))
    assert_allclose(curve, expected, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("cycles", "error"), [(1, 0.009), (8, 0.02)])
def test_the_networks_smooth_a_trend_and_follow_seasons(cycles, error):
    """One time's own estimate of the sparsity errs by 0.014, and of a proportion by 0.08."""
    sparsity = 0.4 + 0.2 * np.sin(2 * np.pi * cycles * np.linspace(0, 1, 80))
    drawn = simulate_dynamic((40, 30, 80), [[2], [9]], sparsity=sparsity, random_state=0)
    model = lbmx.DynamicBlockModel((2, 1), random_state=0).fit(drawn.data)
    assert rms(model.params_["sparsity"], sparsity) < error
    assert rms(model.row_weights_, drawn.row_weights) < 0.05


def test_times_with_no_count_or_no_cell_leave_the_others_right(drawn):
    X = drawn.data.copy()
    X[..., 4], X[..., 12] = 0, np.nan
    model = lbmx.DynamicBlockModel((3, 2), random_state=0).fit(X)
    kept = np.delete(np.arange(20), [4, 12])
    pair = drawn.row_labels[:, kept].ravel(), model.row_labels_[:, kept].ravel()
    assert lbmx.metrics.ari(*pair) >= 0.95
    assert model.params_["sparsity"][4] > 0.9
    assert_allclose(model.row_proba_[0, 12], model.row_weights_[12], atol=0.1)


def test_arrays_sparse_matrices_and_frames_are_the_same_data(drawn):
    steps = list(np.moveaxis(drawn.data[:3, :2, :4], 2, 0))
    steps[1] = np.array([[np.nan, 1], [0, 2], [0, 0]])
    frames = [pd.DataFrame(x, list("abc")) for x in steps]
    for X in np.stack(steps, 2), [sp.csr_array(x) for x in steps], frames:
        cells = (data := as_slices(X)).joined(data.present).values
        assert_array_equal(cells.toarray(), sp.block_diag(steps).toarray())
    assert as_slices(frames).names[0].tolist() == list("abc")


def test_tables_and_saving(model, reloaded):
    table = reloaded(model).row_table().pivot(index="name", columns="time", values="cluster")
    assert_array_equal(table, model.row_labels_)
    assert_array_equal(table.columns, WEEKS)


def test_the_plot_of_the_curves(model, ax):
    lines = lbmx.plot.proportions_over_time(model, "columns", ax=ax).lines
    curves = np.c_[model.column_weights_, model.params_["sparsity"]]
    assert_allclose([line.get_ydata() for line in lines], curves.T)
    with pytest.raises(ValueError, match="`side` must be one of"):
        lbmx.plot.proportions_over_time(model, "times")


def test_the_plot_of_the_labels(model, ax):
    shown = lbmx.plot.labels_over_time(model, ax=ax).collections[0].get_array()
    assert shown.tolist() == sorted(model.row_labels_.tolist())


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, np.ones((4, 3)), r"dense \(n, d, T\) array"),
        ({}, np.ones((4, 3, 1)), "2 times at least"),
        ({}, [np.ones((4, 3)), np.ones((3, 3))], "At step 1: There are 3 rows, and not 4"),
        ({}, [pd.DataFrame([[1], [2]], list(x)) for x in ("aa", "ab")], "must not repeat"),
        ({"graph": True}, np.ones((4, 3, 2)), "square matrix"),
        ({"directed": True}, np.ones((4, 4, 2)), "give graph=True"),
        ({"transitions": "hidden"}, np.ones((4, 3, 2)), "transitions"),
        ({}, np.ones((4, 3, 2)) * [1, 0.5], "At step 1.* 0.5, not a count"),
        ({}, -np.ones((4, 3, 2)), "-1, not a count"),
        ({}, np.zeros((4, 3, 2)), "Every count is 0"),
        ({"width": 0}, np.ones((4, 3, 2)), "width"),
    ],
)
def test_bad_input_names_its_cause(settings, X, message):
    with pytest.raises(ValueError, match=message):
        lbmx.DynamicBlockModel(**settings).fit(X)


def test_the_simulator_keeps_the_proportions_as_labels_persist():
    weights = [[0.9, 0.1], [0.5, 0.5], [0.5, 0.5]]
    z = simulate_dynamic(
        (5000, 1, 3), [[1], [2]], row_weights=weights, persistence=0.8, random_state=0
    ).row_labels
    assert_allclose(z.mean(0), [0.1, 0.5, 0.5], atol=0.03)
    assert (z[:, 1] != z[:, 2]).mean() == pytest.approx(0.1, abs=0.02)
    with pytest.raises(ValueError, match=r"`sparsity` must have shape \(3,\)"):
        simulate_dynamic((5, 4, 3), [[1]], sparsity=[0.1, 0.2])
