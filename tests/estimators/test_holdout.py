"""Held-out cells are a fair sample of the observed ones, and nothing else changes."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from lbmx.data.graphs import without_loops
from lbmx.data.holdout import hide
from lbmx.data.matrix import Matrix


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("form", ["dense", "zeros unstored", "gaps unstored"])
def test_each_observed_cell_is_as_likely_to_be_hidden(form, symmetric):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((12, 12)) < 0.2, np.nan, rng.poisson(0.7, (12, 12)))
    matrix = Matrix(np.triu(X) + np.triu(X, 1).T if symmetric else X)
    if form != "dense":
        matrix = matrix.to_sparse(0.0 if form == "zeros unstored" else np.nan)
    matrix = without_loops(matrix)[0] if symmetric else matrix
    X, times = matrix.to_dense().values.copy(), np.zeros((12, 12))
    for _ in range(300):
        kept, rows, columns, values = hide(matrix, rng, symmetric, 0.25)
        expected = X.copy()
        expected[rows, columns] = np.nan
        if symmetric:
            expected[columns, rows] = np.nan
        assert kept.sparse == matrix.sparse
        assert_array_equal(kept.to_dense().values, expected)
        assert_array_equal(values, X[rows, columns])
        times[rows, columns] += 1
    assert_array_equal(matrix.to_dense().values, X)
    eligible = np.triu(~np.isnan(X), 1) if symmetric else ~np.isnan(X)
    assert not times[~eligible].any()
    assert np.abs(times[eligible] / 300 - 0.25).max() < 0.1


def test_a_vast_sparse_matrix_gives_a_bounded_number():
    matrix = Matrix(sp.eye_array(10**5, format="csr", dtype=np.float32))
    kept, rows, columns, _ = hide(matrix, np.random.default_rng(0), False, 0.1, most=500)
    assert len(rows) == kept.profile.gaps == 500
    assert rows.max() > 9e4 < columns.max()
    assert kept.values.has_canonical_format


def test_a_vector_is_hidden_whole():
    kept, rows, _, values = hide(Matrix(np.ones((5, 4, 3))), np.random.default_rng(0), False, 0.1)
    assert (len(rows), values.shape, kept.profile.gaps) == (2, (2, 3), 6)
