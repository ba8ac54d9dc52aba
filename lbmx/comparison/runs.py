"""Several fits in turn: timed, scored, named in the progress bar, and kept if they are stopped."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from jax import monitoring

from lbmx.comparison.held_out import HeldOut
from lbmx.data.named import NamedMatrix
from lbmx.progress import progress


class Timed(NamedTuple):
    name: str
    model: Any
    compile_time: float
    run_time: float
    scores: Any  # of the held-out cells, if there are any

    @property
    def held_out(self) -> float:
        return float(self.scores.mean())


@contextmanager
def _compiling() -> Iterator[Callable[[], float]]:
    """Yield a function that gives the seconds which JAX has spent compiling in this thread."""
    spans, thread = list[tuple[float, float]](), threading.get_ident()

    def listen(event: str, start_time: float, end_time: float, **_: Any) -> None:
        if event.startswith("/jax/core/compile/") and threading.get_ident() == thread:
            spans.append((start_time, end_time))

    def seconds() -> float:
        total, reached = 0.0, -np.inf
        for start, end in sorted(spans):  # one trace may lie inside another
            total, reached = total + max(end - max(start, reached), 0), max(reached, end)
        return total

    monitoring.register_event_time_span_listener(listen)
    try:
        yield seconds
    finally:
        monitoring.unregister_event_time_span_listener(listen)


def _fit(name: str, model: Any, X: NamedMatrix, covariates: Any, cells: HeldOut | None) -> Timed:
    own = model.verbose
    with warnings.catch_warnings(record=True) as caught, _compiling() as compiling:
        warnings.simplefilter("always")
        began = time.perf_counter()
        model.set_params(verbose=False).fit(X, covariates=covariates).set_params(verbose=own)
        seconds = time.perf_counter() - began
    for each in caught:
        warnings.warn(f"{name}: {each.message}", each.category, stacklevel=4)
    scores = cells and cells.scores(model, covariates)
    return Timed(name, model, compiling(), max(seconds - compiling(), 1e-6), scores)


def fit_each(
    jobs: Sequence[tuple[str, Any, Any]],
    X: NamedMatrix,
    cells: HeldOut | None,
    verbose: Any,
    skipped: tuple[type[Exception], ...] = (),
) -> list[Timed]:
    """Fit each (name, estimator, covariates). After Ctrl-C, those that have finished.

    A fit that raises one of the `skipped` errors is left out.
    """
    done: list[Timed] = []
    stop = threading.Event()
    with progress(verbose) as report:

        def show() -> None:
            report(f"Fitting {jobs[min(len(done), len(jobs) - 1)][0]}", len(done), len(jobs))

        def keep_showing() -> None:  # the bar may fall due in the middle of a fit
            while not stop.wait(1):
                show()

        (clock := threading.Thread(target=keep_showing, daemon=True)).start()
        try:
            for name, model, covariates in jobs:
                show()
                with suppress(*skipped):
                    done.append(_fit(name, model, X, covariates, cells))
        except KeyboardInterrupt:
            if not done:
                raise
            message = (
                f"Stopped while fitting {name}: the table has {len(done)} of {len(jobs)} fits."
            )
            warnings.warn(message, stacklevel=3)
        except Exception as error:
            error.add_note(f"While fitting {name}.")
            raise
        finally:
            stop.set()
            clock.join()
    return done
