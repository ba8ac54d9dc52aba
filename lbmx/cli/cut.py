"""`lbmx cut`: another level of a saved model's hierarchy."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

import lbmx
from lbmx.cli import flags
from lbmx.cli.predict import SavedModel, open_block_model


@flags.groups(reading=flags.reading)
def cut(
    model: SavedModel,
    out: flags.Out,
    rows: Annotated[int, Option(min=1, metavar="K", help="Row or node clusters.")],
    columns: Annotated[
        int | None,
        Option(min=1, metavar="L", help="Column clusters. By default, those of the rows' level."),
    ] = None,
    data: Annotated[
        Path | None,
        Option(metavar="FILE", help="The fitted file, for a report that draws its cells."),
    ] = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Write the results of a fit with more or fewer clusters, with no refit.

    Writes the files that lbmx fit does. The fit's summary.json lists the levels.
    """
    from lbmx.cli import results
    from lbmx.reporting import texts

    destination = results.destination(out, data)
    if (out / results.MODEL).resolve() in (model.resolve(), (model / results.MODEL).resolve()):
        raise ValueError(f"{out} holds the fit, whose results would be lost; choose another --out")
    fitted = open_block_model(model, lbmx.MultipartiteBlockModel)
    if isinstance(fitted, lbmx.MultipartiteBlockModel) and (columns or data):
        raise ValueError(f"{model} has linked tables, so it takes --rows alone: the leading set's")
    if columns is not None and fitted._fitted.graph:
        raise ValueError(f"{model} is a graph's, whose clusters --rows counts; omit --columns")
    with results.noting_warnings() as noted:
        level = fitted.cut(rows if columns is None else (rows, columns))
        matrix = None if data is None else lbmx.read(data, **reading)
    summary = results.summarise(level, matrix, str(data or model)) | {"warnings": noted}
    echo(f"Cut {model} at {texts.clusters(level)}.")
    results.write(destination, level, matrix, summary)
