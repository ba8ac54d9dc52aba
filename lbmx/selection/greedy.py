"""Choosing the numbers of clusters."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from lbmx.engines.vem import VEM
from lbmx.inference.driver import Run
from lbmx.inference.partitions import Partition
from lbmx.selection.merges import BlockSums
from lbmx.selection.moves import LONG, LOOSE, Explorer, Sizes
from lbmx.selection.solution import Solution, conclude

_SCREEN, _GLANCE = 15, 4  # iterations for a candidate; where they are dear, for all but the best
_NEGLIGIBLE = 1e-3  # of the criterion's range: a round that gains less ends a dear search
_CROWDED = 0.7  # share of an overfit's clusters that, if kept, calls for a larger one


def padded(sizes: Sizes, least: int = 8) -> Sizes:
    """The few capacities for which a search compiles: powers of 2, and from 48 on, their means."""
    powers = (max(least, 1 << (size - 1).bit_length()) for size in sizes)
    return tuple(
        3 * k // 4 if 32 < size <= 3 * k // 4 else k for size, k in zip(sizes, powers, strict=True)
    )


@dataclass
class Search:
    """Keeps the best solution at every size visited. `allowed` has each side's sizes, in order."""

    explorer: Explorer
    allowed: tuple[Sequence[int], ...]
    criterion: str
    solutions: dict[Sizes, Solution] = field(default_factory=dict)
    leader: Run | None = None
    finest: Partition | None = None  # the largest overfit, from which finer levels come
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

    def visit(self, partitions: Iterable[Partition]) -> None:
        """Refit the partitions that are new. One that empties a cluster comes back without it."""
        explorer, fresh = self.explorer, []
        for partition in map(Partition.compact, partitions):
            key = hash(partition.signature())
            if self.admits(partition.sizes) and key not in self._tried:
                self._tried.add(key)
                fresh.append(partition)
        groups: dict[Sizes, list[Partition]] = {}
        for partition in explorer.lift(fresh):
            groups.setdefault(explorer.pad(partition.sizes), []).append(partition)
        for capacity, group in groups.items():
            if self.solutions and explorer.tick():
                return
            dear = explorer.driver.heavy(capacity)
            runs = explorer.driver.fit(VEM(), group, capacity, _GLANCE if dear else _SCREEN, LOOSE)
            best = max(runs, key=self.record)
            if dear and not best.converged:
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
        """Merge down from short fits with too many clusters. Return the best table on the way."""
        explorer, self._wide = self.explorer, wide
        count = 2 if explorer.proposal.heavy(wide) else 4
        starts = [
            explorer.starts.mixed(i, wide, max(1, max(wide) // (1 + i // 2))) for i in range(count)
        ]
        if self.leader and count > 2:
            starts[-1] = explorer.grow(self.leader.partition, wide)
        tables = explorer.overfit(starts, wide)
        peaks = list(map(self.peak, tables))
        self.finest = max(tables, key=BlockSums.icl).partition("merged").compact()
        self.visit(peak.partition("merged") for peak in peaks)
        if sum(self.least) == len(self.least) or not self.solutions:
            self.visit([tables[0].reduce(self.least)])
        return max(peaks, key=BlockSums.icl)

    def pilot(self) -> BlockSums:
        """The first and smallest overfit."""
        padding = self.explorer.pad(tuple(size + size // 2 for size in self.least))
        return self._overfit(tuple(map(min, padding, self._limit)))

    def _widen(self) -> None:
        """Double the overfit's clusters while nearly all of them are kept."""
        if not self._wide:
            self.pilot()
        while self.solutions and not self.explorer.tick():
            wide = tuple(map(max, self._wide, self.finest.sizes if self.finest else self._wide))
            crowded = [size > _CROWDED * k for size, k in zip(self.best.sizes, wide, strict=True)]
            wider = tuple(
                min(k * (1 + full), top)
                for k, full, top in zip(wide, crowded, self._limit, strict=True)
            )
            if all(new <= old for new, old in zip(wider, wide, strict=True)):
                return
            self._overfit(wider)

    def _neighbours(self, here: Partition, round_: int) -> Iterable[Partition]:
        explorer, table = self.explorer, self.explorer.table(here)
        trusted = explorer.task.conjugate and self.criterion in ("icl", "icl_exact")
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
        if len(here.sizes) > 1:
            yield table.reduce(
                tuple(max(k - 1, low) for k, low in zip(here.sizes, self.least, strict=True))
            )
        yield explorer.grow(
            here,
            tuple(min(k + 1, top) for k, top in zip(here.sizes, self.most, strict=True)),
            embedded=True,
        )
        small = explorer.small(here.sizes)
        yield from (
            move for gain, move in explorer.swaps(here, 3 if small else 1) if small or gain > 0
        )
        if small:
            twice = explorer.doubled(tuple(max(size, 2) for size in here.sizes))
            grown = [explorer.grow(here, twice, embedded=i == 0) for i in range(3)]
            grown.append(explorer.starts.mixed(round_, twice, max(here.sizes)))
            for overfit in explorer.overfit(grown, twice):
                yield self.peak(overfit).partition("merged")

    def greedy(self) -> None:
        self._widen()
        if not self.solutions:
            self.record(self.explorer.explore(self.least, None)[0])
        failures, margin = 0, 10 * LOOSE * self.explorer.items
        for round_ in itertools.count():
            if not self.leader or failures >= (3 if self.explorer.small(self.best.sizes) else 1):
                return
            if self.explorer.tick():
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

    def insist(self, fewest: int) -> bool:
        """Start again from `fewest` clusters of the first set if the best has fewer, and say so."""
        rows = [size for size in self.allowed[0] if size >= min(fewest, self.most[0])]
        if not self.leader or self.best.sizes[0] >= rows[0] or self.explorer.tick():
            return False
        again = Search(self.explorer, (rows, *self.allowed[1:]), self.criterion)
        again.greedy()
        if again.leader:  # until now, Ctrl-C would have kept the first search's best
            vars(self).update(vars(again))
        return bool(again.leader)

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
                self.leader = driver.start([self.best.partition], self.explorer.pad(sizes))[0]
            run = driver.run(VEM(), [self.leader], steps, tol)[0]
            if not run.partition.empty:
                self.solutions[sizes] = conclude(self.explorer.task, run)
            settled.add(self.solutions[sizes])
        return self.best
