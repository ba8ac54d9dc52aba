"""`lbmx fit`: from a file to its clusters."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import lbmx
from lbmx.cli import flags, timed


@flags.groups(
    timing=timed.timing, fitting=flags.fitting, modelling=flags.modelling, reading=flags.reading
)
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
    *,
    timing: dict[str, Any] | None,
    fitting: dict[str, Any],
    modelling: flags.Modelling,
    reading: dict[str, Any],
) -> None:
    """Cluster a matrix's rows and columns, or a graph's nodes.

    Writes report.html, rows.csv, columns.csv, blocks.csv, summary.json and model.lbmx. The file's
    layout is worked out from its content; where that is ambiguous, the error names the flag to add.
    """
    from lbmx.cli import inputs, results
    from lbmx.io.options import Options

    counts = flags.cluster_counts(rows, columns)
    beside = (Path(text) for text in (batch, offset) if text)
    destination = results.destination(out, file, row_features, column_features, *beside)
    with results.noting_warnings() as noted:
        if timing:
            others = row_features, column_features, batch, offset, irrelevant_columns, n_factors
            if any(each is not None for each in others):
                raise ValueError(
                    "--time takes no features, batches, offset, factors or irrelevant columns"
                )
            model, steps, times = timed.prepare(file, counts, timing | fitting, modelling, reading)
            results.fit_and_write(model, steps, str(file), destination, noted, times=times)
            return
        options, given = inputs.beside(file, Options(**reading), batch=batch, offset=offset)
        layers = inputs.read_layers(file, options)
        X, settings = modelling(next(iter(layers.values())))
        settings |= fitting
        by_row, by_column = inputs.features(row_features), inputs.features(column_features)
        parts = {"irrelevant_columns": irrelevant_columns, "n_factors": n_factors}
        parts = {name: value for name, value in parts.items() if value is not None}
        refused = [*parts, *(name for name in given if name == "batch" or None not in layers)]
        if X.graph and refused:
            raise ValueError(f"{file} is a graph, to which `{refused[0]}` does not apply")
        if not X.graph:
            model = lbmx.LatentBlockModel(counts, **settings, **parts)
            given |= {"row_features": by_row, "column_features": by_column}
        elif column_features:
            raise ValueError(f"{file} is a graph, whose nodes --features explains")
        elif None in layers:
            size, given = flags.node_count(counts, file), given | {"features": by_row}
            model = lbmx.StochasticBlockModel(size, directed=X.directed, **settings)
        else:
            X = {("nodes", "nodes", name): layer for name, layer in layers.items()}
            model = lbmx.MultipartiteBlockModel(flags.node_count(counts, file), **settings)
            given = {"features": {"nodes": by_row}}
        results.fit_and_write(model, X, str(file), destination, noted, **given)
