"""A table's parameters and effects as users see them, in the data's units."""

from typing import Any

import numpy as np
import pandas as pd

from lbmx.families.cellwise import unread_sites
from lbmx.families.family import Params
from lbmx.model.effects.values import BATCHES, FACTORS, LEVELS
from lbmx.results.result import FitResult, Part
from lbmx.selection.merges import coarsened_sums


def _without_links(result: FitResult, i: int) -> np.ndarray:
    """Whether each block has no cell, as a lone node's with itself, or only items of size 0."""
    none = result.block_cells(i) == 0
    for axis, sizes in enumerate(result.parts[i].encoding.sizes or ()):
        none |= result.cluster_means(i, axis, sizes) == 0
    return none


def _unobserved(result: FitResult, i: int) -> Any:
    """Whether all the cells of each block are missing, where the hierarchy's sums can tell."""
    levels, labels = result.outcome.hierarchy, result.solution.partition.labels
    if not (levels and levels.sums):
        return False
    fine, own = ([x[side] for side in (0, result.sides[i])] for x in (levels.labels, labels))
    pairs = zip(fine, own, strict=True)
    if any(len(np.unique(a * (1 + b.max()) + b)) > len(np.unique(a)) for a, b in pairs):
        return False
    exposure = coarsened_sums(levels.sums[i][:1], fine, own)[0]
    return exposure <= 1e-6 * exposure.mean() / result.shape[0]


def _told(result: FitResult, i: int, name: str, values: np.ndarray) -> np.ndarray:
    """Where nothing can link, a rate or a chance is 0. What no cell tells of is NaN."""
    none, more = _without_links(result, i), (..., *[None] * (values.ndim - 2))
    values = np.where((none | _unobserved(result, i))[more], np.nan, values)
    return np.where(none[more], 0, values) if name in ("rate", "probability") else values


def by_block(result: FitResult, i: int) -> Params:
    params, family = dict(result.selections[i].whole(result.params[i])), result.parts[i].family
    unread = result.extras.get("unestimated", ())  # of all the fit's families together
    for site in family.sites:
        values = params[site.name]
        if site.name in unread and site.name in unread_sites(family, False):
            params[site.name] = values * np.nan
        elif site.scope == "block" and values.dtype.kind == "f":
            params[site.name] = _told(result, i, site.name, values)
    return params


def reported(result: FitResult, i: int) -> Params:
    """A part's `params_`. Under family="auto", each kind of data always has the same keys."""
    part, params = result.parts[i], by_block(result, i)
    kind, own = part.encoding.cells, part.family.by_scope(params)
    if kind is None or "probability" in own:
        return own
    if "variance" in own:
        own["variance"] = params["variance"]
    cell = _told(result, i, "rate", result.expected(i))
    derived = {
        "binary": {"probability": np.minimum(cell, 1)},
        "counts": {"rate": cell},
        "reals": {"mean": cell, "variance": cell * result.cluster_means(i, 1, part.encoding.scale)},
    }
    return own | {name: x for name, x in derived[kind].items() if name not in own}


def effects(result: FitResult, part: Part) -> dict[str, Any]:
    """Each effect by name, with the sizes as "row" and "column"."""
    encoding = part.encoding
    own = encoding.effects.without(*FACTORS, *BATCHES)
    sizes = zip(LEVELS, encoding.sizes or (), encoding.sized, strict=False)
    found = {name: x for name, x, on in sizes if on} | own.rows | own.columns
    if BATCHES[1] in encoding.effects.columns:
        values, names = encoding.effects.columns[BATCHES[1]], result.names(1)[result.columns(part)]
        values = np.exp(values) if "exposure" in part.family.arguments else values
        found["batch"] = pd.DataFrame(values.T, pd.Index(own.pooled["batches"]), names)
    return found


def described(result: FitResult) -> tuple[Any, Any, Any]:
    """`params_`, `family_` and `effects_`."""
    return (
        result.keyed(reported(result, i) for i in range(len(result.parts))),
        result.keyed(part.family for part in result.parts),
        result.keyed(effects(result, part) for part in result.parts),
    )


def spreads(part: Part) -> dict[str, float]:
    """The standard deviation, within clusters, of each random level."""
    own = part.encoding.effects.spreads
    return {name: own[name] for name in LEVELS if name in own}


def irrelevant_cluster(result: FitResult, i: int) -> int | None:
    """The number of a part's cluster of columns whose cells ignore the rows' labels."""
    if result.parts[i].encoding.blocks != "irrelevant":
        return None
    values = (x.reshape(*x.shape[:2], -1) for x in result.solution.params[i].values())
    return int(sum(np.ptp(x, axis=0).sum(1) for x in values).argmin())  # type: ignore[union-attr]


def relevance(result: FitResult, i: int) -> np.ndarray:
    """The chance that each of a part's columns tells anything of the rows' clusters."""
    shares, cluster = result.solution.proba(result.sides[i]), irrelevant_cluster(result, i)
    if result.solution.sizes[0] == 1:
        return np.zeros(len(shares))
    return np.ones(len(shares)) if cluster is None else (1.0 - shares[:, cluster]).clip(0)


def factors(result: FitResult) -> tuple[np.ndarray, np.ndarray]:
    """The rows' factors and the columns' loadings, turned so that the strongest comes first."""
    own = result.parts[0].encoding.effects
    if FACTORS[0] not in own.rows:
        return np.zeros((result.shape[0], 0)), np.zeros((result.shape[1], 0))
    rows, columns = own.rows[FACTORS[0]], own.columns[FACTORS[1]]
    turn = np.linalg.svd(columns, full_matrices=False)[2].T
    turn *= np.where((columns @ turn).sum(0) < 0, -1, 1)
    return rows @ turn, columns @ turn
