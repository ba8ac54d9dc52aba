"""Inputs on which other tools crash or answer wrongly. Most share a few shapes, to compile less."""

import pickle
import subprocess
import sys
import tracemalloc

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

import lbmx
from lbmx import LatentBlockModel, StochasticBlockModel

B = np.kron(np.eye(2), np.ones((3, 3)))
HALVES = [0, 0, 0, 1, 1, 1]
quiet = pytest.mark.filterwarnings("ignore:.*(left empty|constant, or nearly)")


def lbm(n_clusters=2, **settings):
    return LatentBlockModel(n_clusters, random_state=0, **settings)


def sbm(n_clusters=2, **settings):
    return StochasticBlockModel(n_clusters, random_state=0, **settings)


def finite(model):
    numbers = [model.elbo_, *model.criteria_.values(), *model.params_.values(), model.history_]
    return (
        all(np.isfinite(x).all() for x in numbers)
        and np.isfinite(model.row_table()["probability"]).all()
    )


def changed(value, base=B):
    X = base.copy()
    X[4, 1] = X[5, 0] = value
    return X


@quiet
@pytest.mark.parametrize(
    "X", [B, 5 * B, B + 0.5, np.full((6, 6), 2.5), np.zeros((6, 6)), np.array([[1, 0], [0, 0]])]
)
def test_degenerate_matrices_are_finite(X):
    model = lbm().fit(X)
    assert finite(model)
    if len(np.unique(X)) == 2 and len(X) == 6:
        assert model.row_labels_.tolist() == model.column_labels_.tolist() == HALVES


def test_an_empty_row_keeps_its_place_and_takes_the_proportions():
    X = 5 * B
    X[1] = X[:, 4] = 0
    model = lbm(degree_corrected=True).fit(X)
    assert finite(model)
    np.testing.assert_allclose(model.row_proba_[1], model.row_weights_, atol=0.15)
    assert model.labels_[0] == model.labels_[2] != model.labels_[3] == model.labels_[5]
    assert np.isfinite(model.score_cells([1], [0], [1])).all()
    assert model.predict_cells([1], [0])[0] > 0


@quiet
@pytest.mark.parametrize(
    "graph",
    [
        nx.complete_graph(6),
        nx.empty_graph(6),
        nx.star_graph(5),
        nx.disjoint_union(nx.complete_graph(4), nx.empty_graph(2)),
    ],
)
@pytest.mark.parametrize("n_clusters", [2, "auto"])
def test_degenerate_graphs_are_finite(graph, n_clusters):
    model = sbm(n_clusters).fit(graph)
    assert finite(model)
    assert sorted(set(model.labels_)) == list(range(model.n_clusters_))


def test_a_floored_variance_is_reported():
    with pytest.warns(UserWarning, match="shared_variance=True"):
        lbm(family="gaussian").fit(B + 0.5)
    assert ("variance", "shared") in lbm().fit(B + 0.5).family_.scope


def test_units_change_nothing():
    means = {"mean": [[0, 2], [2, 0], [4, 4]], "variance": 1.0}
    X = lbmx.simulate((40, 30), (3, 2), "gaussian", means, random_state=0).data
    plain, shifted, scaled = (lbm("auto").fit(x) for x in (X, X + 1e6, X * 1e-6))
    for other in shifted, scaled:
        assert other.n_clusters_ == plain.n_clusters_ == (3, 2)
        np.testing.assert_array_equal(other.labels_, plain.labels_)
    np.testing.assert_allclose(shifted.params_["mean"] - 1e6, plain.params_["mean"], atol=1e-3)
    assert scaled.elbo_ == pytest.approx(plain.elbo_ + X.size * np.log(1e6), abs=0.01)


@pytest.mark.parametrize(
    ("engine", "n_clusters"),
    [("vem", (1, 2)), ("vem", (2, 1)), ("gibbs", 1)]
    + [pytest.param(e, 1, marks=pytest.mark.slow) for e in lbmx.engines.BY_NAME if e != "gibbs"],
)
def test_single_clusters(engine, n_clusters):
    X = (
        np.tri(6, 6, 1) * (np.arange(6) < 3)
        if n_clusters == (1, 2)
        else np.repeat([[1.0], [0.0]], 3, 0) * np.ones(6)
    )
    model = lbm(n_clusters, engine=engine).fit(X)
    assert finite(model)
    assert model.n_clusters_ == tuple(np.resize(n_clusters, 2))


def test_clusters_left_empty_are_named_and_dropped():
    with pytest.warns(UserWarning, match=r"clusters \[2, 3, 4\] were left empty") as caught:
        model = lbm(5).fit(B)
    assert len(caught) == 2
    assert model.n_clusters_ == model.params_["probability"].shape == (2, 2)
    assert model.row_proba_.shape == (6, 2)
    assert model.labels_.tolist() == HALVES


@pytest.mark.slow
def test_a_range_is_respected():
    X = lbmx.simulate((40, 30), (12, 6), "gaussian", random_state=0).data
    model = lbm((range(10, 21), range(2, 8))).fit(X)
    assert model.search_["row_clusters"].between(10, 20).all()
    assert model.search_["column_clusters"].between(2, 7).all()
    assert len(set(model.labels_)) == model.n_clusters_[0] >= 10


def test_missing_cells_are_left_out():
    X = changed(np.nan)
    X[0] = np.nan
    model = lbm().fit(X)
    np.testing.assert_allclose(model.row_proba_[0], model.row_weights_, atol=0.15)
    np.testing.assert_allclose(
        np.sort(model.params_["probability"].ravel()), [0, 0, 1, 1], atol=1e-4
    )
    for same in (
        pd.DataFrame(X).astype("Int64"),
        pd.DataFrame(X).astype("boolean"),
        np.ma.masked_invalid(X),
        sp.csr_array(X),
    ):
        assert lbm().fit(same).elbo_ == pytest.approx(model.elbo_, abs=1e-3)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("value", "family", "message"),
    [
        (np.inf, "auto", "row 4, column 1 is inf, and no family"),
        (2, "bernoulli", "row 4, column 1 is 2, .*family='poisson'"),
        (-1, "poisson", "row 4, column 1 is -1, .*family='gaussian'"),
        (7, lbmx.families.categorical(2), r"row 4, column 1 is 7.0, .*levels \[0, 1\]"),
    ],
)
def test_a_wrong_cell_is_named(store, value, family, message):
    with pytest.raises(ValueError, match=message):
        lbm(family=family).fit(store(changed(value)))


def test_fractions_as_poisson_warn_once():
    with pytest.warns(UserWarning, match="ICL is approximate") as caught:
        model = lbm(family="poisson").fit(2.7 * B)
    assert len(caught) == 1
    assert model.labels_.tolist() == HALVES


def contents(X):
    # SciPy notes on the object whether it is canonical, which is no change to the matrix.
    return pickle.dumps((X.data, X.indices) if isinstance(X, sp.csr_matrix) else X)


def untidy(X):
    """CSR with every entry stored twice, in falling column order, zeros included."""
    halves = np.hstack([X // 2, X - X // 2])[:, ::-1].astype(np.uint8)
    return sp.csr_matrix(
        (halves.ravel(), np.tile(np.arange(6)[::-1], 12), np.arange(0, 73, 12)), (6, 6)
    )


@pytest.mark.parametrize(
    ("clean", "convert"),
    [
        (200 * B, lambda X: X.astype(np.uint8)),
        (B, lambda X: X.astype(bool)),
        (3e9 * B, lambda X: X.astype(np.int64)),
        (400 * B, untidy),
        (400 * B, lambda X: untidy(X).tocoo()),
        (5 * B, jax.numpy.asarray),
        (5 * B, np.asfortranarray),
        (5 * B, np.ndarray.tolist),
        (5 * B, sp.lil_matrix),
    ],
)
def test_storage_changes_nothing_and_is_not_changed(clean, convert):
    given = convert(clean)
    before = contents(given)
    model, reference = lbm().fit(given), lbm().fit(clean)
    assert contents(given) == before
    assert model.labels_.tolist() == HALVES
    assert model.elbo_ == pytest.approx(reference.elbo_, rel=1e-4)


def test_a_stored_zero_is_observed():
    seen = np.nonzero(np.add(*np.indices((6, 6))) % 2 == 0)
    dense = np.full((6, 6), np.nan)
    dense[seen] = B[seen]
    start = {"init": (HALVES, HALVES)}
    model = lbm(unstored="missing", **start).fit(sp.coo_array((B[seen], seen)))
    assert model.elbo_ == pytest.approx(lbm(**start).fit(dense).elbo_, abs=1e-4)
    np.testing.assert_allclose(model.params_["probability"], np.eye(2), atol=1e-4)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_an_asymmetric_pair_is_named(store):
    X = B - np.eye(6)
    X[1, 4] = 1
    with pytest.raises(ValueError, match=r"row 1, column 4 differs from \(4, 1\)"):
        sbm(directed=False).fit(store(X))


def test_loops_and_repeats_are_counted():
    clean = nx.caveman_graph(2, 3)
    graph = nx.MultiGraph(clean)
    graph.add_edges_from([(0, 0), (1, 2), (1, 2), (4, 4), (5, 5)])
    with pytest.warns(UserWarning, match="loop|repeated") as caught:
        model = sbm().fit(graph)
    assert [str(w.message)[:6] for w in caught] == ["2 repe", "3 loop"]
    assert model.elbo_ == sbm().fit(clean).elbo_


def test_names_come_back_and_are_enforced():
    frame = pd.DataFrame(B, list("aabcde"), list("uvwxyy"))
    model = lbm().fit(frame)
    assert model.row_table()["name"].tolist() == list("aabcde")
    assert model.column_table()["name"].tolist() == list("uvwxyy")
    assert model.predict(frame).tolist() == HALVES
    with pytest.raises(ValueError, match="column 0 was 'u' and is now 'y'"):
        model.predict(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="Names repeat"):
        model.predict_cells(["a"], ["u"])
    assert model.predict_cells(["b", "c"], "u") == pytest.approx([1, 0], abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 7}, "7 clusters were asked for, but there are only 6 rows"),
        ({"n_clusters": (2, range(9, 12))}, "9 clusters .* 6 columns"),
        ({"n_clusters": 0}, "1 or more"),
        ({"n_clusters": 2.5}, "whole number"),
        ({"n_clusters": (2, 2, 2)}, "a pair"),
        ({"family": "normal"}, "`family` must be one of"),
        ({"engine": "em"}, "`engine` must be one of"),
        ({"criterion": "aic"}, "`criterion` must be one of"),
        ({"init": ([0, 1], HALVES)}, "each of the 6 rows"),
        ({"init": ([0, 1, 2, 0, 1, 2], HALVES)}, "need 3 clusters, not 2"),
        ({"family": "gaussian", "degree_corrected": True}, "needs the Poisson family"),
        ({"family": "ordinal", "criterion": "icl_exact"}, "Exact ICL needs"),
        ({"n_clusters": "auto", "search": "grid"}, "needs a range"),
        ({"unstored": "nan"}, "`unstored` must be"),
        ({"concentration": 0}, "positive"),
        ({"max_iter": 0}, "at least 1"),
        ({"dtype": "float16"}, "`dtype` must be"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        lbm(**settings).fit(B)


def test_too_few_iterations_warn():
    X = lbmx.simulate((6, 6), 2, "bernoulli", {"probability": 0.5}, random_state=0).data
    with pytest.warns(ConvergenceWarning, match="still improving after 1 iter"):
        model = lbm(max_iter=1, init=(HALVES, HALVES)).fit(X)
    assert not model.converged_


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_memory_follows_the_entries():
    X = sp.random_array((30_000, 30_000), density=3e-5, rng=0, format="csr").sign()
    tracemalloc.start()
    model = lbm(max_iter=20).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert finite(model)
    assert peak < 400e6


@pytest.mark.slow
def test_one_seed_gives_one_result_in_two_processes():
    code = (
        "import lbmx; X = lbmx.simulate((30, 20), 3, 'bernoulli', random_state=0).data\n"
        "model = lbmx.LatentBlockModel(3, engine='sem-gibbs', random_state=1).fit(X)\n"
        "print(repr(model.elbo_), model.row_proba_.tolist())"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-Wignore", "-c", code]) for _ in range(2)
    )
    assert first == second
