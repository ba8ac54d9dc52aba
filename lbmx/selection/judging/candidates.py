"""The short table of models that the judge tries, keyed by facts about the cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtr, ndtr

from lbmx import families
from lbmx.constants import STANDARD_ERRORS, STRAY_SHARE
from lbmx.data.matrix import Matrix
from lbmx.model.effects.distributions import link
from lbmx.model.effects.values import BATCHES, LEVELS, NAMES
from lbmx.model.spec import CellSpec
from lbmx.model.strays import count_bounds, real_bounds, stray_cells
from lbmx.selection.dataset import Observed

# In a larger graph, effects on the log-odds take far longer than sizes, and links are seldom dense.
_MOST_LOGITS = 2**22  # cells
_COMPARED = 16  # columns whose correlations are looked at

Cells = tuple[CellSpec, ...]


@dataclass(frozen=True)
class Facts:
    """Each is true or false of the cells, but for a few stray ones."""

    two_values: bool
    whole: bool
    none_negative: bool
    often_zero: bool  # 0 is the commonest value
    mostly_zero: bool

    @classmethod
    def of(cls, matrix: Matrix, some: Matrix) -> "Facts":
        """`some` are rows of the matrix that are in memory."""
        profile = matrix.profile
        zeros, sample = profile.observed - profile.nonzero, some.sample(20_000)
        repeats = np.unique(sample[sample != 0], return_counts=True)[1]
        commonest = repeats.max(initial=0) / max(repeats.sum(), 1) * profile.nonzero
        return cls(
            matrix.distinct(2) is not None and (profile.binary or profile.high > profile.low),
            profile.whole,
            profile.low >= 0 or _few(matrix, count_bounds(matrix)),
            zeros > max(commonest, 1),
            zeros > profile.nonzero,
        )


def _uncorrelated(matrix: Matrix) -> bool:
    """Whether columns are less correlated than independent ones, as principal components are."""
    if matrix.sparse or matrix.cell_shape or min(matrix.shape) < 2:
        return False
    parts = (np.c_[np.ones(x.height), x.values[:, :_COMPARED]] for _, x in matrix.pieces())
    sums = matrix.gather(np.array([x.T @ x for x in parts])).sum(0)
    spread = sums[1:, 1:] - np.outer(sums[0, 1:], sums[0, 1:]) / sums[0, 0]
    with np.errstate(all="ignore"):
        found = spread / np.sqrt(np.outer(np.diag(spread), np.diag(spread)))
    squares = matrix.shape[0] * found[np.triu_indices(len(found), 1)] ** 2
    return bool(chdtr(len(squares), squares.sum()) < ndtr(-STANDARD_ERRORS))


def _few(matrix: Matrix, bounds: np.ndarray) -> bool:
    return len(stray_cells(matrix, bounds)) <= max(STRAY_SHARE * matrix.profile.nonzero, 1)


def _has_strays(matrix: Matrix) -> bool:
    """A long tail has more cells on the way out than beyond the bounds, and stray cells do not."""
    near, far = (len(stray_cells(matrix, real_bounds(matrix, share))) for share in (0.5, 1))
    return far > near - far and _few(matrix, real_bounds(matrix))


class Table(NamedTuple):
    """`groups` hold models of the same cells under the same measure, which ICL can compare.

    The `views` only claim to show the rows' clusters, and the cells are then reported as `shown`
    says: by a spec, or else by the last group's best.
    """

    groups: list[list[Any]]
    views: list[Any]
    shown: Any = None


def _variants(
    term: Observed, plain: CellSpec, options: Sequence[tuple[str, ...]]
) -> Iterator[CellSpec]:
    """A family with each of these effects, or with those that were asked for."""
    asked = term.asked
    forms = plain.family.closed_forms
    blocks = "pooled" if term.graph and asked.pooled and forms and forms.massive else "free"
    plain = replace(plain, held=asked.held, n_factors=asked.n_factors or 0, blocks=blocks)
    specs = [
        replace(plain, effects=x) for x in (options if asked.effects is None else [asked.effects])
    ]
    yield from [] if asked.irrelevant else specs
    # An irrelevant column has its own level, and its own unit if the others have theirs.
    if asked.irrelevant or (asked.irrelevant is None and term.wide):
        if asked.effects is None and link(plain.family) == "identity":
            specs = [specs[0], replace(plain, effects=NAMES[1:])][: len(specs)]
        # Effects on the log-odds, and factors of counts, have no closed forms for tied blocks.
        if link(plain.family) == "logit":
            specs = [x for x in specs if not (x.effects or x.n_factors or term.known.beyond_levels)]
        specs = [x for x in specs if not (x.n_factors and link(x.family) == "log")]
        if asked.irrelevant and not specs:
            raise ValueError(
                "`irrelevant_columns` cannot go with effects, batches or an offset on 0 and 1, or "
                "with factors on counts."
            )
        yield from (replace(spec, blocks="irrelevant") for spec in specs)


def _named(term: Observed) -> Table:
    """A family that the user gave. One that takes `exposure` has sizes, as it does by itself."""
    family: Any = term.asked.family
    plain, options = CellSpec(family), [()]
    if link(family) == "log" and not (term.graph and family.closed_forms):
        built_in = type(family.declaration) in families.SAVED_AS.values()
        options = [LEVELS]  # type: ignore[list-item]
        if term.asked.effects is None and not built_in:
            term = replace(term, asked=replace(term.asked, held=True))
    return Table([list(_variants(term, plain, options))], [])


def _table(term: Observed, matrix: Matrix) -> Table:
    """`matrix` has all the term's cells, of which the term may hold a sample."""
    if term.asked.family:
        return _named(term)
    facts, profile, asked = Facts.of(matrix, term.matrix), matrix.profile, term.asked
    kind: Any = "binary" if profile.binary else "counts" if profile.counts else "reals"
    counted = facts.none_negative and (facts.whole or facts.often_zero)
    if term.known.offset is not None:  # whose meaning follows from the type of the cells
        facts, counted = replace(facts, two_values=profile.binary), profile.counts
    poisson = CellSpec(families.poisson(), strays=profile.low < 0, cells=kind)
    shared = CellSpec(families.gaussian(shared_variance=True), cells=kind)
    groups, views, shown = list[list[CellSpec]](), list[CellSpec](), None
    given = asked.effects is not None or asked.n_factors or asked.irrelevant
    free = not (given or asked.raw or term.mask or term.known.offset is not None)

    # A reduction's axes share a unit, and their spreads are all that shows of a pattern.
    if (
        free
        and not (facts.whole or term.graph or term.known.beyond_levels)
        and _uncorrelated(matrix)
    ):
        return Table(
            [[replace(shared, transform="axes")]], [replace(shared, transform="directions")], shared
        )
    if facts.two_values:
        recoded = None if profile.binary else "rarer"
        bernoulli = CellSpec(families.bernoulli(), transform=recoded, cells=kind)
        poisson = replace(
            poisson, strays=False, transform=recoded if profile.mean <= 0.5 else "rarer"
        )
        large = (term.graph or term.mask) and np.prod(matrix.shape, dtype=float) > _MOST_LOGITS
        if (
            large
            or asked.held
            or (asked.irrelevant and asked.effects)
            or (BATCHES[0] in term.known.rows and term.known.offset is None)
            or NAMES[2] in (asked.effects or ())
        ):
            groups.append(
                []
                if asked.effects or term.known.beyond_levels
                else list(_variants(term, bernoulli, [()]))
            )
            groups[0] += (
                [] if asked.effects == () and groups[0] else _variants(term, poisson, [LEVELS])
            )
        else:
            groups.append(list(_variants(term, bernoulli, [(), LEVELS])))
        views.append(replace(poisson, effects=LEVELS, held=True))
        shown = shared if recoded else bernoulli
    elif counted:
        groups.append(list(_variants(term, poisson, [(), LEVELS])))
        counts = replace(poisson, effects=LEVELS, held=True)
        views.append(counts if term.graph else replace(counts, effects=NAMES))
        shown = views[0] if facts.mostly_zero or profile.variance > profile.mean else None
        if facts.often_zero:
            views += [replace(counts, transform=x) for x in ("damped", "presence")[term.graph :]]
    if not (
        groups
        and (facts.two_values or facts.mostly_zero or asked.held or term.known.offset is not None)
    ):
        options = [(), LEVELS, NAMES][: 1 if facts.mostly_zero else 3 - term.graph]
        group = list(_variants(term, shared, options))
        if not facts.mostly_zero:  # where a block of zeros would have no variance
            pliant = replace(shared, family=families.gaussian())
            group += _variants(term, pliant, options[::2])
            # An informative column has less variance within clusters than its scale says.
            odd = [x for x in group if x.blocks == "irrelevant" and asked.effects is None]
            odd = [x for x in odd if (x.family == pliant.family) != bool(x.effects)]
            group = [x for x in group if x not in odd]
        if not (facts.mostly_zero or term.graph) and _has_strays(term.matrix):
            group += [replace(spec, strays=True) for spec in group]
        groups.insert(len(groups) if facts.whole else 0, group)
    if not (facts.mostly_zero or facts.two_values or term.graph):
        views += [replace(shared, transform=x) for x in ("range", "ranks", "logs", "directions")]
    # Where most cells are missing, a view's neighbours would share few of them.
    return Table(groups, views if free and not matrix.mostly_missing else [], shown)


def _zipped(lists: Sequence[Sequence[Any]]) -> list[Any]:
    """The i-th entry of each list, or its last, for as long as any has more."""
    return [tuple(x[min(i, len(x) - 1)] for x in lists) for i in range(max(map(len, lists)))]


def candidates(terms: Sequence[Observed], matrices: Sequence[Matrix]) -> Table:
    """Candidate i gives each term its i-th option, so that several terms make no longer a table."""
    tables = [_table(term, matrix) for term, matrix in zip(terms, matrices, strict=True)]
    groups = [_zipped(own) for own in _zipped([table.groups for table in tables])]
    views = []
    if any(table.views for table in tables):
        views = _zipped([table.views or table.groups[-1][-1:] for table in tables])
    return Table(groups, views, tuple(table.shown for table in tables))
