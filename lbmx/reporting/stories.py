"""Each kind of model, turned into the scenes of a page."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from lbmx.data.intake import as_matrix, as_named, as_pandas
from lbmx.diagnostics.markers import leading_columns, typical
from lbmx.estimators.dynamic import DynamicBlockModel
from lbmx.estimators.multipartite import MultipartiteBlockModel
from lbmx.estimators.topic import TopicBlockModel
from lbmx.reporting import drawings, texts
from lbmx.reporting.scenes import Ladder, Scene, Sheet, Side, Story
from lbmx.views.blocks import block_panels, deciding, fitted_of
from lbmx.views.cells import check_same, pieces
from lbmx.views.panel import Panel, edges

_MOST_LINES = 200_000  # of the blocks' parameters, over all levels
_MOST_MARKERS, _MOST_TIMES = 30, 60


def story(model: Any, X: Any, covariates: Any) -> Story:
    if isinstance(model, TopicBlockModel | DynamicBlockModel):
        check_is_fitted(model)
        return (_topics if isinstance(model, TopicBlockModel) else _times)(model, X)
    # By name, so that no other page waits for the language model's modules.
    if any(kind.__name__ == "WordClusterer" for kind in type(model).__mro__):
        check_is_fitted(model)
        return _words(model, X)
    if isinstance(model, MultipartiteBlockModel):
        tables = model.aligned({} if X is None else X)
        scenes = [_scene(model, tables.get(key), None, key) for key in model.params_]
        shared = {"Items that the tables share": model.matched_} if len(model.matched_) else {}
        return _told(model, scenes, shared)
    fitted_of(model)
    return _told(model, [_scene(model, X, covariates)])


def _told(model: Any, scenes: list[Scene], tables: dict | None = None) -> Story:
    """The page of any block model."""
    return Story(
        texts.headline(model),
        texts.fitted(model),
        texts.facts(model),
        scenes,
        list(texts.doubts(model)),
        tables or {},
        tried=model.search_,
        search=drawings.search(model),
    )


def _ladder(model: Any, lines: int) -> Ladder:
    """The levels that the page has room for, if the model's own has so many lines of parameters."""
    fitted = model._fitted
    chosen = fitted.outcome.chosen or fitted.solution
    own, recommended = (pd.Series(fitted.level(x.sizes)) for x in (fitted.solution, chosen))
    sizes, added = list(own.index), pd.DataFrame([own.to_dict() | model.criteria_])
    table = added if model.levels_ is None else model.levels_.drop(columns="chosen")
    if not (table[sizes] == own).all(axis=1).any():  # it was cut between the levels
        table = pd.concat([table, added]).sort_values(sizes, ignore_index=True)
    growth = table[sizes[0]] / own.iloc[0] * table[sizes[-1]] / own.iloc[-1]
    table = table[(table[sizes] == own).all(axis=1) | ((lines * growth).cumsum() <= _MOST_LINES)]
    mine, best = ((table[sizes] == x).all(axis=1).to_numpy() for x in (own, recommended))
    places = int(mine.argmax()), int((best if best.any() else mine).argmax())
    return Ladder(table.reset_index(drop=True), len(sizes), deciding(model), *places)


def _cuts(model: Any, ladder: Ladder) -> Iterator[Any]:
    for i, size in enumerate(ladder.criteria.iloc[:, 0]):
        yield model if i == ladder.own else model.cut(size)


def _parameters(model: Any) -> pd.DataFrame:
    """The lines of `summary()`, and those of any informative gaps."""
    fitted, lines = model._fitted, model.summary().drop(columns=["rows", "columns"])
    sheets = {part.name: i for i, part in enumerate(fitted.parts)}
    frames = [lines.assign(sheet=lines.pop("set").map(sheets) if fitted.mixed else 0)]
    for name, i in sheets.items() if model.observed_ else ():
        gaps = model.observed_[name] if fitted.mixed else model.observed_
        share, slope = np.broadcast_arrays(gaps["probability"], gaps["slope"])
        frames.append(_lines({"observed": share, "slope of observed": slope}).assign(sheet=i))
    return pd.concat(frames)


def _rankings(model: Any, X: Any, covariates: Any) -> list[np.ndarray]:
    """Each side's positions: the most typical first or, without the data, the surest."""
    fitted = model._fitted
    scores = [shares.max(1) for shares in fitted.solution.memberships]
    if X is not None:
        table = typical(model, X, max(fitted.shape), covariates=covariates).set_index("position")
        places = [np.arange(fitted.shape[0]), *map(fitted.columns, fitted.parts)]
        by_side = table.groupby("side", sort=False)["margin"]
        scores = [own[at].to_numpy() for (_, own), at in zip(by_side, places, strict=False)]
    return [np.argsort(-each, kind="stable") for each in scores]


def _scene(whole: Any, X: Any, covariates: Any, key: tuple | None = None) -> Scene:
    """A model of one table, or the table `key` of linked ones."""
    model = whole.table(key) if key else whole
    fitted, named = model._fitted, None if X is None else as_named(X)
    if named is not None:
        check_same(fitted, named.shape, named.row_names, named.column_names)
    ladder, labels, blocks, finest = _ladder(whole, len(whole.summary())), [], [], model
    for level in _cuts(whole, ladder):
        level = level.table(key) if key else level
        labels.append([x.astype(np.int32) for x in level._fitted.solution.partition.labels])
        blocks.append(_parameters(level))
        finest = max(finest, level, key=lambda each: each._fitted.solution.sizes[0])

    names = [fitted.names(0), *(fitted.names(1)[fitted.columns(part)] for part in fitted.parts)]
    nouns, rankings = texts.nouns(fitted, key), _rankings(model, X, covariates)
    sides = [
        Side(
            nouns[i],
            names[i],
            shares,
            rankings[i],
            [each[i] for each in labels],
            ladder.own,
            "Surest" if named is None else "Most typical",
            None if i or named is None else named.classes,
        )
        for i, shares in enumerate(fitted.solution.memberships)
    ]
    sheets = [
        Sheet(
            side,
            panel.title.removeprefix(f"{part.name}: "),
            panel,
            None if named is None else partial(pieces, named, part, model._fitted.table.unstored),
            part,
        )
        for part, side, panel in zip(fitted.parts, fitted.sides, block_panels(fitted), strict=True)
    ]
    marked = named is not None and not fitted.graph and finest.labels_.max() > 0
    tables = {}
    for noun, prefix in zip(nouns, [""] if fitted.graph else ["row_", "column_"], strict=False):
        if (table := getattr(model, prefix + "coefficients_", None)) is not None:
            tables[f"Features of the {noun}"] = pd.DataFrame(table).reset_index()
    return Scene(
        sides,
        sheets,
        blocks,
        texts.table_name(key) if key else "",
        ladder,
        _markers(finest, X, sides[0]) if marked else None,
        {"times": model.times_, "basis": model.basis_} if hasattr(model, "basis_") else None,
        tables,
    )


def _markers(finest: Any, X: Any, rows: Side) -> pd.DataFrame:
    """For every cluster of the hierarchy, the columns that are clearly higher than elsewhere."""
    runs = {tuple(np.flatnonzero(g == k)[[0, -1]]) for g in rows.groups for k in np.unique(g)}
    first, last = np.array(sorted(runs)).T
    leaves = np.zeros(finest.labels_.max() + 1, int)
    leaves[finest.labels_] = rows.leaves
    unions = (first <= leaves[:, None]) & (leaves[:, None] <= last)
    table = leading_columns(finest, X, _MOST_MARKERS, unions.astype(float), clear=True)
    k = table.pop("cluster").to_numpy()
    return table.assign(first=first[k], last=last[k])


def _lines(parameters: dict[str, np.ndarray]) -> pd.DataFrame:
    """Some (K, L) arrays in the form of `summary()`."""
    frames = {name: pd.DataFrame(x).stack() for name, x in parameters.items()}
    lines = pd.concat(frames, names=["parameter", "row_cluster", "column_cluster"])
    return lines.reset_index(name="estimate").assign(sheet=0)


def _plain(sides: list[Side], cells: Any, parameter: str, values: Any, levels: Any = None) -> Sheet:
    """A sheet of plain numbers."""
    shape = len(sides[0].names), len(sides[1].names)
    if cells is not None and cells.shape != shape:
        raise ValueError(f"This is not the fitted data, of shape {shape}: it has {cells.shape}.")
    blocks = Panel(parameter, values, edges(sides[0].counts), edges(sides[1].counts), levels)
    return Sheet(1, parameter, blocks, None if cells is None else as_matrix(cells).pieces)


def _active(names: list[pd.Index], cuts: list, own: int, cells: Any, time: Any = ...) -> list[Side]:
    """The rows and the columns of a model of topics or of time, ranked by their totals."""
    sides = []
    for axis, noun in enumerate(("row", "column")):
        shares = getattr(cuts[own], f"{noun}_proba_")[:, time]
        labels = [getattr(cut, f"{noun}_labels_")[:, time] for cut in cuts]
        weight = shares.max(1) if cells is None else as_matrix(cells).margins[axis][0]
        rule = "Surest" if cells is None else "Most active"
        ranking = np.argsort(-weight, kind="stable")
        sides.append(Side(noun + "s", names[axis], shares, ranking, labels, own, rule))
    return sides


def _topics(model: Any, X: Any) -> Story:
    names = [pd.Index(table["name"]) for table in (model.row_table(), model.column_table())]
    cells = None
    if X is not None:
        records = as_pandas(X)
        records = records if isinstance(records, pd.DataFrame) else pd.DataFrame(list(records))
        records = records[["row", "column"]] if {"row", "column"} <= set(records) else records
        ends = [own.get_indexer(records.iloc[:, axis]) for axis, own in enumerate(names)]
        if np.min(ends) < 0:
            raise ValueError("These are not the fitted records: some have other rows or columns.")
        cells = sp.csr_array((np.ones(len(records)), ends), tuple(map(len, names)))
    ladder = _ladder(model, model.params_["topic_shares"].size)
    cuts = list(_cuts(model, ladder))
    sides, blocks = _active(names, cuts, ladder.own, cells), []
    for cut in cuts:
        shares = np.moveaxis(cut.params_["topic_shares"], -1, 0)
        parameters = {f"topics[{name}]": x for name, x in zip(_named(cut), shares, strict=True)}
        blocks.append(_lines(parameters | {"probability": cut.params_["probability"]}))
    sheet = _plain(sides, cells, "topics", model.params_["topic_shares"], _named(model))
    return _told(
        model,
        [Scene(sides, [sheet], blocks, ladder=ladder)],
        {"The words of each topic": model.top_words(20)},
    )


def _named(model: Any) -> tuple[str, ...]:
    """Each topic's number and leading words."""
    leading = model.top_words(3).groupby("topic")["word"]
    return tuple(f"{q}: {', '.join(map(str, words))}" for q, words in leading)


def _times(model: Any, X: Any) -> Story:
    T, times = len(model.times_), pd.Index(model.times_, name="time")
    names = [pd.Index(table["name"][::T]) for table in (model.row_table(), model.column_table())]
    slices: Any = [None] * T
    if X is not None:
        slices = X if isinstance(X, list | tuple) else np.moveaxis(as_named(X).data, -1, 0)
        if len(slices) != T:
            raise ValueError(f"This is not the fitted data, with {T} times: it has {len(slices)}.")
    shown = np.unique(np.linspace(0, T - 1, _MOST_TIMES).round().astype(int))
    paths = [
        pd.Series(
            [" ".join(map(str, path)) for path in labels[:, shown]], name="As fitted over time"
        )
        for labels in (model.row_labels_, model.column_labels_)
    ]
    scenes, rate = [], model.params_["rate"]
    ladder = _ladder(model, rate.size * len(shown))
    cuts = list(_cuts(model, ladder))
    blocks = [_lines({"rate": cut.params_["rate"]}) for cut in cuts]
    for t in shown:
        cells = None if X is None else as_named(slices[t]).data
        sides = _active(names, cuts, ladder.own, cells, t)
        sides = [replace(side, notes=path) for side, path in zip(sides, paths, strict=True)]
        sheets = [_plain(sides, cells, "rate", rate)]
        scenes.append(Scene(sides, sheets, blocks, str(times[t]), ladder, printed=t in (0, T - 1)))
    charts = {
        f"Share of the {noun} in each fitted cluster": pd.DataFrame(x, times).add_prefix("cluster ")
        for noun, x in (("rows", model.row_weights_), ("columns", model.column_weights_))
    }
    charts["Chance of an extra zero"] = pd.DataFrame({"sparsity": model.params_["sparsity"]}, times)
    told = _told(model, scenes)
    fitted = told.fitted + f" This page shows {len(shown)} of the times." * (len(shown) < T)
    return replace(told, fitted=fitted, charts=charts, changes="Time")


def _words(model: Any, X: Any) -> Story:
    scores, K, (n, d) = model.scores_, model.n_clusters_, model.scores_.shape
    table = (
        X if isinstance(X, pd.DataFrame) else pd.DataFrame({"word": range(n) if X is None else X})
    )
    if len(table) != n or "word" not in table:
        raise ValueError(f"X must be the {n} fitted words, or a table with them as its `word`.")
    memberships = np.eye(max(K, model.labels_.max() + 1))[model.labels_]
    if hasattr(model.clusterer_, "predict_proba"):
        memberships = model.clusterer_.predict_proba(scores)
        if model.hierarchy_:
            memberships = model.hierarchy_.memberships_at(K, memberships, scores)
    criteria = (
        pd.DataFrame({"rows": [K], "chosen": True}) if model.levels_ is None else model.levels_
    )
    labels = [model.labels_ if k == K else model.cut(k).labels_ for k in criteria["rows"]]
    centres = [pd.DataFrame(scores).groupby(z).mean().reindex(range(z.max() + 1)) for z in labels]
    own, recommended = int((criteria["rows"] == K).argmax()), int(criteria["chosen"].argmax())
    distances = np.square(scores - centres[own].to_numpy()[model.labels_]).sum(1)
    words = Side(
        "words",
        pd.Index(table["word"]),
        memberships,
        np.argsort(distances),
        labels,
        own,
        classes=table.get("label"),
        notes=table["sentence"].rename("Sentence") if "sentence" in table else None,
    )
    names, each = pd.Index([f"component {j + 1}" for j in range(d)]), np.arange(d)
    sides = [
        words,
        Side("components", names, np.eye(d), each, [each] * len(labels), clustered=False),
    ]
    scene = Scene(
        sides,
        [_plain(sides, scores, "mean", centres[own].to_numpy())],
        [_lines({"mean": x}) for x in centres],
        ladder=Ladder(criteria.drop(columns="chosen"), 1, "modularity", own, recommended),
    )
    facts = {name: str(getattr(model, name.lower())) for name in ("Model", "Recipe", "Reduction")}
    return Story(f"{texts.counted(K, 'cluster')} in {n:,} words.", texts.WORDS, facts, [scene])
