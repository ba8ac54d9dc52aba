"""One method on many matrices. A failure is a result too."""

import copy
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from lbmx.studies.batches import fit_batch
from lbmx.studies.designs import unpacked

_SEEDS = "random_state", "seed"

# From a replicate's number, its fitted model and its labels to figures by name.
Inspect = Callable[[int, Any, np.ndarray], Mapping[str, float]]


@dataclass(frozen=True, eq=False)
class Fit:
    """How one replicate ended.

    Attributes
    ----------
    labels : (n,) array, or None if the fit failed
        The rows' clusters. A batch may number them otherwise than `fit` does.
    converged : bool or None
        None if the method does not say.
    batched : bool
        Whether the replicate was fitted in one batch with others.
    failure : str or None
        The exception's type and message.
    measures : dict
        The errors of its columns and parameters, and what the study's `measure` returned for it.

    Examples
    --------
    >>> (fit,) = fit_replicates(lambda X: X.argmax(1), [np.eye(2)], seeds=[0])
    >>> fit.labels.tolist(), fit.failure
    ([0, 1], None)
    """

    labels: np.ndarray | None = None
    converged: bool | None = None
    batched: bool = False
    failure: str | None = None
    measures: Mapping[str, float] = field(default_factory=dict)


def check_method(method: Any, name: str = "The method") -> None:
    if isinstance(method, type):
        # scikit-learn's classes have defaults, such as 8 clusters, that nobody means.
        usable = hasattr(method, "fit_predict") and not hasattr(method, "get_params")
    else:
        usable = hasattr(method, "fit_predict") or callable(method)
    if not usable:
        raise TypeError(
            f"{name} must be a scikit-learn estimator such as KMeans(2), another object with "
            f"`fit_predict`, or a function from the data to labels; got {method!r}."
        )


def _parameters(function: Callable) -> list[Parameter]:
    try:
        return list(signature(function).parameters.values())
    except ValueError:  # a compiled function may have no signature
        return []


def taken(method: Any, names: Collection[str]) -> dict[str, str]:
    """Of these arguments of `fit`, those that a method takes, each with its keyword there."""
    if isinstance(method, Pipeline):
        step, last = method.steps[-1]
        return {name: f"{step}__{keyword}" for name, keyword in taken(last, names).items()}
    # An inherited `fit_predict` takes any keyword, and hands it on to `fit`.
    calls = [getattr(method, x) for x in ("fit_predict", "fit") if hasattr(method, x)]
    for call in calls if hasattr(method, "fit_predict") else [method]:
        if all(x.kind is not x.VAR_KEYWORD for x in _parameters(call)):
            return {x.name: x.name for x in _parameters(call) if x.name in names}
    return {name: name for name in names}


def _apply(method: Any, data: Any, seed: int) -> tuple[Any, Any]:
    """The labels, and the fitted model."""
    X, given = unpacked(data)
    arguments = {keyword: given[name] for name, keyword in taken(method, given).items()}
    if not hasattr(method, "fit_predict"):
        free = (x.name for x in _parameters(method) if x.default is None or x.default is x.empty)
        result = method(X, **{name: seed for name in free if name in _SEEDS} | arguments)
        return getattr(result, "labels_", result), result
    if hasattr(method, "get_params"):
        model = clone(method)
        unset = (name for name, value in model.get_params().items() if value is None)
        model.set_params(**{name: seed for name in unset if name.split("__")[-1] == "random_state"})
    else:
        model = method() if isinstance(method, type) else copy.deepcopy(method)
        for name in _SEEDS:
            if getattr(model, name, 0) is None:
                object.__setattr__(model, name, seed)  # it may be frozen
    return model.fit_predict(X, **arguments), model


def _fit_one(method: Any, data: Any, seed: int, number: int, inspect: Inspect | None) -> Fit:
    try:
        # A copy, since the next method gets the same sample.
        labels, model = _apply(method, copy.deepcopy(data), seed)
        labels, n = np.asarray(labels), np.shape(unpacked(data)[0])[0]
        if labels.shape != (n,) or (labels != labels).any():
            raise ValueError(
                f"A method must give {n} labels, none NaN; got an array of shape {labels.shape}."
            )
        measures = dict(inspect(number, model, labels)) if inspect else {}
        converged = getattr(model, "converged_", None)
        return Fit(
            labels,
            None if converged is None else bool(converged),
            measures={str(name): float(value) for name, value in measures.items()},
        )
    except Exception as error:
        return Fit(failure=f"{type(error).__name__}: {error}")


def each_fit(
    method: Any, matrices: Sequence[Any], seeds: Sequence[int], inspect: Inspect | None = None
) -> Iterator[Fit]:
    """The fits in order, each as soon as it is known. A batch has no model to `inspect`."""
    endings: list = [None] * len(matrices)
    if inspect is None and not any(isinstance(data, Mapping) for data in matrices):
        own = getattr(method, "random_state", None)
        states = [seed if own is None else copy.deepcopy(own) for seed in seeds]
        try:
            endings = fit_batch(method, matrices, states)
        except Exception as error:
            message = f"The batch failed, so its replicates are fitted one by one: {error!r}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    for number, (X, seed, end) in enumerate(zip(matrices, seeds, endings, strict=True)):
        yield Fit(end[0], end[1], True) if end else _fit_one(method, X, seed, number, inspect)


def fit_replicates(method: Any, matrices: Sequence[Any], seeds: Sequence[int]) -> list[Fit]:
    """Cluster the rows of each matrix, as a loop over `fit_predict` would.

    For `lbmx.mixture.GaussianMixture`, dense matrices of one shape run as one batch on the device.
    The rest go one by one.

    Parameters
    ----------
    method : object with `fit_predict`, or function
        A function takes a matrix, and returns the rows' labels or a model with `labels_`.
    matrices : sequence of arrays
        The data of each replicate, as in `Sample`.
    seeds : sequence of int
        One for each matrix. It goes to every `random_state` of an estimator that is None, and to
        a `random_state` or `seed` that a plain object or a function leaves unset.

    Returns
    -------
    list of Fit
        How each replicate ended. An exception in one of them is recorded there, and not raised.

    Examples
    --------
    >>> from sklearn.cluster import KMeans
    >>> good, bad = fit_replicates(KMeans(2), [np.eye(4), np.eye(1)], [0, 1])
    >>> good.labels.shape, bad.failure
    ((4,), 'ValueError: n_samples=1 should be >= n_clusters=2.')
    """
    check_method(method)
    if len(matrices) != len(seeds):
        raise ValueError(f"There are {len(matrices)} matrices, but {len(seeds)} seeds.")
    return list(each_fit(method, matrices, seeds))
