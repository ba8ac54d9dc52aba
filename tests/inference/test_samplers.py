"""The samplers' laws against the exact oracle."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import lbmx
from lbmx.data.draws import gamma
from lbmx.engines import Gibbs, SGDGibbs
from lbmx.inference import labels
from lbmx.inference.driver import Driver
from lbmx.inference.partitions import Partition
from lbmx.inference.sampling import sample
from tests import oracle, tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*(do not agree|left empty)")

CHANCES = np.array([[0.85, 0.2], [0.2, 0.6]])
SHARES = np.array([0.6, 0.4])


def held(structure):
    """A problem, and its state at fixed parameters."""
    X = tiny.cells("bernoulli", structure)
    problem = jax.device_put(tiny.task(tiny.estimator(structure), X).problem)
    memberships = tuple(np.eye(2, dtype=np.float32)[np.arange(n) % 2] for n in problem.lengths)
    state = jax.jit(type(problem).start)(
        problem, memberships, (np.ones(2, bool),) * len(memberships)
    )
    chances = CHANCES + (structure != "undirected") * np.array([[0, 0.15], [0, 0]])
    weights = (jnp.asarray(SHARES),) * len(memberships)
    return (
        X,
        problem,
        state.replace(params=({"probability": jnp.asarray(chances)},), weights=weights),
        chances,
    )


def sweeps(problem, state, sweep, observe):
    def step(state, key):
        state = sweep(problem, state, key)
        return state, observe(state)

    return jax.device_get(jax.lax.scan(step, state, jax.random.split(jax.random.key(0), 40_000))[1])


def all_at_once(problem, state, key):
    """The wrong sweep for a graph: every node is drawn given the others' old labels."""
    distribution, cells = problem.laws(state)[0], problem.parts[0]
    scores = sum(
        cells.scores(a, projection, distribution)
        for a, projection in enumerate(state.projections[0])
    )
    noisy = scores + state.log_weights[0] + jax.random.gumbel(key, scores.shape)
    return problem.with_memberships(state, (labels.harden(noisy),))


def posterior_error(structure, sweep):
    X, problem, state, chances = held(structure)
    engine = SGDGibbs()
    drawn, (parts, sides) = sweeps(
        problem, state, sweep, lambda s: (s.memberships[0].argmax(1), engine.observe(problem, s))
    )

    def exact(logits, shares):
        weights = [special.softmax(shares), SHARES][: len(problem.lengths)]
        params = {"probability": special.expit(logits)}
        return oracle.complete(X, structure, oracle.DENSITIES["bernoulli"], params, weights)

    logits, shares = special.logit(chances), np.log(SHARES)
    pairs, values = exact(logits, shares)
    label_error = abs(oracle.together(drawn) - oracle.together([z for z, _ in pairs], values)).max()

    def slope(block, side):
        ends = (
            special.logsumexp(exact(logits + h * block, shares + h * side)[1])
            for h in (1e-5, -1e-5)
        )
        return np.subtract(*ends) / 2e-5

    errors = [slope(0, np.eye(2)[0]) - sides[0].mean(0)[0]]
    for k, l in [(0, 0), (0, 1), (1, 1)]:
        block = np.zeros((2, 2))
        block[k, l] = 1
        block = np.maximum(block, block.T) if structure == "undirected" else block
        errors.append(slope(block, 0) - parts[0].gradient[:, k, l, 0].mean())
    return label_error, np.abs(errors).max()


@pytest.mark.parametrize("structure", tiny.STRUCTURES)
def test_a_sweep_keeps_the_posterior_and_its_mean_score_is_the_gradient(structure):
    label_error, gradient_error = posterior_error(
        structure, lambda p, s, key: p.pick_labels(s, key)
    )
    assert label_error < 0.02
    assert gradient_error < 0.06


def test_an_all_at_once_sweep_is_caught():
    label_error, gradient_error = posterior_error("undirected", all_at_once)
    assert label_error > 0.05
    assert gradient_error > 0.15


@lbmx.family
def coin():
    return dist.Bernoulli(numpyro.sample("probability", dist.Beta(1.0, 1.0)))


@dataclass(frozen=True, kw_only=True)
class CarelessGibbs(Gibbs):
    def step(self, problem, state, key):
        first, second = jax.random.split(key)
        return problem.draw_parameters(all_at_once(problem, state, first), second)


def gibbs_error(kind, family, structure):
    X = tiny.cells("bernoulli", structure)
    if structure != "matrix":  # three pairs, on which a wrong sweep shows
        X = np.equal(*np.indices(X.shape) // 2) - np.eye(len(X))
    engine = kind(n_draws=5000, keep_labels=True)
    model = tiny.estimator(
        structure, family=family, engine=engine, init=tiny.halves(X, structure)
    ).fit(X)
    drawn = model.draws_["row_labels" if structure == "matrix" else "labels"]
    pairs, values = oracle.joint(X, structure, (2, 2), oracle.flat_bernoulli, 4.0)
    assert abs(model.co_assignment() - oracle.together(drawn)).max() < 0.05
    return abs(oracle.together(drawn) - oracle.together([z for z, _ in pairs], values)).max()


@pytest.mark.parametrize(
    ("family", "structure"),
    [
        ("bernoulli", "matrix"),
        ("bernoulli", "undirected"),
        pytest.param("bernoulli", "directed", marks=pytest.mark.slow),
        pytest.param(coin, "undirected", marks=pytest.mark.slow),
    ],
)
def test_gibbs_draws_the_labels_posterior(family, structure):
    assert gibbs_error(Gibbs, family, structure) < 0.03


@pytest.mark.slow
def test_a_careless_gibbs_is_caught():
    assert gibbs_error(CarelessGibbs, "bernoulli", "undirected") > 0.04


@lbmx.family
def counts():
    return dist.Poisson(numpyro.sample("rate", dist.Gamma(2.0, 1.0)))


@pytest.mark.parametrize(
    "family",
    [lbmx.families.poisson(shape=2.0, mean=2.0), pytest.param(counts, marks=pytest.mark.slow)],
    ids=str,
)
def test_gibbs_passes_simulation_based_calibration(family):
    """The truth's rank among thinned draws is uniform, for quantities free of the numbering."""
    rng, ranks = np.random.default_rng(0), []
    engine = Gibbs(burn_in=40, n_draws=190, n_chains=1, keep_labels=True)
    for _ in range(200):
        rates = rng.gamma(2.0, size=(2, 2))
        z, w = (rng.choice(2, n, p=rng.dirichlet([4, 4])) for n in (5, 4))
        X = rng.poisson(rates[z][:, w])
        model = tiny.estimator(
            "matrix", family=family, engine=engine, init="random", n_init=1, random_state=rng
        )
        task = tiny.task(model, X)
        driver = Driver(task.problem, rng, lambda: None)
        start = driver.start([Partition(tiny.halves(X, "matrix"), (2, 2))], (2, 2))[0]
        draws = sample(driver, engine, start, None, False)[1]
        drawn = task.encoded[0].encoding.restore(draws.params[0])["rate"][0, ::10]
        rows, columns = (each[0, ::10, 0] for each in draws.labels)
        own = drawn[range(19), rows, columns] < rates[z[0], w[0]]
        ranks.append([own.sum(), (drawn.max((1, 2)) < rates.max()).sum()])
    for each in np.transpose(ranks):
        assert stats.chisquare(np.bincount(each // 4, minlength=5)).pvalue > 0.002


@pytest.mark.parametrize("shape", [0.2, 1.0, 7.5, 1e6])
def test_gamma_draws_follow_the_law(shape):
    drawn = jax.jit(gamma)(jax.random.key(1), np.full(50_000, shape, np.float32))
    assert stats.kstest(np.asarray(drawn, float), stats.gamma(shape).cdf).pvalue > 0.002
