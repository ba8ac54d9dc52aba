"""Figures of a fitted block model. Each function takes `ax`, or makes one, and returns it."""

from lbmx.plot.alternatives import merge_tree, solution_plane, starts
from lbmx.plot.grids import blocks, matrix
from lbmx.plot.network import block_graph
from lbmx.plot.quality import convergence, criterion, uncertainty

__all__ = [
    "block_graph",
    "blocks",
    "convergence",
    "criterion",
    "matrix",
    "merge_tree",
    "solution_plane",
    "starts",
    "uncertainty",
]
