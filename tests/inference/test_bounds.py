"""Bounds and criteria against the exact oracle."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import integrate, special, stats

import lbmx
from tests import oracle, tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*(still improving|constant, or nearly|left empty)")

CASES = [
    ("bernoulli", "matrix"),
    ("poisson", "matrix"),
    ("gaussian", "matrix"),
    ("bernoulli", "undirected"),
    ("poisson", "directed"),
    pytest.param("gaussian", "undirected", marks=pytest.mark.slow),
]


def fit(family, structure, seed=0, **settings):
    X = tiny.cells(family, structure, seed)
    settings = {"family": family, "init": tiny.halves(X, structure)} | settings
    return X, tiny.estimator(structure, **settings).fit(X)


def exact(X, structure, family, model):
    return oracle.log_likelihood(
        X, structure, oracle.DENSITIES[family], model.params_, tiny.weights(model)
    )


@pytest.mark.parametrize(("family", "structure"), CASES)
def test_the_elbo_rises_and_stays_under_the_likelihood(family, structure):
    for seed in range(6):
        X, model = fit(family, structure, seed, tol=0, max_iter=15)
        truth = exact(X, structure, family, model)
        assert truth - 2 < model.elbo_ <= truth + 1e-4
        assert np.diff(model.history_).min() > -1e-3
        assert model.history_[-1] == pytest.approx(model.elbo_, abs=2e-3)


@pytest.mark.parametrize(("family", "structure"), [CASES[1], CASES[2], CASES[3]])
def test_one_block_gives_the_likelihood_itself(family, structure):
    X, model = fit(family, structure, n_clusters=1, init="auto")
    assert model.elbo_ == pytest.approx(exact(X, structure, family, model), abs=1e-4)


def by_quadrature(family, X, structure):
    """A block's evidence under the default prior, integrated numerically."""
    seen = X[oracle.counted(X, structure)]

    def evidence(cells):
        if family == "bernoulli":
            return np.log(integrate.quad(lambda p: stats.bernoulli.pmf(cells, p).prod(), 0, 1)[0])
        if family == "poisson":
            rates = np.linspace(0, 40, 8001)
            mass = stats.poisson.pmf(cells[:, None], rates).prod(0) * stats.expon.pdf(
                rates, 0, seen.mean()
            )
            return np.log(integrate.simpson(mass, x=rates))
        # The mean integrates to a correlated normal; the variance is left to quadrature.
        variances = seen.var() * np.geomspace(1e-4, 1e5, 500)
        shape = np.eye(len(cells)) + 100
        mass = [
            stats.multivariate_normal.pdf(cells - seen.mean(), cov=v * shape) for v in variances
        ]
        prior = stats.invgamma.pdf(variances, 1.5, 0, 0.03 * seen.var())
        return np.log(integrate.simpson(mass * prior * variances, x=np.log(variances)))

    return evidence


@pytest.mark.parametrize(("family", "structure"), CASES)
def test_the_criteria_equal_their_definitions(family, structure):
    X, model = fit(family, structure, 1)
    z, w = tiny.labels(model)
    truth = oracle.integrated(X, structure, z, w, (2, 2), by_quadrature(family, X, structure), 4.0)
    assert model.icl_ == model.criteria_["icl_exact"] == pytest.approx(truth, abs=1e-3)

    pairs, values = oracle.complete(
        X, structure, oracle.DENSITIES[family], model.params_, tiny.weights(model)
    )
    complete = next(
        v for v, (a, b) in zip(values, pairs, strict=True) if (a == z).all() and (b == w).all()
    )
    free = (3 if structure == "undirected" else 4) * (2 if family == "gaussian" else 1)
    sides = np.log(X.shape[: 2 if structure == "matrix" else 1]).sum()
    penalty = (sides + free * np.log(oracle.counted(X, structure).sum())) / 2
    assert model.criteria_["icl_bic"] == pytest.approx(complete - penalty, abs=1e-3)
    assert model.criteria_["bic"] == pytest.approx(model.elbo_ - penalty, abs=1e-6)


def test_the_corrected_elbo_counts_the_sizes():
    X = tiny.cells("poisson", "matrix")
    model = tiny.estimator("matrix", degree_corrected=True, init=tiny.halves(X, "matrix")).fit(X)
    exposure = np.outer(np.nanmean(X, 1), np.nanmean(X, 0)) / np.nanmean(X)

    def density(x, params):
        return stats.poisson.logpmf(x, params["rate"] * exposure[..., None, None])

    truth = oracle.log_likelihood(X, "matrix", density, model.params_, tiny.weights(model))
    assert truth - 2 < model.elbo_ <= truth + 1e-4


@lbmx.family
def coin():
    return dist.Bernoulli(numpyro.sample("probability", dist.Beta(1.0, 1.0)))


@pytest.mark.parametrize(
    ("family", "structure"),
    [("bernoulli", "matrix"), ("bernoulli", "undirected"), (coin, "matrix")],
)
def test_the_mean_field_bound_is_under_the_evidence(family, structure):
    for seed in range(3):
        X = tiny.cells("bernoulli", structure, seed)
        model = tiny.estimator(
            structure, family=family, engine="mean-field", init=tiny.halves(X, structure)
        ).fit(X)
        evidence = special.logsumexp(
            oracle.joint(X, structure, (2, 2), oracle.flat_bernoulli, 4.0)[1]
        )
        assert evidence - 4 < model.history_[-1] < evidence


def test_v_bayes_with_flat_priors_is_vem():
    _, plain = fit("bernoulli", "matrix", tol=0, max_iter=15)
    _, flat = fit("bernoulli", "matrix", tol=0, max_iter=15, engine="v-bayes", concentration=1.0)
    _, other = fit("bernoulli", "matrix", tol=0, max_iter=15, engine="v-bayes")
    np.testing.assert_allclose(flat.row_proba_, plain._fitted.solution.memberships[0], atol=1e-5)
    np.testing.assert_allclose(flat.params_["probability"], plain.params_["probability"], atol=1e-5)
    assert abs(other.row_weights_ - plain.row_weights_).max() > 0.01
    assert np.diff(other.history_).min() > -1e-4


@pytest.mark.parametrize("structure", ["matrix", "undirected"])
def test_cem_never_loses_complete_likelihood(structure):
    rng = np.random.default_rng(0)
    for seed in range(10):
        X = tiny.cells("bernoulli", structure, seed)
        start = [rng.permutation(size) % 2 for size in X.shape]
        model = tiny.estimator(
            structure, engine="cem", init=start if structure == "matrix" else start[0]
        ).fit(X)
        assert np.diff(model.history_).min() > -1e-4
