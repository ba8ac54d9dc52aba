"""A new label prior: rows have places on a map, and each cluster has a smooth territory."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import lbmx
from lbmx.metrics import ari


class Territories(lbmx.LabelPrior):
    """A cluster's logit is a sum of bumps, one at each knot, whose heights are the weights."""

    places: np.ndarray  # (n, 2)
    knots: np.ndarray  # (P, 2)
    reach: float

    @property
    def n_weights(self) -> int:
        return len(self.knots)

    def logits(self, weights: Array) -> Array:
        distances = ((self.places[:, None] - self.knots) ** 2).sum(2)
        return jnp.exp(-distances / (2 * self.reach**2)) @ weights


def main(n_rows: int = 400) -> tuple:
    """The cells alone tell a disc from its surroundings only roughly."""
    rng = np.random.default_rng(0)
    places = rng.uniform(-1, 1, (n_rows, 2))
    inside = (places**2).sum(1) < 0.6
    X = rng.normal(np.array([[0, 2], [0.6, 1.4]])[inside * 1][:, np.arange(20) % 2])
    prior = Territories(places, np.mgrid[-1:2, -1:2].reshape(2, -1).T * 1.0, 0.6)
    model = lbmx.LatentBlockModel(2, family="gaussian", random_state=0)
    model.set_params(proportions=prior).fit(X)

    print("ARI", ari(inside, model.row_labels_))
    print("Heights of the bumps", model.row_coefficients_.round(1))
    return inside, model


if __name__ == "__main__":
    main()
