"""The embedding's singular vectors, where cells of many levels make the matrix wide."""

import numpy as np
import pandas as pd

from lbmx import LatentBlockModel
from lbmx.metrics import ari
from lbmx.selection.starting import spectral


def test_a_wide_matrix_gives_its_leading_singular_vectors_with_no_gram_matrix():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(200, 5)) @ rng.normal(size=(5, 900)) + rng.normal(size=(200, 900))
    turn, singular = spectral._principal(wide.astype("f4"), None, 8)
    vectors, values, _ = np.linalg.svd(wide, full_matrices=False)
    np.testing.assert_allclose(singular[:5], values[:5], rtol=1e-3)
    np.testing.assert_allclose(np.abs((wide @ turn).T @ vectors)[:5, :5], np.eye(5), atol=0.01)


def test_groups_are_found_among_forty_levels_in_a_dozen_columns():
    rng = np.random.default_rng(0)
    rows, columns = np.arange(240) % 8, np.arange(12) % 3
    usual = rng.integers(40, size=(8, 3))[rows][:, columns]
    codes = np.where(rng.random(usual.shape) < 0.7, usual, rng.integers(40, size=usual.shape))
    X = "level " + pd.DataFrame(codes).astype(str)
    model = LatentBlockModel((8, 3), init="kmeans", n_init=4, random_state=0).fit(X)
    assert ari(rows, model.labels_) > 0.95
