"""How sure a fit is, and what its clusters mean. Each function gives a DataFrame.

`X` is always the data that the model was fitted on.
"""

from lbmx.diagnostics.meaning import markers, separation, typical
from lbmx.diagnostics.sureness import merge_tree, solution_plane, stability

__all__ = ["markers", "merge_tree", "separation", "solution_plane", "stability", "typical"]
