"""The grid of a study: designs, sizes, replicates and methods, to a tidy table."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from lbmx.arguments import at_least
from lbmx.metrics import accuracy
from lbmx.progress import progress
from lbmx.studies.batches import batchable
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


class _Job(NamedTuple):
    """Replicates that one method fits in one call, and the rows that they will complete."""

    method: Any
    samples: list[Sample]
    rows: list[Row]
    keys: list[str]  # in the journal


def _finish(job: _Job, measure: Measure | None) -> list[tuple[Row, Row, str]]:
    """What a worker does. Each outcome goes back beside its place in the table and its key."""
    fits = each_fit(
        job.method,
        [sample.data for sample in job.samples],
        [row["seed"] for row in job.rows],
        measure and (lambda i, model: measure(model, job.samples[i])),
    )
    return list(zip(job.rows, map(_outcome, fits, job.samples), job.keys, strict=True))


@dataclass
class _Study:
    """Only the calling process draws the samples, and reads and writes the journal."""

    designs: Mapping[str, Design]
    methods: Mapping[str, Any]
    measure: Measure | None
    records: Mapping[str, Record]
    random_state: int
    lines: list[Row] = field(default_factory=list)

    def jobs(self, cells: Iterable[tuple[str, int, int]], replicates: int) -> Iterator[_Job]:
        for design, n, d in cells:
            width = _MOST_CELLS // (n * d) or 1
            for start in range(0, replicates, width):
                yield from self._jobs(design, n, d, range(start, min(start + width, replicates)))

    def _jobs(self, design: str, n: int, d: int, numbers: range) -> Iterator[_Job]:
        """The fits of these replicates that the journal lacks. Those that it has go to `lines`."""
        try:
            samples = {i: draw(self.designs[design], n, d, i, self.random_state) for i in numbers}
        except Exception as error:
            error.add_note(f"While drawing the design {design}, n = {n}, d = {d}.")
            raise
        seeds = {i: streams(n, d, i, self.random_state)[1] for i in numbers}
        marks = {i: fingerprint(samples[i][:3], seeds[i]) for i in numbers if self.records}
        for name, method in self.methods.items():
            record, todo = self.records.get(name), []
            for i, sample in samples.items():
                row = {"design": design, "n": n, "d": d, "method": name}
                row |= {"replicate": i, "seed": seeds[i]}
                key = record.key(sample, marks[i]) if record else ""
                if found := record and record.find(key, marks[i]):
                    self.lines.append(row | found)
                else:
                    todo.append((sample, row, key))
            size = len(numbers) if self.measure is None and batchable(method) else 1
            for at in range(0, len(todo), size):
                yield _Job(method, *map(list, zip(*todo[at : at + size], strict=True)))

    def add(self, row: Row, outcome: Row, key: str) -> None:
        if self.records and not outcome["failure"]:
            self.records[row["method"]].add(key, outcome)
        self.lines.append(row | outcome)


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
    n_jobs: int | None = None,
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
        The numbers of rows and of columns. Every n is crossed with every d.
    replicates : int
        The number of samples for each design, n and d.
    measure : callable, optional
        `measure(model, sample)` gives more columns, as a dict of numbers. It needs each fitted
        model, so the replicates go one by one. A function's model is what it returned.
    journal : path, optional
        A file that takes each row as it is finished. Run again, the study fits only what is not in
        it: what is new, what failed, and what has other data, settings or code than before.
    random_state : int
        The study's seed, from which every sample and every method's seed follow.
    verbose : bool, optional
        Whether to show progress. By default, on long studies in a terminal or a notebook.
    n_jobs : int, optional
        The number of workers, as in joblib. By default there is none, unless the call is inside
        `joblib.parallel_config`; there `backend="dask"` spreads the fits over a cluster.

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
    total, records = len(cells) * len(methods) * replicates, {}
    if journal is not None:
        kept = Journal(journal)
        records = {name: Record(kept, name, method, measure) for name, method in methods.items()}
    study = _Study(designs, methods, measure, records, random_state)
    workers = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    with progress(verbose) as report:
        for done in workers(delayed(_finish)(x, measure) for x in study.jobs(cells, replicates)):
            for row, outcome, key in done:
                study.add(row, outcome, key)
                report("{design}, n = {n}, d = {d}".format(**row), len(study.lines), total)
        report("Done", total, total)
    places = {place: i for i, place in enumerate(product(cells, methods))}
    lines = sorted(
        study.lines,
        key=lambda x: (places[(x["design"], x["n"], x["d"]), x["method"]], x["replicate"]),
    )
    if unchecked := [name for name, record in records.items() if record.unchecked]:
        warnings.warn(
            f"The rows of {unchecked} come from a journal of lbmx 0.1, which kept no record of "
            "your code. If a method or `measure` has been edited since, they are stale: use a new "
            "journal to refit them.",
            stacklevel=2,
        )
    table = pd.DataFrame(lines)
    return table.reindex(columns=list(dict.fromkeys([*_TYPES, *table]))).astype(_TYPES)
