"""Small conventions that every array computation shares."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from threadpoolctl import ThreadpoolController

from lbmx import xla

T = TypeVar("T")

# The default float32 product is TF32 on GPUs and bfloat16 on TPUs, which round large counts.
einsum = partial(jnp.einsum, precision="highest")


def static(**options: Any) -> Any:
    """Mark a field of a `pytree` as part of the compiled program."""
    return field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, field))
def pytree(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that passes through `jit` and `vmap`."""
    return jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(cls))


def libraries(array: Any) -> tuple[Any, Any]:
    """NumPy and SciPy's special functions, or JAX's: one formula serves host and device."""
    on_host = type(array) is np.ndarray or not isinstance(array, jax.Array)  # the quick test first
    return (np, scipy.special) if on_host else (jnp, jax.scipy.special)


def by_item(array: Any) -> Any:
    """The same array; on the host, with the items of its first axis side by side in memory.

    NumPy's inner loops run along the memory, and results keep their operands' order. Along a few
    clusters those loops would be too short for the vector units.
    """
    return np.asfortranarray(array) if type(array) is np.ndarray else array


def outer(items: Any, table: Any) -> Any:
    """Each item's number times a table, in the order of `by_item`."""
    return (table.T[..., None] * items).T


def float_type() -> Any:
    """The precision of the fit."""
    return np.dtype(np.float64 if jax.enable_x64.value else np.float32)


def repeat(xp: Any, going: Callable[[T], Any], step: Callable[[T], T], state: T) -> T:
    """Take steps while the state is `going`: in Python for NumPy, and in a traced loop for JAX."""
    if xp is not np:
        return jax.lax.while_loop(going, step, state)
    while going(state):
        state = step(state)
    return state


def signs(values: Any, small: bool) -> Any:
    """On the host, where that compiles nothing, if the array is small and on one device."""
    alone = not isinstance(values, jax.Array) or len(values.sharding.device_set) == 1
    return np.sign(values) if small and alone else jnp.sign(values)


def cast(arrays: Any) -> Any:
    """On the host, in the precision of the fit."""
    return jax.tree.map(
        lambda x: np.asarray(x, jax.dtypes.canonicalize_dtype(np.asarray(x).dtype)), arrays
    )


def one_hot(labels: Any, size: int) -> Any:
    if libraries(labels)[0] is not np:
        return jax.nn.one_hot(labels, size)
    marks = np.zeros((*np.shape(labels), size), np.float32)
    np.put_along_axis(marks, np.asarray(labels)[..., None], 1, -1)
    return marks


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros on a 64-byte boundary, which a CPU device adopts without a copy."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


@contextmanager
def own_settings(dtype: Any) -> Iterator[None]:
    """Work in `dtype`, whatever the host program has set in JAX and NumPy. It holds for one thread.

    An estimator's `mesh` argument says where its arrays go, so a mesh context is set aside too.
    """
    xla.refuse_after_fork()
    with (
        jax.enable_x64(np.dtype(dtype) == np.float64),
        nullcontext() if jax.sharding.get_abstract_mesh().empty else jax.set_mesh(None),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.transfer_guard("allow"),
        jax.debug_nans(False),  # NaN marks a missing cell
        jax.debug_infs(False),
        np.errstate(all="warn", under="ignore"),
    ):
        yield


@contextmanager
def host_precision() -> Iterator[None]:
    """Run JAX in float64 on the CPU, for work in the data's own units."""
    with own_settings(np.float64):
        try:
            device = jax.local_devices(backend="cpu")[0]
        except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
            device = jax.local_devices()[0]
        with jax.default_device(device):
            yield


_thread_pools = cache(ThreadpoolController)
_limits: list[Any] = []  # one for each running fit; the first holds the host program's setting
_limits_lock = threading.Lock()


@contextmanager
def one_host_thread() -> Iterator[None]:
    """A context for a fit: NumPy's products are thin, and idle BLAS threads spin against XLA's.

    The limit is the whole process's, so it is the last fit to end that lifts it.
    """
    with _limits_lock:
        _limits.append(_thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limits_lock:
            _limits.pop().restore_original_limits()
