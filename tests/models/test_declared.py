"""Families that users declare: scopes, discrete and vector sites, and declarations that fail."""

import os

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.sparse as sp
from scipy import stats

import lbmx
from lbmx.engines import BY_NAME
from lbmx.estimators.reading import read_table
from lbmx.model.cells.products import IndicatorCells
from tests import tiny
from tests.recovery import assert_recovered

slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore:.*do not agree")


@lbmx.family
def counts():
    return dist.Poisson(numpyro.sample("rate", dist.Gamma(1.0, 1.0)))


def test_a_declared_poisson_is_the_built_in_on_the_sparse_product_path():
    rates = {"rate": [[0.5, 0.05], [0.05, 0.3]]}
    X = lbmx.simulate((200, 150), 2, "poisson", rates, sparse=True, random_state=0).data
    declared, built_in = (tiny.estimator("matrix", family=f).fit(X) for f in (counts, "poisson"))
    np.testing.assert_array_equal(declared.row_labels_, built_in.row_labels_)
    np.testing.assert_allclose(declared.params_["rate"], built_in.params_["rate"], 1e-3)
    assert declared.criteria_["icl_bic"] == pytest.approx(built_in.criteria_["icl_bic"], abs=0.05)
    cells = tiny.task(declared, X).problem.parts[0]
    assert isinstance(cells, IndicatorCells)
    assert cells.operator.entries < 2 * X.nnz


@lbmx.family(scope={"level": "row_cluster", "slopes": "column_cluster", "scale": "shared"})
def everything(x):
    on = numpyro.sample("on", dist.Bernoulli(0.5))
    level = numpyro.sample("level", dist.Normal(0.0, 5.0))
    slopes = numpyro.sample("slopes", dist.Normal(0.0, 5.0).expand([2]))
    scale = numpyro.sample("scale", dist.HalfNormal(2.0))
    return dist.Normal(level + on * (slopes * x).sum(), scale)


@slow
@pytest.mark.parametrize(
    "engine",
    [x for x in BY_NAME if x != "collapsed-gibbs"]
    if os.environ.get("LBMX_WHOLE_CROSS")
    else ["vem", "gibbs", "mean-field"],
)
def test_every_kind_of_site_at_once(engine):
    truth = {
        "on": [[1, 1], [0, 1]],
        "level": [0, 1.5],
        "slopes": [[1, -1], [-1, 0.5]],
        "scale": 0.7,
    }
    given = {"x": np.random.default_rng(0).normal(size=(50, 40, 2))}
    drawn = lbmx.simulate(
        (50, 40), 2, everything, truth, covariates=given, missing=0.05, random_state=0
    )
    model = tiny.estimator("matrix", family=everything, engine=engine, init="mixed", n_init=2)
    model.fit(drawn.data, covariates=given)
    assert_recovered(drawn, model)
    assert {k: x.shape for k, x in model.params_.items()} == {
        k: np.shape(x) for k, x in truth.items()
    }
    penalty = (np.log(50) + np.log(40) + 11 * np.log(np.isfinite(drawn.data).sum())) / 2
    assert model.elbo_ - model.criteria_["bic"] == pytest.approx(penalty)
    np.testing.assert_array_equal(model.predict(drawn.data, covariates=given), model.labels_)


@pytest.mark.slow
def test_a_sum_over_a_vector_covariate_is_scipys():
    """XLA's fused sums get this wrong: see lbmx/xla.py."""

    @lbmx.family
    def regression(x):
        slopes = numpyro.sample("slopes", dist.Normal(0.0, 5.0).expand([2]))
        return dist.Normal((slopes * x).sum(), 1.0)

    given = {"x": np.random.default_rng(1).normal(size=(50, 40, 2))}
    truth = {"slopes": [[[1, -1], [0, 1]], [[-1, 0.5], [1, 1]]]}
    drawn = lbmx.simulate((50, 40), 2, regression, truth, covariates=given, random_state=0)
    model = tiny.estimator(
        "matrix", family=regression, init=(drawn.row_labels, drawn.column_labels)
    )
    z, w = tiny.labels(model.fit(drawn.data, covariates=given))
    means = (model.params_["slopes"][z][:, w] * given["x"]).sum(2)
    labels = np.log(model.row_weights_[z]).sum() + np.log(model.column_weights_[w]).sum()
    assert model.elbo_ == pytest.approx(
        stats.norm.logpdf(drawn.data, means).sum() + labels, abs=0.1
    )
    assert_recovered(drawn, model, atol=0.15)


@lbmx.family(scope={"inside": "shared", "outside": "shared"})
def diagonal_blocks(diagonal):
    inside, outside = (numpyro.sample(name, dist.Gamma(1.0, 1.0)) for name in ("inside", "outside"))
    return dist.Poisson(jnp.where(diagonal, inside, outside))


@slow
@pytest.mark.parametrize(
    "truth", [{"inside": 2.0, "outside": 0.3}, {"inside": 0.3, "outside": 2.0}]
)
def test_a_diagonal_model_pairs_its_clusters(truth):
    drawn = lbmx.simulate((90, 80), 3, diagonal_blocks, truth, random_state=0)
    model = tiny.estimator("matrix", 3, family=diagonal_blocks).fit(drawn.data)
    assert_recovered(drawn, model)
    paired = model.row_labels_[:, None] == model.column_labels_
    np.testing.assert_array_equal(paired, drawn.row_labels[:, None] == drawn.column_labels)


@lbmx.family
def laplace():
    return dist.Laplace(numpyro.sample("location", dist.Normal(0.0, 5.0)), 1.0)


@pytest.mark.parametrize("engine", ["vem", pytest.param("gibbs", marks=slow)])
def test_a_density_with_no_curvature(engine):
    """Laplace's estimate is a median, with a variance of 1 over the number of cells."""
    truth = {"location": [[101, 100], [100, 102]]}
    drawn = lbmx.simulate((43, 29), 2, laplace, truth, random_state=0)
    model = tiny.estimator("matrix", family=laplace, engine=engine).fit(drawn.data)
    assert_recovered(drawn, model, 0, 0.2)
    z, w = tiny.labels(model)
    cells = drawn.data[z == 0][:, w == 0]
    assert model.params_["location"][0, 0] == pytest.approx(np.median(cells), abs=0.03)
    if engine == "gibbs":
        spread = model.draws_["location"][..., 0, 0].std()
        assert spread == pytest.approx(cells.size**-0.5, rel=0.3)


@pytest.mark.parametrize("unstored", ["zero", pytest.param("missing", marks=slow)])
def test_chunks_give_the_elbo_of_scipy_whatever_their_size(unstored, monkeypatch):
    monkeypatch.setattr("lbmx.model.cells.chunks._WIDEST", 13)  # windows of 11 rows, of 43
    rng = np.random.default_rng(0)
    dense = rng.laplace(1.5 * np.equal(*np.indices((43, 29)) % 2)) * (rng.random((43, 29)) < 0.7)
    start = tiny.halves(dense, "matrix")
    model = tiny.estimator(
        "matrix", family=laplace, unstored=unstored, init=start, max_iter=2, tol=1e9
    ).fit(sp.csr_array(dense))
    assert model.n_clusters_ == (2, 2)
    table = stats.laplace.logpdf(dense[..., None, None], model.params_["location"])
    table *= ((dense != 0) | (unstored == "zero"))[..., None, None]
    memberships = model._fitted.solution.memberships  # the reported ones may be softened
    elbo = np.einsum("ijkl,ik,jl", table, *memberships)
    for shares, weights in zip(memberships, tiny.weights(model), strict=True):
        elbo -= stats.entropy(shares, weights[None], axis=1).sum()
    assert model.elbo_ == pytest.approx(elbo, abs=0.01)


def unbounded():
    return dist.Normal(numpyro.sample("steps", dist.Poisson(2.0)), 1.0)


def too_wide():
    return dist.Normal(numpyro.sample("means", dist.Normal().expand([3])), 1.0)


def no_law():
    return numpyro.sample("mean", dist.Normal())


def no_site():
    return dist.Normal()


def observed():
    return dist.Normal(numpyro.sample("mean", dist.Normal(), obs=0.0), 1.0)


def share():
    return dist.Beta(numpyro.sample("a", dist.HalfNormal()), 1.0)


@pytest.mark.parametrize(
    ("family", "message"),
    [
        (lbmx.family(unbounded), "'steps' is discrete with no finite range.*dist.Categorical"),
        (lbmx.family(too_wide), r"distribution of shape \(3,\), but each cell has shape \(\)"),
        (lbmx.family(no_law), "must return the NumPyro distribution"),
        (lbmx.family(no_site), "has no parameter"),
        (lbmx.family(observed), "'mean' must be a plain"),
        (lbmx.family(share), "row 0, column 1 is 2, outside the support"),
        (lbmx.family(share, scope={"b": "shared"}), r"`scope` names \['b'\]"),
        (share, "Put @lbmx.family above"),
        (everything, "takes the covariate 'x'"),
    ],
)
def test_a_declaration_that_cannot_work_says_what_to_change(family, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lbmx.LatentBlockModel(2, family=family).fit([[0.5, 2], [0.1, 0.3]])


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ({"x": np.ones(2)}, r"must be \(2, 1\) for rows"),
        ({"x": np.full((2, 2, 2), np.nan)}, "not finite at row 0, column 0"),
        ({"x": np.ones((2, 1, 2)), "y": np.ones((2, 1))}, "'y' would be ignored"),
    ],
)
def test_a_wrong_covariate_is_named(covariates, message):
    with pytest.raises(ValueError, match=message):
        lbmx.LatentBlockModel(2, family=everything).fit(np.eye(2), covariates=covariates)


def test_a_declared_family_keeps_held_sizes_under_the_name_of_a_built_in_one():
    @lbmx.family
    def negative_binomial(exposure):
        return dist.NegativeBinomial2(numpyro.sample("rate", dist.Gamma(1.0, 1.0)) * exposure, 5.0)

    X = np.random.default_rng(0).poisson(5, (8, 6))
    assert not lbmx.LatentBlockModel(1, family=negative_binomial).fit(X).spreads_


def test_a_declared_family_gets_no_parts_of_the_built_in_one_whose_name_it_has():
    @lbmx.family
    def poisson(exposure):
        return dist.Poisson(numpyro.sample("rate", dist.Gamma(1.0, 1.0)) * exposure)

    X = np.random.default_rng(0).poisson(5, (6, 8))
    (term,) = read_table(lbmx.LatentBlockModel(family=poisson), X, False).terms
    assert (term.asked.n_factors, term.asked.irrelevant) == (0, False)
    with pytest.raises(ValueError, match="has no effect 'column_scale'"):
        lbmx.LatentBlockModel(1, family=poisson, effects="column_scale").fit(X)
