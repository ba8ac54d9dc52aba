"""Tiles of cells add up to the whole table, and the quick densities are NumPyro's."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import stats

import lbmx
from lbmx.data.compiling import jit
from lbmx.families.densities import log_density
from lbmx.model.cells import sparse_chunks as stored
from lbmx.model.solvers import metropolis
from lbmx.model.solvers.blocks import Blocks
from tests import tiny


@lbmx.family
def overdispersed(exposure):
    rate = numpyro.sample("rate", dist.Gamma(1.0, 1.0))
    concentration = numpyro.sample("concentration", dist.Gamma(2.0, 0.5))
    return dist.NegativeBinomial2(rate * exposure, concentration)


@lbmx.family
def inflated(exposure):
    return dist.ZeroInflatedDistribution(overdispersed.declaration(exposure), gate=0.3)


@pytest.mark.parametrize("family", [overdispersed, inflated])
def test_the_negative_binomial_and_its_derivatives_over_many_scales(family):
    rng = np.random.default_rng(0)
    points = rng.uniform([-6, -5], [7, 12], (400, 2))
    mean, size = np.exp(points).T
    values = rng.negative_binomial(size, size / (size + mean)) + rng.integers(2, size=400)

    def expansions(density):
        def at(x, value):
            params = dict(zip(("rate", "concentration"), jnp.exp(x), strict=True))
            return density(params, value, {"exposure": 1.0})

        steps = at, jax.jacfwd(at), jax.hessian(at)
        return jit()(jax.vmap(lambda *x: [f(*x) for f in steps]))(points, values * 1.0)

    found = expansions(lambda *given: log_density(family, *given))
    with jax.enable_x64(True):
        expected = jax.device_get(expansions(family.log_density))
    for own, exact in zip(found, expected, strict=True):
        assert own.dtype == np.float32
        assert_allclose(own, exact, 2e-4, 2e-3)


def cells_of(X, **settings):
    model = lbmx.LatentBlockModel(1, family=overdispersed, **settings)
    return tiny.task(model, X).problem.parts[0]


@pytest.mark.parametrize(
    "unstored", [None, "zero", pytest.param("missing", marks=pytest.mark.slow)]
)
def test_tiles_skip_only_what_has_no_weight_and_keep_gradients(unstored, monkeypatch):
    for name, value in {"_LEAST_CELLS": 0, "_DENSEST": 9, "_SLAB": 300, "_TABLE": 700}.items():
        monkeypatch.setattr(stored, name, value)
    monkeypatch.setattr("lbmx.model.cells.chunks._WIDEST", 27)
    rng = np.random.default_rng(0)
    means = np.outer(rng.lognormal(0, 1, 53), rng.lognormal(0, 1, 37))
    X = np.where(rng.random((53, 37)) < 0.1, np.nan, rng.poisson(means))
    cells = cells_of(sp.csr_array(X), unstored=unstored) if unstored else cells_of(X)
    X = np.where(X == 0, np.nan, X) if unstored == "missing" else X
    params = dict(zip(("rate", "concentration"), rng.gamma(3, 0.4, (2, 2, 3, 3)), strict=True))
    # Two starts side by side: one mostly sure, with an empty cluster, and one unsure.
    rows, columns = (
        np.stack([rng.dirichlet([0.01, 0.01], n) @ np.eye(2, 3), rng.dirichlet([1, 1, 1], n)])
        for n in X.shape
    )

    def sums(params, rows, columns):
        def total(params):
            return cells.log_likelihood((rows, columns), cells.distribution(params)).sum()

        scores = (
            cells.scores(0, columns, cells.distribution(params)),
            cells.scores(1, rows, cells.distribution(params)),
        )
        return *scores, total(params), jax.grad(total)(params)["rate"]

    found = jit()(jax.vmap(sums))(params, rows, columns)
    mean = np.outer(*cells.sizes)[..., None, None, None] * params["rate"]
    size, x = params["concentration"], X[..., None, None, None]
    table = np.nan_to_num(stats.nbinom.logpmf(x, size, size / (size + mean)))
    slope = np.nan_to_num(size * (x - mean) / (size + mean) / params["rate"])
    assert_allclose(found[0], np.einsum("ijskl,sjl->sik", table, columns), 1e-5)
    assert_allclose(found[1], np.einsum("ijskl,sik->sjl", table, rows), 1e-5)
    assert_allclose(found[2], np.einsum("ijskl,sik,sjl->s", table, rows, columns), 1e-5)
    assert_allclose(found[3], np.einsum("ijskl,sik,sjl->skl", slope, rows, columns), 1e-4, 1e-3)


def test_a_chain_leaves_a_start_far_out_in_the_prior_s_tail():
    """Counts that are nearly Poisson put the likelihood's maximum there."""
    X = np.random.default_rng(0).poisson(20, (12, 9))
    blocks = Blocks(
        cells_of(X), tuple(jnp.ones((n, 1)) for n in X.shape), jnp.ones((1, 1)), 1.0, False
    )

    def step(params, key):
        return (params := metropolis.draw(key, blocks, params)), params["concentration"][0, 0]

    start = {"rate": jnp.ones((1, 1)), "concentration": jnp.full((1, 1), 2e3)}
    keys = jax.random.split(jax.random.key(0), 630)
    draws = np.asarray(jit()(lambda: jax.lax.scan(step, start, keys)[1])())[30:]
    size, rate = np.meshgrid(np.linspace(5, 80, 150), np.linspace(0.85, 1.15, 40))
    mean = np.outer(*blocks.cells.sizes).reshape(-1, 1, 1) * rate
    logs = stats.nbinom.logpmf(X.reshape(-1, 1, 1), size, size / (size + mean)).sum(0)
    logs += stats.gamma.logpdf(size, 2, scale=2) - rate
    weights = np.exp(logs - logs.max())
    centre = np.average(size, weights=weights)
    assert draws.mean() == pytest.approx(centre, rel=0.04)
    assert draws.var() == pytest.approx(np.average((size - centre) ** 2, weights=weights), rel=0.3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*do not agree")
def test_chains_that_disagree_are_lengthened_unless_the_schedule_is_given(monkeypatch):
    monkeypatch.setattr("lbmx.inference.sampling._GOOD_R_HAT", 0)
    X, start = np.random.default_rng(0).poisson(20, (12, 9)), (np.zeros(12), np.zeros(9))
    model = lbmx.LatentBlockModel(1, family=overdispersed, engine="gibbs", init=start).fit(X)
    assert (model.n_iter_, model.draws_["rate"].shape) == (650, (4, 150, 1, 1))
    assert model.set_params(max_iter=200).fit(X).n_iter_ == 200
