"""Simulation-based calibration: the truth's rank among Gibbs draws is uniform, over the prior."""

import jax
import numpy as np
import pytest
from scipy import stats

from lbmx.data.corpus import as_corpus
from lbmx.data.slices import as_slices
from lbmx.model.cells.inflated import InflatedCells
from lbmx.model.cells.words import WordCells

COUNT, DRAWS, THINNING = 1000, 9, 15


def words(rng):
    corpus = as_corpus([(0, 0, "aa bb cc")], None, None)
    cells = WordCells.of(corpus, 0.5, 0.5).starting(np.ones((2, 3)), room=3)
    shares = np.pad(rng.dirichlet([0.5] * 2, (COUNT, 2, 1)), [(0, 0)] * 3 + [(0, 1)])
    topics = rng.dirichlet([0.5] * 3, (COUNT, 1, 1, 3))
    statistics = rng.multinomial(4, shares @ topics[:, 0])
    return cells, {"topic_shares": shares, "topics": topics}, statistics


def counts(rng):
    data = as_slices(np.full((1, 1, 2), 3.0))
    cells = InflatedCells.of(data.joined(data.present), np.arange(2.0))
    rate, sparsity = rng.exponential(3, (COUNT, 2, 1)), rng.dirichlet([1, 1], (COUNT, 1, 1, 2))
    X = rng.poisson(rate[..., None], (5, COUNT, 2, 1, 2))
    X *= rng.random(X.shape) > sparsity[..., 0]
    statistics = np.stack([X == 0, X > 0, X], -1).sum(0)
    return cells, {"rate": rate, "sparsity": sparsity}, statistics


@pytest.mark.slow
@pytest.mark.parametrize("simulate", [words, counts])
def test_the_ranks_are_uniform(simulate):
    cells, *drawn = simulate(np.random.default_rng(0))
    truth, statistics = jax.tree.map(np.float32, drawn)

    def chain(key, params, statistics):
        def step(params, key):
            return (cells.solver.of(cells, statistics).draw(key, params),) * 2

        return jax.lax.scan(step, params, jax.random.split(key, DRAWS * THINNING))[1]

    draws = jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), COUNT), truth, statistics)
    for name, true in truth.items():
        own = np.reshape(draws[name], (COUNT, DRAWS * THINNING, -1))[:, THINNING - 1 :: THINNING, 0]
        ranks = (own < true.reshape(COUNT, -1)[:, :1]).sum(1)
        assert stats.chisquare(np.bincount(ranks, minlength=DRAWS + 1)).pvalue > 0.002
