"""A user's data with some cells set aside, and a fitted model's score on them."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lbmx.data.graphs import asymmetric_pair, without_loops
from lbmx.data.holdout import hide
from lbmx.data.intake import as_matrix, is_text
from lbmx.data.matrix import Matrix
from lbmx.data.named import NamedMatrix, absent_cells


@dataclass(frozen=True, eq=False)
class HeldOut:
    """`kept` is the data to fit, in which the cells at `rows` and `columns` are missing."""

    kept: NamedMatrix
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def scores(self, model: Any, covariates: Any) -> np.ndarray:
        """The log-likelihood of each cell."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*taken as positions")
            return model.score_cells(self.rows, self.columns, self.values, covariates=covariates)


def _typed(column: pd.Series) -> pd.Series:
    """A column in a type that keeps its meaning, and its levels, when some cells are missing."""
    if column.dtype == bool:
        return column.astype("boolean")
    if is_text(column) and not isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(pd.CategoricalDtype(sorted(column.dropna().unique(), key=str)))
    return column


def hold_out(
    named: NamedMatrix, share: float, unstored: str, graph: bool, rng: np.random.Generator
) -> HeldOut:
    """If the matrix is symmetric, a cell's mirror image is hidden too: it would give it away."""
    data = named.data
    if isinstance(data, np.ndarray) and data.dtype == object and data.ndim == 2:
        data = pd.DataFrame(data).infer_objects()
    worded = isinstance(data, pd.DataFrame) and any(
        is_text(column) or column.dtype.kind == "b" for _, column in data.items()
    )
    if worded:
        codes = pd.factorize(data.to_numpy(object).ravel())[0].reshape(data.shape)
        matrix = Matrix(np.where(codes < 0, np.nan, codes))
    else:
        matrix = as_matrix(data, absent_cells(named, unstored))
    square = matrix.shape[0] == matrix.shape[1]
    if graph and square:
        matrix = without_loops(matrix)[0]
    kept, rows, columns, values = hide(matrix, rng, square and not asymmetric_pair(matrix), share)
    if not worded:
        return HeldOut(replace(named, data=kept.values), rows, columns, values)
    frame = pd.concat([_typed(column) for _, column in data.items()], axis=1)
    frame = frame.mask(np.isnan(kept.values))
    return HeldOut(replace(named, data=frame), rows, columns, data.to_numpy(object)[rows, columns])
