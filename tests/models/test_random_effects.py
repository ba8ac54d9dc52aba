"""Random levels, factors and irrelevant columns, against enumeration, quadrature and NUTS."""

import itertools

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro.infer import MCMC, NUTS
from scipy import special, stats

import lbmx
from lbmx import LatentBlockModel
from lbmx.metrics import ari
from tests import oracle

NODES, WEIGHTS = special.roots_hermitenorm(120)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
CONTRAST = np.array([[1.0, -1.0], [-1.0, 1.0]])

LEVELS = np.array([[1, 1], [-1, -1]])
SCALES = {
    "gaussian": ("mean", np.asarray),
    "poisson": ("rate", np.log),
    "bernoulli": ("probability", special.logit),
}


def planted(family, n, d, step, seed, sides=(1, 1)):
    rng, z, w = np.random.default_rng(seed), np.arange(n) % 2, np.arange(d) % 2
    rows, columns = (x * rng.normal(size=length) for x, length in zip(sides, (n, d), strict=True))
    linear = step * CONTRAST[z][:, w] + rows[:, None] + columns
    X = {
        "gaussian": lambda: rng.normal(linear, 0.5),
        "poisson": lambda: rng.poisson(3 * np.exp(linear)),
        "bernoulli": lambda: rng.logistic(size=(n, d)) < linear,
    }[family]()
    return X.astype(float), z, w, rows


def fit(X, family, effects, sizes=2, **settings):
    model = LatentBlockModel(sizes, family=family, effects=effects, random_state=0, **settings)
    return model.fit(X)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli"])
def test_the_bound_of_row_effects_lies_just_under_the_likelihood(family):
    X, z, w, _ = planted(family, 40 if family == "bernoulli" else 10, 8, 1.0, 1, (1.2, 0))
    X[1, 2] = np.nan
    model = fit(X, family, ("row",), init=(z, w))
    params, levels = model.params_, model.spreads_["row"] * NODES[:, None, None]

    def likelihood(shift):
        own = {
            "gaussian": lambda: params | {"mean": params["mean"] + levels + shift},
            "poisson": lambda: {"rate": params["rate"] * np.exp(levels + shift)},
            "bernoulli": lambda: {
                "probability": special.expit(special.logit(params["probability"]) + levels + shift)
            },
        }[family]()
        cells = np.nan_to_num(oracle.DENSITIES[family](X[..., None, None, None], own))
        shares, totals = np.outer(WEIGHTS, model.row_weights_), []
        for labels in map(np.array, itertools.product((0, 1), repeat=8)):
            rows = special.logsumexp(cells[:, np.arange(8), :, :, labels].sum(0), (1, 2), shares)
            totals.append(rows.sum() + np.log(model.column_weights_[labels]).sum())
        return special.logsumexp(totals)

    # Sizes are reported in the data's units, so their prior's centre is not 0.
    centre = np.log(model.effects_["row"]).mean() if family == "poisson" else 0
    exact = max(likelihood(centre + x) for x in (-0.1, -0.05, 0))
    assert model.spreads_["row"] > 0.5
    assert exact - 1.5 < model.elbo_ < exact + 0.02


def test_the_bound_of_effects_on_both_sides_lies_under_the_likelihood():
    X, z, w, _ = planted("gaussian", 6, 4, 1.5, 0)
    model = fit(X, lbmx.families.gaussian(shared_variance=True), ("row", "column"), init=(z, w))
    rows, columns = model.spreads_["row"] ** 2, model.spreads_["column"] ** 2
    covariance = np.kron(rows * np.eye(6), np.ones((4, 4))) + np.kron(
        np.ones((6, 6)), columns * np.eye(4)
    )
    density = stats.multivariate_normal(cov=covariance + model.params_["variance"] * np.eye(24))

    def likelihood(shift):
        return special.logsumexp(
            [
                density.logpdf((X - shift - model.params_["mean"][z][:, w]).ravel())
                + np.log(model.row_weights_[z]).sum()
                + np.log(model.column_weights_[w]).sum()
                for z, w in oracle.labellings(X.shape, (2, 2), "matrix")
            ]
        )

    exact = likelihood(model.effects_["column"].mean())
    assert exact - 4 < model.elbo_ < exact


@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli"])
def test_data_with_no_effects_get_no_spread_and_the_same_clusters(family):
    X = planted(family, 80, 40, 0.6, 0, (0, 0))[0]
    plain, levelled = (fit(X, family, names, "auto") for names in (None, ("row", "column")))
    assert plain.n_clusters_ == levelled.n_clusters_ == (2, 2)
    assert ari(plain.labels_, levelled.labels_) == 1
    assert max(levelled.spreads_.values()) < 0.25
    assert levelled.icl_ < plain.icl_


def test_abilities_are_found_beside_the_blocks():
    X, z, _, abilities = planted("bernoulli", 200, 60, 1.0, 0)
    model = LatentBlockModel(random_state=0).fit(X)
    assert model.n_clusters_ == (2, 2)
    assert ari(z, model.labels_) > 0.95
    assert np.polyfit(model.effects_["row"], abilities, 1)[0] == pytest.approx(1, abs=0.15)
    assert abs((special.logit(model.params_["probability"]) * CONTRAST).sum()) == pytest.approx(
        4, abs=0.3
    )


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli"])
def test_gibbs_agrees_with_nuts(family):
    X, z, w, _ = planted(family, 60, 40, 1.5 if family == "bernoulli" else 0.8, 0)

    def story():
        linear = numpyro.sample("blocks", dist.Normal(0, 5).expand((2, 2)))[z][:, w]
        for name, shape in ("rows", (60, 1)), ("columns", (1, 40)):
            spread = numpyro.sample(name + "_spread", dist.HalfNormal(5))
            linear = linear + numpyro.sample(name, dist.Normal(0, spread).expand(shape))
        cells = {
            "gaussian": dist.Normal(linear, 0.5),
            "poisson": dist.Poisson(jax.numpy.exp(linear)),
            "bernoulli": dist.BernoulliLogits(linear),
        }[family]
        numpyro.sample("X", cells, obs=X)

    peer = MCMC(NUTS(story), num_warmup=300, num_samples=700, progress_bar=False)
    peer.run(jax.random.key(0))
    name, scale = SCALES[family]
    own = scale(fit(X, family, ("row", "column"), engine="gibbs").draws_[name]).reshape(-1, 2, 2)
    # Effects leave the contrast alone, and make the differences of levels doubtful.
    for weights in CONTRAST, LEVELS:
        draws = own, np.asarray(peer.get_samples()["blocks"], float)
        found, expected = ((x * weights).sum((1, 2)) for x in draws)
        assert abs(found.mean()) == pytest.approx(abs(expected.mean()), abs=0.5 * expected.std())
        assert found.std() == pytest.approx(expected.std(), rel=0.3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The chains do not agree")
@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli"])
def test_gibbs_is_calibrated_beside_effects(family):
    """The truth's rank among the draws is uniform, for a contrast and for a gap between levels."""
    name, scale = SCALES[family]
    engine, ranks = lbmx.engines.Gibbs(n_chains=1, burn_in=30, n_draws=120), []
    for seed in range(100):
        X, z, w, _ = planted(family, 30, 20, 0.5, seed, (0.7, 0.7))
        model = LatentBlockModel(
            2,
            family=family,
            effects=("row", "column"),
            engine=engine,
            init=(z, w),
            random_state=seed,
        )
        draws = scale(model.fit(X, known_labels=(z, w)).draws_[name][0, ::30])
        ranks.append([((draws - 0.5 * CONTRAST) * x).sum((1, 2)) < 0 for x in (CONTRAST, LEVELS)])
    for own in np.sum(ranks, 2).T:
        assert stats.chisquare(np.bincount(own, minlength=5)).pvalue > 0.002


@pytest.mark.slow
def test_mean_field_finds_the_contrast_beside_abilities_and_doubts_it():
    X = planted("bernoulli", 60, 40, 1.5, 0)[0]
    model = fit(X, "bernoulli", ("row", "column"), engine="mean-field")
    estimate, lower, upper = special.logit(model.summary()[["estimate", "lower", "upper"]]).T.values
    assert abs(estimate @ CONTRAST.ravel()) == pytest.approx(6, abs=0.8)
    assert (upper - lower > 0.3).all()


def test_factors_give_a_row_the_density_of_a_dense_gaussian():
    rng, (X, z, w, _) = np.random.default_rng(0), planted("gaussian", 160, 12, 0.25, 0, (0, 0))
    X += rng.normal(size=(160, 2)) @ rng.normal(size=(2, 12))
    family = lbmx.families.gaussian(shared_variance=True)
    model = fit(X[:150], family, None, n_factors=2, init=(z[:150], w))
    covariance = model.loadings_ @ model.loadings_.T + model.params_["variance"] * np.eye(12)
    means = model.params_["mean"] @ model.column_proba_.T
    logs = np.transpose([stats.multivariate_normal(x, covariance).logpdf(X[150:]) for x in means])
    logs = (logs + np.log(model.row_weights_)) / model._fitted.solution.temperatures[0]
    assert model.row_factors_.shape == (150, 2)
    assert_allclose(model.predict_proba(X[150:]), special.softmax(logs, 1), atol=0.01)


def test_icl_sums_over_whether_a_column_is_relevant():
    rng, z = np.random.default_rng(0), np.arange(24) % 2
    steps = np.array([0.47, 0.47, 0.47, 0.4, 0.2, 0.2, 0, 0])
    X = 1.0 * (rng.random((24, 8)) < 0.5 + np.outer(2 * z - 1, steps))
    model = fit(X, "bernoulli", None, irrelevant_columns=True, init=(z, 1 * (steps < 0.3)))
    z, joint = model.labels_, []
    for tied in map(np.array, itertools.product((False, True), repeat=8)):
        blocks = X[:, tied], X[z == 0][:, ~tied], X[z == 1][:, ~tied]
        labels = oracle.integrated(X, "matrix", z, 1 * tied, (2, 2), lambda _: 0, 4.0)
        joint.append(labels + sum(map(oracle.flat_bernoulli, blocks)))
    tied = np.array(list(itertools.product((0, 1), repeat=8)))
    assert special.logsumexp(joint) - 1 < model.criteria_["icl_exact"] < special.logsumexp(joint)
    assert_allclose(model.column_relevance_, special.softmax(joint) @ (1 - tied), atol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "engine", ["cem", "sem-gibbs", "sgd-gibbs", "gibbs", "v-bayes", "mean-field"]
)
@pytest.mark.parametrize("part", [{"n_factors": 1}, {"irrelevant_columns": True}], ids=str)
def test_both_parts_run_on_every_engine(engine, part):
    rng, (X, z, _, _) = np.random.default_rng(0), planted("gaussian", 40, 60, 0.7, 0, (0, 0))
    if "n_factors" in part:
        X += np.outer(rng.normal(size=40), rng.normal(size=60))
    else:
        X[:, 12:] = rng.normal(0, 0.5, (40, 48))
    model = fit(X, "gaussian", None, (2, 3 - ("n_factors" in part)), engine=engine, **part)
    assert ari(z, model.labels_) == 1
    relevant = np.flatnonzero(model.column_relevance_ > 0.5)
    assert relevant.tolist() == list(range(60 if "n_factors" in part else 12))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["categorical", "hurdle"])
def test_other_closed_forms_have_irrelevant_columns(family):
    rng, z = np.random.default_rng(0), np.arange(60) % 2
    logits = 2 * CONTRAST[z][:, np.arange(80) % 2] * (np.arange(80) < 10)
    X = rng.binomial(3, special.expit(logits))
    X = X if family == "categorical" else (X > 1) * rng.lognormal(logits)
    model = fit(X, family, None, (2, 3), irrelevant_columns=True)
    assert ari(z, model.labels_) == 1
    assert np.flatnonzero(model.column_relevance_ > 0.5).tolist() == list(range(10))


@pytest.mark.parametrize(
    "part", [pytest.param({"n_factors": 1}, marks=pytest.mark.slow), {"irrelevant_columns": True}]
)
def test_both_parts_serve_counts(part):
    rng, z = np.random.default_rng(0), np.arange(50) % 2
    logs = 0.4 * CONTRAST[z][:, np.arange(80) % 2] + rng.normal(1, 0.5, 80)
    if "n_factors" in part:
        logs += np.outer(factor := rng.normal(size=50), rng.normal(0, 0.6, 80))
    else:
        logs[:, 10:] = logs[0, 10:]
    sizes = 2, 2 if "n_factors" in part else "auto"
    model = LatentBlockModel(sizes, random_state=0, **part).fit(rng.poisson(np.exp(logs)))
    assert ari(z, model.labels_) == 1
    if "n_factors" in part:
        assert abs(np.corrcoef(factor, model.row_factors_[:, 0])[0, 1]) > 0.95
    else:
        assert np.mean(model.column_relevance_[:10] > 0.5) >= 0.8
        assert model.column_relevance_[10:].max() < 0.5


@pytest.mark.filterwarnings("ignore:The fit was still improving")
@pytest.mark.parametrize(("swing", "stops"), [(1.5, True), (50, False)])
def test_a_loss_ends_a_run_only_if_rounding_explains_it(swing, stops):
    class Swinging(lbmx.engines.VEM):
        def objective(self, problem, state):
            """Float32 resolves about 1 in the first term, and less in a sum over many rows."""
            return jax.numpy.array([1e7, swing * (-1.0) ** state.iteration])

    X, z, w, _ = planted("gaussian", 4000, 6, 1.0, 0, (0, 0))
    model = fit(X, "gaussian", None, engine=Swinging(), init=(z, w), max_iter=10)
    assert model.converged_ == stops
