"""The judge of models over time.

ICL takes each period for a fresh draw. Where a cell's own excess lasts, it would give every row a
cluster of its own. So the residuals must not persist, and neighbours are sought within a period.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lbmx.constants import ROWS_IN_A_CLUSTER, SLACK, STANDARD_ERRORS
from lbmx.data.matrix import Matrix
from lbmx.data.timed import Grid
from lbmx.inference.partitions import Partition, padded
from lbmx.model.cells.inflated import InflatedCells, as_declared
from lbmx.model.effects.fitting import fitted
from lbmx.model.transforms import nearest
from lbmx.selection.descent import descend
from lbmx.selection.greedy import Search
from lbmx.selection.judging.judge import ROUNDS, Verdict, best_level
from lbmx.selection.judging.neighbours import MOST_ROWS, Neighbours, profiles, some_rows
from lbmx.selection.judging.residuals import Sample
from lbmx.selection.judging.trials import FINE, Trial
from lbmx.selection.starting.periods import WINDOWS, lasts
from lbmx.selection.task import Task

_PAIRS = 4  # of periods, on which the fit is tested
_RIVALS = 3  # sizes


def _starts(search: Search, sizes: tuple[int, ...]) -> list[Partition]:
    count = len(WINDOWS) if max(sizes) > 1 else 1
    return [search.explorer.starts.mixed(i, sizes) for i in range(count)]


def _climb(search: Search) -> None:
    """Visit fresh starts with ever more clusters, until two sizes in a row have gained nothing.

    A split by one period's cells, or a merge by plain proportions, misses what only time shows.
    """
    explorer, count, failures, sizes = search.explorer, 1, 0, None
    while failures < 2 and sizes != search.most and not (search.solutions and explorer.tick()):
        before, old = search.best if search.solutions else None, sizes
        sizes = tuple(own[min(bisect_left(own, count), len(own) - 1)] for own in search.allowed)
        count += -(-count // 2)
        if sizes != old:
            search.visit(starts := _starts(search, sizes))
            search.visit([search.peak(explorer.table(starts[0])).partition("merged")])
            failures = 0 if search.solutions and search.best is not before else failures + 1


def _explored(trials: Sequence[Trial], task: Callable[..., Task]) -> list[Trial]:
    """The candidates, each after a first search. `task(cells, partition)` makes one anew."""
    done: list[Trial] = []
    for trial in trials:
        if done and trial.tick("Searching"):
            break
        _climb(trial.search)
        trial.search.visit(x.best.partition for x in done if x.best)
        found = sorted(trial.search.solutions.values(), key=lambda x: -x.criteria["icl"])
        # Lasting levels favour the clusters at which they are estimated, so each rival has its own.
        for solution in found[: _RIVALS * lasts(trial.task)]:
            again = replace(trial, make=partial(task, trial.cells, solution.partition))
            again.search.visit([solution.partition])
            trial = max(trial, again, key=lambda x: x.icl)
        done.append(trial)
    return done


def _numbers(cells: Matrix, grids: Sequence[Grid]) -> list[np.ndarray]:
    """(T, n) and (T, d): each row's and column's item in each period, or -1 if it has no cell."""
    each = zip((grids[0], grids[-1]), cells.margins, strict=True)
    return [np.where(count[grid.numbers] > 0.5, grid.numbers, -1) for grid, (_, count) in each]


def _pairs(trial: Trial, cells: Matrix, numbers: list[np.ndarray]) -> Iterator[list[Sample]]:
    """Samples of the same cells in two periods in a row, for the periods that share the most."""
    task, best, (part,) = trial.task, trial.search.best, trial.task.encoded
    if isinstance(part.cells, InflatedCells):
        own, periods = best.params[0], part.cells.operator.grids[0].periods
        encoding, params = as_declared(own["rate"], own["sparsity"][0, 0, periods, 0])
    else:
        encoding, params = fitted(part.encoding, best.effects[0] or ()), best.params[0]
    labels = [best.partition.labels[end] for end in task.problem.ends[0]]

    def sample(i: np.ndarray, j: np.ndarray) -> Sample:
        sources: Any = [np.full(length, -1) for length in cells.shape]
        sources[0][i], sources[1][j] = np.arange(len(i)), np.arange(len(j))
        own = replace(part, seen=Matrix(cells.values[i][:, j], cells.fill), sources=sources)
        return Sample(own, encoding, params, task.problem.ends[0], labels)

    rows, columns = ((x[:-1] >= 0) & (x[1:] >= 0) for x in numbers)
    shared = rows.sum(1) * columns.sum(1)
    for t in np.argsort(-shared, kind="stable")[: min(_PAIRS, np.count_nonzero(shared))]:
        yield [sample(numbers[0][at, rows[t]], numbers[1][at, columns[t]]) for at in (t, t + 1)]


def _test(trial: Trial, cells: Matrix, numbers: list[np.ndarray]) -> bool:
    """Whether the residuals have the family's shape, and do not follow those of the time before."""
    products, squares, shaped = [np.zeros(0)], 0.0, True
    for pair in _pairs(trial, cells, numbers):
        first, second = (x.standardised for x in pair)
        both = ~np.isnan(first * second)
        first, second = first[both], second[both]
        products.append(first * second)
        squares += (first @ first + second @ second) / 2
        shaped &= not both.any() or pair[0].shaped
    terms = np.concatenate(products)
    trial.fits = shaped and terms.sum() <= STANDARD_ERRORS * np.linalg.norm(terms) + SLACK * squares
    return bool(trial.fits)


def _neighbours(trial: Trial, numbers: np.ndarray, side: int) -> Neighbours:
    """Those of a side's items in the fullest periods, each in its own period."""
    periods = sorted((x[x >= 0] for x in numbers), key=len, reverse=True)
    periods = [x[some_rows(len(x))] for x in periods[: max(MOST_ROWS // len(periods[0]), 1)]]
    rows, ends = np.concatenate(periods), np.cumsum([0, *map(len, periods)])
    points = np.split(profiles(trial.task, trial.search.best.partition, rows, side), ends[1:-1])
    near = [first + nearest(x) for first, x in zip(ends, points, strict=False) if len(x)]
    near = [x for x in near if x.shape[1] == near[0].shape[1]]
    groups = np.repeat(range(len(near)), list(map(len, near)))
    return Neighbours(rows[: len(groups)], np.vstack(near), groups=groups)


def _by_neighbours(trial: Trial, numbers: list[np.ndarray]) -> Verdict:
    """The sizes that the neighbours score best, and then the best fit at those sizes.

    Surplus clusters of columns would follow each period's noise, and upset the numbering over
    time. But the columns keep as many as the rows have, which may need them to be told apart.
    """
    search, neighbours = trial.search, _neighbours(trial, numbers[0], 0)
    trial.paths.append(descend(trial.task.proposal, search.best.partition, 1, trial.explorer.tick))
    best_level(trial, neighbours)
    level, rows = trial.level, trial.level.sizes[0]
    if len(level.sizes) > 1:
        across, steps = _neighbours(trial, numbers[1], 1), level.path((rows, rows))
        steps = [x for x in steps if search.admits(x.sizes)] or [level]
        level = max(steps, key=lambda x: across.score(x.partition("").labels[1]))
    partition = level.partition("merged")
    search.visit([partition, *_starts(search, level.sizes)])
    best = search.solutions.get(level.sizes)
    return Verdict(trial, None, "neighbours", best.partition if best else partition, neighbours)


def judge(trials: Sequence[Trial], task: Callable[..., Task], cells: Matrix, free: bool) -> Verdict:
    """The candidate with the highest ICL. If it does not fit, the neighbours choose a `free` level.

    Until it is seen to fit, its search is held to the sizes of a fine fit, or of a first one.
    """
    allowed, grids = trials[0].allowed, trials[0].task.guide.grids
    numbers, free = _numbers(cells, grids), free and len(allowed[0]) > 1
    if free:
        rows = (numbers[0] >= 0).sum(1).max() // ROWS_IN_A_CLUSTER
        limits = min(max(rows, *padded((1,))), FINE), FINE
        own = zip(allowed, limits, strict=False)
        for_now = tuple(x[: max(bisect_right(x, most), 2)] for x, most in own)
        for trial in trials:
            trial.allowed = for_now
    tried = _explored(trials, task)
    winner = max(tried, key=lambda trial: trial.icl)
    if free and winner.best and not _test(winner, cells, numbers):
        winner.search.greedy(ROUNDS)
        if not _test(winner, cells, numbers):
            return replace(_by_neighbours(winner, numbers), tried=tried)
    winner.search.allowed = allowed
    return Verdict(winner, winner, tried=tried)
