"""`lbmx fit`: from a file to its clusters."""

from typing import Annotated, Any, Literal

from typer import Option

import lbmx
from lbmx.cli import flags


def fit(
    file: flags.File,
    out: flags.Out,
    rows: Annotated[
        str,
        Option(metavar="K", help="Row or node clusters: a number, a range such as 2-10, or auto."),
    ] = "auto",
    columns: Annotated[str, Option(metavar="L", help="Column clusters, likewise.")] = "auto",
    family: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The cells' distribution, such as gaussian, bernoulli or poisson; "
            "auto chooses from the values.",
        ),
    ] = "auto",
    engine: Annotated[str, Option(metavar="NAME", help="The inference method.")] = "vem",
    degree_corrected: Annotated[
        bool | None,
        Option(
            "--degree-corrected/--no-degree-corrected",
            help="Allow for rows and columns of unequal size. By default, on for a Poisson "
            "matrix and off for a graph.",
        ),
    ] = None,
    criterion: Annotated[
        Literal["icl", "icl_exact", "icl_bic", "bic"],
        Option(help="What chooses the numbers of clusters."),
    ] = "icl",
    unstored: Annotated[
        Literal["zero", "missing"],
        Option(help="What a sparse file's absent cells are; in ratings they are missing."),
    ] = "zero",
    seed: flags.Seed = 0,
    graph: flags.Graph = False,
    directed: flags.Directed = None,
    transpose: flags.Transpose = False,
    label: flags.Label = None,
    drop: flags.Drop = None,
    layout: flags.Layout = None,
    select: flags.Select = None,
    header: flags.Header = None,
    row_names: flags.RowNames = None,
    no_row_names: flags.NoRowNames = False,
    skip_lines: flags.SkipLines = None,
    categorical: flags.Categorical = None,
    missing: flags.Missing = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
) -> None:
    """Cluster a matrix's rows and columns, or a graph's nodes.

    Writes rows.csv, columns.csv, blocks.csv and summary.json. The file's layout is worked out
    from its content; where that is ambiguous, the error names the flag to add.
    """
    from lbmx.cli import results

    counts = flags.cluster_count(rows, "--rows"), flags.cluster_count(columns, "--columns")
    results.check_destination(out, file)
    with results.noting_warnings() as noted:
        matrix = lbmx.read(
            file,
            transpose=transpose,
            drop=drop or (),
            label=label,
            graph=graph,
            directed=directed,
            layout=layout,
            select=select,
            header=header,
            row_names=flags.row_names(row_names, no_row_names),
            skip_lines=flags.line_numbers(skip_lines),
            categorical=categorical or (),
            missing=missing or (),
            separator=separator,
            decimal=decimal,
            encoding=encoding,
        )
        settings: dict[str, Any] = {
            "family": family.lower(),
            "engine": engine.lower(),
            "degree_corrected": degree_corrected,
            "criterion": criterion,
            "unstored": unstored,
            "random_state": seed,
        }
        if not matrix.graph:
            model = lbmx.LatentBlockModel(counts, **settings)
        elif counts[1] in ("auto", counts[0]):
            model = lbmx.StochasticBlockModel(counts[0], directed=matrix.directed, **settings)
        else:
            raise ValueError(f"{file} is a graph, whose clusters --rows counts; omit --columns")
        results.fit_and_write(model, matrix, str(file), out, noted)
