"""A stack of M matrices of one shape, seen only through its products."""

from typing import Any, Protocol
from weakref import WeakKeyDictionary

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from lbmx.data.arrays import aligned, einsum, pytree, signs
from lbmx.data.compiling import jit
from lbmx.data.sparse import Sparse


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

    def padded(self, n: int, d: int) -> "Dense":
        values = np.zeros((n, self.depth, d), self.values.dtype)
        values[: len(self.values), :, : self.values.shape[2]] = self.values
        return Dense(values)  # type: ignore[arg-type]

    def host_product(self, axis: int, other: np.ndarray) -> np.ndarray:
        return (np.asarray(self.values).transpose(1, 2 * axis, 2 - 2 * axis) @ other).swapaxes(0, 1)


@pytree
class PlusLowRank:
    """Matrix m is `inner[m] + left @ right[m]`, so that a sparse one can be shifted everywhere."""

    inner: Operator
    left: Float[Array, "n R"]
    right: Float[Array, "M R d"]

    @property
    def depth(self) -> int:
        return self.inner.depth

    @property
    def entries(self) -> int:
        return self.inner.entries

    def _items(self, axis: int, start: Any, count: int, other: Array) -> Array:
        if axis == 0:
            left = lax.dynamic_slice_in_dim(self.left, start, count)
            return einsum("nr,mrl->nml", left, einsum("mrd,dl->mrl", self.right, other))
        right = lax.dynamic_slice_in_dim(self.right, start, count, 2)
        return einsum("mrd,rk->dmk", right, einsum("nr,nk->rk", self.left, other))

    def product(self, axis: int, other: Array) -> Array:
        stored = self.inner.product(axis, other)
        return stored + self._items(axis, 0, len(stored), other)

    def line(self, axis: int, index: Array, other: Array) -> Array:
        return self.inner.line(axis, index, other) + self._items(axis, index, 1, other)[0]


def small(operator: Any) -> bool:
    """Whether products cost less than compiling them would. Such an operator can be `padded`."""
    if type(operator) is Sparse:
        return operator.small
    return type(operator) is Dense and operator.values.size <= 2**19


_LAST_PRODUCTS = WeakKeyDictionary[Any, tuple]()


@jit(1)
def _product(operator: Operator, axis: int, other: Array) -> Array:
    return operator.product(axis, other)


def multiply(operator: Operator, axis: int, other: np.ndarray) -> np.ndarray:
    """`operator.product` for host code. Widths are rounded up, so that few are compiled."""
    width, dtype = other.shape[1], jnp.result_type(float)
    if small(operator):
        return operator.host_product(axis, other.astype(dtype, copy=False))  # type: ignore[attr-defined]
    padded = aligned((len(other), width + -width % 8), dtype)
    padded[:, :width] = other
    # A table of block sums, its splits and its misfit all begin with the same product.
    last = _LAST_PRODUCTS.get(operator)
    if not (last and last[0] == axis and np.array_equal(last[1], padded)):
        _LAST_PRODUCTS.pop(operator, None)
        last = _LAST_PRODUCTS[operator] = axis, padded, _product(operator, axis, padded)
    return np.asarray(last[2])[..., :width]
