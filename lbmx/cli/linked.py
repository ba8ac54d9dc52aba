"""The files of linked tables, and those that a saved model is used on."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import lbmx
from lbmx.cli.inputs import read_layers
from lbmx.cli.results import MODEL
from lbmx.estimators.searched import SearchedModel
from lbmx.io import matching, third_axis
from lbmx.io.options import Options
from lbmx.io.reading import read_periods, read_with


def open_model(path: Path) -> Any:
    model = lbmx.load(path / MODEL if path.is_dir() else path)
    if not isinstance(model, SearchedModel):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which is used from Python: see lbmx.load"
        )
    return model


def named_file(text: str) -> tuple[Any, Path]:
    """The sets' names, if they are given, and the file."""
    named = None if Path(text).exists() else re.fullmatch(r"([^=:]+(?::[^=:]+){1,2})=(.+)", text)
    return (tuple(named[1].split(":")), Path(named[2])) if named else (None, Path(text))


def read_tables(files: list[tuple], reading: Options) -> dict[tuple, tuple[Path, Any]]:
    """By key, each table beside its file. Files with no sets named share their rows."""
    found: list[tuple[Any, Path, Any, Any]] = []
    unused: list[list[str]] = [[] for _ in files]
    for (key, file), own in zip(files, unused, strict=True):
        graph = key[0] == key[1] if key else reading.graph
        try:
            layers = read_layers(file, replace(reading, graph=graph, unused=own), ask=not key)
        except ValueError as error:  # these two flags would hold for every file
            text = str(error).replace("use --graph", f"use nodes:nodes={file}")
            text = text.replace(
                "with --graph, or their own with --layout table",
                f"with a:a={file}, or their own with a:b={file}",
            )
            raise ValueError(text) from None
        found += [(key, file, *each) for each in layers.items()]
    for flag in sorted(set(unused[0]).intersection(*unused)):
        raise ValueError(f"{flag} applies to none of the files")
    rows, tables = "nodes" if any(each[3].graph for each in found) else "rows", {}
    for key, file, layer, matrix in found:
        stem = file.name.split(".")[0]
        key = key or ((rows, rows, stem) if matrix.graph else (rows, stem))
        key = key if layer is None else (*key[:2], layer)
        if key in tables:
            raise ValueError(f"two tables are {':'.join(key)}; name each: ROWS:COLUMNS:LAYER=FILE")
        tables[key] = file, matrix
    return tables


def only_file(model: Path, files: list[tuple]) -> Path:
    if len(files) > 1 or files[0][0]:
        raise ValueError(f"{model} is a model of one table, so it takes one file, with no sets")
    return files[0][1]


def has_third_axis(model: Any) -> bool:
    return isinstance(model, lbmx.FunctionalBlockModel) or model._fitted.tables[0].kind != "cells"


def fitted_data(path: Path, model: Any, files: list[tuple], reading: Options) -> Any:
    """What the model was fitted on, from the files and the --time and --period of the fit."""
    fitted = model._fitted
    if isinstance(model, lbmx.DynamicBlockModel):
        if reading.time is None:
            raise ValueError(f"{path} is a model over time: give the fit's --time and any --period")
        options = matching.reading_options(fitted, reading)
        steps, times = read_periods(only_file(path, files), options)
        if not np.array_equal(times, model.times_):
            raise ValueError(
                f"the file has {len(times)} periods from {times[0]}, and the fit had "
                f"{len(model.times_)} from {model.times_[0]}; they must be the same"
            )
        return steps
    if reading.time is not None:
        raise ValueError(f"{path} is no model over time, so it takes no --time or --period")
    if isinstance(model, lbmx.MultipartiteBlockModel):
        return {key: matrix for key, (_, matrix) in read_tables(files, reading).items()}
    if isinstance(model, lbmx.TopicBlockModel):
        names = fitted.row_names, fitted.column_names
        return third_axis.read_records(only_file(path, files), reading, names)
    if isinstance(model, lbmx.FunctionalBlockModel):
        return third_axis.read_curves(only_file(path, files), reading)
    return read_with(only_file(path, files), replace(reading, graph=reading.graph or fitted.graph))
