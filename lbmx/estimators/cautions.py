"""What a user should be told about a fit."""

from collections.abc import Iterator, Sequence

from sklearn.exceptions import ConvergenceWarning

from lbmx.data.matrix import Matrix
from lbmx.estimators.fitted import Fitted


def cautions(fitted: Fitted, matrices: Sequence[Matrix]) -> Iterator[Warning]:
    solution = fitted.solution
    for name, asked, size in zip(
        fitted.side_names, fitted.outcome.asked, solution.sizes, strict=True
    ):
        if size < asked:
            yield UserWarning(
                f"Only {size} of the {asked} {name.replace('_', ' ')}clusters have members: "
                f"clusters {list(range(size, asked))} were left empty, and are dropped."
            )
    for part, matrix, params in zip(fitted.parts, matrices, solution.params, strict=True):
        if part.family.forms and (text := part.family.forms.warning(matrix, params)):
            yield UserWarning(text)
    if not solution.converged and not fitted.outcome.interrupted:
        yield ConvergenceWarning(
            "The chains do not agree yet (R-hat above 1.1): give the engine a longer `burn_in` "
            "and more `n_draws`."
            if solution.draws
            else f"The fit was still improving after {len(solution.history)} iterations: raise "
            "`max_iter` or `tol`."
        )
