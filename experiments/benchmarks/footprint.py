"""What a process keeps: over many shapes, and with a file larger than its memory. Linux only."""

import multiprocessing
import os
import resource
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil

import lbmx
from experiments.benchmarks import timing
from experiments.benchmarks.worker import peak_bytes
from lbmx.data.operators import streamed
from lbmx.metrics import ari


def apart(function: Callable, *arguments: Any) -> Any:
    """Call it in a new process, whose cache of compiled code is empty."""
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, XDG_CACHE_HOME=cache),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(function, *arguments).result()


def _blocks(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return rng.normal(size=(n, d)) + np.eye(3)[rng.integers(3, size=n)][:, rng.integers(3, size=d)]


def _fit_shapes(shapes: np.ndarray, settings: dict, clock: Callable) -> np.ndarray:
    """Each fit's time; and after it, the process's megabytes and memory maps."""
    warnings.simplefilter("ignore")
    rng, lines, process = np.random.default_rng(0), [], psutil.Process()
    for n, d in shapes:
        X, start = _blocks(rng, n, d), clock()
        lbmx.LatentBlockModel(3, random_state=0, **settings).fit(X)
        maps = Path("/proc/self/maps").read_text().count("\n")
        lines.append([clock() - start, process.memory_info().rss / 1e6, maps])
    return np.array(lines).T


def wide(options: Namespace) -> Iterator[dict]:
    """From 10 to 4,000 rows and from 4 to 1,000 columns, with one start each."""
    count = 3 if options.quick else 300
    shapes = np.exp(np.random.default_rng(0).uniform(*np.log([[10, 4], [4e3, 1e3]]), (count, 2)))
    settings = {"init": "kmeans", "n_init": 1}
    _, *kept = apart(_fit_shapes, shapes.astype(int), settings, timing.clock)
    for what, values in zip(("MB", "memory maps"), kept, strict=True):
        _, middle, last = (third.max() for third in np.split(values, 3))
        yield timing.ratio(f"{what}, last third of {count} shapes", "the second", last, middle, 1.1)


def _fit_file(path: Path, allowed: float | None, clock: Callable) -> tuple:
    streamed.LEAST_BYTES = 0
    if allowed:
        resource.setrlimit(resource.RLIMIT_DATA, (int(allowed),) * 2)
    X, start = np.load(path, mmap_mode="r" if allowed else None), clock()
    model = lbmx.LatentBlockModel((4, 4), random_state=0).fit(X)
    return model.row_labels_, model.column_labels_, peak_bytes(), clock() - start


def streaming(options: Namespace) -> Iterator[dict]:
    """The process may allocate 0.8 GB, of which Python and JAX take half. The file has 3.2."""
    allowed, (n, d) = (8e9, (2000, 500)) if options.quick else (8e8, (80_000, 5_000))
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(4, size=n), rng.integers(4, size=d)
    chances = (0.3 + 5 * np.eye(4) / d**0.5)[:, columns]
    with tempfile.TemporaryDirectory() as folder:
        X = np.lib.format.open_memmap(path := Path(folder, "X.npy"), "w+", float, (n, d))
        for top in range(0, n, 1000):
            X[top : top + 1000] = rng.random((1000, d), "f4") < chances[rows[top : top + 1000]]
        size = X.nbytes
        del X
        read, held = (apart(_fit_file, path, limit, timing.clock) for limit in (allowed, None))
    yield timing.ratio("streamed, peak MB", "the file", read[2] / 1e6, size / 1e6, 0.25) | {
        "other labels": sum((a != b).sum() for a, b in zip(read[:2], held[:2], strict=True)),
        "ARI": ari(rows, read[0]),
        "time over that in memory": read[3] / held[3],
    }
