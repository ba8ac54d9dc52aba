"""Whether a model fits: the data beside replicates drawn from it, and its residuals."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from lbmx.arguments import as_generator, at_least
from lbmx.diagnostics.cells import CellSample, sample_cells
from lbmx.diagnostics.linked import each_table
from lbmx.estimators.base import BlockModel, Covariates
from lbmx.model.column_sets import levels_of
from lbmx.progress import progress

_CHECKED, _MOST_RESIDUALS = 100_000, 1_000_000  # cells
_FAR = 3  # standard deviations


def _spreads(cells: CellSample, values: np.ndarray) -> dict[str, float]:
    """The standard deviation of the totals, on each side."""
    sides = {"row_totals": cells.rows, "column_totals": cells.columns}
    if cells.fitted.symmetric:
        sides, values = {"degrees": np.r_[cells.rows, cells.columns]}, np.r_[values, values]
    spreads = {}
    for name, items in sides.items():
        present = np.bincount(items) > 0
        spreads[name] = np.sqrt(np.mean([np.bincount(items, x)[present].var() for x in values.T]))
    return spreads


def _statistics(cells: CellSample, values: np.ndarray) -> dict[str, float]:
    squares = cells.pearson(values) ** 2
    zeros = {} if levels_of(cells.family) else {"zeros": (values == 0).mean()}
    found = zeros | {"dispersion": squares.mean(), "tails": (squares > _FAR**2).mean()}
    return found | _spreads(cells, values)


def _above(observed: float, replicates: np.ndarray, grain: float) -> float:
    """The chance of a replicate at least this high: by rank, and past them all by Student's law."""
    count, reach = len(replicates), observed - 1e-9 * abs(observed)
    if higher := int((replicates >= reach).sum()):
        return (higher + 1) / (count + 1)
    spread = np.hypot(replicates.std(ddof=1) * np.sqrt(1 + 1 / count), grain)
    return float(stdtr(count - 1, (replicates.mean() - observed) / spread))


def _compare(cells: CellSample, replicates: pd.DataFrame) -> pd.DataFrame:
    """A fit follows its own data more closely than it does a replicate, so low values get a margin.

    With one fitted number for each row and column, Pearson's statistic loses that many of its
    degrees of freedom, and the totals lose all their noise. Among sparse counts a cell also raises
    its own variance, so that each degree counts for the variance of a squared residual, less 1.
    For normal cells that variance is 2.
    """
    fitted, count = cells.fitted, len(cells.values)
    solution, side = fitted.solution, fitted.sides[cells.part]
    free = cells.family.n_params(solution.sizes[0], solution.sizes[side], fitted.symmetric)
    free += len(solution.memberships[0]) + len(solution.memberships[side]) * (not fitted.symmetric)
    columns = fitted.parts[cells.part].encoding.effects.columns
    free += sum(x.size for name, x in columns.items() if name != "column")
    expected, smooth = replicates.mean(), _spreads(cells, cells.moments[0])
    spread = max(count * replicates["dispersion"].var(), 2) if cells.family.discrete else 2
    lost = min(free / cells.observed, 1) * (spread - 1) * np.sqrt(count / spread)  # in deviations
    lines = {}
    for name, observed in _statistics(cells, cells.values).items():
        own = replicates[name].to_numpy()
        margin = max(expected[name] - smooth[name], 0) if name in smooth else lost * own.std()
        grain = 1 / cells.values.size if name in ("zeros", "tails") else 1e-6 * own.max() + 1e-12
        tails = _above(observed, own, grain), _above(-observed, margin - own, grain)
        lines[fitted.prefix(fitted.parts[cells.part]) + name] = {
            "observed": observed,
            "expected": expected[name],
            "lower": np.quantile(own, 0.025),
            "upper": np.quantile(own, 0.975),
            "p_value": min(1.0, 2 * min(tails)),
        }
    return pd.DataFrame.from_dict(lines, orient="index")


@each_table
def check(
    model: BlockModel,
    X: Any,
    *,
    n_replicates: int = 100,
    alpha: float = 0.05,
    covariates: Covariates = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Set the data beside replicates drawn from the fitted model.

    Past 100,000 observed cells, the check is made on randomly chosen rows and columns.

    Parameters
    ----------
    model : fitted block model
        The model to describe.
    X : matrix or graph
        The data that the model was fitted on.
    n_replicates : int
        The number of data sets to draw, at least 20.
    alpha : float
        The accepted chance of any flag when the model is true. The statistics share it equally.
    covariates : dict, optional
        Those of the fit.
    random_state : int, Generator or RandomState, optional
        Seeds the replicates.

    Returns
    -------
    DataFrame
        A line for each statistic: the share of `zeros`; the `dispersion`, which is the mean squared
        Pearson residual; the `tails`, which is the share of cells over 3 standard deviations from
        their mean; and the standard deviations of `row_totals` and `column_totals`, or of an
        undirected graph's `degrees`. In a mixed table each name begins with its set.

        `observed` is the data's value and `expected` the replicates' mean; `lower` and `upper` hold
        95% of them. `p_value` is two-sided, and `flagged` says that the model misses this feature.

    References
    ----------
    Gelman, Meng and Stern (1996), Posterior predictive assessment of model fitness via realized
    discrepancies. Here the replicates are drawn at the estimated parameters.

    Examples
    --------
    >>> import lbmx, numpy as np
    >>> X = np.random.default_rng(0).negative_binomial(1, 0.2, (40, 30))
    >>> model = lbmx.LatentBlockModel(1, family="poisson").fit(X)
    >>> check(model, X)["flagged"].to_dict()  # doctest: +ELLIPSIS
    {'zeros': True, 'dispersion': True, 'tails': True, 'row_totals': False, ...}
    """
    at_least(20, n_replicates=n_replicates)
    if not 0 < alpha < 1:
        raise ValueError(f"`alpha` must be between 0 and 1; got {alpha!r}.")
    frames = []
    with progress(getattr(model, "verbose", None)) as report:
        for cells in sample_cells(model, X, covariates, _CHECKED, as_generator(random_state)):
            lines: list[dict] = []
            for values in cells.replicates(n_replicates):
                report("Drawing replicates", len(lines), n_replicates)
                lines.append(_statistics(cells, values))
            frames.append(_compare(cells, pd.DataFrame(lines)))
    table = pd.concat(frames).rename_axis("statistic")
    return table.assign(flagged=table["p_value"] < alpha / len(table))


@each_table
def residuals(
    model: BlockModel, X: Any, *, covariates: Covariates = None, random_state: Any = 0
) -> pd.DataFrame:
    """The Pearson residuals of each block, which say where a model misses.

    A cell's residual is its value less its fitted mean, over its fitted standard deviation.

    Parameters
    ----------
    model : fitted block model
        The model to describe.
    X : matrix or graph
        The data that the model was fitted on.
    covariates : dict, optional
        Those of the fit.
    random_state : int, Generator or RandomState, optional
        Past a million observed cells, it chooses the rows and columns that are used.

    Returns
    -------
    DataFrame
        A line for each block, with the number of `cells` used. `mean` is that of their residuals,
        and `dispersion` that of their squares. `tails` is the share beyond 3. `row_dispersion` and
        `column_dispersion` are the dispersions of the block's row totals and column totals: they
        are high where its rows, or its columns, differ among themselves. Where the model fits, the
        mean is near 0, and no dispersion is far above 1.

    Examples
    --------
    >>> import lbmx, numpy as np
    >>> X = np.random.default_rng(0).negative_binomial(1, 0.2, (40, 30))
    >>> model = lbmx.LatentBlockModel(1, family="poisson").fit(X)
    >>> bool(residuals(model, X)["dispersion"][0] > 3)
    True
    """
    frames, block = [], ["row_cluster", "column_cluster"]
    for cells in sample_cells(model, X, covariates, _MOST_RESIDUALS, as_generator(random_state)):
        fitted, (mean, variance) = cells.fitted, cells.moments
        labels, side = fitted.solution.partition.labels, fitted.sides[cells.part]
        i, j = cells.rows, cells.columns
        own, gaps = cells.pearson(cells.values), cells.values - mean
        if fitted.symmetric:  # each pair counts for both its nodes
            i, j = np.r_[i, j], np.r_[j, i]
            own, gaps, variance = (np.r_[x, x] for x in (own, gaps, variance))
        place = dict(zip(block, (labels[0][i], labels[side][j]), strict=True))
        means = {"mean": own, "dispersion": own**2, "tails": np.abs(own) > _FAR}
        groups = pd.DataFrame(place | {name: x.mean(1) for name, x in means.items()}).groupby(block)
        frame = groups.mean()
        frame.insert(0, "cells", groups.size())
        for name, items in ("row_dispersion", i), ("column_dispersion", j):
            totals = pd.DataFrame(np.c_[gaps, variance]).groupby([*place.values(), items]).sum()
            gap, noise = np.hsplit(totals.to_numpy(), 2)
            noise = np.maximum(noise, 1e-12 * noise.max() + 1e-200)
            ratios = pd.Series((gap**2 / noise).mean(1), totals.index)
            frame[name] = ratios.groupby(level=[0, 1]).mean().to_numpy()
        frame = frame.reset_index()
        if fitted.symmetric:
            frame = frame[frame["row_cluster"] <= frame["column_cluster"]].copy()
            frame["cells"] //= 1 + (frame["row_cluster"] == frame["column_cluster"])
        if fitted.mixed:
            frame.insert(0, "set", fitted.parts[cells.part].name)
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)
