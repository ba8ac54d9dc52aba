"""A whole fit: starts or a search, the chain of engines, and the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from lbmx.data.compiling import jit
from lbmx.engines.collapsed_gibbs import CollapsedGibbs, NotConjugateError
from lbmx.engines.vem import VEM
from lbmx.inference.doubt import temperatures
from lbmx.inference.driver import Run
from lbmx.inference.engine import Engine, Sampler
from lbmx.inference.information import wald_draws
from lbmx.inference.partitions import Partition, padded
from lbmx.inference.problem import Problem
from lbmx.inference.sampling import Draws, sample, schedule
from lbmx.inference.state import State
from lbmx.model.proportions import Proportions
from lbmx.model.solvers.updates import solver
from lbmx.selection import hierarchy
from lbmx.selection.criteria import NAMES
from lbmx.selection.greedy import Search
from lbmx.selection.hierarchy import Hierarchy
from lbmx.selection.judging.judge import Verdict, judge
from lbmx.selection.judging.residuals import dispersion
from lbmx.selection.judging.trials import Trial
from lbmx.selection.moves import LONG, LOOSE, SHORT, Explorer, Sizes, ranked
from lbmx.selection.sizes import sample_sizes
from lbmx.selection.solution import Solution, conclude
from lbmx.selection.spec import ModelSpec
from lbmx.selection.task import Task

_MAX_ITER = 500
_PLAIN_STARTS = 8
_ENSEMBLE, _ENSEMBLE_SIZE, _ENSEMBLE_STEPS = 8, 8, 60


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
    size_posterior: dict[Sizes, float] = field(default_factory=dict)
    sizes_agree: bool = True  # whether the chains do, on that posterior


@jit(0, 4)
def _posterior(
    engine: Engine, problem: Problem, state: State, seed: Array, count: int
) -> tuple | None:
    keys = jax.random.split(jax.random.key(seed), count)

    def draw(key: Array) -> tuple | None:
        found = engine.posterior(problem, state, key)
        return found and (problem.folded(state.replace(params=found[0]))[0], found[1])

    return jax.vmap(draw)(keys)


@dataclass
class _Fit:
    task: Task
    spec: ModelSpec
    explorer: Explorer

    def steps(self, engine: Engine, last: bool) -> int:
        if isinstance(engine, Sampler):
            burn_in, kept = schedule(engine, self.spec.max_iter)
            return max(burn_in, 1) if last else burn_in + kept
        return engine.max_iter or self.spec.max_iter or _MAX_ITER

    def advance(self, runs: list[Run]) -> list[Run]:
        """Take runs through the chain. A final sampler only burns in here, to rank starts."""
        driver, chain = self.explorer.driver, self.spec.chain
        for place, engine in enumerate(chain, 1):
            last = place == len(chain)
            if not (last and isinstance(engine, Sampler) and len(runs) == 1):
                runs = driver.run(
                    engine, driver.hand_over(engine, runs), self.steps(engine, last), self.spec.tol
                )
        return runs

    def finish(self, run: Run) -> Solution:
        """From the best run of the last engine to the solution."""
        task, driver, engine = self.task, self.explorer.driver, self.spec.chain[-1]
        count = int(
            np.clip(4e6 / sum(x.size for x in jax.tree.leaves(run.state.params)), 200, 2000)
        )
        if isinstance(engine, Sampler):
            run, draws, observed, partitions = sample(
                driver, engine, run, self.spec.max_iter, task.paired
            )
            spread = draws if engine.bayesian else None
            if observed is not None and all(solver(x).curved for x in task.problem.parts):
                spread = wald_draws(task.problem, run.state, observed, count, driver.rng)
            return replace(conclude(task, run, draws, spread), partitions=partitions)
        while run.partition.empty and not task.paired:
            smaller = run.partition.compact().holding(task.problem.known)
            if smaller.sizes == run.partition.sizes:
                break
            run = driver.fit(
                engine, [smaller], run.capacity, self.steps(engine, True), self.spec.tol
            )[0]
        found = None
        if type(engine).posterior is not Engine.posterior:
            found = _posterior(engine, task.problem, run.state, driver.rng.integers(2**31), count)
        spread = found and Draws(*jax.tree.map(lambda x: np.asarray(x)[None], found))
        return self.doubted(conclude(task, run, None, spread), run)

    def doubted(self, solution: Solution, run: Run) -> Solution:
        """With the temperatures that make the memberships of variational EM honest."""
        if type(self.spec.chain[-1]) is not VEM or self.explorer.tick():
            return solution
        return replace(solution, temperatures=temperatures(self.explorer.driver, run.state))

    def refilled(self, run: Run) -> Run:
        engine = self.spec.chain[-1]
        if not run.history:
            return run
        return self.explorer.refill(
            self.explorer.driver, engine, run, self.steps(engine, True), self.spec.tol
        )

    def from_optimum(self, run: Run) -> Solution:
        """Run the chain from an optimum of VEM. VEM itself just goes on."""
        spec, driver = self.spec, self.explorer.driver
        if self.explorer.tick():
            return conclude(self.task, run)
        if list(spec.chain) == [VEM()] and spec.max_iter is None:
            return self.finish(driver.run(VEM(), [run], _MAX_ITER, spec.tol)[0])
        if run.capacity != run.partition.sizes or list(spec.chain) == [VEM()]:
            run = driver.start([run.partition], run.partition.sizes)[0]
        return self.finish(self.refilled(self.advance([run])[0]))

    def evenly(self, sizes: Sizes) -> Solution | None:
        """A fit with equal proportions, if that fills every cluster.

        Where clusters are faint, the bound is highest with all the items in one of them.
        """
        task = self.task
        if not all(isinstance(x, Proportions) for x in task.problem.priors) or self.explorer.tick():
            return None
        priors = tuple(replace(prior, equal=True) for prior in list[Any](task.problem.priors))
        problem = replace(task.problem, priors=priors)
        proposal = problem if task.exact else replace(task.proposal, priors=priors)
        explorer = replace(self.explorer, task=replace(task, problem=problem, proposal=proposal))
        best = explorer.explore(sizes, self.spec.n_init)[0]
        run = explorer.driver.run(VEM(), [best], _MAX_ITER, self.spec.tol)[0]
        return None if run.partition.empty else self.doubted(conclude(task, run), run)

    def fixed(self, sizes: Sizes, seeds: Sequence[Partition] = ()) -> Outcome:
        explorer, init = self.explorer, self.spec.init
        if isinstance(init, str) and init == "auto":
            best, runs = explorer.explore(sizes, self.spec.n_init, seeds)
            solution = self.from_optimum(best)
            if solution.sizes != sizes and list(self.spec.chain) == [VEM()]:
                solution = self.evenly(sizes) or solution
        else:
            if isinstance(init, str):
                numbers = range(self.spec.n_init or _PLAIN_STARTS)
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

    def polished(self, partition: Partition) -> Solution:
        explorer = self.explorer
        starts = explorer.lift([partition])
        runs = explorer.driver.fit(VEM(), starts, explorer.capacity(partition.sizes), SHORT, LOOSE)
        return self.from_optimum(
            explorer.refill(explorer.driver, VEM(), ranked(runs)[0], LONG, LOOSE)
        )

    def _sampled(self, search: Search, engine: CollapsedGibbs) -> Outcome:
        """Sample the sizes, then fit the most probable ones from the best partition met there.

        The search is given every best partition that improves on its own.
        """
        visits, explorer = sample_sizes(search, engine, self.spec.max_iter), self.explorer
        posterior, runs = visits.posterior, dict[Sizes, Run]()
        for sizes, (value, partition) in visits.best.items():
            (run,) = explorer.driver.start([partition], explorer.capacity(sizes))
            search.record(runs.setdefault(sizes, replace(run, history=(value,), converged=True)))
        solution = self.from_optimum(runs[max(posterior, key=posterior.__getitem__)])
        return Outcome(
            replace(solution, partitions=visits.kept.partitions),
            solution.sizes,
            criterion="posterior",
            size_posterior=posterior,
            sizes_agree=visits.agreed,
        )

    def _chosen(self, search: Search) -> Outcome:
        spec = self.spec
        if spec.grid:
            search.grid(spec.n_init)
        else:
            search.greedy()
        if search.solutions and spec.criterion == "auto" and not spec.grid:
            search.part_levels()
        if search.leader is None:  # the data cannot fill even the fewest clusters allowed
            return self.fixed(search.least)
        if isinstance(spec.chain[-1], CollapsedGibbs) and not self.explorer.tick():
            return self._sampled(search, spec.chain[-1])
        if list(spec.chain) == [VEM()] and spec.max_iter is None:
            solution = self.doubted(search.settle(_MAX_ITER, spec.tol), search.leader)
        else:
            solution = self.from_optimum(search.leader)
        return Outcome(solution, solution.sizes, criterion=search.criterion)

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
        own = {outcome.solution.sizes: outcome.solution}
        # A summary of draws does not compete with the best partitions that were met.
        visited = own | search.solutions if outcome.size_posterior else search.solutions | own
        return replace(outcome, visited=[visited[sizes] for sizes in sorted(visited)])

    def completed(self, outcome: Outcome, fine: Partition | None) -> Outcome:
        """Add what a fitted model needs beside its solution."""
        task, explorer, solution = self.task, self.explorer, outcome.solution
        late = bool(explorer.tick())
        outcome = replace(outcome, late=late, dispersion=dispersion(task, solution))
        if isinstance(self.spec.chain[-1], CollapsedGibbs) and self.spec.fixed:
            outcome = replace(outcome, size_posterior={outcome.asked: 1.0})
        # Without block sums each level is fitted on the data, which only a search can afford.
        cheap = task.summable or explorer.driver.on_host
        searched = outcome.visited and not (late or outcome.interrupted)
        if (cheap or searched) and not task.paired and max(solution.sizes) <= hierarchy.MOST:
            fine = fine if cheap and fine and max(fine.sizes) <= hierarchy.MOST else None
            levels = hierarchy.build(task, solution, fine)
            levels = hierarchy.valued(levels, explorer.driver, task, solution, explorer.pad)
            outcome = replace(outcome, hierarchy=levels)
        return outcome


def ensemble(task: Task, rng: np.random.Generator) -> list[Solution]:
    """Fits from embeddings of several ranks. Their errors differ, so their mean is better."""
    explorer = Explorer(task, rng, lambda: False)
    sizes = tuple(
        max(min(_ENSEMBLE_SIZE, length), 0 if known is None else int(known.max()) + 1)
        for length, known in zip(task.problem.lengths, task.problem.known, strict=True)
    )
    starts = [explorer.starts.make("spectral", i, sizes, 18 - 2 * i) for i in range(_ENSEMBLE)]
    return [
        conclude(task, run)
        for run in explorer.driver.fit(VEM(), starts, sizes, _ENSEMBLE_STEPS, LOOSE)
    ]


def refit(
    task: Task,
    spec: ModelSpec,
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
    spec = replace(spec, init=(start or found.solution.partition).labels)
    fitter = _Fit(task, spec, Explorer(task, rng, partial(report, "Fitting")))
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


@dataclass(frozen=True, kw_only=True)
class _Holding(Engine):
    """The parameters and the effects of memberships that stay as they are."""

    eager = True

    def step(self, problem: Problem, state: State, key: Array) -> State:
        return problem.maximise(problem.infer_effects(state))


def restated(task: Task, outcome: Outcome, rng: np.random.Generator, tol: float) -> Outcome:
    """The clusters that were found in a view, under a model of the cells themselves."""
    explorer, found = Explorer(task, rng, lambda: False, padded), outcome.solution
    run = explorer.driver.soft_start(found.memberships)
    solution = conclude(task, explorer.driver.run(_Holding(), [run], SHORT + SHORT, tol)[0])
    kept = "history", "converged", "origin", "temperatures", "partitions"
    solution = replace(solution, **{name: getattr(found, name) for name in kept})
    levels = outcome.hierarchy and hierarchy.valued(
        outcome.hierarchy, explorer.driver, task, solution, padded
    )
    visited = [solution] * bool(outcome.visited)
    return replace(
        outcome,
        solution=solution,
        visited=visited,
        hierarchy=levels,
        dispersion=dispersion(task, solution),
    )


def carry_out(verdict: Verdict, spec: ModelSpec) -> Outcome:
    """Fit the judge's winner as the spec says, from where its trial stands."""
    trial, level = verdict.winner, verdict.level
    task, search = trial.task, trial.search
    if isinstance(spec.chain[-1], CollapsedGibbs):
        level = None
        if not task.conjugate:
            raise NotConjugateError("effects or an offset on 0 and 1, or factors on counts")
    if spec.fixed:
        explorer = Explorer(task, trial.rng, partial(trial.tick, "Fitting"))
        sizes, seeds = search.least, [level or (trial.best and trial.best.partition)]
        fitter = _Fit(task, spec, explorer)
        # Where the neighbours chose the level, the likelihood is no judge between starts.
        kept = level and level.sizes == sizes and spec.init == "auto" and not spec.n_init
        if level and kept and (found := fitter.polished(level)).sizes == sizes:
            ended = found.criteria["elbo"], len(found.history), found.converged
            return fitter.completed(Outcome(found, sizes, [Start(found.partition, *ended)]), None)
        return fitter.completed(
            fitter.fixed(sizes, [x for x in seeds if x and x.sizes == sizes]), None
        )
    fitter = _Fit(task, spec, search.explorer)
    if level and verdict.neighbours and search.admits(level.sizes):
        solution = fitter.polished(level)
        outcome = Outcome(solution, solution.sizes, visited=[solution], criterion=verdict.rule)
        outcome = fitter.completed(outcome, trial.fine)
        own = outcome.hierarchy
        lines = (
            [(sizes[0], own.partition(sizes).labels[0]) for sizes, _ in own.levels] if own else []
        )
        return replace(outcome, scores={size: verdict.neighbours.score(z) for size, z in lines})
    if spec.criterion == "icl_exact" and not task.conjugate:
        raise ValueError("Exact ICL needs conjugate cells, and these are not: use criterion='icl'.")
    search.judge_by(spec.criterion if spec.criterion in NAMES else "icl", spec.grid)
    outcome = fitter.searched(search)
    try:
        return fitter.completed(outcome, search.finest)
    except KeyboardInterrupt:
        return replace(outcome, interrupted=True)


def interrupted(trial: Trial) -> Outcome:
    """The best that a trial had found when Ctrl-C came."""
    best, visited = trial.search.best, [x for _, x in sorted(trial.search.solutions.items())]
    return Outcome(best, best.sizes, visited=visited, interrupted=True, criterion="icl")


def fit(
    task: Task, spec: ModelSpec, rng: np.random.Generator, report: Callable[[str], object]
) -> Outcome:
    """Fit one model. `report` is told how the fit is going, and answers whether time is up."""
    trial = Trial(spec.cells, lambda: task, spec.allowed, rng, report, spec.init)
    if spec.fixed or spec.grid or spec.criterion != "auto":
        return carry_out(Verdict(trial, trial), spec)
    try:
        return carry_out(judge([[trial]], []), spec)
    except KeyboardInterrupt:
        if trial.best is None:
            raise
        return interrupted(trial)
