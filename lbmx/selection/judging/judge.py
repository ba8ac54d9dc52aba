"""The one judge, which chooses the model and its level.

Where a candidate fits the cells, ICL chooses. Elsewhere ICL would take every flaw of the model for
a cluster, and the rows' nearest neighbours choose.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lbmx.constants import CROWDED, FAINT
from lbmx.inference.partitions import Partition
from lbmx.model.transforms import nearest
from lbmx.selection.judging import factors
from lbmx.selection.judging.neighbours import (
    Neighbours,
    links_of,
    profiles,
    some_rows,
)
from lbmx.selection.judging.trials import FINE, FINEST, Trial

ROUNDS = 2  # of moves that a candidate has before it is tested


@dataclass(frozen=True, eq=False)
class Verdict:
    """The winner, and the rule that chose it: "icl", or another with the `level` to polish.

    `leader` is the best model of the cells as they are, and `tried` lists every candidate.
    """

    winner: Trial
    leader: Trial | None
    rule: str = "icl"
    level: Partition | None = None
    neighbours: Neighbours | None = None
    continuum: bool = False
    tried: list[Trial] = field(default_factory=list)


def _adds_nothing(trial: Trial, leader: Trial) -> bool:
    """Whether a model that fits would keep all its clusters under another's effects."""
    plain = all(not (x.strays or x.n_factors) and x.blocks != "irrelevant" for x in trial.cells)
    if not (plain and leader.fits and leader.best):
        return False
    table = trial.explorer.table(leader.best.partition)
    return trial.search.peak(table).sizes == table.sizes


def _standing(trials: Sequence[Trial]) -> Iterator[Trial]:
    """Those whose ICL is to be believed, from the highest.

    If rows' effects do as well with no clusters as with those asked for, they took their place.
    """
    bar = -np.inf
    for trial in sorted(trials, key=lambda trial: -trial.icl):
        bar = max(bar, trial.unclustered_icl)
        if trial.stands() and (trial.icl > bar or trial.unclustered_icl == -np.inf):
            yield trial


def _leader(trials: Sequence[Trial]) -> Trial:
    highest = max(trials, key=lambda trial: trial.icl)
    return next(_standing(trials), highest) if len(trials) > 1 else highest


def _lead(
    group: Sequence[Trial], more: Callable[[Trial], list[Trial]], tried: list[Trial]
) -> Trial:
    """The best of some candidates that ICL can compare, tested unless it wants many clusters."""
    own: list[Trial] = []
    for trial in group:
        crowded = bool(own) and _leader(own).search.crowded
        sparse = any(x.blocks == "irrelevant" for x in trial.cells)
        if own and (own[0].explorer.tick() or (crowded and sparse)):
            continue
        if not (own and _adds_nothing(trial, own[0])):
            trial.search.pilot()
        elif not trial.task.exact:  # random effects would be costly, and would find no spread
            continue
        if own and not crowded and (best := _leader(own).best):
            trial.search.visit([best.partition])
        own.append(trial)
        tried.append(trial)
        if len(own) == 1 and not trial.search.crowded:
            trial.test()
    if not _leader(own).search.crowded and not (len(own) == 1 and own[0].fits):
        for trial in own:
            if not trial.search.crowded and (trial is _leader(own) or trial.test()):
                trial.search.greedy(ROUNDS)
    extra = more(_leader(own))
    tried += extra
    leader = _leader(own + extra)
    if leader.search.crowded or leader.test() or not leader.best:
        return leader
    # A model that fits is believed if the leader, which does not, asks for no more clusters.
    size = leader.best.sizes[0]
    agreeing = (x for x in _standing(own) if x.fits and x.search.best.sizes[0] == size and x.test())
    return next(agreeing, leader)


def _pooled(trials: Sequence[Trial], rows: np.ndarray, given: Neighbours | None) -> Neighbours:
    fines = [(trial.task, path[-1].partition("")) for trial in trials for path in trial.paths]
    near = [nearest(profiles(task, fine, rows)) for task, fine in fines]
    return Neighbours(
        rows, np.hstack([*near, *([given.near] if given else [])]), links_of(trials[0].task)
    )


def best_level(trial: Trial, neighbours: Neighbours) -> None:
    """Find a candidate's best level among those allowed."""
    levels = [level for path in trial.paths for level in path]
    allowed = [level for level in levels if level.sizes[0] in trial.allowed[0]]
    allowed = allowed or [max(levels, key=lambda level: -abs(level.sizes[0] - trial.allowed[0][0]))]
    scores = [neighbours.score(level.partition("").labels[0]) for level in allowed]
    trial.score, trial.level = max(scores), allowed[int(np.argmax(scores))]


def by_neighbours(contestants: Sequence[Trial], given: Neighbours | None) -> Verdict:
    """The one with the best level, among levels fine enough not to be crowded."""
    for trial in contestants:
        light = not trial.explorer.proposal.heavy((FINE,) * len(trial.allowed))
        for number in range(1 + (light and len(contestants) == 1)):
            trial.descend(number)
    # A view whose residuals show no pattern with one cluster has only noise to say.
    telling = [x for x in contestants if len(contestants) == 1 or x.mixes_columns or x.strength]
    telling = list(contestants) if all(x.mixes_columns for x in telling) else telling
    rows = given.rows if given else some_rows(contestants[0].task.problem.lengths[0])
    neighbours = _pooled(telling, rows, given)
    for trial in contestants:
        best_level(trial, neighbours)
    winner, most = max(telling, key=lambda trial: trial.score), FINE
    while winner.level.sizes[0] > CROWDED * most and most < min(FINEST, winner.search.most[0]):
        winner.descend(0, most := 2 * most)
        best_level(winner, neighbours)
    partition = winner.with_columns(winner.level, False)
    finer = min(winner.path, key=lambda level: abs(level.sizes[0] - 2 * partition.sizes[0]))
    continuum = neighbours.is_continuum(partition.labels[0], finer.partition("").labels[0])
    return Verdict(winner, None, "neighbours", partition, neighbours, continuum)


def _fits_after_all(leader: Trial, cleaned: Sequence[Trial]) -> bool:
    """Where some level leaves no pattern, a candidate that wanted many clusters may yet fit."""
    search = leader.search
    if not (leader.shaped or leader.shaped_at(cleaned[0].clean().partition("merged"))):
        return False
    search.finest = cleaned[0].fine
    search.visit(trial.with_columns(trial.clean(), True) for trial in cleaned)
    search.visit([search.peak(leader.explorer.table(search.finest)).partition("merged")])
    if not leader.test() and leader.shaped:
        search.greedy(ROUNDS)
        leader.test()
    return bool(leader.fits)


def _by_residuals(contestants: Sequence[Trial], winner: Trial) -> tuple[Trial, Partition] | None:
    """The fewest clusters that leave no pattern, unless the neighbours ask for fewer still.

    The cells are then blocks and noise, and the neighbours would part a cluster by its noise. A
    model of the noise's own shape comes first, then the views, and each yields only to one that
    shows clearly more.
    """
    most = max(trial.strength for trial in contestants)
    order = sorted(contestants, key=lambda trial: not trial.shaped)
    first = next(trial for trial in order if trial.strength >= max(most - 1, most > 0))
    if not most:
        return order[0], order[0].at_size(1)
    rank, level = first.rank(factors.MOST), winner.level
    faint = winner.score < FAINT * (1 - 1 / level.sizes[0])
    near = min(first.path, key=lambda level: abs(level.sizes[0] - rank - 1))
    if rank and (faint or (rank + 1 < level.sizes[0] and len(first.patterns(near)) <= 1)):
        found = first.at_size(rank + 1)
        if faint or first.explains(found):
            return first, found
    if (clean := winner.clean(level.sizes[0])) and winner.search.least[0] <= clean.sizes[0]:
        return winner, winner.with_columns(clean, False)
    return None


def judge(
    groups: Sequence[Sequence[Trial]],
    views: Sequence[Trial],
    more: Callable[[Trial], list[Trial]] = lambda _: [],
    given: Neighbours | None = None,
) -> Verdict:
    """`more` gives candidates beside a group's leader. `given` are a sample's neighbours."""
    tried, leaders = list[Trial](), []
    for group in groups:
        leaders.append(leader := _lead(group, more, tried))
        if leader.fits or leader.explorer.tick():
            return Verdict(leader, leader, tried=tried)

    # A level is found on a model's block sums, and one with none would only repeat a view.
    last = [x for x in leaders[-1:] if x.task.summable or not views]
    contestants, tried = [*views, *last], [*tried, *views]
    verdict = by_neighbours(contestants, given)
    winner, verdict = (
        verdict.winner,
        replace(verdict, leader=leaders[-1] if leaders else None, tried=tried),
    )
    contestants = [trial for trial in contestants if not trial.mixes_columns] or contestants
    winner = winner if winner in contestants else max(contestants, key=lambda trial: trial.score)
    for leader in (x for x in leaders if not x.overdispersed_at(winner.fine)):
        cleaned = [trial for trial in dict.fromkeys([winner, *last]) if trial.clean()]
        if cleaned and _fits_after_all(leader, cleaned):
            return Verdict(leader, leader, tried=tried)

    if found := _by_residuals(contestants, winner):
        for leader in leaders:  # what it left may be too faint to make a cluster
            if leader.shaped and leader.search.best.sizes[0] == found[1].sizes[0]:
                return Verdict(leader, leader, tried=tried)
        return replace(verdict, winner=found[0], rule="residuals", level=found[1], continuum=False)
    return verdict
