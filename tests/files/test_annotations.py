"""AnnData goes in, and gets its clusters back."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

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


def test_a_fit_on_a_part_annotates_the_whole_by_name(counts, tmp_path):
    model, X = counts
    whole = X.assign(other=1).iloc[::-1, ::-1]
    whole.loc["extra"] = 2
    adata = anndata.AnnData(np.log1p(whole), layers={"counts": sp.csr_matrix(whole)})
    lbmx.annotate(model, adata, layer="counts")
    adata.write_h5ad(tmp_path / "cells.h5ad")

    adata = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert_array_equal(adata.obs["lbmx"][X.index].astype(int), model.row_labels_)
    assert_array_equal(adata.var["lbmx"][X.columns].astype(int), model.column_labels_)
    assert adata.obs.loc["extra"].isna().all()
    assert adata.var.loc["other"].isna().all()
    group = X.loc[:, model.column_labels_ == 1].sum(axis=1)
    expected = X.sum(axis=1) * group.sum() / X.to_numpy().sum()
    assert_allclose(adata.obs["lbmx_group1"][X.index], group / expected)
    assert_array_equal(adata.obsm["X_lbmx"][:, 1], adata.obs["lbmx_group1"])
    assert_array_equal(adata.uns["lbmx"]["blocks"]["rate"], model.params_["rate"])
    best, ranking = (
        lbmx.diagnostics.markers(model, X, 3).query("cluster == 0"),
        adata.uns["lbmx_markers"],
    )
    assert list(ranking["names"]["0"][:3]) == list(best["name"])
    assert_allclose(2 ** ranking["logfoldchanges"]["0"][:3], best["fold_change"])

    with pytest.warns(UserWarning, match="totals are not those.*`layer`"):
        lbmx.annotate(model, adata)
    assert "X_lbmx" not in adata.obsm
    assert list(adata.obs) == ["lbmx", "lbmx_probability"]


def test_other_cells_are_refused(counts):
    adata = anndata.AnnData(counts.X.add_prefix("new", axis=0))
    with pytest.raises(ValueError, match="None of the model's rows"):
        lbmx.annotate(counts.model, adata)
    assert adata.obs.empty
