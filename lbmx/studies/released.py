"""The rows that lbmx 0.1 and 0.2 wrote in a journal, for methods that are a library's settings.

Their keys are rebuilt as they were made then. Nothing in this file may follow a change elsewhere.
"""

import hashlib
import inspect
import json
from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import partial
from pathlib import PurePath
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jax.sharding import Mesh

from lbmx.studies.designs import Sample
from lbmx.studies.fingerprints import is_users, name_of, settings_of, text

_LITERALS = str, bytes, int, float, range, slice, np.dtype, np.ufunc, PurePath, Mesh, type(None)
_SEARCH = "n_clusters engine init n_init max_iter tol criterion search proportions concentration"
_BLOCKS = f"{_SEARCH} family degree_corrected unstored dtype mesh verbose random_state"
_OTHERS = "n_clusters engine concentration max_iter tol verbose random_state"
_SAMPLER = "max_iter burn_in n_draws n_chains keep_labels"
_MULTIWAY = "n_components groups scale dtype"

# Class -> its module and its settings in 0.1; those of a dataclass in their order.
_CLASSES = {
    "LatentBlockModel": ("estimators.lbm", _BLOCKS),
    "StochasticBlockModel": ("estimators.sbm", f"{_BLOCKS} directed"),
    "FunctionalBlockModel": (
        "extensions.functional",
        f"{_SEARCH} basis n_basis covariance rank dtype verbose random_state",
    ),
    "DynamicBlockModel": ("extensions.dynamic", f"{_OTHERS} width"),
    "TopicBlockModel": (
        "extensions.topic",
        f"{_OTHERS} n_topics vectorizer topic_prior word_prior",
    ),
    "GaussianMixture": (
        "mixture.estimator",
        "n_components covariance_type n_init max_iter tol ridge scale dtype random_state",
    ),
    **dict.fromkeys(
        ("MFA", "UnfoldedPCA", "CPCA", "GCCA", "MCIA", "CCSWA"),
        ("multiway.transformers", _MULTIWAY),
    ),
    "STATIS": ("multiway.transformers", f"{_MULTIWAY} cosine"),
    "CP": ("multiway.transformers", f"{_MULTIWAY} center n_init max_iter tol random_state"),
    "Tucker": ("multiway.transformers", f"{_MULTIWAY} block_rank feature_rank center max_iter tol"),
    "Family": ("models.family", "declaration scope covariates"),
    "Gaussian": ("models.gaussian", "shared_variance mean scale variance_floor"),
    "Bernoulli": ("models.categorical", "concentration"),
    "Categorical": ("models.categorical", "levels concentration"),
    "Poisson": ("models.poisson", "shape mean"),
    "Ordinal": ("models.ordinal", "levels"),
    "FullGaussian": ("models.multivariate", "length variance_floor"),
    "DiagonalGaussian": ("models.multivariate", "length variance_floor"),
    "LowRankGaussian": ("models.multivariate", "length variance_floor rank"),
    "VEM": ("inference.engines.vem", "max_iter"),
    "CEM": ("inference.engines.cem", "max_iter"),
    "VBayes": ("inference.engines.v_bayes", "max_iter"),
    "MeanField": ("inference.engines.mean_field", "max_iter"),
    "Gibbs": ("inference.engines.gibbs", _SAMPLER),
    "SEMGibbs": ("inference.engines.sem_gibbs", _SAMPLER),
    "SGDGibbs": ("inference.engines.sgd_gibbs", f"{_SAMPLER} preheat optimizer"),
}


class UnverifiableError(Exception):
    """A value of which those releases kept too little to tell whether it has changed."""


def _hash(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:32]


def _array(value: Any) -> list:
    array = np.asarray(value)
    content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return [array.shape, array.dtype.str, hashlib.sha256(content).hexdigest()]


def _part(value: Any) -> tuple[Any, dict[str, Any]]:
    """In 0.2, what a value is in itself, and the values that it holds."""
    named = isinstance(value, type | FunctionType)
    thing = value if named else type(value)
    name = name_of(thing)
    if is_users(thing) or np.ma.isMaskedArray(value):
        raise UnverifiableError(f"`{thing.__qualname__}`")
    wrapped = {"wrapped": value.__wrapped__} if hasattr(value, "__wrapped__") else {}
    if isinstance(value, FunctionType) and "<locals>" in name:
        return name, {**inspect.getclosurevars(value).nonlocals, **wrapped}
    if named or wrapped:
        return name, wrapped
    if isinstance(value, _LITERALS):
        return value if isinstance(value, str | bytes | int | float | None) else text(value), {}
    if hasattr(value, "__array__"):
        return _array(value), {}
    if hasattr(value, "get_params") or is_dataclass(value):
        return "object", {"class": thing} | settings_of(value)
    if isinstance(value, partial):
        return "partial", {"function": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, Mapping):
        return sorted(map(text, value)), {text(key): x for key, x in value.items()}
    if isinstance(value, list | tuple):
        return len(value), {str(place): x for place, x in enumerate(value)}
    raise UnverifiableError(f"`{thing.__qualname__}`")


def _traits(path: str, value: Any, seen: dict[Any, str]) -> list[tuple[str, str]]:
    """In 0.2, the path and the digest of a value, and of all that it holds."""
    if isinstance(value, type | FunctionType) and seen.setdefault(value, path) != path:
        return [(path, _hash(repr(seen[value])))]
    own, held = _part(value)
    inner = [x for name in sorted(held) for x in _traits(f"{path}/{name}", held[name], seen)]
    if len(held) > 100:
        return [(path, _hash(repr([own, [digest for _, digest in inner]])))]
    return [*inner, (path, _hash(repr([own, None])))]


def _plain(value: Any) -> Any:
    """In 0.1, a value as JSON. A later setting is left out while it has its default."""
    if isinstance(value, pd.DataFrame):
        return _plain([value.columns, pd.util.hash_pandas_object(value).to_numpy()])
    if sp.issparse(value):
        value = value.tocoo()
        return _plain([value.shape, value.row, value.col, value.data])
    own, _ = _part(value)
    kind = value if isinstance(value, type) else type(value)
    then = _CLASSES.get(kind.__qualname__) if kind.__module__.startswith("lbmx.") else None
    if value is kind:
        return f"{f'lbmx.{then[0]}' if then else kind.__module__}.{kind.__qualname__}"
    if hasattr(value, "__array__"):
        return _array(value)
    if own == "object" and not isinstance(value, str):
        settings = settings_of(
            value, then[1].split() if then else inspect.signature(kind).parameters
        )
        if then and str(settings.get("criterion")) == "auto":
            settings["criterion"] = "icl"  # the default then
        return _plain([kind, settings if hasattr(value, "get_params") else [*settings.values()]])
    if isinstance(value, partial):
        return _plain([value.func, value.args, value.keywords])
    if isinstance(value, Mapping):
        return _plain(sorted(value.items(), key=lambda item: str(item[0])))
    return list(map(_plain, value)) if isinstance(value, list | tuple) else text(value)


def _key(*values: Any) -> str:
    return _hash(json.dumps(_plain(values)))


def find(entries: Mapping, name: str, method: Any, measure: Any, sample: Sample, seed: int) -> Any:
    """The row that either release wrote for this fit, or None."""
    traits = sorted(_traits("method", method, {}) + _traits("measure", measure, {}))
    mark = _key(sample[:3], seed)
    for entry in entries.get(_key(name, mark, None), ()):
        if entry.get("traits") == _hash(repr(traits)):
            return entry["row"]
    first = entries.get(_key(_key(name, method, measure), mark))
    if first and "<locals>" in repr(_plain(method)):  # 0.1 kept no closure, such as an optimiser's
        raise UnverifiableError("a closure")
    return first and first[0]["row"]
