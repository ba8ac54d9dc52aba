"""Poisson regression on a covariate of each cell, with a line for each block."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

import lbmx
from lbmx.metrics import ari, matching


@lbmx.family
def regression(distance: Array) -> dist.Distribution:
    intercept = numpyro.sample("intercept", dist.Normal(0.0, 3.0))
    slope = numpyro.sample("slope", dist.Normal(0.0, 3.0))
    return dist.Poisson(jnp.exp(intercept + slope * distance))


def main(shape: tuple[int, int] = (300, 200)) -> tuple:
    # The first two row clusters differ in their slopes alone.
    truth = {
        "intercept": [[1, 0.5], [1, 0.5], [0.2, 1.5]],
        "slope": [[0.5, -0.4], [-0.5, 0.4], [0.3, 0.3]],
    }
    given = {"distance": np.random.default_rng(0).normal(size=shape)}
    drawn = lbmx.simulate(shape, (3, 2), regression, truth, covariates=given, random_state=0)
    model = lbmx.LatentBlockModel((3, 2), family=regression, random_state=0)
    model.fit(drawn.data, covariates=given)

    print("row ARI", ari(drawn.row_labels, model.row_labels_))
    rows = list(matching(drawn.row_labels, model.row_labels_).values())
    columns = list(matching(drawn.column_labels, model.column_labels_).values())
    for name, true in drawn.params.items():
        print(name, true[np.ix_(rows, columns)], "fitted", model.params_[name].round(2), sep="\n")
    return drawn, model


if __name__ == "__main__":
    main()
