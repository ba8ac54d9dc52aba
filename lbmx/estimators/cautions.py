"""What a user should be told about a fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lbmx.data.matrix import Matrix
from lbmx.estimators.fitted import Fitted
from lbmx.estimators.tables import mixing
from lbmx.inference.fitting import Outcome
from lbmx.inference.sampling import Draws

_MIXED = 1.1  # R-hat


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
            f"The chains have not mixed (R-hat {_worst_r_hat(solution.draws):.2f}): give the "
            "engine a longer `burn_in` and more `n_draws`."
            if solution.draws
            else f"The fit was still improving after {len(solution.history)} iterations: raise "
            "`max_iter` or `tol`."
        )


def _worst_r_hat(draws: Draws) -> float:
    arrays = [*draws.weights, *(x for part in draws.params for x in part.values())]
    return float(np.max([mixing(x)[0].max() for x in arrays]))


def checked_chains(outcome: Outcome) -> Outcome:
    """A sampler has converged if its chains agree."""
    if outcome.solution.draws is None:
        return outcome
    converged = _worst_r_hat(outcome.solution.draws) <= _MIXED
    return replace(outcome, solution=replace(outcome.solution, converged=converged))
