"""What a fitted model gives, against NumPy statements of the same."""

import pickle

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from scipy import special, stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lbmx
from lbmx import diagnostics
from lbmx.metrics import ari

RATES = np.array([[1.0, 3.2], [3.5, 1.0], [0.3, 0.4]])


@pytest.fixture(scope="module")
def drawn():
    return lbmx.simulate((40, 30), (3, 2), "poisson", {"rate": RATES}, missing=0.1, random_state=0)


def poisson(n_clusters=(3, 2), **settings):
    return lbmx.LatentBlockModel(
        n_clusters, **{"degree_corrected": False, "random_state": 0} | settings
    )


@pytest.fixture(scope="module")
def model(drawn):
    return poisson().fit(drawn.data)


@pytest.fixture(scope="module")
def searched(drawn):
    return poisson("auto").fit(drawn.data)


def scores(model, X):
    table = stats.poisson.logpmf(X[..., None, None], model.params_["rate"])
    return np.einsum("ijkl,jl->ik", np.nan_to_num(table), model.column_proba_) + np.log(
        model.row_weights_
    )


def test_attributes_agree_with_each_other(model, drawn):
    assert ari(drawn.row_labels, model.labels_) == 1
    assert (np.diff(np.bincount(model.row_labels_)) <= 0).all()
    assert (np.diff(model.column_labels_[model.column_order_]) >= 0).all()
    rows, columns = model.get_indices(2 * 2 + 1)
    assert np.nanmean(drawn.data[np.ix_(rows, columns)]) == pytest.approx(
        model.params_["rate"][2, 1], abs=0.02
    )
    assert model.summary()["estimate"].tolist() == model.params_["rate"].ravel().tolist()
    assert model.summary(weights=True)["estimate"].tolist()[6:9] == model.row_weights_.tolist()
    assert model.starts_["objective"].max() == pytest.approx(model.elbo_, abs=0.1)
    assert pickle.loads(pickle.dumps(model)).score(drawn.data) == model.score(drawn.data)


def test_new_rows(model, drawn):
    X = drawn.data[::-1] + 1
    np.testing.assert_allclose(
        model.predict_proba(X), special.softmax(scores(model, X), 1), atol=1e-4
    )
    assert model.score(X) == pytest.approx(special.logsumexp(scores(model, X), 1).mean(), abs=1e-3)


def test_transform_gives_the_group_means(model, drawn):
    X = drawn.data.copy()
    expected = np.stack([np.nanmean(X[:, model.column_labels_ == l], 1) for l in range(2)], 1)
    X[0, model.column_labels_ == 1] = np.nan
    expected[0, 1] = model.predict_proba(X)[0] @ model.params_["rate"][:, 1]
    np.testing.assert_allclose(model.transform(X), expected, atol=1e-3)
    np.testing.assert_allclose(model.transform(sp.csr_array(X)), expected, atol=1e-3)
    frame = (
        make_pipeline(poisson(), StandardScaler()).set_output(transform="pandas").fit_transform(X)
    )
    assert frame.columns.tolist() == ["group0", "group1"]


def test_cells_average_over_the_memberships(model, drawn):
    rows, columns, values = np.array([[0, 5, 39], [3, 3, 29], [0, 4, 1]])
    shares = model.row_proba_[rows, :, None] * model.column_proba_[columns, None]
    rates = model.params_["rate"]
    np.testing.assert_allclose(
        model.predict_cells(rows, columns), (shares * rates).sum((1, 2)), 1e-5
    )
    chances = (shares * stats.poisson.pmf(values[:, None, None], rates)).sum((1, 2))
    np.testing.assert_allclose(model.score_cells(rows, columns, values), np.log(chances), 1e-5)
    with pytest.raises(ValueError, match="out of bounds"):
        model.predict_cells([40], [0])
    with pytest.raises(ValueError, match="is -1, outside"):
        model.score_cells([0], [0], [-1])

    gaps = np.isnan(drawn.data)
    for filled in model.impute(drawn.data), model.impute(sp.csr_array(drawn.data)).toarray():
        np.testing.assert_array_equal(filled[~gaps], drawn.data[~gaps])
        np.testing.assert_allclose(filled[gaps], model.predict_cells(*gaps.nonzero()), atol=0.01)


def test_samples_follow_the_fit(model):
    drawn = model.sample((600, 200), random_state=0)
    block = drawn.data[drawn.row_labels == 1][:, drawn.column_labels == 0]
    assert block.mean() == pytest.approx(model.params_["rate"][1, 0], abs=0.05)


def test_known_labels_keep_their_numbers(drawn):
    names = np.array([2, 0, 1])[drawn.row_labels]
    known = np.where(np.arange(40) < 12, names, -1)
    known[0] = names[0] = (names[0] + 1) % 3  # held even against the data
    np.testing.assert_array_equal(poisson().fit(drawn.data, known_labels=known).labels_, names)


def test_equal_proportions(drawn, model):
    equal = poisson(proportions="equal").fit(drawn.data)
    np.testing.assert_allclose(equal.row_weights_, 1 / 3)
    assert equal.elbo_ - equal.criteria_["bic"] == pytest.approx(
        3 * np.log(np.isfinite(drawn.data).sum())
    )


def test_float64_agrees_and_leaves_jax_alone(drawn, model):
    double = poisson(dtype="float64").fit(drawn.data)
    assert double.row_proba_.dtype == np.float64
    assert double.elbo_ == pytest.approx(model.elbo_, abs=1e-2)
    assert not jax.config.jax_enable_x64


def test_a_second_fit_compiles_nothing(drawn, model, caplog):
    with jax.log_compiles():
        poisson(random_state=5).fit(drawn.data[::-1])
        assert not caplog.records
        jax.jit(lambda x: x + 1)(1.0)
    assert caplog.records


def test_a_search_keeps_every_model(searched, drawn):
    table = searched.search_
    assert searched.n_clusters_ == (3, 2)
    assert table.loc[table["chosen"], "icl"].item() == table["icl"].max() == searched.icl_
    line = table.loc[table["icl"].idxmin()]
    other = searched.select((line["row_clusters"], line["column_clusters"]))
    assert other.icl_ == line["icl"]
    assert other.predict_proba(drawn.data).shape[1] == line["row_clusters"]
    assert searched.n_clusters_ == (3, 2)
    with pytest.raises(ValueError, match="No model of size"):
        searched.select(30)


def test_a_grid_visits_every_size(drawn):
    model = poisson((range(2, 4), range(1, 3)), search="grid", criterion="bic").fit(drawn.data)
    assert len(model.search_) == 4
    assert model.criteria_["bic"] == model.search_["bic"].max()


def test_an_interrupted_search_leaves_its_best(drawn, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("lbmx.selection.greedy.Search._neighbours", interrupt)
    model = poisson("auto")
    with pytest.raises(KeyboardInterrupt):
        model.fit(drawn.data)
    assert model.icl_ == model.search_["icl"].max()


def test_the_merge_tree_ends_at_one_block(searched, drawn):
    tree = diagnostics.merge_tree(searched, drawn.data)
    assert sorted(tree["side"]) == ["column", "row", "row"]
    assert tree["icl"].iloc[-1] == pytest.approx(searched.select(1).icl_, abs=1e-2)
    assert tree["gain"].sum() == pytest.approx(tree["icl"].iloc[-1] - searched.icl_, abs=1e-2)


def test_the_plane_keeps_distances_between_partitions(drawn):
    noise = np.where(np.isnan(drawn.data), np.nan, np.random.default_rng(0).poisson(2, (40, 30)))
    model = poisson(init="kmeans", n_init=3, max_iter=2, tol=1e9).fit(noise)
    points = diagnostics.solution_plane(model)[["x", "y"]].to_numpy()
    first, second = (start.partition.labels for start in model._fitted.outcome.starts[:2])
    apart = sum(
        ((a[:, None] == a) != (b[:, None] == b)).mean() for a, b in zip(first, second, strict=True)
    )
    assert ((points[0] - points[1]) ** 2).sum() == pytest.approx(apart)
    assert apart > 0


def test_markers_separation_and_typical_rows(model, drawn):
    X, z = drawn.data, model.labels_
    best = diagnostics.markers(model, X, top=2).iloc[0]
    column, members = X[:, int(best["position"])], z == best["cluster"]
    inside, outside = (x[~np.isnan(x)] for x in (column[members], column[~members]))
    t = stats.ttest_ind(inside, outside).statistic
    assert best["effect"] == pytest.approx(t * np.sqrt(1 / len(inside) + 1 / len(outside)))

    line = diagnostics.separation(model, X).iloc[0]
    group = X[:, model.column_labels_ == line["cluster"]]
    within = sum(np.nansum((group[z == k] - np.nanmean(group[z == k], 0)) ** 2) for k in range(3))
    assert line["separation"] == pytest.approx(
        1 - within / np.nansum((group - np.nanmean(group, 0)) ** 2)
    )
    assert line["highest"] == model.params_["rate"][:, int(line["cluster"])].argmax()

    own = scores(model, X) - np.log(model.row_weights_)
    margins = own[:, 0] - own[:, 1:].max(1)
    first = diagnostics.typical(model, X).iloc[0]
    assert (first["position"], first["margin"]) == (
        margins.argmax(),
        pytest.approx(margins.max(), abs=1e-3),
    )


@pytest.mark.slow
def test_a_row_between_clusters_is_unstable(drawn):
    X = drawn.data.copy()
    X[0] = np.where(np.arange(30) % 2, 3, 1)
    model = poisson().fit(X)
    stability = diagnostics.stability(model, X, n_resamples=30, fraction=0.7, random_state=0)[
        "stability"
    ]
    assert stability[0] < 0.95 < stability[1:].mean()


def test_compare_fits_each_engine_from_the_same_starts(drawn):
    engines = ["vem", "cem", [lbmx.engines.CEM(max_iter=2), "vem"]]
    table = lbmx.compare(
        drawn.data, (3, 2), engines, labels=drawn.labels, degree_corrected=False, random_state=0
    )
    assert table["engine"].tolist() == ["vem", "cem", "cem > vem"]
    assert table["elbo"].tolist() == [model.elbo_ for model in table["model"]]
    assert len({model.random_state for model in table["model"]}) == 1
    assert table["elbo"][1] <= table["elbo"][0] == pytest.approx(table["elbo"][2], abs=0.01)
    assert (table[["agreement", "ari"]] == 1).all(axis=None)
