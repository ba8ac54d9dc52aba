"""One method on many matrices. A failure is a result too."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from lbmx.studies.batches import fit_batch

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
    failure : str or None
        The exception's type and message.
    measures : dict
    """

    labels: np.ndarray | None = None
    converged: bool | None = None
    batched: bool = False
    failure: str | None = None
    measures: Mapping[str, float] = field(default_factory=dict)


def check_method(method: Any, name: str = "The method") -> None:
    if isinstance(method, type) or not (
        hasattr(method, "get_params") and hasattr(method, "fit_predict")
    ):
        raise TypeError(
            f"{name} must be a scikit-learn estimator with `fit_predict`, such as KMeans(2); "
            f"got {method!r}."
        )


def _fit_one(method: Any, X: Any, seed: int, number: int, inspect: Inspect | None) -> Fit:
    try:
        model = clone(method)
        unset = (name for name, value in model.get_params().items() if value is None)
        model.set_params(**{name: seed for name in unset if name.split("__")[-1] == "random_state"})
        # A copy, since the next method gets the same sample.
        labels, n = np.asarray(model.fit_predict(copy.deepcopy(X))), np.shape(X)[0]
        if labels.shape != (n,) or (labels != labels).any():
            raise ValueError(
                f"fit_predict must give {n} labels, none NaN; got an array of shape {labels.shape}."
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
            endings = fit_batch(copy.copy(method), matrices, states)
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
    method : estimator with `fit_predict`
    matrices : sequence of arrays
    seeds : sequence of int
        One for each matrix. It goes to every `random_state` of the method that is None.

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
