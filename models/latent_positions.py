"""Groups on a map: each has a position, and links grow rarer with the distance between them."""

import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.spatial.distance import pdist

import lbmx
from lbmx.metrics import ari


@lbmx.family(scope={"position": "cluster", "closeness": "shared"})
def latent_positions() -> dist.Distribution:
    here, there = numpyro.sample("position", dist.Normal(0.0, 2.0).expand([2]))
    closeness = numpyro.sample("closeness", dist.Normal(0.0, 2.0))
    return dist.Bernoulli(logits=closeness - ((here - there) ** 2).sum())


def main(n_nodes: int = 300, **settings: object) -> tuple:
    """The search finds the number of groups."""
    places = [[0, 0], [1.1, 0], [0, 1.2], [1.3, 1.3], [2.2, 0.5]]
    truth = {"position": places, "closeness": 0.5}
    drawn = lbmx.simulate(n_nodes, 5, latent_positions, truth, random_state=0)
    model = lbmx.StochasticBlockModel(family=latent_positions, random_state=0)
    model.set_params(**settings).fit(drawn.data)

    print("ARI", ari(drawn.labels, model.labels_))
    # Links tell only the distances: the map may be shifted, turned or mirrored.
    print("Distances", np.sort(pdist(places)).round(2))
    print("Fitted   ", np.sort(pdist(model.params_["position"])).round(2))
    print("Closeness", truth["closeness"], "fitted", model.params_["closeness"].round(2))
    return drawn, model


if __name__ == "__main__":
    main()
