"""A diagnostic of one table, for each of several."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import pandas as pd

from lbmx.results.result import key_text

Diagnostic = TypeVar("Diagnostic", bound=Callable[..., pd.DataFrame])


def each_table(diagnostic: Diagnostic) -> Diagnostic:
    """Linked tables, or links and their words, get one frame, with the `table` first."""

    @wraps(diagnostic)
    def call(model: Any, X: Any, *arguments: Any, **options: Any) -> pd.DataFrame:
        tables = {"": (model, X)}
        if hasattr(model, "_plain_tables"):
            tables = model._plain_tables(X)
        elif hasattr(model, "aligned"):
            tables = {key_text(key): (model.table(key), x) for key, x in model.aligned(X).items()}
        frames = {name: diagnostic(*own, *arguments, **options) for name, own in tables.items()}
        if "" in frames:
            return frames[""]
        frame = pd.concat(frames, names=["table"])
        return frame if frame.index.names[1] else frame.reset_index(0).reset_index(drop=True)

    return call  # type: ignore[return-value]
