"""Designs: functions that draw labelled data, and know the least error that any rule can make."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from lbmx.arguments import at_least
from lbmx.results.simulation import Simulation


class Sample(NamedTuple):
    """What a design returns. A plain tuple of the first two or three fields will do.

    Attributes
    ----------
    data : (n, d) array, sparse matrix or DataFrame; or dict
        What the methods are given. A dict has the matrix as `"X"`, and other arguments of `fit`,
        such as `covariates` or `row_features`. Each method gets those that it takes.
    labels : (n,) array
        The rows' true classes. No method sees them.
    bayes_error : float
        NaN where it is unknown.
    truth : object
        Anything else that a study's `measure` needs. Its `column_labels` give `column_error`.

    Examples
    --------
    >>> Sample(np.eye(2), np.array([0, 1])).bayes_error
    nan
    """

    data: Any
    labels: np.ndarray
    bayes_error: float = math.nan
    truth: Any = None


Design = Callable[..., tuple | Simulation]


def unpacked(data: Any) -> tuple[Any, dict[str, Any]]:
    """The matrix, and the other arguments of `fit`."""
    arguments = dict(data) if isinstance(data, Mapping) else {"X": data}
    if "X" not in arguments:
        raise ValueError(f"Data in a dict need the matrix under 'X'; got {list(arguments)}.")
    return arguments.pop("X"), arguments


def configured(design: Any, arguments: Mapping[str, Any]) -> Design:
    """The design with these fields, if it is a dataclass, and the others as keyword arguments."""
    own = {x.name for x in fields(design)} & set(arguments) if is_dataclass(design) else set()
    others = {name: x for name, x in arguments.items() if name not in own}
    if others:
        signature(design).bind(None, 1, 1, **others)  # it raises for one that is not taken
    return partial(replace(design, **{x: arguments[x] for x in own}) if own else design, **others)


def streams(n: int, d: int, replicate: int, random_state: int) -> tuple[np.random.Generator, int]:
    """A sample's generator and its methods' seed, which depend on nothing else in the study."""
    at_least(1, n=n, d=d)
    at_least(0, replicate=replicate, random_state=random_state)
    data, methods = np.random.SeedSequence(random_state, spawn_key=(n, d, replicate)).spawn(2)
    return np.random.default_rng(data), int(methods.generate_state(1)[0] >> 1)


def draw(
    design: Design, n: int, d: int, replicate: int = 0, random_state: int = 0, **arguments: Any
) -> Sample:
    """The very sample behind a row of `run`'s table.

    Parameters
    ----------
    design : callable
        `design(rng, n, d)` returns a `Sample`; or a simulation, which becomes its `truth`.
    n, d : int
        The numbers of rows and of columns.
    replicate : int
        The number of the replicate, from 0.
    random_state : int
        The study's seed, from which every sample and every method's seed follow.
    **arguments
        The design's other arguments, at one point of the study's `grid`.

    Returns
    -------
    Sample
        The data, the true labels, the Bayes error and any other truth.

    Examples
    --------
    >>> sample = draw(DESIGNS["M5"], 30, 1000)
    >>> sample.data.shape, round(sample.bayes_error, 4)
    ((30, 1000), 0.0027)
    """
    drawn = configured(design, arguments)(streams(n, d, replicate, random_state)[0], n, d)
    if isinstance(drawn, Simulation):
        drawn = Sample(drawn.data, drawn.row_labels, truth=drawn)
    if not (isinstance(drawn, tuple) and 2 <= len(drawn) <= len(Sample._fields)):
        raise TypeError(
            "A design returns (data, labels, bayes_error), or what lbmx.simulate returns; "
            f"got a {type(drawn).__name__}."
        )
    data, labels, bayes_error, truth = Sample(*drawn)
    labels, bayes_error = np.asarray(labels), math.nan if bayes_error is None else bayes_error
    if (shape := np.shape(unpacked(data)[0]))[:2] != (n, d) or labels.shape != (n,):
        raise ValueError(
            f"Asked for {n} rows and {d} columns, the design gave data of shape {shape} "
            f"and labels of shape {labels.shape}."
        )
    if np.ndim(bayes_error) or bayes_error < 0 or bayes_error > 1:
        raise ValueError(f"A Bayes error is a number from 0 to 1; got {bayes_error!r}.")
    return Sample(data, labels, float(bayes_error), truth)


@dataclass(frozen=True)
class TwoGaussians:
    """A design of two equally likely Gaussian classes with unit variances; the first mean is 0.

    Parameters
    ----------
    shift : callable
        From a number of columns to the second mean.
    correlation : float
        Between any two distinct columns, from 0 to below 1.
    copies : int
        How many times each column appears. There are `ceil(d / copies)` distinct ones, and above 1
        the covariance is singular.
    separation : float
        What `shift` is multiplied by.

    Examples
    --------
    >>> design = TwoGaussians(lambda d: np.full(d, 0.5), correlation=0.1)
    >>> round(design.bayes_error(100), 3)
    0.224
    """

    shift: Callable[[int], ArrayLike]
    correlation: float = 0.0
    copies: int = 1
    separation: float = 1.0

    def __post_init__(self) -> None:
        if not callable(self.shift):
            raise TypeError("`shift` must be a function from d to the second mean, like np.ones.")
        if not 0 <= self.correlation < 1:
            raise ValueError(f"`correlation` must be from 0 to below 1; got {self.correlation!r}.")
        at_least(1, copies=self.copies)

    def _mean(self, d: int) -> np.ndarray:
        distinct = math.ceil(d / self.copies)
        mean = np.asarray(self.shift(distinct), float)
        if mean.shape != (distinct,):
            raise ValueError(f"shift({distinct}) must have {distinct} entries; got {mean.shape}.")
        return mean * self.separation

    def bayes_error(self, d: int) -> float:
        """The least error that any rule can reach on this design.

        Parameters
        ----------
        d : int
            The number of columns.

        Returns
        -------
        float
            Phi(-Delta / 2), where Delta is the Mahalanobis distance between the two means over the
            distinct columns.
        """
        mean, c = self._mean(d), self.correlation
        # Sherman and Morrison's inverse of (1 - c) I + c 11'.
        square = (mean @ mean - c * mean.sum() ** 2 / (1 - c + c * len(mean))) / (1 - c)
        return float(ndtr(-math.sqrt(square) / 2))

    def __call__(self, rng: np.random.Generator, n: int, d: int) -> Sample:
        mean, c = self._mean(d), self.correlation
        labels, common = rng.integers(2, size=n), rng.standard_normal((n, 1))
        noise = math.sqrt(1 - c) * rng.standard_normal((n, len(mean))) + math.sqrt(c) * common
        data = np.tile(labels[:, None] * mean + noise, self.copies)[:, :d]
        return Sample(data, labels, self.bayes_error(d))


def _fading(d: int) -> np.ndarray:
    return np.arange(1.0, d + 1) ** -2


def _few(d: int) -> np.ndarray:
    return np.arange(d) < math.isqrt(d)


DESIGNS = {
    "M1": TwoGaussians(np.ones),
    "M2": TwoGaussians(np.ones, correlation=0.2),
    "M3": TwoGaussians(_fading),
    "M4": TwoGaussians(np.ones, copies=2),
    "M5": TwoGaussians(_few),
    "M6": TwoGaussians(_fading, correlation=0.2),
}
