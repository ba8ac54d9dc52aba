"""A matrix whose rows are spread over processes, each of which sees only its own."""

import json
from dataclasses import dataclass

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh

from lbmx.data.matrix import Matrix


def spans_processes(mesh: Mesh | None) -> bool:
    if mesh is None:
        return False
    if not isinstance(mesh, Mesh):
        raise TypeError(
            f"`mesh` must be a jax.sharding.Mesh, as jax.make_mesh gives; got {mesh!r}."
        )
    processes = len({device.process_index for device in mesh.devices.flat})
    if 1 < processes < jax.process_count():
        raise ValueError("`mesh` must hold devices of one process, or of every process.")
    return processes > 1


def exchange(part: np.ndarray) -> list[np.ndarray]:
    """Each process's array. They travel as bytes, which keeps float64, and lengths may differ."""
    raw = np.frombuffer(part.tobytes(), np.uint8)
    lengths = process_allgather(np.array(len(part), np.int32))
    unit = part.itemsize * int(np.prod(part.shape[1:]))
    padded = process_allgather(np.pad(raw, (0, max(int(lengths.max()) * unit, 1) - len(raw))))
    return [
        row[: int(length) * unit].copy().view(part.dtype).reshape(length, *part.shape[1:])
        for row, length in zip(padded, lengths, strict=True)
    ]


def all_names(names: np.ndarray | None) -> np.ndarray | None:
    text = json.dumps(None if names is None else names.tolist(), default=str)
    lists = [json.loads(x.tobytes()) for x in exchange(np.frombuffer(text.encode(), np.uint8))]
    return None if None in lists else np.fromiter((x for each in lists for x in each), object)


@dataclass(frozen=True, eq=False)
class SpreadMatrix(Matrix):
    """`values` are this process's rows, and `heights` counts each process's, in order."""

    heights: tuple[int, ...] = ()

    @classmethod
    def of(cls, local: Matrix) -> "SpreadMatrix":
        shapes = np.concatenate(exchange(np.array([[*local.shape, local.sparse]])))
        if (shapes[:, 1:] != shapes[0, 1:]).any():
            raise ValueError(
                "Every process must pass the same columns, all dense or all sparse; the shapes "
                f"are {shapes[:, :2].tolist()}."
            )
        return cls(local.values, local.fill, tuple(shapes[:, 0].tolist()))

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self.heights), self.values.shape[1]

    @property
    def first_row(self) -> int:
        return sum(self.heights[: jax.process_index()])

    def gather(self, part: np.ndarray) -> np.ndarray:
        return np.concatenate(exchange(part.astype(float)))
