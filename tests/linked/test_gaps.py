import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit

import lbmx
from lbmx.metrics import ari

MEANS = np.array([[0.0, 1, 2], [2, -1, 0.5], [-1.5, 1.5, -0.5]])
ROWS, COLUMNS = np.repeat(range(3), [50, 40, 30]), np.repeat(range(3), [25, 20, 15])


def planted(slope):
    rng = np.random.default_rng(0)
    X = rng.normal(MEANS[ROWS][:, COLUMNS])
    return X, np.where(rng.random(X.shape) < expit(0.3 + slope * X), X, np.nan)


def fits(X, **settings):
    model = lbmx.LatentBlockModel
    options = {"family": "gaussian", "random_state": 0} | settings
    return [model(3, missing=each, **options).fit(X) for each in ("at_random", "informative")]


@pytest.mark.slow
def test_gaps_that_follow_the_value(tmp_path):
    whole, X = planted(1)
    plain, model = fits(X)
    model.save(tmp_path / "model.lbmx")
    model = lbmx.load(tmp_path / "model.lbmx")
    assert model.icl_ > plain.icl_ + 100
    assert model.observed_["slope"] == pytest.approx(1, abs=0.2)
    assert (
        np.abs(model.params_["mean"] - MEANS).mean()
        < np.abs(plain.params_["mean"] - MEANS).mean() / 3
    )
    bias = [abs((each.impute(X) - whole)[np.isnan(X)].mean()) for each in (plain, model)]
    assert bias[1] < 0.15 < 0.6 < bias[0]
    assert (model.predict(X) == model.labels_).all()
    assert model.cut(2).observed_["probability"].shape[0] == 2
    seen = ~np.isnan(X)
    sparse = fits(sp.csr_array((X[seen], np.nonzero(seen))), unstored="missing")[1]
    assert sparse.icl_ == pytest.approx(model.icl_, abs=0.05)


def test_gaps_at_random_are_told_apart():
    plain, model = fits(planted(0)[1])
    assert plain.icl_ - 60 < model.icl_ < plain.icl_
    assert abs(model.observed_["slope"]) < 0.05


def test_a_hurdle_sees_groups_that_differ_only_in_their_weights():
    weights = {"probability": 0.3, "log_mean": 2 * np.eye(3), "log_variance": 0.5}
    drawn = lbmx.simulate(90, 3, "hurdle", weights, random_state=0, sparse=True)
    model = lbmx.StochasticBlockModel(family="hurdle", random_state=0).fit(drawn.data)
    assert ari(drawn.labels, model.labels_) == 1
    for name, true in weights.items():
        np.testing.assert_allclose(model.params_[name], true, atol=0.2)
    with pytest.raises(ValueError, match="outside the support"):
        model.fit(-drawn.data)
