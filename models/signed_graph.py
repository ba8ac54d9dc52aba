"""A new structure: a signed graph, whose links and whose signs are two terms on one label set."""

from typing import Any, Self

import numpy as np

import lbmx
from lbmx.metrics import ari


class SignedBlockModel(lbmx.MultipartiteBlockModel):
    """A cell is 1 for friends, -1 for foes, and 0 for strangers, who have no sign."""

    def fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        signs = np.where(X == 0, np.nan, X > 0)
        terms = {("nodes", "nodes", "link"): np.abs(X), ("nodes", "nodes", "friendly"): signs}
        return super().fit(terms, **options)


def planted(n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Links tell two towns apart, and signs two parties in each."""
    rng, group = np.random.default_rng(0), np.arange(n_nodes) % 4
    town, party = (x[:, None] == x for x in (group // 2, group % 2))
    linked = rng.random(town.shape) < np.where(town, 0.6, 0.15)
    X = np.triu(linked * np.where(rng.random(town.shape) < np.where(party, 0.9, 0.1), 1, -1), 1)
    return group, X + X.T


def main(n_nodes: int = 200) -> tuple:
    group, X = planted(n_nodes)
    model = SignedBlockModel(random_state=0).fit(X)

    print("ARI", ari(group, model.labels_["nodes"]))
    print(model.params_["nodes", "nodes", "friendly"]["probability"].round(2))
    return group, model


if __name__ == "__main__":
    main()
