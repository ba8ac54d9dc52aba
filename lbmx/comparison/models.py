"""Models side by side, by how well each predicts cells that it has not seen."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from lbmx.arguments import as_generator
from lbmx.comparison.held_out import hold_out
from lbmx.comparison.runs import fit_each
from lbmx.comparison.table import Comparison
from lbmx.data.intake import as_named
from lbmx.estimators.base import BlockModel, Covariates


def _check(models: Any) -> None:
    if not (isinstance(models, Mapping) and models):
        raise TypeError("`models` must be a dict from names to estimators, with at least one.")
    for name, model in models.items():
        if not isinstance(model, BlockModel):
            raise TypeError(
                f"The model {name!r} must be a LatentBlockModel or a StochasticBlockModel; "
                f"got {model!r}."
            )
    if len({model.unstored for model in models.values()}) > 1:
        raise ValueError("The models must agree on `unstored`, so that they see the same cells.")


def _discrete_columns(model: BlockModel) -> bytes:
    fitted, marks = model._fitted, np.zeros(model._fitted.shape[1], bool)
    for part in fitted.parts:
        marks[fitted.columns(part)] = part.family.discrete
    return marks.tobytes()


def compare_models(
    models: Mapping[str, Any],
    X: Any,
    *,
    held_out: float = 0.1,
    covariates: Covariates = None,
    verbose: bool | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Fit each model with the same cells hidden, and rank them by their likelihood for those cells.

    Ctrl-C returns the models that have finished, with a warning.

    Parameters
    ----------
    models : dict
        Name -> `LatentBlockModel` or `StochasticBlockModel`. A copy of each is fitted.
    X : matrix or graph
        The data, in any form that the models' `fit` takes.
    held_out : float
        The share of the observed cells to hide, zeros included; at most 200,000 cells.
    covariates : dict, optional
        Each model is given those that its family takes.
    verbose : bool, optional
        Whether to show progress. By default, on long runs in a terminal or a notebook.
    random_state : int, Generator or RandomState, optional
        Chooses the hidden cells, and seeds the models that have no seed of their own.

    Returns
    -------
    DataFrame
        A line for each name, best first. `held_out` is the mean log-likelihood of a hidden cell.
        `difference` is that less the best model's, and `standard_error` is the difference's, from
        the cells' paired scores. The criteria are those of the fit to the other cells. `icl` is
        exact for some families and not for others, so compare families by `icl_bic` or `bic`.
        `model` is the fitted copy, which prints and exports leave out.

    Examples
    --------
    >>> import lbmx
    >>> X = lbmx.simulate((40, 30), 2, "poisson", {"rate": [[4, 1], [1, 4]]}, random_state=0).data
    >>> sizes = {"one block": lbmx.LatentBlockModel(1), "four": lbmx.LatentBlockModel(2)}
    >>> compare_models(sizes, X).index.tolist()
    ['four', 'one block']
    """
    _check(models)
    rng, graph = as_generator(random_state), any(model._graph for model in models.values())
    cells = hold_out(as_named(X), held_out, next(iter(models.values())).unstored, graph, rng)
    copies, seed = {name: clone(model) for name, model in models.items()}, int(rng.integers(2**31))
    for model in copies.values():
        model.set_params(random_state=seed if model.random_state is None else model.random_state)
    given = {name: _taken(model.family, covariates or {}) for name, model in copies.items()}
    if unused := set(covariates or ()).difference(*given.values()):
        raise ValueError(f"The covariate {min(unused)!r} would be ignored: no family takes it.")
    jobs = [(name, model, given[name]) for name, model in copies.items()]
    fits = {fit.name: fit for fit in fit_each(jobs, cells.kept, cells, verbose)}
    if len({_discrete_columns(fit.model) for fit in fits.values()}) > 1:
        warnings.warn(
            "Some of these models give probabilities and others densities, which depend on the "
            "cells' unit: their scores and criteria are not on one scale.",
            stacklevel=2,
        )
    best = max(fits.values(), key=lambda fit: np.nan_to_num(fit.held_out, nan=-np.inf))
    lines = []
    for fit in fits.values():
        with np.errstate(invalid="ignore"):  # a model may call a hidden value impossible
            gaps = pd.Series(np.where(fit.scores == best.scores, 0, fit.scores - best.scores))
            line = {"difference": gaps.mean(), "standard_error": gaps.sem()}
        criteria = {name: fit.model.criteria_[name] for name in ("icl", "icl_bic", "bic")}
        criteria |= {"elbo": fit.model.elbo_, "n_clusters": fit.model.n_clusters_}
        lines.append({"held_out": fit.held_out} | line | criteria | {"model": fit.model})
    table = Comparison(lines, pd.Index(list(fits), name="name"))
    return table.sort_values("held_out", ascending=False, kind="stable")


def _taken(family: Any, covariates: Mapping[str, Any]) -> dict[str, Any]:
    families = [pair[1] for pair in family.values()] if isinstance(family, Mapping) else [family]
    names = {name for each in families for name in getattr(each, "arguments", ())}
    return {name: x for name, x in covariates.items() if name in names}
