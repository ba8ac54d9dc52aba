"""AnnData's .h5ad files."""

import io
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from lbmx.data.named import NamedMatrix
from lbmx.io import limits
from lbmx.io.arrange import one_kind
from lbmx.io.options import Options
from lbmx.io.source import parsing, require
from lbmx.io.tables import cells

_KIND = "an AnnData file"


def read_h5ad(path: Path, options: Options) -> NamedMatrix:
    """Read one matrix and the two annotation tables; the other layers stay on disk."""
    require("anndata", ".h5ad files")
    import h5py
    from anndata.io import read_elem

    with parsing(_KIND):
        file = h5py.File(path, "r")
        file = file if "encoding-type" in file.attrs else _renewed(file)
    with file:
        with parsing(_KIND):
            places = {name: f"layers/{name}" for name in file.get("layers", ())}
            places = {"X": "X", "raw": "raw/X"} | places
            present = [name for name, place in places.items() if place in file]
            typed = "var/feature_types" in file and options.select not in present
        unchosen = replace(options, select=None)  # `select` names a layer, or a type of feature
        layer, kind = (unchosen, options) if typed else (options, unchosen)
        chosen = layer.choose(["X"] if "X" in present else present, present, "layer")
        with parsing(_KIND):
            stored = file[places[chosen]]
            dense = isinstance(stored, h5py.Dataset)
            shape = tuple(map(int, stored.shape if dense else stored.attrs["shape"]))
            entries = None if dense else stored["data"].size
        limits.check_shape(shape, entries)
        with parsing(_KIND):
            rows = read_elem(file["obs"])
            columns = read_elem(file["raw/var" if places[chosen] == "raw/X" else "var"])
            data = read_elem(stored)

    annotations = columns if options.transpose else rows
    label = options.column("label", list(annotations), "annotation")
    classes = None if label is None else cells.as_classes(annotations.iloc[:, label], options)
    names = cells.texts(rows.index), cells.texts(columns.index)
    matrix = NamedMatrix(data, *names, classes, source=f"AnnData, layer {chosen!r}")
    if "feature_types" not in columns:
        return matrix
    return one_kind(matrix, cells.texts(columns["feature_types"]), 1, kind)


def _renewed(file: Any) -> Any:
    """A file from before anndata 0.8, which only its reader of whole files knows, laid out anew."""
    import anndata
    import h5py

    with file, warnings.catch_warnings(action="ignore"):  # of each old element
        old = anndata.read_h5ad(file.filename)
    new = h5py.File(io.BytesIO(), "w")
    for name, element in {"X": old.X, "obs": old.obs, "var": old.var, "raw": old.raw}.items():
        anndata.io.write_elem(new, name, element)
    layers = {name: x for name, x in old.layers.items() if name is not None}  # which is X again
    anndata.io.write_elem(new, "layers", layers)
    return new
