"""The `lbmx` command: one module per command, each importing its heavy modules only when run."""

import _thread
import gc
import sys
import threading
from typing import Annotated, Any

import typer

from lbmx import __version__
from lbmx.cli.check import check, compare_models
from lbmx.cli.compare import compare
from lbmx.cli.cut import cut
from lbmx.cli.demo import demo
from lbmx.cli.fit import fit
from lbmx.cli.link import link
from lbmx.cli.messages import in_plain_lines
from lbmx.cli.predict import predict
from lbmx.cli.simulate import simulate
from lbmx.cli.words import words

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


for _command in (demo, fit, link, cut, predict, check, compare, compare_models, simulate, words):
    app.command()(in_plain_lines()(_command))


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
