"""`lbmx fit --time`: a list of pairs, fitted period by period."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import lbmx
from lbmx.cli import flags

# The flag of each setting that a dynamic model lacks, and its value where the flag is not given.
_LACKING = {
    "degree_corrected": ("--degree-corrected", None),
    "missing": ("--informative-gaps", "at_random"),
    "dtype": ("--dtype", "float32"),
    "criterion": ("--criterion", "auto"),
    "max_time": ("--max-time", None),
}
Time = Annotated[
    str | None,
    Option(
        metavar="COLUMN",
        help="Each pair's time, a number or a date. Items may then change cluster over time.",
    ),
]
Period = Annotated[
    str | None,
    Option(
        metavar="WIDTH",
        help="The length of a period, such as 3600, or for dates 6h or 7d. By default each time "
        "is a period.",
    ),
]


def timing(
    time: Time = None,
    period: Period = None,
    transitions: Annotated[
        Literal["markov", "independent"] | None,
        Option(help="Whether an item's cluster depends on its last one. By default, markov."),
    ] = None,
) -> dict[str, Any] | None:
    """How a file is divided into periods, if it is."""
    if time is None and (period or transitions):
        raise ValueError(f"--{'period' if period else 'transitions'} needs --time COLUMN")
    if time is None:
        return None
    return {"time": time, "period": period, "transitions": transitions or "markov"}


def prepare(
    file: Path, counts: tuple, flagged: dict[str, Any], modelling: flags.Modelling, reading: dict
) -> tuple[Any, list, Any]:
    """The estimator, the periods and their times. `flagged` has the flags of time and of search."""
    from lbmx.io.options import Options
    from lbmx.io.reading import read_periods

    steps, times = read_periods(file, Options(**reading, time=flagged["time"]), flagged["period"])
    settings, graph = modelling(steps[0])[1] | flagged, steps[0].graph
    for name, (flag, usual) in _LACKING.items():
        if settings[name] != usual:
            raise ValueError(f"{flag} cannot go with --time")
    kept = {x: settings[x] for x in ("transitions", "family", "effects", "engine", "random_state")}
    kept |= {"max_iter": settings["max_iter"]} if settings["max_iter"] else {}
    size = flags.node_count(counts, file) if graph else counts
    return lbmx.DynamicBlockModel(size, graph=graph, **kept), steps, times
