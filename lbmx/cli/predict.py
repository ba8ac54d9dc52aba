"""`lbmx predict`: the clusters of new rows, from a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, echo

import lbmx
from lbmx.cli import flags

SavedModel = Annotated[
    Path, Argument(metavar="MODEL", help="A saved model, or the folder that lbmx fit wrote.")
]


def open_block_model(path: Path, *others: type) -> Any:
    from lbmx.cli.results import MODEL

    model = lbmx.load(path / MODEL if path.is_dir() else path)
    if type(model) not in (lbmx.LatentBlockModel, lbmx.StochasticBlockModel, *others):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which is used from Python: see lbmx.load"
        )
    return model


@flags.groups(reading=flags.reading)
def predict(
    model: SavedModel,
    file: flags.File,
    out: flags.Out,
    features: flags.Features = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Label new rows, or a graph's new nodes from their links to the fitted ones.

    Writes rows.csv. Columns are matched by name, or where names are absent or repeat, by position.
    """
    import pandas as pd

    from lbmx.cli import inputs, results
    from lbmx.io import matching, output
    from lbmx.io.destination import Destination
    from lbmx.io.reading import read_with

    destination = Destination.checked(out, "predict", ["rows.csv"], model, file, features)
    fitted = open_block_model(model)
    matrix = read_with(file, matching.reading_options(fitted._fitted, reading))
    rows = matching.new_rows(fitted._fitted, matrix)
    given = {"features" if fitted._fitted.graph else "row_features": inputs.features(features)}
    memberships = fitted.predict_proba(rows, **given, **matching.incoming(fitted._fitted, matrix))
    table = pd.DataFrame(
        {
            "name": range(len(memberships)) if rows.row_names is None else rows.row_names,
            "cluster": memberships.argmax(1),
            "probability": memberships.max(1),
        }
    )
    with destination.writing() as folder:
        output.write_csv(table, folder / "rows.csv", results.PROBABILITY)
    echo(f"Read {file}: {results.describe(replace(matrix, source=rows.source))}.")
    if scores := results.scores(rows.classes, memberships.argmax(1)):
        echo(f"Against the known classes: {results.agreement(scores)}.")
    echo(f"Wrote the clusters of {len(table):,} rows in {out / 'rows.csv'}")
