"""A label prior that sees other labels: neighbours on a grid tend to share a cluster."""

from typing import Any

import networkx as nx
import numpy as np
from jax import Array

import lbmx
from lbmx.metrics import ari


class Potts(lbmx.LabelPrior):
    """A cluster's logit is its own level, plus its pull for each neighbour that is in it."""

    neighbours: Any  # an undirected graph on the rows
    n_weights = 2

    def logits(self, weights: Array, around: Array) -> Array:
        level, pull = weights
        return level + pull * around


def draw_field(side: int, pull: float, rng: np.random.Generator) -> tuple:
    """A square grid, and three clusters on it, by Gibbs sweeps over its black and white squares."""
    grid = nx.to_scipy_sparse_array(nx.grid_2d_graph(side, side))
    labels, colours = rng.integers(3, size=side**2), np.indices((side, side)).sum(0).ravel() % 2
    for sweep in range(400):
        logits = pull * (grid @ np.eye(3)[labels]) + rng.gumbel(size=(side**2, 3))
        labels = np.where(colours == sweep % 2, logits.argmax(1), labels)
    return grid, labels


def main(side: int = 40, **settings: object) -> tuple:
    """The cells alone leave many rows in doubt."""
    rng, pull = np.random.default_rng(0), 0.9
    grid, labels = draw_field(side, pull, rng)
    X = rng.normal(0.9 * np.eye(3)[labels][:, np.arange(18) % 3])
    model = lbmx.LatentBlockModel(3, family="gaussian", random_state=0, **settings)
    alone = model.fit(X).row_labels_
    model.set_params(proportions=Potts(grid)).fit(X)

    print("ARI", ari(labels, model.row_labels_), "and without the neighbours", ari(labels, alone))
    print("Pull", pull, "fitted", model.row_coefficients_[1].round(2))
    return labels, model, alone


if __name__ == "__main__":
    main()
