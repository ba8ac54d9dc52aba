"""A grid of values to colour, and the choices of colour that plots and report share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

MISSING = "#d4d0c8"
SEQUENTIAL = "#ffffff", "#b5d3ea", "#5b9bd0", "#1d5a9e", "#0a2350"
DIVERGING = "#17457f", "#6fa8d2", "#ffffff", "#e58f6e", "#8e1522"
# Okabe and Ito's seven, then others that stay apart under each kind of colour blindness.
_DISTINCT = (
    "#0072b2 #e69f00 #009e73 #d55e00 #56b4e9 #cc79a7 #f0e442 #552200 #333344 #aaee88 "
    "#776633 #551166 #88aa55 #993377 #335544 #00eeff #8899ff #883300 #ddbb55 #113322"
)
_LONGEST_TEXT = 30
_ROUNDING = 1e-5  # values this close, relative to their size, get one colour


@dataclass(frozen=True, eq=False)
class Panel:
    """One set of columns. NaN is a place with no observed cell.

    With unordered `levels`, `values` has a last axis of their shares; with ordered ones it is a
    mean position among them. Edges count rows and columns, and sets follow one another.
    """

    title: str
    values: np.ndarray
    row_edges: np.ndarray
    column_edges: np.ndarray
    levels: tuple | None = None

    @property
    def shares(self) -> bool:
        return self.values.ndim == 3

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The ends of the colour scale. In a large grid, a few extreme values do not set them."""
        if self.levels:
            return 0, len(self.levels) - 1
        seen = self.values[np.isfinite(self.values)]
        if not seen.any():
            return 0, 1
        low, high = np.quantile(seen, [0.01, 0.99] if seen.size > 1000 else [0, 1])
        if seen.size > 1000 and seen.min() == 0:
            low, high = 0, np.quantile(seen[seen > 0], 0.95)
        if high - low <= _ROUNDING * abs(high):
            low, high = min(seen.min(), 0), max(seen.max(), 0)
        return (-max(-low, high), max(-low, high)) if low < 0 < high else (low, high)

    @property
    def stops(self) -> tuple[str, ...]:
        return DIVERGING if self.limits[0] < 0 < self.limits[1] else SEQUENTIAL

    def colours(self) -> np.ndarray:
        """Red, green and blue from 0 to 1, on a last axis. Shares blend their levels' colours."""
        if self.shares:
            colours = self.values @ rgb(distinct(self.values.shape[2]))
        else:
            places = np.linspace(*self.limits, len(self.stops))
            colours = np.stack([np.interp(self.values, places, x) for x in rgb(self.stops).T], -1)
        return np.where(np.isnan(colours), rgb([MISSING]), colours.clip(0, 1))


def line_colour(panels: list[Panel]) -> str:
    """For the lines between clusters: red, unless the cells use it."""
    return "#111111" if any(x.shares or x.stops == DIVERGING for x in panels) else "#c0392b"


def distinct(count: int) -> list[str]:
    """A colour for each of `count` clusters or levels. They repeat after 20."""
    return np.resize(_DISTINCT.split(), count).tolist()


def rgb(colours: Any) -> np.ndarray:
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours]) / 255


def is_dark(colour: Any) -> bool:
    return bool(np.dot(colour[:3], [0.3, 0.59, 0.11]) < 0.5)


def edges(counts: Any, start: float = 0) -> np.ndarray:
    return start + np.append(0, np.cumsum(counts))


def as_text(names: Any) -> list[str]:
    """Dates have a time of day only if some need it, and a missing name is empty."""
    column = pd.Series(names if len(names) else [], copy=False)
    dates = pd.api.types.infer_dtype(column) in ("datetime", "datetime64")
    texts = column.infer_objects().astype(str) if dates else column.astype(object).map(str)
    return texts.mask(column.isna(), "").tolist()


def short(name: Any) -> str:
    """A name on one line, cut to fit a label."""
    text = " ".join("".join(c if c.isprintable() else " " for c in str(name)).split())
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"


def written(panel: Panel) -> np.ndarray:
    """Each value as text: a level, or a number with just the digits that tell them apart."""
    gaps, names = np.isnan(panel.values), np.array([*map(short, panel.levels or ())], object)
    values, gaps = np.nan_to_num(panel.values), gaps.any(2) if panel.shares else gaps
    if panel.shares:
        texts = names[values.argmax(2)] + np.char.mod(" %.0f%%", 100 * values.max(2)).astype(object)
    elif panel.levels:
        texts = names[np.rint(values).astype(int)]
    else:
        spread = np.ptp(panel.limits)
        decimals = 2 - int(np.rint(np.log10(spread or 1))) if np.isfinite(spread) else 2
        form = f"z,.{max(decimals, 0)}f" if -7 < decimals < 7 else ".3g"
        texts = np.vectorize(lambda value: format(value, form), [object])(values)
    return np.where(gaps, "", texts)
