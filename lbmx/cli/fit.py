"""`lbmx fit`: from a file to its clusters."""

from typing import Annotated, Any, Literal

from typer import Option

import lbmx
from lbmx.cli import flags


@flags.groups(modelling=flags.modelling, reading=flags.reading)
def fit(
    file: flags.File,
    out: flags.Out,
    rows: flags.Rows = "auto",
    columns: flags.Columns = "auto",
    engine: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The inference method: vem, cem, sem-gibbs, sgd-gibbs, gibbs, v-bayes or "
            "mean-field. Several with commas run one after another.",
        ),
    ] = "vem",
    criterion: Annotated[
        Literal["auto", "icl", "icl_exact", "icl_bic", "bic", "held_out"],
        Option(
            help="What chooses the numbers of clusters. auto is ICL where the model fits, and "
            "elsewhere the elbow of the likelihood."
        ),
    ] = "auto",
    max_time: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Stop the search then, and keep the best model so far."),
    ] = None,
    *,
    modelling: flags.Modelling,
    reading: dict[str, Any],
) -> None:
    """Cluster a matrix's rows and columns, or a graph's nodes.

    Writes report.html, rows.csv, columns.csv, blocks.csv, summary.json and model.lbmx. The file's
    layout is worked out from its content; where that is ambiguous, the error names the flag to add.
    """
    from lbmx.cli import results

    counts, chain = flags.cluster_counts(rows, columns), flags.words(engine)
    results.check_destination(out, file)
    with results.noting_warnings() as noted:
        matrix, settings = modelling(lbmx.read(file, **reading))
        settings |= {"engine": chain[0] if len(chain) == 1 else chain}
        settings |= {"criterion": criterion, "max_time": max_time}
        if matrix.graph:
            size = flags.node_count(counts, file)
            model = lbmx.StochasticBlockModel(size, directed=matrix.directed, **settings)
        else:
            model = lbmx.LatentBlockModel(counts, **settings)
        results.fit_and_write(model, matrix, str(file), out, noted)
