"""How every program of lbmx is compiled: at full precision, with safe sums, and quickly."""

import inspect
from collections.abc import Callable, Iterable
from functools import lru_cache, wraps
from typing import Any

import jax
import numpy as np

from lbmx import xla
from lbmx.data import disk_cache

# These halve the compilation of an engine's loop, and leave its speed as it is.
_QUICK: dict[str, Any] = {"xla_backend_optimization_level": 1}
if jax.__version_info__ < (0, 11):  # later compilers have no such choice
    _QUICK["xla_cpu_use_fusion_emitters"] = False
# A program holds a few megabytes and up to hundreds of memory maps, and Linux allows 65,530 maps.
KEPT_PROGRAMS = 128
_FEW_MAPS = {"xla_cpu_parallel_codegen_split_count": 4}


IN_THE_HOST = ("cpu",)  # the platforms whose memory is the host's


def platform() -> str:
    device = jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device)


def remote() -> bool:
    """Whether the device has a memory of its own, so that work on large arrays should stay there.

    A CPU would compile that work for longer than NumPy takes to do it.
    """
    return platform() not in IN_THE_HOST


def _jit(function: Callable, numbers: tuple, names: tuple, **settings: Any) -> Any:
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
        keep_unused=True,  # or else a program's text would not say which arguments it reads
        **settings,
    )


@lru_cache(KEPT_PROGRAMS)
def _program(
    function: Callable, numbers: tuple, names: tuple, quick: bool, donated: tuple, kind: tuple
) -> Any:
    """What runs one kind of call. JAX frees its code once this cache has dropped it."""
    options = xla.SAFE_SUMS | _FEW_MAPS | (_QUICK if quick else {})
    settings = {"compiler_options": options if kind[0] else None, "donate_argnums": donated}
    jitted, kept = _jit(function, numbers, names, **settings), list[Callable]()
    if (home := disk_cache.folder()) is None or kind[0] != (jax.default_backend() == "cpu"):
        return jitted

    def run(*arguments: Any, **named: Any) -> Any:
        static = kind[1]
        moving = tuple(x for place, x in enumerate(arguments) if place not in static)
        others = {name: x for name, x in named.items() if name not in static}
        if not kept:
            inputs, lower = jax.tree.structure((moving, others)), jitted.lower
            call = function, options, kind
            kept.append(disk_cache.program(home, call, inputs, lambda: lower(*arguments, **named)))
        return kept[0](*moving, **others)

    return run


def _form(leaf: Any) -> tuple:
    dtype = getattr(leaf, "dtype", None)
    kind = dtype if isinstance(dtype, np.dtype) else f"{dtype} {type(leaf).__name__}"
    return getattr(leaf, "shape", ()), kind, getattr(leaf, "weak_type", False)


def jit(
    *static_argnums: int,
    static_argnames: Iterable[str] = (),
    quick: bool = True,
    donated: tuple = (),
) -> Callable[[Callable], Callable]:
    """Use this in place of `jax.jit`. With `quick=False` the compiler optimises fully.

    The result may take the memory of the `donated` arguments. Of all the programs so compiled,
    only those that were used last are kept.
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
            places = tuple(place for place in given if place in static)
            fixed = tuple(map(given.pop, places))
            leaves, structure = jax.tree.flatten(list(given.values()))
            if not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                forms = tuple(given), structure, tuple(map(_form, leaves))
                kind = platform() == "cpu", places, fixed, forms, jax.enable_x64.value
                try:
                    return _program(function, static_argnums, names, quick, donated, kind)(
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
