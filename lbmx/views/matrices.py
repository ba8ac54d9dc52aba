"""Any fit as one or more plain matrices: its table, its linked tables, its times or its records.

Each is a `FitResult` of one table, so the plots and the page are written once, against that.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from lbmx.data.alignment import check_names
from lbmx.data.intake import as_matrix, as_named, as_pandas
from lbmx.data.named import NamedMatrix
from lbmx.data.slices import matched
from lbmx.estimators.searched import SearchedModel
from lbmx.families import poisson
from lbmx.families.closed_forms import Units
from lbmx.model.effects.known import take_batches
from lbmx.model.encoding import Encoding
from lbmx.results.result import FitResult, Part, key_text
from lbmx.selection.fitting import Outcome
from lbmx.views.blocks import is_adjusted
from lbmx.views.panel import as_text


def fitted_of(model: Any, kind: type[SearchedModel] = SearchedModel) -> FitResult:
    if not isinstance(model, kind):
        wanted = "block model" if kind is SearchedModel else kind.__name__
        raise TypeError(f"The first argument is a fitted {wanted}; got {type(model).__name__}.")
    check_is_fitted(model)
    return model._fitted


def keys(fitted: FitResult) -> list:
    """What names each matrix: a table's key, a time as text, or None for the only one."""
    if fitted.tables[0].kind == "periods":
        return as_text(fitted.extras["times"])
    return [table.key for table in fitted.tables]


def title(key: Any) -> str:
    if not isinstance(key, tuple):
        return key or ""
    return f"{key[0]} \N{MULTIPLICATION SIGN} {key[1]}" + "".join(f" ({x})" for x in key[2:])


def number(model: Any, table: Any) -> int:
    """That of the matrix which a user names by its key or its time. By default, the first."""
    known = keys(fitted_of(model))
    wanted = table if table is None or isinstance(table, tuple) else as_text([table])[0]
    if wanted not in (None, *known):
        raise ValueError(f"`table` must be one of {known}; got {table!r}.")
    return 0 if wanted is None else known.index(wanted)


def lines_of(frame: pd.DataFrame, key: Any) -> pd.DataFrame:
    """Those about one matrix, if the frame is about several. That of texts has their links."""
    if "table" not in frame:
        return frame
    return frame[frame["table"] == (key_text(key) if key else "links")].drop(columns="table")


def topic_names(model: Any, words: int = 3) -> tuple[str, ...]:
    leading = model.top_words(words).groupby("topic")["word"]
    return tuple(f"{q}: {', '.join(map(str, own))}" for q, own in leading)


def view(model: Any, i: int) -> FitResult:
    """The fit of one matrix. Without a third axis to hold them, `extras` has the parameters."""
    fitted = fitted_of(model)
    if fitted.views:
        return fitted.views[i]
    at: Any = np.s_[:, i] if fitted.table.kind == "periods" else ...
    shares = tuple(getattr(model, x + "_proba_")[at] for x in ("row", "column")[: 2 - fitted.graph])
    solution = replace(fitted.solution, memberships=shares, temperatures=(), effects=())
    blocks = solution.sizes[0], solution.sizes[-1]
    own: dict = {x: (y, None) for x, y in model.params_.items() if np.shape(y) == blocks}
    if fitted.table.kind == "texts":
        own = {"topics": (model.params_["topic_shares"], topic_names(model))}
        own["probability"] = model.params_["probability"], None
    part = Part(None, None, Encoding(poisson(), Units()))
    table = replace(fitted.table, parts=(part,), kind="cells")
    extras = {"blocks": own, "adjusted": any(is_adjusted(fitted, x) for x in fitted.parts)}
    return FitResult((table,), Outcome(solution, solution.sizes), extras=extras)


def _records(fitted: FitResult, X: Any) -> NamedMatrix:
    """Each pair's number of records."""
    records = as_pandas(X)
    records = records if isinstance(records, pd.DataFrame) else pd.DataFrame(list(records))
    records = records[["row", "column"]] if {"row", "column"} <= set(records) else records
    ends = [fitted.names(axis).get_indexer(records.iloc[:, axis]) for axis in (0, 1)]
    if np.min(ends) < 0:
        raise ValueError("These are not the fitted records: some have other rows or columns.")
    return NamedMatrix(sp.csr_array((np.ones(len(records)), ends), fitted.shape))


def _period(fitted: FitResult, X: Any, i: int) -> NamedMatrix:
    listed, count = isinstance(X, list | tuple), len(fitted.extras["times"])
    if (given := (len(X),) if listed else (X := as_named(X)).shape[2:]) != (count,):
        raise ValueError(f"This is not the fitted data, with {count} times: it has {sum(given)}.")
    if not listed:
        return replace(X, data=X.data[..., i])
    named, names = as_named(X[i]), (fitted.row_names, fitted.column_names)
    rows, columns = (
        matched([named], axis, (names[axis], fitted.shape[axis]), i)[2][0] for axis in (0, 1)
    )
    # The cells of the items that the period lacks are missing, or else unstored.
    if sp.issparse(named.data) or 0 in named.shape:
        own = sp.coo_array(named.data)
        cells = sp.csr_array((own.data, (rows[own.row], columns[own.col])), fitted.shape)
    else:
        cells = np.full(fitted.shape, np.nan)
        cells[np.ix_(rows, columns)] = as_matrix(named.data).to_dense().values
    return replace(named, data=cells, row_names=names[0], column_names=names[1], classes=None)


def data(model: Any, X: Any, i: int) -> NamedMatrix | None:
    """The cells of one matrix, if X has them. Their shape and names must be those of the fit."""
    fitted = fitted_of(model)
    table = fitted.tables[i if fitted.sets else 0]
    if X is None or (fitted.sets and isinstance(X, dict) and table.key not in X):
        return None
    if fitted.sets:
        if not isinstance(X, dict):
            raise TypeError(f"The data of linked tables are their dict; got {type(X).__name__}.")
        named = model.aligned({table.key: X[table.key]})[table.key]
    elif table.kind == "periods":
        named = _period(fitted, X, i)
    elif table.kind == "texts":
        named = _records(fitted, X)
    else:
        named = as_named(take_batches(X, fitted.extras.get("batch_column"), strict=False)[0])
    if named.shape[:2] != table.shape:
        raise ValueError(
            f"This is not the fitted data, of shape {table.shape}: it has {named.shape}."
        )
    check_names(table.row_names, named.row_names, "row")
    check_names(table.column_names, named.column_names, "column")
    return named
