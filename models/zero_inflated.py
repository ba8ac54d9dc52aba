"""Zero-inflated Poisson: a cell is 0 with the block's chance `gate`, and else a count."""

import numpy as np
import numpyro
import numpyro.distributions as dist

import lbmx
from lbmx.metrics import ari, matching


@lbmx.family
def zero_inflated() -> dist.Distribution:
    rate = numpyro.sample("rate", dist.Gamma(2.0, 0.5))
    gate = numpyro.sample("gate", dist.Beta(1.0, 1.0))
    return dist.ZeroInflatedPoisson(gate, rate)


def main(shape: tuple[int, int] = (300, 200)) -> tuple:
    # The first two row clusters have equal means, so a plain Poisson could not tell them apart.
    truth = {"rate": [[2, 6], [5, 3], [8, 8]], "gate": [[0.1, 0.6], [0.64, 0.2], [0.3, 0.7]]}
    drawn = lbmx.simulate(shape, (3, 2), zero_inflated, truth, random_state=0)
    model = lbmx.LatentBlockModel((3, 2), family=zero_inflated, random_state=0).fit(drawn.data)

    print("row ARI", ari(drawn.row_labels, model.row_labels_))
    rows = list(matching(drawn.row_labels, model.row_labels_).values())
    columns = list(matching(drawn.column_labels, model.column_labels_).values())
    for name, true in drawn.params.items():
        print(name, true[np.ix_(rows, columns)], "fitted", model.params_[name].round(2), sep="\n")
    return drawn, model


if __name__ == "__main__":
    main()
