"""A fault of XLA's CPU compiler, and the switch that avoids it. This does not import JAX.

From jaxlib 0.10.2, sums that XLA hands to YNNPACK can come out wrong, with no sign of it
(https://github.com/jax-ml/jax/issues/39103). A family that sums over a vector covariate meets this.
It is gone in 0.12.
"""

import os
from importlib.metadata import version

FUSIONS = "xla_cpu_experimental_ynn_fusion_type"
FAULTY = version("jaxlib").startswith(("0.10.", "0.11."))


def avoid_fused_sums() -> None:
    """For the whole process, unless JAX has already computed something or the user has chosen."""
    flags = os.environ.get("XLA_FLAGS", "")
    if FAULTY and FUSIONS not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} --{FUSIONS}=-reduce".strip()
