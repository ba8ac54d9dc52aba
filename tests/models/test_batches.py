"""Batches, offsets and stray cells, as users give them and get them back."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import lbmx
from lbmx import LatentBlockModel
from lbmx.metrics import ari

N, D = 180, 60
Z, BATCH = np.arange(N) % 3, np.array(["a", "b", "c"])[np.arange(N) // 60]
BLOCKS = 1.0 * (Z[:, None] == np.arange(D) % 3)


def draw(family, linear, rng):
    if family == "poisson":
        return rng.poisson(np.exp(linear))
    return (
        rng.normal(linear)
        if family == "gaussian"
        else 1 * (rng.logistic(size=(N, D)) < 2 * linear - 1)
    )


@pytest.mark.parametrize("family", ["poisson", "gaussian", "bernoulli"])
def test_batches_stronger_than_the_groups_make_no_clusters(family, tmp_path):
    rng = np.random.default_rng(0)
    own = rng.normal(0, 1 if family != "bernoulli" else 0.7, (3, D))
    X = draw(family, BLOCKS + own[np.arange(N) // 60], rng)
    model = LatentBlockModel(random_state=0).fit(X, batch=BATCH)
    assert ari(Z, model.labels_) > 0.9
    found = model.effects_["batch"].loc[["a", "b", "c"]].to_numpy()
    found = found if family == "gaussian" else np.log(found)
    assert np.corrcoef(found[0] - found[1], own[0] - own[1])[0, 1] > 0.85
    model.save(tmp_path / "model")
    assert np.mean(lbmx.load(tmp_path / "model").predict(X, batch=BATCH) == model.labels_) > 0.97
    new = draw(family, BLOCKS + rng.normal(0, 0.7, D), rng)
    assert ari(Z, model.predict(new, batch=["new"] * N)) > 0.85
    with pytest.raises(ValueError, match="batch"):
        model.predict(X)


def test_a_batch_may_be_a_column_of_obs():
    rng = np.random.default_rng(0)
    X = draw("poisson", BLOCKS + rng.normal(size=(3, D))[np.arange(N) // 60], rng)
    cells = anndata.AnnData(
        sp.csr_matrix(X), pd.DataFrame({"donor": BATCH}, list(map(str, range(N))))
    )
    model = LatentBlockModel(random_state=0).fit(cells, batch="donor")
    assert ari(Z, model.labels_) > 0.95
    assert np.mean(model.predict(cells) == model.labels_) > 0.97
    with pytest.raises(ValueError, match="not among the columns"):
        model.fit(cells, batch="day")


def test_a_batch_that_is_one_cluster_is_said_to_be_confounded():
    X = np.random.default_rng(0).normal(2 * BLOCKS)
    with pytest.warns(UserWarning, match="confounded.*'alone'"):
        LatentBlockModel(random_state=0).fit(X, batch=np.where(Z == 0, "alone", "others"))


@pytest.mark.parametrize("shape", [(N, 1), (1, D), (N, D)])
@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_an_offset_is_a_known_exposure_or_mean(family, shape):
    rng = np.random.default_rng(0)
    known = rng.normal(size=shape)
    X, offset = draw(family, BLOCKS + known, rng), np.exp(known) if family == "poisson" else known
    model = LatentBlockModel(family=family, effects=None, random_state=0).fit(X, offset=offset)
    assert model.n_clusters_ == (3, 3)
    blocks = np.log(model.params_["rate"]) if family == "poisson" else model.params_["mean"]
    assert_allclose(blocks[model.labels_][:, model.column_labels_], BLOCKS, atol=0.15)
    assert np.mean(model.predict(X, offset=offset) == model.labels_) > 0.99


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"batch": BATCH[1:]}, "a label for each"),
        ({"batch": np.arange(N)}, "distinct labels"),
        ({"batch": [None, *BATCH[1:]]}, "no label for row 0"),
        ({"offset": np.zeros(N)}, "must be positive"),
        ({"offset": np.ones(7)}, "has 7 values"),
    ],
)
def test_batches_and_offsets_that_cannot_be(given, message):
    with pytest.raises(ValueError, match=message):
        LatentBlockModel(2).fit(np.random.default_rng(0).poisson(1 + BLOCKS), **given)


def test_a_stray_cell_is_listed_and_a_small_far_group_is_a_cluster():
    X = np.random.default_rng(0).normal(BLOCKS)
    far = X.copy()
    X[3, 4], far[:18:3, 0] = 9999, far[:18:3, 0] + 100
    model = LatentBlockModel(random_state=0).fit(X)
    assert ari(Z, model.labels_) == 1
    assert model.stray_cells_.to_numpy().tolist() == [[3, 4, 9999]]
    assert np.abs(model.params_["mean"]).max() < 1.2
    labels = LatentBlockModel(random_state=0).fit(far).labels_
    assert np.flatnonzero(labels == labels[0]).tolist() == [0, 3, 6, 9, 12, 15]
