"""From matrices or graphs over time to the one term of a fit."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln

from lbmx import families
from lbmx.data.curves import unit_times
from lbmx.data.intake import as_matrix, name_cell
from lbmx.data.matrix import Matrix
from lbmx.data.named import NamedMatrix
from lbmx.data.slices import Slices
from lbmx.data.timed import Timed
from lbmx.estimators.reading import Reading, read_table
from lbmx.families.categories import Levelled
from lbmx.families.closed_forms import Units
from lbmx.families.family import SUPPLIED, Family
from lbmx.model.cells.inflated import InflatedCells, as_declared, stand_ins
from lbmx.model.column_sets import family_for
from lbmx.model.effects.distributions import located
from lbmx.model.effects.values import NAMES
from lbmx.model.encoding import Encoded, Encoding
from lbmx.model.spec import CellSpec
from lbmx.results.result import FitResult, Part
from lbmx.selection.dataset import Observed
from lbmx.selection.judging.candidates import candidates
from lbmx.selection.task import Term


def _check_counts(named: NamedMatrix) -> None:
    if stray := as_matrix(named.data).first(lambda x: (x < 0) | (x != np.rint(x)) | np.isinf(x)):
        raise ValueError(
            f"The cell at {name_cell(named, *stray[:2])} is {stray[2]:.9g}, not a count. For other "
            "cells, give a `family`, such as 'auto'."
        )


def counts(data: Slices, cells: Matrix) -> Timed:
    """Cells that suit the zero-inflated model."""
    data.each(_check_counts)
    if not isinstance(cells, Timed):
        raise ValueError("The zero-inflated model needs unstored cells that are 0, not missing.")
    return cells


def inflated_term(cells: Timed, times: np.ndarray) -> Term:
    if not cells.profile.nonzero:
        raise ValueError("Every count is 0 or missing.")
    own: Any = InflatedCells.of(cells, unit_times(times))
    constant = -cells.total(lambda x: gammaln(x + 1))
    encoded = Encoded(own, Encoding(own.family, Units()), constant, cells.profile.observed)
    return Term(encoded, (0, 1), False, stand_ins(cells))


def unrolled(fitted: FitResult, params: dict[str, np.ndarray]) -> FitResult:
    """The fit as that of one matrix, in which the zero-inflated model is a declared family."""
    if (flat := fitted.unrolled).parts:
        return flat
    encoding, own = as_declared(params["rate"], params["sparsity"][fitted.masks[0].nonzero()[0]])
    solution = replace(flat.solution, params=(own,), draws=None, spread=None)
    return FitResult.of(replace(flat.table, parts=(Part(None, None, encoding),)), solution)


def as_stored(cells: Matrix, family: Family | None) -> NamedMatrix:
    """Zeros stay unstored where they are most of the cells, unless they may be moved or recoded."""
    moved = family is not None and (located(family) or isinstance(family.declaration, Levelled))
    moved |= cells.profile.low < 0 or 2 * cells.profile.nonzero >= cells.profile.observed
    return NamedMatrix(cells.explicit() if moved and isinstance(cells, Timed) else cells)


def read(plain: Any, data: Slices, cells: Matrix) -> Reading:
    """`plain` is the estimator of one period."""
    family = None if plain.family == "auto" else families.as_family(plain.family)
    for name, argument in family.arguments.items() if family else ():
        if name not in SUPPLIED and argument.default is argument.empty:
            raise ValueError(f"A dynamic model takes no covariates, and the family needs {name!r}.")
    told = {step.directed for step in data.steps}
    directed = True if True in told else False if told == {False} else None
    try:
        return read_table(plain, replace(as_stored(cells, family), directed=directed), data.graph)
    except ValueError as error:
        if " at row " in str(error):
            data.each(partial(read_table, plain, graph=data.graph))
        raise


def models(term: Observed) -> list[CellSpec]:
    """The usual candidates that ICL can compare, and that take the cells as they are."""
    asked, profile = term.asked.effects or (), term.matrix.profile
    found = [cells for (cells,) in candidates([term], [term.matrix]).groups[0]]
    found = [x for x in found if not (x.transform or x.strays)]
    found = [x for x in found if NAMES[2] in asked or NAMES[2] not in x.effects]
    return found or [CellSpec(families.as_family(family_for(profile)), asked)]
