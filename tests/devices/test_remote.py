"""A device with a memory of its own keeps a large fit's work, and gives the host's answers.

The CPU stands in for it, and small tables for large ones.
"""

import jax
import numpy as np
import pytest
import scipy.sparse as sp

import lbmx
from lbmx.data import compiling, matrix, operators
from lbmx.data.matrix import Matrix
from lbmx.data.operators import sparse
from lbmx.inference.partitions import Partition
from lbmx.metrics import ari
from lbmx.selection.moves import Explorer
from lbmx.selection.starting.kmeans import kmeans
from tests import tiny
from tests.devices.test_lowering import faults

RNG = np.random.default_rng(0)
ROWS, COLUMNS = np.arange(150) % 5, np.arange(90) % 3
MEANS = RNG.normal(size=(5, 3))[np.ix_(ROWS, COLUMNS)]
GAPS = np.where(RNG.random(MEANS.shape) < 0.1, np.nan, 1)
CASES = {
    "reals far from 0": ("gaussian", RNG.normal(1e9 + MEANS) * GAPS),
    "sparse counts": ("poisson", sp.csr_array(RNG.poisson(np.exp(MEANS - 1.5)))),
    "levels": ("categorical", np.digitize(RNG.normal(MEANS), [-0.5, 0.5]) * GAPS),
    "weights": ("hurdle", np.exp(RNG.normal(MEANS)) * (RNG.logistic(MEANS) > 0)),
    "vectors": (lbmx.families.multivariate_gaussian(), RNG.normal(np.dstack([MEANS, -MEANS]))),
}


@pytest.fixture
def go_remote(monkeypatch):
    """A function that turns the stand-in on, and returns each program's last call since."""
    called, program = {}, compiling._program

    def spy(function, *key):
        def call(*arguments):
            called[function.__name__] = function, key[0], arguments
            return program(function, *key)(*arguments)

        return call

    def go():
        monkeypatch.setattr(compiling, "IN_THE_HOST", ())
        monkeypatch.setattr(operators, "SMALL", 0)
        monkeypatch.setattr(sparse, "SMALL_SPARSE", 0)
        monkeypatch.setattr(matrix, "_PIECE", 5000)
        monkeypatch.setattr(compiling, "_program", spy)
        return called

    return go


@pytest.mark.parametrize(
    "values",
    [
        CASES["reals far from 0"][1],
        np.float32(1e30) * RNG.integers(3, size=(200, 60)).astype(np.float32),
        np.r_[np.full((100, 60), np.nan), np.eye(60)],
        np.r_[np.ones((100, 60)), np.full((1, 60), 1 + 1e-12)],
        np.full((100, 60), np.nan),
    ],
)
def test_the_cells_are_checked_as_numpy_would(values, go_remote):
    host, called, seen = (
        Matrix(values).profile,
        go_remote(),
        values[~np.isnan(values)].astype(float),
    )
    totals = len(seen), np.count_nonzero(seen), values.size - len(seen)
    seen = seen if len(seen) else np.zeros(1)
    expected = *totals, seen.mean(), seen.var(), seen.min(), seen.max(), not (seen % 1).any()
    np.testing.assert_allclose([host, Matrix(values).profile], [expected] * 2, 1e-6, 1e-26)
    assert "_summary_on_device" in called


@pytest.mark.parametrize("case", CASES)
def test_the_statistics_are_the_hosts(case, go_remote):
    family, X = CASES[case]
    model, other = tiny.estimator("matrix", family=family), RNG.random((90, 2), np.float32)
    host = tiny.task(model, X).problem.parts[0].operator
    go_remote()
    device = tiny.task(model, X).problem.parts[0].operator
    assert all(isinstance(x, jax.Array) and x.itemsize <= 4 for x in jax.tree.leaves(device))
    found, expected = (operators.multiply(x, 0, other) for x in (device, host))
    np.testing.assert_allclose(found, expected, 1e-5, 1e-4)


@pytest.mark.parametrize(("size", "rows"), [(5, slice(None)), (2, np.arange(0, 3000, 7))])
def test_kmeans_makes_the_hosts_draws_whatever_its_padding(size, rows):
    points = RNG.normal(size=(3000, 4)).astype(np.float32)  # with no clusters, every draw shows
    host, device = (
        kmeans(x, size, np.random.default_rng(1), rows=rows)
        for x in (points, jax.device_put(points))
    )
    assert len(set(host)) == size
    assert np.mean(host == device) > 0.995


@pytest.mark.parametrize("case", ["reals far from 0", "sparse counts"])
def test_starts_and_moves_are_the_hosts_and_lower_for_accelerators(case, go_remote):
    (family, X), coarse = CASES[case], Partition((ROWS % 3, COLUMNS), (3, 3))

    def moves():
        task = tiny.task(tiny.estimator("matrix", family=family), X)
        explorer = Explorer(task, np.random.default_rng(0), lambda: False)
        splits = [explorer.split(coarse, 0, embedded) for embedded in (False, True)]
        return explorer.table(coarse).sums[0], splits, explorer.starts.mixed(0, (5, 3))

    (sums, splits, start), called = moves(), go_remote()
    found = moves()
    np.testing.assert_allclose(found[0], sums, 1e-4)
    assert splits[0].gains[:2].min() > 0 > splits[0].gains[2]
    for ours, theirs in zip(found[1], splits, strict=True):
        assert np.mean(ours.moved == theirs.moved) > 0.98
        np.testing.assert_allclose(ours.gains, theirs.gains, 0.02)
    assert ari(found[2].labels[0], start.labels[0]) > 0.95
    for name in "_sums_on_device", "_halve", "_labels_on_device", "_coordinates":
        function, static, arguments = called[name]
        moving = {i: x for i, x in enumerate(arguments) if i not in static}

        def traced(moving, function=function, arguments=arguments):
            return function(*(moving.get(i, x) for i, x in enumerate(arguments)))

        assert not faults(compiling.jit()(traced), moving)


@pytest.mark.slow
@pytest.mark.parametrize("graph", [False, True])
def test_a_whole_search_gives_the_hosts_answer(graph, go_remote):
    X = 1.0 * (RNG.random((150, 150)) < 0.1 + 0.4 * (ROWS[:, None] == ROWS))
    model, X = lbmx.StochasticBlockModel(), X * (1 - np.eye(150))
    if not graph:
        model, X = lbmx.LatentBlockModel(), CASES["sparse counts"][1]
    model.set_params(random_state=0)
    labels, icl, called = model.fit(X).labels_, model.criteria_["icl"], go_remote()
    assert ari(model.fit(X).labels_, labels) == 1
    assert model.criteria_["icl"] == pytest.approx(icl, abs=0.5)
    assert {"advance_batch", "_labels_on_device", "_sums_on_device"} <= set(called)
