"""`lbmx compare`: engines side by side on one file."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

import lbmx
from lbmx.cli import flags
from lbmx.io.options import Options

TABLE, LATEX, FIGURE = "comparison.csv", "comparison.tex", "comparison.png"


@flags.groups(modelling=flags.modelling, reading=flags.reading)
def compare(
    file: flags.File,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help=f"A folder in which to write {TABLE}, {LATEX} and {FIGURE}."),
    ] = None,
    rows: flags.Rows = "auto",
    columns: flags.Columns = "auto",
    engines: Annotated[
        list[str] | None,
        Option(
            "--engines",
            "--engine",
            metavar="NAMES",
            help="Such as vem,cem,gibbs; cem+vem chains two. By default, all that suit the model.",
        ),
    ] = None,
    seeds: Annotated[
        int, Option(metavar="N", min=1, help="Fit each engine N times, and give the spread.")
    ] = 1,
    held_out: Annotated[
        float | None,
        Option(metavar="SHARE", help="Hide this share of the cells, and score each fit on them."),
    ] = None,
    *,
    modelling: flags.Modelling,
    reading: Options,
) -> None:
    """Fit one model with several engines, from the same starts, and print a line for each.

    A range or auto is settled first, by one search. Ctrl-C keeps the fits that have finished.
    """
    import numpy as np

    from lbmx.cli import inputs, results
    from lbmx.io import output
    from lbmx.io.destination import Destination
    from lbmx.reporting import texts

    counts = flags.cluster_counts(rows, columns)
    chains = [name.split("+") for name in flags.words(",".join(engines or []))]
    if out is not None:
        destination = Destination.checked(out, "compare", [TABLE, LATEX, FIGURE], file)
    matrix, settings = modelling(inputs.read_one(file, reading))
    model = inputs.estimator(matrix, counts, file, settings)
    results.announce(model, matrix, str(file))
    labels = None
    if matrix.classes is not None and (known := matrix.classes.astype(str) != "").any():
        labels = np.where(known, matrix.classes.astype(str).astype(object), None)
    size = model.n_clusters
    table = lbmx.compare(
        matrix, size, chains or None, labels=labels, n_seeds=seeds, held_out=held_out, **settings
    )
    echo(f"With {texts.clusters(table['model'][0])}:")
    figures = table.drop(columns="model")
    echo(figures.round(3).round({"elbo": 1, "icl": 1}).to_string(index=False))
    if out is not None:
        from matplotlib.figure import Figure

        figure = Figure((6.4, 4.2), layout="constrained")
        lbmx.plot.engines(table, ax=figure.add_subplot())
        with destination.writing() as folder:
            output.write_csv(figures, folder / TABLE)
            figures.to_latex(folder / LATEX)
            figure.savefig(folder / FIGURE, dpi=200)
        echo(f"Wrote {TABLE}, {LATEX} and {FIGURE} in {out}")
