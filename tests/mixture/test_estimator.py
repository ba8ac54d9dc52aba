"""`GaussianMixture` against scikit-learn's, and on degenerate data."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from lbmx import load
from lbmx.metrics import ari
from lbmx.mixture import GaussianMixture

# One shape throughout, so that each kind of covariance compiles once.
RNG = np.random.default_rng(0)
LABELS = np.repeat([0, 1, 2], [150, 100, 50])
X = np.einsum("nd,nde->ne", RNG.normal(size=(300, 3)), RNG.normal(size=(3, 3, 3))[LABELS] / 2)
X += 3 * np.eye(3)[LABELS]


@pytest.mark.parametrize("kind", ["spherical", "diag", "full"])
def test_reaches_the_optimum_of_scikit_learn(kind):
    settings = {"covariance_type": kind, "tol": 1e-7, "max_iter": 1000, "random_state": 0}
    ours = GaussianMixture(3, **settings).fit(X)
    theirs = mixture.GaussianMixture(3, n_init=3, **settings).fit(X)
    order = np.argsort(-theirs.weights_)

    assert ours.log_likelihood_ == pytest.approx(theirs.score(X), abs=1e-4)
    for name in "weights_", "means_", "covariances_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name)[order], atol=1e-2)
    np.testing.assert_allclose(ours.predict_proba(X), ours.proba_, atol=1e-4)
    np.testing.assert_array_equal(ours.predict(X), ours.labels_)
    assert ours.score(X) == pytest.approx(ours.log_likelihood_, abs=1e-4)


def test_a_mixture_can_be_saved(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([0, 9], [40, 20])[:, None]
    X = pd.DataFrame(X, columns=[2019, 2020])
    model = GaussianMixture(2, random_state=0).fit(X)
    with pytest.raises(ValueError, match="column 0 was '2019'"):
        model.predict(X[[2020, 2019]])
    model.save(tmp_path / "m.lbmx")
    np.testing.assert_array_equal(
        load(tmp_path / "m.lbmx").score_samples(X), model.score_samples(X)
    )


def test_wide_data_has_the_density_that_its_attributes_state():
    wide = np.random.default_rng(1).normal(size=(14, 20)) + np.repeat([0, 3], 7)[:, None]
    model = GaussianMixture(2, ridge=0.1, random_state=0).fit(wide[1:-1])
    parts = zip(model.weights_, model.means_, model.covariances_, strict=True)
    density = sum(
        weight * multivariate_normal(*distribution).pdf(wide) for weight, *distribution in parts
    )
    np.testing.assert_allclose(model.score_samples(wide), np.log(density), rtol=1e-4)


@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (0, 1e-30), (0, 1e30)])
def test_units_do_not_matter(shift, unit):
    plain = GaussianMixture(3, random_state=0).fit(X)
    moved = GaussianMixture(3, random_state=0).fit(X * unit + shift)
    np.testing.assert_array_equal(moved.predict(X * unit + shift), plain.labels_)
    assert moved.log_likelihood_ == pytest.approx(plain.log_likelihood_ - 3 * np.log(unit), 1e-4)


@pytest.mark.parametrize("kind", ["spherical", "diag", "full"])
def test_constant_and_repeated_columns(kind):
    column = X[:, 0] / 10 + 5 * LABELS
    degenerate = np.column_stack([column, column, np.full(300, 0.1)])
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(degenerate)
    assert np.isfinite(model.score_samples(degenerate)).all()
    assert ari(LABELS, model.labels_) == 1


def test_fewer_distinct_rows_than_clusters():
    with pytest.warns(ConvergenceWarning, match="Only 2 of the 3"):
        model = GaussianMixture(3, random_state=0).fit(np.eye(3)[LABELS // 2])
    np.testing.assert_array_equal(model.labels_, LABELS // 2)
    assert np.isfinite(model.score(X))


def test_warns_when_cut_short():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert not GaussianMixture(3, max_iter=1).fit(X).converged_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_components": 301}, "301, but n_samples=300"),
        ({"ridge": 0}, "ridge"),
        ({"covariance_type": "tied"}, "got 'tied'"),
        ({"dtype": "float16"}, "got 'float16'"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**settings).fit(X)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_checks_of_scikit_learn():
    results = check_estimator(GaussianMixture(3, n_init=1), on_fail=None, on_skip=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []
