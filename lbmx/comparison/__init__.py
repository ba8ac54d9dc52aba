"""Engines, or models, side by side on one data set."""

from lbmx.comparison.engines import compare
from lbmx.comparison.models import compare_models

__all__ = ["compare", "compare_models"]
