"""Labels that follow a Markov chain over time."""

import itertools

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import lbmx
from lbmx.data.timed import Grid
from lbmx.engines import Gibbs
from lbmx.inference.driver import Driver
from lbmx.inference.partitions import Partition
from lbmx.inference.sampling import sample
from lbmx.metrics import ari
from lbmx.model.chains import Chain
from lbmx.model.proportions import Proportions
from lbmx.model.spec import CellSpec
from lbmx.selection.starting.periods import Timeline
from lbmx.views import matrices
from tests import oracle


def walks(rng, weights, n, count):
    """(n, T) labels. `weights` are the chances of a first label, then those of each transition."""
    labels = np.full((n, 1), -1)
    for _ in range(count):
        drawn = (weights[labels[:, -1] + 1].cumsum(1) < rng.random((n, 1))).sum(1)
        labels = np.c_[labels, drawn]
    return labels[:, 1:]


def graphs(rng, labels, chances):
    links = rng.random((len(labels), *labels.shape)) < chances[labels[:, None], labels]
    links &= np.tri(len(labels), k=-1, dtype=bool)[..., None]
    return (links | links.swapaxes(0, 1)) * 1.0


def test_forward_backward_against_enumeration():
    rng, mask = np.random.default_rng(0), np.array([[1, 0], [1, 1], [1, 1], [0, 1]], bool)
    mass, weights = rng.random((6, 3)), rng.dirichlet(np.ones(3), 4)
    paths = np.array(list(itertools.product(range(3), repeat=6)))
    before = np.c_[np.full((len(paths), 1), -1), paths][:, [0, 1, 0, 2, 3, 5]] + 1
    joint = (weights[before, paths] * mass[range(6), paths]).prod(1)
    memberships, tally, totals = Chain(1.0, grid=Grid.of(mask)).smoothed(mass, weights)
    assert totals.sum() == pytest.approx(np.log(joint.sum()))
    joint /= joint.sum()
    assert_allclose(memberships, np.einsum("p,pik->ik", joint, np.eye(3)[paths]))
    assert_allclose(tally, np.einsum("p,pij,pik->jk", joint, np.eye(4)[before], np.eye(3)[paths]))


def test_graphs_whose_nodes_enter_and_leave(tmp_path):
    rng = np.random.default_rng(0)
    labels = walks(rng, np.array([[0.5, 0.5], [0.9, 0.1], [0.1, 0.9]]), 70, 8)
    stack = graphs(rng, labels, 0.08 + 0.22 * np.eye(2))
    X = [nx.from_numpy_array(stack[..., t]) for t in range(8)]
    X[0].remove_nodes_from(range(60, 70))
    X[7].remove_nodes_from(range(5))
    model = lbmx.DynamicBlockModel(transitions="markov", graph=True, random_state=0).fit(X)

    table = model.row_table()
    absent = table[~table["present"]]
    assert set(zip(absent["name"], absent["time"], strict=True)) == {
        *((i, 0) for i in range(60, 70)),
        *((i, 7) for i in range(5)),
    }
    table = table[table["present"]]
    assert model.n_clusters_ == (2, 2)
    assert ari(labels[table["name"].astype(int), table["time"]], table["cluster"]) > 0.9
    assert_allclose(model.row_transitions_.diagonal(), 0.9, atol=0.04)
    assert np.diff(model.history_).min(initial=0) > -0.05

    model.save(tmp_path / "model.lbmx")
    assert_array_equal(lbmx.load(tmp_path / "model.lbmx").row_transitions_, model.row_transitions_)
    assert "Chances of moving" in lbmx.report(model, X).html
    stack[:5, :, 7] = stack[:, :5, 7] = 0
    assert_array_equal(matrices.data(model, X, 7).data.toarray(), stack[..., 7])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(do not agree|left empty)")
def test_gibbs_against_enumeration():
    X = graphs(np.random.default_rng(1), np.repeat([[0], [0], [1], [1]], 3, 1), np.eye(2))
    X[0, 2, 2] = X[2, 0, 2] = 1
    settings = {"transitions": "markov", "graph": True, "family": "bernoulli", "random_state": 0}
    model = lbmx.DynamicBlockModel(2, engine=Gibbs(n_draws=4000), **settings).fit(X)

    paths = np.reshape(list(itertools.product(range(2), repeat=12)), (-1, 4, 3))
    i, j = np.triu_indices(4, 1)
    blocks = np.eye(3)[paths[:, i] + paths[:, j]]
    ones, cells = np.einsum("pitb,it->pb", blocks, X[i, j]), blocks.sum((1, 2))
    before = np.eye(3)[np.concatenate([np.zeros_like(paths[..., :1]), paths[..., :2] + 1], 2)]
    steps = np.einsum("pitj,pitk->kpj", before, np.eye(2)[paths])
    values = special.betaln(1 + ones, 1 + cells - ones).sum(1) + special.betaln(*1 + steps).sum(1)
    expected = np.stack([oracle.together(paths[..., t], values) for t in range(3)], 2)
    assert_allclose(model.co_assignment(), expected, atol=0.04)


@pytest.mark.slow
def test_gibbs_passes_simulation_based_calibration():
    """The ranks of the first node's chance of staying, and of the highest chance of a link."""
    rng, ranks = np.random.default_rng(0), []
    engine = Gibbs(burn_in=40, n_draws=190, n_chains=1, keep_labels=True)
    model = lbmx.DynamicBlockModel(2, transitions="markov", graph=True, family="bernoulli")
    priors = (Chain(1.0, grid=Grid.of(np.ones((4, 5), bool))),)
    while len(ranks) < 100:
        weights, chances = rng.dirichlet([1, 1], 3), rng.random(3)[[[0, 1], [1, 2]]]
        labels = walks(rng, weights, 5, 4)
        if not (X := graphs(rng, labels, chances)).any():
            continue
        data = Timeline(model._given(X, None).terms, Proportions(1.0), priors, (None,))
        task = data.task(data.learn((CellSpec(lbmx.families.bernoulli()),)))
        driver = Driver(task.problem, rng, lambda: None)
        start = driver.start([Partition((np.arange(20) % 2,), (2,))], (2,))[0]
        draws = sample(driver, engine, start, None, False)[1]
        first, own = draws.labels[0][0, ::10, 0], labels[0, 0]
        staying = draws.weights[0][0, ::10][range(19), 1 + first, first] < weights[1 + own, own]
        highest = draws.params[0]["probability"][0, ::10].max((1, 2)) < chances.max()
        ranks.append([staying.sum(), highest.sum()])
    for each in np.transpose(ranks):
        assert stats.chisquare(np.bincount(each // 4, minlength=5)).pvalue > 0.002


@pytest.mark.parametrize(
    ("flaw", "settings"),
    [
        ("none", {"family": "poisson"}),
        ("lasting", {"family": "gaussian"}),
        ("fresh", {"family": "poisson"}),
        pytest.param("lasting", {"family": "categorical"}, marks=pytest.mark.slow),
        pytest.param("lasting", {"transitions": "independent"}, marks=pytest.mark.slow),
    ],
)
def test_cells_that_vary_beyond_their_blocks_make_no_clusters(flaw, settings, reloaded):
    """By ICL alone, a cell's own lasting level would give nearly every row a cluster."""
    rng, chain = np.random.default_rng(0), np.r_[np.full((1, 3), 1 / 3), 0.94 * np.eye(3) + 0.02]
    rows, columns = walks(rng, chain, 36, 8), walks(rng, chain, 18, 8)
    excess = rng.normal(0, 0.5 * (flaw != "none"), (36, 18, 1 if flaw == "lasting" else 8))
    logs = 2 + 1.5 * (rows[:, None] == columns) + excess
    X = rng.poisson(np.exp(logs))
    if settings.get("family") in ("gaussian", "categorical"):
        X = rng.normal(logs, 0.2)
        X = X if settings["family"] == "gaussian" else np.digitize(X, [2, 2.75, 3.5])
    model = lbmx.DynamicBlockModel(transitions="markov", random_state=0).set_params(**settings)
    model = reloaded(model.fit(X))
    assert model.criterion_ == ("icl" if flaw == "none" else "neighbours")
    assert ("nearest neighbours" in model.explanation_) == (flaw != "none")
    assert model.n_clusters_[0] == 3
    assert np.mean(list(map(ari, rows.T, model.row_labels_.T))) > 0.85
    if model.transitions == "markov":  # the blocks are symmetric, so only a chain can number them
        assert ari(rows.ravel(), model.row_labels_.ravel()) > 0.85
    if settings.get("family") == "gaussian":
        assert model.set_params(criterion="icl").fit(X).n_clusters_[0] > 4
