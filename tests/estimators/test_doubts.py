"""Numbers that cannot be trusted are pointed out, and what cannot fit in memory is refused."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.sparse as sp

import lbmx
from lbmx.data import memory
from lbmx.data.intake import as_matrix
from lbmx.families import cellwise
from lbmx.selection.pairs import merge_candidates
from tests import tiny


@lbmx.family(scope={"centre": "shared"})
def bounded():
    centre = numpyro.sample("centre", dist.Gamma(2.0, 1.0))
    return dist.Uniform(0.0, numpyro.sample("top", dist.Gamma(2.0, 1 / centre)))


def test_huge_counts_are_fitted_in_float64():
    halves = np.arange(20) % 2
    X = np.random.default_rng(0).poisson(1e9 * (1 + 2e-4 * (halves[:, None] == halves)))
    model = tiny.estimator("matrix").fit(X)
    assert model.labels_.tolist() == halves.tolist()
    assert model.icl_ == pytest.approx(tiny.estimator("matrix", dtype="float64").fit(X).icl_)


def test_sites_that_no_cell_reads():
    assert cellwise.unread_sites(bounded, False) == ["centre"]
    assert cellwise.unread_sites(lbmx.families.gaussian(), False) == []


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_cells_outside_their_blocks_support(store):
    matrix = as_matrix(store([[0.5, 3.0, np.nan], [4.0, 1.5, 2.5]]))
    params = {"centre": np.ones((2, 2)), "top": np.array([[1.0, 3.5], [5.0, 1.0]])}
    labels, sizes = (np.array([0, 1]), np.array([0, 1, 1])), (np.ones(2), np.ones(3))
    assert cellwise.outside_their_blocks(matrix, bounded, params, labels, sizes, {}) == (2, (1, 1))


@pytest.mark.slow
def test_a_fit_keeps_every_cell_inside_its_block_s_support():
    X = np.random.default_rng(0).random((30, 20)) * np.tile([[50, 1], [1, 50]], (15, 10))
    with pytest.warns(UserWarning, match="No cell reads 'centre'"):
        model = tiny.estimator("matrix", family=bounded).fit(X)
    assert (model.params_["top"][model.row_labels_][:, model.column_labels_] >= X).all()


@lbmx.family
def with_an_idle_mean():
    numpyro.sample("mean", dist.Normal(0.0, 1.0))
    return dist.Poisson(numpyro.sample("rate", dist.Gamma(1.0, 1.0)))


@pytest.mark.slow
@pytest.mark.parametrize("linked", [False, True])
def test_a_site_that_no_cell_reads_is_nan_in_its_own_family_alone(linked):
    X = np.random.default_rng(0).poisson(3, (12, 8))
    if linked:
        family = {("a", "b"): with_an_idle_mean, ("a", "c"): "gaussian"}
        model = lbmx.MultipartiteBlockModel(1, family=family)
        X = dict(zip(family, np.hsplit(X, 2), strict=True))
    else:
        family = {"b": (range(4), with_an_idle_mean), "c": (range(4, 8), "gaussian")}
        model = lbmx.LatentBlockModel(1, family=family)
    with pytest.warns(UserWarning, match="No cell reads 'mean'"):
        idle, gaussian = model.fit(X).params_.values()
    assert np.isnan(idle["mean"]).all()
    assert np.isfinite(gaussian["mean"]).all()


@pytest.mark.slow
def test_a_site_that_no_cell_reads_is_nan_over_time_too():
    X = np.random.default_rng(0).poisson(3, (8, 6, 2))
    with pytest.warns(UserWarning, match="No cell reads 'mean'"):
        model = lbmx.DynamicBlockModel(1, family=with_an_idle_mean).fit(X)
    assert np.isnan(model.params_["mean"]).all()
    assert model.params_["rate"] == pytest.approx(X.mean(), rel=0.05)


def test_what_cannot_fit_is_refused_with_the_amount(monkeypatch):
    assert memory.available() > 0
    monkeypatch.setattr(memory, "available", lambda: 16e9)
    star = sp.csr_array((np.ones(50_000), (np.zeros(50_000), 1 + np.arange(50_000))), (50_001,) * 2)
    with pytest.raises(MemoryError, match=r"20,000 clusters.* \d\d\.\d GB.*16\.0 GB is free"):
        lbmx.StochasticBlockModel(20_000).fit(star + star.T)
    with pytest.raises(MemoryError, match=r"dense copy.*20\.0 GB"):
        lbmx.LatentBlockModel(2, family="mixed").fit(star)
    with pytest.raises(MemoryError, match="GB is free"):
        lbmx.mixture.GaussianMixture(40_000).fit(np.zeros((50_000, 2)))
    with pytest.raises(MemoryError, match="GB is free"):
        lbmx.TopicBlockModel(2000).fit([(i, i, "word") for i in range(2000)])
    with pytest.raises(MemoryError, match="GB is free"):
        lbmx.DynamicBlockModel(20_000).fit([star, star])


def test_among_many_clusters_only_neighbours_are_tried():
    rng = np.random.default_rng(0)
    twins = np.tile(rng.gamma(2, 5, (150, 300)), (2, 1))
    a, b = merge_candidates([np.stack([np.ones((300, 300)), rng.poisson(twins)])])
    assert len(a) <= 1200
    assert {(k, k + 150) for k in range(150)} <= set(zip(a, b, strict=True))
