"""A study's table as means with their uncertainty: in numbers, and in a figure."""

from itertools import cycle
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import stdtrit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CELL = ["design", "n", "d", "method"]


def _means(values: pd.Series, level: float, low: float, high: float) -> pd.DataFrame:
    """Student's interval, cut to the range of the mean, which costs it no coverage."""
    groups = values.groupby(_CELL, sort=False)
    mean, error = groups.mean(), groups.sem()
    margin = stdtrit(groups.count() - 1, (1 + level) / 2) * error
    ends = {"lower": (mean - margin).clip(low, high), "upper": (mean + margin).clip(low, high)}
    return pd.DataFrame({"mean": mean, "std_error": error} | ends)


def summarise(
    table: pd.DataFrame, value: str = "error", level: float = 0.95, *, baseline: str | None = None
) -> pd.DataFrame:
    """The mean over replicates, for each design, n, d and method; and the methods' differences.

    Parameters
    ----------
    table : DataFrame
        From `run`.
    value : str
        The column to average.
    level : float
        That of Student's confidence interval for the mean. Where all the values are between 0
        and 1, as errors are, the interval stays there too.
    baseline : str, optional
        The method that the others are compared with; by default the first.

    Returns
    -------
    DataFrame
        With `mean`, `std_error`, `lower`, `upper`, the mean `bayes_error`, the number of `fits`
        that were averaged, and the number of `failures`, which were not. `difference` is the
        mean of the method's value less the baseline's on the same sample, over the samples on
        which neither failed. It has its own `difference_std_error`, `difference_lower` and
        `difference_upper`.

    Examples
    --------
    >>> from sklearn.cluster import KMeans
    >>> from lbmx.studies import DESIGNS, run
    >>> table = run({"M1": DESIGNS["M1"]}, {"k-means": KMeans(2)}, n=30, d=99, replicates=4)
    >>> summarise(table)[["method", "mean", "fits", "failures"]]
        method  mean  fits  failures
    0  k-means   0.0     4         0
    """
    if absent := [x for x in (*_CELL, "bayes_error", "failure", value) if x not in table]:
        raise ValueError(f"The table has no column {absent[0]!r}; it has {list(table)}.")
    if table.empty:
        raise ValueError("The table has no rows.")
    if not 0 < level < 1:
        raise ValueError(f"`level` must be between 0 and 1; got {level!r}.")
    methods = list(table["method"].unique())
    if baseline not in (None, *methods):
        raise ValueError(f"`baseline` must be one of {methods}; got {baseline!r}.")
    table = table.assign(_value=table[value].astype(float))
    low, high = (0, 1) if table["_value"].dropna().between(0, 1).all() else (-np.inf, np.inf)
    # Tables of several runs may have been joined: their samples differ in their seeds.
    sample = [name for name in ("design", "n", "d", "replicate", "seed") if name in table]
    own = table["_value"].where(table["method"] == (methods[0] if baseline is None else baseline))
    table["_gap"] = table["_value"] - own.groupby([table[x] for x in sample]).transform("mean")
    cells = table.set_index(_CELL)
    counts = cells.groupby(_CELL, sort=False).agg(
        bayes_error=("bayes_error", "mean"), fits=("_value", "count"), failures=("failure", "count")
    )
    gaps = _means(cells["_gap"], level, low - high, high - low).add_prefix("difference_")
    gaps = gaps.rename(columns={"difference_mean": "difference"})
    return pd.concat(
        [_means(cells["_value"], level, low, high), counts, gaps], axis=1
    ).reset_index()


def _panel(axes: "Axes", means: pd.DataFrame, x: str, styles: dict, bayes: bool) -> dict:
    """Draw the curves, and return them by name."""
    curves: dict = {}
    for method, line in means.sort_values(x).groupby("method", sort=False):
        margin = np.array([line["mean"] - line.lower, line.upper - line["mean"]])
        curves[method] = axes.errorbar(line[x], line["mean"], margin, **styles[method])
    if (failed := means.groupby("method", sort=False).failures.sum()).any():
        text = "\n".join(f"{name}: {count} failed" for name, count in failed[failed > 0].items())
        axes.text(
            0.98,
            0.98,
            text,
            ha="right",
            va="top",
            size="small",
            transform=axes.transAxes,
            parse_math=False,
        )
    if bayes and len(floor := means.groupby(x).bayes_error.mean().dropna()):
        (curves["Bayes error"],) = axes.plot(floor, "k--", marker="_", linewidth=1)
    if means[x].max() > 20 * means[x].min():
        axes.set_xscale("log")
    return curves


def plot(table: pd.DataFrame, value: str = "error", level: float = 0.95) -> "Figure":
    """Each method's mean with its confidence interval, against d; errors beside the Bayes error.

    There is a panel for each design and n, which counts its failed fits. Where each n has a single
    d and n varies, the curves go along n.

    Parameters
    ----------
    table, value, level
        As in `summarise`.

    Returns
    -------
    matplotlib Figure
        A new figure, with its panels.

    Examples
    --------
    >>> from sklearn.cluster import KMeans
    >>> from lbmx.studies import DESIGNS, run
    >>> table = run(DESIGNS, {"k-means": KMeans(2)}, n=30, d=[5, 50], replicates=2)
    >>> len(plot(table).axes)
    6
    """
    from matplotlib.figure import Figure

    means = summarise(table, value, level)
    by_design = means.groupby("design").n.nunique().max() > 1
    x = "n" if by_design and means.groupby(["design", "n"]).d.nunique().max() == 1 else "d"
    panels = means.groupby(["design", "n"] if x == "d" else ["design"], sort=False)
    styles = {
        method: {"color": f"C{i}", "marker": marker, "markersize": 3.5, "linewidth": 1}
        for (i, method), marker in zip(enumerate(means.method.unique()), cycle("os^vDPX"))
    }
    width = 2 if len(panels) == 4 else min(len(panels), 3)
    height = ceil(len(panels) / width)
    figure = Figure((max(3.1 * width, 5), 2.5 * height + 0.7), layout="constrained")
    entries: dict = {}
    for number, ((design, *n), panel) in enumerate(panels):
        axes = figure.add_subplot(height, width, number + 1, sharey=next(iter(figure.axes), None))
        entries |= _panel(axes, panel, x, styles, value == "error")
        axes.set_title(f"{design}, n = {n[0]}" if n else design, parse_math=False)
        axes.set_xlabel(x)
        axes.set_ylabel("" if number % width else value.replace("_", " "), parse_math=False)
    blank = [""] * len(entries)
    legend = figure.legend(
        entries.values(), blank, loc="outside lower center", ncols=2 + width, frameon=False
    )
    # Set afterwards, since a legend drops names that start with an underscore.
    for text, name in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, parse_math=False)
    return figure
