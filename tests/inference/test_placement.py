"""Variational EM takes the same steps in NumPy, with compiled products, and compiled whole."""

from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse as sp

import lbmx
from lbmx.data import compiling, operators
from lbmx.data.operators import sparse

RNG = np.random.default_rng(0)
LABELS = np.arange(60) % 3, np.arange(40) % 2
LEVELS = np.array([[1, 0], [0, 1], [1, 1.0]])[np.ix_(*LABELS)] + RNG.normal(0, 0.5, (60, 1))
ONES = 1.0 * (RNG.logistic(size=LEVELS.shape) < 2 * LEVELS - 1)
BOTH, SHARED = {"effects": ("row", "column")}, lbmx.families.gaussian(shared_variance=True)
CASES = {
    "counts": (sp.csr_array(RNG.poisson(np.exp(LEVELS - 2))), {"family": "poisson"}),
    "reals": (RNG.normal(LEVELS), {"family": "gaussian", "n_factors": 1} | BOTH),
    "zeros": (sp.csr_array(RNG.normal(LEVELS) * (LEVELS > 1)), {"family": SHARED} | BOTH),
    "binary": (ONES, {"family": "bernoulli"} | BOTH),
    "gaps": (np.where(RNG.random(ONES.shape) < 0.2, np.nan, ONES), {"family": "bernoulli"} | BOTH),
}


@dataclass(frozen=True, kw_only=True)
class Compiled(lbmx.engines.VEM):
    """A subclass is always compiled."""


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "case", ["counts", *(pytest.param(x, marks=pytest.mark.slow) for x in list(CASES)[1:])]
)
def test_every_placement_gives_one_history(case, monkeypatch):
    (X, settings), program = CASES[case], compiling._program

    def fit(engine):
        called = set()
        monkeypatch.setattr(
            compiling, "_program", lambda f, *rest: called.add(f.__name__) or program(f, *rest)
        )
        model = lbmx.LatentBlockModel((3, 2), engine=engine, init=LABELS, max_iter=5, tol=0)
        model.set_params(random_state=0, **settings).fit(X)
        return model.history_, called & {"_product", "advance_batch"}

    found = [fit("vem"), fit(Compiled())]
    monkeypatch.setattr(operators, "SMALL", 0)
    monkeypatch.setattr(sparse, "SMALL_SPARSE", 0)
    histories, programs = zip(*found, fit("vem"), strict=True)
    between = {"_product"} | ({"advance_batch"} if compiling.remote() else set())
    assert programs == (set(), {"advance_batch"}, between)
    assert np.ptp(histories[0]) > 0.1
    np.testing.assert_allclose(histories[1:], [histories[0]] * 2, atol=0.02)
