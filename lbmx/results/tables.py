"""A fitted model as DataFrames."""

import numpy as np
import pandas as pd

from lbmx.inference.sampling import Draws, mixing
from lbmx.model.column_sets import levels_of
from lbmx.results.parameters import by_block
from lbmx.results.result import FitResult


def items(fitted: FitResult, axis: int) -> pd.DataFrame:
    """Each row's (axis 0) or column's name, cluster and probability, in input order."""

    def table(side: int) -> pd.DataFrame:
        memberships = fitted.solution.proba(side)
        return pd.DataFrame({"cluster": memberships.argmax(1), "probability": memberships.max(1)})

    frame = table(fitted.sides[0] if axis else 0)
    if axis and fitted.mixed:
        frame = pd.concat(
            table(side).assign(set=part.name).set_axis(part.columns)
            for part, side in zip(fitted.parts, fitted.sides, strict=True)
        ).sort_index()
    frame.insert(0, "name", fitted.names(axis))
    return frame


def _restored(fitted: FitResult, draws: Draws) -> list[dict[str, np.ndarray]]:
    each = zip(fitted.parts, fitted.selections, draws.params, strict=False)
    return [selection.whole(part.encoding.restore(x)) for part, selection, x in each]


def named_draws(fitted: FitResult) -> dict[str, np.ndarray] | None:
    """Name -> (chain, draw, ...), as ArviZ and NumPyro take them."""
    draws, named = fitted.solution.draws or fitted.solution.spread, {}
    if draws is None:
        return None
    for prefix, view in zip(fitted.prefixes, fitted.views, strict=True):
        own = _restored(view, view.solution.draws or view.solution.spread or draws)
        for part, params in zip(view.parts, own, strict=True):
            for name, x in part.family.by_scope(params, 2).items():
                named[prefix + view.prefix(part) + name] = x
    for side, (name, x) in enumerate(zip(fitted.side_names, draws.weights, strict=True)):
        if design := fitted.designs.get(side):
            named[name + "coefficients"] = design.coefficients(x)
        else:
            named[name + "weights"] = x
    pairs = zip(fitted.side_names, draws.labels or (), strict=False)
    return named | {name + "labels": x for name, x in pairs}


def _estimates(estimate: np.ndarray, samples: list, level: float) -> dict[str, np.ndarray]:
    columns, (spread, draws) = {"estimate": estimate}, samples
    if spread is not None:
        lower, upper = np.quantile(spread, [(1 - level) / 2, (1 + level) / 2], (0, 1))
        columns |= {"std_error": spread.std((0, 1)), "lower": lower, "upper": upper}
    if draws is not None:
        columns["r_hat"], columns["ess"] = mixing(draws)
    return {name: x.ravel() for name, x in columns.items()}


def summary(fitted: FitResult, level: float, weights: bool) -> pd.DataFrame:
    if not 0 < level < 1:
        raise ValueError(f"`level` must be between 0 and 1; got {level!r}.")
    solution, frames = fitted.solution, []
    counts, samples = solution.partition.counts, (solution.spread, solution.draws)
    restored = [each and _restored(fitted, each) for each in samples]
    for i, (part, side) in enumerate(zip(fitted.parts, fitted.sides, strict=True)):
        levels = levels_of(part.family)
        for site in part.family.sites:
            estimate = by_block(fitted, i)[site.name]
            k, l = np.indices(estimate.shape)[:2].reshape(2, -1)
            kept = k <= l if fitted.symmetric else k >= 0
            if site.paired:  # a line for each cluster
                kept = (k == l) & (np.indices(estimate.shape)[2].ravel() == 0)
            elements = [",".join(map(str, at)) for at in np.ndindex(site.shape[site.paired :])]
            if levels and site.shape == (len(levels),):
                elements = list(map(str, levels))
            names = [f"{site.name}[{element}]" if element else site.name for element in elements]
            frame = pd.DataFrame(
                ({"set": part.name} if fitted.mixed else {})
                | {"parameter": np.resize(names, len(k)), "row_cluster": k, "column_cluster": l}
                | {"rows": counts[0][k], "columns": counts[side][l]}
                | _estimates(estimate, [each and each[i][site.name] for each in restored], level)
            )
            frames.append(frame[kept])
    for side, name in enumerate(fitted.side_names if weights else ()):
        place, size = ("column_cluster", "columns") if side else ("row_cluster", "rows")
        own = [None if side in solution.coefficients else x and x.weights[side] for x in samples]
        found = _estimates(solution.weights[side], own, level)
        known = {"parameter": name + "weights", place: range(len(counts[side])), size: counts[side]}
        frames.append(pd.DataFrame(known | found))
    table = pd.concat(frames, ignore_index=True)
    whole = dict.fromkeys(["row_cluster", "column_cluster", "rows", "columns"], "Int64")
    return table.astype(whole) if weights else table


def search(fitted: FitResult) -> pd.DataFrame | None:
    """A line for each size visited."""
    sides = [name + "clusters" for name in fitted.side_names]
    lines = [
        dict(zip(sides, each.sizes, strict=True))
        | each.criteria
        | {"converged": each.converged, "chosen": each.sizes == fitted.solution.sizes}
        for each in fitted.outcome.visited
    ]
    return pd.DataFrame(lines) if lines else None


def size_posterior(fitted: FitResult) -> pd.DataFrame | None:
    """A line for each size that was sampled, the most probable first."""
    if not (posterior := fitted.outcome.size_posterior):
        return None
    table = pd.DataFrame(map(fitted.level, posterior))
    if not fitted.sets and fitted.graph:
        table["columns"] = table["rows"]
    shares = pd.Series(posterior.values()).groupby([own for _, own in table.items()]).sum()
    return shares.sort_values(ascending=False, kind="stable").reset_index(name="probability")


def levels(fitted: FitResult) -> pd.DataFrame | None:
    """A line for each level of the hierarchy, coarsest first. A mixed table's sets add up."""
    outcome = fitted.outcome
    if outcome.hierarchy is None:
        return None
    lines = [
        fitted.level(sizes)
        | criteria
        | ({outcome.criterion: outcome.scores.get(sizes[0], np.nan)} if outcome.scores else {})
        | {"chosen": sizes == fitted.solution.sizes}
        for sizes, criteria in outcome.hierarchy.levels
    ]
    return pd.DataFrame(lines)


def starts(fitted: FitResult) -> pd.DataFrame | None:
    """A line for each start. Those that found the same clusters have the same `partition`."""
    lines, seen = [], dict[bytes, int]()
    for start in fitted.outcome.starts:
        counts = start.partition.counts
        lone = any(all((counts[end] == 1).any() for end in term.ends) for term in fitted.terms)
        lines.append(
            {
                "kind": start.partition.origin,
                "objective": start.objective,
                "n_iter": start.n_iter,
                "converged": start.converged,
                "empty_clusters": start.partition.empty,
                "one_cell_block": lone,
                "partition": seen.setdefault(start.partition.signature(), len(seen)),
            }
        )
    return pd.DataFrame(lines) if lines else None


def candidates(fitted: FitResult) -> pd.DataFrame | None:
    """A line for each model that the judge tried. A saved file keeps no column's type."""
    table = fitted.extras.get("candidates")
    return table if table is None else table.astype({"clusters": "Int64", "fits": "boolean"})
