"""Simulation studies of clustering error: designs, crossed with methods, sizes and replicates."""

from lbmx.studies.designs import DESIGNS, Sample, TwoGaussians, draw
from lbmx.studies.fits import Fit, fit_replicates
from lbmx.studies.runner import run
from lbmx.studies.summary import plot, summarise

__all__ = [
    "DESIGNS",
    "Fit",
    "Sample",
    "TwoGaussians",
    "draw",
    "fit_replicates",
    "plot",
    "run",
    "summarise",
]
