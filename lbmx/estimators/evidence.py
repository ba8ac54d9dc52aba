"""What the cells say of their own law, before any fit. Each test reads margins or a sample."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy.special import logsumexp, pdtrc, softmax

from lbmx.data.matrix import Matrix
from lbmx.model.effects import at_cells, column_moments, dispersions

_ITEMS, _COLUMNS, _CELLS = 1000, 400, 2**22  # the most that a sample holds
_WIDE = 10.0  # a column's spread over the median one, from which it has units of its own
_COMPARED = 6  # the fewest rows and columns on which overdispersion is measured
_LEVELS = 96  # on which a row's or a column's own level is tried


def _in_bands(log_likelihood: np.ndarray, most: int) -> bool:
    """Whether items sit at a few shared levels, as clusters put them, and not each at its own.

    `log_likelihood` is (items, equally spaced levels). A mixture of at most `most` levels must beat
    clearly, by BIC, the best smooth law of levels: a normal one, or an exponential one either way.
    """
    n, grid = len(log_likelihood), np.linspace(0, 1, _LEVELS)
    log_likelihood = log_likelihood - log_likelihood.max(1, keepdims=True)
    shapes: list[Callable] = [
        lambda x: -(x**2) / 2,
        lambda x: -np.abs(x) - 20 * np.maximum(-x, 0),
        lambda x: -np.abs(x) - 20 * np.maximum(x, 0),
    ]
    options = product(shapes, grid[::3], np.geomspace(0.02, 1, 14))
    priors = softmax([shape((grid - place) / spread) for shape, place, spread in options], 1)
    smooth = np.log(np.exp(log_likelihood) @ priors.T + 1e-300).sum(0).max() - np.log(n)

    levels, best = [int(log_likelihood.sum(0).argmax())], -np.inf
    for size in range(2, most + 1):
        held = log_likelihood[:, levels].max(1, keepdims=True)
        levels = [*levels, int(np.maximum(log_likelihood, held).sum(0).argmax())]
        weights = np.full(size, 1 / size)
        for _ in range(15):
            joint = log_likelihood[:, levels] + np.log(weights + 1e-12)
            shares = softmax(joint, 1)
            levels, weights = list((shares.T @ log_likelihood).argmax(1)), shares.mean(0)
        best = max(best, logsumexp(joint, 1).sum() - (size - 0.5) * np.log(n))
    return bool(best > smooth + 2 + 0.02 * n)


def _some(*arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    n = len(arrays[0])
    kept = np.random.default_rng(0).choice(n, min(n, _ITEMS), replace=False)
    return tuple(each[kept] for each in arrays)


def has_hubs(matrix: Matrix, axis: int, graph: bool) -> bool:
    """Whether the totals of the rows (axis 0) or columns vary widely, and not in a few bands."""
    total, count = matrix.margins[axis]
    total, count = total[count > 0], count[count > 0]
    expected = count * matrix.profile.mean
    excess = np.sum((total - expected) ** 2 - expected)
    if excess <= (0.1 if graph else 0.2) * np.sum(expected**2) + 4 * np.sqrt(
        2 * np.sum(expected**2)
    ):
        return False
    total, count = _some(total, count)
    rates = np.geomspace(((total + 0.3) / count).min(), ((total + 0.5) / count).max(), _LEVELS)
    # Large totals are never as exact as Poisson's law says, nor is the grid.
    means, weight = count[:, None] * rates, 1 / (1 + total[:, None] / 400)
    return not _in_bands(weight * (total[:, None] * np.log(means) - means), 6)


def _smooth(means: np.ndarray, noise: np.ndarray) -> bool:
    means, noise = _some(means, noise)
    grid, step = np.linspace(means.min(), means.max(), _LEVELS, retstep=True)
    return not _in_bands(-((means[:, None] - grid) ** 2) / (2 * noise[:, None] + step**2), 12)


def has_own_levels(matrix: Matrix, axis: int) -> bool:
    """Whether the means of the rows (axis 0) or columns vary beyond noise, and not in bands."""
    total, count = matrix.margins[axis]
    means, count = total[count > 0] / count[count > 0], count[count > 0]
    between = count @ (means - matrix.profile.mean) ** 2
    within = (matrix.profile.variance * count.sum() - between) / max(count.sum() - len(count), 1)
    spread = between > within * len(count) * (1.3 + 4 / np.sqrt(len(count)))
    return bool(within > 0 and spread and _smooth(means, within / count))


def _sample(matrix: Matrix) -> np.ma.MaskedArray:
    d = matrix.shape[1]
    return np.ma.masked_invalid(matrix.some_rows(_ITEMS, np.arange(0, d, -(-d // _COLUMNS))))


def tied(matrix: Matrix) -> bool:
    """Whether a tenth of the cells are 0, or tie for their column's least, as scaled zeros do."""
    cells = _sample(matrix)
    ties = np.maximum((cells == cells.min(0)).sum(0), (cells == 0).sum(0)).filled(1) - 1
    return bool(ties.sum() > cells.count() / 10)


def levels_hide_shapes(matrix: Matrix, scaled: bool) -> bool:
    """Whether the rows' levels follow a bell curve, and outweigh a pattern that lies beneath them.

    Clusters would then only slice that curve. Levels that are skewed, flat or in bands may be the
    groups themselves. `scaled` gives the columns one spread first.
    """
    cells = _sample(matrix)
    cells = cells - cells.mean(0)
    cells = cells / cells.std(0) if scaled else cells
    levels, (n, d) = cells.mean(1).filled(0), cells.shape
    if n < 50 or d < 4 or not levels.std():
        return False
    standard = (levels - levels.mean()) / levels.std()
    if abs(np.mean(standard**3)) > 0.5 or np.mean(standard**4) < 2.35:
        return False
    shapes, seen = (cells - levels[:, None]).filled(0), 1.0 - np.ma.getmaskarray(cells)
    pairs = np.maximum(seen.T @ seen, 1)
    variances = np.linalg.eigvalsh(shapes.T @ shapes / pairs)
    noise = variances.sum() / (d - 1)  # the level's own direction has none
    errors = noise / np.maximum(seen.sum(1), 1)
    own = d * (levels.var() - errors.mean()) + noise  # as if no cell were missing
    edge = (1 + np.sqrt(d / pairs.mean())) ** 2  # Marchenko and Pastur's
    return bool(1.2 * edge * noise < variances[-1] < own / 2 and _smooth(levels, errors))


def _distinct(values: np.ndarray, errors: np.ndarray) -> int:
    """The fewest points that come within three standard errors of every value."""
    count, reached = 0, -np.inf
    for high, low in sorted(zip(values + 3 * errors, values - 3 * errors, strict=True)):
        if low > reached:
            count, reached = count + 1, high
    return count


def unlike_columns(matrix: Matrix) -> bool:
    """Whether the columns have more centres or spreads than a few groups of them would.

    So have those of which a few are far wider than the rest, since these would decide alone.
    """
    moments = column_moments(matrix)
    count, mean, squares = (x[moments[2] > 0] for x in moments)
    if len(count) < 2 or np.median(count) < 8:
        return False
    variance = squares / np.maximum(count - 1, 1)
    if variance.max() > _WIDE**2 * np.median(variance):
        return True
    for values, noise in (mean, variance / count), (np.log(variance), 4 / count):
        needed = _distinct(values, np.sqrt(noise))
        if needed > min(len(values) / 2, 12) or (needed > 4 and _smooth(values, noise)):
            return True
    return False


def are_components(matrix: Matrix) -> bool:
    """Whether the columns are centred and come by falling spread, as principal components do.

    Their spreads then say how much each matters, and are no units to be scaled away.
    """
    count, mean, squares = column_moments(matrix)
    if len(count) < 4 or not squares.all():
        return False
    spreads = np.sqrt(squares / count)
    falling = np.corrcoef(np.argsort(np.argsort(-spreads, kind="stable")), range(len(count)))[0, 1]
    centred = np.median(np.abs(mean) / spreads - 1 / np.sqrt(count)) < 0.1
    ordered = falling > min(0.8, 3.5 / np.sqrt(len(count)))
    return bool(centred and ordered and spreads.max() > 1.3 * spreads.min())


def _quantiles(matrix: Matrix, levels: list[float]) -> np.ndarray:
    """Those of each column, on a sample of the rows; 0 where the sample has no cell."""
    cells = np.sort(matrix.some_rows(max(50, min(2 * _ITEMS, _CELLS // matrix.shape[1]))), 0)
    places = np.multiply.outer(levels, np.maximum((~np.isnan(cells)).sum(0) - 1, 0))
    inward = np.where(np.array(levels)[:, None] < 0.5, np.ceil(places), np.floor(places))
    return np.nan_to_num(np.take_along_axis(cells, inward.astype(int), 0))


def spreads(matrix: Matrix) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each column's median and robust deviation, and whether the columns span a common range."""
    least, low, median, high, most = _quantiles(matrix, [0.005, 0.1, 0.5, 0.9, 0.995])
    count, _, squares = column_moments(matrix)
    spread = np.where(high > low, (high - low) / 2.56, np.sqrt(squares / np.maximum(count, 1)))
    spans = (most - least)[most > least]
    return median, spread, bool(len(spans) and spans.max() < 1.5 * np.median(spans))


def outliers(matrix: Matrix, limits: np.ndarray) -> tuple[int, int]:
    """The numbers of cells under and over their limits; but none, if they come in blocks."""
    if limits[0].max() <= matrix.profile.low and matrix.profile.high <= limits[1].min():
        return 0, 0
    under = matrix.map(lambda x: (x.stored < at_cells(x, 1, limits[0])).astype("f4"))
    over = matrix.map(lambda x: (x.stored > at_cells(x, 1, limits[1])).astype("f4"))
    rows, columns = (a[0] + b[0] for a, b in zip(under.margins, over.margins, strict=True))
    total = rows.sum()
    # The chance of an outlier where the row of one meets the column of another.
    company = (rows @ (rows - 1)) * (columns @ (columns - 1)) / max(total, 1) ** 3
    below = int(under.margins[0][0].sum())
    return (0, 0) if company > 0.2 else (below, int(total) - below)


def overdispersion(matrix: Matrix) -> float:
    """The variance of counts over Poisson's, between rows that are alike.

    Half of the columns find each row's nearest neighbour, and the other half compare the two. So
    clusters add little, whatever their number.
    """
    heaviest = np.argsort(-matrix.margins[1][0], kind="stable")[:_COLUMNS]
    cells = np.nan_to_num(matrix.some_rows(_ITEMS, heaviest))
    cells = cells[cells[:, ::2].any(1) & cells[:, 1::2].any(1)]
    if min(cells.shape) < _COMPARED:
        return 1.0
    finding, testing = cells[:, ::2], cells[:, 1::2]
    roots = np.sqrt(finding / finding.sum(1, keepdims=True))
    other = testing[(roots @ roots.T - 2 * np.eye(len(cells))).argmax(1)]
    own, theirs = testing.sum(1, keepdims=True), other.sum(1, keepdims=True)
    squares = ((testing * theirs - other * own) ** 2).sum(1) / (own * theirs)[:, 0]
    both = testing + other
    expected = both.sum(1) - (both**2).sum(1) / both.sum(1)
    return float(np.median(squares / np.maximum(expected, 1)))


def not_counts(matrix: Matrix) -> str | None:
    """Why whole numbers cannot be Poisson counts, if they plainly cannot."""
    profile, (count, mean, squares) = matrix.profile, column_moments(matrix)
    if profile.low > 0 and count @ np.exp(-mean) > 12:
        return f"are never under {profile.low:g}, though counts of their size would often be 0"
    top = matrix.total(lambda x: x == profile.high)
    if count @ pdtrc(profile.high, mean) > 12 or top > 30 + 0.02 * profile.observed:
        return f"stop at {profile.high:g}, which counts of their size would often pass"
    judged = count * mean > 30
    ratio = (squares / np.maximum(count - 1, 1))[judged] / mean[judged]
    if judged.any() and np.mean(ratio < 0.8 - 4 / np.sqrt(count[judged])) > 0.1:
        return "vary less than counts of their size do"
    table = profile.low > 0 and matrix.shape[1] <= 50 < matrix.shape[0]
    if table and matrix.shape[1] < _COMPARED:
        return "are never 0, in too few columns to show that they vary as counts do"
    if table and not 0.6 < overdispersion(matrix) < 3:
        return "are never 0, and do not vary as counts do"
    return None


def saturating(matrix: Matrix) -> str | None:
    """Why whole numbers are no counts, if they pile up at their largest value, as pixels do."""
    profile, high = matrix.profile, matrix.profile.high
    # Small counts often tie for the largest, and very sparse cells suit Poisson's law regardless.
    if high <= 10 or profile.nonzero < profile.observed / 10:
        return None
    piled = matrix.total(lambda x: x >= high - np.sqrt(high) / 4) > 30 + 0.02 * profile.nonzero
    return f"pile up at {high:g}, where counts would thin out" if piled else None


def overdispersed(matrix: Matrix) -> float | None:
    """The counts' dispersion, if weighing the columns by theirs would matter."""
    if np.average(dispersions(matrix), weights=matrix.margins[1][0] + 1e-30) < 1.5:
        return None
    return found if (found := overdispersion(matrix)) > 1.3 else None
