"""`fit_mixture` against EM written with dense NumPy covariances."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from lbmx.metrics import ari
from lbmx.mixture import fit_mixture

KEY = jax.random.key(0)


def blobs(sizes, d, gap, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(labels), d)) + gap * rng.normal(size=(len(sizes), d))[labels]
    return X.astype(np.float32), labels


def dense_em(X, labels, kind, ridge, steps, scale=True):
    """The weights, the means, and log p(row, cluster) as a function, after `steps` of EM."""
    X, proba = X.astype(float), np.eye(labels.max() + 1)[labels]
    floor = (
        ridge
        * (X.var(0) if scale and kind != "spherical" else X.var(0).mean())
        * np.eye(X.shape[1])
    )
    for _ in range(steps):
        weights, laws = proba.mean(0), []
        for shares in proba.T:
            full = np.cov(X.T, aweights=shares, bias=True)
            covariance = {
                "full": full,
                "diag": np.diag(np.diag(full)),
                "spherical": np.diag(full).mean() * np.eye(len(full)),
            }[kind]
            laws.append(multivariate_normal(np.average(X, 0, shares), covariance + floor))

        def joint(rows, laws=laws, weights=weights):
            return np.transpose([distribution.logpdf(rows) for distribution in laws]) + np.log(
                weights
            )

        proba = softmax(joint(X), 1)
    return weights, np.array([distribution.mean for distribution in laws]), joint


@pytest.mark.parametrize(("kind", "d"), [("spherical", 4), ("diag", 4), ("full", 4), ("full", 90)])
@pytest.mark.parametrize("scale", [True, False])
def test_steps_match_dense_em(kind, d, scale):
    X, labels = blobs((30, 20, 15), d, gap=1.0)
    X *= np.linspace(1, 3, d, dtype=np.float32)
    X, new, labels = X[:-5], X[-5:], labels[:-5]
    fit = fit_mixture(
        KEY, X, 3, kind, init=labels, max_iter=4, tol=-np.inf, ridge=0.05, scale=scale
    )
    weights, means, joint = dense_em(X, labels, kind, 0.05, steps=4, scale=scale)

    assert fit.proba.dtype == jnp.float32
    np.testing.assert_allclose(fit.weights, weights, atol=1e-4)
    np.testing.assert_allclose(fit.means, means, atol=1e-3)
    np.testing.assert_allclose(fit.proba, softmax(joint(X), 1), atol=1e-3)
    np.testing.assert_allclose(fit.log_likelihood, logsumexp(joint(X), 1).mean(), rtol=1e-4)
    own, shared = fit.log_joint(new)
    np.testing.assert_allclose(own + shared[:, None], joint(new), rtol=1e-4)


def test_a_falling_likelihood_does_not_stop_em():
    X, labels = blobs((30, 20, 10), 4, gap=1.0)
    fit = fit_mixture(
        KEY, X, 3, "full", init=labels, max_iter=300, tol=1e-6, ridge=0.5, scale=False
    )
    early, late = (
        logsumexp(dense_em(X, labels, "full", 0.5, steps, False)[2](X), 1).mean()
        for steps in (2, 300)
    )
    assert late < early - 0.01
    assert fit.log_likelihood == pytest.approx(late, abs=1e-3)


@pytest.mark.slow
def test_vmap_over_replicates_equals_a_loop():
    replicates = np.stack([blobs((30, 20, 10), 4, 2.0, seed)[0] for seed in range(3)])
    keys = jax.random.split(KEY, 3)
    together = jax.vmap(lambda key, X: fit_mixture(key, X, 3))(keys, replicates)
    for i in range(3):
        alone = fit_mixture(keys[i], replicates[i], 3)
        assert ari(together.labels[i], alone.labels) == 1
        np.testing.assert_allclose(together.log_likelihood[i], alone.log_likelihood, rtol=1e-4)


def test_full_covariance_with_far_more_columns_than_rows():
    X, labels = blobs((20, 12, 8), 3001, gap=0.3)
    lowered = fit_mixture.lower(KEY, X, 3, "full")
    assert re.search("40x3001", text := lowered.as_text())
    assert not re.search("3001x3001", text)
    fit = lowered.compile()(KEY, X)
    assert np.isfinite(fit.log_likelihood)
    assert ari(labels, fit.labels) == 1


@pytest.mark.parametrize(
    ("arguments", "message"), [((2, "tied"), "got 'tied'"), ((6,), r"6 clusters .* \(5, 2\)")]
)
def test_bad_settings(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit_mixture(KEY, jnp.ones((5, 2)), *arguments)
