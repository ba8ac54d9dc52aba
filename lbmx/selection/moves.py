"""Finding a good optimum at fixed sizes: many starts, then split and merge moves on the best."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lbmx.constants import ROUGH
from lbmx.engines.vem import VEM
from lbmx.inference.driver import Driver, Run
from lbmx.inference.engine import Engine
from lbmx.inference.partitions import Partition, best_match
from lbmx.model.solvers.updates import has_effects
from lbmx.selection import splits
from lbmx.selection.judging.residuals import dispersion
from lbmx.selection.merges import BlockSums
from lbmx.selection.solution import conclude
from lbmx.selection.splits import Splits
from lbmx.selection.starting.kmeans import kmeans
from lbmx.selection.starting.starts import Starts
from lbmx.selection.task import Task

LAP, SHORT, LONG = 4, 10, 100  # iterations
LOOSE = 1e-4  # nats per item: enough to rank optima
_SMALL = 2e5  # work under which thoroughness is nearly free
_MOST_ROUNDS, _MANY_BLOCKS = 12, 64 * 64  # with more blocks than that, one round

Sizes = tuple[int, ...]


def ranked(runs: Iterable[Run]) -> list[Run]:
    """The runs with distinct partitions, best first."""
    best: dict[bytes, Run] = {}
    for run in sorted(runs, key=lambda run: -run.merit):
        best.setdefault(run.partition.signature(), run)
    return list(best.values())


@dataclass
class Explorer:
    """Proposes partitions on the proposal, and has them refitted by VEM."""

    task: Task
    rng: np.random.Generator
    tick: Callable[[], object]  # says whether time is up
    pad: Callable[[Sizes], Sizes] = tuple  # the capacity in which a size is fitted

    def __post_init__(self) -> None:
        self.driver = Driver(self.task.problem, self.rng, self.tick)
        self.proposal = (
            self.driver if self.task.exact else Driver(self.task.proposal, self.rng, self.tick)
        )
        self.starts = Starts(self.task.proposal, self.rng, self.task.counts, self.task.guide)
        self.items = sum(self.task.problem.lengths)

    def small(self, sizes: Sizes) -> bool:
        return self.proposal.work(sizes) < _SMALL

    def costly(self, sizes: Sizes) -> bool:
        """Whether the model's own iterations are: random effects take many small steps."""
        return self.driver.heavy(sizes) or any(map(has_effects, self.task.problem.parts))

    def agreed(self, runs: Sequence[Run]) -> bool:
        """Whether most of the runs, and two at least, have ended as high as the best."""
        top = max((run.merit for run in runs), default=0)
        close = sum(run.merit > top - 30 * LOOSE * self.items for run in runs)
        return close >= max(2, 0.75 * len(runs))

    def doubled(self, sizes: Sizes) -> Sizes:
        return tuple(
            min(2 * k, n) if k > 1 else 1
            for k, n in zip(sizes, self.task.problem.lengths, strict=True)
        )

    def table(self, partition: Partition) -> BlockSums:
        make = BlockSums.on_device if self.proposal.remote else BlockSums.of
        return make(self.task.proposal, partition)

    def capacity(self, sizes: Sizes, driver: Driver | None = None) -> Sizes:
        """The number of clusters in which a size is fitted. The host needs no padding."""
        return sizes if (driver or self.driver).on_host else self.pad(sizes)

    def by_level(self, partition: Partition) -> Iterator[Splits]:
        """Halve the clusters by their items' levels, on each side whose proposal hides those."""
        for side in range(len(partition.sizes)):
            if (levels := self.task.levels(side)) is not None:
                yield splits.by_level(partition, side, levels, self.rng)

    def levelled(self, partition: Partition, sizes: Sizes) -> list[Partition]:
        """Starts in which some sides, or all, are clustered by their levels alone.

        Unless that costs little, a side has none if its patterns bear out all its clusters.
        """
        starts, every = [], partition
        for side, size in enumerate(sizes):
            if size > 1 and (levels := self.task.levels(side)) is not None:
                if not self.small(sizes) and self.table(partition).gains(side)[0][0] < 0:
                    continue
                labels = kmeans(levels, size, self.rng)
                starts.append(replace(partition.relabel(side, labels, size), origin="levels"))
                every = every.relabel(side, labels, size)
        return starts + [replace(every, origin="levels")] * (len(starts) > 1)

    def split(self, partition: Partition, side: int, embedded: bool = False) -> Splits:
        if not embedded:
            return splits.by_likelihood(self.proposal, partition, side, self.rng)
        points = self.starts.points(side, max(partition.sizes) + 2, unit=self.task.counts)
        return splits.by_embedding(self.proposal, partition, side, points, self.rng)

    def grow(self, partition: Partition, sizes: Sizes, embedded: bool = False) -> Partition:
        """Split the most promising clusters, each once at most, towards `sizes`."""
        result = partition
        for side, size in enumerate(sizes):
            if size > partition.sizes[side]:
                halving = self.split(partition, side, embedded)
                result = halving.apply(result, halving.best(size - partition.sizes[side]))
        return replace(result, origin="split")

    def overfit(self, partitions: Sequence[Partition], sizes: Sizes) -> list[BlockSums]:
        """The tables of short fits with too many clusters, ready to be merged."""
        steps = SHORT // 2 if self.proposal.heavy(sizes) else SHORT
        runs = self.proposal.fit(
            VEM(), partitions, self.capacity(sizes, self.proposal), steps, LOOSE
        )
        return [self.table(run.partition) for run in runs]

    def lift(self, partitions: Iterable[Partition]) -> list[Partition]:
        """A proposal's partitions as starts for the family.

        Under `diagonal`, clusters are paired both ways: on the highest blocks, and on the lowest.
        """
        if self.task.guide:
            return [x for each in partitions for x in self.task.guide.mend(each, self.rng)]
        if not self.task.paired:
            return list(partitions)
        lifted = []
        for partition in partitions:
            partition = partition.holding(self.task.problem.known)
            sums = self.table(partition).sums[0]
            means, side = sums[1] / np.maximum(sums[0], 1e-30), int(sums.shape[1] <= sums.shape[2])
            for sign in 1, -1:
                first = best_match(sign * (means if side else means.T))
                order = np.append(first, np.setdiff1d(np.arange(partition.sizes[side]), first))
                lifted.append(
                    partition.relabel(side, np.argsort(order)[partition.labels[side]], len(order))
                )
        return lifted

    def refill(self, driver: Driver, engine: Engine, run: Run, steps: int, tol: float) -> Run:
        """Give each empty cluster the half of a full one, while the result is better for it."""
        for attempt in range(4):
            if not run.partition.empty:
                break
            sizes, partition = run.partition.sizes, run.partition.compact()
            for _ in range(max(sizes).bit_length()):
                partition = self.grow(partition, sizes, embedded=attempt % 2 == 1)
            if partition.sizes == run.partition.compact().sizes:
                continue
            starts = [replace(partition, sizes=sizes, origin=run.origin)]
            starts = self.lift(starts) if driver is self.driver else starts
            run = ranked([run, *driver.fit(engine, starts, run.capacity, steps, tol)])[0]
        return run

    def swaps(self, partition: Partition, count: int) -> list[tuple[float, Partition]]:
        """Split one cluster and merge two others, on the same side; with the gain to expect."""
        table, options = self.table(partition), []
        for side, size in enumerate(partition.sizes):
            if size > 2:
                halving, (gains, pairs) = self.split(partition, side), table.gains(side)
                options += [
                    (halving.gains[cluster] + gain, halving, cluster, pair)
                    for cluster in halving.best(count)
                    for gain, pair in zip(gains[: count + 2], pairs, strict=False)
                    if cluster not in pair
                ]
        moves = []
        for gain, halving, cluster, (kept, freed) in sorted(options, key=lambda x: -x[0])[:count]:
            side, labels = halving.side, partition.labels[halving.side]
            new = np.where(
                halving.moved & (labels == cluster), freed, np.where(labels == freed, kept, labels)
            )
            moves.append(
                (
                    gain,
                    replace(partition.relabel(side, new, partition.sizes[side]), origin="polished"),
                )
            )
        return moves

    def at_peak(self, partition: Partition) -> bool:
        """Whether every cluster is filled, and ICL would fall with any merge and any split."""
        table = self.table(partition)
        return not partition.empty and all(
            (table.gains(side)[0] < 0).all() and (self.split(partition, side).gains < 0).all()
            for side in range(len(partition.sizes))
        )

    def race(
        self, driver: Driver, runs: list[Run], steps: int, rival: float = -np.inf
    ) -> list[Run]:
        """Go on a lap at a time, up to `steps` iterations, with the runs that may yet lead.

        One is dropped once it would stay behind the best, or `rival`, for two laps at its pace.
        """

        def hopeful(run: Run, best: float) -> bool:
            pace = run.history[-1] - run.history[-2]
            return run.merit + 2 * LAP * max(pace, 0) >= best

        while not self.tick():
            best = max(rival, *(run.merit for run in runs))
            going = [
                run
                for run in runs
                if not run.converged and 1 < len(run.history) < steps and hopeful(run, best)
            ]
            if self.agreed(runs):
                going = [run for run in going if run.merit == best]
            if not going:
                break
            lap = steps if len(runs) == 1 and rival == -np.inf else LAP
            lap = min(lap, steps - max(len(run.history) for run in going))
            further = dict(zip(going, driver.run(VEM(), going, lap, LOOSE), strict=True))
            runs = [further.get(run, run) for run in runs]
        return runs

    def _climb(
        self, driver: Driver, partitions: Sequence[Partition], sizes: Sizes, rival: float = -np.inf
    ) -> list[Run]:
        """Runs from all the partitions, of which the best converge."""
        if partitions and driver.work(sizes) >= _SMALL and not driver.problem.walked:
            runs = driver.fit(VEM(), partitions, self.capacity(sizes, driver), LAP, LOOSE)
            return self.race(driver, runs, SHORT + LONG, rival)
        runs = driver.fit(VEM(), partitions, self.capacity(sizes, driver), SHORT, LOOSE)
        keep = 1 if driver.heavy(sizes) or (self.agreed(runs) and not self.small(sizes)) else 4
        going = [run for run in ranked(runs)[:keep] if not run.converged]
        longer = (
            dict(zip(going, driver.run(VEM(), going, LONG, LOOSE), strict=True)) if going else {}
        )
        return [longer.get(run, run) for run in runs]

    def polish(self, driver: Driver, run: Run, patience: int) -> Run:
        """Try moves until `patience` rounds have failed. With none, only those sure to gain."""
        sizes, failures = run.partition.sizes, 0
        heavy = driver.heavy(sizes)
        for round_ in range(_MOST_ROUNDS if np.prod(sizes) <= _MANY_BLOCKS else 1):
            if self.tick():
                break
            run = self.refill(driver, VEM(), run, LONG, LOOSE)
            moves = [
                move
                for gain, move in self.swaps(run.partition, 1 if heavy else 4)
                if patience or gain > 0
            ]
            if patience:
                twice = self.doubled(sizes)
                grown = [
                    self.grow(run.partition, twice, embedded=i == round_ % 4) for i in range(4)
                ]
                moves += [table.reduce(sizes, "polished") for table in self.overfit(grown, twice)]
            here = run.partition.signature()
            moves = list({m.signature(): m for m in moves if m.signature() != here}.values())
            moves = self.lift(moves) if driver is self.driver else moves
            best = ranked([run, *self._climb(driver, moves, sizes, run.merit)])[0]
            if best.merit > run.merit + 10 * LOOSE * self.items:
                run = best
            elif (failures := failures + 1) >= patience:
                return best
        return run

    def _rough(self, run: Run) -> bool:
        """Whether the cells vary so much more than the model says that its last nats are idle."""
        task = replace(self.task, problem=self.task.proposal)
        return self.task.summable and dispersion(task, conclude(task, run)) > ROUGH

    def explore(
        self, sizes: Sizes, n_init: int | None, seeds: Sequence[Partition] = ()
    ) -> tuple[Run, list[Run]]:
        """The best run found, and every start's. `seeds` are further starts of the model itself."""
        proposal, heavy = self.proposal, self.proposal.heavy(sizes)
        small = self.small(sizes)
        direct = (n_init + 1) // 2 if n_init else 4 if small else 2
        merged = n_init // 2 if n_init else 4 if small else 1 if heavy else 2
        runs = self._climb(proposal, [self.starts.mixed(i, sizes) for i in range(direct)], sizes)

        # More starts would be wasted where these agree, unless they cost nothing.
        # Where they are costly, a peak is enough: any cluster that was missed would show.
        peak = heavy and not n_init and self.at_peak(ranked(runs)[0].partition)
        wanted = n_init or small or not (peak or self.agreed(runs))
        if merged and max(sizes) > 1 and wanted and not self.tick():
            twice = self.doubled(sizes)
            wide = [self.starts.mixed(i, twice, rank=max(sizes)) for i in range(merged)]
            reduced = [table.reduce(sizes) for table in self.overfit(wide, twice)]
            runs += self._climb(proposal, reduced, sizes, ranked(runs)[0].merit)
        best, patience = ranked(runs)[0], 3 if small else 1
        if (
            heavy
            or self.agreed(runs)
            or max(sizes) == 1
            or (not (small or n_init) and self._rough(best))
        ):
            patience = 0
        best = best if peak else self.polish(proposal, best, patience)
        seeds = [seed for seed in seeds if seed.signature() != best.partition.signature()]
        if self.task.exact:
            return ranked([best, *self._climb(proposal, seeds, sizes, best.merit)])[0], runs

        heavy = self.driver.heavy(sizes)
        leads = [run.partition for run in ranked([best, *runs])[: 1 if heavy else 4]]
        leads += seeds + self.levelled(best.partition, sizes)
        if any(prior.linked for prior in self.task.problem.priors):
            # Clusters that show only through such a prior fade away under the proposal's.
            leads += [self.starts.mixed(i, sizes) for i in range(1 if heavy else 3)]
        if heavy:  # the model's own steps need more memory than any before them
            del best, runs
            self.starts.embeddings.clear()
        runs = self._climb(self.driver, self.lift(leads), sizes)
        patience = 0 if heavy or self.task.summable else min(patience, 1)
        return self.polish(self.driver, ranked(runs)[0], patience), runs
