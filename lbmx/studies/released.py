"""The keys under which lbmx 0.1 wrote a study's rows.

They name each class by its module and list all its settings, so they are rebuilt here from what
those were then. Nothing in this file may follow a change elsewhere.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import partial
from typing import Any

import pandas as pd
import scipy.sparse as sp

from lbmx.studies.traits import array_digest, changed_settings, settings_of

_SEARCH = "n_clusters engine init n_init max_iter tol criterion search proportions concentration"
_BLOCKS = f"{_SEARCH} family degree_corrected unstored dtype mesh verbose random_state"
_OTHERS = "n_clusters engine concentration max_iter tol verbose random_state"
_SAMPLER = "max_iter burn_in n_draws n_chains keep_labels"
_MULTIWAY = "n_components groups scale dtype"

# Class -> its module and its settings; those of a dataclass in their order.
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


def _then(kind: type) -> tuple[str, str] | None:
    return _CLASSES.get(kind.__qualname__) if kind.__module__.startswith("lbmx.") else None


def _settings(value: Any) -> dict[str, Any]:
    """A later setting is left out while it has its default. The default criterion was "icl"."""
    settings = settings_of(value)
    # A user's subclass that adds no constructor has the settings of lbmx's class.
    maker = next(kind for kind in type(value).__mro__ if "__init__" in vars(kind))
    if not (then := _then(type(value)) or _then(maker)):
        return settings
    names = dict.fromkeys([*then[1].split(), *changed_settings(value)])
    settings = {name: settings[name] for name in names if name in settings}
    if str(settings.get("criterion")) == "auto":
        settings["criterion"] = "icl"
    return settings


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return [_plain(value.columns), _plain(pd.util.hash_pandas_object(value).to_numpy())]
    if sp.issparse(value):
        value = value.tocoo()
        return _plain([value.shape, value.row, value.col, value.data])
    if isinstance(value, type):
        then = _then(value)
        return f"{f'lbmx.{then[0]}' if then else value.__module__}.{value.__qualname__}"
    if hasattr(value, "__array__"):
        return array_digest(value)
    if hasattr(value, "get_params"):
        return _plain([type(value), _settings(value)])
    if is_dataclass(value):
        return _plain([type(value), list(_settings(value).values())])
    if isinstance(value, partial):
        return _plain([value.func, value.args, value.keywords])
    if isinstance(value, Mapping):
        return _plain(sorted(value.items(), key=lambda item: str(item[0])))
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def fingerprint(*values: Any) -> str:
    """A digest of data and settings, in which a function or a class counts by its name alone."""
    return hashlib.sha256(json.dumps(_plain(values)).encode()).hexdigest()[:32]
