"""Write a model's results into an AnnData, where scanpy keeps its own."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from lbmx.data.named import NamedMatrix
from lbmx.data.operators.streamed import streams
from lbmx.diagnostics.markers import column_scores
from lbmx.io.options import listing
from lbmx.results.cell_features import has_effects, relative_means
from lbmx.results.result import FitResult
from lbmx.views.matrices import fitted_of

_MARKERS = 100  # for each cluster
_CELLS = 2**22  # that are read at once


def _places(fitted: FitResult, axis: int, given: pd.Index) -> np.ndarray:
    """Where each fitted row (axis 0) or column is among the given ones; -1 if it is absent."""
    own, noun = fitted.names(axis).astype(str), ("rows", "columns")[axis]
    if (fitted.column_names if axis else fitted.row_names) is None or own.equals(given):
        if len(own) != len(given):
            raise ValueError(
                f"The model was fitted on {len(own):,} {noun} with no names, and `adata` has "
                f"{len(given):,}. Fit it on a part of the AnnData, such as adata[:, genes]."
            )
        return np.arange(len(own))
    known = np.flatnonzero(given.isin(own))
    if not len(known):
        raise ValueError(
            f"None of the model's {noun} ({listing(own, 3)}) is in `adata` ({listing(given, 3)})."
        )
    if not (own.is_unique and given[known].is_unique):
        cure = f"adata.{('obs', 'var')[axis]}_names_make_unique()"
        raise ValueError(f"Names of {noun} repeat, so they cannot be matched: call {cure} first.")
    return np.append(known, -1)[given[known].get_indexer(own)]


def _spread(values: np.ndarray, places: np.ndarray, length: int, fill: Any = np.nan) -> np.ndarray:
    """The fitted items' values, for all the given ones."""
    whole = np.full((length, *values.shape[1:]), fill, values.dtype)
    whole[places[places >= 0]] = values[places >= 0]
    return whole


def _part(cells: Any, places: list[np.ndarray]) -> Any:
    """The fitted cells, read a few lines at a time, so that the others may stay in their file."""
    if streams(cells) and all(map(np.array_equal, places, map(np.arange, cells.shape))):
        return cells
    axis = int(getattr(cells, "format", None) == "csc")
    lines, step = np.sort(places[axis]), max(1, _CELLS // cells.shape[1 - axis])
    runs = np.split(lines, range(step, len(lines), step))
    parts = [(cells[:, run].T if axis else cells[run])[:, places[1 - axis]] for run in runs]
    whole = sp.vstack(parts, "csr") if sp.issparse(parts[0]) else np.vstack(parts)
    whole = whole[np.searchsorted(lines, places[axis])]
    return whole.T if axis else whole


def _fitted_cells(model: Any, cells: Any, places: list[np.ndarray]) -> NamedMatrix:
    if cells is None or min(map(np.min, places)) < 0:
        raise ValueError("`adata` lacks some of the fitted cells.")
    X = NamedMatrix(_part(cells, places))
    rows = model._rows(X, None, values_only=True)
    for mean, matrix in zip(
        model._fitted.extras.get("cell_means", ()), rows.matrices, strict=False
    ):
        if abs(matrix.profile.mean - mean) > 1e-4 * (abs(mean) + matrix.profile.variance**0.5):
            raise ValueError("The totals are not those of the fitted cells.")
    for old, new in zip(model._fitted.table.parts, rows.parts(model._fitted), strict=True):
        plain = old.encoding.sizes and not old.encoding.effects.beyond_levels
        if plain and not np.allclose(old.encoding.sizes[0], new.encoding.sizes[0], 1e-3):
            raise ValueError("The rows' totals are not those of the fitted cells.")
    return X


def _ranking(model: Any, X: NamedMatrix, names: np.ndarray, key: str) -> dict[str, Any] | None:
    """The markers, laid out as `scanpy.tl.rank_genes_groups` leaves them."""
    scores, *others = column_scores(model, X)
    if others:
        return None
    score = np.nan_to_num([*scores.values()][-1], nan=0.0, posinf=np.inf, neginf=-np.inf)
    order, groups = (
        np.argsort(-score, 0, "stable")[:_MARKERS],
        list(map(str, range(score.shape[1]))),
    )
    # The clusters were found on these very cells, so there are no honest p-values.
    unknown = np.full(score.shape, np.nan)
    fields = {"scores": score, "logfoldchanges": np.log2(scores.get("fold_change", unknown))}
    fields |= {"pvals": unknown, "pvals_adj": unknown}
    columns = {name: np.take_along_axis(x, order, 0) for name, x in fields.items()}
    columns["names"] = names.astype(object)[order]
    found = {
        name: pd.DataFrame(x, columns=groups).to_records(index=False) for name, x in columns.items()
    }
    for name, own in ("pts", "share_inside"), ("pts_rest", "share_outside"):
        if own in scores and pd.Index(names).is_unique:
            found[name] = pd.DataFrame(scores[own], names, groups)
    return found | {
        "params": {"groupby": key, "reference": "rest", "method": "lbmx", "use_raw": False}
    }


def _module_scores(model: Any, X: NamedMatrix) -> np.ndarray:
    means = np.asarray(model.transform(X))
    if not has_effects(model._fitted):
        return means
    return relative_means(model._fitted, model._rows(X, None, values_only=True), means)


def _parameters(model: Any) -> dict[str, Any]:
    fitted = model._fitted
    blocks = {
        fitted.prefix(part) + name: np.asarray(x)
        for part, own in zip(fitted.parts, fitted.params, strict=True)
        for name, x in part.family.by_scope(own).items()
    }
    settings = {
        "n_clusters": np.array(fitted.solution.sizes),
        "family": ", ".join(part.family.name for part in fitted.parts),
    }
    return {"params": settings, "blocks": blocks, "criteria": dict(fitted.solution.criteria)}


def annotate(model: Any, adata: Any, key: str = "lbmx", *, layer: str | None = None) -> None:
    """Write a model's clusters, module scores, markers and parameters into an AnnData.

    Rows and columns are matched by name, so a fit on chosen cells or genes annotates the whole
    AnnData. Those outside the fit get missing values.

    Parameters
    ----------
    model : fitted block model
        A model of the AnnData's cells, or of a part of them.
    adata : AnnData
        It is changed in place.
    key : str
        What the new entries' names begin with.
    layer : str, optional
        The layer that holds the fitted cells, if `adata.X` no longer does. Without those cells,
        module scores and markers are left out, with a warning.

    Notes
    -----
    `obs[key]`, `var[key]`
        The clusters: categories named "0", "1" and so on. In a mixed table a column's begins with
        its set. `key_probability` is the probability of that cluster.
    `obsm[key]`
        The rows' memberships.
    `obsm["X_key"]`, `obs["key_group0"]`, ...
        Module scores: each row's mean over each group of columns, with the fitted sizes and effects
        taken out. Counts are then observed over expected.
    `uns["key_markers"]`
        The first 100 markers of each cluster, as `scanpy.tl.rank_genes_groups` lays them out.
    `uns[key]`
        The settings in "params", the blocks' parameters in "blocks", and the "criteria".

    Examples
    --------
    >>> import anndata, lbmx
    >>> adata = anndata.AnnData(np.kron(np.ones((6, 4)), np.eye(2)))
    >>> annotate(lbmx.LatentBlockModel(2, random_state=0).fit(adata[:, :6]), adata)
    >>> adata.var["lbmx"].tolist()
    ['0', '1', '0', '1', '0', '1', nan, nan]
    """
    if not hasattr(adata, "obs_names"):
        raise TypeError(f"`adata` must be an AnnData; got {type(adata).__name__}.")
    if layer is not None and layer not in adata.layers:
        raise ValueError(f"`adata` has no layer {layer!r}; it has {list(adata.layers)}.")
    fitted = fitted_of(model)
    places = [_places(fitted, *each) for each in enumerate([adata.obs_names, adata.var_names])]
    scores = ranking = None
    if not fitted.graph:
        try:
            X = _fitted_cells(model, adata.X if layer is None else adata.layers[layer], places)
            scores = _spread(_module_scores(model, X), places[0], adata.n_obs)
            ranking = _ranking(model, X, np.asarray(adata.var_names[places[1]]), key)
        except ValueError as error:
            warnings.warn(
                f"Module scores and markers are left out. {error} If a layer holds the fitted "
                "cells, name it with `layer`.",
                stacklevel=2,
            )

    tables = model.row_table(), model.column_table()
    for axis, table, at, length in zip(("obs", "var"), tables, places, adata.shape, strict=True):
        names = table["cluster"].astype(str)
        names = table["set"].astype(str) + " " + names if "set" in table else names
        order = table.sort_values(["set", "cluster"] if "set" in table else "cluster").index
        labels = _spread(names.to_numpy(object), at, length, None)
        getattr(adata, axis)[key] = pd.Categorical(labels, names[order].unique())
        chances = _spread(table["probability"].to_numpy(), at, length)
        getattr(adata, axis)[f"{key}_probability"] = chances
    adata.obsm[key] = _spread(fitted.solution.proba(0), places[0], adata.n_obs)
    adata.uns[key] = _parameters(model)

    # What an earlier model left under this key would not match the new clusters.
    for name in [x for x in adata.obs if re.fullmatch(rf"{re.escape(key)}_group\d+", str(x))]:
        del adata.obs[name]
    for store, name, value in (
        (adata.obsm, f"X_{key}", scores),
        (adata.uns, f"{key}_markers", ranking),
    ):
        store.pop(name, None)
        if value is not None:
            store[name] = value
    if scores is not None and scores.shape[1] == fitted.solution.sizes[1] and not fitted.mixed:
        columns = {f"{key}_group{l}": x for l, x in enumerate(scores.T)}
        adata.obs = pd.concat([adata.obs, pd.DataFrame(columns, adata.obs_names)], axis=1)
