"""Sites that have a value for each cluster of a graph."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import lbmx
from lbmx.engines import Gibbs
from lbmx.inference.driver import Driver
from lbmx.inference.partitions import Partition
from lbmx.inference.sampling import sample
from tests import oracle, tiny

ENGINE = Gibbs(burn_in=40, n_draws=190, n_chains=1, keep_labels=True)


@lbmx.family(scope={"strength": "cluster"})
def contest():
    host, guest = numpyro.sample("strength", dist.Normal(0.0, 1.5))
    return dist.Bernoulli(logits=host - guest)


def draws(X, rng):
    """Each draw's strengths and labels."""
    problem = tiny.task(tiny.estimator("directed", family=contest), X).problem
    driver = Driver(problem, rng, lambda: None)
    start = driver.start([Partition((np.arange(5) % 2,), (2,))], (2,))[0]
    found = sample(driver, ENGINE, start, None, False)[1]
    return found.params[0]["strength"][0, :, :, 0, 0], found.labels[0][0]


def matches(rng, strengths):
    return (rng.logistic(size=(5, 5)) < strengths[:, None] - strengths) * (1 - np.eye(5))


@pytest.mark.slow
def test_gibbs_against_enumeration():
    rng = np.random.default_rng(0)
    X = matches(rng, np.array([1, 1, 0, -1, -1.0]))
    gaps = np.linspace(-9, 9, 181)  # between the two strengths
    labels = np.array([z for z, _ in oracle.labellings(X.shape, (2, 2), "directed")])
    logits = (labels[:, :, None] - labels[:, None])[..., None] * gaps
    values = special.log_expit(logits * (2 * X - 1)[..., None]).sum((1, 2))
    values += special.betaln(4 + labels.sum(1), 9 - labels.sum(1))[:, None]
    values += stats.norm.logpdf(gaps, 0, 1.5 * 2**0.5)

    strengths, drawn = map(np.concatenate, zip(*(draws(X, rng) for _ in range(40)), strict=True))
    expected = oracle.together(labels, special.logsumexp(values, 1))
    assert_allclose(oracle.together(drawn), expected, atol=0.035)
    gap = special.softmax(values).sum(0) @ abs(gaps)
    assert np.ptp(strengths, axis=1).mean() == pytest.approx(gap, abs=0.1)


@pytest.mark.slow
def test_gibbs_passes_simulation_based_calibration():
    rng, ranks = np.random.default_rng(0), []
    for _ in range(100):
        truth, z = rng.normal(0, 1.5, 2), rng.choice(2, 5, p=rng.dirichlet([4, 4]))
        strengths, labels = (x[::10] for x in draws(matches(rng, truth[z]), rng))
        own = strengths[range(19), labels[:, 0]] < truth[z[0]]
        ranks.append([own.sum(), (np.ptp(strengths, axis=1) < np.ptp(truth)).sum()])
    for each in np.transpose(ranks):
        assert stats.chisquare(np.bincount(each // 4, minlength=5)).pvalue > 0.002


def test_a_matrix_has_no_site_of_its_clusters():
    with pytest.raises(ValueError, match="graph"):
        lbmx.LatentBlockModel(2, family=contest).fit(np.tri(6, 4))
