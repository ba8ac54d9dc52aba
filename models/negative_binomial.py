"""Overdispersed counts whose rows and columns have sizes of their own, as cells and genes do.

lbmx supplies `exposure` from the margins. The sizes take up each row's and column's level, so it
is the rates' contrasts that are recovered: each rate over those of the first row and column.
"""

import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

import lbmx
from lbmx.metrics import ari, matching


@lbmx.family(scope={"concentration": "shared"})
def negative_binomial(exposure: Array) -> dist.Distribution:
    rate = numpyro.sample("rate", dist.Gamma(1.0, 1.0))
    concentration = numpyro.sample("concentration", dist.Gamma(2.0, 0.5))
    return dist.NegativeBinomial2(rate * exposure, concentration)


def contrasts(rates: np.ndarray) -> np.ndarray:
    return rates * rates[0, 0] / np.outer(rates[:, 0], rates[0])


def main(shape: tuple[int, int] = (300, 200)) -> tuple:
    rng = np.random.default_rng(0)
    truth = {"rate": [[3, 1], [1, 3], [2, 2]], "concentration": 4.0}
    rows, columns = (rng.lognormal(0.5, 0.4, size) for size in shape)
    drawn = lbmx.simulate(
        shape,
        (3, 2),
        negative_binomial,
        truth,
        row_sizes=rows,
        column_sizes=columns,
        random_state=0,
    )
    model = lbmx.LatentBlockModel((3, 2), family=negative_binomial, random_state=0).fit(drawn.data)

    print("row ARI", ari(drawn.row_labels, model.row_labels_))
    rows = list(matching(drawn.row_labels, model.row_labels_).values())
    columns = list(matching(drawn.column_labels, model.column_labels_).values())
    print("contrasts", contrasts(drawn.params["rate"][np.ix_(rows, columns)]).round(2), sep="\n")
    print("fitted", contrasts(model.params_["rate"]).round(2), sep="\n")
    print("concentration", truth["concentration"], "fitted", model.params_["concentration"])
    return drawn, model


if __name__ == "__main__":
    main()
