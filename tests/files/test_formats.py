"""Files of every format version still load. They are never written again once released.

Before a release with a new `storage.VERSION`, add its files: `python -m tests.files.test_formats`.
"""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lbmx
from lbmx.storage import VERSION
from tests.fitted_models import cliques, count_table, mixed_table

FOLDER = Path(__file__).parent / "formats"
TENSOR = np.sin(np.arange(240.0) ** 2).reshape(20, 3, 4)


@pytest.fixture(params=sorted(path.name[1] for path in FOLDER.glob("v*-counts.lbmx")))
def load(request):
    return lambda name: lbmx.load(FOLDER / f"v{request.param}-{name}.lbmx")


def test_counts_with_draws(load):
    model, X = load("counts"), count_table()
    assert list(model.row_table()["name"]) == list(X.index)
    assert lbmx.metrics.ari(np.arange(42) % 3, model.row_labels_) == 1
    assert_array_equal(model.predict(X), model.row_labels_)
    totals = X.groupby(model.row_labels_).sum().T.groupby(model.column_labels_).sum().T.to_numpy()
    rates = totals * totals.sum() / np.outer(totals.sum(1), totals.sum(0))
    assert_allclose(model.params_["rate"], rates, atol=0.05)
    assert model.draws_["rate"].shape == (4, 20, 3, 2)
    assert (model.summary()["lower"] < model.summary()["upper"]).all()


def test_a_mixed_table(load):
    model, X = load("mixed"), mixed_table()
    assert lbmx.metrics.ari(np.arange(40) % 2, model.predict(X)) == 1
    mean = X.loc[model.row_labels_ == 0, ["size0", "size1"]].to_numpy().mean()
    group = model.column_labels_["gaussian"][0]
    assert model.params_["gaussian"]["mean"][0, group] == pytest.approx(mean, abs=1e-3)


def test_a_searched_graph(load):
    model = load("graph")
    assert model.predict(nx.to_numpy_array(cliques())).tolist() == [0] * 8 + [1] * 7 + [2] * 6
    assert model.select(1).params_["probability"].item() == pytest.approx(66 / 210, abs=1e-4)


def test_a_reduction(load):
    model = load("mfa")
    assert_allclose(model.transform(TENSOR), model.scores_, atol=1e-4)
    assert_allclose(model.scores_, lbmx.multiway.MFA(2).fit_transform(TENSOR), atol=1e-3)


def test_version_1_keeps_the_types_of_names_and_settings():
    named, started, coded = (lbmx.load(FOLDER / f"v1-{x}.lbmx") for x in ("names", "init", "optax"))
    assert named.row_table()["name"][1] == pd.Timestamp("2020-01-02")
    assert named.column_table()["name"][11] == ("b", 1)
    assert named.n_clusters == (range(2, 4), 2)
    assert isinstance(named.random_state, np.random.Generator)
    assert started.engine == ["cem", lbmx.engines.Gibbs(n_draws=10, burn_in=5, keep_labels=True)]
    assert started.init[1] == [0, 1] * 10
    assert started.draws_["row_labels"].shape == (4, 10, 36)
    assert repr(coded.engine) == "<not saved: sgd-gibbs>"


def test_version_1_topics_place_their_own_rows():
    rng, z, w = np.random.default_rng(0), np.arange(36) % 3, np.arange(20) % 2
    linked = np.argwhere(rng.poisson(np.array([[4, 1], [1, 4], [0.3, 0.3]])[z][:, w]) > 1).tolist()
    records = [(i, f"c{j}", "ripe sweet" if w[j] else "loud fast") for i, j in linked]
    model = lbmx.load(FOLDER / "v1-topics.lbmx").set_params(vectorizer=None)
    # The fit used the expected logarithms of the topics, and a prediction uses their means.
    assert_allclose(model.predict_proba(records), model.row_proba_, atol=0.03)


if __name__ == "__main__":
    gibbs = lbmx.engines.Gibbs(burn_in=20, n_draws=20)
    for name, (model, X) in {
        "counts": (lbmx.LatentBlockModel((3, 2), engine=gibbs, random_state=0), count_table()),
        "mixed": (lbmx.LatentBlockModel(2, random_state=0), mixed_table()),
        "graph": (lbmx.StochasticBlockModel(random_state=0), cliques()),
        "mfa": (lbmx.multiway.MFA(2), TENSOR),
    }.items():
        model.fit(X).save(FOLDER / f"v{VERSION}-{name}.lbmx")
