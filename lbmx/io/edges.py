"""The rules that turn edges into an adjacency matrix, whatever file they came from."""

import warnings

import numpy as np
from scipy import sparse

from lbmx.data.named import NamedMatrix
from lbmx.io import limits


def adjacency(
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    names: np.ndarray,
    directed: bool | None,
    note: str,
) -> NamedMatrix:
    """Repeated edges count once, or add their weights. Loops stay on the diagonal."""
    shape = len(names), len(names)
    limits.check_shape(shape, len(sources))

    def gather(
        rows: np.ndarray, columns: np.ndarray, values: np.ndarray | None
    ) -> sparse.csr_array:
        matrix = sparse.csr_array(
            (np.ones(len(rows)) if values is None else values, (rows, columns)), shape=shape
        )
        if values is None:
            matrix.data[:] = 1
        return matrix

    data = gather(sources, targets, weights)
    links = gather(sources, targets, None)
    loops = np.count_nonzero(links.diagonal())
    mutual = links.multiply(links.T).nnz - loops
    mirrored = mutual == links.nnz - loops and np.array_equal(
        data.data, data.T.tocsr().data, equal_nan=True
    )
    if directed is None:
        directed = mutual > 0 and not mirrored
    repeats = len(sources) - data.nnz
    if not directed and not mirrored:
        half = gather(np.minimum(sources, targets), np.maximum(sources, targets), weights).tocoo()
        repeats = len(sources) - half.nnz
        # Not `half + half.T`, which would double the loops and drop the stored zeros.
        off = half.row != half.col
        data = gather(
            np.r_[half.row, half.col[off]],
            np.r_[half.col, half.row[off]],
            np.r_[half.data, half.data[off]],
        )
    if repeats:
        rule = "count once" if weights is None else "have their weights added"
        warnings.warn(f"{repeats} repeated edge(s) {rule}", stacklevel=2)

    isolated = len(names) - len(np.union1d(sources, targets))
    note += f", {isolated} isolated node(s)" if isolated else ""
    note += f", {loops} loop(s)" if loops else ""
    return NamedMatrix(data, names, names, directed=bool(directed), graph=True, source=note)


def between_modes(graph: NamedMatrix, first: np.ndarray) -> NamedMatrix:
    """An undirected two-mode graph as a matrix, whose rows are the nodes that `first` marks."""
    assert graph.row_names is not None
    data = graph.data[first][:, ~first]
    if 2 * data.nnz != graph.data.nnz:
        raise ValueError("it declares two modes, but an edge stays within one; use --graph")
    return NamedMatrix(
        data,
        graph.row_names[first],
        graph.row_names[~first],
        None if graph.classes is None else graph.classes[first],
        source=f"{graph.source}, two modes",
    )
