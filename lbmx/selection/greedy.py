"""Choosing the numbers of clusters."""

import itertools
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import le

from lbmx.constants import CROWDED
from lbmx.engines.vem import VEM
from lbmx.inference.driver import Run
from lbmx.inference.partitions import Partition
from lbmx.model.effects.shapes import modes
from lbmx.selection.merges import BlockSums
from lbmx.selection.moves import LONG, LOOSE, Explorer, Sizes
from lbmx.selection.solution import Solution, conclude
from lbmx.selection.starting.kmeans import kmeans

_SCREEN, _GLANCE = 15, 4  # iterations for a candidate; where they are costly, for all but the best
_NEGLIGIBLE = 1e-3  # of the criterion's range: a round that gains less ends a costly search


@dataclass
class Search:
    """Keeps the best solution at every size visited. `allowed` has each side's sizes, in order."""

    explorer: Explorer
    allowed: tuple[Sequence[int], ...]
    criterion: str
    solutions: dict[Sizes, Solution] = field(default_factory=dict)
    leader: Run | None = None
    finest: Partition | None = None  # the largest overfit, from which finer levels come
    crowded: bool = False  # whether that overfit's rows seem to want more clusters still
    _wide: Sizes = ()
    _tried: set[int] = field(default_factory=set)

    @property
    def best(self) -> Solution:
        # A tie goes to the smaller model.
        return max(
            self.solutions.values(), key=lambda s: (s.criteria[self.criterion], -sum(s.sizes))
        )

    @property
    def least(self) -> Sizes:
        return tuple(sizes[0] for sizes in self.allowed)

    @property
    def most(self) -> Sizes:
        return tuple(sizes[-1] for sizes in self.allowed)

    def judge_by(self, criterion: str, afresh: bool) -> None:
        """Go on under a criterion. Under another than before, what was found is only a start."""
        if afresh or criterion != self.criterion:
            starts = [] if afresh else [each.partition for each in self.solutions.values()]
            self.criterion, self.solutions, self.leader, self._tried = criterion, {}, None, set()
            self.visit(starts)

    def admits(self, sizes: Sizes) -> bool:
        return all(size in allowed for size, allowed in zip(sizes, self.allowed, strict=True))

    def record(self, run: Run) -> float:
        """Keep the run if it is the best of its size. Return its criterion."""
        if (
            run.partition.empty
            or not self.admits(run.partition.sizes)
            or run.objective == -float("inf")
        ):
            return -float("inf")
        solution = conclude(self.explorer.task, run)
        old = self.solutions.get(solution.sizes)
        if old is None or solution.criteria[self.criterion] > old.criteria[self.criterion]:
            self.solutions[solution.sizes] = solution
            if self.best is solution:
                self.leader = run
        return solution.criteria[self.criterion]

    def visit(self, partitions: Iterable[Partition], brief: bool = False) -> None:
        """Refit the partitions that are new. One that empties a cluster comes back without it."""
        explorer, fresh = self.explorer, []
        for partition in map(Partition.compact, partitions):
            key = hash(partition.signature())
            if self.admits(partition.sizes) and key not in self._tried:
                self._tried.add(key)
                fresh.append(partition)
        groups: dict[Sizes, list[Partition]] = {}
        for partition in explorer.lift(fresh):
            groups.setdefault(explorer.capacity(partition.sizes), []).append(partition)
        for capacity, group in groups.items():
            if self.solutions and explorer.tick():
                return
            costly = brief or explorer.costly(capacity)
            runs = explorer.driver.fit(
                VEM(), group, capacity, _GLANCE if costly else _SCREEN, LOOSE
            )
            best = max(runs, key=self.record)
            if costly and not (brief or best.converged):
                runs += explorer.driver.run(VEM(), [best], _SCREEN, LOOSE)
                self.record(runs[-1])
            self.visit(run.partition for run in runs if run.partition.empty)

    def peak(self, table: BlockSums) -> BlockSums:
        """The best admitted table on the greedy merges of a table."""
        best, score = table, -float("inf")
        for step in table.path(self.least):
            if self.admits(step.sizes) and (value := step.icl()) >= score:
                best, score = step, value
        return best

    @property
    def _limit(self) -> Sizes:
        pairs = zip(self.explorer.task.problem.lengths, self.most, strict=True)
        return tuple(min(n, 2 * most if most > 1 else 1) for n, most in pairs)

    def _overfit(self, wide: Sizes) -> BlockSums:
        """Merge down from short fits with too many clusters. Return the best table on the way.

        One fit that keeps nearly all its clusters of rows is enough to know that more are needed.
        """
        explorer, self._wide = self.explorer, wide
        tables, peaks = list[BlockSums](), list[BlockSums]()
        for i in range(2 if explorer.proposal.heavy(wide) else 4):
            if self.leader and i == 3 and all(map(le, self.leader.partition.sizes, wide)):
                start = explorer.grow(self.leader.partition, wide)
            else:
                start = explorer.starts.mixed(i, wide, max(1, max(wide) // (1 + i // 2)))
            tables += explorer.overfit([start], wide)
            peaks.append(self.peak(tables[-1]))
            top = max(peaks, key=BlockSums.icl)
            self.crowded = top.sizes[0] > CROWDED * wide[0] and wide[0] < self._limit[0]
            if self.crowded:
                break
        self.finest = max(tables, key=BlockSums.icl).partition("merged").compact()
        self.visit((peak.partition("merged") for peak in peaks), self.crowded)
        if sum(self.least) == len(self.least) or not self.solutions:
            self.visit([tables[0].reduce(self.least)])
        return top

    def pilot(self) -> BlockSums:
        """The first and smallest overfit."""
        padding = self.explorer.pad(tuple(size + size // 2 for size in self.least))
        return self._overfit(tuple(map(min, padding, self._limit)))

    def resume(self, partition: Partition) -> bool:
        """Go on, with no overfit, from what a sample's search found; if that can be admitted."""
        self.visit([partition])
        self._wide = tuple(2 * size for size in partition.sizes) if self.solutions else ()
        return bool(self.solutions)

    def _widen(self) -> None:
        """Double the overfit's clusters while nearly all of them are kept."""
        if not self._wide:
            self.pilot()
        while self.solutions and not self.explorer.tick():
            wide = tuple(map(max, self._wide, self.finest.sizes if self.finest else self._wide))
            crowded = [size > CROWDED * k for size, k in zip(self.best.sizes, wide, strict=True)]
            wider = tuple(
                min(k * (1 + full), top)
                for k, full, top in zip(wide, crowded, self._limit, strict=True)
            )
            if all(new <= old for new, old in zip(wider, wide, strict=True)):
                return
            self._overfit(wider)

    def _neighbours(self, here: Partition, round_: int) -> Iterable[Partition]:
        explorer, table = self.explorer, self.explorer.table(here)
        trusted = (
            explorer.task.summable
            and explorer.task.conjugate
            and self.criterion in ("icl", "icl_exact")
        )
        sides = range(len(here.sizes))
        for side, size in enumerate(here.sizes):
            if room := self.most[side] - size:
                halving = explorer.split(here, side, embedded=round_ % 3 == 2)
                gaining = min(int((halving.gains > 0).sum()), room)
                for count in sorted({1, gaining // 2, gaining} - {0}):
                    yield replace(halving.apply(here, halving.best(count)), origin="split")
            floor = tuple(self.least[s] if s == side else here.sizes[s] for s in sides)
            before = table.icl()
            for merges, step in enumerate(table.path(floor)):
                # Where the proposal's ICL is not the criterion, it cannot say how far to go.
                if merges == 1 or (merges > 1 and merges.bit_count() == 1):
                    if merges > 1 and trusted and step.icl() < before:
                        break
                    yield step.partition("merged")
        for halving in explorer.by_level(here):
            for count in {1, here.sizes[halving.side]}:
                yield replace(halving.apply(here, halving.best(count)), origin="levels")
        if len(here.sizes) > 1:
            yield table.reduce(
                tuple(max(k - 1, low) for k, low in zip(here.sizes, self.least, strict=True))
            )
        yield explorer.grow(
            here,
            tuple(min(k + 1, top) for k, top in zip(here.sizes, self.most, strict=True)),
            embedded=True,
        )
        small = not self._hurried(here.sizes)
        yield from (
            move for gain, move in explorer.swaps(here, 3 if small else 1) if small or gain > 0
        )
        if small:
            twice = explorer.doubled(tuple(max(size, 2) for size in here.sizes))
            grown = [explorer.grow(here, twice, embedded=i == 0) for i in range(3)]
            grown.append(explorer.starts.mixed(round_, twice, max(here.sizes)))
            for overfit in explorer.overfit(grown, twice):
                yield self.peak(overfit).partition("merged")

    def _hurried(self, sizes: Sizes) -> bool:
        return self.explorer.costly(sizes) or not self.explorer.small(sizes)

    def greedy(self, rounds: float = float("inf")) -> None:
        """Widen the search, then try the best solution's neighbours for so many rounds at most."""
        self._widen()
        if not self.solutions:
            self.record(self.explorer.explore(self.least, None)[0])
        failures, margin = 0, 10 * LOOSE * self.explorer.items
        for round_ in itertools.count():
            if not self.leader or failures >= (1 if self._hurried(self.best.sizes) else 3):
                return
            if self.explorer.tick() or round_ >= rounds:
                return
            if not self.leader.converged:
                self.record(self.explorer.driver.run(VEM(), [self.leader], LONG, LOOSE)[0])
            before = self.best
            self.visit(self._neighbours(self.leader.partition, round_))
            gain = self.best.criteria[self.criterion] - before.criteria[self.criterion]
            if self.explorer.driver.heavy(self.leader.capacity):
                lowest = min(each.criteria[self.criterion] for each in self.solutions.values())
                if gain < _NEGLIGIBLE * (before.criteria[self.criterion] - lowest):
                    return
            failures = 0 if gain > margin else failures + (self.best.sizes == before.sizes)

    def part_levels(self) -> None:
        """Divide the clusters at any gaps in their rows' levels, and allow no fewer from then on.

        A random level has one mode. ICL may overlook a gap, as the new blocks cost it too much.
        """
        problem, best = self.explorer.task.problem, self.best
        for term, axis, _ in problem.contacts(0):
            side = getattr(problem.parts[term], "sides", [None, None])[axis]
            if not (side and side.centred):
                continue
            divide = partial(kmeans, rng=self.explorer.rng)
            own = best.effects[term][axis]
            found = modes((side.anchors + own.mean)[:, 0], own.covariance[:, 0, 0].mean(), divide)
            count, size = found.max() + 1, best.sizes[0]
            finer = best.partition.relabel(
                0, best.partition.labels[0] * count + found, size * count
            )
            rows = self.allowed[0]
            allowed = rows[bisect_left(rows, finer.compact().sizes[0]) :], *self.allowed[1:]
            if count > 1 and allowed[0]:
                parted = replace(self, allowed=allowed, solutions={}, leader=None)
                parted.visit([replace(finer, origin="levels")])
                if parted.solutions:
                    vars(self).update(vars(parted))
                    return self.greedy()
        return None

    def grid(self, n_init: int | None) -> None:
        for sizes in itertools.product(*self.allowed):
            if not (self.solutions and self.explorer.tick()):
                self.record(self.explorer.explore(sizes, n_init)[0])

    def settle(self, steps: int, tol: float) -> Solution:
        """Run the leader to convergence, and then any solution that it has fallen behind."""
        settled: set[Solution] = set()
        while self.best not in settled:
            sizes, driver = self.best.sizes, self.explorer.driver
            if self.leader is None or self.leader.partition.sizes != sizes:
                self.leader = driver.start([self.best.partition], self.explorer.capacity(sizes))[0]
            run = driver.run(VEM(), [self.leader], steps, tol)[0]
            if not run.partition.empty:
                self.solutions[sizes], self.leader = conclude(self.explorer.task, run), run
            settled.add(self.solutions[sizes])
        return self.best
