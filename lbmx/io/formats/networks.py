"""GML, GraphML, GEXF and networkx's adjacency lists."""

import io
import re
import warnings
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import networkx as nx
import numpy as np

from lbmx.data.named import NamedMatrix
from lbmx.io.edges import adjacency, between_modes
from lbmx.io.options import Options, listing
from lbmx.io.source import parsing, read_bytes, read_text
from lbmx.io.tables import cells, vocabulary
from lbmx.io.tables.wide import as_classes

_WEIGHTS = "weight", "edge_weight", "value"
_BOOKKEEPING = "id", "key", "networkx_key"
# GML's reals have a point. networkx takes 1e-05, as igraph writes it, for 1 and an attribute `e`.
_BARE_EXPONENT = re.compile(r'"[^"]*"|(?<=\s)([-+]?\d+)([eE][-+]?\d+)(?=[\s\]])')


def read_gml(path: Path, options: Options) -> NamedMatrix:
    # networkx raises on a repeated edge unless the file declares that it has some.
    text = re.sub(
        r"\bgraph\s*\[", "graph [ multigraph 1 ", read_text(path, options.encoding), count=1
    )
    text = _BARE_EXPONENT.sub(lambda x: f"{x[1]}.0{x[2]}" if x[1] else x[0], text)
    with parsing("GML"):
        graph = nx.parse_gml(text, label=None)
    return from_graph(graph, options, "GML")


def read_graphml(path: Path, options: Options) -> NamedMatrix:
    content = read_bytes(path)
    with parsing("GraphML"):
        graph = nx.parse_graphml(content, force_multigraph=True)
        root = ElementTree.fromstring(content)
    if len(root.findall("{*}graph")) > 1:
        raise ValueError("it holds several graphs; save each in a file of its own")
    if (declared := len(root.findall(".//{*}node"))) != len(graph):
        raise ValueError(
            f"it declares {declared:,} nodes, but has {len(graph):,}: an id repeats, an edge ends "
            "at an undeclared node, or graphs are nested"
        )
    for key in root.findall("{*}key/{*}default/.."):  # networkx skips those that are for="all"
        for side in ("node", "edge") if key.get("for", "all") == "all" else ():
            defaults = graph.graph.setdefault(f"{side}_default", {})
            defaults.setdefault(key.get("attr.name", key.get("id")), key.findtext("{*}default"))
    return from_graph(graph, options, "GraphML")


def read_gexf(path: Path, options: Options) -> NamedMatrix:
    # Gephi's version 1.3 has the nodes and edges of 1.2, the last that every networkx reads.
    content = re.sub(
        rb"http://(?:www\.)?gexf\.net/1\.3", b"http://www.gexf.net/1.2draft", read_bytes(path)
    )
    with parsing("GEXF"):
        graph = nx.read_gexf(io.BytesIO(content))
    return from_graph(graph, options, "GEXF")


def read_adjlist(path: Path, options: Options) -> NamedMatrix:
    lines = filter(str.strip, read_text(path, options.encoding).split("\n"))
    with parsing("an adjacency list"):
        graph = nx.parse_adjlist(lines, create_using=nx.DiGraph)
    if options.directed is None:  # as in an edge list
        options = replace(options, directed=graph.size() > 0 and 0 < nx.reciprocity(graph) < 1)
    return from_graph(graph, options, "an adjacency list")


def _weights(graph: Any, edges: list, options: Options) -> tuple[str | None, np.ndarray | None]:
    """The attribute that weights the edges, and its values."""
    defaults = graph.graph.get("edge_default", {})
    present = {key for *_, edge in edges for key in edge}
    on_edges = sorted(present | set(defaults))
    for flag, names in ("--drop", options.drop), ("--values", filter(None, [options.values])):
        for name in set(names) - set(on_edges):
            raise ValueError(
                f"{flag}: edges have no attribute {name!r}; they have {listing(on_edges)}"
            )
    kept = [key for key in on_edges if key not in options.drop]
    called = [key for word in _WEIGHTS for key in kept if vocabulary.word(key) == word]
    if (weight := options.values or next(iter(called), None)) is None:
        first = edges[0][2] if edges else {}
        numeric = [k for k in kept if isinstance(first.get(k), Real) and k not in _BOOKKEEPING]
        if numeric:
            warnings.warn(
                f"the edges are read without weights; weight them with --values {numeric[0]!r}, "
                f"or ignore {listing(numeric)} with --drop",
                stacklevel=2,
            )
        return None, None
    try:
        default = defaults.get(weight, 1)
        return weight, np.array([float(edge.get(weight, default)) for *_, edge in edges])
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"an edge's {weight} is not a number ({error}); ignore it with --drop {weight}"
        ) from error


def from_graph(graph: Any, options: Options, kind: str) -> NamedMatrix:
    defaults = graph.graph.get("node_default", {})
    nodes = {node: defaults | own for node, own in graph.nodes(data=True)}
    edges = list(graph.edges(data=True))
    position = {node: i for i, node in enumerate(nodes)}
    sources, targets = (np.array([position[edge[k]] for edge in edges], dtype=int) for k in (0, 1))
    keys = [key for key in ("label", "name") if key != options.label]
    key = next((key for key in keys if all(key in node for node in nodes.values())), None)
    names = cells.texts([str(node.get(key, name)) for name, node in nodes.items()])

    weight, weights = _weights(graph, edges, options)
    kind += ", no weights" if weight is None else f", weights in {weight!r}"
    if options.directed and not graph.is_directed():
        raise ValueError("--directed: the file declares an undirected graph")
    directed = graph.is_directed() if options.directed is None else options.directed
    first = _first_mode(nodes)
    if options.layout not in (None, "edges", "table" if first is not None else None):
        raise ValueError("--layout: a graph is a table only if its nodes declare two modes")
    table = options.layout == "table"
    if first is not None and not table:
        kind += ", two modes (--layout table clusters each apart)"
    matrix = adjacency(sources, targets, weights, names, directed and not table, kind)

    if options.label is not None:
        on_nodes = sorted({key for node in nodes.values() for key in node})
        if options.label not in on_nodes:
            raise ValueError(
                f"--label: nodes have no attribute {options.label!r}; they have {listing(on_nodes)}"
            )
        classes = [str(node.get(options.label, "")) for node in nodes.values()]
        matrix = replace(matrix, classes=as_classes(classes, options))
    return between_modes(matrix, first) if first is not None and table else matrix


def _first_mode(nodes: dict) -> np.ndarray | None:
    """networkx marks a bipartite graph's sides by `bipartite`, and igraph by `type`."""
    for key in "bipartite", "type":
        marks = [node.get(key) for node in nodes.values()]
        if all(isinstance(x, Real | np.bool_) for x in marks) and set(marks) == {0, 1}:
            return np.array(marks) == 0
    return None
