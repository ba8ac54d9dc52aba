"""How much too sure the memberships of variational EM are.

Each membership takes the other labels and the parameters for known, and those were fitted to the
same cells. A short Gibbs chain has no such bias. The memberships are softened, by one temperature
for each label set, until they best predict that chain's labels. No label changes.
"""

from bisect import bisect_left
from typing import Any

import numpy as np
from scipy.special import log_softmax

from lbmx.data.arrays import by_item, cast
from lbmx.data.compiling import jit
from lbmx.inference.driver import Driver
from lbmx.inference.partitions import best_match
from lbmx.inference.problem import Problem
from lbmx.inference.state import State

_BURN_IN, _SWEEPS, _WORK = 4, 200, 2e8
_LABELS = 100_000  # drawn labels that are plenty to estimate a temperature from
_NEGLIGIBLE = 2e-3  # the share of labels in doubt, under which no temperature would show
_TEMPERATURES = np.geomspace(1, 16, 33)


def tempered(memberships: np.ndarray, temperature: float) -> np.ndarray:
    if temperature == 1:
        return memberships
    powers = memberships ** (1 / temperature)
    return powers / powers.sum(1, keepdims=True)


def _sweep(problem: Problem, state: State, noise: list) -> State:
    """A draw of every label, by Gumbel's trick; then the parameters' posterior mode."""
    logs = (
        prior.log_proba(*own) + x
        for (prior, own), x in zip(problem.sets(state), noise, strict=True)
    )
    return problem.maximise(problem.infer_labels(state, 1e-3, None, tuple(logs)), prior=True)


_compiled_sweep = jit()(_sweep)


def _best(visits: np.ndarray, memberships: np.ndarray) -> float:
    """The temperature at which some memberships best predict a chain's visits."""
    logs, visits = by_item(np.log(np.maximum(memberships, 1e-37), dtype=float)), by_item(visits)

    def fit(place: int) -> float:
        return (visits * log_softmax(logs / _TEMPERATURES[place], 1)).sum()

    # The fit has one peak.
    return float(
        _TEMPERATURES[
            bisect_left(range(len(_TEMPERATURES) - 1), True, key=lambda i: fit(i) >= fit(i + 1))
        ]
    )


def temperatures(driver: Driver, state: State) -> tuple[float, ...]:
    """Those of a converged state; none, where labels are sure or the chain would be too costly."""
    fitted: Any = state.memberships
    sweeps = int(min(_SWEEPS, _WORK / driver.work(tuple(x.shape[1] for x in fitted))))
    sweeps = min(sweeps, 2 * _BURN_IN + _LABELS // sum(map(len, fitted)))
    if any(prior.linked for prior in driver.problem.priors):  # whose labels cannot be drawn at once
        return ()
    if sweeps < 4 * _BURN_IN or max(1 - x.max(1).mean() for x in fitted) < _NEGLIGIBLE:
        return ()
    sweep: Any = _sweep if driver.on_host else _compiled_sweep
    problem, visits = (
        driver.problem if driver.on_host else driver.on_device,
        [0 * x for x in fitted],
    )
    for done in range(sweeps):
        with np.errstate(all="ignore"):
            state = sweep(problem, state, cast([driver.rng.gumbel(size=x.shape) for x in fitted]))
        for total, labels, own in zip(visits, state.memberships, fitted, strict=True):
            drawn = np.nan_to_num(np.asarray(labels))
            total += drawn[:, best_match(own.T @ drawn)] * (done >= _BURN_IN)
        # Labels that are too sure give way within a few sweeps.
        if done + 1 == 2 * _BURN_IN and max(map(_best, visits, fitted)) <= _TEMPERATURES[1]:
            break
    return tuple(map(_best, visits, fitted))
