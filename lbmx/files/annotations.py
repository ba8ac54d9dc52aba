"""Write a model's clusters into the AnnData that it was fitted on."""

from typing import Any

import numpy as np
import pandas as pd

from lbmx.views.cells import check_same


def annotate(model: Any, adata: Any, key: str = "lbmx") -> None:
    """Add the columns `key` (the cluster) and `key_probability` to `adata.obs` and `adata.var`.

    The rows' memberships go to `adata.obsm[key]`. Clusters are categories named "0", "1" and so
    on, as scanpy's are; in a mixed table a column's begins with its set.

    Examples
    --------
    >>> import anndata, lbmx
    >>> adata = anndata.AnnData(np.kron(np.ones((6, 4)), np.eye(2)))
    >>> annotate(lbmx.LatentBlockModel(2, random_state=0).fit(adata), adata)
    >>> adata.obs["lbmx"].tolist()[:4]
    ['0', '1', '0', '1']
    """
    if not hasattr(adata, "obs_names"):
        raise TypeError(f"`adata` must be an AnnData; got {type(adata).__name__}.")
    tables = model.row_table(), model.column_table()
    check_same(model._fitted, adata.shape, np.asarray(adata.obs_names), np.asarray(adata.var_names))
    for axis, table in zip(("obs", "var"), tables, strict=True):
        names = table["cluster"].astype(str)
        names = table["set"].astype(str) + " " + names if "set" in table else names
        order = table.sort_values(["set", "cluster"] if "set" in table else "cluster").index
        getattr(adata, axis)[key] = pd.Categorical(names, names[order].unique())
        getattr(adata, axis)[f"{key}_probability"] = table["probability"].to_numpy()
    adata.obsm[key] = model._fitted.solution.memberships[0].copy()
