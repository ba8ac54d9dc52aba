"""Figures of a fitted block model. Each function takes `ax`, or makes one, and returns it."""

from lbmx.plot.alternatives import merge_tree, solution_plane, starts
from lbmx.plot.checks import check, engines, residuals
from lbmx.plot.extensions import block_curves, block_topics, labels_over_time, proportions_over_time
from lbmx.plot.grids import blocks, linked, matrix
from lbmx.plot.network import block_graph
from lbmx.plot.quality import convergence, criterion, factors, uncertainty

__all__ = [
    "block_curves",
    "block_graph",
    "block_topics",
    "blocks",
    "check",
    "convergence",
    "criterion",
    "engines",
    "factors",
    "labels_over_time",
    "linked",
    "matrix",
    "merge_tree",
    "proportions_over_time",
    "residuals",
    "solution_plane",
    "starts",
    "uncertainty",
]
