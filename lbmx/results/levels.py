"""A fitted model at other sizes."""

from dataclasses import replace

from lbmx.results.result import FitResult
from lbmx.selection.moves import Sizes
from lbmx.selection.solution import Solution


def visited(fitted: FitResult) -> dict[Sizes, Solution]:
    outcome = fitted.outcome
    return {each.sizes: each for each in (*outcome.visited, outcome.chosen or outcome.solution)}


def level_sizes(fitted: FitResult, rows: int) -> Sizes:
    """The sizes of the level with this many clusters of rows."""
    hierarchy = fitted.outcome.hierarchy
    options = [sizes for sizes, _ in hierarchy.levels] if hierarchy else list(visited(fitted))
    options = [sizes for sizes in options if sizes[0] == rows]
    if not hierarchy:
        options.sort(key=lambda sizes: -visited(fitted)[sizes].criteria["icl"])
    return options[0] if options else (rows, *fitted.solution.sizes[1:])


def solution_at(fitted: FitResult, sizes: Sizes) -> Solution:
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
    return replace(hierarchy.cut(sizes, *zip(*fitted.terms, strict=True)), effects=chosen.effects)


def moved(fitted: FitResult, solution: Solution) -> FitResult:
    """The same fit with another of its solutions, and the way back to the chosen one."""
    outcome = fitted.outcome
    chosen = outcome.chosen or outcome.solution
    away = None if solution.sizes == chosen.sizes else chosen
    seen = fitted.seen and moved(fitted.seen, solution_at(fitted.seen, solution.sizes))
    outcome = replace(outcome, solution=solution, asked=solution.sizes, chosen=away)
    return replace(fitted, outcome=outcome, seen=seen)
