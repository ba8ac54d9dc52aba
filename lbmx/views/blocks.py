"""A fitted model's blocks, and the sizes that its search visited."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from lbmx.estimators.base import BlockModel
from lbmx.families.family import Params
from lbmx.model.column_sets import levels_of
from lbmx.results.result import FitResult, Part
from lbmx.views.panel import Panel, edges


def fitted_of(model: Any) -> FitResult:
    if not isinstance(model, BlockModel):
        hint = " For one of linked tables, give `model.table(key)`." * hasattr(model, "aligned")
        raise TypeError(
            f"The first argument is a fitted block model; got {type(model).__name__}.{hint}"
        )
    check_is_fitted(model)
    return model._fitted


def cluster_edges(fitted: FitResult) -> tuple[np.ndarray, list[np.ndarray]]:
    """Where the clusters begin and end: of the rows, and of each set of columns."""
    counts, columns = fitted.solution.partition.counts, [edges([])]
    for side in fitted.sides:
        columns.append(edges(counts[side], int(columns[-1][-1])))
    return edges(counts[0]), columns[1:]


def _choices(part: Part, params: Params) -> dict[str, tuple[np.ndarray, tuple | None]]:
    """What can be shown of a set, the most telling first, with its levels if it has some."""
    levels, found = levels_of(part.family), dict[str, tuple[np.ndarray, tuple | None]]()
    sites = sorted(
        part.family.sites,
        key=lambda site: (site.scope != "block", site.name not in ("mean", "probability")),
    )
    for site in sites:
        values = params[site.name].astype(float)
        if not site.shape:
            found[site.name] = values, levels if site.name == "position" else None
            continue
        by_level = levels and site.shape == (len(levels),)
        if by_level:
            found[site.name] = values, levels
        for index in np.ndindex(site.shape):
            element = levels[index[0]] if levels and by_level else ",".join(map(str, index))
            found[f"{site.name}[{element}]"] = values[(..., *index)], None
    return found


def block_panels(fitted: FitResult, parameter: str | None = None) -> list[Panel]:
    """A parameter, named as in `summary()`. A set that lacks it shows its own first one."""
    choices = list(map(_choices, fitted.parts, fitted.params))
    if parameter is not None and not any(parameter in each for each in choices):
        names = list(dict.fromkeys(name for each in choices for name in each))
        raise ValueError(f"`parameter` must be one of {names}; got {parameter!r}.")
    rows, columns = cluster_edges(fitted)
    panels = []
    for part, own, column_edges in zip(fitted.parts, choices, columns, strict=True):
        name = parameter if parameter in own else next(iter(own))
        values, levels = own[name]
        title = f"{part.name}: {name}" if fitted.mixed else name
        panels.append(Panel(title, values, rows, column_edges, levels))
    return panels


def deciding(model: Any) -> str:
    """The criterion that chose the numbers of clusters, or that would have."""
    name = model.criterion_ or model.criterion
    return (
        name if name in model.criteria_ or name in getattr(model.levels_, "columns", ()) else "icl"
    )


def visited(model: Any, criterion: str) -> tuple[pd.DataFrame, list[str]]:
    """The search by size, and the names of the one or two sizes that varied.

    A mixed table's sets are added up, and the best model stands for each total.
    """
    search, levels = model.search_, model.levels_
    if criterion not in model.criteria_ and criterion == deciding(model):
        size = model._fitted.side_names[0].replace("_", " ") + "clusters"
        table = levels.rename(columns={levels.columns[0]: size, criterion: "value"})
        table["chosen"] = table[size] == model._fitted.solution.sizes[0]
        return table[[size, "value", "chosen"]].dropna(), [size]
    if criterion not in model.criteria_:
        raise ValueError(f"`criterion` must be one of {list(model.criteria_)}; got {criterion!r}.")
    rows, *columns = (name + "clusters" for name in model._fitted.side_names)
    table = pd.DataFrame({rows.replace("_", " "): search[rows]})
    if columns:
        name = "column clusters" if rows == "row_clusters" else "other clusters"
        table[name + " in all sets" * (len(columns) > 1)] = search[columns].sum(axis=1)
    sizes = list(table)
    table = table.assign(value=search[criterion], chosen=search["chosen"])
    table = table.sort_values(["chosen", "value"]).drop_duplicates(sizes, keep="last")
    varied = [name for name in sizes if table[name].nunique() > 1]
    return table.sort_values(sizes), varied or sizes[:1]
