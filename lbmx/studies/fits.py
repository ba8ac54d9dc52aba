"""One method on many matrices. A failure is a result too."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone

from lbmx.studies.batches import fit_batch

_SEEDS = "random_state", "seed"

# From a replicate's number and its fitted model to figures by name.
Inspect = Callable[[int, Any], Mapping[str, float]]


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
        What the study's `measure` returned for it.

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


def _unset(function: Callable) -> list[str]:
    """The arguments through which a function takes its seed."""
    try:
        arguments = signature(function).parameters.values()
    except ValueError:  # a compiled function may have no signature
        return []
    return [
        x.name
        for x in arguments
        if x.name in _SEEDS and (x.default is None or x.default is x.empty)
    ]


def _apply(method: Any, X: Any, seed: int) -> tuple[Any, Any]:
    """The labels, and the fitted model."""
    if not hasattr(method, "fit_predict"):
        result = method(X, **dict.fromkeys(_unset(method), seed))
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
    return model.fit_predict(X), model


def _fit_one(method: Any, X: Any, seed: int, number: int, inspect: Inspect | None) -> Fit:
    try:
        # A copy, since the next method gets the same sample.
        labels, model = _apply(method, copy.deepcopy(X), seed)
        labels, n = np.asarray(labels), np.shape(X)[0]
        if labels.shape != (n,) or (labels != labels).any():
            raise ValueError(
                f"A method must give {n} labels, none NaN; got an array of shape {labels.shape}."
            )
        measures = dict(inspect(number, model)) if inspect else {}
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
    if inspect is None:
        own = getattr(method, "random_state", None)
        states = [seed if own is None else copy.deepcopy(own) for seed in seeds]
        try:
            endings = fit_batch(method, matrices, states)
        except Exception as error:
            message = f"The batch failed, so its replicates are fitted one by one: {error!r}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    for number, (X, seed, ending) in enumerate(zip(matrices, seeds, endings, strict=True)):
        yield (
            Fit(ending[0], ending[1], True)
            if ending
            else _fit_one(method, X, seed, number, inspect)
        )


def fit_replicates(method: Any, matrices: Sequence[Any], seeds: Sequence[int]) -> list[Fit]:
    """Cluster the rows of each matrix, as a loop over `fit_predict` would.

    Dense matrices of one shape run as one batch on the device for `lbmx.mixture.GaussianMixture`,
    and for a `LatentBlockModel` of a fixed size with `init="random"`, `"kmeans"` or `"spectral"`
    and one engine that is not a sampler. The rest go one by one, as does a replicate whose best
    start ends with an empty cluster.

    Parameters
    ----------
    method : object with `fit_predict`, or function
        A function takes a matrix, and returns the rows' labels or a model with `labels_`.
    matrices : sequence of arrays
        The data of each replicate.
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
