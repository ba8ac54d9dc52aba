"""Latent block models in JAX: declare a block model once, and fit it with any engine."""

import gc
import sys
from importlib import import_module
from typing import Any

from lbmx import xla as _xla

__version__ = "0.2.0"

_xla.watch_forks()

# Names load on first use, so that `lbmx --help` does not wait for JAX.
_SUBMODULES = (
    "diagnostics",
    "engines",
    "extensions",
    "families",
    "metrics",
    "mixture",
    "multiway",
    "plot",
    "programs",
    "studies",
    "text",
)
_HOMES = {
    "LatentBlockModel": "lbmx.estimators.lbm",
    "StochasticBlockModel": "lbmx.estimators.sbm",
    "MultipartiteBlockModel": "lbmx.estimators.multipartite",
    "LabelPrior": "lbmx.model.label_priors",
    "DynamicBlockModel": "lbmx.estimators.dynamic",
    "FunctionalBlockModel": "lbmx.estimators.functional",
    "TopicBlockModel": "lbmx.estimators.topic",
    "NamedMatrix": "lbmx.data.named",
    "annotate": "lbmx.io.annotations",
    "compare": "lbmx.comparison",
    "compare_models": "lbmx.comparison",
    "family": "lbmx.families.family",
    "load": "lbmx.results.saving",
    "read": "lbmx.io.reading",
    "report": "lbmx.reporting",
    "simulate": "lbmx.results.simulation",
}

__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'lbmx' has no attribute {name!r}")
    home = _HOMES.get(name, f"lbmx.{name}")
    # An import makes many objects and no garbage, and collections would take a fifth of its time.
    paused = gc.isenabled() and home not in sys.modules
    try:
        if paused:
            gc.disable()
        module = import_module(home)
    finally:
        if paused:
            gc.enable()
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return sorted(__all__)
