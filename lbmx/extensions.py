"""Data drawn from the functional, topic and dynamic block models."""

from typing import Any

import numpy as np
import pandas as pd

from lbmx.arguments import as_generator, at_least
from lbmx.families.scatter import scatter
from lbmx.results.simulation import Simulation

__all__ = ["simulate_curves", "simulate_dynamic", "simulate_texts"]


def _numbers(
    name: str, given: Any, shape: tuple, low: float = 0.0, high: float = np.inf
) -> np.ndarray:
    """`given` broadcast to `shape`, in which a letter leaves that axis's length to it."""
    array = np.asarray(given, float)
    try:
        lengths = array.shape if array.ndim == len(shape) else (-1,) * len(shape)
        wanted = [n if isinstance(x, str) else x for x, n in zip(shape, lengths, strict=True)]
        array = np.broadcast_to(array, wanted)
    except ValueError:
        raise ValueError(f"`{name}` must have shape {shape}; got {array.shape}.") from None
    if not (array.size and (np.isfinite(array) & (array >= low) & (array <= high)).all()):
        raise ValueError(f"`{name}` must hold finite numbers from {low} to {high}.")
    return array


def _shares(name: str, given: Any, shape: tuple) -> np.ndarray:
    """Numbers scaled to sum to 1 along the last axis; equal ones by default."""
    array = _numbers(name, 1.0 if given is None else given, shape)
    if not array.sum(-1).all():
        raise ValueError(f"`{name}` must not be all zeros along its last axis.")
    return array / array.sum(-1, keepdims=True)


def _sides(
    rng: np.random.Generator, shape: Any, sizes: tuple, rows: Any, columns: Any
) -> tuple[np.ndarray, ...]:
    """Row and column labels, then their proportions."""
    if np.shape(shape) != (2,):
        raise ValueError(f"`shape` must be (n, d); got {shape!r}.")
    at_least(1, rows=shape[0], columns=shape[1])
    weights = _shares("row_weights", rows, sizes[:1]), _shares("column_weights", columns, sizes[1:])
    return *(rng.choice(len(p), n, p=p) for p, n in zip(weights, shape, strict=True)), *weights


def simulate_curves(
    shape: tuple[int, int],
    mean_curves: Any,
    *,
    modes: Any = None,
    noise: float = 0.5,
    gaps: float = 0.0,
    missing: float = 0.0,
    row_weights: Any = None,
    column_weights: Any = None,
    random_state: Any = None,
) -> Simulation:
    """Draw an (n, d, T) table of curves: a block's mean, plus its modes, plus white noise.

    Parameters
    ----------
    shape : (n, d)
        The numbers of rows and of columns.
    mean_curves : (K, L, T) array
        Each block's mean at each of the T times.
    modes : (r, T) or (K, L, r, T) array, optional
        Each curve adds these, with standard normal weights of its own.
    noise : float
        The standard deviation at each point.
    gaps, missing : float
        The chances that a point, and that a whole curve, is NaN.
    row_weights, column_weights : array, optional
        The clusters' proportions, equal by default.
    random_state : int, Generator or RandomState, optional
        Seeds every random choice. A whole number gives the same result on every call.

    Returns
    -------
    Simulation
        The `data`, with the true `row_labels`, `column_labels`, `params` and proportions.

    Examples
    --------
    >>> simulate_curves((6, 4), np.zeros((3, 2, 24)), gaps=0.1, random_state=0).data.shape
    (6, 4, 24)
    """
    rng = as_generator(random_state)
    means = _numbers("mean_curves", mean_curves, (*"KLT",), -np.inf)
    z, w, *weights = _sides(rng, shape, means.shape[:2], row_weights, column_weights)
    data = rng.normal(means[z][:, w], _numbers("noise", noise, ()))
    if modes is not None:
        rank = np.shape(modes)[-2] if np.ndim(modes) > 1 else 1
        modes = _numbers("modes", modes, (*means.shape[:2], rank, means.shape[2]), -np.inf)
        for mode in np.moveaxis(modes, 2, 0):
            data += rng.normal(size=(*shape, 1)) * mode[z][:, w]
    data[rng.random(data.shape) < _numbers("gaps", gaps, (), 0, 1)] = np.nan
    data[rng.random(shape) < _numbers("missing", missing, (), 0, 1)] = np.nan
    return Simulation(data, z, w, {"mean_curves": means}, *weights)


def simulate_texts(
    shape: tuple[int, int],
    topic_shares: Any,
    topics: Any,
    *,
    probability: Any = 0.2,
    length: int = 20,
    missing: float = 0.0,
    row_weights: Any = None,
    column_weights: Any = None,
    random_state: Any = None,
) -> Simulation:
    """Draw a DataFrame of (row, column, text) records, in which word v is spelt `f"w{v}"`.

    Parameters
    ----------
    shape : (n, d)
        The numbers of rows and of columns.
    topic_shares : (K, L, Q) array
        Each block's proportions of the topics.
    topics : (Q, V) array
        Each topic's frequencies of the words.
    probability : float or (K, L) array
        The chance that a row and a column have a record.
    length : int
        The words in a text.
    missing : float
        The chance that a record's text is lost.
    row_weights, column_weights : array, optional
        The clusters' proportions, equal by default.
    random_state : int, Generator or RandomState, optional
        Seeds every random choice. A whole number gives the same result on every call.

    Returns
    -------
    Simulation
        The `data`, with the true `row_labels`, `column_labels`, `params` and proportions.

    Examples
    --------
    >>> drawn = simulate_texts((1, 1), [[[0, 1]]], np.eye(2), probability=1, length=3)
    >>> drawn.data.to_numpy().tolist()
    [[0, 0, 'w1 w1 w1']]
    """
    at_least(1, length=length)
    rng, shares = as_generator(random_state), _shares("topic_shares", topic_shares, (*"KLQ",))
    topics = _shares("topics", topics, (shares.shape[2], "V"))
    chances = _numbers("probability", probability, shares.shape[:2], 0, 1)
    z, w, *weights = _sides(rng, shape, shares.shape[:2], row_weights, column_weights)
    i, j = scatter(rng, (z, w), chances, None, False, False).tocoo().coords
    words = np.empty((len(i), length), int)
    for k, l in np.ndindex(chances.shape):
        inside = (z[i] == k) & (w[j] == l)
        words[inside] = rng.choice(topics.shape[1], (inside.sum(), length), p=shares[k, l] @ topics)
    texts = pd.Series([" ".join(f"w{v}" for v in text) for text in words.tolist()], dtype=object)
    # Categories keep the rows and the columns that have no record.
    records = pd.DataFrame(
        {
            "row": pd.Categorical(i, range(shape[0])),
            "column": pd.Categorical(j, range(shape[1])),
            "text": texts.mask(rng.random(len(i)) < _numbers("missing", missing, (), 0, 1)),
        }
    )
    params = {"probability": chances, "topic_shares": shares, "topics": topics}
    return Simulation(records, z, w, params, *weights)


def simulate_dynamic(
    shape: tuple[int, int, int],
    rate: Any,
    *,
    sparsity: Any = 0.5,
    row_weights: Any = None,
    column_weights: Any = None,
    persistence: float = 0.0,
    missing: float = 0.0,
    random_state: Any = None,
) -> Simulation:
    """Draw (n, d, T) zero-inflated counts, with labels shaped (n, T) and (d, T).

    Parameters
    ----------
    shape : (n, d, T)
        The numbers of rows, of columns and of times.
    rate : (K, L) array
        Each block's Poisson rate.
    sparsity : float or (T,) array
        The chance that a cell is 0 whatever its rate.
    row_weights, column_weights : (T, K) and (T, L) arrays, optional
        The clusters' proportions at each time, equal by default.
    persistence : float
        The chance that an item keeps, from one time to the next, the uniform draw that picks its
        cluster. At 0 labels are drawn anew, as the model says; at 1 they move only as the
        proportions do.
    missing : float
        The chance that a count is NaN.
    random_state : int, Generator or RandomState, optional
        Seeds every random choice. A whole number gives the same result on every call.

    Returns
    -------
    Simulation
        The `data`, with the true `row_labels`, `column_labels`, `params` and proportions.

    Examples
    --------
    >>> drawn = simulate_dynamic((6, 4, 5), [[1, 9], [4, 2]], random_state=0)
    >>> drawn.data.shape, drawn.row_labels.shape
    ((6, 4, 5), (6, 5))
    """
    if np.shape(shape) != (3,):
        raise ValueError(f"`shape` must be (n, d, T); got {shape!r}.")
    n, d, count = shape
    at_least(1, rows=n, columns=d, times=count)
    rng, rate = as_generator(random_state), _numbers("rate", rate, (*"KL",))
    sparsity = _numbers("sparsity", sparsity, (count,), 0, 1)
    keeping = _numbers("persistence", persistence, (), 0, 1)

    def labels(length: int, weights: np.ndarray) -> np.ndarray:
        renewed = (rng.random((length, count)) >= keeping) * np.arange(count)
        latest = np.maximum.accumulate(renewed, 1)
        draws = np.take_along_axis(rng.random((length, count)), latest, 1)
        return (draws[..., None] >= weights.cumsum(1)[:, :-1]).sum(2)

    rows = _shares("row_weights", row_weights, (count, rate.shape[0]))
    columns = _shares("column_weights", column_weights, (count, rate.shape[1]))
    z, w = labels(n, rows), labels(d, columns)
    data = rng.poisson(rate[z[:, None], w] * (rng.random(shape) >= sparsity)).astype(float)
    data[rng.random(shape) < _numbers("missing", missing, (), 0, 1)] = np.nan
    return Simulation(data, z, w, {"rate": rate, "sparsity": sparsity}, rows, columns)
