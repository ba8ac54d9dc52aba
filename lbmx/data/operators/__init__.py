"""A stack of M matrices of one shape, seen only through its products."""

from dataclasses import replace
from typing import Any, Protocol, Self
from weakref import WeakKeyDictionary

import numpy as np
from jax import Array, lax
from jaxtyping import Float

from lbmx.data.arrays import aligned, einsum, float_type, libraries, pytree, signs
from lbmx.data.compiling import jit, remote
from lbmx.data.operators.sparse import Sparse

SMALL = 2**23  # numbers


class Operator(Protocol):
    """`axis` is 0 to get a result for each row, and 1 for each column."""

    @property
    def depth(self) -> int:
        """The number M of matrices."""

    @property
    def entries(self) -> int:
        """The cost of a product, in sparse entries."""

    def product(self, axis: int, other: Float[Array, "d L"]) -> Float[Array, "n M L"]: ...

    def line(self, axis: int, index: Array, other: Float[Array, "d L"]) -> Float[Array, "M L"]:
        """One item of `product`, in time that follows that item's entries."""

    def window(self, axis: int, start: Array, count: int, fill: float) -> Float[Array, "count M d"]:
        """Consecutive rows or columns as a dense array."""

    def signs(self) -> "Operator":
        """The same stack with each entry replaced by its sign."""


@pytree
class Dense:
    values: Float[Array, "n M d"]

    @property
    def depth(self) -> int:
        return self.values.shape[1]

    @property
    def entries(self) -> int:
        return self.values.size // 8

    def product(self, axis: int, other: Array) -> Array:
        n, depth, d = self.values.shape
        if axis == 0:
            return einsum("id,dl->il", self.values.reshape(-1, d), other).reshape(n, depth, -1)
        # With the large operand on the right, the kernel reads it in storage order.
        flat = einsum("nk,nj->kj", other, self.values.reshape(n, -1))
        return flat.reshape(other.shape[1], depth, d).T

    def line(self, axis: int, index: Array, other: Array) -> Array:
        return einsum("md,dl->ml", self.window(axis, index, 1, 0.0)[0], other)

    def window(self, axis: int, start: Array, count: int, fill: float) -> Array:
        part = lax.dynamic_slice_in_dim(self.values, start, count, 2 * axis)
        return part.T if axis else part

    def signs(self) -> "Dense":
        return Dense(signs(self.values, small(self)))

    def host_product(self, axis: int, other: np.ndarray) -> np.ndarray:
        values = np.asarray(self.values)
        n, depth, d = values.shape
        if axis == 0:
            return (values.reshape(-1, d) @ other).reshape(n, depth, -1)
        return (other.T @ values.reshape(n, -1)).reshape(-1, depth, d).T


@pytree
class Layer:
    """An operator made from another. Its `product` serves the host and the device."""

    inner: Operator

    @property
    def depth(self) -> int:
        return self.inner.depth

    @property
    def entries(self) -> int:
        return self.inner.entries

    def signs(self) -> Self:
        return replace(self, inner=self.inner.signs())


@pytree
class PlusLowRank(Layer):
    """Matrix m is `inner[m] + left @ right[m]`, so that a sparse one can be shifted everywhere."""

    left: Float[Array, "n R"]
    right: Float[Array, "M R d"]

    def _items(self, axis: int, left: Any, right: Any, other: Any) -> Any:
        found = right.swapaxes(1, 2) @ (left.T @ other) if axis else left @ (right @ other)
        return found.swapaxes(0, 1)

    def product(self, axis: int, other: Any) -> Any:
        left, right = map(libraries(other)[0].asarray, (self.left, self.right))
        return multiply(self.inner, axis, other) + self._items(axis, left, right, other)

    def line(self, axis: int, index: Array, other: Array) -> Array:
        left = self.left if axis else self.left[index][None]
        right = self.right[:, :, index][..., None] if axis else self.right
        return self.inner.line(axis, index, other) + self._items(axis, left, right, other)[0]


def _stored(operator: Any) -> Any:
    return _stored(operator.inner) if isinstance(operator, Layer) else operator


def small(operator: Any) -> bool:
    """Whether a whole fit's products cost less on the host than compiling them would."""
    if type(stored := _stored(operator)) is Sparse:
        return stored.small
    return type(stored) is Dense and stored.values.size <= SMALL


def in_host_memory(operator: Any) -> bool:
    """Whether the cells lie whole in the host's memory, so that fetching a product is free."""
    return not remote() and type(_stored(operator)) in (Dense, Sparse)


_LAST_PRODUCTS = WeakKeyDictionary[Any, tuple]()


@jit(1)
def _product(operator: Operator, axis: int, other: Array) -> Array:
    return operator.product(axis, other)


def multiply(operator: Operator, axis: int, other: Any) -> Any:
    """`operator.product`, on the device or on the host, as `other` is.

    For the host, widths are rounded up, so that few are compiled.
    """
    if isinstance(operator, Layer) or not isinstance(other, np.ndarray):
        return operator.product(axis, other)
    width, dtype = other.shape[1], float_type()
    if small(operator):
        return operator.host_product(axis, other.astype(dtype, copy=False))  # type: ignore[attr-defined]
    padded = aligned((len(other), width + -width % 8), dtype)
    padded[:, :width] = other
    # A table of block sums and its splits begin with the same product.
    last = _LAST_PRODUCTS.get(operator)
    if not (last and last[0] == axis and np.array_equal(last[1], padded)):
        _LAST_PRODUCTS.pop(operator, None)
        last = _LAST_PRODUCTS[operator] = axis, padded, _product(operator, axis, padded)
    return np.asarray(last[2])[..., :width]
