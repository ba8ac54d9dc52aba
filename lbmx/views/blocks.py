"""A fitted model's blocks, and the sizes that its search visited."""

from typing import Any

import numpy as np
import pandas as pd

from lbmx.arguments import one_of
from lbmx.diagnostics.markers import irrelevant
from lbmx.model.column_sets import levels_of
from lbmx.results.parameters import by_block
from lbmx.results.result import FitResult, Part
from lbmx.views.panel import Panel, edges

Choices = dict[str, tuple[np.ndarray, tuple | None]]
ASIDE = 0.1  # the most of an axis that irrelevant columns take


def cluster_edges(fitted: FitResult, equal: bool = False) -> tuple[np.ndarray, list[np.ndarray]]:
    """Where the clusters are drawn: those of the rows, and those of each set of columns."""
    partition, columns = fitted.solution.partition, [edges([])]
    for i, side in enumerate(fitted.sides):
        counts = partition.counts[side]
        widths = np.ones(len(counts)) if equal else counts.astype(float)
        aside = np.unique(partition.labels[side][irrelevant(fitted, i)])
        widths[aside] = widths[aside].clip(max=np.delete(widths, aside).sum() * ASIDE / (1 - ASIDE))
        columns.append(edges(widths * counts.sum() / widths.sum(), round(columns[-1][-1])))
    return edges(partition.counts[0]), columns[1:]


def is_adjusted(fitted: FitResult, part: Part) -> bool:
    """Whether the blocks' parameters are what is left once effects are taken out."""
    effects = part.encoding.sizes or part.encoding.effects.inputs or part.family.covariates
    return bool(effects or fitted.extras.get("adjusted"))


def _own(fitted: FitResult, i: int) -> Choices:
    family, params, found = fitted.parts[i].family, by_block(fitted, i), Choices()
    levels, plain = levels_of(family), ("mean", "probability")
    for site in sorted(family.sites, key=lambda x: (x.scope != "block", x.name not in plain)):
        named = site.name == "position" or site.shape == (len(levels or ()),)
        found[site.name] = params[site.name].astype(float), levels if named else None
    return found


def parameters(fitted: FitResult, i: int) -> Choices:
    """What can be shown of a set's blocks, the most telling first, with any levels.

    The names are those of `summary()`. Shares of levels come whole, and then one by one.
    """
    found = Choices()
    for name, (values, levels) in (fitted.extras.get("blocks") or _own(fitted, i)).items():
        if values.ndim == 2 or levels:
            found[name] = values, levels
        for index in np.ndindex(values.shape[2:]) if values.ndim > 2 else ():
            element = levels[index[0]] if levels else ",".join(map(str, index))
            found[f"{name}[{element}]"] = values[(..., *index)], None
    return found


def block_panels(fitted: FitResult, parameter: str | None = None) -> list[Panel]:
    """A parameter, named as in `summary()`. A set that lacks it shows its own first one."""
    choices = [parameters(fitted, i) for i in range(len(fitted.parts))]
    if parameter is not None:
        one_of("parameter", parameter, list(dict.fromkeys(x for each in choices for x in each)))
    (rows, columns), panels = cluster_edges(fitted), []
    for part, own, column_edges in zip(fitted.parts, choices, columns, strict=True):
        name = parameter if parameter in own else next(iter(own))
        title = f"{part.name}: " * fitted.mixed + "adjusted " * is_adjusted(fitted, part) + name
        panels.append(Panel(title, own[name][0], rows, column_edges, own[name][1]))
    return panels


def deciding(fitted: FitResult) -> str:
    """The criterion that chose the numbers of clusters, if it has a score for each; else ICL."""
    name = fitted.outcome.criterion
    return name if name and (fitted.outcome.scores or name in fitted.solution.criteria) else "icl"


def visited(model: Any, criterion: str) -> tuple[pd.DataFrame, list[str]]:
    """The search by size, and the names of the one or two sizes that varied.

    A mixed table's sets are added up, and the best model stands for each total.
    """
    fitted, search = model._fitted, model.search_
    rows, *columns = (name + "clusters" for name in fitted.side_names)
    if criterion not in fitted.solution.criteria and criterion == deciding(fitted):
        size, scores = rows.replace("_", " "), sorted(fitted.outcome.scores.items())
        table = pd.DataFrame(scores, columns=[size, "value"]).dropna()
        return table.assign(chosen=table[size] == fitted.solution.sizes[0]), [size]
    one_of("criterion", criterion, [name for name in model.criteria_ if name in search])
    table = pd.DataFrame({rows.replace("_", " "): search[rows]})
    if columns:
        name = "column clusters" if rows == "row_clusters" else "other clusters"
        table[name + " in all sets" * (len(columns) > 1)] = search[columns].sum(axis=1)
    sizes = list(table)
    table = table.assign(value=search[criterion], chosen=search["chosen"])
    table = table.sort_values(["chosen", "value"]).drop_duplicates(sizes, keep="last")
    varied = [name for name in sizes if table[name].nunique() > 1]
    return table.sort_values(sizes), varied or sizes[:1]
