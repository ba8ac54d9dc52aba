"""`lbmx predict`: the clusters of new rows, from a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

import lbmx
from lbmx.cli import flags
from lbmx.io.options import Options


def _key(model: Any, on: str, file: Path, matrix: Any) -> tuple:
    """The fitted table, of those whose rows are the set, that has most of a file's columns."""
    names = matrix.column_names
    keys = [key for key in model.params_ if key[0] == on]
    shared = [
        len({*map(str, model.names_[key[1]])} & {*map(str, names)})
        for key in keys
        if names is not None
    ]
    if len(keys) != 1 and not (shared and shared.count(max(shared)) == 1):
        known = ", ".join(":".join(key) for key in model.params_)
        raise ValueError(f"say which table {file} is, as ROWS:COLUMNS={file}; there are {known}")
    return keys[shared.index(max(shared)) if shared else 0]


def _linked(model: Any, on: str | None, files: list[tuple], reading: Options) -> tuple:
    """The new items' tables, their set, and their names."""
    from lbmx.data.alignment import join_names
    from lbmx.io import matching
    from lbmx.io.reading import read_with

    on, tables, axes = on or model._fitted.sets[0][0], {}, {}
    for key, file in files:
        key = key or _key(model, on, file, read_with(file, reading))
        if key in tables or key not in model.params_ or on not in key[:2]:
            raise ValueError(f"{':'.join(key)} is given twice, or is no fitted table of {on!r}")
        view, axis = model.table(key)._fitted, key.index(on)
        if axis:
            tables[key] = table = read_with(file, reading)
        else:
            matrix = read_with(file, matching.reading_options(view, reading))
            tables[key] = table = matching.new_rows(view, matrix)
        axes[str(file)] = (table.row_names, table.column_names)[axis], table.shape[axis]
    return tables, on, join_names(axes, on)[0]


@flags.groups(reading=flags.timed_reading)
def predict(
    model: flags.SavedModel,
    files: flags.Tables,
    out: flags.Out,
    features: flags.Features = None,
    batch: flags.Batch = None,
    offset: flags.Offset = None,
    on: Annotated[
        str | None,
        Option(metavar="SET", help="Of linked tables, the new items' set; by default the first."),
    ] = None,
    *,
    reading: Options,
) -> None:
    """Label new rows, or a graph's new nodes from their links to the fitted ones.

    Writes rows.csv. Columns are matched by name, or where names are absent or repeat, by position.
    """
    import pandas as pd

    from lbmx.cli import inputs, linked, results
    from lbmx.io import matching, output
    from lbmx.io.destination import Destination
    from lbmx.io.reading import read_with

    named = [linked.named_file(text) for text in files]
    others = [*(file for _, file in named), *(Path(text) for text in (batch, offset) if text)]
    destination = Destination.checked(out, "predict", ["rows.csv"], model, features, *others)
    fitted, explaining, classes = linked.open_model(model), inputs.features(features), None
    several = isinstance(fitted, lbmx.MultipartiteBlockModel)
    third = linked.has_third_axis(fitted)
    unused = {
        "--on": on and not several,
        "--batch": batch and (several or third or fitted._fitted.graph),
        "--offset": offset and (several or third),
        "--features": features and third,
        "--time or --period": reading.time is not None and not third,
    }
    for flag in (flag for flag, given in unused.items() if given):
        raise ValueError(f"{model} takes no {flag}")
    if third:
        data = linked.fitted_data(model, fitted, named, reading)
        if isinstance(data, list):
            data = [matching.new_rows(fitted._fitted, step) for step in data]
        memberships, first = fitted.predict_proba(data), data[0] if isinstance(data, list) else data
        names = first["row"].unique() if isinstance(first, pd.DataFrame) else first.row_names
    elif several:
        tables, on, names = _linked(fitted, on, named, reading)
        memberships = fitted.predict_proba(tables, on=on, features=explaining)
        echo(f"Read {results.describe(tables)}.")
    else:
        file, result = linked.only_file(model, named), fitted._fitted
        options = matching.reading_options(result, reading)
        options, given = inputs.beside(file, options, batch=batch, offset=offset)
        matrix = read_with(file, options)
        rows = matching.new_rows(result, matrix)
        given["features" if result.graph else "row_features"] = explaining
        memberships = fitted.predict_proba(rows, **given, **matching.incoming(result, matrix))
        names, classes = rows.row_names, rows.classes
        echo(f"Read {file}: {results.describe(replace(matrix, source=rows.source))}.")
    table = pd.DataFrame({"name": range(len(memberships)) if names is None else names})
    if memberships.ndim == 3:
        table = table.merge(pd.DataFrame({"time": fitted.times_}), "cross")
    table = table.assign(
        cluster=memberships.argmax(-1).ravel(), probability=memberships.max(-1).ravel()
    )
    with destination.writing() as folder:
        output.write_csv(table, folder / "rows.csv", results.PROBABILITY)
    if scores := results.scores(classes, memberships.argmax(1)):
        echo(f"Against the known classes: {results.agreement(scores)}.")
    echo(f"Wrote the clusters of {len(memberships):,} rows in {out / 'rows.csv'}")
