"""Single-cell files may mix genes with antibodies or peaks, whose counts are of another kind."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from lbmx.data.named import NamedMatrix
from lbmx.io.options import choose, listing

_GENES = "Gene Expression"


def one_kind(matrix: NamedMatrix, kinds: np.ndarray, axis: int, select: str | None) -> NamedMatrix:
    """Keep the features of the kind that `select` names, or "all"; by default, the genes."""
    present = list(pd.unique(kinds))
    if select == "all" or (select is None and len(present) == 1):
        return matrix
    likely = [_GENES] if _GENES in present else present
    chosen = choose(select, likely, [*present, "all"], "feature type")
    kept = np.flatnonzero(kinds == chosen)
    if select is None:
        others = [kind for kind in present if kind != chosen]
        warnings.warn(
            f"{len(kinds) - len(kept):,} feature(s) of {listing(others)} are left out, and those "
            f"of {chosen!r} kept; choose with --select TYPE or --select all",
            stacklevel=2,
        )
    data = matrix.data.tocsr() if sparse.issparse(matrix.data) else matrix.data
    side = "column_names" if axis else "row_names"
    return replace(
        matrix,
        data=data[:, kept] if axis else data[kept],
        source=f"{matrix.source}, {chosen!r} only",
        **{side: getattr(matrix, side)[kept]},
    )
