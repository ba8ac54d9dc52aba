"""What the report says in words."""

from collections import Counter
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from lbmx.reporting import measures
from lbmx.reporting.contents import SURE, Contents, Side
from lbmx.results import parameters, tables
from lbmx.results.result import FitResult, Part
from lbmx.views.matrices import title
from lbmx.views.panel import as_text

_MOST_TYPICAL, _MOST_CLASSES, _MOST_MARKERS = 10, 3, 8

# Each kind of model, and what it groups.
_KINDS = {
    "latent": "similar rows and, at the same time, similar columns",
    "stochastic": "the nodes that link to the others in the same way",
    "multipartite": "each set of items once, by all the tables that have it",
    "topic": "rows and columns by which pairs have a record, and by the topics of their words. A "
    "cell of the matrix is a pair's number of records",
    "dynamic": "items by their cells at each time. Each block stays the same, and items may move "
    "from one cluster to another",
}
# How each rule chooses the numbers of clusters.
_RULES = {
    "neighbours": "so as to keep each item with the items that are most like it",
    "residuals": "as the fewest that leave no pattern in the cells",
    "held_out": "as the fewest that predict hidden cells well",
    "posterior": "as the most probable ones among those that a sampler drew",
}
WORDS = (
    "Each word was encoded in its sentence, and the encoder's layers were reduced to a few "
    "components. Words with similar scores on them form a cluster. The matrix shows those scores."
)
TOPIC_WORDS, CANDIDATES, STRAYS = "The words of each topic", "Models that were tried", "Stray cells"
LOADINGS, BATCH_EFFECTS = "Loadings of the factors", "Effects of the batches"
ABOUT = {
    CANDIDATES: "ICL weighs fit against size, and compares only models of the same cells. "
    '"Neighbours" is how well the clusters keep each item with those most like it. Both are from '
    "before the chosen model was refined.",
    STRAYS: "These lie far outside their columns, so the fit set them aside. The means on this "
    "page are those of the data as given, and include them.",
    LOADINGS: "How each column moves with a factor, within a cluster. The strongest come first.",
    BATCH_EFFECTS: "What the fit allows for in each batch: a factor for counts, and else a shift. "
    "The columns that differ most come first. The means on this page are not adjusted for it.",
}


def figure(x: float) -> str:
    """Three digits, and never an exponent for a number of ordinary size."""
    if abs(x) >= 10 or not abs(x) > 1e-9:
        return "" if np.isnan(x) else f"{x:,.1f}".removesuffix(".0")
    return np.format_float_positional(x, 3, fractional=False, trim="-")


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else figure(float(f"{100 * share:.2g}")) + "%"


def plain(column: pd.Series) -> np.ndarray:
    """A table's column, with yes and no in words."""
    if pd.api.types.is_bool_dtype(column):
        return column.astype(object).map({True: "yes", False: "no"}).fillna("").to_numpy(object)
    if column.dtype.kind == "M":
        return np.array(as_text(column), object)
    return column.to_numpy(float, na_value=np.nan) if column.dtype == "Int64" else column.to_numpy()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def nouns(fitted: Any, key: tuple | None = None) -> list[str]:
    """What the items of each side are, in the plural. `key` names a table of linked ones."""
    if fitted.sets:
        return [f"{part or ''} {name}".strip() for name, part in fitted.sets]
    rows, columns = map(str, key[:2]) if key else ("nodes" if fitted.graph else "rows", "columns")
    if fitted.graph:
        return [rows]
    return [rows, *([f"{x.name} {columns}" for x in fitted.parts] if fitted.mixed else [columns])]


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
    (n, d), kind, more = fitted.shape, _kind(fitted), ""
    if kind == "dynamic":
        more = f", at {len(fitted.extras['times']):,} times"
    elif kind == "topic":
        more = f", with {counted(len(fitted.extras['topic_order']), 'topic')}"
    if fitted.graph:
        kind = "an undirected" if fitted.symmetric else "a directed"
        return f"{clusters(model)} in {kind} graph of {n:,} nodes{more}."
    return f"{clusters(model)} in {counted(n, 'row')} and {counted(d, 'column')}{more}."


def _kind(fitted: Any) -> str:
    if not fitted.views:
        return "dynamic" if fitted.table.kind == "periods" else "topic"
    if fitted.sets:
        return "multipartite"
    return "stochastic" if fitted.graph else "latent"


def _families(model: Any) -> str:
    if not model._fitted.sets:
        return family(model._fitted.parts)
    return "; ".join(f"{family(x.parts)} in {title(x.key)}" for x in model._fitted.tables)


def fitted(model: Any) -> str:
    """What was fitted, and how its size was chosen."""
    kind, outcome = _kind(model._fitted), model._fitted.outcome
    text = f"A {kind} block model groups {_KINDS[kind]}. A block is where two clusters meet."
    if outcome.chosen:
        return text + " This is another level of the fit than the recommended one."
    if model.search_ is None and not outcome.scores:
        return text + " The numbers of clusters were given."
    score = "by a score that rewards a close fit and charges for each further cluster"
    return f"{text} The numbers of clusters were chosen {_RULES.get(outcome.criterion, score)}."


def _fits(result: FitResult) -> bool | None:
    """What the judge's test said of the model that it chose, if it made one."""
    if (table := tables.candidates(result)) is None or result.outcome.chosen:
        return None
    if result.outcome.criterion in ("neighbours", "residuals"):
        return False
    verdicts = table["fits"][table["chosen"]].dropna()
    return bool(verdicts.all()) if len(verdicts) else None


def quality(model: Any, contents: Contents) -> Iterator[str]:
    """How well it fits: each linked table or else the first time, and each set of items once."""
    first, ladder = contents.scenes[0], contents.ladder
    when = f" at time {first.title}" if contents.paths else ""
    for scene in [first] if contents.paths else contents.scenes:
        if scene.data is None or len(scene.sides[0].counts) == 1:
            continue
        share, chance = measures.explained(scene)
        what = "the links to a node" if scene.fitted.graph else "a column"
        where = f" in {scene.title}" if scene.title and not contents.paths else when
        if np.isfinite(share):
            yield (
                f"On average, the clusters of {scene.sides[0].noun} account for {_percent(share)} "
                f"of the variance of {what}{where}. Random groups would get {_percent(chance)}."
            )
    if hasattr(model, "_fitted") and (fits := _fits(model._fitted)) is not None:
        yield (
            "Within the blocks, a test finds that the cells vary as the model expects."
            if fits
            else "Within the blocks, the cells vary otherwise than the model expects, so read the "
            "blocks as a summary."
        )
    if "icl" in ladder.criteria:
        gain = ladder.criteria["icl"][ladder.own] - ladder.criteria["icl"][0]
        if gain < 0:
            yield (
                f"A score that weighs fit against size (ICL) is {figure(-gain)} lower than at the "
                "coarsest level, so it does not support these clusters."
            )
    sides = [side for scene in contents.scenes for side in scene.sides]
    for side in (next(x for x in sides if x.noun == noun) for noun in {x.noun: 0 for x in sides}):
        if 1 < len(side.counts) < side.size and (side.memberships % 1).any():
            yield (
                f"{(side.probability >= SURE).sum():,} of the {side.size:,} {side.noun} are at "
                f"least {SURE:.0%} sure of their cluster{when}."
            )
        if aside := side.irrelevant.sum():
            yield f"{aside:,} of the {side.noun} are irrelevant: they tell no clusters apart."
        if len(table := _classes(side)):
            share = table.groupby(level=0).max().sum() / table.sum()
            alone = table.groupby(level=1).sum().max() / table.sum()
            yield (
                f"Naming each cluster after its commonest known class gets {share:.0%} of the "
                f"{side.noun} right, against {alone:.0%} with no clusters."
            )


def next_steps(model: Any, contents: Contents) -> Iterator[str]:
    """What to try next."""
    yield "Search for a name that you know, and see whether its cluster makes sense."
    if max(contents.ladder.sizes[contents.ladder.own]) > 1:
        yield "Open a cluster, and compare it with another."
    if len(contents.ladder.sizes) > 1:
        yield "Move through the levels for coarser and finer clusters."
    else:
        yield "Fit with other numbers of clusters, and see which groups stay together."
    if hasattr(model, "_fitted") and _fits(model._fitted) is False:
        yield "Run `lbmx check` or `lbmx.diagnostics.check` to learn what the model misses."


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
    spreads = (
        f"{prefix}{view.prefix(part)}{name}s {figure(x)}"
        for prefix, view in zip(model._fitted.prefixes, model._fitted.views, strict=True)
        for part in view.parts
        for name, x in parameters.spreads(part).items()
    )
    lines = {
        "Model": f"{_kind(model._fitted)} block model",
        "Family": _families(model),
        "Spread of own levels within a cluster": "; ".join(spreads),
        "Engine": ran,
        "Criteria": f"ICL {model.icl_:,.1f}; ELBO {model.elbo_:,.1f} (higher is better)",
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
    if model.search_ is not None and not fitted.outcome.chosen and max(solution.sizes) == 1:
        yield "No clusters were found: one block describes these cells best."
    yield from (x.rstrip(".") + "." for x in fitted.explanation.split(". ") if "continuum" in x)
    wanted = model._wanted(model.n_clusters)
    for side, (noun, asked) in enumerate(zip(nouns(fitted), wanted, strict=False)):
        count, size = (shares := solution.proba(side)).shape
        count = fitted.shape[side] if _kind(fitted) == "dynamic" else count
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


def _classes(side: Side) -> pd.Series:
    """The number of members by cluster and known class, the largest first."""
    pairs = pd.DataFrame({"cluster": side.labels, "class": side.known[0]})
    return pairs[pairs["class"] >= 0].value_counts()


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
            "share": size / side.size,
            "unsure": unsure[k],
            "typical": side.texts(leading[side.labels[leading] == k]),
            "classes": known.get(k, []),
        }
        for k, size in enumerate(side.counts)
    ]


def marker_lines(rows: Side, table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """For each cluster of rows, its leading markers."""
    for k in range(len(rows.counts)):
        leaves = np.flatnonzero(rows.groups[rows.own] == k)
        own = table["first"].isin(leaves[:1]) & table["last"].isin(leaves[-1:])
        yield table[own].head(_MOST_MARKERS)
