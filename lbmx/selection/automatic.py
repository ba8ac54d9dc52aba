"""The default search: ICL chooses where the model fits, and elsewhere the likelihood's elbow."""

from dataclasses import dataclass

import numpy as np

from lbmx.engines.vem import VEM
from lbmx.inference.partitions import Partition
from lbmx.model.distributions import located
from lbmx.selection.descent import cliffs, descend, elbows, recommended
from lbmx.selection.greedy import Search
from lbmx.selection.merges import BlockSums
from lbmx.selection.misfit import misfit
from lbmx.selection.moves import LAP, LOOSE, Explorer, Sizes, ranked
from lbmx.selection.task import Task

_FINE, _FINEST = 48, 192  # clusters on a side: at first, and after doubling
_FINE_STEPS = 12
_JUDGED = 0.7  # share of the fine fit's clusters, past which too few finer levels remain
_FLAT = 2.0  # the elbow of gains that grow as log K; with none above it, the fit was too coarse
_FEW, _SHARP = 5, 4.0  # ICL is believed up to this many clusters, or at an elbow this high
_STRIKING = 6.0  # an elbow that outweighs ICL even where the misfit is slight
_FINER = 3  # nor may ICL then want more than this many times the elbow's clusters
_KEPT, _KEPT_AT_CLIFF = 0.995, 0.9  # shares of the likelihood's gain that merged columns keep


@dataclass(frozen=True, eq=False)
class Level:
    """The partition at the elbow, and every level's elbow by its number of rows."""

    partition: Partition
    elbows: dict[int, float]


def fine_fit(explorer: Explorer, sizes: Sizes) -> Partition:
    """The better of two short fits with many clusters; on large data, one such fit."""
    problem, capacity = explorer.task.proposal, explorer.pad(sizes)
    rank = max(2, sizes[0] // (1 + problem.meets_itself(0)))
    # In sparse counts a few large cells would take the embedding over, so start 1 binarises them.
    massive = all(cells.family.closed_forms.massive for cells in problem.parts)
    entries = sum(cells.operator.entries for cells in problem.parts)
    sparse = massive and entries < np.prod(problem.lengths[:2], dtype=float) / 10
    numbers = [int(sparse)] if explorer.proposal.work(capacity) > 1e8 else [0, 1]
    starts = [explorer.starts.mixed(number, sizes, rank) for number in numbers]
    for side, (size, length) in enumerate(zip(sizes, problem.lengths, strict=True)):
        if size == length:
            starts = [start.relabel(side, np.arange(size), size) for start in starts]
    raced = explorer.proposal.heavy(capacity)
    runs = explorer.proposal.fit(VEM(), starts, capacity, LAP if raced else _FINE_STEPS, LOOSE)
    runs = explorer.race(explorer.proposal, runs, _FINE_STEPS)
    return ranked(runs)[0].partition.compact()


def _fine_sizes(search: Search) -> Sizes:
    lengths = search.explorer.task.problem.lengths
    usual = (min(_FINE, int(2 * np.sqrt(lengths[0])) + 2), *[_FINE] * (len(lengths) - 1))
    return tuple(
        1 if most == 1 else min(length, max(size, 2 * least))
        for size, length, least, most in zip(usual, lengths, search.least, search.most, strict=True)
    )


def _columns(search: Search, table: BlockSums) -> Partition:
    """The rows as they are, and the fewest clusters of columns that tell them apart as well.

    ICL would merge more: it charges for the label of every rare column, which the rows can use.
    """
    steps = list(table.path((table.sizes[0], *search.least[1:]), labelled=False))
    steps = [step for step in steps if search.admits(step.sizes)] or steps[-1:]
    if table.sizes[0] == 1:
        return max(steps, key=BlockSums.icl).partition("merged")
    gains = np.array([step.log_likelihood() - step.pooled().log_likelihood() for step in steps])
    enough = gains >= min(_KEPT * gains[0], gains[0])
    # After a cliff the gains are noise, however much they add up to.
    sharp = cliffs(elbows([sum(step.sizes[1:]) for step in steps[::-1]], gains[::-1]))[::-1]
    enough[np.flatnonzero(sharp & (gains >= _KEPT_AT_CLIFF * gains[0]))[:1]] = True
    return steps[np.flatnonzero(enough)[-1]].partition("merged")


def _level(
    search: Search, levels: list[BlockSums], most: float
) -> tuple[BlockSums, float, dict[int, float]]:
    """The level to recommend among those allowed, of `most` clusters or fewer.

    With it come the highest elbow among them, and every level's elbow.
    """
    sizes = [level.sizes[0] for level in levels]
    scores = elbows(sizes, [level.log_likelihood() for level in levels])
    allowed = [i for i, size in enumerate(sizes) if size in search.allowed[0]] or [len(sizes) - 1]
    options = [i for i in allowed if sizes[i] <= most] or allowed[:1]
    # Past half the finest size an elbow rests on fewer levels, so it counts only as the highest.
    top = options[int(np.nan_to_num(scores[options]).argmax())]
    voters = [i for i in allowed if i <= top or sizes[i] <= sizes[-1] / 2]
    best = voters[recommended(scores[voters], min(len(options), len(voters)))]
    return levels[best], scores[top], dict(zip(sizes, scores.tolist(), strict=True))


def _saturated(task: Task, sizes: Sizes) -> bool:
    """Whether most columns have a cluster to themselves, under a family that fits the variance.

    The dispersion is then 1 whatever the cells are, so it cannot show that the model fits.
    """
    problem = task.problem
    return all(
        located(part.encoding.family) and 2 * sizes[side] > problem.lengths[side]
        for part, (_, side) in zip(task.encoded, problem.ends, strict=True)
    )


def _whitened(task: Task) -> bool:
    """Whether the cells could be whitened measurements: real numbers, in a few dozen columns."""
    lengths = task.problem.lengths
    real = all(located(part.encoding.family) for part in task.encoded)
    return real and len(lengths) == 2 and 8 < lengths[1] <= min(lengths[0], 100)


def _plain(task: Task) -> bool:
    """Whether the model needed no effects or shared variance, and takes counts for counts."""
    return not any(
        e.effects.cost
        or ("variance", "shared") in e.family.scope
        or (e.cells == "counts" and located(e.family))
        for e in (part.encoding for part in task.encoded)
    )


def choose_level(search: Search) -> Level | None:
    """The level of a model that does not fit; None if it fits, and `search` should go on by ICL.

    Enough clusters absorb any misfit. So where ICL wants many under a model that is only an
    approximation, its level must also be an elbow.
    """
    explorer = search.explorer
    pilot = search.pilot()
    few = pilot.sizes[0] <= _FEW or len(search.allowed[0]) == 1
    # Whitened columns have no direction that stands out, and only a fine fit sees their clusters.
    unseen = pilot.sizes[0] <= 2 < search.most[0] and _whitened(explorer.task)
    if not search.solutions or explorer.tick() or (few and not unseen and misfit(pilot).fits):
        return None
    sizes, lengths = _fine_sizes(search), explorer.task.problem.lengths
    before = explorer.rng.bit_generator.state, dict(explorer.starts.embeddings)
    while True:
        fine = fine_fit(explorer, sizes)
        levels = descend(explorer.task.proposal, fine, max(1, search.least[0] // 2), explorer.tick)
        # ICL believes every cell, so its level is the finest that can be real.
        top = max(levels, key=BlockSums.icl)
        peak = max(pilot, search.peak(top), key=BlockSums.icl)
        most = max(peak.sizes[0], top.sizes[0])
        level, best, scores = _level(search, levels, min(most, _JUDGED * sizes[0]))
        own = scores.get(peak.sizes[0], np.nan)
        found, crowded = misfit(peak), peak.sizes[0] > _JUDGED * sizes[0]
        if _plain(explorer.task) and not crowded:
            # Weak clusters, which ICL leaves merged, look like a slight misfit.
            modest = not best > _STRIKING and peak.sizes[0] <= _FINER * level.sizes[0]
            believed = found.fits or (found.slight and modest)
        elif _saturated(explorer.task, peak.sizes):
            believed = found.fits and own >= _SHARP
        else:
            believed = found.fits and not own < min(best / 2, _SHARP)
        if believed and explorer.small(pilot.sizes) and peak.sizes[0] < 2 * pilot.sizes[0]:
            # Nothing is saved by going on from here, so the search is that of criterion="icl".
            explorer.rng.bit_generator.state, explorer.starts.embeddings = before
            return None
        search.finest = fine
        if believed:
            search.visit([peak.partition("merged")])
            return None
        flat = best < _FLAT and len(search.allowed[0]) > 1 and sizes[0] < search.most[0]
        wider = tuple(min(2 * k, n) if k > 1 else 1 for k, n in zip(sizes, lengths, strict=True))
        if not (flat and crowded) or not sizes[0] < wider[0] <= _FINEST or explorer.tick():
            judged = max(level.sizes[0], _JUDGED * sizes[0])
            return Level(_columns(search, level), {k: x for k, x in scores.items() if k <= judged})
        sizes = wider
