"""What a user should be told about a fit."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lbmx.data.intake import name_cell
from lbmx.data.matrix import Matrix
from lbmx.estimators.fitted import Fitted, Learnt
from lbmx.estimators.preparation import Prepared
from lbmx.families.cellwise import warning
from lbmx.model.effects import at_cells
from lbmx.model.gaps import has_slope

_CODED = 5  # times the span of a column's limits: a cell further out is seldom a measurement


def _far(limits: np.ndarray, extremes: list[float], rows: Matrix) -> np.ndarray:
    centre, span = (at_cells(rows, 1, x) for x in (limits.mean(0), np.ptp(limits, axis=0)))
    far = (np.abs(rows.stored - centre) > _CODED * span) & np.isin(rows.stored, extremes)
    return np.where(far, rows.stored, 0)


def about_search(fitted: Learnt) -> Iterator[Warning]:
    solution = fitted.solution
    for name, asked, size in zip(
        fitted.side_names, fitted.outcome.asked, solution.sizes, strict=True
    ):
        if size < asked:
            yield UserWarning(
                f"Only {size} of the {asked} {name.replace('_', ' ')}clusters have members: "
                f"clusters {list(range(size, asked))} were left empty, and are dropped."
            )
    if fitted.outcome.interrupted or fitted.outcome.late:
        cause = "was interrupted" if fitted.outcome.interrupted else "reached `max_time`"
        yield ConvergenceWarning(f"The fit {cause}: this is the best model that it had found.")
    elif not solution.converged:
        yield ConvergenceWarning(
            "The chains do not agree yet (R-hat above 1.1): give the engine a longer `burn_in` "
            "and more `n_draws`."
            if solution.draws
            else f"The fit was still improving after {len(solution.history)} iterations: raise "
            "`max_iter` or `tol`."
        )


def about_cells(fitted: Fitted, prepared: Prepared) -> Iterator[Warning]:
    for part, matrix, params in zip(
        prepared.parts, prepared.matrices, fitted.solution.params, strict=False
    ):
        encoding = part.encoding
        weights = encoding.cells == "reals" and part.family.name == "poisson"
        if not weights and (text := warning(part.family, matrix, params)):
            yield UserWarning(text)
        if (limits := encoding.effects.limits) is not None:
            far = matrix.map(partial(_far, limits, [matrix.profile.low, matrix.profile.high]))
            if first := far.first(lambda x: x != 0):
                place = name_cell(prepared.named, first[0], prepared.columns(part)[first[1]])
                yield UserWarning(
                    f"The cell at {place} is {first[2]:.9g}, very far from the rest of its column, "
                    "and the fit pulled it in. If it codes a missing value, make it NaN."
                )
        if fitted.masks and not has_slope(part.family):
            yield UserWarning(
                f"Under the family {part.family.name!r}, the chance of a gap depends on the block "
                "alone: its slope in the value needs 'gaussian', 'bernoulli' or 'poisson'."
            )
