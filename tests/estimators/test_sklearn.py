import pytest
from sklearn.utils.estimator_checks import check_estimator

import lbmx

LBM_EXCEPTIONS = {}
SBM_EXCEPTIONS = {}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "exceptions"),
    [(lbmx.LatentBlockModel, LBM_EXCEPTIONS), (lbmx.StochasticBlockModel, SBM_EXCEPTIONS)],
)
def test_estimator_checks(kind, exceptions):
    results = check_estimator(
        kind(2, random_state=0), expected_failed_checks=exceptions, on_fail=None
    )
    failed = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    assert not failed
    assert {each["check_name"] for each in results if each["status"] == "xfail"} == set(exceptions)
