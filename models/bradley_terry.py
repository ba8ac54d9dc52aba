"""Tiers of players: each tier has a strength, and the stronger side more often wins a match."""

import numpy as np
import numpyro
import numpyro.distributions as dist

import lbmx
from lbmx.metrics import ari


@lbmx.family(scope={"strength": "cluster", "home": "shared"})
def bradley_terry() -> dist.Distribution:
    """A cell is 1 if the row's player, who is at home, beat the column's."""
    host, guest = numpyro.sample("strength", dist.Normal(0.0, 2.0))
    return dist.Bernoulli(logits=host - guest + numpyro.sample("home", dist.Normal(0.0, 1.0)))


def main(n_players: int = 200, **settings: object) -> tuple:
    """A third of the matches are not played. The search finds the number of tiers."""
    truth = {"strength": [-1.8, -0.6, 0.6, 1.8], "home": 0.3}
    drawn = lbmx.simulate(
        n_players, 4, bradley_terry, truth, directed=True, missing=1 / 3, random_state=0
    )
    model = lbmx.StochasticBlockModel(family=bradley_terry, directed=True, random_state=0)
    model.set_params(**settings).fit(drawn.data)

    print("ARI", ari(drawn.labels, model.labels_))
    strength = model.params_["strength"]  # matches tell only the differences
    print("Strengths", truth["strength"], "fitted", np.sort(strength - strength.mean()).round(2))
    print("Home advantage", truth["home"], "fitted", model.params_["home"].round(2))
    return drawn, model


if __name__ == "__main__":
    main()
