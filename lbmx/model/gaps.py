"""Informative gaps: cell x of block (k, l) is observed with log-odds `a[k, l] + slope * x`.

A fit finds each block's share of observed cells and their distribution, which is all that the data
say of one block. The missing cells then have that distribution times `exp(-slope * x)`. The slope
comes from comparing blocks, whose `a` are taken to be normal and unrelated to their values.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr, logit, logsumexp, softmax

from lbmx.data.matrix import Matrix
from lbmx.families._categorical import Bernoulli
from lbmx.families._gaussian import Gaussian
from lbmx.families._poisson import Poisson
from lbmx.families.family import Family, Params
from lbmx.model.encoding import Encoded

_SLOPES = np.linspace(-4, 4, 321)  # in log-odds for one standard deviation of the cells
_PRIOR = 1.5  # the deviation of a slope that is not 0, which it is with chance 1/2
_SPREADS = np.geomspace(0.01, 3, 25)  # of the blocks' own log-odds


def mask(matrix: Matrix, of_missing: bool) -> Matrix:
    """1 in the observed cells, or in the missing ones, and 0 in the others."""
    if matrix.sparse and (matrix.fill == 0) != of_missing:
        matrix = matrix.to_dense()
    gaps = np.isnan(matrix.stored)
    gaps = gaps.any(2) if matrix.cell_shape else gaps
    return replace(matrix.holding((gaps == of_missing).astype(np.float32)), fill=0.0)


def against_one_block(mask: Encoded, matrix: Matrix) -> Encoded:
    """A mask whose log-likelihood is 0 if its gaps fall at random."""
    share, cells = matrix.profile.mean, matrix.profile.observed
    return replace(mask, constant=mask.constant + cells * float(entr(share) + entr(1 - share)))


# Each gives log E[exp(-slope * x)] under the observed cells' law, and the missing cells' law.
def _gaussian(params: Params, slope: Any, exposure: Any) -> tuple[Any, Params]:
    shift = slope * params["variance"]
    return slope * (shift / 2 - params["mean"]), params | {"mean": params["mean"] - shift}


def _bernoulli(params: Params, slope: Any, exposure: Any) -> tuple[Any, Params]:
    ones = params["probability"] * np.exp(-slope)
    total = 1 - params["probability"] + ones
    return np.log(total), {"probability": ones / total}


def _poisson(params: Params, slope: Any, exposure: Any) -> tuple[Any, Params]:
    return exposure * params["rate"] * np.expm1(-slope), {"rate": params["rate"] * np.exp(-slope)}


_TILTS: dict[type, Callable] = {Gaussian: _gaussian, Bernoulli: _bernoulli, Poisson: _poisson}


def has_slope(family: Family) -> bool:
    return type(family.declaration) in _TILTS


class Selection(NamedTuple):
    """How one term's cells came to be observed."""

    family: Family
    share: np.ndarray  # of each block's cells that are observed
    slope: float

    def missing(self, params: Params) -> Params:
        """The missing cells' parameters, from the observed ones'."""
        if not self.slope:
            return params
        return _TILTS[type(self.family.declaration)](params, self.slope, 1.0)[1]

    def whole(self, params: Params) -> Params:
        """The parameters that match the mean and the variance of all the cells."""
        if not self.slope:
            return params
        missing, share = self.missing(params), self.share
        whole = {name: share * x + (1 - share) * missing[name] for name, x in params.items()}
        if "variance" in params:
            between = share * (1 - share) * (params["mean"] - missing["mean"]) ** 2
            shared = ("variance", "shared") in self.family.scope
            whole["variance"] += between.mean((-2, -1), keepdims=True) if shared else between
        return whole


def selection(
    family: Family, params: Params, share: np.ndarray, cells: np.ndarray, exposure: np.ndarray
) -> Selection:
    """The slope's posterior mean, from each block's number of `cells` and their mean exposure."""
    counted = cells * share >= 1
    if not has_slope(family) or counted.sum() < 3 or (cells * (1 - share)).sum() < 1:
        return Selection(family, share, 0.0)
    tilt, cells, exposure = _TILTS[type(family.declaration)], cells[counted], exposure[counted]
    own = {name: x[counted] for name, x in params.items()}
    seen = (share[counted] * cells + 0.5) / (cells + 1)
    # The cells' mean and variance are the derivatives of the tilt at 0.
    step = 1e-3 / np.sqrt(own["variance"].mean()) if "variance" in own else 1e-3
    low, high = (tilt(own, slope, exposure)[0] for slope in (-step, step))
    means, variances = (low - high) / (2 * step), (low + high) / step**2
    slopes = _SLOPES / np.sqrt(variances.mean() + means.var() + 1e-30)
    with np.errstate(over="ignore", invalid="ignore"):
        intercepts = logit(seen) + tilt(own, slopes[:, None], exposure)[0]
        noise = (1 / (1 - seen) + slopes[:, None] ** 2 * variances) / (seen * cells)
        weights = 1 / (noise + _SPREADS[:, None, None] ** 2)
        total = weights.sum(2, keepdims=True)
        residuals = intercepts - (weights * intercepts).sum(2, keepdims=True) / total
        logs = ((np.log(weights) - weights * residuals**2).sum(2) - np.log(total[..., 0])) / 2
    prior = softmax(-((_SLOPES / _PRIOR) ** 2) / 2) + np.isclose(_SLOPES, 0)
    posterior = softmax(logsumexp(np.nan_to_num(logs, nan=-np.inf), 0) + np.log(prior))
    return Selection(family, share, float(posterior @ slopes))
