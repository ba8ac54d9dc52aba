"""One candidate on trial: its search by ICL, the test of its fit, and its levels."""

import weakref
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np

from lbmx import families
from lbmx.constants import ROWS_IN_A_CLUSTER, SLACK, STANDARD_ERRORS
from lbmx.engines import VEM
from lbmx.inference.partitions import Partition, padded
from lbmx.model.spec import CellSpec
from lbmx.selection.descent import descend
from lbmx.selection.greedy import Search
from lbmx.selection.judging.residuals import Sample, resolution, samples, standing_out
from lbmx.selection.merges import BlockSums
from lbmx.selection.moves import LAP, LONG, LOOSE, Explorer, Sizes, ranked
from lbmx.selection.solution import Solution, conclude
from lbmx.selection.starting.starts import KINDS
from lbmx.selection.task import Task

FINE, FINEST = 48, 192  # clusters on a side: at first, and after doubling
_FINE_STEPS, _RANK = 10, 30


@dataclass(eq=False)
class Trial:
    """`make` gives the task, which is made only if the candidate is tried."""

    cells: tuple[CellSpec, ...]
    make: Callable[[], Task]
    allowed: tuple[Sequence[int], ...]
    rng: np.random.Generator
    tick: Callable[[str], object]
    init: object = "auto"
    fits: bool | None = None  # None until it is tested
    shaped: bool = False  # whether the residuals had the family's spread and shape
    paths: list[list[BlockSums]] = field(default_factory=list)
    score: float = float("nan")
    level: Any = None  # the one with that score
    _standing: dict[Solution, bool] = field(default_factory=dict)
    _patterns: dict[BlockSums, list[float]] = field(default_factory=dict)

    @cached_property
    def task(self) -> Task:
        return self.make()

    @cached_property
    def search(self) -> Search:
        own = weakref.proxy(self)  # a cycle would keep the cells in memory long after the fit

        def tick() -> object:
            best = " x ".join(map(str, own.best.sizes)) if own.best else "none yet"
            return own.tick(f"Searching: {len(own.search.solutions)} sizes visited, best {best}")

        pad = partial(padded, least=4 if self.task.problem.walked else 8)
        explorer = Explorer(self.task, self.rng, tick, pad)
        explorer.starts.kind = self.init if self.init in KINDS else "mixed"
        return Search(explorer, self.allowed, "icl")

    @property
    def explorer(self) -> Explorer:
        return self.search.explorer

    @property
    def best(self) -> Solution | None:
        return self.search.best if "search" in vars(self) and self.search.solutions else None

    @property
    def icl(self) -> float:
        return self.best.criteria["icl"] if self.best else -np.inf

    def test(self) -> bool:
        """Whether the best solution so far fits the cells."""
        if self.best is None:
            return False
        found = samples(self.task, self.best)
        self.shaped, partition = all(each.shaped for each in found), self.best.partition
        self.fits = self.shaped and not standing_out(found, partition.labels)
        if self.fits and (self._only_shapes(partition) or self._slices_levels(partition)):
            self.fits = self.shaped = False
        return self.fits

    def shaped_at(self, partition: Partition) -> bool:
        """Whether the residuals of some clusters have the family's spread and shape."""
        return all(each.shaped for each in samples(self.task, self._solution(partition, LAP)))

    def overdispersed_at(self, fine: Partition) -> bool:
        """Whether counts vary too much even within fine clusters, and so within any fewer."""
        if self.shaped or not self.task.counts:
            return False
        return any(each.excess > 0 for each in samples(self.task, self._solution(fine, 1)))

    def _solution(self, partition: Partition, steps: int) -> Solution:
        """The fit from some labels, which need not hold those that are known."""
        problem, explorer = self.task.problem, self.explorer
        task = replace(self.task, problem=replace(problem, known=(None,) * len(problem.known)))
        driver = explorer.driver
        if any(each is not None for each in problem.known):
            driver = replace(driver, problem=task.problem)
        runs = driver.fit(VEM(), [partition], explorer.capacity(partition.sizes), steps, LOOSE)
        return conclude(task, runs[0])

    def stands(self) -> bool:
        """Whether the best solution's ICL is to be believed."""
        if (best := self.best) is None:
            return False
        if best not in self._standing:
            self._standing[best] = not (self._has_spike(best) or self._levels_compete(best))
        return self._standing[best]

    def _has_spike(self, best: Solution) -> bool:
        """Whether a block has less variance than rounding leaves, which flatters its density."""
        for cells, part, params in zip(self.cells, self.task.encoded, best.params, strict=False):
            if cells.family == families.gaussian() and cells.cells and part.seen:
                least = part.encoding.restore(params)["variance"].min()
                step = resolution(part.seen.sample(20_000)) / np.median(part.encoding.scale)
                if least < step**2 / 12:
                    return True
        return False

    def _levels_compete(self, best: Solution) -> bool:
        """Whether items that are high in one table are low in another.

        Their levels are then no nuisance, but the very pattern that links the tables.
        """
        problem = self.task.problem
        for side, length in enumerate(problem.lengths):
            levels = [
                (problem.parts[term].sides[axis].anchors + best.effects[term][axis].mean)[:, 0]
                for term, axis, _ in problem.contacts(side)
                if best.effects[term] and problem.parts[term].sides[axis].centred
            ]
            levels = [x for x in levels if x.std()]
            pairs = [np.corrcoef(*pair)[0, 1] for pair in combinations(levels, 2)]
            if pairs and np.mean(pairs) < -STANDARD_ERRORS / (length * len(pairs)) ** 0.5 - SLACK:
                return True
        return False

    @property
    def unclustered_icl(self) -> float:
        """Where K is given, the ICL of the rows' effects or factors with no clusters; else -inf."""
        own = any(x.n_factors or "row" in x.effects for x in self.cells)
        return self._together_icl if self.allowed[0][0] > 1 and own and self.best else -np.inf

    @cached_property
    def _together_icl(self) -> float:
        """It rests on the columns' clusters alone, so that the first solution's will do."""
        partition = self.search.best.partition
        together = self.explorer.table(partition.relabel(0, 0 * partition.labels[0], 1))
        *_, pooled = max(
            (table.icl(), -i, table)
            for i, table in enumerate(together.path((1,) * len(partition.sizes)))
        )
        return self._solution(pooled.partition("merged"), 2 * LAP).criteria["icl"]

    def descend(self, number: int, most: int = FINE) -> None:
        """Add a path of levels: a short fit with many clusters, whose rows are then merged."""
        explorer, search, problem = self.explorer, self.search, self.task.proposal
        usual = (
            min(most, max(problem.lengths[0] // ROWS_IN_A_CLUSTER, 2)),
            *[FINE] * (len(self.allowed) - 1),
        )
        each = zip(usual, problem.lengths, search.least, search.most, strict=True)
        sizes: Sizes = tuple(
            1 if top == 1 else min(n, max(k, 2 * least)) for k, n, least, top in each
        )
        massive = all(cells.family.closed_forms.massive for cells in problem.parts)
        rank = max(2, min(sizes[0], _RANK * most // FINE))
        if self.task.guide or explorer.starts.kind != "mixed":
            start = explorer.starts.mixed(number, sizes, rank)
        else:
            start = explorer.starts.make("spectral" if massive else "kmeans", 0, sizes, rank)
        for side, (size, length) in enumerate(zip(sizes, problem.lengths, strict=True)):
            start = start.relabel(side, np.arange(size), size) if size == length else start
        capacity = explorer.capacity(sizes, explorer.proposal)
        run = ranked(explorer.proposal.fit(VEM(), [start], capacity, _FINE_STEPS, LOOSE))[0]
        self.paths.append(descend(problem, run.partition, 1, explorer.tick))

    @cached_property
    def _unclustered(self) -> list[Sample]:
        """The residuals of one cluster of rows, from which any level's own means can be taken."""
        partition = (
            self.paths[0][0].partition("merged") if self.paths else self.search.best.partition
        )
        return samples(
            self.task, self._solution(partition.relabel(0, 0 * partition.labels[0], 1), LAP)
        )

    def rank(self, most: int, spread: bool = False) -> int:
        """The rank of what the first term has beside noise, if it is `most` or less; or else 0."""
        together = np.zeros(self.task.problem.lengths[0], int)
        return self._unclustered[0].residuals.rank(together, most, spread)

    def explains(self, partition: Partition) -> bool:
        """Whether some clusters leave no pattern."""
        return not standing_out(self._unclustered, partition.labels)

    def _only_shapes(self, partition: Partition) -> bool:
        """Whether clusters only mimic the shapes of independent columns that have one mode each."""
        sparse = any(x.blocks == "irrelevant" for x in self.cells)  # too few to make a pattern
        if sparse or partition.sizes[0] == 1 or self.allowed[0][0] > 1:
            return False
        alone = partition.relabel(0, 0 * partition.labels[0], 1)
        # With a variance for each block, clusters follow shapes that are too slight for the test.
        pliant = any(x.family == families.gaussian() for x in self.cells)
        misshapen = [each for each in self._unclustered if pliant or not each.shaped]
        return bool(misshapen) and self.explains(alone) and not any(x.has_gaps() for x in misshapen)

    def _slices_levels(self, partition: Partition) -> bool:
        """Whether some clusters leave no trace but in a lone column.

        A column that ignores the rows' effects has only clusters that slice them to say so with.
        """
        rows, *others = partition.sizes
        lone = any((np.bincount(labels) == 1).any() for labels in partition.labels[1:])
        if not (lone and rows > self.allowed[0][0] and any("row" in x.effects for x in self.cells)):
            return False
        return self.explains(self.explorer.table(partition).reduce((rows - 1, *others)))

    def patterns(self, level: BlockSums) -> list[float]:
        """How far each direction stands out of the residuals at a level."""
        if level not in self._patterns:
            self._patterns[level] = standing_out(self._unclustered, level.partition("").labels)
        return self._patterns[level]

    @property
    def path(self) -> list[BlockSums]:
        """The one that has the best level."""
        return next(path for path in self.paths if self.level in path)

    @property
    def fine(self) -> Any:
        return self.path[-1].partition("merged") if self.level else None

    @property
    def mixes_columns(self) -> bool:
        """Whether its view does, so that its residuals' patterns are partly its own."""
        return any(x.transform == "directions" for x in self.cells)

    @property
    def strength(self) -> float:
        """How far the rows' strongest pattern stands out; 0 if they have none."""
        return max(self.patterns(self.paths[0][0]), default=0)

    def clean(self, below: float = np.inf) -> Any:
        """The coarsest level that leaves no pattern, if it has fewer clusters than `below`.

        A cluster removes one pattern at most.
        """
        levels, low, high = self.path, 0, None
        if below == np.inf and len(self.patterns(levels[-1])) > 1:
            return None
        while low < (len(levels) if high is None else high):
            if levels[low].sizes[0] >= below:
                return None
            # Steps grow until one lands on such a level, and then they halve the gap.
            at = min(low + low // 2, len(levels) - 1) if high is None else (low + high) // 2
            if count := len(self.patterns(levels[at])):
                low = bisect_left(levels, levels[at].sizes[0] + count, key=lambda x: x.sizes[0])
            else:
                high = at
        if high is None or levels[high].sizes[0] >= below or len(self.patterns(levels[-1])) > 1:
            return None
        return levels[high]

    def with_columns(self, level: BlockSums, labelled: bool) -> Partition:
        """A level with its columns merged, by ICL.

        Where clusters are only a summary, no column is `labelled` at a cost: a rare one still tells
        the rows apart.
        """
        steps = list(level.path((level.sizes[0], *self.search.least[1:]), labelled=labelled))
        steps = [step for step in steps if self.search.admits(step.sizes)] or steps[-1:]
        best = max(steps[::-1], key=lambda x: x.icl() if labelled else sum(x.evidence()))
        return best.partition("merged")

    def at_size(self, least: int) -> Partition:
        """The best partition with so many clusters of rows, or the fewest allowed above that."""
        rows = self.allowed[0][min(bisect_left(self.allowed[0], least), len(self.allowed[0]) - 1)]
        seed = self.with_columns(min(self.path, key=lambda x: abs(x.sizes[0] - rows)), True)
        others = (x[bisect_left(x, min(rows, 2, x[-1])) :] for x in self.allowed[1:])
        search = Search(self.explorer, ([rows], *others), "icl")
        search.visit([seed])
        search.greedy(1)
        sizes = search.best.sizes if search.solutions else seed.sizes
        best = self.explorer.explore(sizes, None, [seed] * (seed.sizes == sizes))[0]
        return self.explorer.driver.run(VEM(), [best], LONG, LOOSE / 100)[0].partition.compact()
