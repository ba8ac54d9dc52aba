"""Engines side by side."""

import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lbmx import metrics
from lbmx.data.intake import as_named
from lbmx.engines import BY_NAME, as_chain
from lbmx.estimators.lbm import LatentBlockModel
from lbmx.estimators.sbm import StochasticBlockModel
from lbmx.estimators.settings import as_generator


def _named(engines: Any) -> dict[str, Any]:
    if isinstance(engines, Mapping):
        return dict(engines)
    named: dict[str, Any] = {}
    for engine in engines if isinstance(engines, list | tuple) else [engines]:
        name = " > ".join(each.name or type(each).__name__ for each in as_chain(engine))
        named[name if name not in named else f"{name} ({len(named) + 1})"] = engine
    return named


def compare(
    X: Any,
    n_clusters: Any = "auto",
    engines: Sequence[Any] | Mapping[str, Any] | None = None,
    family: Any = "auto",
    *,
    labels: Any = None,
    graph: bool | None = None,
    covariates: Mapping[str, Any] | None = None,
    init: Any = "mixed",
    n_init: int = 4,
    random_state: Any = None,
    **settings: Any,
) -> pd.DataFrame:
    """Fit one model with several engines, from the same starts.

    Parameters
    ----------
    X, n_clusters, family, covariates, init, n_init, random_state, **settings
        As in the estimators. A range or "auto" is settled first, by one search with VEM.
    engines : list or dict, optional
        Names, engines, or lists that chain them; a dict names them. By default, all seven.
    labels : array, optional
        Known classes of the rows, to score against. No fit reads them.
    graph : bool, optional
        Whether to fit the SBM. By default, if X says that it is a graph or `directed` is given.

    Returns
    -------
    DataFrame
        A line per engine. `elbo` and `icl` are taken at its result, in the same way for all.
        `agreement` is its mean row ARI with the others. `run_time` is that of a second fit, in
        seconds, and `compile_time` what the first took beyond it. `model` is the fitted estimator.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.kron(np.eye(2), np.ones((6, 4)))
    >>> compare(X, 2, ["vem", "cem"], random_state=0)["agreement"].tolist()
    [1.0, 1.0]
    """
    named, chosen = as_named(X), _named(list(BY_NAME) if engines is None else engines)
    if not [as_chain(engine) for engine in chosen.values()]:
        raise ValueError("`engines` is empty.")
    if labels is not None and len(labels) != named.shape[0]:
        raise ValueError(f"`labels` has {len(labels)} entries, for {named.shape[0]} rows.")
    graph = (named.graph or "directed" in settings) if graph is None else graph
    kind = StochasticBlockModel if graph else LatentBlockModel
    settings |= {"family": family, "random_state": int(as_generator(random_state).integers(2**31))}
    if not _fixed(n_clusters):
        n_clusters = kind(n_clusters, **settings).fit(named, covariates=covariates).n_clusters_

    lines: list[Any] = []
    for name, engine in chosen.items():
        model, seconds = kind(n_clusters, engine=engine, init=init, n_init=n_init, **settings), []
        for _ in range(2):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                began = time.perf_counter()
                model.fit(named, covariates=covariates)
                seconds.append(time.perf_counter() - began)
        for each in caught:
            warnings.warn(f"{name}: {each.message}", each.category, stacklevel=2)
        outcome = model._fitted.outcome
        line: dict[str, Any] = {
            "engine": name,
            "elbo": model.elbo_,
            "icl": model.icl_,
            "agreement": np.nan,
        }
        if labels is not None:
            line |= {
                score: getattr(metrics, score)(labels, model.labels_) for score in ("nmi", "ari")
            }
        lines.append(
            line
            | {"empty_clusters": sum(outcome.asked) - sum(outcome.solution.sizes)}
            | {"n_iter": model.n_iter_, "converged": model.converged_}
            | {
                "compile_time": max(seconds[0] - seconds[1], 0),
                "run_time": seconds[1],
                "model": model,
            }
        )
    for line in lines if len(lines) > 1 else ():
        others = (other["model"].labels_ for other in lines if other is not line)
        line["agreement"] = np.mean([metrics.ari(line["model"].labels_, z) for z in others])
    return pd.DataFrame(lines)


def _fixed(n_clusters: Any) -> bool:
    if isinstance(n_clusters, Mapping):
        return all(map(_fixed, n_clusters.values()))
    if isinstance(n_clusters, tuple | list):
        return all(map(_fixed, n_clusters))
    return not isinstance(n_clusters, str | range)
