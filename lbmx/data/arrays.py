"""Small conventions that every array computation shares."""

import threading
from collections.abc import Iterator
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
    return (jnp, jax.scipy.special) if isinstance(array, jax.Array) else (np, scipy.special)


def signs(values: Any, small: bool) -> Any:
    """On the host, where that compiles nothing, if the array is small and on one device."""
    alone = not isinstance(values, jax.Array) or len(values.sharding.device_set) == 1
    return np.sign(values) if small and alone else jnp.sign(values)


def cast(arrays: Any) -> Any:
    """On the host, in the precision of the fit."""
    return jax.tree.map(
        lambda x: np.asarray(x, jax.dtypes.canonicalize_dtype(np.asarray(x).dtype)), arrays
    )


def one_hot(labels: np.ndarray, size: int) -> np.ndarray:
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
