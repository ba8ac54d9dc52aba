"""What the report says in words."""

from collections import Counter
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from lbmx.data.intake import as_named
from lbmx.diagnostics import markers, typical
from lbmx.estimators.fitted import Part

_SURE = 0.9
_MOST_TYPICAL, _MOST_CLASSES, _MOST_MARKERS = 10, 3, 8
_LEAST_EFFECT = 0.2  # what Cohen calls small


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _nouns(model: Any) -> list[str]:
    """What the items of each side are."""
    fitted = model._fitted
    if fitted.graph:
        return ["node"]
    return ["row", *(f"{part.name} column" if fitted.mixed else "column" for part in fitted.parts)]


def clusters(model: Any) -> str:
    fitted = model._fitted
    K, *others = fitted.solution.sizes
    if fitted.graph:
        return _counted(K, "cluster")
    sets = ", ".join(f"{L} {part.name}" for L, part in zip(others, fitted.parts, strict=False))
    text = f"{_counted(K, 'row cluster')} and {_counted(sum(others), 'column cluster')}"
    return f"{text} ({sets})" if fitted.mixed else text


def headline(model: Any) -> str:
    fitted = model._fitted
    n, d = fitted.shape
    if fitted.graph:
        kind = "an undirected" if fitted.symmetric else "a directed"
        return f"{clusters(model)} in {kind} graph of {n:,} nodes."
    return f"{clusters(model)} in {_counted(n, 'row')} and {_counted(d, 'column')}."


def family(parts: Iterable[Part]) -> str:
    widths = Counter[str]()
    for part in parts:
        name = part.family.name + " (degree-corrected)" * (part.encoding.sizes is not None)
        name += " (one variance)" * getattr(part.family.declaration, "shared_variance", False)
        if part.columns is None:
            return name
        widths[name] += len(part.columns)
    return ", ".join(f"{name} for {_counted(width, 'column')}" for name, width in widths.items())


def engine(model: Any) -> Any:
    """A search runs VEM, and the engine asked for only once it has ended."""
    return "vem" if model._fitted.outcome.interrupted else model.engine


def facts(model: Any) -> dict[str, str]:
    chain = used if isinstance(used := engine(model), list | tuple) else [used]
    engines = (x if isinstance(x, str) else getattr(x, "name", "") or repr(x) for x in chain)
    steps = _counted(model.n_iter_, "iteration")
    ended = "converged" if model.converged_ else "not converged"
    if model._fitted.outcome.chosen and not model.n_iter_:
        ran = "none; this level is cut from the hierarchy"
    else:
        ran = f"{', then '.join(engines)}; {ended} after {steps}"
    lines = {
        "Model": "stochastic block model" if model._fitted.graph else "latent block model",
        "Family": family(model._fitted.parts),
        "Why": model.explanation_.replace("`", ""),
        "Engine": ran,
        "Criteria": f"ICL {model.icl_:,.1f}; ELBO {model.elbo_:,.1f} (higher is better)",
        "Dispersion": f"{model.dispersion_:.2f} (about 1 where the model fits)"
        if np.isfinite(model.dispersion_)
        else "",
    }
    return {name: text for name, text in lines.items() if text}


def doubts(model: Any) -> Iterator[str]:
    """What a reader should know before trusting the clusters."""
    fitted = model._fitted
    solution, sets = fitted.solution, [part.name for part in fitted.parts]
    if fitted.outcome.interrupted or fitted.outcome.late:
        yield "The search was stopped early. This is the best model so far; a better one may exist."
    elif not model.converged_:
        yield "The fit had not settled when it ended, so the clusters may still change."
    if model.search_ is not None and max(solution.sizes) == 1:
        yield "No clusters were found: one block describes these cells best."
    for noun, asked, shares in zip(
        _nouns(model),
        model._sizes_by_side(model.n_clusters, sets),
        solution.memberships,
        strict=True,
    ):
        count, size = shares.shape
        if isinstance(asked, range) and len(asked) > 1 and size == max(asked[0], asked[-1]) < count:
            yield (
                f"The number of {noun} clusters, {size}, is the most that was allowed. "
                "A wider range may do better."
            )
        if not isinstance(asked, Integral) and count >= 8 and size > 0.75 * count:
            yield (
                f"The {count:,} {noun}s fell into {size:,} clusters: nearly each differs from the "
                "others enough to stand alone. For a coarser summary, ask for fewer."
            )
        if (unsure := np.mean(shares.max(1) < _SURE)) > 0.25:
            yield (
                f"{unsure:.0%} of the {noun}s are less than {_SURE:.0%} sure of their cluster: "
                "these clusters overlap."
            )


def sides(model: Any, X: Any, covariates: Any) -> list[dict[str, Any]]:
    """A table of clusters for the rows, and one for the columns of all sets."""
    fitted, classes, found = model._fitted, as_named(X).classes, list[dict[str, Any]]()
    partition = fitted.solution.partition
    leading = typical(model, X, _MOST_TYPICAL, covariates=covariates)
    by_side = [own for _, own in leading.groupby("side", sort=False)]
    for side, noun in enumerate(_nouns(model)):
        own = f"{fitted.parts[side - 1].name} " if side and fitted.mixed else ""
        labels, counts = partition.labels[side], partition.counts[side]
        unsure = np.bincount(labels, fitted.solution.memberships[side].max(1) < _SURE)
        known = pd.Series([] if side or classes is None else classes, dtype=object)
        known = known[known != ""]
        lines = [
            {
                "name": f"{own}{k}",
                "size": size,
                "share": size / fitted.shape[side > 0],
                "unsure": int(unsure[k]),
                "typical": by_side[side]["name"][by_side[side]["cluster"] == k],
                "classes": known[labels[known.index] == k]
                .value_counts()
                .head(_MOST_CLASSES)
                .items(),
            }
            for k, size in enumerate(counts)
        ]
        if side > 1:
            found[1]["clusters"] += lines
            continue
        found.append(
            {
                "title": f"The clusters of {'column' if side else noun}s",
                "clusters": lines,
                "classes": len(known) > 0,
                "numbered": (fitted.column_names if side else fitted.row_names) is None,
            }
        )
    return found


def marker_columns(model: Any, X: Any) -> list[list[tuple[str, float]]]:
    """For each row cluster, the columns above their level elsewhere by more than noise."""
    fitted, K = model._fitted, model._fitted.solution.sizes[0]
    if fitted.graph or K == 1:
        return []
    table = markers(model, X, _MOST_MARKERS)
    inside = fitted.solution.partition.counts[0][table["cluster"]]
    error = np.sqrt(1 / inside + 1 / (fitted.shape[0] - inside))
    table = table[table["effect"] >= np.maximum(_LEAST_EFFECT, 3 * error)]
    names = table["name"].astype(str)
    if "level" in table:
        names = names.where(table["level"] == "", names + ": " + table["level"])
    owners = (table["cluster"] == k for k in range(K))
    return [list(zip(names[own], table["effect"][own], strict=True)) for own in owners]
