"""`lbmx cut`: another level of a saved model's hierarchy."""

from typing import Annotated

from typer import Option, echo

import lbmx
from lbmx.cli import flags
from lbmx.io.options import ARGUMENTS, Options


@flags.groups(reading=flags.timed_reading)
def cut(
    model: flags.SavedModel,
    out: flags.Out,
    rows: Annotated[int, Option(min=1, metavar="K", help="Row or node clusters.")],
    columns: Annotated[
        int | None,
        Option(min=1, metavar="L", help="Column clusters. By default, those of the rows' level."),
    ] = None,
    data: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Each fitted file, for a report that draws its cells."),
    ] = None,
    *,
    reading: Options,
) -> None:
    """Write the results of a fit with more or fewer clusters, with no refit.

    Writes the files that lbmx fit does. The fit's summary.json lists the levels.
    """
    from lbmx.cli import linked, results
    from lbmx.reporting import texts

    files = [linked.named_file(text) for text in data or ()]
    destination = results.destination(out, *(file for _, file in files))
    if (out / results.MODEL).resolve() in (model.resolve(), (model / results.MODEL).resolve()):
        raise ValueError(f"{out} holds the fit, whose results would be lost; choose another --out")
    fitted = linked.open_model(model)
    if isinstance(fitted, lbmx.MultipartiteBlockModel) and columns:
        raise ValueError(f"{model} has linked tables, so it takes --rows alone: the leading set's")
    if columns is not None and fitted._fitted.graph:
        raise ValueError(f"{model} is a graph's, whose clusters --rows counts; omit --columns")
    if not files:
        reading.refuse({*ARGUMENTS, "time"}, "lbmx cut without --data")
    level = fitted.cut(rows if columns is None else (rows, columns))
    matrix = linked.fitted_data(model, fitted, files, reading) if files else None
    names = dict.fromkeys(file.name if len(files) > 1 else str(file) for _, file in files)
    summary = results.summarise(level, matrix, ", ".join(names) or str(model))
    echo(f"Cut {model} at {texts.clusters(level)}.")
    results.write(destination, level, matrix, summary)
