"""From a user's data to the task of a fit, or to the cells of new rows."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lbmx.data.alignment import check_names, check_no_ids, check_nodes, covariates_by_name
from lbmx.data.graphs import asymmetric_pair, without_loops
from lbmx.data.hosts import all_names, spans_processes
from lbmx.data.intake import as_covariates, as_named, finite_covariates, name_cell, take_columns
from lbmx.data.matrix import Matrix
from lbmx.data.named import NamedMatrix, absent_cells
from lbmx.data.sharded import MeshPlacement
from lbmx.data.stacking import Placement
from lbmx.estimators.choice import choose
from lbmx.estimators.communities import fewest_groups
from lbmx.estimators.explanation import explain
from lbmx.estimators.fitted import Fitted, Part, own_covariates
from lbmx.estimators.label_sets import LabelSet
from lbmx.estimators.modelling import Model, make_model
from lbmx.families.family import SUPPLIED, Family
from lbmx.model import gaps
from lbmx.model.column_sets import ColumnSet, check_cells, column_sets, read_cells
from lbmx.model.embedding import Sources, places
from lbmx.model.encoding import encode, learn_encoding
from lbmx.model.held import LogitBernoulli
from lbmx.selection.fitting import Outcome, Plan
from lbmx.selection.task import Term


@dataclass(frozen=True, eq=False)
class Prepared:
    """Checked cells and covariates, with an entry for each part.

    `ends` are the label sets of each part's rows and columns, and `sources` place the part among
    their items, if it lacks some. `gaps` has the parts' masks, as `Fitted` describes.
    """

    named: NamedMatrix
    parts: tuple[Part, ...]
    matrices: tuple[Matrix, ...]
    covariates: tuple[dict[str, np.ndarray], ...]
    symmetric: bool = False
    models: tuple[Model, ...] = ()  # of a fit, and not of new rows
    ends: tuple[tuple[int, int], ...] = ()
    sources: tuple[Sources, ...] = ()
    gaps: "Prepared | None" = None
    marked: tuple[bool, ...] = ()
    sets: tuple[LabelSet, ...] = ()

    @property
    def graph(self) -> bool:
        return self.ends[0][0] == self.ends[0][1]

    @property
    def tables(self) -> tuple["Prepared", ...]:
        return (self,)

    def columns(self, part: Part) -> np.ndarray:
        return np.arange(self.shape[1]) if part.columns is None else part.columns

    def places(self, i: int) -> list[np.ndarray]:
        """Where a part's rows and columns are in their label sets."""
        return list(
            map(places, self.sources[i]) if self.sources else map(np.arange, self.matrices[i].shape)
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrices[0].shape[0], sum(matrix.shape[1] for matrix in self.matrices)

    def holding(self, matrices: Sequence[Matrix]) -> "Prepared":
        """The same model on other cells, from which it learns its effects anew."""
        each = zip(self.parts, self.models, matrices, self.covariates, strict=True)
        parts = (replace(p, encoding=model.learn(m, p.family, c)) for p, model, m, c in each)
        return replace(self, parts=tuple(parts), matrices=tuple(matrices))

    def advise(self, plan: Plan) -> Plan:
        """Add to a plan what family="auto" found out."""
        automatic = plan.criterion == "auto" and not plan.grid
        links = self.graph and self.models[0].cells == "binary"
        if automatic and links and len(plan.allowed[0]) > 1:
            plan = replace(plan, fewest=fewest_groups(self.matrices[0]))
        if automatic and all(model.cells for model in self.models):
            plan = replace(plan, on_proposal=True)
        gaps = self.matrices[0].profile.observed < np.prod(self.shape) / 2
        rated = gaps and len(self.parts) == 1 and "row" in self.parts[0].encoding.effects.rows
        return replace(plan, averaged=bool(rated and self.parts[0].family.conjugate))

    def terms(self, mesh: Any) -> list[Term]:
        placement, terms = Placement(self.symmetric), []
        if mesh is not None:
            placement = MeshPlacement(self.symmetric, devices=tuple(mesh.devices.flat))
        for own in filter(None, [self, self.gaps]):
            for i, (part, matrix) in enumerate(zip(own.parts, own.matrices, strict=True)):
                encoded = encode(matrix, part.encoding, own.covariates[i], placement)
                encoded = encoded if own is self else gaps.against_one_block(encoded)
                term = Term.of(matrix, encoded, self.ends[i], placement)
                terms.append(term.embedded(self.sources[i]) if self.sources else term)
        return terms

    def learnt(self, outcome: Outcome) -> Fitted:
        return Fitted(
            self.parts,
            self.shape,
            self.named.row_names,
            self.named.column_names,
            self.graph,
            self.symmetric,
            self.gaps.parts if self.gaps else (),
            self.marked,
            outcome=outcome,
            explanation=explain(
                ((None, *x) for x in zip(self.parts, self.models, strict=True)), outcome
            ),
        )

    def with_gaps(
        self, graph: bool, fitted: Fitted | None = None, axis: int | None = None
    ) -> "Prepared":
        """With a mask for each part: a new one, or a fit's, perhaps for new items on an axis."""
        entries: list[tuple] = []
        for i, (part, matrix) in enumerate(zip(self.parts, self.matrices, strict=True)):
            cells = np.prod(matrix.shape + matrix.cell_shape, dtype=float)
            marked = fitted.marked[i] if fitted else bool(matrix.profile.observed > cells / 2)
            mask = gaps.mask(matrix, marked)
            mask = without_loops(mask)[0] if graph else mask
            if fitted:
                encoding = fitted.masks[i].encoding
                encoding = encoding if axis is None else encoding.for_rows(mask, axis)
            else:
                choice = choose(mask, graph, True, False)
                encoding = replace(
                    learn_encoding(mask, choice.family, bool(choice.effects)), cells="binary"
                )
            entries.append((replace(part, encoding=encoding), mask, {}, marked))
        parts, masks, none, marks = zip(*entries, strict=True)
        return replace(self, gaps=Prepared(self.named, parts, masks, none), marked=marks)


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


def check_undirected(family: Family, covariates: Mapping[str, np.ndarray]) -> None:
    if family.held and not isinstance(family.declaration, LogitBernoulli):
        raise ValueError(
            f"The site {next(iter(family.held))!r} belongs to a row or a column, but in an "
            "undirected graph those are the same: take `exposure`, or use directed=True."
        )
    for site in family.sites:
        if len(site.axes) == 1:
            raise ValueError(
                f"The site {site.name!r} has scope {site.scope!r}, but an undirected graph's "
                "blocks are symmetric: use 'block' or 'shared', or directed=True."
            )
    for name, array in covariates.items():
        if array.shape[0] != array.shape[1] or not np.allclose(array, array.swapaxes(0, 1)):
            raise ValueError(
                f"In an undirected graph the covariate {name!r} must be a symmetric (n, n) array, "
                "such as x + x.T."
            )


def prepare(model: Any, X: Any, covariates: Mapping[str, Any] | None, graph: bool) -> Prepared:
    named, entries, symmetric = as_named(X, backed=not graph), [], False
    if named is not X and not graph:
        check_no_ids(named.data)
    covariates = covariates_by_name(covariates, named.row_names, named.column_names)
    sets: list[ColumnSet] = column_sets(named, model.family)
    if graph and sets[0].name is not None:
        raise ValueError("A graph has one family for all its cells, not sets of columns.")
    if several := spans_processes(model.mesh):
        if model.family == "mixed":
            raise ValueError(
                "Over several processes, name the sets: family={set: (columns, family)}."
            )
        named = replace(named, row_names=all_names(named.row_names))
    for each in sets:
        own = take_columns(named, each.columns)
        matrix, family = read_cells(own, each.family, absent_cells(named, model.unstored), several)
        given = as_covariates(covariates, (named.shape[0], named.shape[1]))
        if graph:
            directed = named.directed if model.directed is None else model.directed
            matrix, symmetric = _graph_cells(own, matrix, directed)
        if not matrix.profile.observed:
            raise ValueError(
                "Every cell is missing" + (f" in the set {each.name!r}." if each.name else ".")
            )
        chosen = make_model(model, matrix, family, graph, each.name is not None, symmetric)
        family = chosen.choice.family.bind(given)
        taken = finite_covariates(own_covariates(family, each.columns, given), matrix)
        check_cells(own, matrix, family, taken)
        if symmetric:
            check_undirected(family, taken)
        part = Part(each.name, each.columns, chosen.learn(matrix, family, taken), named.unstored)
        entries.append((part, matrix, taken, chosen))
    parts, matrices, taken_by_part, models = zip(*entries, strict=True)
    for name in set(covariates or ()).difference(*taken_by_part):
        why = "lbmx supplies that name" if name in SUPPLIED else "the family has no such argument"
        raise ValueError(f"The covariate {name!r} would be ignored: {why}.")
    ends = tuple((0, 0 if graph else 1 + i) for i in range(len(parts)))
    prepared = Prepared(named, parts, matrices, taken_by_part, symmetric, models, ends)
    return prepared.with_gaps(graph) if model.missing == "informative" else prepared


def _check_columns(fitted: Fitted, named: NamedMatrix, owner: str) -> None:
    if len(named.shape) > 1 and named.shape[1] != fitted.shape[1]:
        raise ValueError(
            f"X has {named.shape[1]} features, but {owner} is expecting {fitted.shape[1]} "
            "features as input."
        )
    check_names(fitted.column_names, named.column_names, "column")


def prepare_rows(
    model: Any,
    X: Any,
    covariates: Mapping[str, Any] | None,
    *,
    whole: bool = False,
    values_only: bool = False,
) -> Prepared:
    """New rows in a fitted model's terms; or with `whole`, the very data that it was fitted on."""
    fitted, named, entries = model._fitted, as_named(X, backed=not whole), []
    _check_columns(fitted, named, type(model).__name__)
    if whole and named.shape[0] != fitted.shape[0]:
        raise ValueError(
            f"X must be the fitted data, with {fitted.shape[0]} rows; got {named.shape[0]}."
        )
    if whole:
        check_names(fitted.row_names, named.row_names, "row")
    covariates = covariates_by_name(covariates, named.row_names, fitted.column_names)
    for part in fitted.parts:
        own = take_columns(named, part.columns)
        matrix, _ = read_cells(own, part.family, absent_cells(part, model.unstored))
        if whole and fitted.graph:
            matrix = without_loops(matrix)[0]
        taken: dict[str, np.ndarray] = {}
        if not (values_only and part.family.covariates):
            taken = part.covariates(as_covariates(covariates, (matrix.shape[0], fitted.shape[1])))
            taken = finite_covariates(taken, matrix)
            check_cells(own, matrix, part.family, taken)
        entries.append(
            (
                part
                if whole or (values_only and part.family.covariates)
                else replace(part, encoding=part.encoding.for_rows(matrix, 0, taken)),
                matrix,
                taken,
            )
        )
    parts, matrices, taken_by_part = zip(*entries, strict=True)
    ends = tuple((0, side) for side in fitted.sides)
    rows = Prepared(named, parts, matrices, taken_by_part, whole and fitted.symmetric, (), ends)
    if not fitted.masks:
        return rows
    return rows.with_gaps(whole and fitted.graph, fitted, None if whole else 0)


def prepare_columns(model: Any, links: Any, count: int) -> Prepared:
    """The cells of `count` new columns; in a directed graph, the links into new nodes."""
    fitted, named = model._fitted, as_named(links)
    (part,), shape = fitted.parts, (fitted.shape[0], count)
    if tuple(named.shape[:2]) != shape:
        raise ValueError(
            f"`incoming` has a row for each fitted node and a column for each new one, {shape}; "
            f"got {named.shape}."
        )
    if part.family.covariates or part.encoding.effects.inputs:
        raise ValueError(
            "New columns, or `incoming` links, cannot be placed under covariates, or under "
            "effects other than degrees."
        )
    check_names(fitted.row_names, named.row_names, "row")
    matrix, _ = read_cells(named, part.family, absent_cells(part, model.unstored))
    check_cells(named, matrix, part.family, {})
    effects, limits = part.encoding.effects, part.encoding.effects.limits
    if limits is not None:  # in a graph, every column has the same
        effects = replace(effects, limits=limits[:, :1].repeat(count, 1))
    encoding = replace(part.encoding, effects=effects).for_rows(matrix, 1)
    columns = Prepared(named, (replace(part, encoding=encoding),), (matrix,), ({},))
    return columns.with_gaps(False, fitted, 1) if fitted.masks else columns
