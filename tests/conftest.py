import gc
import os
from importlib.metadata import version
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# Compiling is most of the tests' time. These settings halve it, and change no arithmetic.
_QUICK = "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1"
if version("jaxlib").startswith("0.10."):
    _QUICK += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _QUICK)
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
if not os.environ.get("CI"):  # tests keep nothing in the user's own cache
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
gc.set_threshold(50_000)  # tracing makes many objects, and little garbage


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party data, which is not part of the repository."""
    folder = Path(os.environ.get("LBMX_SHARED", ROOT.parent / "shared"))
    if not (folder / "data").is_dir():
        reason = f"no third-party data in {folder}; set LBMX_SHARED to its folder"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return folder
