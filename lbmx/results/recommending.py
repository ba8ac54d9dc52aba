"""Each row's best columns, or each node's likeliest new links."""

from typing import Any

import numpy as np
import pandas as pd

from lbmx.arguments import at_least
from lbmx.data.alignment import positions
from lbmx.data.matrix import Matrix
from lbmx.model.column_sets import levels_of
from lbmx.results import prediction
from lbmx.results.cell_features import is_numeric, is_ordered
from lbmx.results.result import FitResult

_CELLS = 2**20  # predicted at a time


def _taken(matrix: Matrix, rows: np.ndarray, zero_is_absence: bool) -> np.ndarray:
    cells = Matrix(matrix.values[rows], matrix.fill).to_dense().values
    return ~np.isnan(cells) & ((cells != 0) | (not zero_is_absence))


def recommend(
    fitted: FitResult, rows: Any, n: int, exclude: Matrix | None, covariates: Any
) -> pd.DataFrame:
    at_least(1, n=n)
    family, d = fitted.parts[0].family, fitted.shape[1]
    levels = levels_of(family)
    unordered = levels and not (is_numeric(levels) and is_ordered(family))
    if fitted.mixed or family.cell_shape or unordered:
        raise ValueError(
            "`recommend` ranks columns by their expected value, so the cells must be numbers on "
            "one scale: not categories, vectors or a mixed table."
        )
    rows = np.ravel(positions(fitted.names(0), slice(None) if rows is None else rows, "`rows`"))
    # A rating of 0 is a rating, but a count or a link of 0 is what a recommendation would fill.
    absence = exclude is not None and bool(
        exclude.profile.binary
        or family.name in ("poisson", "negative_binomial")
        or exclude.profile.observed >= np.prod(exclude.shape) - fitted.graph * d
        or exclude.zeros
    )
    frames = []
    for own in np.array_split(rows, max(1, -(-len(rows) * d // _CELLS))):
        scores = prediction.predict_positions(fitted, own[:, None], np.arange(d), covariates)
        if exclude is not None:
            scores[_taken(exclude, own, absence)] = -np.inf
        if fitted.graph:
            scores[np.arange(len(own)), own] = -np.inf
        best = np.argsort(-scores, 1, kind="stable")[:, :n]
        found = np.take_along_axis(scores, best, 1)
        line, rank = np.nonzero(found > -np.inf)
        table = {
            "row": fitted.names(0)[own[line]].to_numpy(),
            "rank": rank + 1,
            "column": fitted.names(1)[best[line, rank]].to_numpy(),
            "score": found[line, rank],
        }
        frames.append(pd.DataFrame(table))
    return pd.concat(frames, ignore_index=True)
