import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.utils.estimator_checks import check_estimator

import lbmx

SPARSE = dict.fromkeys(
    ["check_estimator_sparse_array", "check_estimator_sparse_matrix"],
    "reads a classifier's tags from whatever has predict_proba; test_sparse_formats stands in",
)
LBM_EXCEPTIONS = SPARSE | {"check_clustering": "asks for 3 clusters of 2 columns"}
SBM_EXCEPTIONS = SPARSE | {"check_clustering": "gives 50 points of the plane, and not a graph"}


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


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", [lbmx.LatentBlockModel, lbmx.StochasticBlockModel])
def test_sparse_formats(kind):
    labels = np.arange(40) % 2
    X = np.random.default_rng(0).random((40, 40)) < np.where(labels[:, None] == labels, 0.7, 0.1)
    np.fill_diagonal(X, False)
    for container in sp.csr_array, sp.csr_matrix:
        for name in "csr", "csc", "coo", "lil", "dok", "dia", "bsr":
            given = container(X.astype(float)).asformat(name)
            model = kind(2, init="spectral", random_state=0).fit(given)
            assert lbmx.metrics.ari(labels, model.labels_) == 1
            assert lbmx.metrics.ari(labels, model.predict(given)) == 1
