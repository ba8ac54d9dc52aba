"""Timing for ratios: the contenders take turns in one run."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

clock = time.perf_counter  # `--cpu-time` replaces it
COLD = {"JAX_ENABLE_COMPILATION_CACHE": "false"}  # a process with no cache of compiled code


def least_times(runs: dict[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """Each function's least time, after a round that only warms up."""
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(1 + repeats):
        for name, run in runs.items():
            start = clock()
            run()
            seconds[name].append(clock() - start)
    return {name: float(np.min(each[1:])) for name, each in seconds.items()}


def ratio(what: str, against: str, ours: float, theirs: float, most: float) -> dict[str, Any]:
    """A line of a table of targets."""
    return {
        "lbmx": what,
        "against": against,
        "ours": ours,
        "theirs": theirs,
        "ratio": ours / theirs,
        "target": most,
        "met": ours / theirs <= most,
    }
