"""From what users pass to a matrix of their own, which is never modified."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import check_array

from lbmx.data import memory
from lbmx.data.graphs import from_networkx
from lbmx.data.matrix import Matrix
from lbmx.data.named import NamedMatrix
from lbmx.data.operators.streamed import StreamedMatrix, file_bytes, streams


def as_pandas(X: Any) -> Any:
    """A Polars, Arrow or other library's table as a DataFrame. Anything else is left as it is."""
    table = None if isinstance(X, pd.DataFrame) else nw.from_native(X, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        table = table.collect()
    if not isinstance(table, nw.DataFrame):
        return X

    def convert(column: nw.Series) -> Any:  # one by one, since `to_pandas` would need pyarrow
        if isinstance(column.dtype, nw.Enum):
            return pd.Categorical(column.to_list(), list(column.dtype.categories), ordered=True)
        if column.null_count() and not (column.dtype.is_numeric() or column.dtype.is_temporal()):
            gappy = pd.Series(column.to_list())  # Arrow's `to_numpy` gives a null some level
            return gappy.astype("boolean") if column.dtype == nw.Boolean else gappy
        return column.to_numpy()

    return pd.DataFrame({column.name: convert(column) for column in table.iter_columns()})


def _plain_types(frame: pd.DataFrame) -> pd.DataFrame:
    """Arrow's strings and dictionaries as pandas' own."""
    arrow = [
        j for j, t in enumerate(frame.dtypes) if isinstance(t, pd.ArrowDtype) and t.kind in "OU"
    ]
    frame = frame.copy(deep=False) if arrow else frame
    for j in arrow:
        column = frame.iloc[:, j]
        if hasattr(column.dtype.pyarrow_dtype, "ordered"):
            frame.isetitem(j, column.array.__arrow_array__().to_pandas().array)
        else:
            frame.isetitem(j, column.to_numpy(object, na_value=None))
    return frame


def in_memory(data: Any) -> Any:
    """A backed AnnData's cells, read whole. Any others are left as they are."""
    if hasattr(data, "to_memory") or type(data).__module__.startswith("h5py"):
        cure = "To leave it there, save its X dense or as CSR, and fit a LatentBlockModel."
        memory.require(file_bytes(data), "Reading the whole matrix from its file", cure)
        return data.to_memory() if hasattr(data, "to_memory") else np.asarray(data)
    return data


def as_named(X: Any, backed: bool = False) -> NamedMatrix:
    """Separate the names from the cells, which stay a DataFrame if they were one.

    With `backed`, those of a large AnnData may stay in its file, for `as_matrix` to stream.
    """
    if isinstance(X, NamedMatrix):
        return X
    if isinstance(X, pd.DataFrame):
        return NamedMatrix(_plain_types(X), *(axis.to_numpy() for axis in X.axes))
    if (frame := as_pandas(X)) is not X:  # its columns have names, and its rows have none
        return replace(as_named(frame), row_names=None)
    if hasattr(X, "obs_names"):  # AnnData, perhaps backed by a file
        if (data := X.X) is None:
            raise ValueError("The AnnData has no X. Set one of its layers as X.")
        data = data if backed and streams(data) else as_named(in_memory(data)).data
        return NamedMatrix(data, np.asarray(X.obs_names), np.asarray(X.var_names))
    if hasattr(X, "dims") and hasattr(X, "indexes") and len(X.dims) > 1:  # xarray
        rows, columns = (X.indexes[k].to_numpy() if k in X.indexes else None for k in X.dims[:2])
        return NamedMatrix(as_named(np.asarray(X)).data, rows, columns)
    if hasattr(X, "is_directed"):
        return from_networkx(X)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    if not getattr(X, "is_fully_addressable", True):  # a JAX array that other processes share
        shards = {shard.index[0].start or 0: shard.data for shard in X.addressable_shards}
        X = np.concatenate([shards[start] for start in sorted(shards)])
    if not sp.issparse(X):
        X = np.asarray(X)
        if X.ndim == 2 and X.dtype.kind in "US":
            return NamedMatrix(pd.DataFrame(X))
    return NamedMatrix(X)


def is_text(column: pd.Series) -> bool:
    """Whether a column holds categories, and not numbers."""
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer")
    return isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype)


def _frame_values(frame: pd.DataFrame) -> Any:
    if frame.shape[1] and all(
        isinstance(t, pd.SparseDtype) and t.fill_value == 0 for t in frame.dtypes
    ):
        return frame.sparse.to_coo()
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind in "mMc":
            raise ValueError(f"The column {frame.columns[j]!r} holds {dtype}, not real numbers.")
    try:
        return frame.to_numpy(
            np.float32 if (frame.dtypes == np.float32).all() else float, na_value=np.nan
        )
    except (TypeError, ValueError):
        name = next((name for name, column in frame.items() if is_text(column)), None)
        if name is None:
            return frame.astype("Float64").to_numpy(float, na_value=np.nan)
        raise ValueError(
            f"The column {name!r} holds text, not numbers. Drop it, or use family='categorical' "
            "or family='auto'."
        ) from None


def as_matrix(data: Any, unstored: str = "zero") -> Matrix:
    """Floating-point cells: a contiguous array, or CSR with sorted, distinct entries."""
    if unstored not in ("zero", "missing"):
        raise ValueError(f"`unstored` must be 'zero' or 'missing'; got {unstored!r}.")
    if isinstance(data, Matrix):
        return data
    if streams(data):
        return StreamedMatrix(data, lambda rows: _checked(rows, unstored))
    return _checked(data, unstored)


def _checked(data: Any, unstored: str) -> Matrix:
    if isinstance(data, pd.DataFrame):
        data = _frame_values(data)
    elif data.dtype == object:
        data = np.where(pd.isna(data), np.nan, data)
    # Small integers are exact in float32; repeated entries are added only after the conversion.
    dtype = np.float32 if data.dtype.itemsize <= 2 or data.dtype == np.float32 else np.float64
    if sp.issparse(data) and data.dtype.kind != "c" and data.dtype != dtype:
        data = data.tocoo()
        data = sp.coo_array((data.data.astype(dtype), data.coords), data.shape)
    data = check_array(data, "csr", dtype=dtype, order="C", ensure_all_finite=False, allow_nd=True)
    if data.ndim > 3 - sp.issparse(data) or (not data.size and not sp.issparse(data)):
        raise ValueError(f"Cells must be shaped (n, d), or dense (n, d, m); got {data.shape}.")
    if not sp.issparse(data):
        return Matrix(data)
    data = sp.csr_array(data)
    if not data.has_canonical_format:
        data = data.copy()
        data.sum_duplicates()
    return Matrix(data, np.nan if unstored == "missing" else 0.0)


def take_columns(named: NamedMatrix, columns: np.ndarray | None) -> NamedMatrix:
    if columns is None:
        return named
    data = in_memory(named.data)
    data = data.tocsr() if sp.issparse(data) else data
    data = data.iloc[:, columns] if isinstance(data, pd.DataFrame) else data[:, columns]
    names = columns if named.column_names is None else named.column_names[columns]
    return replace(named, data=data, column_names=names)


def name_cell(named: NamedMatrix, row: int, column: int) -> str:
    """A cell's position, with its names where it has some."""
    names = [
        x if x is None else x[i] for x, i in ((named.row_names, row), (named.column_names, column))
    ]
    notes = [
        "" if x is None or str(x) == str(i) else f" ({str(x)!r})"
        for x, i in zip(names, (row, column), strict=True)
    ]
    return f"row {row}{notes[0]}, column {column}{notes[1]}"


def as_covariates(
    covariates: Mapping[str, Any] | None, shape: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """Arrays shaped (n, 1), (1, d) or (n, d), with any trailing axes."""
    if not isinstance(covariates, Mapping | None):
        raise TypeError("`covariates` must be a dict from the family's argument names to arrays.")
    n, d = shape[:2]
    checked = {}
    for name, given in (covariates or {}).items():
        if sp.issparse(given):
            what = f"The covariate {name!r}, which is held dense,"
            memory.require(8.0 * given.shape[0] * given.shape[1], what, "Fit fewer rows.")
        array = given.toarray() if sp.issparse(given) else np.asarray(given)
        if array.ndim < 2 or array.shape[0] not in (1, n) or array.shape[1] not in (1, d):
            raise ValueError(
                f"The covariate {name!r} has shape {array.shape}. It must be ({n}, 1) for rows, "
                f"(1, {d}) for columns or ({n}, {d}) for cells, with any trailing axes."
            )
        if array.dtype.kind not in "biuf":
            raise ValueError(f"The covariate {name!r} must hold numbers; it holds {array.dtype}.")
        checked[name] = array
    return checked


def finite_covariates(covariates: dict[str, np.ndarray], matrix: Matrix) -> dict[str, np.ndarray]:
    """A covariate may be missing only where its cell is; there it takes one of its other values."""
    filled = dict(covariates)
    for name, array in covariates.items():
        if (gaps := ~np.isfinite(array)).any():
            seen = ~np.isnan(matrix.to_dense().values).reshape(*matrix.values.shape[:2], -1).any(2)
            wrong = seen & gaps.reshape(*array.shape[:2], -1).any(2)
            if wrong.any() or gaps.all():
                row, column = np.unravel_index(wrong.argmax(), wrong.shape)
                raise ValueError(
                    f"The covariate {name!r} is not finite at row {row}, column {column}. Fill it "
                    "in, or make that cell NaN."
                )
            filled[name] = np.where(gaps, array[~gaps][0], array)
    return filled
