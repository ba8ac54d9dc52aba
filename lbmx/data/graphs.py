"""The rules that make a matrix a graph's: no loops, and symmetry if it is undirected."""

import warnings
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
    if not matrix.sparse:
        values, nodes = matrix.values.copy(), np.arange(matrix.shape[0])
        diagonal = values[nodes, nodes].reshape(len(nodes), -1)
        values[nodes, nodes] = np.nan
        return matrix.holding(values), int(np.nan_to_num(diagonal).any(1).sum())
    loops = np.count_nonzero(np.nan_to_num(matrix.values.diagonal()))
    if matrix.fill == 0:
        gaps = sp.diags_array(np.full(matrix.shape[0], np.nan, matrix.values.dtype), format="csr")
        return Matrix(matrix.values + gaps), int(loops)
    rows, columns = matrix.positions()
    return matrix.holding(np.where(rows == columns, np.nan, matrix.stored)), int(loops)


def asymmetric_pair(matrix: Matrix) -> tuple[int, int] | None:
    """The first cell that differs from its mirror image by more than rounding."""
    values = matrix.values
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
