"""What the report says in words."""

from collections import Counter
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from lbmx.reporting.scenes import SURE, Scene, Side, Story
from lbmx.results.result import Part

_MOST_TYPICAL, _MOST_CLASSES, _MOST_MARKERS = 10, 3, 8
_FITS, _FAR = 1.15, 2  # dispersions

# Each kind of model, and what it groups.
_KINDS = {
    "latent": "similar rows and, at the same time, similar columns",
    "stochastic": "the nodes that link to the others in the same way",
    "multipartite": "each set of items once, by all the tables that have it",
    "topic": "rows and columns by which pairs have a record, and by the topics of their words. A "
    "cell of the matrix is a pair's number of records",
    "dynamic": "rows and columns by their counts at each time. Each block keeps one rate, and rows "
    "and columns may move from one cluster to another",
}
WORDS = (
    "Each word was encoded in its sentence, and the encoder's layers were reduced to a few "
    "components. Words with similar scores on them form a cluster. The matrix shows those scores."
)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def nouns(fitted: Any, key: tuple | None = None) -> list[str]:
    """What the items of each side are, in the plural. `key` names a table of linked ones."""
    if fitted.sets:
        return [f"{part or ''} {name}".strip() for name, part in fitted.sets]
    if not fitted.views:
        return ["rows", "columns"]
    rows, columns = map(str, key[:2]) if key else ("nodes" if fitted.graph else "rows", "columns")
    if fitted.graph:
        return [rows]
    return [rows, *(f"{part.name} {columns}" if fitted.mixed else columns for part in fitted.parts)]


def table_name(key: tuple) -> str:
    return f"{key[0]} \N{MULTIPLICATION SIGN} {key[1]}" + "".join(f" ({x})" for x in key[2:])


def clusters(model: Any) -> str:
    fitted = model._fitted
    K, *others = fitted.solution.sizes
    if fitted.sets:
        first, *names = nouns(fitted)
        rest = (f"{size} of {name}" for size, name in zip(others, names, strict=True))
        return ", ".join([f"{counted(K, 'cluster')} of {first}", *rest])
    if not others:
        return counted(K, "cluster")
    text = f"{counted(K, 'row cluster')} and {counted(sum(others), 'column cluster')}"
    if not fitted.views or not fitted.mixed:
        return text
    sets = ", ".join(f"{L} {part.name}" for L, part in zip(others, fitted.parts, strict=False))
    return f"{text} ({sets})"


def headline(model: Any) -> str:
    fitted = model._fitted
    if fitted.sets:
        return f"{clusters(model)}, from {counted(len(fitted.tables), 'table')}."
    if not fitted.views:
        (n, d), times = fitted.shape, fitted.extras.get("times", ())
        more = (
            f", at {len(times):,} times"
            if len(times)
            else f", with {counted(model.n_topics_, 'topic')}"
        )
    elif fitted.graph:
        kind = "an undirected" if fitted.symmetric else "a directed"
        return f"{clusters(model)} in {kind} graph of {fitted.shape[0]:,} nodes."
    else:
        (n, d), more = fitted.shape, ""
    return f"{clusters(model)} in {counted(n, 'row')} and {counted(d, 'column')}{more}."


def _kind(fitted: Any) -> str:
    if not fitted.views:
        return "dynamic" if fitted.table.kind == "periods" else "topic"
    if fitted.sets:
        return "multipartite"
    return "stochastic" if fitted.graph else "latent"


def _families(model: Any) -> str:
    if not model._fitted.sets:
        return "".join(family(view.parts) for view in model._fitted.views)
    return "; ".join(f"{family(x.parts)} in {table_name(x.key)}" for x in model._fitted.tables)


def fitted(model: Any) -> str:
    """What was fitted, and why."""
    kind, why = _kind(model._fitted), model.explanation_
    text = f"A {kind} block model groups {_KINDS[kind]}."
    if "model is" not in why and _families(model):
        text += f" The family of its cells is {_families(model)}."
    if model._fitted.outcome.chosen:
        why += " This level was cut from the hierarchy."
    elif model.search_ is None:
        why += " The numbers of clusters were given."
    elif model.criterion_ == "held_out":
        why += " The numbers of clusters are those that predict hidden cells well."
    elif model.criterion_ != "neighbours":
        why += " The numbers of clusters are those that best weigh the fit against its size."
    return f"{text} {why.strip()}"


def _dispersion(model: Any) -> float:
    """NaN where it is not measured, as for cells that are vectors."""
    views = model._fitted.views if hasattr(model, "dispersion_") else ()
    parts = [part for view in views for part in view.parts]
    return np.nan if all(part.family.cell_shape for part in parts) else model.dispersion_


def quality(model: Any, story: Story) -> Iterator[str]:
    """How well it fits. Each set of items is described once, in its first scene."""
    if np.isfinite(ratio := _dispersion(model)):
        verdicts = {
            1 / _FITS: ", so it overstates the noise.",
            _FITS: ", which is close to the ideal of 1.",
            _FAR: ", so the blocks miss some detail.",
            np.inf: ". The blocks are a summary, and rows differ within a cluster.",
        }
        verdict = next(text for most, text in verdicts.items() if ratio < most)
        yield f"The rows vary {ratio:,.2f} times as much as the model expects{verdict}"
    elif (ladder := story.scenes[0].ladder) and ladder.own and "icl" in ladder.criteria:
        gain = ladder.criteria["icl"][ladder.own] - ladder.criteria["icl"][0]
        if np.isfinite(gain):
            yield (
                f"ICL, which weighs the fit against its size, is {abs(gain):,.0f} "
                f"{'higher' if gain >= 0 else 'lower'} than at the coarsest level. "
                "A gain over 10 is strong evidence of clusters."
            )
    when = " at the first time" if story.changes == "Time" else ""
    sides = [side for scene in story.scenes for side in scene.sides]
    for side in (next(x for x in sides if x.noun == noun) for noun in {x.noun: 0 for x in sides}):
        if 1 < len(side.counts) < len(side.names) and (side.memberships % 1).any():
            sure, n = (side.probability >= SURE).sum(), len(side.names)
            yield (
                f"{sure:,} of the {n:,} {side.noun} are at least {SURE:.0%} sure of their "
                f"cluster{when}."
            )
        if len(table := _classes(side)):
            share = table.groupby(level=0).max().sum() / table.sum()
            alone = table.groupby(level=1).sum().max() / table.sum()
            yield (
                f"Naming each cluster after its commonest known class gets {share:.0%} of the "
                f"{side.noun} right, against {alone:.0%} with no clusters."
            )


def next_steps(model: Any, scene: Scene) -> Iterator[str]:
    """What to try next."""
    if (ladder := scene.ladder) and len(ladder.criteria) > 1:
        counts, sizes = ladder.criteria.iloc[:, 0], []
        if ladder.criterion in ("elbow", "modularity"):
            values = ladder.criteria[ladder.criterion]
            peaks = (values > values.shift(1)) & (values > values.shift(-1))
            peaks &= (values > 0.75 * values.max()) & (values.index != ladder.own)
            sizes = sorted(counts[values[peaks].nlargest(2).index])
        others = " and ".join(map(str, sizes))
        yield "Move through the levels for coarser and finer clusters." + (
            f" The criterion also peaks at {others}." if sizes else ""
        )
    else:
        yield "Fit with other numbers of clusters, and see which groups stay together."
    yield "Search for a name that you know, and see whether its cluster makes sense."
    if scene.title and scene.sheets[0].part:
        yield "Give `model.table(key)` to `lbmx.diagnostics.check` to see whether that table fits."
    elif _dispersion(model) >= _FITS:
        yield "Run `lbmx.diagnostics.check` to learn what the model misses."
    elif scene.sheets[0].part:
        yield "Run `lbmx.diagnostics.stability` to learn which clusters survive resampling."


def family(parts: Iterable[Part]) -> str:
    widths = Counter[str]()
    for part in parts:
        name = part.family.name + " (degree-corrected)" * (part.encoding.sizes is not None)
        name += " (one variance)" * getattr(part.family.declaration, "shared_variance", False)
        if part.columns is None:
            return name
        widths[name] += len(part.columns)
    return ", ".join(f"{name} for {counted(width, 'column')}" for name, width in widths.items())


def engine(model: Any) -> Any:
    """A search runs VEM, and the engine asked for only once it has ended."""
    return "vem" if model._fitted.outcome.interrupted else model.engine


def facts(model: Any) -> dict[str, str]:
    chain = used if isinstance(used := engine(model), list | tuple) else [used]
    engines = (x if isinstance(x, str) else getattr(x, "name", "") or repr(x) for x in chain)
    steps = counted(model.n_iter_, "iteration")
    ended = "converged" if model.converged_ else "not converged"
    if model._fitted.outcome.chosen and not model.n_iter_:
        ran = "none; this level is cut from the hierarchy"
    else:
        ran = f"{', then '.join(engines)}; {ended} after {steps}"
    lines = {
        "Model": f"{_kind(model._fitted)} block model",
        "Family": _families(model),
        "Engine": ran,
        "Criteria": f"ICL {model.icl_:,.1f}; ELBO {model.elbo_:,.1f} (higher is better)",
        "Dispersion": f"{model.dispersion_:.2f} (about 1 where the model fits)"
        if np.isfinite(_dispersion(model))
        else "",
    }
    return {name: text for name, text in lines.items() if text}


def doubts(model: Any) -> Iterator[str]:
    """What a reader should know before trusting the clusters."""
    fitted = model._fitted
    solution = fitted.solution
    if fitted.outcome.interrupted or fitted.outcome.late:
        yield "The search was stopped early. This is the best model so far; a better one may exist."
    elif not model.converged_:
        yield "The fit had not settled when it ended, so the clusters may still change."
    if model.search_ is not None and max(solution.sizes) == 1:
        yield "No clusters were found: one block describes these cells best."
    for noun, asked, shares in zip(
        nouns(fitted),
        model._wanted(model.n_clusters),
        solution.memberships,
        strict=True,
    ):
        count, size = shares.shape
        if isinstance(asked, range) and len(asked) > 1 and size == max(asked[0], asked[-1]) < count:
            yield (
                f"The number of clusters of {noun}, {size}, is the most that was allowed. "
                "A wider range may do better."
            )
        if not isinstance(asked, Integral) and count >= 8 and size > 0.75 * count:
            yield (
                f"The {count:,} {noun} fell into {size:,} clusters: nearly each differs from the "
                "others enough to stand alone. For a coarser summary, ask for fewer."
            )
        if (unsure := np.mean(shares.max(1) < SURE)) > 0.25:
            yield (
                f"{unsure:.0%} of the {noun} are less than {SURE:.0%} sure of their cluster: "
                "these clusters overlap."
            )


def about_parameters(scene: Scene) -> str:
    """How to read the blocks' parameters."""
    encodings = [sheet.part.encoding for sheet in scene.sheets if sheet.part]
    sentences = {
        "A rate allows for the totals of rows and columns: 1 is what they alone would predict, and "
        "2 is twice as much.": any(each.sizes is not None for each in encodings),
        "A mean is what is left once each row's or column's own level is taken out, and where "
        "columns have scales it is in their standard deviations.": any(
            "centre" in each.effects.pooled for each in encodings
        ),
    }
    return " ".join(text for text, holds in sentences.items() if holds)


def _classes(side: Side) -> pd.Series:
    """The number of members by cluster and known class, the largest first."""
    pairs = pd.DataFrame({"cluster": side.labels, "class": side.known[0]})
    return pairs[(pairs["class"] >= 0) & bool(side.known[1])].value_counts()


def cluster_lines(side: Side) -> list[dict[str, Any]]:
    """The table of a side's clusters."""
    classes, leading = _classes(side), side.leading(side.labels, _MOST_TYPICAL)
    unsure = np.bincount(side.labels[side.probability < SURE], minlength=len(side.counts))
    known: dict[int, list] = {}
    for (k, code), count in classes.groupby(level=0).head(_MOST_CLASSES).items():
        known.setdefault(k, []).append((side.known[1][code], count))
    return [
        {
            "size": size,
            "share": size / len(side.names),
            "unsure": unsure[k],
            "typical": side.names[leading[side.labels[leading] == k]],
            "classes": known.get(k, []),
        }
        for k, size in enumerate(side.counts)
    ]


def marker_lines(scene: Scene) -> list[list[tuple[str, float]]]:
    """For each cluster of rows, its leading markers and their effects."""
    rows, table, lines = scene.sides[0], scene.markers, []
    if table is None or len(rows.counts) == 1:
        return []
    names = table["name"].astype(str)
    if "level" in table:
        names = names.where(table["level"] == "", names + ": " + table["level"])
    for k in range(len(rows.counts)):
        leaves = np.flatnonzero(rows.groups[rows.own] == k)
        own = (table["first"] == leaves[0]) & (table["last"] == leaves[-1])
        lines.append(list(zip(names[own], table["effect"][own], strict=True))[:_MOST_MARKERS])
    return lines
