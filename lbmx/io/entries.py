"""From listed cells or edges to a sparse matrix, whatever file they came from."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from lbmx.data.named import NamedMatrix
from lbmx.io import limits
from lbmx.io.options import Options, joined, quoted
from lbmx.io.tables import vocabulary

TWO_MODES = "two modes"
_RULES = {"sum": "added", "mean": "averaged", "last": "taken once"}


def gather(
    places: tuple[np.ndarray, np.ndarray],
    values: np.ndarray,
    names: tuple[np.ndarray, np.ndarray],
    called: str,
    repeats: str | None,
) -> NamedMatrix:
    """`called` is the values' name, which may say what repeated and absent cells mean."""
    shape, note = (len(names[0]), len(names[1])), ""
    limits.check_shape(shape, len(values))
    data, meaning = sparse.csr_array((values, places), shape), vocabulary.meaning(called)
    if extra := len(values) - data.nnz:
        repeats = repeats or ("sum" if meaning == "counts" else None)
        groups = pd.Series(values).groupby(list(places))
        if repeats is None and (meaning != "ratings" or groups.nunique().max() > 1):
            i, j = (groups.nunique() + (groups.size() > 1)).idxmax()
            raise ValueError(
                f"{extra:,} pair(s) are repeated, such as {quoted(names[0][i])} and "
                f"{quoted(names[1][j])}; say what their values come to with --repeats sum, "
                "--repeats mean or --repeats last"
            )
        if (repeats := repeats or "last") != "sum":
            merged = groups.agg(repeats)
            kept = merged.index.get_level_values(0), merged.index.get_level_values(1)
            data = sparse.csr_array((merged.to_numpy(), kept), shape)
        note = f"{extra:,} repeated pair(s) {_RULES[repeats]}"
    unstored = "missing" if meaning == "ratings" else "zero"
    return NamedMatrix(data, *names, source=note, unstored=unstored)


def adjacency(
    ends: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray | None,
    names: np.ndarray,
    options: Options,
    note: str,
    called: str = "",
    one_way: bool | None = None,
) -> NamedMatrix:
    """Edges without weights count once, and loops stay on the diagonal.

    Unless `options` give the direction, pairs that are listed both ways show it. If there are none,
    `one_way` says whether the graph is directed.
    """
    repeats = options.repeats or ("last" if weights is None else None)
    values = np.ones(len(ends[0])) if weights is None else weights
    graph, directed = gather(ends, values, (names, names), called, repeats), options.directed
    links = graph.data.astype(bool)
    links.data[:] = True
    loops = np.count_nonzero(links.diagonal())
    mutual = links.multiply(links.T).nnz - loops
    mirrored = mutual == links.nnz - loops and np.array_equal(
        graph.data.data, graph.data.T.tocsr().data, equal_nan=True
    )
    if directed is None:
        directed = not mirrored if mutual or mirrored else one_way
    if directed is None:
        raise ValueError(
            "no edge is listed in both directions, so the graph may have a direction or none; "
            "say which with --directed or --undirected"
        )
    if not directed and not mirrored:
        half = np.minimum(*ends), np.maximum(*ends)
        graph = gather(half, values, (names, names), called, repeats)
        graph = replace(graph, data=with_mirror(graph.data))
    isolated = len(names) - len(np.union1d(*ends))
    note = joined(note, graph.source, isolated and f"{isolated} isolated node(s)")
    note = joined(note, loops and f"{loops} loop(s)")
    return replace(graph, directed=bool(directed), graph=True, source=note)


def with_mirror(half: sparse.sparray) -> sparse.csr_array:
    """Not `half + half.T`, which would double the diagonal and drop the stored zeros."""
    half = half.tocoo()
    off = half.row != half.col
    places = np.r_[half.row, half.col[off]], np.r_[half.col, half.row[off]]
    return sparse.csr_array((np.r_[half.data, half.data[off]], places), half.shape)


def declared_direction(directed: bool, options: Options) -> Options:
    """The options, with the direction that the file declares unless they overrule it."""
    if options.directed and not directed:
        options.cannot_act("--directed: the file declares an undirected graph", "--directed")
    return replace(options, directed=directed and options.directed is not False)


def between_modes(graph: NamedMatrix, first: np.ndarray, options: Options) -> NamedMatrix:
    """An undirected two-mode graph as a matrix, whose rows are the nodes that `first` marks."""
    assert graph.row_names is not None
    data = graph.data[first][:, ~first]
    if 2 * data.nnz != graph.data.nnz:
        raise ValueError("it declares two modes, but an edge stays within one; use --graph")
    names = graph.row_names[first], graph.row_names[~first]
    classes = (
        None if graph.classes is None else graph.classes[~first if options.transpose else first]
    )
    note = f"{graph.source}, {TWO_MODES}"
    return NamedMatrix(data, *names, classes, source=note, unstored=graph.unstored)
