"""A whole fit: starts or a search, the chain of engines, and the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import jax
import numpy as np
from jax import Array

from lbmx.data.compiling import jit
from lbmx.engines.vem import VEM
from lbmx.inference.driver import Run
from lbmx.inference.engine import Engine, Sampler
from lbmx.inference.information import wald_draws
from lbmx.inference.partitions import Partition
from lbmx.inference.problem import Problem
from lbmx.inference.sampling import Draws, sample, schedule
from lbmx.inference.state import State
from lbmx.model.solvers.updates import solver
from lbmx.selection import hierarchy
from lbmx.selection.automatic import Level, choose_level
from lbmx.selection.criteria import NAMES
from lbmx.selection.greedy import Search, padded
from lbmx.selection.hierarchy import Hierarchy
from lbmx.selection.misfit import dispersion
from lbmx.selection.moves import LONG, LOOSE, SHORT, Explorer, Sizes, ranked
from lbmx.selection.solution import Solution, conclude
from lbmx.selection.starts import KINDS
from lbmx.selection.task import Task

_MAX_ITER = 500
_PLAIN_STARTS = 8
_ENSEMBLE, _ENSEMBLE_SIZE, _ENSEMBLE_STEPS = 8, 8, 60


@dataclass(frozen=True)
class Plan:
    """The estimator's settings, checked. `allowed` lists the sizes that each side may take."""

    allowed: tuple[Sequence[int], ...]
    chain: Sequence[Engine]
    init: str | tuple[np.ndarray, ...]
    n_init: int | None
    max_iter: int | None
    tol: float
    criterion: str
    grid: bool
    averaged: bool = False  # whether predictions of cells will average several fits
    on_proposal: bool = False  # whether the proposal alone chooses the sizes, which is far quicker
    fewest: int = 1  # groups that a graph surely has, though ICL may not see them


@dataclass(frozen=True, eq=False)
class Start:
    """How one start ended."""

    partition: Partition
    objective: float
    n_iter: int
    converged: bool


@dataclass(frozen=True, eq=False)
class Outcome:
    solution: Solution
    asked: Sizes  # more than the solution's, if clusters were left empty
    starts: list[Start] = field(default_factory=list)
    visited: list[Solution] = field(default_factory=list)
    interrupted: bool = False
    late: bool = False  # whether time ran out
    criterion: str | None = None  # the one that chose the sizes
    scores: dict[int, float] = field(default_factory=dict)  # a level's own rule, by its rows
    dispersion: float = float("nan")
    hierarchy: Hierarchy | None = None
    ensemble: list[Solution] = field(default_factory=list)
    chosen: Solution | None = None  # the fit's own solution, where `solution` is another size
    raised: bool = False  # whether ICL alone would have chosen fewer than the plan's `fewest`


@jit(0, 4)
def _posterior(
    engine: Engine, problem: Problem, state: State, seed: Array, count: int
) -> tuple | None:
    keys = jax.random.split(jax.random.key(seed), count)
    return jax.vmap(lambda key: engine.posterior(problem, state, key))(keys)


@dataclass
class _Fit:
    task: Task
    plan: Plan
    explorer: Explorer

    def steps(self, engine: Engine, last: bool) -> int:
        if isinstance(engine, Sampler):
            burn_in, kept = schedule(engine, self.plan.max_iter)
            return max(burn_in, 1) if last else burn_in + kept
        return engine.max_iter or self.plan.max_iter or _MAX_ITER

    def advance(self, runs: list[Run]) -> list[Run]:
        """Take runs through the chain. A final sampler only burns in here, to rank starts."""
        driver, chain = self.explorer.driver, self.plan.chain
        for place, engine in enumerate(chain, 1):
            last = place == len(chain)
            if not (last and isinstance(engine, Sampler) and len(runs) == 1):
                runs = driver.run(
                    engine, driver.hand_over(engine, runs), self.steps(engine, last), self.plan.tol
                )
        return runs

    def finish(self, run: Run) -> Solution:
        """From the best run of the last engine to the solution."""
        task, driver, engine = self.task, self.explorer.driver, self.plan.chain[-1]
        count = int(
            np.clip(4e6 / sum(x.size for x in jax.tree.leaves(run.state.params)), 200, 2000)
        )
        if isinstance(engine, Sampler):
            run, draws, observed = sample(driver, engine, run, self.plan.max_iter, task.paired)
            spread = draws if engine.bayesian else None
            if observed is not None and all(solver(x).curved for x in task.problem.parts):
                spread = wald_draws(task.problem, run.state, observed, count, driver.rng)
            return conclude(task, run, draws, spread)
        while run.partition.empty and not task.paired:
            smaller = run.partition.compact().holding(task.problem.known)
            if smaller.sizes == run.partition.sizes:
                break
            run = driver.fit(
                engine, [smaller], run.capacity, self.steps(engine, True), self.plan.tol
            )[0]
        found = None
        if type(engine).posterior is not Engine.posterior:
            found = _posterior(engine, task.problem, run.state, driver.rng.integers(2**31), count)
        return conclude(
            task, run, None, found and Draws(*jax.tree.map(lambda x: np.asarray(x)[None], found))
        )

    def refilled(self, run: Run) -> Run:
        engine = self.plan.chain[-1]
        if not run.history:
            return run
        return self.explorer.refill(
            self.explorer.driver, engine, run, self.steps(engine, True), self.plan.tol
        )

    def from_optimum(self, run: Run) -> Solution:
        """Run the chain from an optimum of VEM. VEM itself just goes on."""
        plan, driver = self.plan, self.explorer.driver
        if self.explorer.tick():
            return conclude(self.task, run)
        if list(plan.chain) == [VEM()] and plan.max_iter is None:
            return self.finish(driver.run(VEM(), [run], _MAX_ITER, plan.tol)[0])
        if run.capacity != run.partition.sizes or list(plan.chain) == [VEM()]:
            run = driver.start([run.partition], run.partition.sizes)[0]
        return self.finish(self.refilled(self.advance([run])[0]))

    def fixed(self, sizes: Sizes) -> Outcome:
        explorer, init = self.explorer, self.plan.init
        if isinstance(init, str) and init == "auto":
            best, runs = explorer.explore(sizes, self.plan.n_init)
            solution = self.from_optimum(best)
        else:
            if isinstance(init, str):
                numbers = range(self.plan.n_init or _PLAIN_STARTS)
                partitions = explorer.lift(explorer.starts.make(init, i, sizes) for i in numbers)
            else:
                partitions = [Partition(init, sizes)]
            runs = self.advance(explorer.driver.start(partitions, sizes))
            solution = self.finish(self.refilled(ranked(runs)[0] if len(runs) > 1 else runs[0]))
        starts = [
            Start(
                run.partition, run.objective + self.task.constant, len(run.history), run.converged
            )
            for run in runs
            if run.history
        ]
        return Outcome(solution, sizes, starts)

    def _polished(self, level: Level) -> Solution:
        explorer, partition = self.explorer, level.partition
        starts = explorer.lift([partition])
        runs = explorer.driver.fit(VEM(), starts, explorer.pad(partition.sizes), SHORT, LOOSE)
        return self.from_optimum(
            explorer.refill(explorer.driver, VEM(), ranked(runs)[0], LONG, LOOSE)
        )

    def _chosen(self, search: Search) -> Outcome:
        plan, task = self.plan, self.task
        if plan.grid:
            search.grid(plan.n_init)
        else:
            if level := plan.criterion == "auto" and choose_level(search):
                solution = self._polished(level)
                # A proposal's misfit may be just what the family itself allows for.
                if task.same_cells or not dispersion(task, solution).fits:
                    return Outcome(solution, solution.sizes, criterion="elbow", scores=level.elbows)
                search.visit([solution.partition])
            search.greedy()
        raised = search.insist(plan.fewest)
        if search.leader is None:  # the data cannot fill even the fewest clusters allowed
            return self.fixed(search.least)
        if list(plan.chain) == [VEM()] and plan.max_iter is None:
            solution = search.settle(_MAX_ITER, plan.tol)
        else:
            solution = self.from_optimum(search.leader)
        return Outcome(solution, solution.sizes, criterion=search.criterion, raised=raised)

    def searched(self, search: Search) -> Outcome:
        try:
            outcome = self._chosen(search)
        except KeyboardInterrupt:
            if not search.solutions:
                raise
            outcome = Outcome(
                search.best, search.best.sizes, interrupted=True, criterion=search.criterion
            )
        if outcome.criterion is None:
            return outcome
        visited = search.solutions | {outcome.solution.sizes: outcome.solution}
        return replace(outcome, visited=[visited[sizes] for sizes in sorted(visited)])

    def ensemble(self) -> list[Solution]:
        """Fits from embeddings of several ranks. Their errors differ, so their mean is better."""
        explorer = self.explorer
        sizes = tuple(min(_ENSEMBLE_SIZE, length) for length in self.task.problem.lengths)
        starts = [explorer.starts.make("spectral", i, sizes, 18 - 2 * i) for i in range(_ENSEMBLE)]
        runs = explorer.driver.fit(VEM(), starts, explorer.pad(sizes), _ENSEMBLE_STEPS, LOOSE)
        return [conclude(self.task, run) for run in runs]

    def completed(self, outcome: Outcome, fine: Partition | None) -> Outcome:
        """Add what a fitted model needs beside its solution."""
        task, explorer, solution = self.task, self.explorer, outcome.solution
        late = bool(explorer.tick())
        hurried = late or outcome.interrupted
        found = dispersion(task, solution).dispersion
        outcome = replace(outcome, late=late, dispersion=found)
        # Without closed forms each level is fitted on the data, which only a search can afford.
        cheap = task.same_cells or (outcome.visited and not hurried)
        if cheap and not task.paired and max(solution.sizes) <= hierarchy.MOST:
            fine = fine if fine and max(fine.sizes) <= hierarchy.MOST else None
            levels = hierarchy.build(explorer.driver, task, solution, fine, explorer.pad)
            outcome = replace(outcome, hierarchy=levels)
        if self.plan.averaged and outcome.visited and not hurried:
            outcome = replace(outcome, ensemble=self.ensemble())
        return outcome


def refit(
    task: Task,
    plan: Plan,
    found: Outcome,
    rng: np.random.Generator,
    report: Callable[[str], object],
    visited: Sequence[Solution] = (),
    start: Partition | None = None,
) -> Outcome:
    """Fit the task from what a search found on a stand-in for it, and keep that search's rule.

    `visited` are that search's solutions, if they are the task's own too.
    """
    sizes, levels = found.solution.sizes if found.criterion else found.asked, found.hierarchy
    plan = replace(plan, init=(start or found.solution.partition).labels)
    fitter = _Fit(task, plan, Explorer(task, rng, partial(report, "Fitting")))
    solution = fitter.fixed(sizes).solution
    outcome = Outcome(
        solution,
        solution.sizes if found.criterion else sizes,
        found.starts,
        [*(x for x in visited if x.sizes != solution.sizes), solution] if found.criterion else [],
        found.interrupted,
        criterion=found.criterion,
        scores=found.scores,
    )
    return fitter.completed(outcome, levels.partition(levels.finest) if levels else None)


def fit(
    task: Task, plan: Plan, rng: np.random.Generator, report: Callable[[str], object]
) -> Outcome:
    """`report` is told how the fit is going, and answers whether time is up."""
    if all(len(sizes) == 1 for sizes in plan.allowed):
        fitter = _Fit(task, plan, Explorer(task, rng, partial(report, "Fitting")))
        return fitter.completed(fitter.fixed(tuple(sizes[0] for sizes in plan.allowed)), None)

    if plan.on_proposal and not task.same_cells:
        rough = replace(plan, chain=[VEM()], max_iter=None, on_proposal=False)
        found = fit(replace(task, problem=task.proposal), rough, rng, report)
        return refit(task, plan, found, rng, report)

    def tick() -> object:
        best = " x ".join(map(str, search.best.sizes)) if search.solutions else "none yet"
        return report(f"Searching: {len(search.solutions)} sizes visited, best {best}")

    explorer = Explorer(task, rng, tick, partial(padded, least=4 if task.problem.walked else 8))
    explorer.starts.kind = plan.init if plan.init in KINDS else "mixed"
    search = Search(explorer, plan.allowed, plan.criterion if plan.criterion in NAMES else "icl")
    fitter = _Fit(task, plan, explorer)
    outcome = fitter.searched(search)
    try:
        return fitter.completed(outcome, search.finest)
    except KeyboardInterrupt:
        return replace(outcome, interrupted=True)
