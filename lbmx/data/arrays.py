"""Small conventions that every array computation shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from threadpoolctl import ThreadpoolController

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


def one_hot(labels: np.ndarray, size: int) -> np.ndarray:
    return np.eye(size, dtype=np.float32)[labels]


@contextmanager
def host_precision() -> Iterator[None]:
    """Run JAX in float64 on the CPU, for work in the data's own units."""
    with jax.enable_x64(True), jax.default_device(jax.local_devices(backend="cpu")[0]):
        yield


_thread_pools = cache(ThreadpoolController)


def one_host_thread() -> Any:
    """A context for a fit: NumPy's products are thin, and idle BLAS threads spin against XLA's."""
    return _thread_pools().limit(limits=1, user_api="blas")
