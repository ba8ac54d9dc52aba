"""`lbmx fit`: from a file to its clusters."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import lbmx
from lbmx.cli import flags
from lbmx.io.options import Options

# The flag of each setting that a dynamic model lacks, and its value where the flag is not given.
_NOT_OVER_TIME = {
    "degree_corrected": ("--degree-corrected", None),
    "missing": ("--informative-gaps", "at_random"),
    "dtype": ("--dtype", "float32"),
    "max_time": ("--max-time", None),
}


@flags.groups(reading=flags.timed_reading, fitting=flags.fitting, modelling=flags.modelling)
def fit(
    file: flags.File,
    out: flags.Out,
    rows: flags.Rows = "auto",
    columns: flags.Columns = "auto",
    row_features: flags.Features = None,
    column_features: Annotated[
        Path | None, Option(metavar="FILE", help="A table that explains the columns' clusters.")
    ] = None,
    batch: flags.Batch = None,
    offset: flags.Offset = None,
    irrelevant_columns: Annotated[
        bool | None,
        Option(
            "--irrelevant-columns/--no-irrelevant-columns",
            help="Set aside columns that tell nothing of the rows. By default, tried on wide data.",
        ),
    ] = None,
    n_factors: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Continuous factors beside the blocks; likewise tried."),
    ] = None,
    transitions: Annotated[
        Literal["markov", "independent"] | None,
        Option(help="Whether an item's cluster depends on its last one. By default, markov."),
    ] = None,
    *,
    fitting: dict[str, Any],
    modelling: flags.Modelling,
    reading: Options,
) -> None:
    """Cluster a matrix's rows and columns, or a graph's nodes.

    Writes report.html, rows.csv, columns.csv, blocks.csv, summary.json and model.lbmx. The file's
    layout is worked out from its content; where that is ambiguous, the error names the flag to add.
    """
    from lbmx.cli import inputs, results
    from lbmx.io.reading import read_periods

    counts = flags.cluster_counts(rows, columns)
    beside = (Path(text) for text in (batch, offset) if text)
    destination = results.destination(out, file, row_features, column_features, *beside)
    if reading.time is not None:
        others = row_features, column_features, batch, offset, irrelevant_columns, n_factors
        if any(each is not None for each in others):
            raise ValueError(
                "--time takes no features, batches, offset, factors or irrelevant columns"
            )
        steps, times = read_periods(file, reading)
        size = flags.node_count(counts, file) if steps[0].graph else counts
        model = _over_time(size, steps[0].graph, transitions, modelling(steps[0])[1] | fitting)
        return results.fit_and_write(model, steps, str(file), destination, times=times)
    if transitions:
        raise ValueError("--transitions needs --time COLUMN")

    options, given = inputs.beside(file, reading, batch=batch, offset=offset)
    layers = inputs.read_layers(file, options)
    X, settings = modelling(next(iter(layers.values())))
    by_row, by_column = inputs.features(row_features), inputs.features(column_features)
    parts = {"irrelevant_columns": irrelevant_columns, "n_factors": n_factors}
    parts = {name: value for name, value in parts.items() if value is not None}
    refused = [*parts, *(name for name in given if name == "batch" or None not in layers)]
    if X.graph and refused:
        raise ValueError(f"{file} is a graph, to which `{refused[0]}` does not apply")
    if X.graph and column_features:
        raise ValueError(f"{file} is a graph, whose nodes --features explains")
    if None in layers:
        model = inputs.estimator(X, counts, file, settings | fitting | parts)
        by_side = {"row_features": by_row, "column_features": by_column}
        given |= {"features": by_row} if X.graph else by_side
    else:
        X = {("nodes", "nodes", name): layer for name, layer in layers.items()}
        model = lbmx.MultipartiteBlockModel(flags.node_count(counts, file), **settings, **fitting)
        given = {"features": {"nodes": by_row}}
    results.fit_and_write(model, X, str(file), destination, **given)


def _over_time(size: Any, graph: bool, transitions: str | None, settings: dict[str, Any]) -> Any:
    for name, (flag, usual) in _NOT_OVER_TIME.items():
        if settings[name] != usual:
            raise ValueError(f"{flag} cannot go with --time")
    names = "family", "effects", "engine", "criterion", "random_state"
    kept = {name: settings[name] for name in names}
    kept |= {"max_iter": settings["max_iter"]} if settings["max_iter"] else {}
    return lbmx.DynamicBlockModel(size, graph=graph, transitions=transitions or "markov", **kept)
