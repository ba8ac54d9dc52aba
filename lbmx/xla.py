"""Two faults of XLA, and what lbmx does about them. This does not import JAX.

From jaxlib 0.10.2, sums that XLA's CPU compiler hands to YNNPACK can come out wrong, with no sign
of it (https://github.com/jax-ml/jax/issues/39103). A family that sums over a vector covariate meets
this. It is gone in 0.12. `lbmx.data.compiling.jit` gives every program the option that avoids it.

XLA's threads do not survive a fork, so a child that computes would wait for them for ever.
"""

import os
import sys
from importlib.metadata import version

FAULTY = version("jaxlib").startswith(("0.10.", "0.11."))
SAFE_SUMS = (
    {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"} if FAULTY else {}
)

_forked = False


def _note_fork() -> None:
    global _forked
    _forked = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)


def refuse_after_fork() -> None:
    if _forked:
        raise RuntimeError(
            "This process was forked after JAX had started, and JAX would hang in it. Start "
            "workers with multiprocessing.get_context('spawn'), or with joblib's default backend."
        )
