"""The operator whose rows are spread over devices. Memberships stay whole on each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Int

from lbmx.data.arrays import float_type, pytree, static
from lbmx.data.matrix import Matrix
from lbmx.data.operators import Dense, Operator
from lbmx.data.operators.sparse import Sparse, interleave, padded_length, to_csr
from lbmx.data.operators.stacking import Placement

ROWS = "rows"
_ONE_BY_ONE = (
    "On a mesh a graph takes 'vem', 'v-bayes' or 'mean-field'. The other engines go node by node, "
    "which would need a message for each."
)


@pytree
class Sharded:
    """Each device has an operator on as many rows as any other, the last of them padding."""

    shards: Any  # an operator whose arrays are those of the devices, end to end
    sources: Int[Array, " slots"]  # the row in each slot; n in padding
    slots: Int[Array, " n"]
    mesh: Mesh = static()

    @property
    def depth(self) -> int:
        return self.shards.depth

    @property
    def entries(self) -> int:
        return self.shards.entries

    def each(self, function: Callable, by_row: bool, whole: Any, spread: Any = None) -> Any:
        """Run `function(operator, own, whole, spread)` on every device; `own(x)` takes its rows.

        The results are joined `by_row`, or else added up. Arrays go in `whole`, since JAX cannot
        index one that `function` closes over.
        """

        def local(operator: Operator, sources: Array, spread: Any, whole: Any) -> Any:
            def own(array: Array) -> Array:
                return jnp.concatenate([array, jnp.zeros((1, *array.shape[1:]))])[sources]

            found = function(operator, own, whole, spread)
            return lax.all_gather(found, ROWS, tiled=True) if by_row else lax.psum(found, ROWS)

        specs = P(ROWS), P(ROWS), P(ROWS), P()
        run = jax.shard_map(local, mesh=self.mesh, in_specs=specs, out_specs=P(), check_vma=False)
        result = run(self.shards, self.sources, spread, whole)
        return result[self.slots] if by_row else result

    def product(self, axis: int, other: Array) -> Array:
        return self.each(
            lambda operator, own, x, _: operator.product(axis, own(x) if axis else x),
            not axis,
            other,
        )

    def line(self, axis: int, index: Array, other: Array) -> Array:
        raise ValueError(_ONE_BY_ONE)

    def window(self, axis: int, start: Array, count: int, fill: float) -> Array:
        raise ValueError(_ONE_BY_ONE)

    def signs(self) -> "Sharded":
        return replace(self, shards=self.shards.signs())


@dataclass(frozen=True, kw_only=True)
class MeshPlacement(Placement):
    """A process's rows go in equal runs to its own devices, whatever the mesh's axes are."""

    devices: tuple[Any, ...]

    @property
    def mesh(self) -> Mesh:
        return Mesh(
            np.array(sorted(self.devices, key=lambda device: device.process_index)), (ROWS,)
        )

    def _runs(self, matrix: Matrix) -> tuple[list[slice], int]:
        """This process's rows for each of its devices, and the height of every shard."""
        ends = np.linspace(0, matrix.values.shape[0], len(self.mesh.local_devices) + 1).astype(int)
        return list(map(slice, ends[:-1], ends[1:])), int(matrix.gather(np.diff(ends)).max())

    def _join(self, shards: Any) -> Any:
        """From a tree for each local device to one tree of global arrays."""
        mesh = self.mesh
        placed = [jax.device_put(*pair) for pair in zip(shards, mesh.local_devices, strict=True)]

        def join(*parts: Array) -> Array:
            shape = (mesh.size * len(parts[0]), *parts[0].shape[1:])
            return jax.make_array_from_single_device_arrays(
                shape, NamedSharding(mesh, P(ROWS)), list(parts)
            )

        return jax.tree.map(join, *placed)

    def rows(self, matrix: Matrix, array: np.ndarray) -> Array:
        """Spread an array that has an entry for each of this process's rows."""
        runs, height = self._runs(matrix)

        def padded(part: np.ndarray) -> np.ndarray:
            extra = np.broadcast_to(array[:1], (height - len(part), *array.shape[1:]))
            return np.concatenate([part, extra]) if len(extra) else part

        return self._join(padded(array[run]) for run in runs)

    def _operator(self, matrix: Matrix, shards: Any) -> Sharded:
        runs, height = self._runs(matrix)
        counts = matrix.gather(np.array([run.stop - run.start for run in runs]))
        slots = np.flatnonzero(np.arange(height) < counts[:, None]).astype(np.int32)
        sources = np.full(len(counts) * height, len(slots), np.int32)
        sources[slots] = np.arange(len(slots))
        spread, whole = (
            jax.make_array_from_callback(x.shape, NamedSharding(self.mesh, spec), x.__getitem__)
            for x, spec in ((sources, P(ROWS)), (slots, P()))
        )
        return Sharded(shards, spread, whole, self.mesh)

    def dense(self, matrix: Matrix, stack: np.ndarray) -> Operator:
        return self._operator(matrix, Dense(self.rows(matrix, stack)))

    def sparse(self, matrix: Matrix, layers: list[Any], banded: bool = True) -> Operator:
        runs, height = self._runs(matrix)
        entries = [
            sum(int(x.indptr[run.stop] - x.indptr[run.start]) for x in layers) for run in runs
        ]
        length = padded_length(int(matrix.gather(np.array(entries)).max()))

        def shard(run: slice) -> Sparse:
            own = [layer[run] for layer in layers]
            for layer in own:
                layer.resize(height, layer.shape[1])
            sides = own, [layer.T.tocsr() for layer in own]
            rows, columns = (to_csr(interleave(x), float_type(), length) for x in sides)
            return Sparse((rows, columns), len(layers))

        return self._operator(matrix, self._join(map(shard, runs)))
