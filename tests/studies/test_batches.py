import warnings

import numpy as np
import pytest
from sklearn.base import clone

from experiments.studies.errors import METHODS
from lbmx import LatentBlockModel, studies
from lbmx.metrics import accuracy
from lbmx.mixture import GaussianMixture
from lbmx.studies import batches, fits

RANDOM = LatentBlockModel((2, 2), init="random")


def matrices(design, count=7, d=100):
    return [studies.draw(studies.DESIGNS[design], 30, d, i).data for i in range(count)]


def against_the_loop(method, data):
    found = studies.fit_replicates(method, data, range(len(data)))
    for seed, (X, fit) in enumerate(zip(data, found, strict=True)):
        model = clone(method).set_params(random_state=seed).fit(X)
        assert accuracy(model.labels_, fit.labels) == 1
        assert model.converged_ == fit.converged
    return found


def test_a_block_model_is_fitted_as_it_is_alone():
    assert len(against_the_loop(RANDOM, matrices("M3", 3))) == 3


@pytest.mark.parametrize("wide", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_batch_of_mixtures_ends_where_the_loop_does(wide, monkeypatch):
    monkeypatch.setattr(batches, "side_by_side", lambda: wide)
    method = GaussianMixture(2, covariance_type="full", n_init=3)
    assert all(fit.batched for fit in against_the_loop(method, matrices("M3", 4)))


@pytest.mark.slow
def test_each_odd_replicate_gets_its_own_result():
    data = matrices("M5", 10)
    data[0][3, 4] = data[5][0, 0] = np.inf
    data[2] = np.ones((30, 100))
    data[3] = data[3] * 1e6 + 1e9
    with pytest.warns(UserWarning, match="left empty|constant"):
        found = studies.fit_replicates(RANDOM, [*data[:9], np.ones((1, 100))], range(10))
    assert "row 3, column 4 is inf" in found[0].failure
    assert "only 1 rows" in found[9].failure
    assert not found[2].labels.any()
    for seed in 3, 6:
        model = clone(RANDOM).set_params(random_state=seed).fit(data[seed])
        assert accuracy(model.labels_, found[seed].labels) == 1


@pytest.mark.parametrize("method", [LatentBlockModel(2, engine="em"), GaussianMixture(0)])
def test_bad_settings_fail_each_fit_as_they_would_alone(method):
    with warnings.catch_warnings(action="error"):
        found = studies.fit_replicates(method, matrices("M1", 2), [0, 1])
    assert all(fit.failure.startswith("ValueError") for fit in found)


def test_a_batch_that_fails_says_so_and_loses_nothing(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(fits, "fit_batch", exhausted)
    with pytest.warns(RuntimeWarning, match="one by one: MemoryError"):
        found = studies.fit_replicates(GaussianMixture(2), matrices("M1", 2), [0, 1])
    assert [len(fit.labels) for fit in found] == [30, 30]


@pytest.mark.slow
def test_co_clustering_finds_few_informative_columns_among_many():
    methods = {"LBM": METHODS["LBM 2 x 2"], "spherical": METHODS["spherical"]}
    table = studies.run({"M5": studies.DESIGNS["M5"]}, methods, n=30, d=1000, replicates=15)
    errors = table.groupby("method").error.mean()
    assert errors["LBM"] <= min(0.08, errors["spherical"] - 0.1)
