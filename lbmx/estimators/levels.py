"""A fitted model at other sizes, and the choice among them by held-out cells."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lbmx.data.holdout import hide
from lbmx.estimators import prediction
from lbmx.estimators.fitted import Fitted, Learnt
from lbmx.estimators.label_sets import make_fit
from lbmx.estimators.preparation import Prepared
from lbmx.selection import fitting
from lbmx.selection.moves import Sizes
from lbmx.selection.solution import Solution
from lbmx.selection.task import Task


def visited(fitted: Learnt) -> dict[Sizes, Solution]:
    outcome = fitted.outcome
    return {each.sizes: each for each in (*outcome.visited, outcome.chosen or outcome.solution)}


def level_sizes(fitted: Learnt, rows: int) -> Sizes:
    """The sizes of the level with this many clusters of rows."""
    hierarchy = fitted.outcome.hierarchy
    options = [sizes for sizes, _ in hierarchy.levels] if hierarchy else list(visited(fitted))
    options = [sizes for sizes in options if sizes[0] == rows]
    if not hierarchy:
        options.sort(key=lambda sizes: -visited(fitted)[sizes].criteria["icl"])
    return options[0] if options else (rows, *fitted.solution.sizes[1:])


def solution_at(fitted: Learnt, sizes: Sizes) -> Solution:
    """The hierarchy's model at these sizes; with no hierarchy, the one that the search visited."""
    outcome = fitted.outcome
    hierarchy, chosen = outcome.hierarchy, outcome.chosen or outcome.solution
    if sizes == chosen.sizes or (hierarchy is None and sizes in visited(fitted)):
        return visited(fitted)[sizes]
    if hierarchy is None:
        raise ValueError(
            f"This model has no hierarchy, only the sizes {list(visited(fitted))}. Refit it: with "
            "n_clusters='auto' for a hierarchy, or at the size that you want."
        )
    if not all(1 <= size <= most for size, most in zip(sizes, hierarchy.finest, strict=True)):
        raise ValueError(
            f"The hierarchy goes from 1 to {' x '.join(map(str, hierarchy.finest))} clusters; got "
            f"{' x '.join(map(str, sizes))}. For more, refit with that `n_clusters`."
        )
    return hierarchy.cut(sizes, *zip(*fitted.terms, strict=True))


def moved(fitted: Learnt, solution: Solution) -> Learnt:
    """The same fit with another of its solutions, and the way back to the chosen one."""
    outcome = fitted.outcome
    chosen = outcome.chosen or outcome.solution
    away = None if solution.sizes == chosen.sizes else chosen
    return replace(
        fitted, outcome=replace(outcome, solution=solution, asked=solution.sizes, chosen=away)
    )


def _scores(view: Fitted, table: Prepared, hidden: list[tuple]) -> Iterator[np.ndarray]:
    for i, (_, *cells, values) in enumerate(hidden):
        at = [places[own] for places, own in zip(table.places(i), cells, strict=True)]
        yield prediction.log_predictive(view, i, at, values, table.covariates[i])


def by_held_out(
    model: Any,
    prepared: Any,
    task: Task,
    plan: fitting.Plan,
    rng: np.random.Generator,
    report: Callable[[str], object],
) -> fitting.Outcome:
    """Search on nine tenths of the cells, choose by the rest, and fit that size to them all.

    The choice is the coarsest level within a standard error of the best: first the rows', then
    the columns'.
    """
    hidden = [[hide(x, rng, table.symmetric) for x in table.matrices] for table in prepared.tables]
    kept = prepared.holding([each[0] for table in hidden for each in table])
    trial_task = make_fit(model, kept.terms(model.mesh), kept.sets)
    outcome = fitting.fit(trial_task, replace(plan, criterion="auto", averaged=False), rng, report)
    trial = kept.learnt(outcome)
    solutions: dict[Sizes, Solution] = {}
    scores: dict[Sizes, np.ndarray] = {}

    def best(options: Any) -> Sizes:
        allowed = [
            s for s in options if all(k in own for k, own in zip(s, plan.allowed, strict=True))
        ]
        allowed = allowed or [outcome.solution.sizes]
        for sizes in set(allowed) - set(scores):
            solutions[sizes] = visited(trial)[sizes] if plan.grid else solution_at(trial, sizes)
            each = zip(moved(trial, solutions[sizes]).views, kept.tables, hidden, strict=True)
            scores[sizes] = np.concatenate([x for own in each for x in _scores(*own)])
        top = scores[max(allowed, key=lambda sizes: scores[sizes].mean())]
        gaps = {sizes: top - scores[sizes] for sizes in allowed}
        close = (s for s, gap in gaps.items() if gap.mean() <= gap.std() / np.sqrt(len(gap)))
        return min(close, key=np.prod, default=outcome.solution.sizes)

    hierarchy = outcome.hierarchy
    if plan.grid or not (hierarchy and hierarchy.sums):
        sizes = best(
            [each for each, _ in hierarchy.levels]
            if hierarchy and not plan.grid
            else visited(trial)
        )
    else:
        sizes = best(each for each, _ in hierarchy.levels)
        for side, most in list(enumerate(hierarchy.finest))[1:]:
            sizes = best((*sizes[:side], k, *sizes[side + 1 :]) for k in range(1, most + 1))
    means = dict(sorted((sizes[0], float(x.mean())) for sizes, x in scores.items()))
    found = replace(outcome, solution=solutions[sizes], criterion="held_out", scores=means)
    return fitting.refit(task, plan, found, rng, report)
