"""One VEM iteration against the bare products that it needs, and how it grows."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp
from jax.experimental.sparse import BCSR

import lbmx
from experiments.benchmarks.cases import MODELS, estimator, load, planted
from experiments.benchmarks.timing import least_times, ratio
from lbmx.estimators.label_sets import make_dataset
from lbmx.inference.driver import Driver
from lbmx.inference.partitions import Partition
from lbmx.selection.judging.candidates import candidates

STEPS = 6


def first_problem(model: Any, X: Any) -> Any:
    """That of the model's first candidate."""
    given = model._given(X, None, (None, None), None, None, None)
    data = make_dataset(model, given.terms, given.label_sets)
    cells = candidates(data.terms, [term.matrix for term in data.terms]).groups[0][0]
    return data.task(data.learn(cells)).problem


def iterations(model: Any, X: Any, starts: int = 1) -> tuple[Callable, int]:
    """A function that makes STEPS iterations through the driver; and the bytes that they read."""
    problem, rng = first_problem(model, X), np.random.default_rng(0)
    driver, sizes = Driver(problem, rng, lambda: None), model.n_clusters
    labels = [tuple(map(rng.integers, sizes, [None] * 2, X.shape)) for _ in range(starts)]
    runs = driver.start([Partition(each, sizes) for each in labels], sizes)
    held = sum(x.nbytes for x in jax.tree.leaves((problem, [run.state for run in runs])))
    return lambda: driver.run(lbmx.engines.VEM(), runs, STEPS, 0), held


def operands(X: Any, width: int) -> list[np.ndarray]:
    return [np.random.default_rng(0).random((n, width), np.float32) for n in X.shape]


def host_products(X: Any, width: int) -> Callable:
    (rows, columns), transposed = operands(X, width), X.T.tocsr() if sp.issparse(X) else X.T
    return lambda: (X @ columns, transposed @ rows)


def jax_products(X: Any, width: int) -> Callable:
    """By X and its transpose; for Gaussian cells, by their squares too."""
    rows, columns = map(jax.device_put, operands(X, width))
    if sp.issparse(X):
        held = [BCSR.from_scipy_sparse(x) for x in (X, X.T.tocsr())]
        both = jax.jit(lambda held, rows, columns: (held[0] @ columns, held[1] @ rows))
    else:
        held = [jax.device_put(X), jax.device_put(X**2)]
        both = jax.jit(lambda held, rows, columns: [(x @ columns, rows.T @ x) for x in held])
    return lambda: jax.block_until_ready(both(held, rows, columns))


def per_iteration(what: str, against: str, ours: Callable, theirs: Callable, most: float) -> dict:
    seconds = least_times({"ours": ours, "theirs": theirs}, 3)
    return ratio(what, against, seconds["ours"] / STEPS, seconds["theirs"], most)


def products(options: Namespace) -> Iterator[dict]:
    names = ["binary-sparse"] if options.quick else ["counts-large", "gaussian-large"]
    for name in names:
        X, model, width = load(name).data, estimator(name), MODELS[name][1][0]
        host, most = ("SciPy", 1) if sp.issparse(X) else ("NumPy", 1.5)
        bare = host_products(X, width)
        what = f"{name}, an iteration of"
        yield per_iteration(
            f"{what} 1 start", f"{host}'s two products", iterations(model, X)[0], bare, most
        )
        yield per_iteration(
            f"{what} 8 starts",
            "JAX's products",
            iterations(model, X, 8)[0],
            jax_products(X, 8 * width),
            1.3,
        )
        if sp.issparse(X):
            seconds = least_times({"fit": lambda model=model, X=X: model.fit(X), "bare": bare}, 2)
            yield ratio(f"{name}, a warm fit", "SciPy's two products", *seconds.values(), 100)


def growth(options: Namespace) -> Iterator[dict]:
    """Ten times the entries, in ten times the rows."""
    n = 300 if options.quick else 30_000
    sizes = [planted()["sparse"](rows, 20_000, 20, 100 * rows, 8, False)[0] for rows in (10 * n, n)]
    runs, held = zip(*(iterations(estimator("counts-large"), X) for X in sizes), strict=True)
    seconds = least_times(dict(zip("ab", runs, strict=True)), 3).values()
    what, against = f"{1000 * n:,} events", "a tenth of them"
    yield ratio(f"{what}, an iteration", against, *(each / STEPS for each in seconds), 12)
    yield ratio(f"{what}, MB on the device", against, *(each / 1e6 for each in held), 12)


def levels(options: Namespace) -> Iterator[dict]:
    """Tables of five levels against a binary one; and with 99% of their cells missing."""
    rng, shape = np.random.default_rng(0), (200, 50) if options.quick else (5_000, 500)
    X = rng.integers(5, size=shape).astype(np.float32)
    ratings = np.where(rng.random(shape) < 0.01, X, np.nan)

    def run(family: str, X: np.ndarray) -> tuple[Callable, int]:
        return iterations(lbmx.LatentBlockModel((5, 5), family=family), X)

    binary = run("bernoulli", X % 2)[0]
    for family in ["categorical"] if options.quick else ["categorical", "ordinal"]:
        (full, held), (few, few_held) = run(family, X), run(family, ratings)
        seconds = least_times({"full": full, "binary": binary, "few": few}, 5)
        full_time, binary_time, few_time = (each / STEPS for each in seconds.values())
        yield ratio(f"{family}, an iteration", "Bernoulli", full_time, binary_time, 6)
        yield ratio(f"{family}, 99% missing, an iteration", "none missing", few_time, full_time, 1)
        yield ratio(
            f"{family}, 99% missing, MB on the device",
            "none missing",
            few_held / 1e6,
            held / 1e6,
            0.05,
        )
