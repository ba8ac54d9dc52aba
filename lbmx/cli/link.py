"""`lbmx link`: several tables and graphs over shared sets."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import lbmx
from lbmx.cli import flags
from lbmx.io.options import Options


def _named(texts: list[str] | None, flag: str, value: str) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts or ()]
    if bad := [text for text, _, own in pairs if not own]:
        raise ValueError(f"{flag} takes SET={value}, not {bad[0]!r}")
    return {name: own for name, _, own in pairs}


@flags.groups(fitting=flags.fitting, modelling=flags.modelling, reading=flags.reading)
def link(
    tables: Annotated[
        list[str],
        Argument(
            metavar="TABLE...",
            help="A file, or ROWS:COLUMNS=FILE to name its two sets. The same set twice is a "
            "graph, and a third name is a layer. Files alone share their rows or nodes.",
        ),
    ],
    out: flags.Out,
    clusters: Annotated[
        list[str] | None,
        Option(metavar="SET=K", help="A set's clusters: a number, or a range. Repeatable."),
    ] = None,
    features: Annotated[
        list[str] | None,
        Option(metavar="SET=FILE", help="A table that explains a set's membership. Repeatable."),
    ] = None,
    *,
    fitting: dict[str, Any],
    modelling: flags.Modelling,
    reading: Options,
) -> None:
    """Cluster several sets at once, from tables and graphs that share some of them.

    Writes report.html, items.csv, blocks.csv, summary.json and model.lbmx. Tables are matched by
    their names, and an item that a table lacks is missing there. Other flags hold for all files.
    """
    from lbmx.cli import inputs, linked, results

    sizes = {
        k: flags.cluster_count(x, "--clusters")
        for k, x in _named(clusters, "--clusters", "K").items()
    }
    files = [linked.named_file(text) for text in tables]
    explained = {k: Path(x) for k, x in _named(features, "--features", "FILE").items()}
    destination = results.destination(out, *(file for _, file in files), *explained.values())
    read = linked.read_tables(files, reading)
    own = {key: modelling(matrix) for key, (_, matrix) in read.items()}
    settings = next(iter(own.values()))[1] | {"unstored": "zero"}  # each table has its own
    settings["family"] = {key: each["family"] for key, (_, each) in own.items()}
    model = lbmx.MultipartiteBlockModel(sizes, **fitting, **settings)
    given = {name: inputs.features(file) for name, file in explained.items()}
    name = ", ".join(dict.fromkeys(file.name for file, _ in read.values()))
    X = {key: matrix for key, (matrix, _) in own.items()}
    results.fit_and_write(model, X, name, destination, features=given)
