"""Row and column effects, against least squares, SciPy's densities and dense arithmetic."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import stats

import lbmx
from lbmx import LatentBlockModel, StochasticBlockModel
from lbmx.data.matrix import Matrix
from lbmx.metrics import ari
from lbmx.model.effects.values import Effects, learn_levels

N, D = 60, 24
RNG = np.random.default_rng(0)
Z, W = np.arange(N) % 3, np.arange(D) % 2
BLOCKS = np.array([[1.0, -1.0], [-1.0, 1.0], [0.0, 0.0]])[Z][:, W]
ROWS, CENTRES, SCALES = RNG.normal(0, 2, (N, 1)), RNG.normal(0, 30, D), RNG.lognormal(0, 1, D)
NOISE = RNG.normal(0, 0.5, (N, D))
SIZES = RNG.lognormal(1, 0.4, (N, 1)) * RNG.lognormal(1, 0.4, D)
COUNTS = RNG.poisson(SIZES * np.exp(BLOCKS) * RNG.gamma(5, 0.2, (N, D))).astype(float)
CELLS = tuple(np.indices((N, D)).reshape(2, -1))
ALL = "row", "column", "column_scale"


def fit(X, family="gaussian", **settings):
    return LatentBlockModel((3, 2), family=family, init=(Z, W), random_state=0, **settings).fit(X)


def at_blocks(model, name):
    values = np.broadcast_to(model.params_[name], (3, 2))
    return values[model.row_labels_][:, model.column_labels_]


def complete(model, log_densities):
    """The complete log-likelihood, which is the ELBO when the memberships are sure."""
    rows = np.log(model.row_weights_)[model.row_labels_].sum()
    return (
        np.nansum(log_densities) + rows + np.log(model.column_weights_)[model.column_labels_].sum()
    )


def test_effects_with_gaps_are_those_of_least_squares():
    X = np.where(RNG.random((N, D)) < 0.3, np.nan, ROWS + CENTRES + NOISE / 10)
    effects = learn_levels(Matrix(X), ("row", "column"), Effects(), False)
    i, j = np.nonzero(~np.isnan(X))
    design = np.hstack([np.eye(N)[i], np.eye(D)[j]])
    best = design @ np.linalg.lstsq(design, X[i, j])[0]
    found = effects.pooled["centre"] + effects.rows["row"][i] + effects.columns["column"][j]
    assert_allclose(found, best, atol=0.35)
    assert np.std(found - best) < 0.1 * ROWS.std()


def test_an_effect_on_few_cells_is_shrunk_most():
    X = ROWS / 4 + NOISE
    X[:2], X[0, 1:] = 3, np.nan
    first, second = learn_levels(Matrix(X), ("row",), Effects(), False).rows["row"][:2]
    assert 0 < first < 0.6 * second


def test_gaussian_densities_are_in_the_units_of_the_data():
    X = CENTRES + SCALES * (ROWS + 2 * BLOCKS + NOISE)
    X[3, 4] = np.nan
    model = fit(X, effects=ALL)
    own = model.effects_
    mean = own["column"] + own["column_scale"] * (own["row"][:, None] + at_blocks(model, "mean"))
    logs = stats.norm.logpdf(X, mean, own["column_scale"] * at_blocks(model, "variance") ** 0.5)
    assert ari(Z, model.row_labels_) == 1
    # Each level costs the logarithm of its prior's deviation over its posterior's.
    shrinkage = model.spreads_["row"] * np.sqrt(D / at_blocks(model, "variance").mean())
    cost = N * (np.log(shrinkage) + 0.5)
    assert model.elbo_ == pytest.approx(complete(model, logs) - cost, abs=3)
    assert_allclose(model.predict_cells(*CELLS), mean.ravel(), rtol=1e-3, atol=1e-2)
    assert_allclose(model.score_cells(*CELLS, X.ravel()), logs.ravel(), atol=1e-2)
    assert model.impute(X)[3, 4] == pytest.approx(mean[3, 4], abs=0.05)
    assert np.std((model.sample(random_state=0).data - mean) / own["column_scale"]) < 0.5
    # New rows have levels of their own, which change nothing.
    assert (model.predict(X + 2 * own["column_scale"]) == model.row_labels_).all()


def test_criteria_pay_for_effects():
    def gain(X):
        return fit(X, effects=("row",)).icl_ - fit(X, effects=None).icl_

    assert gain(BLOCKS + NOISE) < 0 < gain(BLOCKS + NOISE + ROWS)


def test_sparse_zeros_stay_unstored_and_give_the_dense_result(monkeypatch):
    X = (RNG.random((N, D)) < 0.3) * (4 + 3 * BLOCKS + NOISE) * SCALES
    X[3, 4] = np.nan
    dense = fit(X, effects=ALL, max_iter=2)
    monkeypatch.setattr("lbmx.selection.fitting.dispersion", lambda *_: 1.0)  # of a dense sample
    monkeypatch.setattr(
        Matrix, "to_dense", lambda self: pytest.fail("densified") if self.sparse else self
    )
    sparse = fit(sp.csr_array(X), effects=ALL, max_iter=2)
    assert sparse.elbo_ == pytest.approx(dense.elbo_, abs=0.02)
    assert_allclose(sparse.column_proba_, dense.column_proba_, atol=1e-3)
    assert_allclose(sparse.params_["mean"], dense.params_["mean"], atol=1e-3)


def test_the_degree_correction_holds_the_sizes_at_the_margins():
    random, held = fit(COUNTS, "poisson"), fit(COUNTS, "poisson", degree_corrected=True)
    assert np.ptp(held.effects_["row"] / COUNTS.sum(1)) < 1e-6
    assert not held.spreads_
    assert random.spreads_["row"] == pytest.approx(np.log(SIZES[:, 0]).std(), abs=0.05)
    assert_allclose(random.predict_cells(*CELLS), held.predict_cells(*CELLS), rtol=0.15)
    assert fit(COUNTS, "poisson", effects=None).icl_ < random.icl_
    assert list(fit(COUNTS, "poisson", effects=("row",)).effects_) == ["row"]


def test_dispersed_counts_are_scored_by_a_negative_binomial_law():
    model = fit(COUNTS, "poisson", effects=ALL)
    own = model.effects_
    mean = own["row"][:, None] * own["column"] * at_blocks(model, "rate")
    assert mean.sum() == pytest.approx(COUNTS.sum(), rel=0.02)
    chance = 1 / own["column_scale"]
    logs = stats.nbinom.logpmf(COUNTS, mean * chance / (1 - chance), chance)
    assert np.median(np.abs(model.score_cells(*CELLS, COUNTS.ravel()) - logs.ravel())) < 1e-3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"effects": ("rows",)}, "`effects` must be"),
        ({"effects": None, "degree_corrected": True}, "contradicts"),
        ({"effects": ("row",), "degree_corrected": False}, "contradicts"),
        ({"effects": ("column_scale",), "family": "negative_binomial"}, "has no effect"),
    ],
)
def test_effects_that_cannot_be(settings, message):
    with pytest.raises(ValueError, match=message):
        fit(COUNTS, **{"family": "poisson"} | settings)


def test_an_undirected_graph_has_one_effect_for_each_node():
    X = ROWS + ROWS.T + 2 * (Z[:, None] == Z) + (noise := RNG.normal(0, 0.3, (N, N))) + noise.T
    np.fill_diagonal(X, 0)
    model = StochasticBlockModel(3, family="gaussian", effects=("row", "column"), random_state=0)
    assert ari(Z, model.fit(X).labels_) == 1
    assert np.corrcoef(model.effects_["row"], ROWS[:, 0])[0, 1] > 0.99
    with pytest.raises(ValueError, match="rows are its columns"):
        model.set_params(effects=("row",)).fit(X)


@lbmx.family(scope={"level": "row", "spread": "column"})
def leveled():
    mean = numpyro.sample("mean", dist.Normal(0.0, 10.0))
    level = numpyro.sample("level", dist.Normal(0.0, 3.0))
    return dist.Normal(mean + level, numpyro.sample("spread", dist.LogNormal(0.0, 1.0)))


@pytest.mark.slow
def test_a_declared_family_has_effects_of_its_own(tmp_path):
    truth = {"mean": BLOCKS[:3, :2], "level": ROWS[:, 0], "spread": np.full(D, 0.5)}
    drawn = lbmx.simulate((N, D), (3, 2), leveled, truth, random_state=0)
    model = LatentBlockModel((3, 2), family=leveled, random_state=0).fit(drawn.data)
    assert ari(drawn.row_labels, model.row_labels_) == 1
    assert list(model.params_) == ["mean"]
    own = model.effects_
    # A row's level also takes up the mean of its cluster.
    assert max(np.std((own["level"] - ROWS[:, 0])[drawn.row_labels == k]) for k in range(3)) < 0.2
    mean = at_blocks(model, "mean") + own["level"][:, None]
    logs = stats.norm.logpdf(drawn.data, mean, own["spread"])
    assert 1 < (complete(model, logs) - model.elbo_) / (N + D) < 4  # each effect's price, in nats
    model.save(tmp_path / "model")
    loaded = lbmx.load(tmp_path / "model", family=leveled)
    assert (loaded.predict(drawn.data[:20] + 1) == model.row_labels_[:20]).all()
    assert_allclose(loaded.predict_cells(*CELLS), mean.ravel(), atol=0.05)


@pytest.mark.slow
def test_zeros_and_ones_take_effects_on_their_log_odds():
    X = RNG.random((N, D)) < 1 / (1 + np.exp(-ROWS / 2 - 2.5 * BLOCKS))
    model = fit(X.astype(float), "bernoulli", effects=("row",))
    assert ari(Z, model.row_labels_) > 0.8
    assert np.corrcoef(model.effects_["row"], ROWS[:, 0])[0, 1] > 0.6


@pytest.mark.slow
def test_the_negative_binomial_family():
    model = fit(COUNTS, "negative_binomial")
    mean = np.outer(model.effects_["row"], model.effects_["column"]) * at_blocks(model, "rate")
    size = model.params_["concentration"]
    assert 3.5 < size < 8
    logs = stats.nbinom.logpmf(COUNTS, size, size / (size + mean))
    assert 1 < (complete(model, logs) - model.elbo_) / (N + D) < 4  # each size's price, in nats
    assert 0.6 < model.dispersion_ < 1.5 < fit(COUNTS, "poisson").dispersion_


@pytest.mark.slow
def test_the_student_family_in_any_units():
    X = 5e4 + 1e3 * (3 * BLOCKS + RNG.standard_t(2, (N, D)))
    model = fit(X, "student_t")
    df, variance = model.params_["df"], model.params_["variance"]
    assert 1.6 < df < 2.6
    assert variance == pytest.approx(1e6, rel=0.25)
    logs = stats.t.logpdf(X, df, at_blocks(model, "mean"), variance**0.5)
    assert model.elbo_ == pytest.approx(complete(model, logs), abs=1)
