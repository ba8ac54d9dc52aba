"""How every program of lbmx is compiled: at full precision, with safe sums, and quickly."""

import inspect
from collections.abc import Callable, Iterable
from functools import lru_cache, wraps
from typing import Any

import jax

from lbmx import xla

# These halve the compilation of an engine's loop, and leave its speed as it is.
_QUICK: dict[str, Any] = {"xla_backend_optimization_level": 1}
if jax.__version_info__ < (0, 11):  # later compilers have no such choice
    _QUICK["xla_cpu_use_fusion_emitters"] = False
# A program holds a few megabytes and up to hundreds of memory maps, and Linux allows 65,530 maps.
KEPT_PROGRAMS = 128
_FEW_MAPS = {"xla_cpu_parallel_codegen_split_count": 4}


def on_cpu() -> bool:
    device = jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"


def _jit(function: Callable, numbers: tuple, names: tuple, options: dict | None = None) -> Any:
    @wraps(function)
    def traced(*arguments: Any, **named: Any) -> Any:
        with (
            jax.default_matmul_precision("highest"),
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
        ):
            return function(*arguments, **named)

    return jax.jit(
        traced,
        static_argnums=numbers or None,
        static_argnames=names or None,
        compiler_options=options,
    )


@lru_cache(KEPT_PROGRAMS)
def _program(function: Callable, numbers: tuple, names: tuple, quick: bool, kind: tuple) -> Any:
    """A `jax.jit` for one kind of call. JAX frees its code once this cache has dropped it."""
    options = xla.SAFE_SUMS | _FEW_MAPS | (_QUICK if quick else {})
    return _jit(function, numbers, names, options if kind[0] else None)


def jit(
    *static_argnums: int, static_argnames: Iterable[str] = (), quick: bool = True
) -> Callable[[Callable], Callable]:
    """Use this in place of `jax.jit`. With `quick=False` the compiler optimises fully.

    Of all the programs so compiled, only those that were used last are kept.
    """
    names = tuple(static_argnames)

    def decorate(function: Callable) -> Callable:
        inner = _jit(function, static_argnums, names)
        order = list(inspect.signature(function).parameters) if names else []
        static = {*static_argnums, *names, *(order.index(x) for x in names if x in order)}

        @wraps(function)
        def call(*arguments: Any, **named: Any) -> Any:
            xla.refuse_after_fork()
            given = dict(enumerate(arguments)) | named
            fixed = tuple(given.pop(place) for place in list(given) if place in static)
            leaves, structure = jax.tree.flatten(list(given.values()))
            if not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                shapes = tuple((getattr(x, "shape", ()), getattr(x, "dtype", 0)) for x in leaves)
                kind = on_cpu(), fixed, structure, shapes
                try:
                    return _program(function, static_argnums, names, quick, kind)(
                        *arguments, **named
                    )
                except ValueError as error:
                    # Only the outermost program may carry options, and JAX has no public way to
                    # ask whether this is it.
                    if "top-level `jax.jit`" not in str(error):
                        raise
            return inner(*arguments, **named)

        vars(call).update({name: getattr(inner, name) for name in ("lower", "trace", "eval_shape")})
        return call

    return decorate
