"""A table among larger label sets: the items that it lacks have no cells in it."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Int

from lbmx.data.arrays import libraries, pytree
from lbmx.data.operators import Layer, multiply
from lbmx.model.cells.chunks import Cells, ChunkedCells
from lbmx.model.effects.random import EffectCells
from lbmx.model.encoding import Encoding

# For the rows and for the columns, where each item of the set is in the table; -1 if it is not.
Sources = tuple[np.ndarray, np.ndarray]


def places(sources: np.ndarray) -> np.ndarray:
    """Where each of a table's items is in its set."""
    return np.argsort(sources)[np.count_nonzero(sources < 0) :]


def in_place(sources: Sources) -> bool:
    return all(np.array_equal(each, np.arange(len(each))) for each in sources)


@pytree
class Embedded(Layer):
    """An operator with its items moved, and zeros for the absent; in a window, NaN."""

    sources: tuple[Int[Array, " n"], Int[Array, " d"]]
    places: tuple[Array, ...]

    def product(self, axis: int, other: Any) -> Any:
        xp, _ = libraries(other)
        found = multiply(self.inner, axis, other[xp.asarray(self.places[1 - axis])])
        sources = xp.asarray(self.sources[axis])
        return xp.where(sources[:, None, None] < 0, 0, found[sources])

    def line(self, axis: int, index: Array, other: Array) -> Array:
        source = self.sources[axis][index]
        found = self.inner.line(axis, jnp.maximum(source, 0), other[self.places[1 - axis]])
        return jnp.where(source < 0, 0, found)

    def window(self, axis: int, start: Array, count: int, fill: float) -> Array:
        def item(source: Array) -> Array:
            own = self.inner.window(axis, jnp.maximum(source, 0), 1, fill)[0]
            return jnp.where((source < 0) | (across < 0), jnp.nan, own[:, across])

        across = self.sources[1 - axis]
        return lax.map(item, lax.dynamic_slice_in_dim(self.sources[axis], start, count))


def embed_cells(cells: Cells, sources: Sources) -> Cells:
    if isinstance(cells, EffectCells):
        rows, columns = (
            replace(
                side,
                **{
                    name: (getattr(side, name)[at].T * (at >= 0)).T
                    for name in ("anchors", "start", "totals")
                },
            )
            for side, at in zip(cells.sides, sources, strict=True)
        )
        return replace(cells, base=embed_cells(cells.base, sources), sides=(rows, columns))
    moved: Any = sources, tuple(map(places, sources))
    sizes: Any = tuple(np.asarray(x)[at] for x, at in zip(cells.sizes, sources, strict=True))
    cells = replace(cells, operator=Embedded(cells.operator, *moved), sizes=sizes)
    if isinstance(cells, ChunkedCells):
        inputs = {
            name: x[sources[0] if len(x) > 1 else slice(1)][
                :, sources[1] if x.shape[1] > 1 else slice(1)
            ]
            for name, x in cells.covariates.items()
        }
        return replace(cells, covariates=inputs)
    sizes = tuple(x * (at >= 0) for x, at in zip(sizes, sources, strict=True))
    return replace(cells, sizes=sizes)


def embed_encoding(encoding: Encoding, sources: Sources) -> Encoding:
    """For prediction: an absent item gets the mean of the others' sizes and effects."""

    def spread(values: np.ndarray, axis: int) -> np.ndarray:
        return np.concatenate([values, values.mean(0, keepdims=True)])[sources[axis]]

    effects, sizes = encoding.effects, encoding.sizes
    effects = replace(
        effects,
        rows={name: spread(x, 0) for name, x in effects.rows.items()},
        columns={name: spread(x, 1) for name, x in effects.columns.items()},
    )
    sizes = sizes and (spread(sizes[0], 0), spread(sizes[1], 1))
    bounds, transform = encoding.bounds, encoding.transform
    if transform and transform.heights is not None and transform.heights.shape[-1] > 1:
        knots, heights = (
            x if x is None else x[..., sources[1]] * (sources[1] >= 0)
            for x in (transform.knots, transform.heights)
        )
        transform = replace(transform, knots=knots, heights=heights)
    bounds = None if bounds is None else bounds[:, sources[1]]
    return replace(encoding, effects=effects, sizes=sizes, bounds=bounds, transform=transform)
