"""Cells in chunks, with each device working through its own rows."""

from collections.abc import Callable
from typing import Any

from jax import Array

from lbmx.data.arrays import pytree
from lbmx.data.sharded import Sharded
from lbmx.models.chunked import ChunkedCells, Law, Memberships


@pytree
class ShardedChunks(ChunkedCells):
    """`spread` are the covariates that vary by row. Padding has no membership, and so no weight."""

    operator: Sharded
    spread: dict[str, Array]

    def _each(self, function: Callable, by_row: bool = False) -> Any:
        def local(operator: Any, own: Callable, spread: dict[str, Array]) -> Any:
            sizes = own(self.sizes[0] - 1) + 1, self.sizes[1]
            cells = ChunkedCells(
                operator,
                sizes,
                self.covariates | spread,
                self.stand_in,
                self.family,
                self.unstored_missing,
            )
            return function(cells, own)

        return self.operator.each(local, by_row, self.spread)

    def scores(self, axis: int, view: Array, law: Law) -> Array:
        return self._each(
            lambda cells, own: cells.scores(axis, own(view) if axis else view, law), not axis
        )

    def log_likelihood(self, statistics: Memberships, law: Law) -> Array:
        rows, columns = statistics
        return self._each(lambda cells, own: cells.log_likelihood((own(rows), columns), law))

    def accumulate(self, statistics: Memberships, function: Callable) -> Any:
        rows, columns = statistics
        return self._each(lambda cells, own: cells.accumulate((own(rows), columns), function))
