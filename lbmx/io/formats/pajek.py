"""Pajek's networks.

networkx's reader is not used: it takes `*Edges` after `*Arcs` for more arcs, merges vertices that
share a label, and misreads lists of neighbours, all without a word.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from lbmx.data.named import NamedMatrix
from lbmx.io import limits
from lbmx.io.entries import adjacency, between_modes, declared_direction
from lbmx.io.options import Options, quoted
from lbmx.io.source import read_text
from lbmx.io.tables import cells

Section = tuple[str, list[str], list[tuple[int, str]]]  # its kind, its arguments, numbered lines
_LINKS = "arcs", "edges", "arcslist", "edgeslist", "matrix"
_BESIDE = "partition", "vector", "permutation", "cluster", "hierarchy"
_VERTEX = re.compile(r'(\d+)(?:\s+(?:"((?>\\[\\"]|.)*?)"(?!\S)|(\S+)))?')


def _sections(text: str) -> list[Section]:
    """Those of the network, without a project's partitions and vectors."""
    sections: list[Section] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith("*"):
            kind, *arguments = line[1:].split() or [""]
            sections.append((kind.lower(), arguments, []))
        elif line and not line.startswith("%") and sections:
            sections[-1][2].append((number, line))
    kept, inside = [], True
    for section in sections:
        if section[0] not in ("network", "vertices", *_LINKS, *_BESIDE):
            raise ValueError(f"its section *{section[0]} is not read; remove it, with its lines")
        inside = section[0] in ("network", *_LINKS) or (inside and section[0] == "vertices")
        if inside and section[0] != "network":
            kept.append(section)
    if [kind for kind, *_ in kept].count("vertices") != 1 or kept[0][0] != "vertices":
        raise ValueError("it is not one Pajek network, which has one *Vertices line")
    return kept


def _links(section: Section, n: int, mode: int) -> Iterator[tuple[int, int, float | None]]:
    kind, _, lines = section
    if kind == "matrix" and len(lines) != (mode or n):
        raise ValueError(f"its *Matrix has {len(lines):,} rows, where it declares {mode or n:,}")
    for row, (number, line) in enumerate(lines, 1):
        fields = line.split()
        found: list[tuple[int, int, float | None]]
        try:
            if kind == "matrix":
                values = zip(range(mode + 1, n + 1), map(float, fields), strict=True)
                found = [(row, j, value) for j, value in values if value]
            elif kind.endswith("list"):
                found = [(int(fields[0]), int(j), None) for j in fields[1:]]
            else:
                weighted = len(fields) > 2 and not fields[2].isalpha()
                found = [(int(fields[0]), int(fields[1]), float(fields[2]) if weighted else None)]
        except (ValueError, IndexError):
            raise ValueError(
                f"it is truncated or damaged: line {number} ({quoted(line)}) is no entry of *{kind}"
            ) from None
        if not all(1 <= end <= n for link in found for end in link[:2]):
            raise ValueError(f"line {number} has a vertex outside the {n:,} that the file declares")
        yield from found


def read_pajek(path: Path, options: Options) -> NamedMatrix:
    options.refuse({"label"}, "Pajek's files")
    (_, sizes, listed), *sections = _sections(read_text(path, options.encoding))
    if not (sizes and all(map(str.isdecimal, sizes))):
        raise ValueError("its *Vertices line gives no number of vertices")
    n, mode = int(sizes[0]), int(sizes[1]) if sizes[1:] else 0
    limits.check_shape((n, n), 0)
    names = np.arange(1, n + 1).astype(str).astype(object)
    for number, line in listed:
        if not ((vertex := _VERTEX.match(line)) and 1 <= int(vertex[1]) <= n):
            raise ValueError(f"line {number} is none of the {n:,} vertices that the file declares")
        label = re.sub(r'\\([\\"])', r"\1", vertex[2] or "") or vertex[3] or vertex[1]
        names[int(vertex[1]) - 1] = cells.text(label)
    if not sections:
        raise ValueError("it is truncated: it has no *Edges or *Arcs")
    relations = sorted({own[0][1:] for _, own, _ in sections if own and own[0].startswith(":")})
    if options.select is not None or len(relations) > 1:
        relation = options.choose(relations, relations, "relation")
        sections = [each for each in sections if each[1][:1] == [f":{relation}"]]

    kinds = {kind for kind, _, lines in sections if lines}
    arcs, links = bool(kinds & {"arcs", "arcslist"}), []
    for section in sections:
        own = list(_links(section, n, mode))
        both_ways = section[0].startswith("edges") and (arcs or "matrix" in kinds) and not mode
        links += own + [(j, i, value) for i, j, value in own if both_ways and i != j]
    sources, targets = (np.array([link[k] for link in links], int) - 1 for k in (0, 1))
    bare = options.columns("drop", ["weight"], "edge attribute")
    weighted = not bare and any(link[2] is not None for link in links)
    weights = np.array([1 if x is None else x for *_, x in links], float) if weighted else None
    if apart := mode and not options.graph:
        options = replace(options, directed=False)
    elif mode or "matrix" not in kinds:  # a square matrix shows its direction by its cells
        options = declared_direction(arcs, options)
    graph = adjacency((sources, targets), weights, names, options, "Pajek", one_way=True)
    return between_modes(graph, np.arange(n) < mode, options) if apart else graph
