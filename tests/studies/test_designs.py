import numpy as np
import pytest
from scipy.stats import norm

from lbmx.studies import DESIGNS, TwoGaussians, draw


def distribution(name, d):
    """The second mean and the covariance, written out."""
    fading, few = 1 / np.arange(1, d + 1) ** 2, 1.0 * (np.arange(1, d + 1) <= d**0.5)
    mean = {"M3": fading, "M6": fading, "M5": few}.get(name, np.ones(d))
    source = np.arange(d) % ((d + 1) // 2)
    tied, twins = np.where(np.eye(d), 1, 0.2), 1.0 * (source[:, None] == source)
    return mean, {"M2": tied, "M6": tied, "M4": twins}.get(name, np.eye(d))


@pytest.mark.parametrize("d", [1, 5, 12])
@pytest.mark.parametrize("name", DESIGNS)
def test_bayes_error_is_that_of_the_best_rule_by_monte_carlo(name, d):
    n, (mean, covariance) = 100_000, distribution(name, d)
    X, labels, bayes_error, _ = draw(DESIGNS[name], n, d)
    noise = X - labels[:, None] * mean
    assert abs(labels.mean() - 0.5) < 0.01
    np.testing.assert_allclose(noise.T @ noise / n, covariance, atol=0.02)
    direction = np.linalg.pinv(covariance, hermitian=True) @ mean
    wrong = ((X - mean / 2) @ direction > 0) != labels
    assert abs(wrong.mean() - bayes_error) < 4 * (bayes_error * (1 - bayes_error) / n) ** 0.5
    assert bayes_error == pytest.approx(norm.cdf(-((mean @ direction) ** 0.5) / 2))


def test_a_sample_follows_its_coordinates():
    first = draw(DESIGNS["M1"], 8, 3, 2, 5).data
    np.testing.assert_array_equal(first, draw(DESIGNS["M1"], 8, 3, 2, 5).data)
    for other in (3, 5), (2, 6), (5, 2):
        assert not np.isin(draw(DESIGNS["M1"], 8, 3, *other).data, first).any()


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (lambda rng, n, d: np.ones((n, d)), "returns .data, labels"),
        (lambda rng, n, d: (np.ones((d, n)), np.ones(n)), r"data of shape \(3, 4\)"),
        (lambda rng, n, d: (np.ones((n, d)), np.ones(d)), r"labels of shape \(3,\)"),
        (lambda rng, n, d: (np.ones((n, d)), np.ones(n), 12), "from 0 to 1"),
        (TwoGaussians(lambda d: [1.0]), "3 entries"),
    ],
)
def test_a_wrong_design_is_explained(design, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw(design, 4, 3)


@pytest.mark.parametrize("bad", [{"correlation": 1}, {"copies": 0}, {"shift": [1, 1]}])
def test_bad_settings_are_named(bad):
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        TwoGaussians(**{"shift": np.ones} | bad)
