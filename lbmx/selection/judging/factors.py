"""The number of factors, and a start for them that leaves the clusters their own directions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lbmx.inference.partitions import Partition
from lbmx.model.effects.distributions import link
from lbmx.model.effects.fitting import fitted
from lbmx.model.effects.values import FACTORS, LEVELS, NAMES
from lbmx.model.encoding import Encoding
from lbmx.model.spec import CellSpec
from lbmx.selection.dataset import Dataset
from lbmx.selection.judging.trials import Trial

MOST = 6  # factors that are tried unasked
_COARSE = 4  # clusters, up to which each level of the plain cells is a start

Maker = Callable[..., Trial]


def _seeds(make: Maker, cells: CellSpec) -> list[Partition]:
    """The leading directions may be the factors' or the clusters', so each number is taken out."""
    seeds = []
    for count in range(cells.n_factors + 1):
        own = make((replace(cells, n_factors=count),))
        trial = make(own.cells, lambda own=own: replace(own.task, problem=own.task.proposal))
        trial.search.pilot()
        if trial.best:
            seeds.append(partition := trial.best.partition)
            for size in range(1, min(_COARSE + 1, partition.sizes[0]) if not count else 0):
                sizes = (
                    min(max(size, low), k)
                    for low, k in zip(trial.search.least, partition.sizes, strict=True)
                )
                seeds.append(trial.explorer.table(partition).reduce(tuple(sizes)))
    return seeds


def _strongest(start: Encoding, found: Encoding, count: int) -> Encoding:
    """The encoding `start`, with the `count` strongest directions of a fit's factors."""
    (left, first), (right, second) = (
        np.linalg.qr(x) for x in (found.effects.rows[FACTORS[0]], found.effects.columns[FACTORS[1]])
    )
    u, values, v = np.linalg.svd(first @ second.T)
    root, effects = len(left) ** 0.5, start.effects
    rows = effects.rows | {FACTORS[0]: left @ u[:, :count] * root}
    columns = effects.columns | {FACTORS[1]: right @ v[:count].T * values[:count] / root}
    return replace(start, effects=replace(effects, rows=rows, columns=columns))


def with_factors(data: Dataset, make: Maker, cells: CellSpec, choose: bool) -> Trial:
    """A searched trial with the spec's factors; or, to `choose`, with the number of best ICL."""
    first = make((cells,))
    first.search.visit(_seeds(make, cells))
    if not first.best:
        return first
    start = first.task.encoded[0].encoding
    found, trials = fitted(start, first.best.effects[0]), list[Trial]()
    for count in range(cells.n_factors, 0 if choose else cells.n_factors - 1, -1):
        encoding = _strongest(start, found, count)
        trials.append(make((replace(cells, n_factors=count),), lambda x=encoding: data.task([x])))
        trials[-1].search.visit([first.best.partition])
        if trials[-1].icl < max(trial.icl for trial in trials):
            break
    best = max(trials, key=lambda trial: trial.icl)
    best.search.pilot()
    return best


def beside(data: Dataset, make: Maker, leader: Trial) -> list[Trial]:
    """The leader's family with factors, where the columns outnumber the rows and have a few.

    Clusters that only slice a factor are more than the directions that they span.
    """
    term, (cells, *others) = data.terms[0], leader.cells
    wanted = term.asked.n_factors is None and term.wide and not others
    if not (wanted and leader.best and link(cells.family) in ("identity", "log")):
        return []
    count = leader.rank(MOST, spread=True)
    if not count or (count >= leader.best.sizes[0] - 1 and leader.test()):
        return []
    # The rows' levels stand for the mean of the loadings, whose own prior lies about 0.
    effects = tuple(name for name in NAMES if name in (*LEVELS, *cells.effects))
    effects = effects if term.asked.effects is None else cells.effects
    cells = replace(cells, effects=effects, n_factors=count, blocks="free")
    return [with_factors(data, make, cells, True)]
