"""The progress bar of every long task."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_PATIENCE = 3.0  # seconds before a task counts as long

Report = Callable[[str, float, float | None], None]


@contextmanager
def progress(verbose: int | bool | None = None) -> Iterator[Report]:
    """Yield `report(description, done, total)`, which draws a bar on standard error.

    With `verbose=None` the bar appears once the task proves long, in a terminal or a notebook.
    A true value shows it at once and leaves it on screen; a false one never shows it.
    """
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=not verbose)
    task = bar.add_task("", total=None)
    wanted = (console.is_terminal or console.is_jupyter) if verbose is None else bool(verbose)
    due = time.monotonic() + (0 if verbose else _PATIENCE)

    def report(description: str, done: float, total: float | None) -> None:
        if wanted and time.monotonic() >= due:
            bar.update(task, description=description, completed=done, total=total)
            bar.start()

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
