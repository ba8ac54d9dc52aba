"""AnnData goes in, and gets its clusters back."""

import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import lbmx

anndata = pytest.importorskip("anndata")


def test_labels_are_written_back(counts, tmp_path):
    X = counts.X
    adata = anndata.AnnData(X)
    model = lbmx.LatentBlockModel((3, 2), random_state=0).fit(adata)
    adata.X = sp.csr_matrix(adata.X)
    lbmx.annotate(model, adata, "block")
    adata.write_h5ad(tmp_path / "cells.h5ad")

    adata = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert list(adata.obs["block"].cat.categories) == ["0", "1", "2"]
    assert_array_equal(adata.obs["block"].astype(int), counts.model.row_labels_)
    assert_array_equal(adata.var["block"].astype(int), counts.model.column_labels_)
    assert_array_equal(adata.obsm["block"].max(1), adata.obs["block_probability"])


def test_other_cells_are_refused(counts):
    adata = anndata.AnnData(counts.X[::-1])
    with pytest.raises(ValueError, match="rows have other names or order"):
        lbmx.annotate(counts.model, adata)
    assert adata.obs.empty
