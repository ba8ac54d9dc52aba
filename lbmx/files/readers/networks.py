"""GML and GraphML."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from lbmx.data.named import NamedMatrix
from lbmx.files.readers import cells
from lbmx.files.readers.edges import adjacency
from lbmx.files.readers.options import Options, listing
from lbmx.files.readers.source import parsing, read_bytes, read_text
from lbmx.files.readers.wide import as_classes


def read_gml(path: Path, options: Options) -> NamedMatrix:
    # networkx raises on a repeated edge unless the file declares that it has some.
    text = re.sub(
        r"\bgraph\s*\[", "graph [ multigraph 1 ", read_text(path, options.encoding), count=1
    )
    with parsing("GML"):
        graph = nx.parse_gml(text, label=None)
    return _from_graph(graph, options, "GML")


def read_graphml(path: Path, options: Options) -> NamedMatrix:
    content = read_bytes(path)
    with parsing("GraphML"):
        graph = nx.parse_graphml(content, force_multigraph=True)
    return _from_graph(graph, options, "GraphML")


def _from_graph(graph: Any, options: Options, kind: str) -> NamedMatrix:
    nodes = dict(graph.nodes(data=True))
    edges = list(graph.edges(data=True))
    position = {node: i for i, node in enumerate(nodes)}
    sources, targets = (np.array([position[edge[k]] for edge in edges], dtype=int) for k in (0, 1))
    keys = [key for key in ("label", "name") if key != options.label]
    key = next((key for key in keys if all(key in node for node in nodes.values())), None)
    names = cells.texts([str(node.get(key, name)) for name, node in nodes.items()])

    on_edges = sorted({key for _, _, edge in edges for key in edge})
    for name in set(options.drop) - set(on_edges):
        raise ValueError(f"--drop: edges have no attribute {name!r}; they have {listing(on_edges)}")
    weight = next((k for k in ("weight", "value") if k in on_edges and k not in options.drop), None)
    weights = None
    if weight is not None:
        default = graph.graph.get("edge_default", {}).get(weight, 1)
        try:
            weights = np.array([float(edge.get(weight, default)) for _, _, edge in edges])
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"an edge's {weight} is not a number ({error}); ignore it with --drop {weight}"
            ) from error
    if options.directed and not graph.is_directed():
        raise ValueError("--directed: the file declares an undirected graph")
    directed = graph.is_directed() if options.directed is None else options.directed
    matrix = adjacency(sources, targets, weights, names, directed, kind)

    if options.label is None:
        return matrix
    on_nodes = sorted({key for node in nodes.values() for key in node})
    if options.label not in on_nodes:
        raise ValueError(
            f"--label: nodes have no attribute {options.label!r}; they have {listing(on_nodes)}"
        )
    classes = [str(node.get(options.label, "")) for node in nodes.values()]
    return replace(matrix, classes=as_classes(classes, options))
