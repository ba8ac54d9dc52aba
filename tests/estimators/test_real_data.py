"""Default fits and searches on labelled data, and the selections that others have published."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import entr

import lbmx
from experiments.benchmarks.cases import estimator, load
from lbmx.metrics import accuracy, ari, nmi

slow = pytest.mark.slow
pytestmark = [pytest.mark.usefixtures("shared"), pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.mark.parametrize(
    ("name", "settings", "least"),
    [
        ("classic3", {}, 0.93),
        ("votes84", {}, 0.5),
        ("football", {}, 0.92),
        pytest.param("classic3", {"n_clusters": (3, 10)}, 0.955, marks=slow),
        pytest.param("cstr_counts", {}, 0.68, marks=slow),
        pytest.param("cstr_tfidf", {}, 0.77, marks=slow),
        pytest.param("webace_counts", {}, 0.63, marks=slow),
        *(
            pytest.param("classic3", {"engine": x}, 0.92, marks=slow)
            for x in lbmx.engines.BY_NAME
            if x not in ("vem", "collapsed-gibbs")  # the second is for smaller data
        ),
    ],
)
def test_classes_are_found(name, settings, least):
    X, classes, _ = load(name)
    assert nmi(classes, estimator(name, **settings).fit(X).labels_) >= least


def test_degree_correction_finds_the_blogs_leanings():
    X, classes, _ = load("polblogs1222")
    assert 1222 * (1 - accuracy(classes, estimator("polblogs1222").fit(X).labels_)) <= 64


@slow
@pytest.mark.parametrize(
    "name", ["bernoulli-small", "gaussian-medium", "binary-sparse", "graph-medium"]
)
def test_a_search_finds_the_planted_sizes(name):
    case, model = load(name), estimator(name, n_clusters="auto")
    assert model.fit(case.data).n_clusters_ == estimator(name).n_clusters
    assert ari(case.rows, model.labels_) > 0.94


@slow
@pytest.mark.parametrize("distribution", ["standard_normal", "poisson", "binary"])
def test_noise_has_one_block(distribution):
    rng = np.random.default_rng(0)
    X = (
        rng.random((200, 120)) < 0.3
        if distribution == "binary"
        else getattr(rng, distribution)(size=(200, 120))
    )
    assert lbmx.LatentBlockModel(random_state=0).fit(X).n_clusters_ == (1, 1)


@slow
def test_a_random_graph_has_one_group():
    graph = nx.gnp_random_graph(115, 0.1, seed=0)
    assert lbmx.StochasticBlockModel(random_state=0).fit(graph).n_clusters_ == 1


@slow
def test_football_has_about_its_conferences():
    X, classes, _ = load("football")
    model = estimator("football", n_clusters="auto").fit(X)
    assert 10 <= model.n_clusters_ <= 13
    assert nmi(classes, model.labels_) >= 0.89


@slow
def test_the_trees_network_reaches_the_icl_of_the_r_package_sbm(shared):
    X = pd.read_csv(shared / "data/graphs/tree_tree.csv", index_col=0).to_numpy() != 0
    model = lbmx.StochasticBlockModel(family="bernoulli", criterion="icl_bic", random_state=0)
    model.fit(X)
    assert model.select(1).criteria_["icl_bic"] == pytest.approx(-883.3334, abs=1e-3)
    (memberships,) = model._fitted.solution.memberships  # theirs has soft labels, uncorrected
    assert model.criteria_["bic"] - entr(memberships).sum() >= -520.66


@slow
def test_fungi_and_trees_have_the_sizes_of_the_r_package_sbm(shared):
    X = pd.read_csv(shared / "data/matrices/fungus_tree.csv", index_col=0)
    model = lbmx.LatentBlockModel(family="bernoulli", criterion="icl_bic", random_state=0)
    assert model.fit(X).n_clusters_ == (4, 4)


@slow
def test_the_political_books_come_near_the_best_known_icl():
    model = lbmx.StochasticBlockModel(concentration=1, criterion="icl", random_state=0)
    model.fit(load("polbooks").data)
    assert model.icl_ > -1250.66 - 5


@slow
def test_votes_as_three_levels():
    X, classes, _ = load("votes84")
    votes = pd.DataFrame(X).map({0: "no", 1: "yes"}.get).fillna("no vote")
    model = lbmx.LatentBlockModel(random_state=0).fit(votes)
    assert model.params_["probabilities"].shape == (*model.n_clusters_, 3)
    assert 2 <= model.n_clusters_[0] <= 6
    assert pd.crosstab(model.labels_, classes).max(axis=1).sum() > 0.85 * len(X)
