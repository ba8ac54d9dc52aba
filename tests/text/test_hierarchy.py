"""Choosing the number of clusters of words, and the hierarchy around it."""

from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cut_tree, ward
from sklearn.cluster import AgglomerativeClustering
from sklearn.mixture import GaussianMixture

from lbmx.metrics import ari
from lbmx.text import Embeddings, WordClusterer
from lbmx.text.centres import SoftKMeans
from lbmx.text.hierarchy import Modularity, build_hierarchy
from tests.text.tiny import planted_words


@pytest.fixture(scope="module")
def fitted():
    words, classes = planted_words(4)
    return WordClusterer(random_state=0).fit(words), words, classes


@pytest.mark.parametrize("size", [2, 3, 7])
def test_the_number_of_classes_is_found(size):
    words, classes = planted_words(size)
    model = WordClusterer(None, random_state=0).fit(words)
    assert list(model.levels_["rows"][model.levels_["chosen"]]) == [model.n_clusters_] == [size]
    assert ari(classes, model.labels_) == 1


def test_the_levels_are_nested_and_each_predicts(fitted):
    model, words, classes = fitted
    cuts = [model.cut(size) for size in model.levels_["rows"]]
    assert [len(set(cut.labels_)) for cut in cuts] == list(range(1, 21))
    assert model.levels_["explained"].diff()[1:].min() > 0
    for coarse, fine in pairwise(cuts):
        assert len(set(zip(coarse.labels_, fine.labels_, strict=True))) == fine.n_clusters_
    for cut in cuts[0], cuts[2], cuts[8]:
        assert_array_equal(cut.predict(words), cut.labels_)
        memberships = cut.predict_proba(words)
        assert_allclose(memberships.sum(1), 1)
        assert_array_equal(memberships.argmax(1), cut.labels_)
    assert_array_equal(cuts[0].cut(4).labels_, model.labels_)
    assert ari(classes, model.labels_) == 1


def test_levels_that_do_not_exist(fitted):
    model, words, _ = fitted
    with pytest.raises(ValueError, match="finest level has 20"):
        model.cut(21)
    with pytest.raises(ValueError, match="must be a positive"):
        model.cut(0)
    for given in WordClusterer(3), WordClusterer(clusterer=AgglomerativeClustering(3)):
        assert (given.fit(words).n_clusters_, given.levels_) == (3, None)
        with pytest.raises(ValueError, match="no hierarchy"):
            given.cut(2)


def test_copies_of_a_word_are_never_divided():
    words, _ = planted_words(3)
    model = WordClusterer(random_state=0).fit(words[np.arange(60) % 3])
    assert list(model.levels_["rows"]) == [1, 2, 3]
    assert ari(np.arange(60) % 3, model.labels_) == 1


def test_two_words():
    states = np.random.default_rng(0).normal(size=(2, 2, 4))
    assert sorted(WordClusterer().fit_predict(Embeddings(states, np.ones(2, int)))) == [0, 1]


def test_modularity_against_networkx():
    rng = np.random.default_rng(0)
    scores, labels = rng.normal(size=(30, 3)), rng.integers(3, size=30)
    unit = scores / np.linalg.norm(scores, axis=1)[:, None]
    graph = nx.from_numpy_array(np.triu(np.maximum(unit @ unit.T, 0) ** 2, 1))
    expected = nx.community.modularity(graph, [np.flatnonzero(labels == k) for k in range(3)])
    assert Modularity(scores)(labels) == pytest.approx(expected)


def test_merges_against_scipys_ward():
    scores = np.random.default_rng(0).normal(size=(25, 3))
    expected = cut_tree(ward(scores), range(1, 13)).T
    hierarchy = build_hierarchy(scores, expected[-1], 12, 0)
    for size, labels in enumerate(expected, 1):
        assert ari(labels, hierarchy.labels_at(size, expected[-1], scores)) == 1


def test_memberships_against_a_mixture_of_equal_spheres():
    points = np.random.default_rng(0).normal(size=(50, 3))
    model, mixture = SoftKMeans(4, random_state=0).fit(points), GaussianMixture(4)
    mixture.covariance_type, mixture.weights_ = "spherical", np.full(4, 1 / 4)
    mixture.means_ = model.cluster_centers_
    mixture.precisions_cholesky_ = np.full(4, 1 / (points - mixture.means_[model.labels_]).std())
    assert_allclose(model.predict_proba(points), mixture.predict_proba(points), atol=1e-9)
