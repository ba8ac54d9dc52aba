"""Where a fit's numbers cannot be trusted, or its arrays cannot be held."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lbmx.data import memory
from lbmx.data.intake import name_cell
from lbmx.engines import as_chain
from lbmx.estimators.fitted import Fitted
from lbmx.estimators.preparation import Prepared
from lbmx.families import cellwise
from lbmx.model.column_sets import levels_of

# Mean counts above which rounding begins to hide blocks that are three deviations apart.
_LARGE_COUNTS = {"float32": 1e6, "float64": 1e11}
_WITHOUT_PRIORS = "vem", "cem", "sem-gibbs", "sgd-gibbs"
# Copies that a fit holds at its peak, of an item's memberships and of a block's statistics.
_ITEM_COPIES, _BLOCK_COPIES = 12, 24


def check_memory(prepared: Prepared, sizes: Sequence[int], dtype: Any) -> None:
    """Refuse numbers of clusters, one for each side, whose arrays cannot fit in memory."""
    graph, rows = prepared.graph, sizes[prepared.ends[0][0]]
    n, numbers = prepared.shape[0], prepared.shape[0] * rows * _ITEM_COPIES
    for part, matrix, ends in zip(prepared.parts, prepared.matrices, prepared.ends, strict=True):
        size = sizes[ends[1]]
        depth = len(levels_of(part.family) or "01")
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


def doubts(model: Any, fitted: Fitted, prepared: Prepared) -> Iterator[str]:
    """The warnings that a fitted model owes about its numbers."""
    last = as_chain(model.engine)[-1]
    labels, dtype = fitted.solution.partition.labels, np.dtype(model.dtype).name
    for i, (part, matrix) in enumerate(zip(prepared.parts, prepared.matrices, strict=True)):
        family, profile = part.family, matrix.profile
        counts = family.name == "poisson" or (family.discrete and not levels_of(family))
        if counts and profile.mean > _LARGE_COUNTS[dtype]:
            kind, cure = "float32", "use dtype='float64'"
            if profile.mean > _LARGE_COUNTS["float64"]:
                kind, cure = "even float64", "fit their square roots with family='gaussian'"
            yield (
                f"The counts average {profile.mean:.2g}, and at that size {kind} rounds away small "
                f"differences between clusters: {cure}."
            )
        if last.name in _WITHOUT_PRIORS:
            for site in cellwise.sites_outside_the_cell(family):
                yield (
                    f"The site {site!r} shapes only the priors of other sites, and the engine "
                    f"{last.name!r} uses no prior, so {site!r} is not estimated: its value is "
                    "where the fit began. Use engine='v-bayes', 'mean-field' or 'gibbs'."
                )
        at = prepared.places(i)
        own = labels[0][at[0]], labels[fitted.sides[i]][at[1]]
        sizes = part.encoding.smoothed_sizes(matrix.shape)
        count, first = cellwise.outside_their_blocks(
            matrix, family, fitted.params[i], own, sizes, prepared.covariates[i]
        )
        if count:
            place = name_cell(prepared.named, first[0], prepared.columns(part)[first[1]])
            yield (
                f"{count:,} cell(s), the first at {place}, lie outside the support of their "
                f"block under the family {family.name!r}, so its parameters and the criteria are "
                "wrong. A bound of the support cannot be found by gradients: fix it in the "
                "declaration, or use a distribution with a tail there."
            )
