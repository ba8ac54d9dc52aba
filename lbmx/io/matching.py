"""Line a file of new rows up with the columns that a model was fitted on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from lbmx.data.intake import take_columns
from lbmx.data.named import NamedMatrix
from lbmx.io.options import Options, listing
from lbmx.io.tables.pairs import KINDS
from lbmx.model.column_sets import levels_of
from lbmx.results.result import FitResult


def reading_options(fitted: FitResult, options: Options) -> Options:
    """Add what the model knows, and a few new rows may not show, to the options."""
    if fitted.graph and options.layout != "table":
        directed = not fitted.symmetric if options.directed is None else options.directed
        options = replace(options, graph=True, directed=directed)
    if fitted.column_names is None:
        return options
    worded = [p for p in fitted.parts if any(isinstance(x, str) for x in levels_of(p.family) or ())]
    names = [str(name) for part in worded for name in fitted.column_names[fitted.columns(part)]]
    variables = frozenset(map(str, () if fitted.graph else fitted.column_names))
    return replace(options, categorical=[*options.categorical, *names], variables=variables)


def new_rows(fitted: FitResult, matrix: NamedMatrix) -> NamedMatrix:
    """The rows with the fitted columns, in order. Of a graph, its new nodes if it has any."""
    if fitted.column_names is None or matrix.column_names is None:
        return _by_position(fitted, matrix)
    old, new = (pd.Index(map(str, names)) for names in (fitted.column_names, matrix.column_names))
    if not (old.is_unique and new[new.isin(old)].is_unique):
        return _by_position(fitted, matrix)

    kept = new.isin(old)
    if not kept.any():
        raise ValueError(
            f"none of the file's columns ({listing(new, 3)}) is one of the model's "
            f"({listing(old, 3)}); does it need --transpose?"
        )
    # A list of pairs names only the columns in which it has a cell.
    paired = matrix.source.startswith(tuple(KINDS.values())) or (
        matrix.graph and sp.issparse(matrix.data)
    )
    if not paired and len(absent := old[~old.isin(new)]):
        raise ValueError(
            f"the file lacks {len(absent):,} of the model's columns: {listing(absent)}"
        )
    if matrix.graph and not kept.all():
        classes = None if matrix.classes is None else matrix.classes[~kept]
        matrix = replace(
            matrix, data=matrix.data[~kept], row_names=new[~kept].to_numpy(), classes=classes
        )
    elif not kept.all():
        note = f"{listing(new[~kept], 3)} left out, which the model does not know"
        matrix = replace(matrix, source=f"{matrix.source}, {note}")
    matrix, places = take_columns(matrix, np.flatnonzero(kept)), old.get_indexer(new[kept])
    if paired:
        cells = matrix.data.tocoo()
        data = sp.csr_array(
            (cells.data, (cells.row, places[cells.col])), (cells.shape[0], len(old))
        )
    else:
        data = take_columns(matrix, np.argsort(places)).data
    return replace(matrix, data=data, column_names=None)


def incoming(fitted: FitResult, matrix: NamedMatrix) -> dict[str, Any]:
    """`predict`'s argument for the links into new nodes, where a directed graph's file has them."""
    if not fitted.graph or fitted.symmetric or not matrix.graph:
        return {}
    if fitted.parts[0].encoding.effects.inputs or not sp.issparse(matrix.data):
        return {}
    return {"incoming": new_rows(fitted, replace(matrix, data=matrix.data.T.tocsr())).data.T}


def _by_position(fitted: FitResult, matrix: NamedMatrix) -> NamedMatrix:
    """`predict` itself refuses names that differ from the fitted ones."""
    if matrix.shape[1] != fitted.shape[1]:
        raise ValueError(
            f"the file has {matrix.shape[1]:,} columns and the model {fitted.shape[1]:,}; without "
            "distinct names on both sides, they must be the same columns in the same order"
        )
    return matrix
