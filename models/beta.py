"""Beta cells, for proportions such as methylation levels."""

import numpy as np
import numpyro
import numpyro.distributions as dist

import lbmx
from lbmx.metrics import ari, matching


@lbmx.family
def beta() -> dist.Distribution:
    mean = numpyro.sample("mean", dist.Beta(1.0, 1.0))
    precision = numpyro.sample("precision", dist.Gamma(2.0, 0.1))
    return dist.BetaProportion(mean, precision)


def main(shape: tuple[int, int] = (300, 200)) -> tuple:
    truth = {"mean": [[0.2, 0.6], [0.5, 0.3], [0.5, 0.7]], "precision": [[8, 20], [5, 12], [30, 6]]}
    drawn = lbmx.simulate(shape, (3, 2), beta, truth, random_state=0)
    model = lbmx.LatentBlockModel((3, 2), family=beta, random_state=0).fit(drawn.data)

    print("row ARI", ari(drawn.row_labels, model.row_labels_))
    rows = list(matching(drawn.row_labels, model.row_labels_).values())
    columns = list(matching(drawn.column_labels, model.column_labels_).values())
    for name, true in drawn.params.items():
        print(name, true[np.ix_(rows, columns)], "fitted", model.params_[name].round(2), sep="\n")
    return drawn, model


if __name__ == "__main__":
    main()
