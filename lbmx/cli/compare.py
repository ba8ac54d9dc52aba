"""`lbmx compare`: engines side by side on one file."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

import lbmx
from lbmx.cli import flags

TABLE = "comparison.csv"


@flags.groups(modelling=flags.modelling, reading=flags.reading)
def compare(
    file: flags.File,
    out: Annotated[
        Path | None, Option(metavar="DIR", help=f"A folder in which to write {TABLE} too.")
    ] = None,
    rows: flags.Rows = "auto",
    columns: flags.Columns = "auto",
    engines: Annotated[
        list[str] | None,
        Option(
            "--engines",
            "--engine",
            metavar="NAMES",
            help="Such as vem,cem,gibbs; cem+vem chains two. By default, all seven.",
        ),
    ] = None,
    *,
    modelling: flags.Modelling,
    reading: dict[str, Any],
) -> None:
    """Fit one model with several engines, from the same starts, and print a line for each.

    A range or auto is settled first, by one search.
    """
    from lbmx.cli import results
    from lbmx.files import output

    size = flags.cluster_counts(rows, columns)
    chains = [name.split("+") for name in flags.words(",".join(engines or []))]
    if out is not None:
        results.check_destination(out, file, [TABLE])
    matrix, settings = modelling(lbmx.read(file, **reading))
    if matrix.graph:
        size, settings["directed"] = flags.node_count(size, file), matrix.directed
    estimator = lbmx.StochasticBlockModel if matrix.graph else lbmx.LatentBlockModel
    results.announce(estimator(**settings), matrix, str(file))
    table = lbmx.compare(matrix, size, chains or None, **settings)
    from lbmx.files.report import texts

    models = table.pop("model")
    scores = [results.scores(matrix.classes, model.labels_) for model in models]
    for name in ("ari", "nmi") if scores[0] else ():
        table.insert(table.columns.get_loc("agreement") + 1, name, [x and x[name] for x in scores])
    echo(f"With {texts.clusters(models[0])}:")
    echo(table.round(3).round({"elbo": 1, "icl": 1}).to_string(index=False))
    if out is not None:
        with output.staged(out) as folder:
            output.write_csv(table, folder / TABLE)
        echo(f"Wrote {out / TABLE}")
