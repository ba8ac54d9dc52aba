"""The contents of a page, gathered from a fit and its data."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from lbmx.data.intake import as_matrix
from lbmx.data.named import NamedMatrix
from lbmx.diagnostics.markers import irrelevant, typical
from lbmx.families import gaussian
from lbmx.families.closed_forms import Units
from lbmx.model.encoding import Encoding
from lbmx.reporting import texts
from lbmx.reporting.contents import Contents, Ladder, Scene, Side
from lbmx.results import levels, parameters, tables
from lbmx.results.result import FitResult, Part, Table
from lbmx.selection.fitting import Outcome
from lbmx.selection.solution import Solution
from lbmx.views import blocks, cells, matrices
from lbmx.views.panel import as_text

_MOST_VALUES = 200_000  # of the blocks' parameters, over all levels
_MOST_TIMES, _MOST_COLUMNS, _TOPIC_WORDS = 60, 500, 50

Level = tuple[list[np.ndarray], list[blocks.Choices]]  # each side's labels, each set's parameters


def gather(model: Any, X: Any, covariates: Any) -> Contents:
    # By name, so that no other page waits for the language model's modules.
    if any(kind.__name__ == "WordClusterer" for kind in type(model).__mro__):
        return _words(model, X)
    fitted = matrices.fitted_of(model)
    keys, timed = matrices.keys(fitted), fitted.tables[0].kind == "periods"
    shown = np.linspace(0, len(keys) - 1, min(len(keys), _MOST_TIMES) if timed else len(keys))
    views = {i: matrices.view(model, i) for i in shown.round().astype(int).tolist()}
    data = {i: matrices.data(model, X, i) for i in views}
    values = sum(x.size for v in views.values() for each in _level(v)[1] for x, _ in each.values())
    ladder, by_level, paths = _ladder(fitted, values), [], []
    for at, sizes in enumerate(ladder.sizes):
        level = model if at == ladder.own else model._at(levels.solution_at(fitted, sizes))
        by_level.append({i: _level(matrices.view(level, i)) for i in views})
        if timed:
            sides = ("row", "column")[: 2 - fitted.graph]
            paths.append([getattr(level, x + "_labels_").ravel().astype(np.int16) for x in sides])

    whole = bool(fitted.views) and all(data.values())
    ranked, scenes = _typical(model, X, covariates) if whole else None, []
    for i, view in views.items():
        rankings = ranked and [ranked[side] for side in fitted.tables[i].sides]
        scene = _scene(view, data[i], [x[i] for x in by_level], ladder.own, rankings, keys[i])
        scenes.append(replace(scene, number=i, tables=dict(_tables(fitted, view, keys[i]))))
    over_time = zip(scenes[0].sides, zip(*paths, strict=True), strict=False)
    return Contents(
        texts.headline(model),
        texts.fitted(model),
        texts.facts(model),
        scenes,
        ladder,
        {title: x for title, x in _shared_tables(model) if x is not None and len(x)},
        fitted.explanation,
        list(texts.doubts(model)),
        as_text(fitted.extras.get("times", ())),
        [replace(side, levels=list(own)) for side, own in over_time],
        getattr(model, "basis_", None),
    )


def _shared_tables(model: Any) -> Iterator[tuple[str, pd.DataFrame | None]]:
    fitted = model._fitted
    yield "Items that the tables share", fitted.extras.get("matched")
    if fitted.tables[0].kind == "texts":
        yield texts.TOPIC_WORDS, model.top_words(_TOPIC_WORDS)
    if fitted.tables[0].kind == "periods":
        curves = {"chance of an extra zero": model.params_.get("sparsity")}
        for x in ("row", "column")[: 2 - fitted.graph]:
            shares = enumerate(getattr(model, x + "_weights_").T)
            curves |= {f"share of {x} cluster {k}": own for k, own in shares}
        table = pd.DataFrame(curves, pd.Index(model.times_, name="time")).dropna(axis=1)
        yield "Fitted over time", table.astype(float).round(6).reset_index()
        yield "Chances of moving from one period to the next", model._transitions()
    yield texts.CANDIDATES, tables.candidates(fitted)
    yield "The chance of each number of clusters", model.size_posterior_
    yield "Sizes that were tried", model.search_


def _ladder(fitted: FitResult, values: int) -> Ladder:
    """The levels that the page has room for, if the model's own has so many parameters."""
    outcome, own = fitted.outcome, fitted.solution.sizes
    best = (outcome.chosen or outcome.solution).sizes
    found = dict(outcome.hierarchy.levels if outcome.hierarchy else ())
    found = dict(sorted((found | {own: fitted.solution.criteria}).items()))
    growth = np.cumsum([x[0] / own[0] * x[-1] / own[-1] for x in found])
    room = dict(zip(found, values * growth <= _MOST_VALUES, strict=True))
    sizes = [x for x in found if room[x] or x in (own, best)]
    criteria = pd.DataFrame([fitted.level(x) | found[x] for x in sizes])
    if outcome.scores:
        criteria[outcome.criterion] = [outcome.scores.get(x[0], np.nan) for x in sizes]
    places = sizes.index(own), sizes.index(best if best in sizes else own)
    return Ladder(sizes, criteria, len(fitted.level(own)), blocks.deciding(fitted), *places)


def _level(view: FitResult) -> Level:
    choices = []
    for i, part in enumerate(view.parts):
        own, effects = blocks.parameters(view, i), part.encoding.effects
        if blocks.is_adjusted(view, part):
            plain = part.family.closed_forms and {"rate", "mean"} & set(own)
            own = {"adjusted " + name: x for name, x in own.items()}
            if plain and not effects.beyond_levels and "blocks" not in view.extras:
                own = {"mean": (view.expected(i), None)} | own
        if view.mask:
            shape, gaps = view.block_cells(i).shape, view.selections[i]
            for name, x in ("chance of being observed", gaps.share), ("slope of it", gaps.slope):
                own[name] = np.broadcast_to(x, shape), None
        choices.append(own)
    return [x.astype(np.int32) for x in view.solution.partition.labels], choices


def _typical(model: Any, X: Any, covariates: Any) -> list[np.ndarray]:
    """Each label set's items, the most typical first."""
    fitted = model._fitted
    table = typical(model, X, max(map(len, fitted.solution.memberships)), covariates=covariates)
    by_side = table.set_index("position").groupby("side", sort=False)["margin"]
    return [_falling(x[fitted.items(side)["position"]]) for side, (_, x) in enumerate(by_side)]


def _scene(
    view: FitResult, data: Any, by_level: list[Level], own: int, rankings: Any, key: Any = None
) -> Scene:
    """Without `rankings`, members are ranked by their totals or, without the data, by sureness."""
    sides = []
    for side, noun in enumerate(texts.nouns(view, key if isinstance(key, tuple) else None)):
        shares, names = view.solution.proba(side), pd.Index(view.items(side)["name"])
        if rankings:
            ranking, rule = rankings[side], "Most typical"
        elif data and "blocks" in view.extras:
            ranking, rule = _falling(as_matrix(data.data).margins[side][0]), "Most active"
        else:
            ranking, rule = _falling(shares.max(1)), "Surest"
        labels, known = [x[side] for x, _ in by_level], {} if side else cells.groupings(view, data)
        aside = irrelevant(view, side - 1) if side else np.zeros(len(names), bool)
        sides.append(Side(noun, names, shares, ranking, labels, own, known, aside, rule))
    return Scene(view, data, sides, [choices for _, choices in by_level], matrices.title(key))


def _falling(values: Any) -> np.ndarray:
    return np.argsort(-np.asarray(values), kind="stable")


def _strongest(table: pd.DataFrame, strength: Any) -> pd.DataFrame:
    return table.iloc[_falling(strength)[:_MOST_COLUMNS]].rename_axis("column").reset_index()


def _tables(whole: FitResult, view: FitResult, key: Any) -> Iterator[tuple[str, pd.DataFrame]]:
    """What else was learnt of one matrix."""
    if not whole.views:
        return
    for side, noun in enumerate(texts.nouns(view, key)):
        if side in view.designs and (own := view.solution.coefficients.get(side)) is not None:
            own = view.designs[side].table(own, not whole.outcome.chosen)
            yield f"Features of the {noun}", own.reset_index()
    if len(strays := matrices.lines_of(whole.extras.get("stray_cells", pd.DataFrame()), key)):
        yield texts.STRAYS, strays
    if (loadings := parameters.factors(view)[1]).size:
        titles = [f"factor {i + 1}" for i in range(loadings.shape[1])]
        own = pd.DataFrame(loadings, view.names(1)[view.columns(view.parts[0])], titles)
        yield texts.LOADINGS, _strongest(own, np.square(loadings).sum(1))
    each = [parameters.effects(view, part).get("batch") for part in view.parts]
    if each := [x.T.add_prefix("batch ") for x in each if x is not None]:
        own = pd.concat(each)
        yield texts.BATCH_EFFECTS, _strongest(own, np.ptp(own.to_numpy(), axis=1))


def _word_view(scores: np.ndarray, names: Any, labels: np.ndarray) -> FitResult:
    """The words' scores as a fitted table, in which each component is a cluster of its own."""
    K, d = labels.max() + 1, scores.shape[1]
    components = np.array([f"component {j + 1}" for j in range(d)], object)
    part = Part(None, None, Encoding(gaussian(), Units()))
    table = Table((0, 1), scores.shape, names, components, (part,))
    shares, weights = (np.eye(K)[labels], np.eye(d)), (np.ones(K), np.ones(d))
    solution = Solution(shares, weights, (), {}, np.zeros(0), True, "")
    centres = pd.DataFrame(scores).groupby(labels).mean().reindex(range(K)).to_numpy()
    extras = {"blocks": {"mean": (centres, None)}}
    return FitResult((table,), Outcome(solution, (K, d)), extras=extras)


def _words(model: Any, X: Any) -> Contents:
    check_is_fitted(model)
    scores, K, n = model.scores_, model.n_clusters_, len(model.scores_)
    table = range(n) if X is None else X
    table = table if isinstance(table, pd.DataFrame) else pd.DataFrame({"word": table})
    if len(table) != n or "word" not in table:
        raise ValueError(f"X must be the {n} fitted words, or a table with them as its `word`.")
    if (criteria := model.levels_) is None:
        criteria = pd.DataFrame({"rows": [K], "chosen": True})
    own, best = int((criteria["rows"] == K).argmax()), int(criteria["chosen"].argmax())
    labels = [model.labels_ if k == K else model.cut(k).labels_ for k in criteria["rows"]]
    names, data = table["word"].to_numpy(), NamedMatrix(scores, classes=table.get("label"))
    view = _word_view(scores, names, model.labels_)
    distances = np.square(scores - view.extras["blocks"]["mean"][0][model.labels_]).sum(1)
    rankings = [np.argsort(distances), np.arange(scores.shape[1])]
    by_level = [_level(_word_view(scores, names, z)) for z in labels]
    scene = _scene(view, data, by_level, own, rankings)
    (words, components), shares = scene.sides, scene.sides[0].memberships
    if hasattr(model.clusterer_, "predict_proba"):
        shares = model.clusterer_.predict_proba(scores)
        shares = model.hierarchy_.memberships_at(K, shares, scores) if model.hierarchy_ else shares
    notes = table["sentence"].rename("Sentence") if "sentence" in table else None
    sides = [
        replace(words, noun="words", memberships=shares, notes=notes),
        replace(components, noun="components", clustered=False),
    ]
    sizes = [(k,) for k in criteria["rows"]]
    return Contents(
        f"{texts.counted(K, 'cluster')} in {n:,} words.",
        texts.WORDS,
        {name: str(getattr(model, name.lower())) for name in ("Model", "Recipe", "Reduction")},
        [replace(scene, sides=sides)],
        Ladder(sizes, criteria.drop(columns="chosen"), 1, "modularity", own, best),
    )
