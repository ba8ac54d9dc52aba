"""What sets each cluster apart."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from lbmx.arguments import at_least
from lbmx.data.arrays import one_hot
from lbmx.data.matrix import Matrix
from lbmx.diagnostics.linked import each_table
from lbmx.estimators.base import BlockModel, Covariates
from lbmx.model.column_sets import levels_of
from lbmx.model.effects.values import at_cells
from lbmx.model.solvers.updates import item_scores
from lbmx.results.cell_features import feature_labels, features, is_shifted
from lbmx.results.parameters import relevance
from lbmx.results.result import Part

_LEAST_EFFECT = 0.2  # what Cohen calls small
_FEW = 10  # observed cells


def _leading(frame: pd.DataFrame, by: list[str], score: str, top: int) -> pd.DataFrame:
    ranked = frame.sort_values([*by, score], ascending=[True] * len(by) + [False], kind="stable")
    return ranked.groupby(by, sort=False).head(top).reset_index(drop=True)


def typical(
    model: BlockModel, X: Any, top: int = 10, *, covariates: Covariates = None
) -> pd.DataFrame:
    """The rows and columns that are most typical of each cluster.

    Parameters
    ----------
    model : fitted block model
        The model to describe.
    X : matrix or graph
        The data that the model was fitted on.
    top : int
        The most rows, and the most columns, to give for each cluster.
    covariates : dict, optional
        The family's covariates, as in `fit`.

    Returns
    -------
    DataFrame
        A line for each item, with its `side`, `cluster`, `name` and `position`. `margin` is the
        log-likelihood of the item's cells in its own cluster, less that in the next best one.
        Unlike a membership, it does not saturate at 1.

    Examples
    --------
    >>> import lbmx, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((6, 4)))
    >>> typical(lbmx.LatentBlockModel(2).fit(X), X, top=1)["side"].tolist()
    ['row', 'row', 'column', 'column']
    """
    at_least(1, top=top)
    check_is_fitted(model)
    fitted, solution, frames = model._fitted, (model._fitted.seen or model._fitted).solution, []
    with model._precision():
        problem = model._task(X, covariates).problem
        for side, labels in enumerate(solution.partition.labels):
            score: Any = sum(
                np.asarray(
                    item_scores(
                        problem.parts[i], axis, solution.memberships[other], solution.params[i]
                    ),
                    float,
                )
                for i, axis, other in problem.contacts(side)
            )
            mine = labels[:, None] == np.arange(score.shape[1])
            rival = np.where(mine, -np.inf, score).max(1) if score.shape[1] > 1 else score[:, 0]
            frame = fitted.items(side).assign(margin=score[mine] - rival)
            frame.insert(0, "cluster", labels)
            frame.insert(0, "side", fitted.side_names[side][:-1] or "node")
            frames.append(_leading(frame, ["cluster"], "margin", top))
    return pd.concat(frames, ignore_index=True)


def _scaled(rows: np.ndarray, piece: Matrix) -> np.ndarray:
    return piece.stored * at_cells(piece, 0, rows)


def _shifted(rows: np.ndarray, scales: np.ndarray, piece: Matrix) -> np.ndarray:
    return piece.stored - at_cells(piece, 0, rows) * at_cells(piece, 1, scales)


def _moments(
    model: BlockModel, X: Any, adjusted: bool = True
) -> Iterator[tuple[Part, int, str, np.ndarray, np.ndarray, np.ndarray]]:
    """For each feature, by column and row cluster: the cells' number, mean, and sum of squares.

    If they are `adjusted`, a row's cells are first divided by its relative size, or its level is
    taken off them.
    """
    prepared, fitted = model._rows(X, None, whole=True, values_only=True), model._fitted
    marks = one_hot(model.labels_, fitted.solution.sizes[0]).astype(float)
    for part, side, matrix in zip(fitted.parts, fitted.sides, prepared.matrices, strict=True):
        if adjusted and part.encoding.sizes:
            sizes = part.encoding.smoothed_sizes(matrix.shape)[0]
            matrix = matrix.map(partial(_scaled, sizes.mean() / sizes))
        elif (
            adjusted
            and is_shifted(part)
            and "row" in part.encoding.effects.rows
            and not matrix.zeros
        ):
            scales = np.broadcast_to(part.encoding.scale, matrix.shape[1])
            matrix = matrix.map(partial(_shifted, part.encoding.effects.rows["row"], scales))
        for label, (layer, offset) in zip(
            feature_labels(part.family), features(part.family, matrix), strict=True
        ):
            centre = 0.0 if layer.zeros else layer.profile.mean  # keeps the squares' digits
            layer = layer.map(partial(lambda by, x: x.stored - by, np.float64(centre)))
            totals, counts = layer.sums(1, marks)
            means = totals / np.maximum(counts, 1)
            squares = layer.map(lambda x: x.stored**2).sums(1, marks)[0] - totals * means
            yield part, side, label, counts, means + centre + offset, np.maximum(squares, 0)


def _between(counts: np.ndarray, means: np.ndarray) -> np.ndarray:
    overall = (counts * means).sum(1, keepdims=True) / np.maximum(counts.sum(1, keepdims=True), 1)
    return counts * (means - overall) ** 2


@each_table
def separation(model: BlockModel, X: Any) -> pd.DataFrame:
    """Rank the groups of columns by how well they separate the row clusters.

    Parameters
    ----------
    model : fitted block model
        The model to describe.
    X : matrix or graph
        The data that the model was fitted on.

    Returns
    -------
    DataFrame
        A line for each column `cluster`, best first, with its number of `columns`. `separation` is
        the share of those columns' variance that lies between row clusters. Where a cell is one
        number, `highest` and `lowest` are the row clusters in which the group is highest and
        lowest.

    Examples
    --------
    >>> import lbmx, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((6, 4)))
    >>> separation(lbmx.LatentBlockModel(2).fit(X), X)["separation"].tolist()
    [1.0, 1.0]
    """
    frames = []
    for part, side, label, counts, means, squares in _moments(model, X):
        solution = model._fitted.solution
        marks = one_hot(solution.partition.labels[side], solution.sizes[side]).T
        blocks = marks @ (counts * means) / np.maximum(marks @ counts, 1)
        frame = {
            "set": part.name or "",
            "cluster": range(len(marks)),
            "columns": marks.sum(1).astype(int),
        }
        frame |= {
            "between": marks @ _between(counts, means).sum(1),
            "within": marks @ squares.sum(1),
        }
        frame |= {
            "highest": np.nan if label else blocks.argmax(1),
            "lowest": np.nan if label else blocks.argmin(1),
        }
        frames.append(pd.DataFrame(frame))
    table = (
        pd.concat(frames).groupby(["set", "cluster", "columns"], as_index=False).sum(min_count=1)
    )
    between, within = table.pop("between"), table.pop("within")
    table.insert(3, "separation", (between / (between + within)).fillna(0))
    table = table.astype({"highest": "Int64", "lowest": "Int64"}).sort_values(
        "separation", ascending=False, kind="stable"
    )
    return table.drop(columns=[] if model._fitted.mixed else "set").reset_index(drop=True)


def _specificity(
    model: BlockModel, X: Any, found: dict, counts: np.ndarray, others: np.ndarray, unions: Any
) -> dict:
    """The further scores of counts; none for other cells."""
    fitted = model._fitted
    part = fitted.parts[0]
    if fitted.mixed or feature_labels(part.family) != [""] or levels_of(part.family):
        return {}
    if not (part.family.discrete or part.encoding.sizes):
        return {}
    matrix = model._rows(X, None, whole=True, values_only=True).matrices[0]
    if not part.encoding.sizes and (matrix.profile.low < 0 or matrix.profile.binary):
        return {}
    marks = one_hot(model.labels_, fitted.solution.sizes[0]).astype(float)
    having = matrix.map(lambda x: np.sign(x.stored)).sums(1, marks)[0]
    anywhere, having = having.sum(1, keepdims=True), having @ unions
    counts, others = np.maximum(counts, 1), np.maximum(others, 1)
    # Half a count on either side, so that a column that is absent elsewhere is finitely specific.
    profile = matrix.profile
    half = (1 if profile.whole else profile.mean * profile.observed / profile.nonzero) / 2
    fold = (found["inside"] + half / counts) / (np.maximum(found["outside"], 0) + half / others)
    return {
        "fold_change": fold,
        "share_inside": having / counts,
        "share_outside": (anywhere - having) / others,
        "specificity": having / counts * np.log2(fold),
    }


def column_scores(
    model: BlockModel, X: Any, unions: np.ndarray | None = None, clear: bool = False
) -> Iterator[tuple[Part, str, dict[str, np.ndarray]]]:
    """For each feature, scores by column and row cluster. The last of them ranks the columns.

    Each column of `unions` marks some clusters, which are then scored as one. An effect is NaN
    if it rests on a few cells; with `clear`, also if it is small or under three standard errors.
    """
    unions = np.eye(model._fitted.solution.sizes[0]) if unions is None else unions
    for (part, _, label, counts, means, squares), plain in zip(
        _moments(model, X), _moments(model, X, False), strict=True
    ):
        total, sums = counts.sum(1, keepdims=True), counts * means
        spread = (squares + _between(counts, means)).sum(1, keepdims=True)
        counts = counts @ unions
        others = total - counts
        inside = sums @ unions / np.maximum(counts, 1)
        outside = sums @ (1 - unions) / np.maximum(others, 1)
        spread = spread - counts * others / np.maximum(total, 1) * (inside - outside) ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            effect = (inside - outside) / np.sqrt(np.maximum(spread, 0) / np.maximum(total - 2, 1))
        kept = (counts > 0.5) & (others > 0.5)
        rows = np.bincount(model.labels_) @ unions
        for seen, size in (counts, rows), (others, len(model.labels_) - rows):
            kept &= seen >= np.minimum(_FEW, size / 2)
        if clear:
            error = np.sqrt(1 / np.maximum(counts, 1) + 1 / np.maximum(others, 1))
            kept &= effect >= np.maximum(_LEAST_EFFECT, 3 * error)
        effect = np.where(kept, effect, np.nan)
        found = {"inside": inside, "outside": outside, "effect": effect}
        found |= _specificity(model, X, found, counts, others, unions)
        # The scores allow for the rows' effects, and the means are those of the cells as they are.
        cells = plain[3] * plain[4]
        found["inside"] = cells @ unions / np.maximum(counts, 1)
        found["outside"] = cells @ (1 - unions) / np.maximum(others, 1)
        yield part, label, found


@each_table
def markers(model: BlockModel, X: Any, top: int = 10) -> pd.DataFrame:
    """For each row cluster, the columns that best set it apart from the other rows.

    Parameters
    ----------
    model : fitted block model
        The model to describe.
    X : matrix or graph
        The data that the model was fitted on.
    top : int
        The most columns to give for each cluster.

    Returns
    -------
    DataFrame
        `inside` and `outside` are the column's means in the cluster and in the other rows, at equal
        row sizes if the model has sizes. For unordered levels they are a `level`'s shares. `effect`
        is Cohen's d: their difference over the pooled deviation, infinite where neither varies.

        Counts are ranked by `specificity`, which is `share_inside`, the share of the cluster's rows
        that have the column, times the log2 of `fold_change`. That is `inside` over `outside`, with
        half a count added to each total. Other cells, and mixed tables, are ranked by `effect`.

    Examples
    --------
    >>> import lbmx, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((6, 4)))
    >>> markers(lbmx.LatentBlockModel(2).fit(X), X, top=1)["position"].tolist()
    [0, 4]
    """
    at_least(1, top=top)
    return leading_columns(model, X, top)


def leading_columns(
    model: BlockModel, X: Any, top: int, unions: np.ndarray | None = None, clear: bool = False
) -> pd.DataFrame:
    """The table of `markers`, for the clusters or for unions of them."""
    frames = []
    for part, label, scores in column_scores(model, X, unions, clear):
        result = model._fitted
        relevant = relevance(result, [x.name for x in result.parts].index(part.name)) >= 0.5
        raised = (scores["effect"] > 0) & relevant[:, None]
        ranking = np.where(raised, [*scores.values()][-1], -np.inf)
        j, k = np.nonzero(raised & (ranking >= np.sort(ranking, 0)[-top:][0]))
        found = {"cluster": k, "position": model._fitted.columns(part)[j], "level": label}
        frames.append(pd.DataFrame(found | {name: x[j, k] for name, x in scores.items()}))
    table = _leading(pd.concat(frames), ["cluster"], frames[0].columns[-1], top)
    table.insert(1, "name", model._fitted.names(1)[table["position"]])
    return table if (table["level"] != "").any() else table.drop(columns="level")
