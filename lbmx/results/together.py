"""The chance that two rows share a cluster, from a sampler's partitions."""

from typing import Any

import numpy as np

from lbmx.data import memory
from lbmx.data.alignment import positions
from lbmx.data.timed import Grid
from lbmx.results.result import FitResult


def co_assignment(fitted: FitResult, rows: Any) -> np.ndarray:
    """(m, m), or over time (m, m, T). It needs little memory beside its result."""
    if not (partitions := fitted.solution.partitions):
        raise ValueError(
            "`co_assignment` reads a sampler's draws, and this model has none. Fit it with "
            "engine='gibbs', and take it at its own size."
        )
    items = positions(fitted.names(0), slice(None) if rows is None else rows, "`rows`").ravel()
    if fitted.table.kind == "periods":
        items = Grid.of(fitted.masks[0]).numbers.T[items]
    what = f"A table of {len(items):,} by {len(items):,} rows"
    memory.require(10.0 * len(items) * items.size, what, "Ask for fewer `rows`.")
    total = np.zeros((len(items), *items.shape))
    for labels in partitions[0]:
        total += labels[items][:, None] == labels[items]
    total /= len(partitions[0])
    total[(items < 0)[:, None] | (items < 0)] = np.nan
    return total
