"""Cells in chunks, with each device working through its own rows."""

from collections.abc import Callable
from typing import Any

from jax import Array

from lbmx.data.arrays import pytree
from lbmx.data.operators.sharded import Sharded
from lbmx.model.cells.chunks import ChunkedCells, Law, Memberships


@pytree
class ShardedChunks(ChunkedCells):
    """`spread` are the covariates that vary by row. Padding has no membership, and so no weight."""

    operator: Sharded
    spread: dict[str, Array]

    def _each(self, function: Callable, *arrays: Any, by_row: bool = False) -> Any:
        """`function(cells, own, *arrays)` on each device's cells."""

        def local(operator: Any, own: Callable, whole: tuple, spread: dict[str, Array]) -> Any:
            (rows, columns), covariates, stand_in, arrays = whole
            # The rows' effects come whole, since they change.
            covariates = {k: own(x) if len(x) > 1 else x for k, x in covariates.items()}
            cells = ChunkedCells(
                operator,
                (own(rows - 1) + 1, columns),
                covariates | spread,
                stand_in,
                self.family,
                self.unstored_missing,
            )
            return function(cells, own, *arrays)

        whole = self.sizes, self.covariates, self.stand_in, arrays
        return self.operator.each(local, by_row, whole, self.spread)

    def scores(self, axis: int, projection: Array, distribution: Law, forward: bool = False) -> Any:
        def local(
            cells: ChunkedCells, own: Callable, projection: Array, distribution: Law
        ) -> Array:
            return cells.scores(
                axis, own(projection) if axis else projection, distribution, forward
            )

        return self._each(local, projection, distribution, by_row=not axis)

    def log_likelihood(self, statistics: Memberships, distribution: Law) -> Array:
        return self._each(
            lambda cells, own, z, w, distribution: cells.log_likelihood((own(z), w), distribution),
            *statistics,
            distribution,
        )

    def accumulate(self, statistics: Memberships, function: Callable) -> Any:
        return self._each(
            lambda cells, own, z, w: cells.accumulate((own(z), w), function), *statistics
        )
