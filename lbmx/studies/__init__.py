"""Simulation studies: designs, crossed with their arguments, methods and replicates."""

from lbmx.studies.designs import DESIGNS, Sample, TwoGaussians, draw
from lbmx.studies.figures import plot
from lbmx.studies.fits import Fit, fit_replicates
from lbmx.studies.runner import run
from lbmx.studies.summary import summarise
from lbmx.studies.tables import table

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
    "table",
]
