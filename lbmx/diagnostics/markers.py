"""What sets each cluster apart."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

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
from lbmx.model.strays import without_strays
from lbmx.results.cell_features import feature_labels, features, is_shifted
from lbmx.results.parameters import irrelevant_cluster
from lbmx.results.result import FitResult, Part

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
            score: Any = 0.0
            for i, axis, other in problem.contacts(side):
                given = solution.memberships[other], solution.params[i]
                score += np.asarray(item_scores(problem.parts[i], axis, *given), float)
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


class Moments(NamedTuple):
    """By feature, column and cluster of rows: the observed cells' number, mean and sum of squares.

    A cell has one feature, or one for each unordered level or each entry of a vector.
    """

    counts: np.ndarray
    means: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, family: Any, matrix: Matrix, labels: np.ndarray) -> "Moments":
        marks, found = one_hot(labels, labels.max() + 1).astype(float), []
        for layer, offset in features(family, matrix):
            centre = 0.0 if layer.zeros else layer.profile.mean  # keeps the squares' digits
            layer = layer.map(partial(lambda by, x: x.stored - by, np.float64(centre)))
            totals, counts = layer.sums(1, marks)
            means = totals / np.maximum(counts, 1)
            squares = layer.map(lambda x: x.stored**2).sums(1, marks)[0] - totals * means
            found.append((counts, means + centre + offset, np.maximum(squares, 0)))
        return cls(*map(np.array, zip(*found, strict=True)))

    @property
    def overall(self) -> np.ndarray:
        sums = (self.counts * self.means).sum(-1, keepdims=True)
        return sums / np.maximum(self.counts.sum(-1, keepdims=True), 1)

    @property
    def between(self) -> np.ndarray:
        """The sums of squares that the clusters' means account for."""
        return self.counts * (self.means - self.overall) ** 2

    def contrast(self, unions: np.ndarray) -> dict[str, np.ndarray]:
        """The means `inside` and `outside` each union of clusters, and Cohen's d as `effect`."""
        counts, others = self.counts @ unions, self.counts @ (1 - unions)
        sums, total = self.counts * self.means, counts + others
        inside = sums @ unions / np.maximum(counts, 1)
        outside = sums @ (1 - unions) / np.maximum(others, 1)
        spread = (self.squares + self.between).sum(-1, keepdims=True)
        spread = spread - counts * others / np.maximum(total, 1) * (inside - outside) ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            effect = (inside - outside) / np.sqrt(np.maximum(spread, 0) / np.maximum(total - 2, 1))
        return {"inside": inside, "outside": outside, "effect": effect}


def _adjusted(part: Part, matrix: Matrix) -> Matrix:
    """Without stray cells, and with each row's relative size or level taken out."""
    encoding = part.encoding
    if encoding.bounds is not None:
        matrix = without_strays(matrix, encoding.bounds)
    if encoding.sizes:
        sizes = encoding.smoothed_sizes(matrix.shape)[0]
        return matrix.map(partial(_scaled, sizes.mean() / sizes))
    if is_shifted(part) and "row" in encoding.effects.rows and not matrix.zeros:
        scales = np.broadcast_to(encoding.scale, matrix.shape[1])
        return matrix.map(partial(_shifted, encoding.effects.rows["row"], scales))
    return matrix


def _cells(model: BlockModel, X: Any) -> tuple[Matrix, ...]:
    return model._rows(X, None, whole=True, values_only=True).matrices


def irrelevant(fitted: FitResult, i: int) -> np.ndarray:
    """Whether each of a part's columns is in the cluster that ignores the rows' labels."""
    labels, solution = fitted.solution.partition.labels[fitted.sides[i]], fitted.solution
    several = min(solution.sizes[0], solution.sizes[fitted.sides[i]]) > 1
    return several & (labels == irrelevant_cluster(fitted, i))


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
    matrices, fitted, frames = _cells(model, X), model._fitted, []
    for part, side, matrix in zip(fitted.parts, fitted.sides, matrices, strict=True):
        own = Moments.of(part.family, _adjusted(part, matrix), model.labels_)
        marks = one_hot(fitted.solution.partition.labels[side], fitted.solution.sizes[side]).T
        blocks = marks @ (own.counts * own.means)[0] / np.maximum(marks @ own.counts[0], 1)
        single = feature_labels(part.family) == [""]
        frame = {
            "set": part.name or "",
            "cluster": range(len(marks)),
            "columns": marks.sum(1).astype(int),
            "between": marks @ own.between.sum((0, 2)),
            "within": marks @ own.squares.sum((0, 2)),
            "highest": blocks.argmax(1) if single else np.nan,
            "lowest": blocks.argmin(1) if single else np.nan,
        }
        frames.append(pd.DataFrame(frame))
    table = pd.concat(frames)
    between, within = table.pop("between"), table.pop("within")
    table.insert(3, "separation", (between / (between + within)).fillna(0))
    table = table.astype({"highest": "Int64", "lowest": "Int64"})
    table = table.sort_values("separation", ascending=False, kind="stable")
    return table.drop(columns=[] if model._fitted.mixed else "set").reset_index(drop=True)


def _are_counts(part: Part, matrix: Matrix) -> bool:
    if part.name is not None or matrix.cell_shape or levels_of(part.family):
        return False
    counts = part.family.discrete and matrix.profile.low >= 0 and not matrix.profile.binary
    return bool(counts or part.encoding.sizes)


def _specificity(
    matrix: Matrix, found: dict, observed: np.ndarray, labels: np.ndarray, unions: np.ndarray
) -> dict:
    """The further scores of counts."""
    marks = one_hot(labels, len(unions)).astype(float)
    having = matrix.map(lambda x: np.sign(x.stored)).sums(1, marks)[0]
    anywhere, having = having.sum(1, keepdims=True), having @ unions
    counts, others = np.maximum(observed @ unions, 1), np.maximum(observed @ (1 - unions), 1)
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


def _scores(
    part: Part, matrix: Matrix, labels: np.ndarray, unions: np.ndarray, clear: bool = False
) -> dict[str, np.ndarray]:
    """Scores by feature, column and union of clusters. The last of them ranks the columns.

    An effect is NaN if it rests on a few cells; with `clear`, also if it is small or under three
    standard errors.
    """
    plain, adjusted = Moments.of(part.family, matrix, labels), _adjusted(part, matrix)
    own = plain if adjusted is matrix else Moments.of(part.family, adjusted, labels)
    found, counts, others = own.contrast(unions), own.counts @ unions, own.counts @ (1 - unions)
    kept, rows = (counts > 0.5) & (others > 0.5), np.bincount(labels) @ unions
    for seen, size in (counts, rows), (others, len(labels) - rows):
        kept &= seen >= np.minimum(_FEW, size / 2)
    if clear:
        error = np.sqrt(1 / np.maximum(counts, 1) + 1 / np.maximum(others, 1))
        kept &= found["effect"] >= np.maximum(_LEAST_EFFECT, 3 * error)
    found["effect"] = np.where(kept, found["effect"], np.nan)
    if _are_counts(part, matrix):
        found |= _specificity(matrix, found, own.counts, labels, unions)
    means = plain.contrast(unions)
    return found | {"inside": means["inside"], "outside": means["outside"]}


def column_scores(model: BlockModel, X: Any) -> Iterator[dict[str, np.ndarray]]:
    """For each feature, the scores of `markers` by column and row cluster."""
    matrices, fitted = _cells(model, X), model._fitted
    for i, (part, matrix) in enumerate(zip(fitted.parts, matrices, strict=True)):
        scores = _scores(part, matrix, model.labels_, np.eye(fitted.solution.sizes[0]))
        scores[list(scores)[-1]][:, irrelevant(fitted, i)] = np.nan
        for feature in range(len(scores["effect"])):
            yield {name: x[feature] for name, x in scores.items()}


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
        `inside` and `outside` are the means of the column's cells in the cluster and in the other
        rows. For unordered levels they are a `level`'s shares. Irrelevant columns are left out.

        The other figures are adjusted: stray cells are set aside, and where the model gives each
        row a size or a level, that is taken out first. `effect` is Cohen's d, the difference of
        the two adjusted means over the pooled deviation, and is infinite where neither varies.

        Counts are ranked by `specificity`, which is `share_inside`, the share of the cluster's rows
        that have the column, times the log2 of `fold_change`. That is the ratio of the adjusted
        means, with half a count added to each total. Other cells are ranked by `effect`.

    Examples
    --------
    >>> import lbmx, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((6, 4)))
    >>> markers(lbmx.LatentBlockModel(2).fit(X), X, top=1)["position"].tolist()
    [0, 4]
    """
    at_least(1, top=top)
    matrices, fitted = _cells(model, X), model._fitted
    table = leading_columns(fitted, matrices, model.labels_, np.eye(fitted.solution.sizes[0]), top)
    places = [fitted.columns(part) for part in fitted.parts]
    labels = [feature_labels(part.family) for part in fitted.parts]
    parts, columns, entries = (table.pop(name) for name in ("part", "column", "feature"))
    positions = np.array([places[i][j] for i, j in zip(parts, columns, strict=True)], int)
    table.insert(1, "name", fitted.names(1)[positions])
    table.insert(2, "position", positions)
    table.insert(3, "level", [labels[i][j] for i, j in zip(parts, entries, strict=True)])
    return table if (table["level"] != "").any() else table.drop(columns="level")


def leading_columns(
    fitted: FitResult,
    matrices: Sequence[Matrix],
    labels: np.ndarray,
    unions: np.ndarray,
    top: int,
    clear: bool = False,
) -> pd.DataFrame:
    """The markers of unions of the rows' `labels`, each by its `part`, `column` and `feature`.

    A marker is higher in the cluster both as its cells are, and once they are adjusted.
    """
    frames = []
    for i, (part, matrix) in enumerate(zip(fitted.parts, matrices, strict=True)):
        scores = _scores(part, matrix, labels, unions, clear)
        raised = (scores["effect"] > 0) & (scores["inside"] > scores["outside"])
        raised &= ~irrelevant(fitted, i)[:, None]
        ranking = np.where(raised, [*scores.values()][-1], -np.inf)
        f, j, k = np.nonzero(raised & (ranking >= np.sort(ranking, 1)[:, -top:][:, :1]))
        found = {"cluster": k, "part": i, "column": j, "feature": f}
        frames.append(pd.DataFrame(found | {name: x[f, j, k] for name, x in scores.items()}))
    return _leading(pd.concat(frames), ["cluster"], frames[0].columns[-1], top)
