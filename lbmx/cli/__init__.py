"""The `lbmx` command: one module per command, each importing its heavy modules only when run."""

import _thread
import functools
import gc
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from lbmx import __version__
from lbmx.cli import flags
from lbmx.cli.check import check, compare_models
from lbmx.cli.compare import compare
from lbmx.cli.cut import cut
from lbmx.cli.demo import demo
from lbmx.cli.fit import fit
from lbmx.cli.link import link
from lbmx.cli.predict import predict
from lbmx.cli.simulate import simulate
from lbmx.cli.words import words

_EXPECTED = ValueError, OSError, ImportError, MemoryError, NotImplementedError, FloatingPointError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback(invoke_without_command=True)
def _root(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Cluster the rows and columns of a matrix, or the nodes of a graph."""
    if version:
        typer.echo(f"lbmx {__version__}")
        raise typer.Exit


def _say(kind: str, message: object) -> None:
    typer.echo(f"{kind}: {flags.in_flags(message)}", err=True)


def _warn(message: object, *_: Any, **__: Any) -> None:
    _say("warning", message)


def _register(command: Callable[..., None]) -> None:
    """Add a command whose warnings and expected failures are one plain line each."""

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        with warnings.catch_warnings():
            warnings.showwarning = _warn
            try:
                command(*args, **kwargs)
            except BrokenPipeError:
                raise  # `lbmx ... | head` is no failure, and typer ends it quietly.
            except _EXPECTED as error:
                _say("error", str(error) or type(error).__name__)
                raise typer.Exit(1) from error

    app.command()(run)


for _command in (demo, fit, link, cut, predict, check, compare, compare_models, simulate, words):
    _register(_command)


def _repeat_interrupt(ignored: Any) -> None:
    """Ctrl-C during a garbage collection lands in JAX's callback, where Python would drop it."""
    if ignored.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(ignored)


def main() -> None:
    """Run the command line. Tests call `app`, which leaves the process's settings alone."""
    sys.unraisablehook = _repeat_interrupt
    gc.set_threshold(50_000)  # imports and tracing make many objects, and little garbage
    app(prog_name="lbmx")
