"""Whether a model fits, how sure it is, and what its clusters mean. Each gives a DataFrame.

`X` is always the data that the model was fitted on.
"""

from lbmx.diagnostics.adequacy import check, residuals
from lbmx.diagnostics.markers import markers, separation, typical
from lbmx.diagnostics.stability import merge_tree, solution_plane, stability

__all__ = [
    "check",
    "markers",
    "merge_tree",
    "residuals",
    "separation",
    "solution_plane",
    "stability",
    "typical",
]
