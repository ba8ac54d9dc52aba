"""A planted partition: a graph with one chance of an edge inside groups, and one between them."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

import lbmx
from lbmx.metrics import ari


@lbmx.family(scope={"inside": "shared", "between": "shared"})
def planted_partition(diagonal: Array) -> dist.Distribution:
    inside = numpyro.sample("inside", dist.Beta(1.0, 1.0))
    between = numpyro.sample("between", dist.Beta(1.0, 1.0))
    return dist.Bernoulli(jnp.where(diagonal, inside, between))


def main(n_nodes: int = 400) -> tuple:
    truth = {"inside": 0.4, "between": 0.05}
    drawn = lbmx.simulate(n_nodes, 4, planted_partition, truth, random_state=0)
    model = lbmx.StochasticBlockModel(4, family=planted_partition, random_state=0).fit(drawn.data)

    print("ARI", ari(drawn.labels, model.labels_))
    for name, true in truth.items():
        print(name, true, "fitted", model.params_[name])
    return drawn, model


if __name__ == "__main__":
    main()
