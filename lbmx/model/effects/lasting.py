"""Over time, a level is its row's own, plus its period's, plus what belongs to both.

The last part is the usual random effect. The first two are normal too, with learnt spreads. They
are estimated at some labels, and then held as the centre of each item's prior.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from lbmx.data.arrays import cast
from lbmx.data.timed import Grid
from lbmx.model.effects.random import Estimate, Side

_ROUNDS = 40  # of backfitting
_TINY = 1e-9


def with_lasting(
    side: Side, own: Estimate, grid: Grid, labels: np.ndarray
) -> tuple[Side, Any, Any]:
    """The side with those centres, their variance, and their price by Laplace's approximation.

    `own` are the effects under independent priors.
    """
    precision, rest = own.precision[:, 0].clip(_TINY).astype(float), float(own.variance[0])
    # What each item's cells say alone, with the pull of the prior taken back.
    left = (side.anchors + own.mean)[:, 0] * (1 + 1 / (rest * precision)) * (precision > _TINY)
    groups = labels, grid.places % grid.numbers.shape[1], grid.periods
    values, variances = [np.zeros(x.max() + 1) for x in groups], [np.inf, rest, rest]
    for _ in range(_ROUNDS):
        weights, price = 1 / (rest + 1 / precision), 0.0
        for i, group in enumerate(groups):
            left += values[i][group]
            information = np.bincount(group, weights) + _TINY
            values[i] = np.bincount(group, weights * left) / (information + 1 / variances[i])
            left -= values[i][group]
            if i:  # MacKay's step
                resolved = (information / (information + 1 / variances[i])).sum()
                variances[i] = max(values[i] @ values[i] / resolved, _TINY)
                price += (
                    values[i] ** 2 / variances[i] + np.log1p(variances[i] * information)
                ).sum()
        rest *= float(((weights * left) ** 2).sum() / weights.sum())
    centres = values[1][groups[1]] + values[2][groups[2]]
    return (
        replace(side, anchors=cast(side.anchors - centres[:, None])),
        sum(variances[1:]),
        price / 2,
    )
