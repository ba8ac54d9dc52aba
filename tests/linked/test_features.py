import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import lbmx
from lbmx.metrics import ari
from models import signed_graph, spatial_prior

N, NAMES = 300, [f"r{i}" for i in range(300)]


def planted(gap):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(50, 10, N), "site": rng.choice(["a", "b"], N)}, NAMES)
    labels = 1 * (rng.random(N) < expit(0.2 * (frame["age"] - 50) - (frame["site"] == "b")))
    means = np.array([[0, 3], [gap, 3 - gap]])[labels][:, np.arange(12) % 2]
    return pd.DataFrame(rng.normal(means), NAMES), frame, labels.to_numpy()


def fit(X, features, **settings):
    model = lbmx.LatentBlockModel(2, family="gaussian", random_state=0, **settings)
    return model.fit(X, row_features=features)


@pytest.fixture(scope="module")
def clear():
    X, frame, _ = planted(4)
    return X, frame, fit(X, frame[::-1])


def test_with_sure_labels_the_coefficients_are_a_logistic_regression(clear):
    from sklearn.linear_model import LogisticRegression

    _, frame, model = clear
    design = np.c_[np.ones(N), frame["age"], frame["site"] == "b"]
    peer = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky")
    chances = peer.fit(design, model.labels_).predict_proba(design).prod(1)
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ (design * chances[:, None]))))
    table = model.row_coefficients_
    assert table.index.tolist() == [("intercept", 1), ("age", 1), ("site[b]", 1)]
    np.testing.assert_allclose(table["estimate"], peer.coef_[0], rtol=0.01)
    np.testing.assert_allclose(table["std_error"], errors, rtol=0.01)


def test_a_feature_helps_weak_cells():
    X, frame, labels = planted(0.6)
    assert ari(labels, fit(X, frame).labels_) > ari(labels, fit(X, None).labels_) + 0.05


def test_a_row_with_no_cells_is_placed_after_saving(clear, tmp_path):
    X, _, model = clear
    model.save(tmp_path / "model.lbmx")
    loaded, new = lbmx.load(tmp_path / "model.lbmx"), pd.DataFrame({"site": ["b"], "age": [60]})
    pd.testing.assert_frame_equal(loaded.row_coefficients_, model.row_coefficients_)
    expected = expit(model.row_coefficients_["estimate"] @ [1, 60, 1])
    for cells in None, np.full((1, 12), np.nan):
        assert loaded.predict_proba(cells, row_features=new)[0, 1] == pytest.approx(expected, 1e-4)
    with pytest.warns(UserWarning, match="no features"):
        loaded.predict(X)
    with pytest.raises(ValueError, match="the level 'c'"):
        loaded.predict(None, row_features=new.assign(site="c"))
    assert loaded.cut(1).row_coefficients_ is None


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda frame, labels: 7.0, "'x' is constant"),
        (lambda frame, labels: 2 * frame["age"], "'age', 'x' are collinear"),
        (lambda frame, labels: labels + frame["age"] / 1000, "'x' is enough to separate"),
    ],
)
def test_degenerate_features_give_a_finite_fit_and_a_warning(second, message):
    X, frame, labels = planted(4)
    with pytest.warns(UserWarning, match=message):
        model = fit(X, frame[["age"]].assign(x=second(frame, labels)))
    assert np.isfinite(model.row_coefficients_.to_numpy()).all()
    assert ari(labels, model.labels_) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame[1:], "no line for 1 of the names, such as 'r0'"),
        (lambda frame: frame["age"].to_numpy()[1:], "each of 300 items; got 299"),
        (lambda frame: frame.assign(id=NAMES), "'id' has 300 levels"),
        (lambda frame: frame.assign(age=np.inf), "'age' of `row_features` is infinite"),
    ],
)
def test_features_that_cannot_be_used(clear, change, message):
    with pytest.raises(ValueError, match=message):
        fit(clear[0], change(clear[1]))


ENGINES = "vem", "cem", "sem-gibbs", "sgd-gibbs", "gibbs", "v-bayes", "mean-field"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The chains do not agree")
@pytest.mark.parametrize("engine", ENGINES)
def test_a_users_prior_and_structure_run_on_every_engine(engine):
    group, X = signed_graph.planted(60)
    corners = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    prior = spatial_prior.Territories(corners[group], corners, 0.3)
    start = np.where(np.arange(60) < 12, 0, group)
    model = signed_graph.SignedBlockModel(4, family="bernoulli", engine=engine, random_state=0)
    model.set_params(proportions={"nodes": prior}, init={"nodes": start}).fit(X)
    assert ari(group, model.labels_["nodes"]) == 1
    assert (model.coefficients_["nodes"].argmax(1) == model.labels_["nodes"][:4]).all()


@pytest.mark.slow
def test_the_script_of_a_prior():
    inside, model = spatial_prior.main()
    assert ari(inside, model.labels_) > 0.9
