"""AnnData's .h5ad files."""

from pathlib import Path

from lbmx.data.named import NamedMatrix
from lbmx.io import limits
from lbmx.io.formats.features import one_kind
from lbmx.io.options import Options, choose, listing
from lbmx.io.source import parsing, require
from lbmx.io.tables import cells
from lbmx.io.tables.wide import as_classes

_KIND = "an AnnData file"


def read_h5ad(path: Path, options: Options) -> NamedMatrix:
    """Read one matrix and the two annotation tables; the other layers stay on disk."""
    require("anndata", ".h5ad files")
    import h5py
    from anndata.io import read_elem

    with parsing(_KIND):
        file = h5py.File(path, "r")
    with file:
        with parsing(_KIND):
            places = {name: f"layers/{name}" for name in file.get("layers", ())}
            places = {"X": "X", "raw": "raw/X"} | places
            present = [name for name, place in places.items() if place in file]
            typed = "var/feature_types" in file and options.select not in present
        wanted, kind = (None, options.select) if typed else (options.select, None)
        chosen = choose(wanted, ["X"] if "X" in present else present, present, "layer")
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

    classes = None
    if options.label is not None:
        annotations = columns if options.transpose else rows
        if options.label not in annotations:
            raise ValueError(
                f"--label: no annotation is called {options.label!r}; "
                f"there are {listing(list(annotations))}"
            )
        classes = as_classes(annotations[options.label], options)
    names = cells.texts(rows.index), cells.texts(columns.index)
    matrix = NamedMatrix(data, *names, classes, source=f"AnnData, layer {chosen!r}")
    if "feature_types" not in columns or (classes is not None and options.transpose):
        return matrix
    return one_kind(matrix, cells.texts(columns["feature_types"]), 1, kind)
