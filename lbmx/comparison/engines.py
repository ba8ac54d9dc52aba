"""Engines side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lbmx import metrics
from lbmx.arguments import as_generator, at_least
from lbmx.comparison.held_out import hold_out
from lbmx.comparison.runs import Timed, fit_each
from lbmx.comparison.table import Comparison
from lbmx.data.alignment import by_name
from lbmx.data.intake import as_named
from lbmx.engines import BY_NAME, as_chain
from lbmx.engines.collapsed_gibbs import NotConjugateError
from lbmx.estimators.lbm import LatentBlockModel
from lbmx.estimators.sbm import StochasticBlockModel

_SPREAD = "elbo", "icl", "held_out", "nmi", "ari", "ess_per_second", "run_time"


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
    n_seeds: int = 1,
    held_out: float | None = None,
    random_state: Any = None,
    **settings: Any,
) -> pd.DataFrame:
    """Fit one model with several engines, from the same starts.

    Ctrl-C returns the fits that have finished, with a warning.

    Parameters
    ----------
    X, n_clusters, family, covariates, init, n_init, random_state, **settings
        As in the estimators. A range or "auto" is settled first, by one search with VEM.
    engines : list or dict, optional
        Names, engines, or lists that chain them; a dict names them. By default, all; but
        "collapsed-gibbs" only where the model is conjugate.
    labels : array, optional
        Known classes of the rows, to score against, with None where unknown. No fit reads them.
    graph : bool, optional
        Whether to fit the SBM. By default, if X says that it is a graph or `directed` is given.
    n_seeds : int
        How many times to fit each engine. Every engine gets the same seeds, and so the same starts.
    held_out : float, optional
        A share of the cells to hide from every fit, and to score each on.

    Returns
    -------
    DataFrame
        A line per engine. `elbo` and `icl` are taken at its result, in the same way for all.
        `held_out` is the mean log-likelihood of a hidden cell. `agreement` is the mean row ARI with
        the other engines. `compile_time` is the seconds that JAX spent compiling, and `run_time`
        the rest of a fit. A sampler has `ess_per_second`: the effective draws of its worst
        parameter, over `run_time`. `model` is the fitted estimator, which prints and exports leave
        out.

        Over several seeds, figures are means, and `elbo_std` and its kin their standard deviations.
        `compile_time` is the total, `converged` says that all did, and `model` has the best ELBO.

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
    if labels is not None:
        labels = np.asarray(by_name(labels, named.row_names, "`labels`"))
    at_least(1, n_seeds=n_seeds)
    rng, verbose, cells = as_generator(random_state), settings.get("verbose"), None
    seeds = [int(rng.integers(2**31))]
    if held_out:
        cells = hold_out(named, held_out, settings.get("unstored", "zero"), graph, rng)
        named = cells.kept
    seeds += rng.integers(2**31, size=n_seeds - 1).tolist()
    settings |= {"family": family}
    if not _fixed(n_clusters):
        search = kind(n_clusters, random_state=seeds[0], **settings)
        n_clusters = search.fit(named, covariates=covariates).n_clusters_
    settings |= {"init": init, "n_init": n_init}
    jobs = [
        (name, kind(n_clusters, engine=engine, random_state=seed, **settings), covariates)
        for seed in seeds
        for name, engine in chosen.items()
    ]
    fits = fit_each(jobs, named, cells, verbose, (NotConjugateError,) * (engines is None))
    runs = pd.DataFrame(_line(fit, fits, labels) for fit in fits)
    return Comparison(runs if n_seeds == 1 else _over_seeds(runs))


def _line(fit: Timed, fits: list[Timed], labels: Any) -> dict[str, Any]:
    model, outcome = fit.model, fit.model._fitted.outcome
    line: dict[str, Any] = {"engine": fit.name, "elbo": model.elbo_, "icl": model.icl_}
    if fit.scores is not None:
        line["held_out"] = fit.held_out
    others = [x.model for x in fits if x is not fit and x.model.random_state == model.random_state]
    line["agreement"] = np.mean([metrics.ari(model.labels_, x.labels_) for x in others] or np.nan)
    for score in ("nmi", "ari") if labels is not None else ():
        known = pd.notna(labels)
        line[score] = getattr(metrics, score)(labels[known], model.labels_[known])
    line["empty_clusters"] = sum(outcome.asked) - sum(outcome.solution.sizes)
    line |= {"n_iter": model.n_iter_, "converged": model.converged_}
    line |= {"compile_time": fit.compile_time, "run_time": fit.run_time}
    if any(x.model._fitted.solution.draws for x in fits):
        ess = model.summary()["ess"].min() if outcome.solution.draws else np.nan
        line["ess_per_second"] = max(ess, 0) / fit.run_time
    return line | {"model": model}


def _over_seeds(runs: pd.DataFrame) -> pd.DataFrame:
    groups, columns = runs.groupby("engine", sort=False), {}
    for name in runs.columns.drop(["engine", "model"]):
        columns[name] = groups[name].agg(
            {"compile_time": "sum", "converged": "all"}.get(name, "mean")
        )
        if name in _SPREAD:
            columns[f"{name}_std"] = groups[name].std()
    table = pd.DataFrame(columns | {"seeds": groups.size()}).reset_index()
    return table.assign(model=runs["model"][groups["elbo"].idxmax()].to_numpy())


def _fixed(n_clusters: Any) -> bool:
    if isinstance(n_clusters, Mapping):
        return all(map(_fixed, n_clusters.values()))
    if isinstance(n_clusters, tuple | list):
        return all(map(_fixed, n_clusters))
    return not isinstance(n_clusters, str | range)
