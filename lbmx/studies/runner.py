"""The grid of a study: designs, sizes, replicates and methods, to a tidy table."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lbmx.inference.engines.base import at_least
from lbmx.metrics import accuracy
from lbmx.progress import progress
from lbmx.studies.designs import Design, Sample, draw, streams
from lbmx.studies.fits import Fit, check_method, each_fit
from lbmx.studies.journal import Journal, Record, Row
from lbmx.studies.released import fingerprint

Measure = Callable[[Any, Sample], Mapping[str, float]]

_MOST_CELLS = 2**24  # of the replicates held at once
_TYPES = {
    "design": str,
    "n": int,
    "d": int,
    "method": str,
    "replicate": int,
    "seed": int,
    "error": float,
    "bayes_error": float,
    "clusters": "Int64",
    "converged": "boolean",
    "batched": bool,
    "failure": "string",
}


def _sizes(name: str, given: int | Iterable[int]) -> list[int]:
    sizes = list(given) if isinstance(given, Iterable) else [given]
    if not sizes:
        raise ValueError(f"`{name}` lists no size.")
    for size in sizes:
        at_least(1, **{name: size})
    return list(dict.fromkeys(map(int, sizes)))


def _check(designs: Any, methods: Any, measure: Any) -> None:
    for what, named in ("designs", designs), ("methods", methods):
        if not (isinstance(named, Mapping) and named and all(isinstance(x, str) for x in named)):
            raise TypeError(f"`{what}` must be a dict from names to {what}, with at least one.")
    for name, design in designs.items():
        if not callable(design):
            raise TypeError(f"The design {name!r} must be a function of (rng, n, d).")
    for name, method in methods.items():
        check_method(method, f"The method {name!r}")
    if not (measure is None or callable(measure)):
        raise TypeError("`measure` must be a function of (model, sample).")


def _outcome(fit: Fit, sample: Sample) -> Row:
    if taken := sorted(set(fit.measures) & set(_TYPES)):
        raise ValueError(f"`measure` gives {taken}, which the table has already: rename them.")
    row: Row = {"bayes_error": sample.bayes_error, "batched": fit.batched, "failure": fit.failure}
    if fit.labels is not None:
        row["error"], row["converged"] = 1 - accuracy(sample.labels, fit.labels), fit.converged
        row["clusters"] = len(np.unique(fit.labels))
    return row | dict(fit.measures)


def _rows(
    methods: Mapping[str, Any],
    samples: Mapping[int, Sample],
    seeds: Mapping[int, int],
    measure: Measure | None,
    records: Mapping[str, Record],
) -> Iterator[Row]:
    """Every method on these replicates: from the journal if it has the row, else by a fit."""
    marks = {i: fingerprint(sample[:3], seeds[i]) for i, sample in samples.items() if records}
    for name, method in methods.items():
        keys = {i: records[name].key(samples[i], mark) for i, mark in marks.items()}
        found = {i: records[name].find(keys[i], mark) for i, mark in marks.items()}
        todo = [i for i in samples if not found.get(i)]
        fits = each_fit(
            method,
            [samples[i].data for i in todo],
            [seeds[i] for i in todo],
            None if measure is None else lambda j, model, at=todo: measure(model, samples[at[j]]),  # type: ignore[misc]
        )
        for i, sample in samples.items():
            row = found.get(i) or _outcome(next(fits), sample)
            if records and not (found[i] or row["failure"]):
                records[name].add(keys[i], row)
            yield {"method": name, "replicate": i, "seed": seeds[i]} | row


def run(
    designs: Mapping[str, Design],
    methods: Mapping[str, Any],
    *,
    n: int | Iterable[int],
    d: int | Iterable[int],
    replicates: int = 30,
    measure: Measure | None = None,
    journal: str | Path | None = None,
    random_state: int = 0,
    verbose: bool | None = None,
) -> pd.DataFrame:
    """Fit every method to the same samples of every design, at every n and d.

    A sample depends only on its design, n, d, replicate and `random_state`; `draw` gives it again.

    Parameters
    ----------
    designs : dict
        Name -> `design(rng, n, d)`, which returns a `Sample`, or what `lbmx.simulate` returns.
    methods : dict
        Name -> an object with `fit_predict`, or a function from the data to the rows' labels.
        `fit_replicates` says how each gets its seed, and which run as one batch.
    n, d : int, or several
    replicates : int
    measure : callable, optional
        `measure(model, sample)` gives more columns, as a dict of numbers. It needs each fitted
        model, so the replicates go one by one. A function's model is what it returned.
    journal : path, optional
        A file that takes each row as it is finished. Run again, the study fits only what is not in
        it: what is new, what failed, and what has other data, settings or code than before.
    random_state : int
    verbose : bool, optional
        Whether to show progress. By default, on long studies in a terminal or a notebook.

    Returns
    -------
    DataFrame
        A row for each `design`, `n`, `d`, `method` and `replicate`, with the method's `seed`, its
        `error` (the share of rows misassigned under the best matching), the `bayes_error`, the
        number of `clusters` found, `converged` and `batched`. A fit that raised has no error, and
        its reason in `failure`.

    Examples
    --------
    >>> from sklearn.cluster import KMeans
    >>> from lbmx.studies import DESIGNS
    >>> table = run({"M1": DESIGNS["M1"]}, {"k-means": KMeans(2)}, n=30, d=[1, 99], replicates=4)
    >>> len(table), table.query("d == 99").error.tolist()
    (8, [0.0, 0.0, 0.0, 0.0])
    """
    _check(designs, methods, measure)
    at_least(1, replicates=replicates)
    at_least(0, random_state=random_state)
    cells = list(product(designs, _sizes("n", n), _sizes("d", d)))
    lines, total, records = list[Row](), len(cells) * len(methods) * replicates, {}
    if journal is not None:
        kept = Journal(journal)
        records = {name: Record(kept, name, method, measure) for name, method in methods.items()}
    with progress(verbose) as report:
        for name, rows, columns in cells:
            place, first = {"design": name, "n": rows, "d": columns}, len(lines)
            text, width = f"{name}, n = {rows}, d = {columns}", _MOST_CELLS // (rows * columns) or 1
            for start in range(0, replicates, width):
                numbers = range(start, min(start + width, replicates))
                try:
                    samples = {
                        i: draw(designs[name], rows, columns, i, random_state) for i in numbers
                    }
                except Exception as error:
                    error.add_note(f"While drawing the design {text}.")
                    raise
                seeds = {i: streams(rows, columns, i, random_state)[1] for i in numbers}
                for row in _rows(methods, samples, seeds, measure, records):
                    lines.append(place | row)
                    report(text, len(lines), total)
            lines[first:] = sorted(lines[first:], key=lambda x: list(methods).index(x["method"]))
    if unchecked := [name for name, record in records.items() if record.unchecked]:
        warnings.warn(
            f"The rows of {unchecked} come from a journal of lbmx 0.1, which kept no record of "
            "your code. If a method or `measure` has been edited since, they are stale: use a new "
            "journal to refit them.",
            stacklevel=2,
        )
    table = pd.DataFrame(lines)
    return table.reindex(columns=list(dict.fromkeys([*_TYPES, *table]))).astype(_TYPES)
