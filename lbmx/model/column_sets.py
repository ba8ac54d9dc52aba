"""Which family each column has, and its cells checked against that family."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lbmx import families
from lbmx.data.alignment import positions
from lbmx.data.hosts import SpreadMatrix
from lbmx.data.intake import as_matrix, is_text, name_cell
from lbmx.data.matrix import Matrix, Profile
from lbmx.data.named import NamedMatrix
from lbmx.families.categories import MOST_LEVELS, Levelled, as_levels
from lbmx.families.cellwise import first_impossible, for_cells, tells_ends_apart
from lbmx.families.family import Family


@dataclass(frozen=True, eq=False)
class ColumnSet:
    """Columns with one family. Outside a mixed table it has neither a name nor positions."""

    name: str | None
    columns: np.ndarray | None
    family: Family | None  # None leaves the choice to the values


def levels_of(family: Family | None) -> tuple | None:
    levelled = family and isinstance(family.declaration, Levelled)
    return family.declaration.levels if levelled else None  # type: ignore[union-attr]


def family_for(profile: Profile) -> str:
    return "bernoulli" if profile.binary else "poisson" if profile.counts else "gaussian"


def column_sets(named: NamedMatrix, choice: Any) -> list[ColumnSet]:
    if isinstance(choice, Mapping):
        return _declared(named, choice)
    if not (isinstance(choice, str) and choice in ("auto", "mixed")):
        return [ColumnSet(None, None, families.as_family(choice))]
    frame = named.data
    if choice == "auto":
        kinds = {dtype.kind for dtype in frame.dtypes} if isinstance(frame, pd.DataFrame) else set()
        if "b" not in kinds and not (
            "O" in kinds and any(is_text(column) for _, column in frame.items())
        ):
            return [ColumnSet(None, None, None)]
    elif not isinstance(frame, pd.DataFrame):
        frame = pd.DataFrame(as_matrix(frame).to_dense().values)
    sets = _by_type(frame)
    return sets if len(sets) > 1 else [ColumnSet(None, None, sets[0].family)]


def _declared(named: NamedMatrix, choice: Mapping) -> list[ColumnSet]:
    d, sets = named.shape[1], []
    given = range(d) if named.column_names is None else named.column_names
    names = pd.Index(given, tupleize_cols=False)
    for name, pair in choice.items():
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise ValueError(f"`family[{name!r}]` must be (columns, family); got {pair!r}.")
        columns = positions(names, pair[0], f"the set {name!r}")
        sets.append(
            ColumnSet(name, columns, None if pair[1] == "auto" else families.as_family(pair[1]))
        )
        if not len(columns):
            raise ValueError(f"The set {name!r} has no column.")
    uses = np.bincount(
        np.concatenate([np.zeros(0, int), *(each.columns for each in sets)]), minlength=d
    )
    if (uses != 1).any():
        j = int(np.argmax(uses != 1))
        raise ValueError(
            f"Each column must be in one set of `family`; {names[j]!r} is in {uses[j]}."
        )
    return sets


def _by_type(frame: pd.DataFrame) -> list[ColumnSet]:
    """Numbers go by their values. Categories share a set if they share a level, or an order."""
    groups: list[tuple[str, Any, list[int]]] = []
    for j, (name, column) in enumerate(frame.items()):
        key: Any = None
        if not is_text(column):
            kind = family_for(as_matrix(column.to_frame()).profile)
        elif isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
            kind, key = "ordinal", tuple(column.cat.categories)
        else:
            kind, key = "categorical", set(_column_levels(column))
            if len(key) > MOST_LEVELS:
                raise ValueError(
                    f"The column {name!r} has {len(key)} distinct values, and a family takes "
                    f"{MOST_LEVELS} levels at most. If it names the rows, make it the index."
                )
        for other, levels, members in groups:
            overlap = kind == other == "categorical" and len(key | levels) <= MOST_LEVELS
            if overlap and (key & levels or not key or not levels):
                levels |= key
            elif (kind, key) != (other, levels):
                continue
            members.append(j)
            break
        else:
            groups.append((kind, key, [j]))
    # A constant column has no set of its own, and is harmless in any that has a level to spare.
    hosts = [g for g in groups if g[0] == "categorical" and 2 <= len(g[1]) < MOST_LEVELS]
    for constant in [g for g in groups if hosts and g[0] == "categorical" and len(g[1]) < 2]:
        groups.remove(constant)
        hosts[0][2][:] = sorted(hosts[0][2] + constant[2])
    sets, kinds = [], [kind for kind, *_ in groups]
    for i, (kind, levels, members) in enumerate(groups):
        if levels is not None and len(levels) < 2:
            raise ValueError(
                f"The column {frame.columns[members[0]]!r} has one level at most: drop it."
            )
        name = kind if kinds.count(kind) == 1 else f"{kind}_{kinds[: i + 1].count(kind)}"
        sets.append(ColumnSet(name, np.array(members), families.as_family(kind)))
    return sets


def _column_levels(column: pd.Series) -> list:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(column.cat.categories)
    return sorted(column.dropna().unique(), key=str)


def _found_levels(data: Any, ordered: bool) -> tuple | None:
    if isinstance(data, Matrix):
        values = data.distinct(MOST_LEVELS)
        if values is None:
            raise ValueError(f"The cells take more than {MOST_LEVELS} values, too many for levels.")
        if data.profile.whole and len(values):
            span = range(int(values[0]), int(min(values[-1], values[0] + MOST_LEVELS)) + 1)
            return as_levels(span if ordered else values.astype(int))
        return as_levels(values)
    lists = [_column_levels(column) for _, column in data.items()]
    declared = all(isinstance(t, pd.CategoricalDtype) and t.ordered for t in data.dtypes)
    if ordered and not (declared and all(each == lists[0] for each in lists)):
        raise ValueError(
            "The order of the levels is unknown: give every column the same ordered pandas "
            "categorical type, or use lbmx.families.ordinal(levels=[...])."
        )
    return as_levels(dict.fromkeys(level for each in lists for level in each))


def _numbers(matrix: Matrix, family: Family | None) -> tuple[Matrix, Family | None]:
    """A vector with a gap is a missing cell, and the family learns the vectors' length."""
    if matrix.cell_shape:
        family = family or families.multivariate_gaussian()
        if matrix.profile.gaps:
            gaps = np.isnan(matrix.values).any(2, keepdims=True)
            matrix = matrix.like(np.where(gaps, np.nan, matrix.values))
    return matrix, family and for_cells(family, matrix.cell_shape)


def read_cells(
    named: NamedMatrix, family: Family | None, unstored: str, spread: bool = False
) -> tuple[Matrix, Family | None]:
    """The cells as numbers, levels by their positions; and the family with its levels known.

    `spread` says that other processes hold other rows.
    """

    def whole(matrix: Matrix) -> Matrix:
        return SpreadMatrix.of(matrix) if spread else matrix

    if not (family and isinstance(family.declaration, Levelled)):
        return _numbers(whole(as_matrix(named.data, unstored)), family)
    data = named.data
    if isinstance(data, np.ndarray) and data.dtype == object and data.ndim == 2:
        data = pd.DataFrame(data)
    if not (isinstance(data, pd.DataFrame) and any(is_text(column) for _, column in data.items())):
        data = whole(as_matrix(data, unstored))
    elif spread:
        raise ValueError("Over several processes, levels must be coded as numbers.")
    levels = family.declaration.levels or _found_levels(data, family.declaration.ordered)
    family, index = (
        replace(family, declaration=replace(family.declaration, levels=levels)),
        pd.Index(levels),
    )

    def code(values: np.ndarray) -> np.ndarray:
        codes = index.get_indexer(values.ravel()).reshape(values.shape).astype(np.float32)
        return np.where(pd.isna(values), np.nan, codes)

    if isinstance(data, Matrix):
        if index.dtype.kind in "fb":
            index = index.astype(data.take_rows(slice(0, 1)).stored.dtype)
        data = data.to_dense() if data.zeros and index[0] != 0 and 0 in index else data
        stray, coded = data.first(lambda x: code(x) < 0), data.map(lambda x: code(x.stored))
    else:
        coded = Matrix(code(data.to_numpy(object)))
        if stray := coded.first(lambda x: x < 0):
            stray = *stray[:2], data.iat[stray[:2]]
    if stray:
        raise ValueError(
            f"The cell at {name_cell(named, *stray[:2])} is {stray[2]!r}, which is not among the "
            f"levels {list(index)}."
        )
    return coded, family


def check_cells(
    named: NamedMatrix, matrix: Matrix, family: Family, covariates: Mapping[str, np.ndarray]
) -> None:
    profile = matrix.profile
    if np.isinf([profile.low, profile.high]).any():
        row, column, value = matrix.first(np.isinf)  # type: ignore[misc]
        raise ValueError(
            f"The cell at {name_cell(named, row, column)} is {value}, and no family holds "
            "infinity. Make it NaN to leave it out."
        )
    if matrix.cell_shape != family.cell_shape:
        hint = " Vector cells take family='multivariate_gaussian'." if matrix.cell_shape else ""
        raise ValueError(
            f"The family {family.name!r} returns a distribution of shape {family.cell_shape}, but "
            f"each cell has shape {matrix.cell_shape}. A family describes one cell, so its "
            f"vector sites and covariates must be combined into that cell's law.{hint}"
        )
    if not levels_of(family) and (stray := first_impossible(matrix, family, covariates)):
        raise ValueError(
            f"The cell at {name_cell(named, *stray[:2])} is {stray[2]:.9g}, outside the support of "
            f"the family {family.name!r}. family={family_for(profile)!r} would hold these cells."
        )


def own_covariates(
    family: Family, columns: np.ndarray | None, covariates: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Those that a family takes, on its own columns."""
    taken = {name: covariates[name] for name, *_ in family.covariates if name not in family.held}
    return {k: x if columns is None or x.shape[1] == 1 else x[:, columns] for k, x in taken.items()}


def check_structure(family: Family, graph: bool) -> None:
    if family.paired and not graph:
        raise ValueError(
            f"The site {family.paired[0]!r} has scope 'cluster', which is for a graph. In a "
            "matrix, use 'row_cluster' and 'column_cluster'."
        )


def check_undirected(family: Family, covariates: Mapping[str, np.ndarray]) -> None:
    if family.paired and tells_ends_apart(family):
        raise ValueError(
            f"The family {family.name!r} changes when the two ends of a link are swapped, so it "
            "cannot describe an undirected graph: use directed=True."
        )
    if family.held:
        raise ValueError(
            f"The site {next(iter(family.held))!r} belongs to a row or a column, but in an "
            "undirected graph those are the same: take `exposure`, or use directed=True."
        )
    for site in family.sites:
        if len(site.axes) == 1:
            raise ValueError(
                f"The site {site.name!r} has scope {site.scope!r}, but an undirected graph's "
                "blocks are symmetric: use 'block', 'cluster' or 'shared', or directed=True."
            )
    for name, array in covariates.items():
        if array.shape[0] != array.shape[1] or not np.allclose(array, array.swapaxes(0, 1)):
            raise ValueError(
                f"In an undirected graph the covariate {name!r} must be a symmetric (n, n) array, "
                "such as x + x.T."
            )
