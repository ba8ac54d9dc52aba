"""A study's table as means with their uncertainty."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from lbmx.arguments import one_of

BAYES = "Bayes error"


def axes_of(table: pd.DataFrame) -> list[str]:
    """The columns that say at which point of a study a row is. Several runs may be joined."""
    listed = table["grid"].dropna().unique() if "grid" in table else ()
    return list(dict.fromkeys(["design", "n", "d", *(x for own in listed for x in own.split(","))]))


def _means(values: pd.Series, level: float, low: float, high: float) -> pd.DataFrame:
    """Student's interval, cut to the range of the mean, which costs it no coverage."""
    groups = values.groupby(values.index.names, sort=False, dropna=False)
    mean, error = groups.mean(), groups.sem()
    margin = stdtrit(groups.count() - 1, (1 + level) / 2) * error
    ends = {"lower": (mean - margin).clip(low, high), "upper": (mean + margin).clip(low, high)}
    return pd.DataFrame({"mean": mean, "std_error": error} | ends)


def summarise(
    table: pd.DataFrame, value: str = "error", level: float = 0.95, *, baseline: str | None = None
) -> pd.DataFrame:
    """The mean over replicates, for each design, point and method; and the methods' differences.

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
    cell = [*axes_of(table), "method"]
    if absent := [x for x in (*cell, "bayes_error", "failure", value) if x not in table]:
        raise ValueError(f"The table has no column {absent[0]!r}; it has {list(table)}.")
    if table.empty:
        raise ValueError("The table has no rows.")
    if not 0 < level < 1:
        raise ValueError(f"`level` must be between 0 and 1; got {level!r}.")
    methods = list(table["method"].unique())
    one_of("baseline", baseline, [None, *methods])
    table = table.assign(_value=table[value].astype(float))
    low, high = (0, 1) if table["_value"].dropna().between(0, 1).all() else (-np.inf, np.inf)
    # Tables of several runs may have been joined: their samples differ in their seeds.
    sample = [table[name] for name in (*cell[:-1], "replicate", "seed") if name in table]
    own = table["_value"].where(table["method"] == (methods[0] if baseline is None else baseline))
    table["_gap"] = table["_value"] - own.groupby(sample, dropna=False).transform("mean")
    cells = table.set_index(cell)
    counts = cells.groupby(cell, sort=False, dropna=False).agg(
        bayes_error=("bayes_error", "mean"), fits=("_value", "count"), failures=("failure", "count")
    )
    gaps = _means(cells["_gap"], level, low - high, high - low).add_prefix("difference_")
    gaps = gaps.rename(columns={"difference_mean": "difference"})
    return pd.concat(
        [_means(cells["_value"], level, low, high), counts, gaps], axis=1
    ).reset_index()


def with_bayes(means: pd.DataFrame, axes: list[str], value: str) -> pd.DataFrame:
    """A summary in which the Bayes error, where it is known, is one more method."""
    floor = means.groupby(axes, sort=False, dropna=False).bayes_error.mean().dropna()
    if value != "error" or floor.empty:
        return means
    lines = floor.rename("mean").reset_index().assign(method=BAYES, failures=0)
    return pd.concat([means, lines], ignore_index=True)
