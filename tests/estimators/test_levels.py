"""The hierarchy, the rules that choose a level of it, and recommendations."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import betaln, gammaln
from sklearn.exceptions import ConvergenceWarning

import lbmx
from experiments.benchmarks.defaults import misfit_case
from lbmx import LatentBlockModel, StochasticBlockModel
from lbmx.inference.partitions import Partition
from lbmx.metrics import ari
from lbmx.selection.solution import ordered
from tests import tiny

N, D = 300, 60
COUNTS, GROUPS = misfit_case("negative binomial", 0)
CHANCES = [[0.8, 0.2, 0.2], [0.2, 0.7, 0.2], [0.1, 0.1, 0.6]]
DRAWN = lbmx.simulate((N, D), 3, "bernoulli", {"probability": CHANCES}, random_state=0)


@pytest.fixture(scope="module")
def fits():
    return LatentBlockModel(random_state=0).fit(DRAWN.data)


@pytest.fixture(scope="module")
def misfits():
    return LatentBlockModel(family="poisson", random_state=0).fit(COUNTS)


def test_icl_chooses_where_the_model_fits(fits):
    assert (fits.n_clusters_, fits.criterion_) == ((3, 3), "icl")
    assert 0.8 < fits.dispersion_ < 1.15
    assert fits.levels_.loc[fits.levels_["icl"].idxmax(), "chosen"]


def test_weak_clusters_are_not_taken_for_misfit():
    for seed in range(4):
        chances = np.random.default_rng(seed).uniform(0.3, 0.7, (7, 5))
        X = lbmx.simulate((N, D), (7, 5), "bernoulli", {"probability": chances}, random_state=seed)
        model = LatentBlockModel(random_state=0).fit(X.data)
        assert model.family_.name == "bernoulli"
        assert model.n_clusters_[0] <= 7


def test_another_rule_chooses_where_it_does_not(misfits):
    assert (misfits.n_clusters_[0], misfits.criterion_) == (4, "neighbours")
    assert misfits.levels_.set_index("rows")["neighbours"].idxmax() == 4
    assert ari(GROUPS, misfits.labels_) > 0.85
    assert misfits.dispersion_ > 2
    assert misfits.levels_.set_index("rows")["icl"].idxmax() > 8
    assert misfits.select((2, 2)).n_clusters_ == (2, 2)


@pytest.mark.slow
def test_icl_does_not_slice_a_narrow_table_without_end():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, (1500, 1)) + np.linspace(0, 3, 6)
    X = (np.sin(angles) + rng.normal(0, 0.03, angles.shape)) * np.geomspace(1, 100, 6)
    model = LatentBlockModel(random_state=0).fit(X)
    assert model.criterion_ != "icl"
    assert model.n_clusters_[0] < 34


@pytest.mark.parametrize("name", ["fits", "misfits"])
def test_levels_are_nested_and_pass_through_the_fit(name, request):
    model = request.getfixturevalue(name)
    levels = model.levels_
    assert levels["rows"].tolist() == list(range(1, len(levels) + 1))
    assert levels["chosen"].sum() == 1
    assert len(levels) > model.n_clusters_[0]
    cuts = [model.cut(k) for k in levels["rows"]]
    assert [cut.n_clusters_ for cut in cuts] == list(
        zip(levels["rows"], levels["columns"], strict=True)
    )
    assert_allclose([cut.icl_ for cut in cuts], levels["icl"])
    for coarse, fine in itertools.pairwise(cuts):
        for side in "row_labels_", "column_labels_":
            pairs = set(zip(getattr(fine, side), getattr(coarse, side), strict=True))
            assert len(pairs) == len(set(getattr(fine, side)))
    assert_array_equal(cuts[0].cut(model.n_clusters_).row_proba_, model.row_proba_)


def test_a_loaded_model_is_cut_without_the_data(fits, tmp_path):
    fits.save(tmp_path / "model")
    cut = lbmx.load(tmp_path / "model").cut((5, 2))
    z, w = np.eye(5)[cut.row_labels_], np.eye(2)[cut.column_labels_]
    ones, cells = z.T @ DRAWN.data @ w, np.outer(z.sum(0), w.sum(0))
    assert_allclose(cut.params_["probability"], ones / cells, atol=1e-5)

    def labels(m):
        return (gammaln(m + 4) - gammaln(4)).sum() + gammaln(4 * len(m)) - gammaln((m + 4).sum())

    exact = betaln(ones + 1, cells - ones + 1).sum() + labels(z.sum(0)) + labels(w.sum(0))
    assert cut.icl_ == pytest.approx(exact, abs=1e-3)
    logs = stats.bernoulli.logpmf(DRAWN.data, z @ (ones / cells) @ w.T).sum()
    assert cut.elbo_ == pytest.approx(
        logs + sum(m @ np.log(m / m.sum()) for m in (z.sum(0), w.sum(0))), abs=0.01
    )
    assert cut.predict(DRAWN.data).max() <= 4


@pytest.mark.parametrize(
    ("size", "message"), [(0, "from 1 to"), ((2, 99), "from 1 to"), (2.5, "whole")]
)
def test_sizes_that_cannot_be_cut(fits, size, message):
    with pytest.raises(ValueError, match=message):
        fits.cut(size)


def test_a_file_with_no_hierarchy_says_to_refit(request):
    old = lbmx.load(request.config.rootpath / "tests/files/formats/v1-counts.lbmx")
    assert old.levels_ is None
    assert_array_equal(old.cut(old.n_clusters_).labels_, old.labels_)
    with pytest.raises(ValueError, match="Refit"):
        old.cut(17)


def test_a_range_bounds_the_level():
    model = LatentBlockModel((range(2, 4), 5), family="poisson", random_state=0).fit(COUNTS)
    assert model.n_clusters_ in [(2, 5), (3, 5)]


@pytest.mark.slow
def test_held_out_cells_choose():
    model = LatentBlockModel(criterion="held_out", random_state=0).fit(DRAWN.data)
    assert (model.n_clusters_, model.criterion_) == ((3, 3), "held_out")
    scores = model.levels_.set_index("rows")["held_out"]
    assert scores[1] < scores[2] < scores[3] < 0


@pytest.mark.parametrize("size", ["auto", 3])
def test_a_fit_out_of_time_is_usable(size):
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = LatentBlockModel(size, max_time=1e-6, random_state=0).fit(DRAWN.data)
    assert ari(DRAWN.row_labels, model.predict(DRAWN.data)) > 0.5
    assert model.cut(1).n_clusters_[0] == 1


@pytest.mark.slow
def test_a_family_with_no_closed_forms_has_levels():
    X, rows = misfit_case("Student 1.5", 0)
    model = LatentBlockModel(family="student_t", random_state=0).fit(X)
    assert (model.family_.name, model.n_clusters_) == ("student_t", (4, 4))
    assert ari(rows, model.labels_) > 0.85
    assert model.levels_["icl"].is_monotonic_increasing
    assert model.cut(2).params_["variance"].min() > model.params_["variance"].max()
    with pytest.warns(UserWarning, match="averages"):
        assert model.cut((1, 4)).params_["mean"].shape == (1, 4)


@pytest.mark.slow
def test_ratings_are_predicted_and_recommended():
    rng = np.random.default_rng(0)
    taste = np.where(np.arange(N)[:, None] % 2 == np.arange(D) % 2, 0.7, -0.7)
    means = 3 + taste + rng.normal(0, 0.6, (N, 1)) + rng.normal(0, 0.4, D)
    seen = rng.random((N, D)) < 0.3
    X = pd.DataFrame(
        np.where(seen, np.clip(np.rint(means + rng.normal(0, 0.4, (N, D))), 1, 5), np.nan)
    )
    X = X.add_prefix("film ").add_prefix("user ", axis=0)
    model = LatentBlockModel(random_state=0).fit(X)
    assert list(model.effects_) == ["row", "column"]
    predicted = model.predict_cells(*np.indices((N, D)))
    assert np.std((predicted - np.clip(means, 1, 5))[~seen]) < 0.35
    assert_allclose(model.impute(X).to_numpy()[~seen], predicted[~seen], atol=0.25)
    best = model.recommend(["user 7", "user 2"], n=3, exclude=X)
    assert best["row"].tolist() == ["user 7"] * 3 + ["user 2"] * 3
    wanted = np.argsort(-np.where(seen[7], -np.inf, predicted[7]))[:3]
    assert best["column"][:3].tolist() == X.columns[wanted].tolist()
    assert_allclose(best["score"][:3], predicted[7, wanted])
    assert len(model.recommend([7], n=D, exclude=X)) == (~seen[7]).sum()


def test_new_nodes_are_placed_by_their_links_in_both_directions():
    groups = np.arange(90) % 3
    chances = np.array([[0.7, 0.1, 0.1]] * 2 + [[0.1, 0.6, 0.1]])  # 0 and 1 send alike
    links = np.random.default_rng(0).random((90, 90)) < chances[groups][:, groups]
    np.fill_diagonal(links, False)
    links = sp.csr_array(links.astype(float))
    model = StochasticBlockModel(3, random_state=0).fit(links[:60, :60])
    assert ari(groups[60:], model.predict(links[60:, :60], incoming=links[:60, 60:])) == 1
    with pytest.warns(UserWarning, match="incoming"):
        assert ari(groups[60:], model.predict(links[60:, :60])) < 0.8
    best = model.recommend([0], n=60, exclude=links[:60, :60])
    assert set(best["column"]) == set(np.flatnonzero(links[[0], :60].toarray()[0] == 0)) - {0}


def test_a_coarser_level_joins_clusters_whose_labels_were_known():
    rng, z, w = np.random.default_rng(0), np.arange(30) % 2, np.arange(20) % 2
    X = 1.0 * (rng.logistic(size=(30, 20)) < 2 * (z[:, None] == w))
    model = lbmx.LatentBlockModel(2, family="bernoulli", effects=("row",), random_state=0)
    chance = model.fit(X, known_labels=(z, w)).cut((1, 2)).params_["probability"]
    assert chance.shape == (1, 2)
    assert chance.mean() == pytest.approx(X.mean(), abs=0.05)


def test_a_tie_does_not_empty_a_cluster_when_the_clusters_are_put_in_order():
    task = tiny.task(lbmx.LatentBlockModel(2, family="poisson"), np.arange(6).reshape(3, 2))
    shares = np.float32([[0.5, 0.5], [0, 1], [0, 1]]), np.eye(2, dtype=np.float32)
    partition = Partition(tuple(x.argmax(1) for x in shares), (2, 2))
    found = ordered(task, partition, shares, (np.ones(2),) * 2, ({"rate": np.ones((2, 2))},))[0]
    assert found[0].argmax(1).tolist() == [1, 0, 0]
