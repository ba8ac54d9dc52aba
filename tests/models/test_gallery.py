import numpy as np
import pytest

from lbmx.metrics import ari
from models import (
    beta,
    negative_binomial,
    planted_partition,
    poisson_regression,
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
