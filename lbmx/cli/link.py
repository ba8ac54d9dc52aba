"""`lbmx link`: several tables and graphs over shared sets."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import lbmx
from lbmx.cli import flags

_TABLE_FLAGS = "row_names", "categorical", "blank"  # which an edge list would refuse


def _named(texts: list[str] | None, flag: str, value: str) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts or ()]
    if bad := [text for text, _, own in pairs if not own]:
        raise ValueError(f"{flag} takes SET={value}, not {bad[0]!r}")
    return {name: own for name, _, own in pairs}


def read_layers(file: Path, reading: dict[str, Any]) -> dict[str | None, Any]:
    """The file's matrix, under None; or each layer of an edge list that has several."""
    from lbmx.io.tables.pairs import LayeredError

    try:
        return {None: lbmx.read(file, **reading)}
    except ValueError as error:
        if not isinstance(error.__cause__, LayeredError):
            raise
        names = error.__cause__.layers
    return {name: lbmx.read(file, **reading | {"select": name}) for name in names}


def _named_file(text: str) -> tuple[Any, Path]:
    """The sets' names, if they are given, and the file."""
    named = None if Path(text).exists() else re.fullmatch(r"([^=:]+(?::[^=:]+){1,2})=(.+)", text)
    return (tuple(named[1].split(":")), Path(named[2])) if named else (None, Path(text))


def _tables(files: list[tuple], reading: dict[str, Any]) -> dict[tuple, tuple[Path, Any]]:
    """By key, each table beside its file. Files with no sets named share their rows."""
    found: list[tuple[Any, Path, Any, Any]] = []
    for key, file in files:
        own = reading
        if key and key[0] == key[1]:
            own = {k: x for k, x in reading.items() if k not in _TABLE_FLAGS} | {"graph": True}
        elif key:
            own = reading | {"graph": False, "directed": None}
        try:
            found += [(key, file, *each) for each in read_layers(file, own).items()]
        except ValueError as error:  # the flag would hold for every file
            raise ValueError(str(error).replace("use --graph", f"use nodes:nodes={file}")) from None
    rows, tables = "nodes" if any(each[3].graph for each in found) else "rows", {}
    for key, file, layer, matrix in found:
        stem = file.name.split(".")[0]
        key = key or ((rows, rows, stem) if matrix.graph else (rows, stem))
        key = key if layer is None else (*key[:2], layer)
        if key in tables:
            raise ValueError(f"two tables are {':'.join(key)}; name each: ROWS:COLUMNS:LAYER=FILE")
        tables[key] = file, matrix
    return tables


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
    reading: dict[str, Any],
) -> None:
    """Cluster several sets at once, from tables and graphs that share some of them.

    Writes report.html, items.csv, blocks.csv, summary.json and model.lbmx. Tables are matched by
    their names, and an item that a table lacks is missing there. Other flags hold for all files.
    """
    from lbmx.cli import results

    sizes = {
        k: flags.cluster_count(x, "--clusters")
        for k, x in _named(clusters, "--clusters", "K").items()
    }
    files = [_named_file(text) for text in tables]
    explained = {k: Path(x) for k, x in _named(features, "--features", "FILE").items()}
    destination = results.destination(out, *(file for _, file in files), *explained.values())
    with results.noting_warnings() as noted:
        read = _tables(files, reading)
        own = {key: modelling(matrix) for key, (_, matrix) in read.items()}
        model = lbmx.MultipartiteBlockModel(sizes, **fitting, **next(iter(own.values()))[1])
        given = {name: flags.features(file) for name, file in explained.items()}
        name = ", ".join(dict.fromkeys(file.name for file, _ in read.values()))
        X = {key: matrix for key, (matrix, _) in own.items()}
        results.fit_and_write(model, X, name, destination, noted, features=given)
