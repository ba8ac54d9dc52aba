"""From one table of a user's, and the settings that concern its cells, to the terms of a fit."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lbmx import families
from lbmx.arguments import at_least, one_of
from lbmx.data.alignment import check_no_ids, check_nodes, covariates_by_name
from lbmx.data.graphs import asymmetric_pair, without_loops
from lbmx.data.hosts import all_names, spans_processes
from lbmx.data.intake import as_covariates, as_named, finite_covariates, name_cell, take_columns
from lbmx.data.matrix import Matrix
from lbmx.data.named import NamedMatrix, absent_cells
from lbmx.engines import Engine, as_chain, collapses
from lbmx.families.family import SUPPLIED, Family
from lbmx.inference.engine import Sampler
from lbmx.model import gaps
from lbmx.model.column_sets import (
    check_cells,
    check_structure,
    check_undirected,
    column_sets,
    family_for,
    own_covariates,
    read_cells,
)
from lbmx.model.effects.distributions import link
from lbmx.model.effects.known import as_batches, as_offset, known_effects, take_batches
from lbmx.model.effects.values import LEVELS, NAMES
from lbmx.results.result import Part, Table
from lbmx.selection.dataset import Asked, Observed

_BY_TYPE = families.Bernoulli, families.Poisson, families.Gaussian


@dataclass(frozen=True, eq=False)
class Reading:
    """A table, whose parts have no encodings yet, and its terms: the parts', then any masks'."""

    named: NamedMatrix
    table: Table
    terms: tuple[Observed, ...]

    def over(self, sides: tuple[int, ...], sources: list) -> "Reading":
        """The same table among larger label sets, in which each part has its `sources`."""
        terms = (
            replace(term, ends=(sides[0], side), sources=own)
            for term, side, own in zip(self.terms, sides[1:] * 2, sources * 2, strict=False)
        )
        shape = len(sources[0][0]), sum(len(columns) for _, columns in sources)
        return Reading(self.named, replace(self.table, sides=sides, shape=shape), tuple(terms))


def _graph_cells(named: NamedMatrix, matrix: Matrix, directed: bool | None) -> tuple[Matrix, bool]:
    """The cells with no diagonal, and whether the graph is undirected."""
    if matrix.shape[0] != matrix.shape[1] or matrix.shape[0] < 2:
        raise ValueError(
            f"A graph's matrix is square, with 2 nodes at least; got {matrix.shape[0]} sample(s) "
            f"and {matrix.shape[1]} feature(s). LatentBlockModel takes any shape."
        )
    check_nodes(named.row_names, named.column_names)
    matrix, loops = without_loops(matrix)
    if loops:
        warnings.warn(f"{loops} loop(s) were left out: the model has no diagonal.", stacklevel=5)
    pair = None if directed else asymmetric_pair(matrix)
    if pair and directed is not None:
        raise ValueError(
            f"The graph is not symmetric: the cell at {name_cell(named, *pair)} differs from "
            f"({pair[1]}, {pair[0]}). Use directed=True, or make it symmetric."
        )
    return matrix, not (directed or pair)


def _named_effects(value: Any) -> tuple[str, ...] | None:
    """The effects that a setting names, in their order; None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    names = () if value is None else (value,) if isinstance(value, str) else value
    if not (isinstance(names, tuple | list | set) and all(name in NAMES for name in names)):
        raise ValueError(f"`effects` must be 'auto', None, or some of {NAMES}; got {value!r}.")
    return tuple(name for name in NAMES if name in names)


def _possible(family: Family) -> tuple[str, ...]:
    if link(family) is None or (family.held and link(family) != "log"):
        return ()
    scaled = link(family) == "identity" or isinstance(family.declaration, families.Poisson)
    return NAMES if scaled else LEVELS


def _effects(model: Any, family: Family | None, mixed: bool, symmetric: bool) -> tuple[Any, bool]:
    """The effects that the settings ask for, if they say; and whether they are held."""
    names, corrected = _named_effects(model.effects), model.degree_corrected
    takes = family is None or link(family) == "log"
    if family and corrected and not (takes or mixed):
        raise ValueError(
            f"degree_corrected=True needs the Poisson family, or one that takes `exposure`; "
            f"{family.name!r} does not."
        )
    if names is None:
        plain = mixed and family is not None and family.closed_forms
        if takes and (corrected is not None or plain):
            return LEVELS * bool(corrected), bool(corrected)
        return None, False
    if family and (refused := [name for name in names if name not in _possible(family)]):
        if not mixed:
            raise ValueError(
                f"The family {family.name!r} has no effect {refused[0]!r}; it takes "
                f"{list(_possible(family))}. A declared family gives a site the scope "
                "'row' or 'column'."
            )
        names = tuple(name for name in names if name not in refused)
    if symmetric and names not in ((), LEVELS):
        raise ValueError(
            "An undirected graph's rows are its columns, so `effects` is None or "
            f"('row', 'column'); got {names}."
        )
    if corrected is not None and takes and {name in names for name in LEVELS} != {bool(corrected)}:
        raise ValueError(
            f"degree_corrected={corrected} contradicts effects={names or None}: the degree "
            "correction is the effects 'row' and 'column'. Give only one of the two settings."
        )
    return names, bool(names and takes and (corrected or (family and family.held)))


def _asked(model: Any, family: Family | None, mixed: bool, symmetric: bool) -> Asked:
    """Under a family that is named, "auto" adds further parts to the model only in a search."""
    count, irrelevant = getattr(model, "n_factors", 0), getattr(model, "irrelevant_columns", False)
    one_of("irrelevant_columns", irrelevant, ("auto", True, False))
    if not (isinstance(count, str) and count == "auto"):
        at_least(0, n_factors=count)
    sizes = model.n_clusters[0] if isinstance(model.n_clusters, tuple | list) else model.n_clusters
    searched = (
        isinstance(sizes, str | range) and model.criterion == "auto" and model.search == "greedy"
    )
    free = (
        not mixed
        and isinstance(model.init, str)
        and (family is None or (searched and isinstance(family.declaration, _BY_TYPE)))
    )
    if count not in ("auto", 0) and (mixed or (family and (family.held or link(family) is None))):
        raise ValueError(
            "`n_factors` needs one family for all the columns: a built-in one of numbers, or one "
            "that takes `exposure`."
        )
    if irrelevant is True and family and not family.conjugate:
        raise ValueError(
            f"`irrelevant_columns` needs a family with closed forms; {family.name!r} has none."
        )
    last = as_chain(model.engine)[-1]
    return Asked(
        family,
        *_effects(model, family, mixed, symmetric),
        (None if free else 0) if count == "auto" else count,
        (None if free and not collapses(last) else False) if irrelevant == "auto" else irrelevant,
        # Draws and intervals are of use only in the data's units.
        isinstance(last, Sampler) or type(last).posterior is not Engine.posterior,
        family is None or free,
    )


def read_table(
    model: Any,
    X: Any,
    graph: bool,
    covariates: Mapping[str, Any] | None = None,
    batch: Any = None,
    offset: Any = None,
) -> Reading:
    X, batch = take_batches(X, batch)
    named, terms, parts, symmetric = as_named(X, backed=not graph), [], [], False
    if named is not X and not graph:
        check_no_ids(named.data)
    covariates = covariates_by_name(covariates, named.row_names, named.column_names)
    sets, unstored = column_sets(named, model.family), absent_cells(named, model.unstored)
    if graph and sets[0].name is not None:
        raise ValueError("A graph has one family for all its cells, not sets of columns.")
    if graph and len(named.shape) > 2 and model.family == "auto":
        raise ValueError(
            "These cells are a stack of graphs. For layers with one clustering, use "
            "MultipartiteBlockModel; for times, DynamicBlockModel(graph=True); and for links that "
            "are vectors, family='multivariate_gaussian'."
        )
    if several := spans_processes(model.mesh):
        if model.family == "mixed":
            raise ValueError(
                "Over several processes, name the sets: family={set: (columns, family)}."
            )
        if batch is not None or offset is not None:
            raise ValueError("Rows that are spread over processes take no `batch` or `offset`.")
        named = replace(named, row_names=all_names(named.row_names))
    batches = None if batch is None else as_batches(batch, named)
    offset = None if offset is None else as_offset(offset, named)
    for i, each in enumerate(sets):
        own = take_columns(named, each.columns)
        matrix, family = read_cells(own, each.family, unstored, several)
        given = as_covariates(covariates, (named.shape[0], named.shape[1]))
        if graph:
            directed = named.directed if model.directed is None else model.directed
            matrix, symmetric = _graph_cells(own, matrix, directed)
        if not matrix.profile.observed:
            raise ValueError(
                "Every cell is missing" + (f" in the set {each.name!r}." if each.name else ".")
            )
        if model.degree_corrected:
            if family is None and each.name is None:
                family = families.poisson()
        elif family and model.family == "auto" and isinstance(family.declaration, _BY_TYPE):
            family = None
        family = family and family.bind(given)
        holder = family or families.as_family(family_for(matrix.profile))
        taken = finite_covariates(own_covariates(holder, each.columns, given), matrix)
        check_structure(holder, graph)
        check_cells(own, matrix, holder, taken)
        known = known_effects(batches, offset, None if holder.held else link(holder), each.columns)
        if symmetric:
            check_undirected(
                holder, taken | ({} if known.offset is None else {"offset": known.offset})
            )
        asked = _asked(model, family, each.name is not None, symmetric)
        terms.append(Observed(matrix, asked, (0, 0 if graph else 1 + i), symmetric, taken, known))
        parts.append(Part(each.name, each.columns, None))  # type: ignore[arg-type]
    for name in set(covariates or ()).difference(*(term.covariates for term in terms)):
        why = "lbmx supplies that name" if name in SUPPLIED else "the family has no such argument"
        raise ValueError(f"The covariate {name!r} would be ignored: {why}.")
    if (batch is not None or offset is not None) and not any(x.known.beyond_levels for x in terms):
        raise ValueError(
            "`batch` and `offset` need a built-in family of numbers, or one that takes `exposure`. "
            "Any other declared family can take them as covariates."
        )
    informative = model.missing == "informative"
    marked, masks = zip(*map(_mask, terms), strict=True) if informative else ((), ())
    table = Table(
        (0, *(term.ends[1] for term in terms)),
        (terms[0].matrix.shape[0], sum(term.matrix.shape[1] for term in terms)),
        named.row_names,
        named.column_names,
        tuple(parts),
        symmetric,
        tuple(parts[: len(masks)]),
        marked,
        unstored=unstored,
    )
    return Reading(named, table, (*terms, *masks))


def _mask(term: Observed) -> tuple[bool, Observed]:
    """Whether the ones of a term's mask are its missing cells, as the rarer kind; and that mask."""
    cells = np.prod(term.matrix.shape + term.matrix.cell_shape, dtype=float)
    marked = bool(term.matrix.profile.observed > cells / 2)
    mask = gaps.mask(term.matrix, marked)
    mask = without_loops(mask)[0] if term.graph else mask
    return marked, Observed(mask, Asked(), term.ends, term.symmetric, mask=True)
