"""What a user gives beside the cells: each row's batch, and an offset."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lbmx.data.alignment import by_name, covariates_by_name
from lbmx.data.arrays import one_hot
from lbmx.data.intake import as_covariates
from lbmx.data.named import NamedMatrix
from lbmx.model.effects.values import BATCHES, Effects

MOST_BATCHES = 256  # a fit holds a number for each batch, column and cluster


def take_batches(X: Any, batch: Any, strict: bool = True) -> tuple[Any, Any]:
    """The data and each row's batch, which may be named as a column of `obs` or of a DataFrame."""
    if not isinstance(batch, str):
        return X, batch
    frame = getattr(X, "obs", X)
    if isinstance(frame, pd.DataFrame) and batch in frame:
        return X.drop(columns=batch) if frame is X else X, frame[batch].to_numpy()
    if not strict:
        return X, None
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"batch={batch!r} names a column, and X has none: give a label for each row."
        )
    raise ValueError(f"batch={batch!r} is not among the columns {list(frame.columns)[:20]}.")


def as_batches(
    batch: Any, named: NamedMatrix, fitted: Sequence = ()
) -> tuple[np.ndarray, np.ndarray]:
    """The batches' names, after any that were `fitted`, and each row's mark of its own."""
    labels, n = np.asarray(by_name(batch, named.row_names, "`batch`"), object), named.shape[0]
    if labels.shape != (n,):
        raise ValueError(
            f"`batch` needs a label for each of the {n} rows; got shape {labels.shape}."
        )
    if pd.isna(labels).any():
        raise ValueError(f"`batch` has no label for row {pd.isna(labels).argmax()}.")
    names = pd.unique(np.concatenate([np.asarray(fitted, object), labels]))
    if len(names) > MOST_BATCHES or (len(names) == n > 2 and not len(fitted)):
        raise ValueError(
            f"`batch` has {len(names):,} distinct labels for {n:,} rows. A batch is a group of "
            f"rows, such as a donor's or a day's, and there may be {MOST_BATCHES} at most."
        )
    return names, one_hot(pd.Index(names).get_indexer(labels), len(names))


def as_offset(offset: Any, named: NamedMatrix) -> np.ndarray:
    """An array shaped as a covariate is."""
    n, d = named.shape[:2]
    if np.ndim(offset) == 1:
        if len(offset) not in (n, d) or n == d:
            raise ValueError(
                f"`offset` has {len(offset)} values. Shape it ({n}, 1) for the rows, (1, {d}) for "
                f"the columns or ({n}, {d}) for the cells."
            )
        axis = int(len(offset) == d)
        names = named.column_names if axis else named.row_names
        offset = np.expand_dims(np.asarray(by_name(offset, names, "`offset`")), 1 - axis)
    given = covariates_by_name({"offset": offset}, named.row_names, named.column_names)
    found = as_covariates(given, (n, d))["offset"].astype(float)
    if found.ndim > 2 or not np.isfinite(found).all():
        raise ValueError("`offset` must hold a finite number for each row, column or cell.")
    return found


def known_effects(
    batches: Any, offset: np.ndarray | None, link: str | None, columns: Any
) -> Effects:
    """Those of one set of `columns`, on the scale of its family's link, if it has one."""
    if link is None:
        return Effects()
    if offset is not None and link == "log":
        if offset.min() <= 0:
            raise ValueError(
                f"For counts `offset` is an exposure, and not its logarithm, so it must be "
                f"positive; it has {offset.min():.3g}."
            )
        offset = np.log(offset)
    known = Effects(offset=offset).pick(slice(None), slice(None) if columns is None else columns)
    if batches is None:
        return known
    return Effects({BATCHES[0]: batches[1]}, offset=known.offset, pooled={"batches": batches[0]})
