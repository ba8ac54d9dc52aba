import numpy as np
import pytest
from scipy.spatial.distance import pdist

from lbmx.metrics import ari
from models import (
    beta,
    bradley_terry,
    latent_positions,
    negative_binomial,
    planted_partition,
    poisson_regression,
    potts_prior,
    student_t,
    zero_inflated,
)
from tests.recovery import aligned, assert_recovered

SHAPE = 120, 90
slow = pytest.mark.slow


@pytest.mark.parametrize(
    "script", [zero_inflated, pytest.param(beta, marks=slow), poisson_regression]
)
def test_a_script_recovers_its_model(script):
    assert_recovered(*script.main(SHAPE), rtol=0.12, atol=0.06)


@pytest.mark.slow
def test_the_planted_partition():
    assert_recovered(*planted_partition.main(120), atol=0.01)


@slow
def test_the_negative_binomial_recovers_contrasts():
    drawn, model = negative_binomial.main(SHAPE)
    assert ari(drawn.row_labels, model.row_labels_) > 0.95
    true, found = (
        negative_binomial.contrasts(x["rate"]) for x in (aligned(drawn, model), model.params_)
    )
    np.testing.assert_allclose(found, true, 0.1)
    assert model.params_["concentration"] == pytest.approx(4, rel=0.15)


@slow
def test_student_t_survives_the_outliers_that_break_the_gaussian():
    drawn, model, gaussian = student_t.main(SHAPE)
    assert_recovered(drawn, model)
    assert ari(drawn.row_labels, gaussian.row_labels_) < 0.5


@slow
def test_the_tiers_of_players():
    drawn, model = bradley_terry.main()
    assert ari(drawn.labels, model.labels_) > 0.95
    np.testing.assert_allclose(np.diff(np.sort(model.params_["strength"])), [1.2] * 3, atol=0.1)
    assert model.params_["home"] == pytest.approx(0.3, abs=0.05)


@slow
def test_the_latent_positions():
    drawn, model = latent_positions.main()
    assert ari(drawn.labels, model.labels_) > 0.95
    true, found = (np.sort(pdist(x["position"])) for x in (drawn.params, model.params_))
    np.testing.assert_allclose(found, true, atol=0.1)


@slow
def test_the_potts_prior_finds_its_pull_and_helps_the_labels():
    labels, model, alone = potts_prior.main()
    assert ari(labels, model.row_labels_) > ari(labels, alone) + 0.05
    np.testing.assert_allclose(model.row_coefficients_[1], 0.9, atol=0.3)
