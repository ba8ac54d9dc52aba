"""GML, GraphML, GEXF and networkx's adjacency lists."""

import io
import re
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import networkx as nx
import numpy as np

from lbmx.data.named import NamedMatrix
from lbmx.io.entries import adjacency, between_modes, declared_direction
from lbmx.io.options import Options, quoted
from lbmx.io.source import parsing, read_bytes, read_text
from lbmx.io.tables import cells, vocabulary

_BOOKKEEPING = "id", "key", "networkx_key"
_GEXF_3 = re.compile(rb"http://(?:www\.)?gexf\.net/1\.3")
# GML's reals have a point. networkx takes 1e-05, as igraph writes it, for 1 and an attribute `e`.
_BARE_EXPONENT = re.compile(r'"[^"]*"|(?<=\s)([-+]?\d+)([eE][-+]?\d+)(?=[\s\]])')


def read_gml(path: Path, options: Options) -> NamedMatrix:
    # networkx raises on a repeated edge unless the file declares that it has some.
    text = read_text(path, options.encoding)
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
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
    content = _GEXF_3.sub(b"http://www.gexf.net/1.2draft", read_bytes(path))
    with parsing("GEXF"):
        graph = nx.read_gexf(io.BytesIO(content))
    return from_graph(graph, options, "GEXF")


def read_adjlist(path: Path, options: Options) -> NamedMatrix:
    lines = list(filter(str.strip, read_text(path, options.encoding).split("\n")))
    options.refuse({"label", "drop"}, "an adjacency list")
    with parsing("an adjacency list"):
        graph = nx.parse_adjlist(lines, create_using=nx.DiGraph)
        names, edges = cells.texts(list(graph)), nx.to_scipy_sparse_array(graph, format="coo")
    # networkx lists an undirected edge under the first of its two nodes.
    place = {line.split()[0]: i for i, line in enumerate(lines)}
    ordered = all(place[a] <= place.get(b, -1) for a, b in graph.edges)
    ends, one_way = (edges.row, edges.col), False if ordered else None
    return adjacency(ends, None, names, options, "an adjacency list", one_way=one_way)


def _weights(graph: Any, edges: list, options: Options) -> tuple[str | None, np.ndarray | None]:
    """The attribute that weights the edges, and its values."""
    defaults = graph.graph.get("edge_default", {})
    present = {key for *_, edge in edges for key in edge}
    on_edges = sorted(present | set(defaults))
    gone = [on_edges[j] for j in options.columns("drop", on_edges, "edge attribute")]
    kept = [key for key in on_edges if key not in (*gone, *_BOOKKEEPING)]
    called = sorted(filter(vocabulary.meaning, kept), key=lambda key: "weight" not in key.lower())
    if (given := options.column("values", on_edges, "edge attribute")) is None and not called:
        for key in kept:
            if all(isinstance(edge.get(key, 0), Real) for *_, edge in edges):
                raise ValueError(
                    f"the edges' {quoted(key)} could be their weight; use it with --values "
                    f"{quoted(key)}, or ignore it with --drop {quoted(key)}"
                )
        return None, None
    weight = called[0] if given is None else on_edges[given]
    try:
        default = defaults.get(weight, 1)
        return weight, np.array([float(edge.get(weight, default)) for *_, edge in edges])
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"an edge's {weight} is not a number ({error}); ignore it with --drop {quoted(weight)}"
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
    options = declared_direction(graph.is_directed(), options)
    first = _first_mode(nodes)
    if options.layout not in (None, "edges", "table" if first is not None else None):
        raise ValueError("--layout: a graph is a table only if its nodes declare two modes")
    table = options.layout == "table"
    if first is not None and not table:
        kind += ", two modes (--layout table clusters each apart)"
    options = replace(options, directed=False) if table else options
    matrix = adjacency((sources, targets), weights, names, options, kind, weight or "")

    on_nodes = sorted({key for node in nodes.values() for key in node})
    if (label := options.column("label", on_nodes, "node attribute")) is not None:
        classes = [cells.text(node.get(on_nodes[label], "")) for node in nodes.values()]
        matrix = replace(matrix, classes=cells.as_classes(classes, options))
    return between_modes(matrix, first, options) if first is not None and table else matrix


def _first_mode(nodes: dict) -> np.ndarray | None:
    """networkx marks a bipartite graph's sides by `bipartite`, and igraph by `type`."""
    for key in "bipartite", "type":
        marks = [node.get(key) for node in nodes.values()]
        if all(isinstance(x, Real | np.bool_) for x in marks) and set(marks) == {0, 1}:
            return np.array(marks) == 0
    return None
