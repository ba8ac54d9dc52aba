"""Warnings and expected failures, as one plain line each in the command line's terms."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from lbmx.io.options import flag_of

warned: list[str] = []  # by the running command, for its summary and its page

_EXPECTED = ValueError, OSError, ImportError, MemoryError, NotImplementedError, FloatingPointError
# The library's advice names arguments; a command's user needs the flag.
_AS_FLAGS: dict[str, Any] = {
    r"family=lbmx\.families\.gaussian\(shared_variance=True\)": "--shared-variance",
    r"lbmx\.families\.ordinal\(levels=\[\.\.\.\]\)": "--levels A,B,C",
    r"\b(family|criterion|unstored|engine|dtype)='([\w-]+)'": r"--\1 \2",
    r"\bdirected=True": "--directed",
    r"\bdegree_corrected=True": "--degree-corrected",
    r"`max_iter` or `tol`": "--max-iter",
    r"`(engine|criterion|family|unstored)` must": r"--\1 must",
    r"`effects` must be 'auto', None,": "--effects must be auto, none,",
    r"`(family|effects|batch|offset|missing|shape|engines)`": r"--\1",
    r"`(n_factors|irrelevant_columns|max_time|(row|column)_features)`": lambda x: flag_of(x[1]),
    r"`stray_cells_`": "strays.csv",
    r"`features(\[.*?\])?`": "--features",
    r"Give it the data's names as its index, or pass .*? position": "Give it the data's names",
    r"with n_clusters='auto'": "without --rows",
    r"`n_clusters`": "--rows or --columns",
    r" \((n_samples|n_features)\)": "",
    r"use X\[X\.index\]": "use --graph, which orders them",
    r"give the engine a longer `burn_in` and more `n_draws`": "raise --max-iter",
    r": give the engine more `n_sweeps`": ", so sizes.csv is rough",
    r", or one that takes `exposure`": "",
    r", an object from lbmx\.engines": "",
    r"Spread its rows over several devices with `mesh`\.": "Fit fewer rows.",
    r"make it the index": "give it to --row-names",
    r"\bDrop it, or": "Leave it out with --drop, or",
    r"at most: drop it": "at most: leave it out with --drop",
    r"give every column the same ordered pandas categorical type, or ": "",
    r"Make it NaN to leave it out": "Leave such cells out with --missing inf --missing -inf",
}


def in_flags(message: object) -> str:
    """A message of the library on one line, in the command line's terms."""
    # An error in reading has its flags already, and ends with the arguments for Python.
    text, *arguments = " ".join(str(message).split()).partition(" (in Python: ")
    for argument, flag in _AS_FLAGS.items():
        text = re.sub(argument, flag, text)
    return text + "".join(arguments)


def _warn(message: object, *_: Any, **__: Any) -> None:
    warned.append(text := in_flags(message))
    typer.echo(f"warning: {text}", err=True)


@contextmanager
def in_plain_lines() -> Iterator[None]:
    """What every command runs in."""
    warned.clear()
    with warnings.catch_warnings():
        warnings.showwarning = _warn
        try:
            yield
        except BrokenPipeError:
            raise  # `lbmx ... | head` is no failure, and typer ends it quietly.
        except _EXPECTED as error:
            typer.echo(f"error: {in_flags(str(error) or type(error).__name__)}", err=True)
            raise typer.Exit(1) from error
