"""The grid of a study: designs, their arguments, replicates and methods, to a tidy table."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from lbmx.arguments import at_least
from lbmx.metrics import accuracy
from lbmx.progress import progress
from lbmx.studies.batches import batchable
from lbmx.studies.designs import Design, Sample, draw, streams, unpacked
from lbmx.studies.fingerprints import fingerprint
from lbmx.studies.fits import Fit, check_method, each_fit, taken
from lbmx.studies.grids import COLUMNS, Point, drawing, points, title
from lbmx.studies.journal import Journal, Row
from lbmx.studies.recovery import recovery, true_columns

Measure = Callable[[Any, Sample], Mapping[str, float]]

_MOST_CELLS = 2**24  # of the replicates held at once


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


def _outcome(fit: Fit, sample: Sample, row: Row) -> Row:
    if used := sorted(set(fit.measures) & {*COLUMNS, *row}):
        raise ValueError(f"`measure` gives {used}, which the table has already: rename them.")
    outcome = {"bayes_error": sample.bayes_error, "batched": fit.batched, "failure": fit.failure}
    if fit.labels is not None:
        outcome["error"] = 1 - accuracy(sample.labels, fit.labels)
        outcome["converged"], outcome["clusters"] = fit.converged, len(np.unique(fit.labels))
    return outcome | dict(fit.measures)


class _Job(NamedTuple):
    """Replicates that one method fits in one call, and the rows that they will complete."""

    method: Any
    inspected: bool  # whether the fitted models are needed
    samples: list[Sample]
    rows: list[Row]
    keys: list[str]  # in the journal


def _finish(job: _Job, measure: Measure | None) -> list[tuple[Row, Row, str]]:
    """What a worker does. Each outcome goes back beside its place in the table and its key."""

    def inspect(number: int, model: Any, labels: np.ndarray) -> dict[str, float]:
        sample = job.samples[number]
        errors = recovery(model, labels, sample.truth)
        return errors | dict(measure(model, sample)) if measure else errors

    data, seeds = [sample.data for sample in job.samples], [row["seed"] for row in job.rows]
    fits = each_fit(job.method, data, seeds, inspect if job.inspected else None)
    return list(zip(job.rows, map(_outcome, fits, job.samples, job.rows), job.keys, strict=True))


@dataclass
class _Study:
    """Only the calling process draws the samples, and reads and writes the journal."""

    methods: Mapping[str, Any]
    measured: bool
    journal: Journal | None
    random_state: int
    lines: list[Row] = field(default_factory=list)

    def jobs(self, grid: list[Point], replicates: int) -> Iterator[_Job]:
        for place, point in enumerate(grid):
            width = _MOST_CELLS // (point.n * point.d) or 1
            for start in range(0, replicates, width):
                yield from self._jobs(place, point, range(start, min(start + width, replicates)))

    def _jobs(self, place: int, point: Point, numbers: range) -> Iterator[_Job]:
        """The fits of these replicates that the journal lacks. Those that it has go to `lines`."""
        with drawing(point.labels):
            samples = [draw(point.design, point.n, point.d, i, self.random_state) for i in numbers]
        seeds = [streams(point.n, point.d, i, self.random_state)[1] for i in numbers]
        marks = [
            fingerprint(*x, seed) if self.journal else ""
            for x, seed in zip(samples, seeds, strict=True)
        ]
        inspected = self.measured or any(true_columns(x.truth) is not None for x in samples)
        given = {name for sample in samples for name in unpacked(sample.data)[1]}
        for rank, (name, method) in enumerate(self.methods.items()):
            if unused := sorted(given - set(taken(method, given))):
                warnings.warn(
                    f"The method {name!r} takes no {unused}, and goes without.", stacklevel=2
                )
            todo = []
            for i, sample, seed, mark in zip(numbers, samples, seeds, marks, strict=True):
                row = point.labels | {"method": name, "replicate": i, "seed": seed}
                row["_place"], key = (place, rank, i), f"{mark} {name}"
                if found := self.journal and self.journal.find(name, key, sample, seed):
                    self.lines.append(row | found)
                else:
                    todo.append((sample, row, key))
            size = len(numbers) if batchable(method) and not (inspected or given) else 1
            for at in range(0, len(todo), size):
                yield _Job(method, inspected, *map(list, zip(*todo[at : at + size], strict=True)))

    def add(self, row: Row, outcome: Row, key: str) -> None:
        if self.journal and not outcome["failure"]:
            self.journal.add(row["method"], key, outcome)
        self.lines.append(row | outcome)


def run(
    designs: Mapping[str, Design],
    methods: Mapping[str, Any],
    *,
    n: int | Iterable[int] | None = None,
    d: int | Iterable[int] | None = None,
    grid: Mapping[str, Any] | None = None,
    replicates: int = 30,
    measure: Measure | None = None,
    journal: str | Path | None = None,
    random_state: int = 0,
    verbose: bool | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Fit every method to the same samples of every design, at every point of a grid.

    A sample depends only on its design, point, replicate and `random_state`; `draw` gives it again.

    Parameters
    ----------
    designs : dict
        Name -> `design(rng, n, d)`, which returns a `Sample`, or what `lbmx.simulate` returns.
    methods : dict
        Name -> an object with `fit_predict`, or a function from the data to the rows' labels.
        `fit_replicates` says how each gets its seed, and which run as one batch.
    n, d : int, or several
        The numbers of rows and of columns, unless `grid` has them. Every n is crossed with every d.
    grid : dict, optional
        Name -> values, which are crossed too. A name is a keyword argument of every design, or a
        field such as `TwoGaussians`' `separation`. A dict of values gives each one's label.
    replicates : int
        The number of samples for each design and point.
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
        its reason in `failure`. Each name in `grid` has a column, and the column `grid` lists them.
        Where the truth is a simulation, block models have a `column_error`, and the root mean
        square errors of their matched blocks: `parameter_error`, `mean_error` and the like.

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
    cells = points(designs, n, d, {} if grid is None else grid)
    total = len(cells) * len(methods) * replicates
    kept = None if journal is None else Journal(journal, methods, measure)
    study = _Study(methods, measure is not None, kept, random_state)
    workers = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    with progress(verbose) as report, closing(kept) if kept else nullcontext():
        for done in workers(delayed(_finish)(x, measure) for x in study.jobs(cells, replicates)):
            for row, outcome, key in done:
                study.add(row, outcome, key)
                report(title(cells[row["_place"][0]].labels), len(study.lines), total)
        report("Done", total, total)
    table = pd.DataFrame(sorted(study.lines, key=lambda row: row.pop("_place")))
    order = dict.fromkeys([*cells[0].labels, *COLUMNS, *table])
    return table.reindex(columns=list(order)).astype(COLUMNS)
