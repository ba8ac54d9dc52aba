"""The rules that make a matrix a graph's: no loops, and symmetry if it is undirected."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from lbmx.data.matrix import Matrix
from lbmx.data.named import NamedMatrix


def from_networkx(graph: Any) -> NamedMatrix:
    """Nodes in the graph's order. Repeated edges count once, or add their `weight`."""
    import networkx as nx

    weighted = any(weight is not None for *_, weight in graph.edges(data="weight"))
    data = nx.to_scipy_sparse_array(graph, dtype=float, format="csr")
    if graph.is_multigraph():
        simple = (nx.DiGraph if graph.is_directed() else nx.Graph)(graph)
        if repeats := graph.number_of_edges() - simple.number_of_edges():
            rule = "have their weights added" if weighted else "count once"
            warnings.warn(f"{repeats} repeated edge(s) {rule}.", stacklevel=4)
    names = np.fromiter(graph, object)
    return NamedMatrix(
        data if weighted else data.sign(), names, names, None, graph.is_directed(), True
    )


def without_loops(matrix: Matrix) -> tuple[Matrix, int]:
    """The matrix with its diagonal missing, and the number of loops that were on it."""
    values, first = matrix.values, matrix.first_row
    own = np.arange(values.shape[0])
    diagonal = values.diagonal(first) if matrix.sparse else values[own, own + first]
    loops = np.nan_to_num(diagonal).reshape(len(own), -1).any(1).sum(keepdims=True)
    if not matrix.sparse:
        values = values.copy()
        values[own, own + first] = np.nan
    elif matrix.fill == 0:
        gaps = np.full(len(own), np.nan, values.dtype)
        values = values + sp.diags_array(gaps, offsets=first, shape=values.shape, format="csr")
    else:
        rows, columns = matrix.positions()
        values = matrix.holding(np.where(rows + first == columns, np.nan, matrix.stored)).values
    return replace(matrix, values=values), int(matrix.gather(loops).sum())


def _asymmetric_by_sums(matrix: Matrix) -> tuple[int, int] | None:
    """With only some rows at hand: find a node whose row and column differ, then compare them."""

    def first_difference(weights: np.ndarray) -> int | None:
        rows, columns = (np.hstack(matrix.sums(axis, weights)) for axis in (0, 1))
        differs = ~np.isclose(rows, columns, 1e-9, 1e-9).all(1)
        return int(differs.argmax()) if differs.any() else None

    row = first_difference(np.random.default_rng(0).random((matrix.shape[0], 1)))
    if row is None:
        return None
    column = first_difference(np.eye(matrix.shape[0], 1, -row))
    return None if column is None else (row, column)


def asymmetric_pair(matrix: Matrix) -> tuple[int, int] | None:
    """The first cell that differs from its mirror image by more than rounding."""
    values = matrix.values
    if values.shape[0] < matrix.shape[0]:
        return _asymmetric_by_sums(matrix)
    if matrix.sparse:
        mirror = values.T.tocsr()
        if not (
            np.array_equal(values.indptr, mirror.indptr)
            and np.array_equal(values.indices, mirror.indices)
        ):
            # A stored NaN and an unstored missing cell are the same thing.
            kept = ~np.isnan(values.data) if matrix.fill != 0 else values.data != 0
            rows, columns = (axis[kept] for axis in matrix.positions())
            values = sp.csr_array((values.data[kept], (rows, columns)), values.shape)
            marks = sp.csr_array((np.ones(len(rows)), (rows, columns)), values.shape)
            if len((lone := (marks != marks.T).nonzero())[0]):
                return int(lone[0][0]), int(lone[1][0])
            matrix, mirror = Matrix(values, matrix.fill), values.T.tocsr()
        other = mirror.data
    else:
        other = values.swapaxes(0, 1)
    if np.array_equal(matrix.stored, other, equal_nan=True):
        return None
    differs = matrix.holding(1.0 - np.isclose(matrix.stored, other, 1e-6, 0, equal_nan=True))
    found = differs.first(lambda x: x == 1)
    return found and found[:2]
