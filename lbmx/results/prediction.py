"""What a fitted model says of single cells."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import logsumexp, softmax

from lbmx.data.alignment import covariates_by_name, positions
from lbmx.data.arrays import one_hot
from lbmx.data.intake import as_covariates, as_matrix, in_memory
from lbmx.data.named import NamedMatrix
from lbmx.families import cellwise
from lbmx.model.column_sets import check_cells, levels_of, own_covariates, read_cells
from lbmx.results.cell_features import (
    feature_labels,
    features,
    is_numeric,
    is_ordered,
    level_features,
)
from lbmx.results.placing import cell_scores, place
from lbmx.results.result import FitResult, Part
from lbmx.results.rows import Rows

_MOST_IMPUTED = 2**28  # cells of a dense result


class Standing(NamedTuple):
    """Some rows under a fit: their memberships, and the parts with their effects."""

    fitted: FitResult
    memberships: np.ndarray
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, fitted: FitResult, rows: Rows | None = None) -> "Standing":
        """By default, the fitted rows."""
        if rows is None or rows.axis is None:
            return cls(fitted, fitted.solution.memberships[0], fitted.parts)
        placed = place(fitted, rows)
        scores = cell_scores(fitted, rows) if fitted.seen else placed.scores
        return cls(fitted, softmax(scores + np.log(fitted.solution.weights[0]), 1), placed.parts)

    def at_cells(
        self,
        function: Callable,
        i: int,
        cells: Sequence[np.ndarray],
        covariates: Mapping,
        missing: bool = False,
        **own: np.ndarray,
    ) -> np.ndarray:
        """A function of `cellwise`, at cells given by these rows and by columns of part i."""
        fitted, encoding = self.fitted, self.parts[i].encoding
        other = fitted.solution.memberships[fitted.sides[i]]
        sizes = encoding.smoothed_sizes((len(self.memberships), len(other)))
        inputs = dict(covariates) | encoding.effects.inputs

        def take(at: np.ndarray) -> dict:
            rows, columns = cells[0][at], cells[1][at]
            shares = {"rows": self.memberships[rows], "columns": other[columns]}
            given = {name: x / x.sum(1, keepdims=True, dtype=float) for name, x in shares.items()}
            given |= {name: x[at] for name, x in own.items()}
            return given | {"inputs": cellwise.inputs_at(rows, columns, sizes, inputs)}

        params = fitted.selections[i].missing(fitted.params[i]) if missing else fitted.params[i]
        count, width = len(cells[0]), sum(x.size for x in params.values())
        return cellwise.over_cells(function, encoding.distribution, params, count, take, width)

    def expected(self, i: int, *where: Any, nearest: bool = False) -> np.ndarray:
        """Means; but the most probable level where levels have no mean, or `nearest` wants one."""
        found, family = self.at_cells(cellwise.expectation, i, *where), self.parts[i].family
        if not (levels := levels_of(family)) or not len(found):
            return found
        if is_numeric(levels) and is_ordered(family) and not nearest:
            return found @ np.array(levels)
        return np.array(levels, None if is_numeric(levels) else object)[found.argmax(1)]


def _mean(found: list[np.ndarray]) -> np.ndarray:
    """Over an ensemble. One fit alone may give levels, which have no mean."""
    return found[0] if len(found) == 1 else np.mean(found, 0)


def _positions(fitted: FitResult, rows: Any, columns: Any) -> tuple[np.ndarray, np.ndarray]:
    rows = positions(fitted.names(0), rows, "`rows`")
    return rows, positions(fitted.names(1), columns, "`columns`")


def _by_part(
    fitted: FitResult, rows: np.ndarray, columns: np.ndarray, covariates: Any, find: Callable
) -> np.ndarray:
    """Put together `find(i, cells, covariates, chosen, shape)` over the parts, in that shape."""
    try:
        rows, columns = np.broadcast_arrays(rows, columns)
    except ValueError:
        raise ValueError(
            f"`rows` and `columns` list cells in pairs, but have shapes {rows.shape} "
            f"and {columns.shape}."
        ) from None
    covariates = covariates_by_name(covariates, fitted.row_names, fitted.column_names)
    given, found, places = as_covariates(covariates, fitted.shape), [], []
    for i, part in enumerate(fitted.parts):
        own = pd.Index(fitted.columns(part)).get_indexer(columns.ravel())
        if len(chosen := np.flatnonzero(own >= 0)):
            cells = rows.ravel()[chosen], own[chosen]
            taken = own_covariates(part.family.bind(given), part.columns, given)
            found.append(find(i, cells, taken, chosen, rows.shape))
            places.append(chosen)
    if not found:
        return np.zeros(rows.shape)
    result = np.concatenate(found)[np.argsort(np.concatenate(places))]
    return result.reshape(rows.shape + result.shape[1:])


def predict_cells(fitted: FitResult, rows: Any, columns: Any, covariates: Any) -> np.ndarray:
    return predict_positions(fitted, *_positions(fitted, rows, columns), covariates)


def predict_positions(
    fitted: FitResult, rows: np.ndarray, columns: np.ndarray, covariates: Any
) -> np.ndarray:
    def find(i: int, cells: tuple, given: Mapping, *_: Any) -> np.ndarray:
        return _mean([Standing.of(each).expected(i, cells, given) for each in fitted.ensemble])

    return _by_part(fitted, rows, columns, covariates, find)


def log_predictive(
    fitted: FitResult, i: int, cells: Sequence[np.ndarray], values: np.ndarray, covariates: Mapping
) -> np.ndarray:
    """The log-likelihood of checked values of part i, with levels as their positions."""
    value = values.astype(float)
    found = [
        Standing.of(each).at_cells(cellwise.log_predictive, i, cells, covariates, value=value)
        for each in fitted.ensemble
    ]
    return logsumexp(found, 0) - np.log(len(found))


def score_cells(
    fitted: FitResult, rows: Any, columns: Any, values: Any, covariates: Any
) -> np.ndarray:
    def find(i: int, cells: tuple, given: Mapping, chosen: np.ndarray, shape: tuple) -> np.ndarray:
        part = fitted.parts[i]
        try:
            own = np.broadcast_to(values, shape + part.family.cell_shape)
        except ValueError:
            raise ValueError(
                f"`values` has shape {np.shape(values)}, for cells of shape {shape}."
            ) from None
        own = own.reshape(-1, 1, *part.family.cell_shape)[chosen]
        named = NamedMatrix(own.astype(object) if own.dtype.kind == "U" else own, chosen)
        matrix, _ = read_cells(named, part.family, "zero")
        if not part.family.covariates:
            check_cells(named, matrix, part.family, {})
        value = matrix.values[:, 0].astype(float)
        found = log_predictive(fitted, i, cells, value, given)
        return np.where(np.isnan(value).reshape(len(value), -1).any(1), np.nan, found)

    return _by_part(fitted, *_positions(fitted, rows, columns), covariates, find)


def impute(fitted: FitResult, rows: Rows) -> Any:
    ensemble = [Standing.of(each, rows) for each in fitted.ensemble]
    data = in_memory(rows.named.data)
    if isinstance(data, pd.DataFrame):
        filled: Any = data.copy()
    elif sp.issparse(data) and rows.matrices[0].fill == 0:
        filled = as_matrix(data).values.copy()
    elif sp.issparse(data):
        if np.prod(data.shape) > _MOST_IMPUTED:
            raise ValueError(
                f"A filled {data.shape} matrix is dense and too large: use predict_cells."
            )
        filled = as_matrix(data, "missing").to_dense().values
    else:
        filled = data.copy() if data.dtype == object else as_matrix(data).values.copy()
    for i, (part, matrix) in enumerate(zip(fitted.parts, rows.matrices, strict=True)):
        if matrix.sparse and matrix.fill == 0:
            cells = [axis[np.isnan(matrix.stored)] for axis in matrix.positions()]
        else:
            gaps = np.isnan(matrix.to_dense().values).reshape(*matrix.shape, -1)
            cells = list(gaps.any(2).nonzero())
        if fitted.graph:
            cells = [axis[cells[0] != cells[1]] for axis in cells]
        if not len(cells[0]):
            continue
        frame = isinstance(filled, pd.DataFrame)
        nearest = frame and any(
            isinstance(t, pd.CategoricalDtype) for t in filled.dtypes.iloc[fitted.columns(part)]
        )
        where = cells, rows.covariates[i], True
        values = _mean([each.expected(i, *where, nearest=nearest) for each in ensemble])
        at, columns = cells[0], fitted.columns(part)[cells[1]]
        if frame:
            for j in np.unique(columns):
                _fill_column(filled, j, at[columns == j], values[columns == j])
        else:
            old = filled[at, columns]
            filled[at, columns] = np.where(pd.isna(old), values, old)
    return filled


def _fill_column(frame: pd.DataFrame, j: int, at: np.ndarray, values: np.ndarray) -> None:
    column = frame.iloc[:, j].copy()
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.add_categories(pd.Index(values).difference(column.cat.categories))
    elif values.dtype != object:
        column = column.astype(float)
    column.iloc[at] = values
    frame.isetitem(j, column)


def feature_names(fitted: FitResult) -> list[str]:
    """The names of `group_means`' columns."""
    return [
        f"{fitted.prefix(part)}group{l}{label and '_'}{label}"
        for part, side in zip(fitted.parts, fitted.sides, strict=True)
        for l in range(fitted.solution.sizes[side])
        for label in feature_labels(part.family)
    ]


def group_means(fitted: FitResult, rows: Rows, whole: Callable[[], Rows]) -> np.ndarray:
    """Each row's mean over each group of columns; the model's, where the row has no cell there.

    `whole` gives the rows with all that the model needs of them.
    """
    solution, blocks = fitted.solution, []
    for i, (part, side) in enumerate(zip(fitted.parts, fitted.sides, strict=True)):
        marks = one_hot(solution.partition.labels[side], solution.sizes[side]).astype(float)
        layers = []
        for layer, offset in features(part.family, rows.matrices[i]):
            totals, counts = layer.sums(0, marks)
            layers.append(np.where(counts > 0.5, offset + totals / np.maximum(counts, 1), np.nan))
        means = np.stack(layers, 2)
        if len((gaps := np.isnan(means).any(2).nonzero())[0]):
            # The surest column of the group stands for it.
            cells = gaps[0], solution.memberships[side].argmax(0)[gaps[1]]
            standing = Standing.of(fitted, given := whole())
            model = standing.at_cells(cellwise.expectation, i, cells, given.covariates[i])
            table = level_features(part.family)
            means[gaps] = model.reshape(len(model), -1) if table is None else model @ table
        blocks.append(means.reshape(len(means), -1))
    return np.hstack(blocks)
