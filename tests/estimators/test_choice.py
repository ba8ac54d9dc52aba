"""What family="auto" makes of the cells, before any fit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import lbmx
from experiments.benchmarks.defaults import misfit_case
from lbmx import LatentBlockModel, StochasticBlockModel
from lbmx.estimators.preparation import prepare
from lbmx.metrics import ari

N, D = 300, 60


def chosen(X, graph=False, **settings):
    model = (StochasticBlockModel if graph else LatentBlockModel)(**settings)
    choice = prepare(model, X, None, graph).models[0].choice
    return choice.family.name, *choice.effects


def blocks(rng):
    return rng.normal(size=(4, 3))[rng.integers(4, size=N)][:, rng.integers(3, size=D)]


def graph(rng, chances):
    links = np.triu(rng.random(chances.shape) < chances, 1)
    return (links | links.T).astype(float)


@pytest.mark.parametrize("seed", range(5))
def test_cells_that_follow_a_plain_family_get_it(seed):
    rng = np.random.default_rng(seed)
    means, noise = blocks(rng), rng.normal(size=(N, D))
    assert chosen(3 * means + noise) == ("gaussian",)
    assert chosen(np.where(rng.random((N, D)) < 0.6, np.nan, means + noise)) == ("gaussian",)
    assert chosen(rng.poisson(np.exp(means))) == ("poisson",)
    assert chosen(rng.poisson(100 * np.exp(means))) == ("poisson",)
    assert chosen(means + noise > 1) == ("bernoulli",)
    core = (np.arange(N) < 60).astype(int)
    chances = np.array([[0.01, 0.1], [0.1, 0.5]])[core][:, core]
    assert chosen(graph(rng, chances), True) == ("bernoulli",)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("negative binomial", ("poisson", "column_scale")),
        ("unlike columns", ("gaussian", "column", "column_scale")),
        ("answers 1 to 5", ("gaussian",)),
        ("Student 1.5", ("student_t",)),
        ("hubs", ("poisson", "row", "column")),
    ],
)
def test_misfit_changes_the_model(kind, expected):
    for seed in range(3):
        assert chosen(misfit_case(kind, seed)[0], kind == "hubs") == expected


def shares_its_variance(X):
    family = prepare(LatentBlockModel(), X, None, False).models[0].choice.family
    return ("variance", "shared") in family.scope


def test_principal_components_keep_their_spreads():
    scores = PCA(20).fit_transform(load_digits().data)
    assert chosen(scores) == ("gaussian", "column")
    assert shares_its_variance(scores)
    assert chosen(scores + 100) == chosen(scores[:, ::-1]) == ("gaussian", "column", "column_scale")


def test_a_few_columns_in_far_larger_units_are_scaled():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, D))
    X[:, :2] *= 100
    assert chosen(X) == ("gaussian", "column", "column_scale")


def test_normalised_counts_are_weights_and_scaled_ones_share_a_variance():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(np.hstack([blocks(rng), blocks(rng)])))
    assert 0.1 < np.mean(counts == 0) < 0.6
    logs = np.log1p(100 * counts / counts.sum(1, keepdims=True))
    assert chosen(logs) == ("poisson", "column_scale")
    assert shares_its_variance(scale(logs))
    assert not shares_its_variance(scale(blocks(rng) + rng.normal(size=(N, D))))


def test_pixels_are_no_counts():
    rng = np.random.default_rng(0)
    lit = rng.random((N, 2 * D)) < 0.2
    counts = lit * rng.geometric(0.005, lit.shape)
    assert chosen(counts)[0] == "poisson"
    assert chosen(np.minimum(counts, 255))[0] == "gaussian"


def test_a_level_that_hides_the_groups_is_taken_out_unless_it_is_the_groups():
    rng = np.random.default_rng(0)
    rows = np.arange(N) % 3
    X = 0.7 * (rows[:, None] == np.arange(D) % 3) + rng.normal(size=(N, D))
    assert "row" in chosen(X + rng.normal(size=(N, 1)))
    assert "row" in chosen(np.where(rng.random((N, D)) < 0.2, np.nan, X + rng.normal(size=(N, 1))))
    assert "row" not in chosen(X + rng.exponential(size=(N, 1)))
    assert "row" not in chosen(X + 2 * rng.integers(2, size=(N, 1)))
    assert "row" not in chosen(X + 2 * rng.choice(3, (N, 1), p=[1 / 6, 2 / 3, 1 / 6]))
    assert "row" not in chosen(rng.normal(size=(N, D)) + rng.normal(size=(N, 1)))
    model = LatentBlockModel(3, random_state=0).fit(X + rng.normal(size=(N, 1)))
    assert ari(rows, model.labels_) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("prepared", [PCA(30), PCA(30, whiten=True), None])
def test_digits_are_found_however_they_were_prepared(prepared):
    X, digits = load_digits(return_X_y=True)
    X = prepared.fit_transform(X) if prepared else scale(X)
    assert lbmx.metrics.nmi(digits, LatentBlockModel(random_state=0).fit(X).labels_) > 0.65


def test_settings_overrule_the_evidence():
    unlike, hubs = (misfit_case(kind, 0)[0] for kind in ("unlike columns", "hubs"))
    assert chosen(unlike, family="gaussian") == chosen(unlike, effects=None) == ("gaussian",)
    assert chosen(hubs, True, degree_corrected=False) == ("bernoulli",)
    assert chosen(hubs, True, criterion="icl_bic") == ("bernoulli",)
    assert chosen(misfit_case("Student 1.5", 0)[0], criterion="icl_exact") == ("gaussian",)


def test_a_small_far_cluster_is_not_wild_but_a_lone_cell_is():
    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=(N, D)), np.arange(N) < 12
    X[rows, :20] += 100
    assert prepare(LatentBlockModel(), X, None, False).parts[0].encoding.effects.limits is None
    rows = np.arange(N) % 2
    X = rng.normal(size=(N, D)) + (rows[:, None] == np.arange(D) % 2)
    X[3, 4] = 9999
    with pytest.warns(UserWarning, match="row 3, column 4 is 9999"):
        model = LatentBlockModel(random_state=0).fit(X)
    assert ari(rows, model.labels_) == 1


def test_the_numbers_of_a_mixed_table_get_their_units():
    X = misfit_case("unlike columns", 0)[0]
    frame = pd.DataFrame(X).assign(kind=np.resize(["a", "b"], N))
    parts = prepare(LatentBlockModel(), frame, None, False).parts
    assert list(parts[0].encoding.effects.columns) == ["column_scale", "column"]


@pytest.mark.parametrize(
    ("kind", "key"),
    [
        ("negative binomial", "rate"),
        ("unlike columns", "variance"),
        ("answers 1 to 5", "rate"),
        ("hubs", "probability"),
    ],
)
def test_planted_groups_are_found_and_params_keep_their_keys(kind, key):
    X, rows = misfit_case(kind, 0)
    model = (StochasticBlockModel if kind == "hubs" else LatentBlockModel)(random_state=0).fit(X)
    assert ari(rows, model.labels_) > 0.85
    assert "because" in model.explanation_
    sizes = np.resize(model.n_clusters_, 2).tolist()
    assert list(model.params_[key].shape) == sizes
    lbmx.simulate((8, 8), sizes, model.family_, model.params_, random_state=0)
    if kind == "hubs":
        inside = model.labels_ == 0
        assert model.params_[key][0, 0] == pytest.approx(X[inside][:, inside].mean(), rel=0.1)
        assert set(np.unique(model.sample(random_state=0).data)) == {0, 1}
        chance = model.predict_cells([0], [1])
        assert model.score_cells([0, 0], [1, 1], [1, 0]) == pytest.approx(
            np.log([*chance, *1 - chance])
        )


def test_a_wild_cell_among_principal_components_is_pulled_in():
    scores = PCA(20).fit_transform(load_digits().data)
    scores[5, 0] = 400
    choice = prepare(LatentBlockModel(), scores, None, False).models[0].choice
    assert (choice.effects, choice.wild) == (("column",), 1)


def test_a_few_columns_of_rounded_measurements_are_no_counts():
    rng = np.random.default_rng(0)
    assert chosen(np.rint(rng.normal([170, 70, 45], [10, 9, 8], (N, 3))))[0] == "gaussian"
    assert chosen(rng.poisson([1, 2, 9], (N, 3)))[0] == "poisson"


def test_detections_at_unlike_depths_are_clustered_by_their_pattern():
    rng = np.random.default_rng(0)
    rows, d = np.arange(N) % 3, 600
    rates = np.where(rows[:, None] == np.arange(d) % 6, 2.5, 1) * rng.lognormal(-1, 1.2, d)
    X = rng.poisson(rates * rng.lognormal(0, 0.5, (N, 1))) > 0
    assert 0.2 < X.mean() < 0.5
    assert chosen(rng.poisson(rates) > 0) == ("bernoulli",)
    assert chosen(X) == ("poisson", "row", "column")
    model = LatentBlockModel((3, 4), random_state=0).fit(X)
    assert ari(rows, model.labels_) > 0.9
    chances = model.predict_cells(*np.indices(X.shape).reshape(2, -1))
    assert chances.max() < 1
    assert chances.mean() == pytest.approx(X.mean(), abs=0.015)


def test_a_constant_category_joins_other_categories():
    frame = pd.DataFrame(
        {"veil": "partial", "size": np.arange(N) / 7, "cap": ["flat", "bell"] * 150}
    )
    parts = prepare(LatentBlockModel(), frame, None, False).parts
    assert {part.name: list(part.columns) for part in parts} == {
        "gaussian": [1],
        "categorical": [0, 2],
    }
    with pytest.raises(ValueError, match="'veil' has one level"):
        LatentBlockModel().fit(frame.drop(columns="cap"))
