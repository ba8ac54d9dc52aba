"""What a user should be told about a fit, and the fits that must be refused."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lbmx.constants import CONFOUNDED
from lbmx.data import memory
from lbmx.data.intake import name_cell
from lbmx.estimators.reading import Reading
from lbmx.families import cellwise
from lbmx.inference.engine import Engine
from lbmx.model.column_sets import levels_of
from lbmx.model.effects.values import BATCHES
from lbmx.model.gaps import has_slope
from lbmx.results.result import FitResult
from lbmx.selection.dataset import Observed

# Mean counts above which even float64 begins to hide blocks that are three deviations apart.
_LARGE_COUNTS = 1e11
# Copies that a fit holds at its peak, of an item's memberships and of a block's statistics.
_ITEM_COPIES, _BLOCK_COPIES = 12, 24


def check_memory(terms: Sequence[Observed], sizes: Sequence[int], dtype: Any) -> None:
    """Refuse numbers of clusters, one for each side, whose arrays cannot fit in memory."""
    graph, rows = terms[0].graph, sizes[terms[0].ends[0]]
    n = terms[0].matrix.shape[0]
    numbers = n * rows * _ITEM_COPIES
    for term in terms:
        matrix, size = term.matrix, sizes[term.ends[1]]
        depth = len(levels_of(term.asked.family) or "01")
        numbers += 0 if graph else matrix.shape[1] * size * _ITEM_COPIES
        numbers += (n * size + matrix.shape[1] * rows) * (depth - 1)
        numbers += 0 if matrix.sparse else matrix.size * (depth - 2)  # a layer a level
        numbers += rows * size * depth * _BLOCK_COPIES // 2
    memory.require(
        numbers * np.dtype(dtype).itemsize,
        f"A fit of {' x '.join(f'{size:,}' for size in sizes)} clusters to {n:,} "
        + ("nodes" if graph else "rows"),
        "Ask for fewer clusters.",
    )


def check_support(view: FitResult, reading: Reading) -> None:
    """Refuse a fit under which some cells could not have happened."""
    labels = view.solution.partition.labels
    for i, (part, term) in enumerate(zip(view.parts, reading.terms, strict=False)):
        rows, columns = term.places()
        own, effects = (labels[0][rows], labels[view.sides[i]][columns]), part.encoding.effects
        sizes = part.encoding.smoothed_sizes((len(labels[0]), len(labels[view.sides[i]])))
        count, first = cellwise.outside_their_blocks(
            term.matrix,
            part.family,
            view.params[i],
            own,
            (sizes[0][rows], sizes[1][columns]),
            term.covariates | effects.pick(rows, columns).inputs,
        )
        if count:
            place = name_cell(reading.named, first[0], view.columns(part)[first[1]])
            raise ValueError(
                f"{count:,} cell(s), the first at {place}, lie outside the support of their block "
                f"under the family {part.family.name!r}. A bound of the support cannot be found by "
                "gradients: fix it in the declaration, or use a distribution with a tail there."
            )


def with_unestimated(result: FitResult, last: Engine) -> FitResult:
    """With the sites that no cell reads among its extras, unless the engine reads their priors."""
    uses_priors = getattr(last, "bayesian", False) or type(last).posterior is not Engine.posterior
    families = (part.family for table in result.tables for part in table.parts)
    unread = tuple(x for family in families for x in cellwise.unread_sites(family, uses_priors))
    return replace(result, extras=result.extras | {"unestimated": unread}) if unread else result


def about_search(result: FitResult) -> Iterator[Warning]:
    solution, outcome = result.solution, result.outcome
    if unread := result.extras.get("unestimated"):
        yield UserWarning(
            f"No cell reads {', '.join(map(repr, unread))}, so `params_` has NaN there. A site "
            "that shapes other sites' priors is estimated by engine='gibbs'."
        )
    for name, asked, size in zip(result.side_names, outcome.asked, solution.sizes, strict=True):
        if size < asked:
            yield UserWarning(
                f"Only {size} of the {asked} {name.replace('_', ' ')}clusters have members: "
                f"clusters {list(range(size, asked))} were left empty, and are dropped."
            )
    if outcome.interrupted or outcome.late:
        cause = "was interrupted" if outcome.interrupted else "reached `max_time`"
        yield ConvergenceWarning(f"The fit {cause}: this is the best model that it had found.")
    elif not outcome.sizes_agree:
        yield ConvergenceWarning(
            "The chains differ by over 0.1 on the probability of some numbers of clusters: give "
            "the engine more `n_sweeps`."
        )
    elif not solution.converged:
        yield ConvergenceWarning(
            "The chains do not agree yet (R-hat above 1.1): give the engine a longer `burn_in` "
            "and more `n_draws`."
            if solution.draws
            else f"The fit was still improving after {len(solution.history)} iterations: raise "
            "`max_iter` or `tol`."
        )


def about_batches(view: FitResult) -> str:
    """The effects of a batch that lies in one cluster cannot be told from that cluster's own."""
    for effects in (part.encoding.effects for part in view.parts):
        if BATCHES[0] in effects.rows and len(effects.pooled["batches"]) > 1:
            marks, solution = effects.rows[BATCHES[0]], view.solution
            shares = marks.T @ solution.memberships[0] / marks.sum(0)[:, None]
            alone = shares.max(1) >= CONFOUNDED
            if alone.any() and (solution.sizes[0] > 1 or effects.columns[BATCHES[1]].any()):
                pairs = zip(effects.pooled["batches"][alone], shares.argmax(1)[alone], strict=True)
                return (
                    "Some batches are confounded with a cluster: "
                    + ", ".join(f"{name!r} with {cluster}" for name, cluster in pairs)
                    + ". Whatever sets such a batch apart is taken for its effect, and may belong "
                    "to its cluster instead."
                )
    return ""


def about_cells(view: FitResult, reading: Reading) -> Iterator[str]:
    for part, term, params in zip(view.parts, reading.terms, view.solution.params, strict=False):
        family = part.family
        if term.asked.family and (text := cellwise.warning(family, term.matrix, params)):
            yield text
        if family.discrete and not levels_of(family) and term.matrix.profile.mean > _LARGE_COUNTS:
            yield (
                f"The counts average {term.matrix.profile.mean:.2g}, and at that size even float64 "
                "rounds away small differences between clusters: fit their square roots with "
                "family='gaussian'."
            )
        if view.mask and not has_slope(family):
            yield (
                f"Under the family {family.name!r}, the chance of a gap depends on the block "
                "alone: its slope in the value needs 'gaussian', 'bernoulli' or 'poisson'."
            )
    if text := about_batches(view):
        yield text
