"""From the data and a spec to a fit: the candidates, the judge, and the winner on all the data."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lbmx.engines import VEM
from lbmx.inference.partitions import Partition
from lbmx.model.effects.distributions import link
from lbmx.model.effects.values import BATCHES
from lbmx.model.encoding import Encoding
from lbmx.model.spec import CellSpec
from lbmx.selection.dataset import Dataset
from lbmx.selection.descent import extended
from lbmx.selection.fitting import Outcome, carry_out, ensemble, interrupted, restated
from lbmx.selection.judging import factors
from lbmx.selection.judging.candidates import Cells, candidates
from lbmx.selection.judging.judge import Verdict, by_neighbours, judge
from lbmx.selection.judging.trials import Trial
from lbmx.selection.spec import ModelSpec
from lbmx.selection.task import Task

_BATCH_ROUNDS = 2  # of estimating the batches' effects anew, and then choosing the level anew


@dataclass(frozen=True, eq=False)
class Fit:
    """An outcome, and the encodings with which it began. `seen` is the fit that found its clusters,
    if that was to a view of the cells.
    """

    encodings: Sequence[Encoding]
    outcome: Outcome
    seen: "Fit | None" = None


@dataclass(frozen=True, eq=False)
class Choice:
    """The fit, the spec that won, the judge's verdict, and every trial on the way to it."""

    fit: Fit
    spec: ModelSpec
    verdict: Verdict
    tried: list[Trial]


def _fit(task: Task, outcome: Outcome, seen: Fit | None = None) -> Fit:
    return Fit([each.encoding for each in task.encoded], outcome, seen)


@dataclass(eq=False)
class _Court:
    spec: ModelSpec
    rng: np.random.Generator
    report: Callable[[str], object]
    made: list[Trial]

    def trial(
        self, data: Dataset, cells: Cells, make: Any = None, memberships: Any = None
    ) -> Trial:
        def task() -> Task:
            return make() if make else data.task(data.learn(cells, memberships))

        lengths = {
            end: len(at)
            for x in data.terms
            for end, at in zip(x.ends, x.sources or x.places(), strict=True)
        }
        allowed = tuple(
            sizes[: bisect_right(sizes, lengths[i])] for i, sizes in enumerate(self.spec.allowed)
        )
        self.made.append(Trial(cells, task, allowed, self.rng, self.report, self.spec.init))
        return self.made[-1]

    def entered(self, data: Dataset, cells: Cells, memberships: Any = None) -> Trial:
        if len(cells) == 1 and cells[0].n_factors:
            return factors.with_factors(data, partial(self.trial, data), cells[0], False)
        return self.trial(data, cells, None, memberships)

    def again(self, data: Dataset, verdict: Verdict, rows: Any, memberships: Any = None) -> Verdict:
        """The same question on other data, among the winner and any model that may fit those."""
        spec, winner, leader = self.spec, verdict.winner, verdict.leader
        new = self.entered(data, winner.cells, memberships)
        if memberships:
            new.search.visit(
                [
                    Partition(
                        tuple(x.argmax(1) for x in memberships),
                        tuple(x.shape[1] for x in memberships),
                    )
                ]
            )
        if spec.fixed or spec.grid or spec.criterion != "auto":
            new.fits = winner.fits
            return replace(verdict, winner=new, level=None)
        best = winner.best if winner.fits and rows is not None else None
        # The test of fit reads a bounded sample in any case, so it would say the same.
        if best and new.explorer.driver.heavy(best.sizes):
            new.fits = new.search.resume(extended(new.task.proposal, best.partition, rows))
            if new.fits:
                return replace(verdict, winner=new, leader=new)
        near = verdict.neighbours
        near = replace(near, rows=rows[near.rows]) if near and rows is not None else near
        if verdict.rule == "neighbours" and (
            new.mixes_columns or (rows is not None and not (leader and leader.shaped))
        ):
            found = by_neighbours([new], near)  # more rows would hide no flaw
            return replace(found, leader=new if winner is leader else leader)
        if winner is leader or not verdict.tried:
            return judge([[new]], [], given=near)
        hopeful = (
            [[self.entered(data, leader.cells, memberships)]] if leader and leader.shaped else []
        )
        found = judge(hopeful, [new], given=near)
        return replace(found, leader=found.leader or leader)

    def choose(self, data: Dataset) -> Choice:
        spec, (rows, sample) = self.spec, data.sample(self.spec.allowed[0][0])
        table = candidates(sample.terms, [term.matrix for term in data.terms])
        if spec.criterion == "icl_exact":  # which effects on the log-odds do not have
            table = table._replace(
                groups=[
                    [x for x in group if all(map(_conjugate, x))] or group for group in table.groups
                ]
            )
        named = spec.grid or spec.criterion != "auto"
        alone = len(table.groups) == len(table.groups[0]) == 1 and not table.views
        if alone and not any(term.asked.n_factors is None for term in data.terms):
            only = self.entered(data, table.groups[0][0])
            verdict = Verdict(only, only) if spec.fixed or named else judge([[only]], [])
            tried = verdict.tried
        else:
            groups = [[self.entered(sample, cells) for cells in group] for group in table.groups]
            views = [self.trial(sample, cells) for cells in table.views]
            verdict = judge(
                groups, views, partial(factors.beside, sample, partial(self.trial, sample))
            )
            tried = verdict.tried
            if named and verdict.leader:
                verdict = Verdict(verdict.leader, verdict.leader, tried=tried)
            if sample is not data:
                verdict = self.again(data, verdict, rows)
        batches = any(BATCHES[0] in term.known.rows for term in data.terms)
        for _ in range(_BATCH_ROUNDS * batches):
            quick = replace(spec, chain=[VEM()], max_iter=None)
            verdict = self.again(
                data, verdict, None, carry_out(verdict, quick).solution.memberships
            )

        winner, best = verdict.winner, (verdict.leader or verdict.winner).cells
        shown = [wanted or other for wanted, other in zip(table.shown, best, strict=True)]
        fit = finished(
            data, winner.cells, winner.task, carry_out(verdict, spec), self.rng, spec.tol, shown
        )
        return Choice(fit, replace(spec, cells=winner.cells), verdict, tried)


def _conjugate(cells: CellSpec) -> bool:
    return not (link(cells.family) == "logit" and cells.effects)


def _rated(data: Dataset, task: Task) -> bool:
    """Whether the cells are ratings: mostly missing, so that predicting them is what matters."""
    matrix, encoding = data.terms[0].matrix, task.encoded[0].encoding
    alone = sum(not term.mask for term in data.terms) == 1
    return bool(
        matrix.mostly_missing and alone and task.conjugate and "row" in encoding.effects.rows
    )


def finished(
    data: Dataset,
    cells: Cells,
    task: Task,
    outcome: Outcome,
    rng: np.random.Generator,
    tol: float,
    shown: Any = None,
) -> Fit:
    """The fit in the data's units: where a term was seen through a view, as `shown` says."""
    fit = _fit(task, outcome)
    if any(own.transform for own in cells):
        shown = shown or candidates(data.terms, [term.matrix for term in data.terms]).shown
        shown = [
            replace(x, n_factors=0) if own.transform else own
            for own, x in zip(cells, shown, strict=True)
        ]
        task = data.task(data.learn(shown, outcome.solution.memberships))
        fit = _fit(task, restated(task, outcome, rng, tol), fit)
    if _rated(data, task) and outcome.visited and not (outcome.late or outcome.interrupted):
        return replace(fit, outcome=replace(fit.outcome, ensemble=ensemble(task, rng)))
    return fit


def choose(
    data: Dataset,
    spec: ModelSpec,
    rng: np.random.Generator,
    report: Callable[[str], object],
) -> Choice:
    """`report` is told how the fit is going, and answers whether time is up.

    After Ctrl-C, the choice is the best model of all the data so far.
    """
    court = _Court(spec, rng, report, [])
    try:
        return court.choose(data)
    except KeyboardInterrupt:
        n = len((data.terms[0].sources or data.terms[0].places())[0])
        whole = [
            x for x in court.made if x.best and len(x.best.memberships[data.terms[0].ends[0]]) == n
        ]
        whole = [x for x in whole if not any(cells.transform for cells in x.cells)]
        if not whole:
            raise
        best = max(whole, key=lambda trial: trial.icl)
        fit = _fit(best.task, interrupted(best))
        return Choice(fit, replace(spec, cells=best.cells), Verdict(best, best), [])
