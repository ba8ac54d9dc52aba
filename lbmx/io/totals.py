"""Rows and columns that only sum up the others."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lbmx.data.named import NamedMatrix
from lbmx.io.arrange import taken
from lbmx.io.options import Options, joined, listing, quoted

_TOTAL = r"(?:grand|sub|row|col|column)?[\W_]?(?:totals?|totale|totaal|gesamt|summe)"
_SURE = re.compile(rf"(?i)\W*{_TOTAL}\W*")
_SUMMARY = r"(?:row|col)?[\W_]?(?:sums?|means?|average|all|overall|percent|%)"
_LIKELY = re.compile(rf"(?i)(?:.{{0,30}}[\W_])?{_TOTAL}(?:[\W_].{{0,30}})?|{_SUMMARY}")
_ROUNDING = 0.011  # of a total, as in whole percentages that come to 99


def without_totals(matrix: NamedMatrix, options: Options) -> NamedMatrix:
    """A line is left out if its name and its cells both say so. If only one does, this asks."""
    for axis, noun in enumerate(("row", "column")) if options.totals != "keep" else ():
        names = matrix.column_names if axis else matrix.row_names
        names = np.arange(1, matrix.shape[axis] + 1).astype(str) if names is None else names
        values = matrix.data
        if isinstance(values, pd.DataFrame):
            values = np.where(values.dtypes == "category", np.nan, values.to_numpy()).astype(float)
        sure, doubtful = _find(values.T if axis else values, names, options.variables)
        if doubtful and options.totals is None:
            raise ValueError(
                f"{noun} {quoted(names[doubtful[0]])} could be totals or data; say which with "
                "--totals drop or --totals keep"
            )
        if gone := sorted(sure + doubtful):
            note = joined(matrix.source, f"{noun} {listing(names[gone], 3)} left out as totals")
            kept = np.delete(range(len(names)), gone)
            matrix = taken(replace(matrix, source=note), kept, axis, options)
    return matrix


def without_shared_totals(steps: list[NamedMatrix], options: Options) -> list[NamedMatrix]:
    """Periods have the same names, so they lose the lines that are totals of them all together."""
    whole = without_totals(replace(steps[0], data=sum(x.data for x in steps)), options)
    for axis, side in enumerate(("row_names", "column_names")):
        kept = pd.Index(getattr(steps[0], side)).get_indexer(getattr(whole, side))
        steps = [taken(step, kept, axis, options) for step in steps]
    return [replace(steps[0], source=whole.source), *steps[1:]]


def _find(values: Any, names: np.ndarray, known: frozenset[str]) -> tuple[list[int], list[int]]:
    """The rows that are totals, and those that could be. Those `known` to be data are neither."""
    n, dense = len(names), not sparse.issparse(values)
    called = [k for k, name in enumerate(names) if _LIKELY.fullmatch(name) and name not in known]
    values = values if dense else values.tocsr()

    def total(rows: Any) -> np.ndarray:
        part = values[rows]
        return part.sum(0, float, where=~np.isnan(part)) if dense else part.sum(0)

    def sums_up(k: int, whole: np.ndarray, tolerance: float) -> bool:
        own = values[k] if dense else total([k])
        seen = np.isfinite(own)
        return bool(own[seen].any()) and np.allclose(whole[seen], own[seen], tolerance)

    whole, count = total(slice(None)) - total(called), n - len(called)
    sure: list[int] = []
    doubtful: list[int] = []
    bounds = [-1, *called, n]
    for above, k, below in zip(bounds, called, bounds[2:], strict=False):
        runs = (slice(above + 1, k), k - above - 1), (slice(k + 1, below), below - k - 1)
        parts = [(total(run), size) for run, size in runs]
        parts += [(whole, count), (whole, whole.sum() / 100)]  # as a sum, a mean or percentages
        if any(sums_up(k, x / by, _ROUNDING) for x, size in parts if size > 1 for by in (1, size)):
            # One number may add up by chance.
            told = _SURE.fullmatch(names[k]) or np.count_nonzero(total([k])) > 1
            (sure if told else doubtful).append(k)
        elif _SURE.fullmatch(names[k]) and (own := total([k])).any():
            # Among words, "total" is no larger than its neighbours.
            large = all((own >= total([other])).all() for other in {k - 1, (k + 1) % n})
            doubtful += [k] * (large or k in (0, n - 1))
    unnamed = dense and not known and min(count, values.shape[1]) > 3
    for k in {0, n - 1} - {*called} if unnamed else ():
        if sums_up(k, whole - total([k]), 1e-5) and np.nansum(abs(values[k])) > values.shape[1]:
            doubtful.append(k)
    return sure, doubtful
