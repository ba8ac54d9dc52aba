"""Other partitions than the chosen one: of the starts, of subsamples, and of merges."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from lbmx.arguments import as_generator, at_least
from lbmx.data.arrays import one_host_thread
from lbmx.data.matrix import Matrix
from lbmx.estimators.base import BlockModel, Covariates
from lbmx.inference.partitions import best_match, confusion
from lbmx.model.label_priors import LabelPrior, Logit, with_updates
from lbmx.model.spec import CellSpec
from lbmx.progress import progress
from lbmx.selection.dataset import Observed
from lbmx.selection.merges import BlockSums
from lbmx.selection.moves import Explorer
from lbmx.selection.task import Task


def solution_plane(model: BlockModel) -> pd.DataFrame:
    """Place the partitions that the starts of a fit ended in on their principal plane.

    A partition is taken as the table of which items share a cluster, so that numbering plays no
    part. A squared distance is the share of pairs on which two partitions disagree, summed over the
    sides.

    Parameters
    ----------
    model : block model, fitted at a fixed size
        Give it many starts, such as `init="random", n_init=100`.

    Returns
    -------
    DataFrame
        `model.starts_`, with each start's coordinates in `x` and `y`.

    Examples
    --------
    >>> import lbmx, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((6, 4)))
    >>> solution_plane(lbmx.LatentBlockModel(2, init="kmeans", n_init=3).fit(X))[["x", "y"]].shape
    (3, 2)
    """
    check_is_fitted(model)
    if model.starts_ is None:
        raise ValueError(
            "The model keeps no starts: fit it at a fixed `n_clusters`, with `n_init`."
        )
    which, starts = model.starts_["partition"].to_numpy(), model._fitted.outcome.starts
    distinct = [starts[i].partition for i in np.unique(which, return_index=True)[1]]
    gram = np.zeros((len(distinct),) * 2)
    for i, j in zip(*np.triu_indices(len(distinct)), strict=True):
        size = max(distinct[i].sizes + distinct[j].sizes)
        pairs = zip(distinct[i].labels, distinct[j].labels, strict=True)
        gram[i, j] = gram[j, i] = sum(
            ((confusion(a, b, size) / len(a)) ** 2).sum() for a, b in pairs
        )
    centring = np.eye(len(which)) - 1 / len(which)
    values, vectors = np.linalg.eigh(centring @ gram[np.ix_(which, which)] @ centring)
    points = np.pad(vectors * np.sqrt(np.where(values > 1e-14, values, 0)), ((0, 0), (1, 0)))
    return model.starts_.assign(x=points[:, -1], y=points[:, -2])


def merge_tree(model: BlockModel, X: Any, *, covariates: Covariates = None) -> pd.DataFrame:
    """Merge the clusters two at a time, always at the least cost in exact ICL, down to one.

    A family with no exact ICL is merged by that of a built-in family that suits its cells.

    Parameters
    ----------
    model : fitted block model
        The model to describe.
    X : matrix or graph
        The data that the model was fitted on.
    covariates : dict, optional
        The family's covariates, as in `fit`.

    Returns
    -------
    DataFrame
        A line for each merge: the `side`, the cluster `kept` and the one `absorbed` (each named by
        the least label in it), the `gain` in ICL, the sizes after the merge, and `icl`, which is
        NaN for a family with no exact ICL.

    Examples
    --------
    >>> import lbmx, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((6, 4)))
    >>> merge_tree(lbmx.LatentBlockModel(2).fit(X), X)[["kept", "absorbed"]].values.tolist()
    [[0, 1], [0, 1]]
    """
    check_is_fitted(model)
    fitted = model._fitted
    with model._precision():
        task = model._task(X, covariates)
        start = BlockSums.of(task.proposal, fitted.solution.partition)
    sizes = [name + "clusters" for name in fitted.side_names]
    path, lines = list(start.path((1,) * len(sizes), stride=2**31)), []
    scores = [table.icl() + task.constant for table in path]
    for step, (old, new) in enumerate(pairwise(path)):
        side = int(np.argmax(np.subtract(old.sizes, new.sizes)))
        absorbed = int(np.argmax(old.groups[side] != new.groups[side]))
        kept = int(np.argmax(new.groups[side] == new.groups[side][absorbed]))
        gain, icl = scores[step + 1] - scores[step], scores[step + 1] if task.exact else np.nan
        name = fitted.side_names[side][:-1] or "node"
        lines.append((name, kept, absorbed, gain, *new.sizes, icl))
    return pd.DataFrame(lines, columns=["side", "kept", "absorbed", "gain", *sizes, "icl"])


def _subsamples(
    length: int, fraction: float, count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Subsets of one size, which leave the items out in turn."""
    out, subsets = int((1 - fraction) * length + 1e-9), list[np.ndarray]()
    while len(subsets) < count:
        order = rng.permutation(length)
        subsets += [np.sort(np.roll(order, -at)[out:]) for at in range(0, length, out or length)]
    return subsets[:count]


def _within(term: Observed, picks: Sequence[np.ndarray], lengths: Sequence[int]) -> Observed:
    """The cells among some items. The others stay in their sets, with their priors and no cells."""
    rows, columns = (picks[end] for end in term.ends)
    sources = tuple(pd.Index(picks[end]).get_indexer(range(lengths[end])) for end in term.ends)
    matrix = Matrix(term.matrix.values[rows][:, columns], term.matrix.fill)
    return replace(term.part(matrix, rows, columns), sources=sources)


def _priors(model: BlockModel) -> tuple:
    """Each label set's own prior, as the fit had it."""
    result, given, priors = model._fitted, model.proportions, []
    for side in range(len(result.solution.sizes)):
        own = None if side else given
        if isinstance(given, Mapping):
            own = given.get(result.sets[side][0])
        elif isinstance(given, tuple | list):
            own = given[min(side, 1)]
        if design := result.designs.get(side):
            own = None if design.values is None else Logit(design.values)
        if not isinstance(own, LabelPrior) and side in result.solution.coefficients:
            raise ValueError(
                "This model was saved without its features or its `proportions`, which a refit "
                "needs. Fit it again."
            )
        length = len(result.solution.memberships[side])
        priors.append(with_updates(own, length, "items") if isinstance(own, LabelPrior) else None)
    return tuple(priors)


def _resampler(
    model: BlockModel, X: Any, covariates: Covariates
) -> Callable[..., tuple[Task, Any]]:
    """What makes the task of some items of each set. Its rows are all those of the fit."""
    result, data = model._fitted, model._dataset(X, covariates)
    cells = [CellSpec.of(term.encoding) for term in (result.seen or result).terms]
    priors = data.priors if any(data.priors) else _priors(model)
    data = replace(data, priors=priors, known=result.known or (None,) * len(priors), mesh=None)
    lengths = [len(x) for x in result.solution.memberships]

    def within(picks: Sequence[np.ndarray]) -> tuple[Task, Any]:
        part = replace(data, terms=tuple(_within(term, picks, lengths) for term in data.terms))
        return part.task(part.learn(cells)), picks[0]

    return within


def stability(
    model: BlockModel,
    X: Any,
    *,
    n_resamples: int = 20,
    fraction: float = 0.8,
    covariates: Covariates = None,
    random_state: Any = None,
) -> pd.DataFrame:
    """Measure how often each row keeps its cluster when the model is refitted on subsamples.

    Each refit starts afresh, at the same numbers of clusters, and its clusters are matched with the
    model's.

    Parameters
    ----------
    model : fitted block model
        The model to describe.
    X : matrix or graph
        The data that the model was fitted on.
    n_resamples : int
        The number of refits.
    fraction : float
        The share of the rows, and of the columns, that each refit sees.
    covariates : dict, optional
        The family's covariates, as in `fit`.
    random_state : int, Generator or RandomState, optional
        Seeds the random draws. A whole number gives the same result on every call.

    Returns
    -------
    DataFrame
        `model.row_table()` with the column `stability`: the share of the refits that saw the row in
        which it kept its cluster.

    Examples
    --------
    >>> import lbmx, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((6, 4)))
    >>> float(stability(lbmx.LatentBlockModel(2).fit(X), X, n_resamples=3)["stability"].min())
    1.0
    """
    at_least(1, n_resamples=n_resamples)
    if not 0 < fraction < 1:
        raise ValueError(f"`fraction` must be between 0 and 1; got {fraction!r}.")
    check_is_fitted(model)
    result, rng = model._fitted, as_generator(random_state)
    solution, labels = result.solution, result.solution.partition.labels
    if keeps_items := bool(result.tables[0].parts):
        within, lengths = _resampler(model, X, covariates), list(map(len, labels))
    else:  # its cells have no family, and it leaves whole rows and columns out itself
        within, lengths = model._resampler(X), result.shape
    # A side keeps at least as many items as it has clusters.
    subsets = [
        _subsamples(n, max(fraction, size / n), n_resamples, rng)
        for n, size in zip(lengths, solution.sizes, strict=True)
    ]
    (kept, seen), size = np.zeros((2, len(labels[0]))), solution.sizes[0]
    with progress(model.verbose) as report, model._precision(), one_host_thread():
        for done, picks in enumerate(zip(*subsets, strict=True)):
            report("Refitting subsamples", done, n_resamples)
            task, rows = within(picks)
            run = Explorer(task, rng, lambda: False).explore(solution.sizes, None)[0]
            own = run.partition.labels[0][rows] if keeps_items else run.partition.labels[0]
            kept[rows] += best_match(confusion(own, labels[0][rows], size))[own] == labels[0][rows]
            seen[rows] += 1
    table = result.items(0).filter(["name", "time"])
    table = table.assign(cluster=labels[0], probability=solution.proba(0).max(1))
    return table.assign(stability=kept / np.where(seen, seen, np.nan))
