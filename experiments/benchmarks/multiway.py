"""MFA against prince, CP and Tucker against TensorLy, and the memory of a large MFA.

    python -m experiments.benchmarks.multiway [--embeddings DIR/embeddings.npz] [--quick]

The data is what `lbmx words` kept in DIR, or else a generated tensor of 583 x 12 x 768. Each time
is the least of several warm runs, taken in turn with the peer's. A peer that is not installed is
left out; `pip install -e ".[benchmark]"` brings both.
"""

import argparse
import resource
import sys
import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from lbmx.multiway import CP, MFA, Tucker

Row = dict[str, Any]


def generated(n: int, layers: int, width: int) -> np.ndarray:
    """Like embeddings: a slowly falling spectrum, and layers that drift from one to the next."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((n, 64), np.float32) / np.arange(1, 65, dtype=np.float32) ** 0.5
    loadings = rng.standard_normal((64, width), np.float32)
    tensor = np.empty((n, layers, width), np.float32)
    for layer in range(layers):
        loadings = 0.9 * loadings + 0.44 * rng.standard_normal(loadings.shape, np.float32)
        for top in range(0, n, 1000):
            signal = factors[top : top + 1000] @ loadings
            tensor[top : top + 1000, layer] = signal + rng.standard_normal(signal.shape, np.float32)
    return tensor


def race(runs: dict[str, Callable[[], Any]], repeats: int) -> dict[str, tuple[float, Any]]:
    """Each function's least time and its result. The first round only warms up."""
    results = {name: run() for name, run in runs.items()}
    seconds = dict.fromkeys(runs, np.inf)
    for _ in range(repeats):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    return {name: (seconds[name], results[name]) for name in runs}


def standardised(X: np.ndarray) -> np.ndarray:
    X = X.astype(float)
    return (X - X.mean(0)) / X.std(0)


def mfa_rows(X: np.ndarray, rank: int, repeats: int) -> list[Row]:
    """The error is that of the worst component, against a full SVD in float64."""
    blocks = [block / np.linalg.norm(block, 2) for block in standardised(X).swapaxes(0, 1)]
    vectors, values, _ = np.linalg.svd(np.hstack(blocks), full_matrices=False)
    exact = (vectors * values)[:, :rank] * len(X) ** 0.5

    def error(scores: np.ndarray) -> float:
        aligned = scores * np.sign((scores * exact).sum(0))
        return (np.linalg.norm(aligned - exact, axis=0) / np.linalg.norm(exact, axis=0)).max()

    runs = {"lbmx": lambda: MFA(rank).fit_transform(X)}
    if find_spec("prince"):
        import prince

        names = [
            [f"{kind}{i}" for i in range(X.shape[axis])] for axis, kind in ((1, "l"), (2, "d"))
        ]
        table = pd.DataFrame(X.reshape(len(X), -1), columns=pd.MultiIndex.from_product(names))

        def theirs(engine: str) -> np.ndarray:
            model = prince.MFA(n_components=rank, engine=engine, random_state=0)
            return model.fit(table, groups=names[0]).row_coordinates(table).to_numpy()

        runs |= {"prince": lambda: theirs("sklearn"), "prince, exact": lambda: theirs("scipy")}
    return [
        {"method": "MFA", "tool": tool, "seconds": seconds, "error": error(scores)}
        for tool, (seconds, scores) in race(runs, repeats).items()
    ]


def tensor_rows(method: type[CP | Tucker], X: np.ndarray, rank: int, repeats: int) -> list[Row]:
    """The error is the residuals' norm over the data's. Both tools get float32, standardised."""
    X = standardised(X).astype(np.float32)

    def ours() -> list[np.ndarray]:
        model = method(rank).fit(X)
        core = model.weights_ if method is CP else model.core_
        return [core, model.row_factor_, model.block_factor_, model.feature_factor_]

    def theirs() -> list[np.ndarray]:
        from tensorly.decomposition import parafac, tucker

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Trying to compute SVD")
            ranks = [min(rank, size) for size in X.shape]
            core, factors = parafac(X, rank, random_state=0) if method is CP else tucker(X, ranks)
        return [core, *factors]

    def error(parts: list[np.ndarray]) -> float:
        formula = "p,np,bp,wp->nbw" if method is CP else "pqr,np,bq,wr->nbw"
        fitted = np.einsum(formula, *(part.astype(float) for part in parts), optimize=True)
        return np.linalg.norm(X - fitted) / np.linalg.norm(X.astype(float))

    runs = {"lbmx": ours} | ({"TensorLy": theirs} if find_spec("tensorly") else {})
    return [
        {"method": method.__name__, "tool": tool, "seconds": seconds, "error": error(parts)}
        for tool, (seconds, parts) in race(runs, repeats).items()
    ]


def memory(shape: tuple[int, int, int], rank: int) -> str:
    """The peak of the whole process, so this must run before anything else."""
    X = generated(*shape)
    MFA(rank).fit(X)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return (
        f"MFA of {shape}: the process peaked at {peak / 1e9:.2f} GB, input included, which is "
        f"{peak / X.nbytes:.2f} times the input."
    )


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--embeddings", help="an embeddings.npz written by `lbmx words`")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    options = parser.parse_args(arguments)
    shape, rank = ((40, 3, 20), 5) if options.quick else ((583, 12, 768), 15)
    repeats = 1 if options.quick else options.repeats

    print(memory(shape if options.quick else (50_000, *shape[1:]), rank), flush=True)
    X = np.load(options.embeddings)["states"][:, 1:] if options.embeddings else generated(*shape)
    X = np.ascontiguousarray(X)
    rows = mfa_rows(X, rank, repeats)
    for method in CP, Tucker:
        rows += tensor_rows(method, X, rank, repeats)
    table = pd.DataFrame(rows)
    table["time over lbmx's"] = table["seconds"] / table.groupby("method").seconds.transform(
        "first"
    )
    print(f"{X.shape}, {rank} components")
    print(table.to_string(index=False, float_format="{:.5g}".format))
    return table


if __name__ == "__main__":
    main()
