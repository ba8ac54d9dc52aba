"""The groups that a graph's spectrum shows, and their use where ICL sees fewer."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from experiments.benchmarks.defaults import misfit_case
from lbmx import StochasticBlockModel
from lbmx.data.matrix import Matrix
from lbmx.estimators import communities
from lbmx.metrics import nmi


def links(graph):
    return sp.csr_array(nx.to_scipy_sparse_array(graph, weight=None, dtype=float))


def fewest(graph):
    return communities.fewest_groups(Matrix(links(graph)))


def planted(seed, directed=False):
    """Five groups of 100 nodes, with a mean degree of about 4."""
    inside, outside = np.array([0.032, 0.002]) / (1 + directed)
    return nx.planted_partition_graph(5, 100, inside, outside, seed, directed)


def test_growth_is_the_radius_of_the_walks_that_never_turn_back():
    graph = nx.karate_club_graph()
    tails, heads = np.array(list(graph.to_directed().edges)).T
    walks = (heads[:, None] == tails) & (tails[:, None] != heads)
    growth = communities._growth(links(graph), links(graph).sum(1))
    assert growth == pytest.approx(np.abs(np.linalg.eigvals(walks)).max(), rel=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_planted_groups_are_counted_and_a_random_graph_has_one(seed):
    assert fewest(planted(seed)) == fewest(planted(seed, directed=True)) == 5
    for degree in 1.3, 2, 4, 12:
        assert fewest(nx.gnm_random_graph(400, int(200 * degree), seed)) == 1


@pytest.mark.parametrize(
    "graph",
    [
        nx.empty_graph(9),
        nx.path_graph(2),
        nx.cycle_graph(300),
        nx.star_graph(500),
        nx.random_labeled_tree(500, seed=0),
        nx.complete_graph(4),
        nx.complete_graph(300),
        nx.complete_bipartite_graph(3, 200),
    ],
    ids=str,
)
def test_a_graph_with_no_communities_has_one(graph):
    assert fewest(graph) == 1


def test_a_dense_graph_is_only_known_to_have_two():
    assert fewest(nx.connected_caveman_graph(6, 10)) == 2


def test_groups_with_hubs_are_seen():
    hubs = sp.csr_array(misfit_case("hubs", 0)[0], dtype=float)
    assert communities.fewest_groups(Matrix(hubs)) > 1
    assert all(fewest(nx.barabasi_albert_graph(100, 3, seed)) == 1 for seed in range(10))


def test_gaps_make_no_groups():
    X, groups = links(nx.gnm_random_graph(500, 5000, 0)).toarray(), np.arange(500) // 100
    assert communities.fewest_groups(Matrix(np.where(groups[:, None] == groups, X, np.nan))) == 1


def test_the_search_finds_groups_that_icl_misses():
    X, groups = links(planted(0)), np.arange(500) // 100
    model = StochasticBlockModel(random_state=0).fit(X)
    assert model.n_clusters_ == 5
    assert nmi(groups, model.labels_) > 0.4
    assert "spectrum" in model.explanation_
    assert model.cut(2).n_clusters_ == 2
    assert StochasticBlockModel(criterion="icl", random_state=0).fit(X).n_clusters_ < 5
    assert StochasticBlockModel(range(1, 4), random_state=0).fit(X).n_clusters_ == 3
