"""Every engine, on every kind of family that it takes, on both structures.

Each case compiles for seconds. So the quick tests take a few, the slow ones a selection in which
every engine meets every structure, every storage and every family with closed forms, and some of
the others. LBMX_WHOLE_CROSS=1 makes that all.
"""

import itertools
import os

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.sparse as sp

import lbmx
from lbmx.engines import BY_NAME
from models.zero_inflated import zero_inflated
from tests import tiny
from tests.recovery import assert_recovered


@lbmx.family(scope={"scale": "shared"})
def logistic():
    location = numpyro.sample("location", dist.Normal(0.0, 10.0))
    return dist.Logistic(location, numpyro.sample("scale", dist.HalfNormal(5.0)))


def blocks(a, b, c):
    return np.array([[a, b], [b, c]])


FAMILIES = {
    "gaussian": ("gaussian", {"mean": blocks(1, 0, 2.5), "variance": blocks(1, 0.5, 0.8)}),
    "bernoulli": ("bernoulli", {"probability": blocks(0.6, 0.1, 0.9)}),
    "poisson": ("poisson", {"rate": blocks(2, 0.3, 4)}),
    "categorical": (
        lbmx.families.categorical(3),
        {"probabilities": blocks([0.7, 0.2, 0.1], [0.1, 0.1, 0.8], [0.1, 0.8, 0.1])},
    ),
    "ordinal": (
        lbmx.families.ordinal(4),
        {"position": blocks(0, 3, 1), "precision": blocks(0.6, 0.7, 0.8)},
    ),
    "zero_inflated": (zero_inflated, {"rate": blocks(4, 2, 8), "gate": blocks(0.2, 0.7, 0.4)}),
    "logistic": (logistic, {"location": blocks(1, -1, 3), "scale": 0.6}),
    "negative_binomial": ("negative_binomial", {"rate": blocks(2, 0.3, 4), "concentration": 1.0}),
    "student_t": (lbmx.families.student_t(df=3), {"mean": blocks(1, -1, 3), "variance": 0.6}),
}
# Families with no closed forms compile for longest, so they share the engines out.
SHARES = {
    "ordinal": ("vem", "gibbs", "sgd-gibbs"),
    "zero_inflated": ("cem", "sem-gibbs", "mean-field"),
    "logistic": ("gibbs", "v-bayes", "sgd-gibbs"),
    "negative_binomial": ("cem",),
    "student_t": ("v-bayes",),
}
STORAGES = "dense", "sparse", "missing"
QUICK = {
    ("cem", "bernoulli"), ("sem-gibbs", "poisson"), ("sgd-gibbs", "gaussian"), ("vem", "ordinal"),
    ("v-bayes", "categorical"), ("mean-field", "gaussian"),
}  # fmt: skip


def cases():
    for (e, engine), (f, family) in itertools.product(enumerate(BY_NAME), enumerate(FAMILIES)):
        if engine == "collapsed-gibbs" and family in SHARES:  # these are not conjugate
            continue
        for s, structure in enumerate(tiny.STRUCTURES):
            chosen = s == (e + f) % 3 and engine in SHARES.get(family, BY_NAME)
            if chosen or os.environ.get("LBMX_WHOLE_CROSS"):
                marks = [] if chosen and (engine, family) in QUICK else [pytest.mark.slow]
                yield pytest.param(
                    engine, family, structure, STORAGES[(s + f + f // 3) % 3], marks=marks
                )


@pytest.mark.filterwarnings("ignore:.*do not agree")
@pytest.mark.parametrize(("engine", "name", "structure", "storage"), list(cases()))
def test_labels_and_parameters_are_recovered(engine, name, structure, storage):
    family, params = FAMILIES[name]
    drawn = lbmx.simulate(
        (90, 90),
        2,
        family,
        params,
        directed=None if structure == "matrix" else structure == "directed",
        missing=0.15 * (storage == "missing"),
        random_state=0,
    )
    X = sp.csr_array(drawn.data) if storage == "sparse" else drawn.data
    model = tiny.estimator(structure, family=family, engine=engine, init="mixed", n_init=2)
    with pytest.MonkeyPatch.context() as patch:  # keep the storage, however dense the cells are
        patch.setattr("lbmx.model.encoding.best_storage", lambda matrix: matrix)
        model.fit(X)
    assert_recovered(drawn, model, atol=0.08)
