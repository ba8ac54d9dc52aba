"""The family and the effects that `family="auto"` takes, with the reason in words."""

from dataclasses import dataclass, replace

import numpy as np

from lbmx import families
from lbmx.data.matrix import Matrix
from lbmx.estimators import evidence
from lbmx.families.family import Family
from lbmx.model.effects import clipped

_SIZES = "row", "column"
_WILD = 6.0  # robust deviations from its column's median, past which a cell is an outlier
_FEW_WILD = 10
_NARROW = 100  # columns, up to which a table with many zeros is still one of measurements
_MOST_STUDENT = 10**5  # cells; the family has no closed forms


@dataclass(frozen=True)
class Choice:
    """`reasons` are clauses about the data. Cells are pulled in to `limits`, if there are any."""

    family: Family
    reasons: tuple[str, ...] = ()
    effects: tuple[str, ...] = ()
    limits: np.ndarray | None = None
    wild: int = 0  # the number of cells that lie far from all the others


def choose(matrix: Matrix, graph: bool, sized: bool, robust: bool) -> Choice:
    """`sized` allows the degree correction, and `robust` a family with no exact ICL."""
    profile = matrix.profile
    axes = [axis for axis in (0, 1) if sized and matrix.shape[1 - axis] > 10]
    if profile.binary:
        if profile.mean < 0.2 and any(evidence.has_hubs(matrix, axis, graph) for axis in axes):
            reason = "the cells are 0 or 1, and some rows or columns are hubs, with far more ones"
            return Choice(families.poisson(), (reason,), _SIZES)
        wide = 0 in axes and not graph and matrix.shape[1] > _NARROW and profile.mean < 0.5
        if wide and evidence.has_hubs(matrix, 1, graph) and evidence.has_own_levels(matrix, 0):
            reason = "the cells are 0 or 1, and each row and column has its own share of ones"
            return Choice(families.poisson(), (reason,), _SIZES)
        return Choice(families.bernoulli(), ("the cells are 0 or 1",))
    mostly_zero = profile.nonzero < profile.observed / 3
    doubt = evidence.saturating if mostly_zero else evidence.not_counts
    if profile.counts and not (graph and mostly_zero) and (why := doubt(matrix)):
        return _measures(matrix, graph, robust, f"the cells are whole numbers that {why}", True)
    often_zero = profile.nonzero < 0.95 * profile.observed and matrix.shape[1] > _NARROW
    if not (profile.counts or (profile.low >= 0 and (mostly_zero if graph else often_zero))):
        return _measures(matrix, graph, robust, "the cells are real numbers", False)

    reason = "the cells are " + ("counts" if profile.whole else "weights, many of them 0")
    choice = Choice(families.poisson(), (reason,))
    if graph:
        if any(evidence.has_hubs(matrix, axis, graph) for axis in axes):
            return replace(choice, reasons=(reason, "some nodes are hubs"), effects=_SIZES)
        return choice if profile.whole else _measures(matrix, graph, robust, reason, False)
    if not profile.whole:
        return replace(choice, effects=("column_scale",))
    if ratio := evidence.overdispersed(matrix):
        excess = f"they vary {ratio:.1f} times as much as Poisson's law allows"
        return replace(choice, reasons=(reason, excess), effects=("column_scale",))
    return choice


def _measures(matrix: Matrix, graph: bool, robust: bool, reason: str, stepped: bool) -> Choice:
    """Numbers on a scale, which may have only a few steps.

    A block's own variance would chase ties and far cells, so with many of those it is shared.
    """
    profile, (n, d) = matrix.profile, matrix.shape
    if not (stepped or graph) and evidence.tied(matrix):
        reason, shared = f"{reason} with many ties", True
    else:
        shared = stepped
    choice = plain = Choice(families.gaussian(shared_variance=shared), (reason,))
    if (
        profile.nonzero < profile.observed / 2 and (graph or d > _NARROW)
    ) or profile.high == profile.low:
        return choice
    if profile.observed < n * d / (2 if stepped else 4):
        names = tuple(x for axis, x in enumerate(_SIZES) if evidence.has_own_levels(matrix, axis))
        if "row" in names and not graph:
            own = "most are missing, and each row has a level of its own, as raters do"
            return Choice(families.gaussian(shared_variance=True), (reason, own), names)

    median, spread, common = evidence.spreads(matrix)
    floor = np.median(spread) if common else 0
    reach = (_WILD + 60 / np.maximum(matrix.margins[1][1], 1)) * np.maximum(spread, floor)
    limits = np.array([median - reach, median + reach])
    if graph:
        limits[0], limits[1] = limits[0].min(), limits[1].max()
    under, over = evidence.outliers(matrix, limits)
    heavy = min(under, over) > 3 + profile.observed / 2000
    if under + over:
        far = f"{under + over:,} of them lie" if under + over > 1 else "one of them lies"
        tails = "their tails are heavy" if heavy else f"{far} far out"
        choice = replace(choice, reasons=(reason, tails), limits=limits, wild=under + over)
    if not (stepped or graph) and evidence.are_components(matrix):
        choice = plain if choice.wild > _FEW_WILD else choice  # a component may mark a small group
        rotated = "the columns look like principal components, whose spreads should be kept"
        family, reasons = families.gaussian(shared_variance=True), (*choice.reasons, rotated)
        return replace(choice, family=family, reasons=reasons, effects=("column",))
    if not graph:
        if choice.wild > _FEW_WILD:
            choice = replace(choice, family=families.gaussian(shared_variance=True))
        choice = _levelled(choice, clipped(matrix, choice.limits), common)
    if heavy and robust and n * d <= _MOST_STUDENT:
        return replace(choice, family=families.student_t(), wild=0)
    return choice


def _levelled(choice: Choice, matrix: Matrix, common: bool) -> Choice:
    """With the effects that a table needs. Its columns may span a `common` range."""
    reasons, effects = choice.reasons, choice.effects
    if evidence.unlike_columns(matrix):
        reasons += ("each column has its own " + ("level" if common else "units"),)
        effects += ("column",) if common else ("column", "column_scale")
    if evidence.levels_hide_shapes(matrix, "column_scale" in effects):
        reasons += ("each row has an overall level that would hide its pattern",)
        effects = ("row", *effects)
    if not effects:
        return choice
    family = families.gaussian(shared_variance=True)
    return replace(choice, family=family, reasons=reasons, effects=effects)
