"""Student-t cells, which shrug off the gross outliers that take a Gaussian fit over."""

import numpy as np
import numpyro
import numpyro.distributions as dist

import lbmx
from lbmx.metrics import ari, matching


@lbmx.family(scope={"scale": "shared"})
def student_t() -> dist.Distribution:
    location = numpyro.sample("location", dist.Normal(0.0, 10.0))
    scale = numpyro.sample("scale", dist.HalfNormal(5.0))
    return dist.StudentT(4.0, location, scale)


def main(shape: tuple[int, int] = (300, 200)) -> tuple:
    truth = {"location": [[0, 1], [1, 0], [2, 1.5]], "scale": 1.0}
    drawn = lbmx.simulate(shape, (3, 2), student_t, truth, random_state=0)
    rng = np.random.default_rng(0)
    X = np.where(rng.random(shape) < 0.02, rng.normal(0, 100, shape), drawn.data)
    model = lbmx.LatentBlockModel((3, 2), family=student_t, random_state=0).fit(X)
    gaussian = lbmx.LatentBlockModel((3, 2), family="gaussian", random_state=0).fit(X)

    print("row ARI of the Gaussian", ari(drawn.row_labels, gaussian.row_labels_))
    print("row ARI", ari(drawn.row_labels, model.row_labels_))
    rows = list(matching(drawn.row_labels, model.row_labels_).values())
    columns = list(matching(drawn.column_labels, model.column_labels_).values())
    print("location", drawn.params["location"][np.ix_(rows, columns)], sep="\n")
    print("fitted", model.params_["location"].round(2), sep="\n")
    print("scale", truth["scale"], "fitted", model.params_["scale"])
    return drawn, model, gaussian


if __name__ == "__main__":
    main()
