"""The choice of the level by how well it predicts cells that were hidden."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from lbmx.data.holdout import hide
from lbmx.results import prediction
from lbmx.results.levels import moved, solution_at, visited
from lbmx.results.result import FitResult
from lbmx.selection import fitting
from lbmx.selection.dataset import Dataset
from lbmx.selection.judging.choosing import Choice, Fit, choose, finished
from lbmx.selection.moves import Sizes
from lbmx.selection.solution import Solution
from lbmx.selection.spec import ModelSpec


def _scores(result: FitResult, data: Dataset, hidden: list[tuple]) -> Iterator[np.ndarray]:
    parts = [(view, i) for view in result.views for i in range(len(view.parts))]
    terms = [term for term in data.terms if not term.mask]
    for (view, i), term, (_, *cells, values) in zip(parts, terms, hidden, strict=True):
        at = [places[own] for places, own in zip(term.places(), cells, strict=True)]
        yield prediction.log_predictive(view, i, at, values, term.covariates)


def by_held_out(
    data: Dataset,
    spec: ModelSpec,
    rng: np.random.Generator,
    report: Callable[[str], object],
    result: Callable[[Fit], FitResult],
) -> Choice:
    """Search on nine tenths of the cells, choose by the rest, and fit that size to them all.

    The choice is the coarsest level within a standard error of the best: first the rows', then
    the columns'. Only a model of the cells as they are can predict them.
    """
    hidden = [hide(term.matrix, rng, term.symmetric) for term in data.terms if not term.mask]
    kept = (own[0] for own in hidden)
    terms = (
        replace(x, matrix=x.matrix if x.mask else next(kept), asked=replace(x.asked, raw=True))
        for x in data.terms
    )
    choice = choose(replace(data, terms=tuple(terms)), replace(spec, criterion="auto"), rng, report)
    outcome = replace(choice.fit.outcome, ensemble=[])
    trial = result(replace(choice.fit, outcome=outcome))
    solutions: dict[Sizes, Solution] = {}
    scores: dict[Sizes, np.ndarray] = {}

    def best(options: Iterable[Sizes]) -> Sizes:
        allowed = [
            s for s in options if all(k in own for k, own in zip(s, spec.allowed, strict=True))
        ]
        allowed = allowed or [outcome.solution.sizes]
        for sizes in set(allowed) - set(scores):
            solutions[sizes] = visited(trial)[sizes] if spec.grid else solution_at(trial, sizes)
            level = moved(trial, solutions[sizes])
            scores[sizes] = np.concatenate(list(_scores(level, data, hidden)))
        top = scores[max(allowed, key=lambda sizes: scores[sizes].mean())]
        gaps = {sizes: top - scores[sizes] for sizes in allowed}
        close = (s for s, gap in gaps.items() if gap.mean() <= gap.std() / np.sqrt(len(gap)))
        return min(close, key=np.prod, default=outcome.solution.sizes)

    hierarchy = None if spec.grid else outcome.hierarchy
    sizes = best([each for each, _ in hierarchy.levels] if hierarchy else visited(trial))
    for side, most in list(enumerate(hierarchy.finest))[1:] if hierarchy and hierarchy.sums else ():
        sizes = best((*sizes[:side], k, *sizes[side + 1 :]) for k in range(1, most + 1))
    means = dict(sorted((sizes[0], float(x.mean())) for sizes, x in scores.items()))
    found = replace(outcome, solution=solutions[sizes], criterion="held_out", scores=means)
    task = data.task(data.learn(choice.spec.cells, found.solution.memberships))
    found = fitting.refit(task, spec, found, rng, report)
    return replace(choice, fit=finished(data, choice.spec.cells, task, found, rng, spec.tol))
