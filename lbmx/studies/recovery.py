"""How far a fitted block model's columns and parameters are from the truth."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lbmx.metrics import accuracy, matching
from lbmx.results.simulation import Simulation


def true_columns(truth: Any) -> Any:
    known = truth if isinstance(truth, Mapping) else getattr(truth, "__dict__", {})
    return known.get("column_labels")


def _partners(true: np.ndarray, found: np.ndarray) -> pd.Series:
    """Each class's matched cluster; for a class that is left over, the one with most of it."""
    partners = pd.crosstab(true, found).idxmax(axis=1)
    partners.update({kind: cluster for cluster, kind in matching(true, found).items()})
    return partners


def _at(value: Any, site: Any, rows: Any, columns: Any) -> np.ndarray | None:
    """A parameter in these blocks, unless its shape leaves a doubt about what its axes are."""
    if site.paired:
        return np.take(value, rows, 0, mode="clip") if np.ndim(value) == len(site.shape) else None
    lead = np.ndim(value) - len(site.shape)
    absent = {2 - len(site.axes): site.axes, 0: (0, 1), 2: ()}.get(lead)
    if value is None or absent is None or np.shape(value)[lead:] != site.shape:
        return None
    return np.expand_dims(value, absent).take(rows, 0, mode="clip").take(columns, 1, mode="clip")


def _gaps(family: Any, params: list, rows: pd.Series, columns: pd.Series) -> Iterator[tuple]:
    true, found = params
    for site in family.sites:
        wanted = _at(true.get(site.name), site, rows.index, columns.index)
        if wanted is not None and site.name in found:
            yield site.name, np.ravel(_at(found[site.name], site, rows, columns) - wanted)


def recovery(model: Any, labels: np.ndarray, truth: Any) -> dict[str, float]:
    """`column_error`, `parameter_error` and an error for each parameter, where they have a meaning.

    Parameters that are relative to fitted effects are not in the truth's units, and have none.
    """
    block_model = hasattr(model, "family_")
    found = getattr(model, "column_labels_", labels if block_model else None)  # a graph's are these

    def by_set(value: Any) -> Mapping:
        return value if isinstance(found, Mapping) and isinstance(value, Mapping) else {None: value}

    true, sets = by_set(true_columns(truth)), by_set(found)
    if any(
        np.ndim(x) != 1 or np.shape(sets.get(name, ())) != np.shape(x) for name, x in true.items()
    ):
        return {}
    right = sum(accuracy(x, sets[name]) * len(x) for name, x in true.items())
    errors, gaps = {"column_error": 1 - right / sum(map(len, true.values()))}, dict[str, list]()
    for name in true if block_model and isinstance(truth, Simulation) else ():
        if not by_set(model.effects_)[name]:
            family, *params = (
                by_set(x)[name] for x in (model.family_, truth.params, model.params_)
            )
            rows, columns = _partners(truth.row_labels, labels), _partners(true[name], sets[name])
            for site, gap in _gaps(family, params, rows, columns):
                for key in "parameter_error", f"{site}_error":
                    gaps.setdefault(key, []).extend(gap)
    return errors | {key: np.sqrt(np.mean(np.square(gap))) for key, gap in gaps.items()}
