"""The means and the variances of cells, with their effects, at hard labels."""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from lbmx.families import cellwise
from lbmx.families.family import Params
from lbmx.model.effects.distributions import link
from lbmx.model.encoding import Encoding


def cell_moments(encoding: Encoding, own: Params, labels: Any, at: Any, covariates: dict) -> Any:
    """The mean and the variance of the cells `at`, a column of rows and a row of columns.

    The parameters are in the data's units.
    """
    family, effects, (i, j) = encoding.family, encoding.effects, at
    sizes = encoding.smoothed_sizes((len(labels[0]), len(labels[1])))
    if not (family.closed_forms and link(family)):
        i, j = (x.ravel() for x in np.broadcast_arrays(i, j))

        def take(cells: np.ndarray) -> dict:
            inputs = cellwise.inputs_at(i[cells], j[cells], sizes, covariates | effects.inputs)
            return {"row": labels[0][i[cells]], "column": labels[1][j[cells]], "inputs": inputs}

        found = cellwise.over_cells(cellwise.moments, encoding.distribution, own, len(i), take)
        return found.T.reshape(2, len(at[0]), -1)
    block = {name: x[labels[0][i], labels[1][j]] for name, x in own.items()}
    row, column, scale = (
        values[name][place] if name in values else default
        for values, name, place, default in (
            (effects.rows, "row", i, 0),
            (effects.columns, "column", j, 0),
            (effects.columns, "column_scale", j, 1),
        )
    )
    further = effects.further(i, j)
    if link(family) == "identity":
        return column + further + scale * (row + block["mean"]), scale**2 * block["variance"]
    if link(family) == "log":
        mean = sizes[0][i] * sizes[1][j] * block["rate"] * np.exp(further)
        return mean, scale * mean
    chance = expit(logit(block["probability"]) + row + column + further)
    return chance, chance * (1 - chance)
