"""Compiling quickly: on a CPU, that is most of a first fit's time."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax

from lbmx import xla

# These halve the compilation of an engine's loop, and leave its speed as it is.
_CPU_OPTIONS: dict[str, Any] = {"xla_backend_optimization_level": 1}
if jax.__version_info__ < (0, 11):  # later compilers have no such choice
    _CPU_OPTIONS["xla_cpu_use_fusion_emitters"] = False
if xla.FAULTY:  # holds even where JAX started before lbmx was imported
    _CPU_OPTIONS[xla.FUSIONS] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"


def jit(*static_argnums: int) -> Callable[[Callable], Callable]:
    """`jax.jit` with those options, which only the outermost compiled call may carry."""

    def decorate(function: Callable) -> Callable:
        plain = jax.jit(function, static_argnums=static_argnums)
        quick = jax.jit(function, static_argnums=static_argnums, compiler_options=_CPU_OPTIONS)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            nested = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(arguments))
            return (plain if nested or jax.default_backend() != "cpu" else quick)(*arguments)

        return call

    return decorate
