"""How every program of lbmx is compiled: at full precision, with safe sums, and quickly."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import jax

from lbmx import xla

# These halve the compilation of an engine's loop, and leave its speed as it is.
_QUICK: dict[str, Any] = {"xla_backend_optimization_level": 1}
if jax.__version_info__ < (0, 11):  # later compilers have no such choice
    _QUICK["xla_cpu_use_fusion_emitters"] = False


def _on_cpu() -> bool:
    device = jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"


def jit(
    *static_argnums: int, static_argnames: Iterable[str] = (), quick: bool = True
) -> Callable[[Callable], Callable]:
    """Use this in place of `jax.jit`. With `quick=False` the compiler optimises fully."""

    def decorate(function: Callable) -> Callable:
        @wraps(function)
        def traced(*arguments: Any, **named: Any) -> Any:
            with (
                jax.default_matmul_precision("highest"),
                jax.numpy_rank_promotion("allow"),
                jax.numpy_dtype_promotion("standard"),
            ):
                return function(*arguments, **named)

        static: dict[str, Any] = {
            "static_argnums": static_argnums or None,
            "static_argnames": tuple(static_argnames) or None,
        }
        plain = jax.jit(traced, **static)
        own = jax.jit(traced, **static, compiler_options=xla.SAFE_SUMS | (_QUICK if quick else {}))

        @wraps(function)
        def call(*arguments: Any, **named: Any) -> Any:
            xla.refuse_after_fork()
            if _on_cpu():
                try:
                    return own(*arguments, **named)
                except ValueError as error:
                    # Only the outermost program may carry options, and JAX has no public way to
                    # ask whether this is it.
                    if "top-level `jax.jit`" not in str(error):
                        raise
            return plain(*arguments, **named)

        vars(call).update({name: getattr(plain, name) for name in ("lower", "trace", "eval_shape")})
        return call

    return decorate
