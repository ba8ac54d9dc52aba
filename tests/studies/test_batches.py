import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import lbmx
from experiments.studies.errors import METHODS
from lbmx import LatentBlockModel, studies
from lbmx.metrics import accuracy
from lbmx.mixture import GaussianMixture
from lbmx.studies import fits, stacking

RANDOM = LatentBlockModel((2, 2), init="random")


def matrices(design, count=7, d=100):
    return [studies.draw(studies.DESIGNS[design], 30, d, i).data for i in range(count)]


def tied(model):
    """Whether starts with other clusters end so near the best that rounding chooses among them."""
    starts = model.starts_
    near = starts["objective"] > starts["objective"].max() - 0.01
    return starts["partition"][near].nunique() > 1


def against_the_loop(method, data, ties=False):
    found, alike = studies.fit_replicates(method, data, range(len(data))), 0
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for seed, (X, fit) in enumerate(zip(data, found, strict=True)):
            state = seed if method.random_state is None else method.random_state
            model = clone(method).set_params(random_state=state).fit(X)
            same = accuracy(model.labels_, fit.labels) == 1 and model.converged_ == fit.converged
            assert same or (ties and tied(model))
            alike += same
    assert alike > len(data) / 2
    return found


# In M3 the starts end in many places, so agreement takes the same starts and the same choice.
@pytest.mark.parametrize("settings", [{}, {"init": "kmeans"}, {"random_state": 4, "tol": 1e-3}])
def test_a_batch_of_block_models_ends_where_the_loop_does(settings):
    found = against_the_loop(clone(RANDOM).set_params(**settings), matrices("M3"), ties=True)
    assert sum(fit.batched for fit in found) >= 5


def test_side_by_side_as_on_an_accelerator_and_cut_short(monkeypatch):
    monkeypatch.setattr(stacking, "side_by_side", lambda: True)
    # This rounds otherwise than the loop, so it takes a design whose best starts do not tie.
    found = against_the_loop(clone(RANDOM).set_params(max_iter=35), matrices("M5"))
    assert {fit.converged for fit in found if fit.batched} == {True, False}


def test_a_batch_of_mixtures_ends_where_the_loop_does():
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
    assert [i for i, fit in enumerate(found) if not fit.batched] == [0, 2, 5, 9]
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
        found = studies.fit_replicates(RANDOM, matrices("M1", 2), [0, 1])
    assert [len(fit.labels) for fit in found] == [30, 30]


@pytest.mark.slow
def test_co_clustering_finds_few_informative_columns_among_many():
    methods = {"LBM": METHODS["LBM 2 x 2"], "spherical": METHODS["spherical"]}
    table = studies.run({"M5": studies.DESIGNS["M5"]}, methods, n=30, d=1000)
    errors = table.groupby("method").error.mean()
    assert table.batched.all()
    assert errors["LBM"] <= min(0.05, errors["spherical"] - 0.1)


@lbmx.family
def laplace():
    import numpyro
    import numpyro.distributions as dist

    return dist.Laplace(numpyro.sample("centre", dist.Normal(0, 5)), 1.0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "change", "batched"),
    [
        ({"engine": "mean-field", "dtype": "float64"}, np.asarray, True),
        ({"engine": "cem"}, lambda X: np.where(X > 2.5, np.nan, X), True),
        ({"family": "poisson"}, lambda X: np.rint(X**2), True),
        ({}, lambda X: sp.csr_array(1.0 * (X > 1)), False),
    ],
)
def test_other_engines_families_and_storage(settings, change, batched):
    data = [change(X) for X in matrices("M5", 3, d=20)]
    found = against_the_loop(clone(RANDOM).set_params(n_init=4, **settings), data)
    assert any(fit.batched for fit in found) == batched
