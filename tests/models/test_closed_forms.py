"""Closed forms against the NumPyro declaration beside them, and whole programs against SciPy."""

import jax
import numpy as np
import pytest
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from scipy import stats

import lbmx
from lbmx import families
from lbmx.data.arrays import host_precision
from lbmx.data.matrix import Matrix
from lbmx.families._ordinal import bos_probabilities
from lbmx.families.closed_forms import Units
from tests import oracle, tiny

CASES = {
    "gaussian": (families.gaussian(), [0.3, -1.2, 2.0, 0.7]),
    "bernoulli": (families.bernoulli(concentration=2.5), [1, 0, 1, 1]),
    "poisson": (families.poisson(shape=3.0), [0, 4, 1, 2]),
    "categorical": (families.categorical(3, concentration=1.5), [0, 2, 2, 1]),
}


@pytest.fixture(params=CASES)
def block(request):
    """A family, one block's cells, and their sums."""
    family, cells = CASES[request.param]
    cells = np.array(cells, float)
    sums = np.array(
        [len(cells), *(x.sum() for x in family.closed_forms.statistics(cells, Units()))]
    )
    return family, cells, sums[:, None, None]


def joint(family, cells):
    """From unconstrained coordinates to the parameters, their log prior and log-likelihood."""

    def at(free):
        point = family.constrain(free, {}, True)
        likelihood = (
            family.cell(point.params)
            .log_prob(cells.astype(int) if family.discrete else cells)
            .sum()
        )
        return (
            point.params,
            sum(point.log_prior.values()),
            sum(point.log_jacobian.values()),
            likelihood,
        )

    return at


def test_the_posterior_is_that_of_the_declaration(block):
    family, cells, sums = block
    closed_forms, one, size = (
        family.closed_forms,
        np.ones((1, 1)),
        sum(site.size for site in family.sites),
    )
    grid = np.stack(np.meshgrid(*[np.linspace(-14, 14, 700)] * size), -1).reshape(-1, size)
    with host_precision():
        params, prior, jacobian, likelihood = jax.device_get(
            jax.jit(jax.vmap(joint(family, cells)))(grid)
        )
    mass = np.exp(prior + jacobian + likelihood) * (28 / 699) ** size
    constant = closed_forms.constant(Matrix(cells[None]), Units(), (np.ones(1), np.ones(4)))
    evidence = closed_forms.evidence(closed_forms.evidence_terms(sums).sum((1, 2))) + constant
    assert evidence == pytest.approx(np.log(mass.sum()), abs=1e-3)

    natural = closed_forms.natural({name: x[:, None] for name, x in params.items()})[..., 0]
    likely = mass > 1e-4 * mass.max()
    np.testing.assert_allclose(
        (sums[:, 0] * natural).sum(0)[likely] + constant, likelihood[likely], atol=1e-6
    )
    np.testing.assert_allclose(
        np.ravel(closed_forms.expected(sums, one)), natural @ mass / mass.sum(), atol=2e-3
    )

    keys = jax.random.split(jax.random.key(0), 20_000)
    drawn = jax.jit(jax.vmap(lambda key: closed_forms.draw(key, jax.numpy.asarray(sums), one)))(
        keys
    )
    for name, values in params.items():
        mean = np.average(values, 0, mass)
        np.testing.assert_allclose(
            closed_forms.estimate(sums, one, "mean")[name][0, 0], mean, atol=3e-3
        )
        np.testing.assert_allclose(drawn[name].mean(0)[0, 0], mean, atol=0.03)
        for kind, objective in ("likelihood", likelihood), ("mode", likelihood + prior):
            best = values[np.nanargmax(objective)]
            np.testing.assert_allclose(
                closed_forms.estimate(sums, one, kind)[name][0, 0], best, 0.03, 0.02
            )


@pytest.mark.parametrize("structure", tiny.STRUCTURES)
def test_a_program_scores_as_scipy_does(structure):
    X, rates, shares = (
        tiny.cells("poisson", structure),
        np.array([[2, 0.5], [0.5, 3]]),
        np.array([0.3, 0.7]),
    )
    z, w = (np.arange(size) % 2 for size in X.shape)
    sides = {"row_": z, "column_": w} if structure == "matrix" else {"": z}
    values = {"rate": rates}
    expected = stats.poisson.logpmf(X, rates[z][:, w])[oracle.counted(X, structure)].sum()
    expected += stats.expon.logpdf(
        rates[np.triu_indices(2)] if structure == "undirected" else rates
    ).sum()
    for prefix, labels in sides.items():
        values |= {prefix + "labels": labels, prefix + "weights": shares}
        expected += np.log(shares[labels]).sum() + stats.dirichlet.logpdf(shares, [4, 4])

    def program():
        if structure == "matrix":
            return lbmx.programs.lbm(X.shape, (2, 2), families.poisson(), X)
        return lbmx.programs.sbm(6, 2, families.poisson(), X, directed=structure == "directed")

    found = jax.jit(lambda values: log_density(program, (), {}, values)[0])(values)
    assert found == pytest.approx(expected, abs=1e-3)


def test_a_program_draws_an_undirected_graph_from_its_blocks():
    chances = np.array([[0.8, 0.1], [0.1, 0.4]])
    predictive = Predictive(
        lbmx.programs.sbm, {"probability": chances[None]}, return_sites=["cells", "labels"]
    )
    drawn = jax.jit(lambda key: predictive(key, 150, 2, families.bernoulli()))(jax.random.key(0))
    cells, z = np.asarray(drawn["cells"][0]), np.asarray(drawn["labels"][0])
    assert (cells == cells.T).all()
    assert not cells.diagonal().any()
    means = [[cells[z == k][:, z == l].mean() for l in range(2)] for k in range(2)]
    np.testing.assert_allclose(means, chances, atol=0.05)


def search(rng, levels, position, precision):
    """One run of the binary ordinal search."""
    interval = list(range(levels))
    while len(interval) > 1:
        cut = rng.integers(len(interval))
        pieces = [x for x in (interval[:cut], [interval[cut]], interval[cut + 1 :]) if x]
        if rng.random() < precision:
            interval = min(pieces, key=lambda piece: min(abs(x - position) for x in piece))
        else:
            anywhere = interval[rng.integers(len(interval))]
            interval = next(piece for piece in pieces if anywhere in piece)
    return interval[0]


@pytest.mark.parametrize(
    ("levels", "position", "precision"), [(2, 1, 0.5), (5, 1, 0.3), (7, 6, 0.6), (5, 2, 0)]
)
def test_bos_probabilities_equal_the_search(levels, position, precision):
    rng = np.random.default_rng(0)
    counts = np.bincount([search(rng, levels, position, precision) for _ in range(20_000)])
    chances = np.asarray(bos_probabilities(levels, position, precision), float)
    assert chances.sum() == pytest.approx(1, abs=1e-6)
    assert stats.chisquare(counts, chances / chances.sum() * 20_000).pvalue > 0.002
