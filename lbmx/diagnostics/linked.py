"""A diagnostic of one table, for each of several."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import pandas as pd

from lbmx.results.result import key_text

Diagnostic = TypeVar("Diagnostic", bound=Callable[..., pd.DataFrame])


def each_table(diagnostic: Diagnostic) -> Diagnostic:
    """Linked tables get one frame, whose first column or level is the `table`."""

    @wraps(diagnostic)
    def call(model: Any, X: Any, *arguments: Any, **options: Any) -> pd.DataFrame:
        if hasattr(model, "_unrolled"):  # over time, an item is a row or a column in one period
            model, X = model._unrolled(X)
        if not hasattr(model, "aligned"):
            return diagnostic(model, X, *arguments, **options)
        frames = {
            key_text(key): diagnostic(model.table(key), table, *arguments, **options)
            for key, table in model.aligned(X).items()
        }
        frame = pd.concat(frames, names=["table"])
        return frame if frame.index.names[1] else frame.reset_index(0).reset_index(drop=True)

    return call  # type: ignore[return-value]
