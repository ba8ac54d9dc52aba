"""What a fit with no settings chooses, and the changes to the data that must not change it."""

from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import lbmx
from experiments.benchmarks.defaults import misfit_case
from lbmx import LatentBlockModel, StochasticBlockModel
from lbmx.metrics import accuracy, ari, nmi
from lbmx.selection.judging.patterns import Residuals

N, D = 90, 36
Z = np.arange(N) % 3
BLOCKS = 1.0 * (Z[:, None] == np.arange(D) % 3)


def fit(X, graph=False, **settings):
    return (StochasticBlockModel if graph else LatentBlockModel)(random_state=0, **settings).fit(X)


def chosen(model):
    return model.candidates_.set_index("chosen").loc[True, "model"]


def undirected(cells):
    return np.triu(cells, 1) + np.triu(cells, 1).T * 1.0


def sizes(rng):
    return rng.lognormal(0, 0.6, (N, 1)) * rng.lognormal(0, 0.6, D)


KINDS = {
    "binary": lambda rng: 1.0 * (rng.random((N, D)) < 0.1 + 0.75 * BLOCKS),
    "counts": lambda rng: 1.0 * rng.poisson(sizes(rng) * (1 + 5 * BLOCKS)),
    "reals": lambda rng: rng.normal(100 + 20 * BLOCKS, 10),
    "levels": lambda rng: rng.normal(20 * BLOCKS, 10) + rng.normal(0, 20, (N, 1)),
    "skewed": lambda rng: 20 * rng.lognormal(1.5 * BLOCKS, 0.7),
    "answers": lambda rng: rng.normal(2.2 + 1.8 * BLOCKS, 0.8).round().clip(1, 5),
}


def with_cell(X, value):
    X = X.copy()
    X[0, 0] = value
    return X


CHANGES = {
    "none": lambda X, rng: X,
    "order of columns": lambda X, rng: X[:, rng.permutation(D)],
    "halved": lambda X, rng: X / 2,
    "recoded": lambda X, rng: 2 - X,
    "unit of a column": lambda X, rng: X * np.r_[1000, np.ones(D - 1)],
    "rounded": lambda X, rng: X.round(),
    "column of noise": lambda X, rng: np.c_[X, rng.permutation(X[:, 0])],
    "odd cell": lambda X, rng: with_cell(X, 2.5),
    "negative cell": lambda X, rng: with_cell(X, -1),
    "far cell": lambda X, rng: with_cell(X, 50 * X.max()),
    "one row": lambda X, rng: np.vstack([X[:1] + 3 * np.ptp(X), X[1:]]),
}


@cache
def table(kind):
    return KINDS[kind](np.random.default_rng(0))


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        pytest.param(kind, change, marks=[pytest.mark.slow] * (i > 1))
        for kind in KINDS
        for i, change in enumerate(CHANGES)
        if (kind, change) != ("counts", "recoded")  # which would no longer be counts
    ],
)
def test_a_small_change_keeps_a_clear_answer(kind, change):
    rng = np.random.default_rng(1)
    X, order = CHANGES[change](table(kind), rng), rng.permutation(N)
    labels = fit(X[order]).labels_[np.argsort(order)]
    assert ari(Z[1:], labels[1:]) > 0.9


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("binary", "bernoulli"),
        ("counts", "poisson with a size for each row and column"),
        ("reals", "gaussian with one variance"),
        ("levels", "gaussian with one variance and a level for each row and column"),
    ],
)
def test_cells_that_follow_a_model_get_it_by_icl(kind, model):
    found, named = fit(table(kind)), fit(table(kind), criterion="icl_bic")
    assert (chosen(found), found.criterion_, found.n_clusters_) == (model, "icl", (3, 3))
    assert chosen(named) == model


def test_each_candidate_has_a_description_of_its_own():
    links = np.random.default_rng(0).poisson(
        np.random.default_rng(1).gamma(0.3, 3 + 20 * (Z[:, None] == Z))
    )
    models = fit(undirected(links), True).candidates_["model"]
    assert models.is_unique
    assert models.str.contains("fixed size").any()


def test_settings_narrow_the_candidates():
    assert set(fit(table("counts"), family="gaussian").candidates_["model"]) == {"gaussian"}
    assert not fit(table("levels"), effects=None).candidates_["model"].str.contains("level").any()


@pytest.mark.parametrize(
    "weights",
    [
        lambda rng: 0.5,
        lambda rng: rng.gamma(2, 1, (N, N)),
        lambda rng: 2.0 * (Z[:, None] == Z) - 1,
    ],
    ids=["halves", "fractions", "signs"],
)
def test_a_graph_keeps_its_groups_under_any_weights(weights):
    rng = np.random.default_rng(0)
    links = rng.random((N, N)) < 0.05 + 0.35 * (Z[:, None] == Z)
    assert ari(Z, fit(undirected(links * weights(rng)), True).labels_) > 0.9


def test_many_small_groups_are_found():
    groups = np.arange(120) // 6
    assert ari(groups, fit(undirected(groups[:, None] == groups), True).labels_) == 1


def test_groups_of_a_sparse_graph_are_found_where_icl_sees_none():
    graph = nx.planted_partition_graph(5, 100, 0.032, 0.002, 0)
    assert nmi(np.arange(500) // 100, fit(graph, True).labels_) > 0.4


NOISE = {
    "skewed": lambda rng: rng.lognormal(0, 1, (N, D)),
    "skewed and narrow": lambda rng: rng.lognormal(0, 1, (400, 3)),
    "long tails": lambda rng: rng.standard_cauchy((N, D)),
    "overdispersed": lambda rng: rng.negative_binomial(1, 0.1, (N, D)),
    "answers": lambda rng: rng.integers(1, 6, (N, 12)),
    "sizes": lambda rng: rng.poisson(rng.lognormal(0, 0.8, (3000, 1)) * rng.lognormal(-1, 0.5, 20)),
    "skewed levels": lambda rng: rng.normal(rng.exponential(2, (1000, 1)), 1, (1000, 20)),
    "sparse": lambda rng: rng.poisson(np.outer(*rng.lognormal(-2, 0.8, (2, 1200)))),
    "wide": lambda rng: rng.normal(size=(40, 600)),
    "wide, with a factor": lambda rng: rng.normal(np.outer(rng.normal(size=40), rng.random(600))),
}


@pytest.mark.parametrize("kind", NOISE)
def test_noise_has_one_cluster(kind):
    assert fit(NOISE[kind](np.random.default_rng(0))).n_clusters_[0] == 1


@pytest.mark.parametrize("graph", [nx.gnm_random_graph(300, m, 0) for m in (300, 1500)], ids=str)
def test_a_random_graph_has_one_cluster(graph):
    assert fit(graph, True).n_clusters_ == 1


def test_a_continuum_is_said_to_have_no_block_structure():
    assert "no block structure" in fit(nx.watts_strogatz_graph(150, 8, 0), True).explanation_
    assert "no block structure" not in fit(load_digits().data[:400]).explanation_


def test_groups_that_differ_in_level_or_in_variance_alone():
    rng, level = np.random.default_rng(0), np.ones(D) * Z[:, None]
    assert ari(Z, fit(rng.poisson(2 * 3**level)).labels_) > 0.9
    assert ari(Z, fit(rng.normal(0, 2.5**level)).labels_) > 0.9


def test_groups_that_differ_in_variance_under_unlike_column_means():
    rng = np.random.default_rng(0)
    assert ari(Z, fit(rng.normal(rng.normal(0, 5, 60), 2.0 ** Z[:, None])).labels_) > 0.9


def test_far_cells_that_nearly_agree_are_a_group():
    X = table("reals").copy()
    X[:9:3, 0] += 1000
    model = fit(X)
    assert model.stray_cells_.empty
    assert np.flatnonzero(model.labels_ == model.labels_[0]).tolist() == [0, 3, 6]


def test_ratings_with_more_known_clusters_than_the_predictions_use():
    rng, z = np.random.default_rng(0), np.arange(120) % 9
    means = 2.3 + 2 * np.eye(9)[z][:, np.arange(60) % 9] + rng.normal(0, 0.6, (120, 1))
    X = np.where(rng.random(means.shape) < 0.6, np.nan, rng.normal(means, 0.6).round().clip(1, 5))
    known = np.where(np.arange(120) < 18, z, -1), None
    model = LatentBlockModel(random_state=0).fit(X, known_labels=known)
    assert np.std(model.predict_cells(*np.indices(X.shape)) - means) < np.std(means) / 2 + 0.1


def test_a_gap_in_the_levels_parts_a_cluster():
    rng, levels = np.random.default_rng(0), np.repeat([0, 1, 2], [15, 60, 15])
    X = rng.normal(1.5 * BLOCKS + 3 * levels[:, None] + rng.normal(0, 0.4, (N, 1)))
    assert ari(3 * levels + Z, fit(X).labels_) > 0.9


def test_faint_groups_in_overdispersed_counts():
    rng, z = np.random.default_rng(1), np.arange(200) % 2
    model = fit(rng.poisson(rng.gamma(0.5, 6, (200, 200)) * (1 + 0.45 * (z[:, None] == z))))
    assert (model.criterion_, model.n_clusters_[0]) == ("residuals", 2)
    assert ari(z, model.labels_) > 0.5


def test_a_few_informative_columns_are_found():
    rng, z = np.random.default_rng(0), np.arange(60) % 3
    X = rng.normal(size=(60, 1200))
    X[:, :30] += 2 * (z[:, None] == np.arange(30) % 3)
    model = fit(X * rng.lognormal(0, 0.3, 1200) + rng.normal(0, 2, 1200))
    assert ari(z, model.labels_) == 1
    assert (
        (model.column_relevance_[:30] > 0.5).sum()
        >= 27
        > 9 * (model.column_relevance_[30:] > 0.5).sum()
    )


def test_groups_under_stronger_factors_are_found():
    rng = np.random.default_rng(0)
    X = rng.normal(0.7 * (Z[:, None] == np.arange(240) % 3))
    model = fit(X + rng.normal(size=(N, 2)) @ rng.normal(0, 0.6, (2, 240)))
    assert ari(Z, model.labels_) == 1
    assert model.loadings_.shape == (240, 2)


def test_a_factor_does_not_take_the_place_of_given_clusters():
    rng, z = np.random.default_rng(0), np.arange(100) % 2
    X = rng.normal(size=(100, 300)) + (rng.normal(size=100) + 2.5 * z)[:, None]
    assert accuracy(z, fit(X, n_clusters=(2, "auto")).labels_) > 0.8


@pytest.mark.parametrize("size", [1, 5])
def test_principal_components_keep_their_clusters_and_gain_none(size):
    rng = np.random.default_rng(0)
    z = rng.integers(size, size=300)
    model = fit(PCA(15).fit_transform(rng.normal(rng.normal(size=(size, 100))[z])))
    assert "uncorrelated axes" in chosen(model)
    assert ari(z, model.labels_) == 1


def test_memberships_are_about_as_sure_as_they_are_right():
    z, right, sure = np.arange(120) % 2, [], []
    for seed in range(5):
        model = fit(np.random.default_rng(seed).normal(0.3 * (z[:, None] == z[:60])), n_clusters=2)
        right.append(accuracy(z, model.labels_))
        sure.append(model.row_proba_.max(1).mean())
    assert np.mean(right) < 0.85
    assert np.mean(sure) == pytest.approx(np.mean(right), abs=0.1)


@pytest.mark.parametrize("prepared", [PCA(30), PCA(30, whiten=True), None])
def test_digits_are_found_however_they_were_prepared(prepared):
    X, digits = (x[:700] for x in load_digits(return_X_y=True))
    model = fit(prepared.fit_transform(X) if prepared else scale(X))
    assert nmi(digits, model.labels_) > 0.65


@pytest.mark.parametrize(
    ("kind", "key"),
    [
        ("negative binomial", "rate"),
        ("unlike columns", "variance"),
        ("answers 1 to 5", "rate"),
        ("Student 1.5", "mean"),
        ("hubs", "probability"),
    ],
)
def test_planted_misfits_are_found_and_params_keep_their_keys(kind, key):
    X, rows = misfit_case(kind, 0)
    model = fit(X, kind == "hubs")
    assert ari(rows, model.labels_) > 0.9
    sizes = np.resize(model.n_clusters_, 2).tolist()
    assert list(model.params_[key].shape) == sizes
    lbmx.simulate((8, 8), sizes, model.family_, model.params_, random_state=0)
    if kind == "hubs":
        inside = np.nonzero(np.triu(np.outer(*[model.labels_ == 0] * 2), 1))
        assert model.predict_cells(*inside).mean() == pytest.approx(X[inside].mean(), rel=0.05)
        assert set(np.unique(model.sample(random_state=0).data)) == {0, 1}
        chance = model.predict_cells([0], [1])
        scores = model.score_cells([0, 0], [1, 1], [1, 0])
        assert scores == pytest.approx(np.log([*chance, *1 - chance]), abs=1e-5)


def test_detections_at_unlike_depths_are_clustered_by_their_pattern():
    rng, rows = np.random.default_rng(0), np.arange(300) % 3
    rates = np.where(rows[:, None] == np.arange(600) % 6, 2.5, 1) * rng.lognormal(-1, 1.2, 600)
    X = rng.poisson(rates * rng.lognormal(0, 0.5, (300, 1))) > 0
    model = fit(X, n_clusters=(3, 4))
    assert ari(rows, model.labels_) > 0.9
    chances = model.predict_cells(*np.indices(X.shape).reshape(2, -1))
    assert chances.max() < 1
    assert chances.mean() == pytest.approx(X.mean(), abs=0.015)


def test_the_numbers_of_a_mixed_table_get_their_units():
    X, rows = misfit_case("unlike columns", 0)
    model = fit(pd.DataFrame(X).assign(kind=np.resize(["a", "b"], len(X))))
    assert ari(rows, model.labels_) > 0.9


def test_a_constant_category_joins_other_categories():
    frame = pd.DataFrame(
        {"veil": "partial", "size": np.arange(N) / 7, "cap": ["flat", "bell"] * 45}
    )
    parts = fit(frame, n_clusters=1)._fitted.parts
    assert {x.name: list(x.columns) for x in parts} == {"gaussian": [1], "categorical": [0, 2]}
    with pytest.raises(ValueError, match="'veil' has one level"):
        fit(frame.drop(columns="cap"))


@pytest.mark.slow
def test_a_level_does_not_take_the_place_of_the_clusters_that_were_asked_for():
    """The classes differ along the columns' one factor, where k-means is about the best rule."""
    gaps = []
    for rng in map(np.random.default_rng, range(8)):
        z = rng.integers(2, size=30)
        X = z[:, None] + rng.normal(0, 0.2**0.5, (30, 1)) + rng.normal(0, 0.8**0.5, (30, 300))
        peer = KMeans(2, n_init=10, random_state=0).fit(X).labels_
        gaps.append(accuracy(z, peer) - accuracy(z, fit(X, n_clusters=(2, "auto")).labels_))
    assert np.mean(gaps) < 0.03


def test_large_sparse_counts_that_follow_the_model_pass_its_test():
    rng, z = np.random.default_rng(0), np.arange(2000) % 8
    rates = 0.004 + 0.1 * (z[:, None] == np.arange(3000) % 8)
    model = fit(sp.csr_array(rng.poisson(rates * rng.lognormal(0, 0.5, 3000))))
    assert (model.criterion_, model.n_clusters_) == ("icl", (8, 8))


def test_sparse_residuals_of_many_small_clusters_show_no_pattern():
    """Each cluster's own means take a tenth of its cells' variance."""
    z = np.arange(400) % 40
    cells = np.random.default_rng(0).poisson(0.03 + 0.5 * (z[:, None] == np.arange(6000) % 40))
    cells, nothing = sp.csr_array(cells, dtype=np.float32), np.zeros((6000, 0))
    found = Residuals(cells, np.arange(400), np.ones(400), nothing)
    assert found.standing_out(z) == []
    assert found.standing_out(z % 2)
