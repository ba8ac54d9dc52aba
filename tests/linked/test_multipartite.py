import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import entr

import lbmx
from lbmx.data.matrix import Matrix
from lbmx.metrics import ari
from lbmx.model.effects.values import Effects
from lbmx.model.embedding import embed_encoding
from lbmx.model.spec import CellSpec
from lbmx.model.transforms import DESCRIPTIONS

FRIENDS, LIKES = ("people", "people"), ("people", "films")
GROUP, NAMES = np.arange(48) % 4, np.array([f"p{i}" for i in range(48)])


@pytest.fixture(scope="module")
def tables():
    """The graph shows one half of the four groups, and the counts the other."""
    rng = np.random.default_rng(0)
    links = np.triu(rng.random((48, 48)) < np.where(GROUP[:, None] // 2 == GROUP // 2, 0.7, 0.1), 1)
    counts = rng.poisson(np.where(GROUP[:, None] % 2 == np.arange(20) % 2, 6, 1))
    return {
        FRIENDS: pd.DataFrame(links + links.T, NAMES, NAMES) * 1,
        LIKES: pd.DataFrame(counts, NAMES),
    }


@pytest.fixture(scope="module")
def model(tables):
    return lbmx.MultipartiteBlockModel(random_state=0).fit(tables)


def test_together_the_tables_show_every_group(model):
    assert model.n_clusters_ == {"people": 4, "films": 2}
    assert ari(GROUP, model.labels_["people"]) == 1
    assert [family.name for family in model.family_.values()] == ["bernoulli", "poisson"]
    assert model.matched_["matched"].tolist() == [48, 48]
    assert model.item_table().groupby("set").size().to_dict() == {"people": 48, "films": 20}
    assert model.summary().groupby("table").size().tolist() == [8, 10]


def test_levels_and_saving(model, tmp_path):
    model.save(tmp_path / "model.lbmx")
    loaded = lbmx.load(tmp_path / "model.lbmx")
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    pd.testing.assert_frame_equal(loaded.levels_, model.levels_)
    coarse = loaded.cut({"people": 2})
    assert coarse.params_[LIKES]["rate"].shape == (2, 2)
    assert (
        pd.crosstab(model.labels_["people"], coarse.labels_["people"]).gt(0).sum(axis=1).max() == 1
    )


def test_new_items_of_any_set(model, tables):
    new = {FRIENDS: tables[FRIENDS].iloc[:6, ::-1], LIKES: tables[LIKES].iloc[5::-1]}
    assert (model.predict(new) == model.labels_["people"][:6]).all()
    films = model.predict({LIKES: tables[LIKES].iloc[:9:-1, :4]}, on="films")
    assert (films == model.labels_["films"][:4]).all()
    with pytest.raises(ValueError, match="no 'stranger' among 'people'"):
        model.predict({FRIENDS: tables[FRIENDS].rename(columns={"p3": "stranger"})})


@pytest.mark.parametrize(
    "family", ["poisson", pytest.param("negative_binomial", marks=pytest.mark.slow)]
)
def test_an_absent_item_is_missing_whatever_the_order_and_storage(tables, family):
    kept = np.random.default_rng(0).permutation(48)[:40]
    short = tables[LIKES].iloc[kept]
    start = {"people": GROUP, "films": np.arange(20) % 2}
    model = lbmx.MultipartiteBlockModel(family={LIKES: family}, init=start, degree_corrected=False)
    model.set_params(n_clusters={"people": 4, "films": 2}, random_state=0)
    model.fit(tables | {LIKES: short.reindex(NAMES)})
    expected = model.elbo_, model.proba_["people"]
    sparse = tables | {LIKES: lbmx.NamedMatrix(sp.csr_array(short.to_numpy()), NAMES[kept])}
    with pytest.warns(UserWarning, match="40 of the 48 people.*The 8 that it lacks"):
        model.fit(sparse)
    assert model.elbo_ == pytest.approx(expected[0], abs=0.02)
    np.testing.assert_allclose(model.proba_["people"], expected[1], atol=1e-2)
    np.testing.assert_array_equal(model.aligned(sparse)[LIKES].data.toarray(), short.reindex(NAMES))
    absent = np.setdiff1d(NAMES, NAMES[kept])
    assert (model.table(LIKES).predict_cells(absent, 0) > 0).all()


def test_one_table_is_the_plain_model(tables):
    for key, plain in (FRIENDS, lbmx.StochasticBlockModel), (LIKES, lbmx.LatentBlockModel):
        alone = plain(random_state=0).fit(tables[key])
        linked = lbmx.MultipartiteBlockModel(random_state=0).fit({key: tables[key]})
        np.testing.assert_array_equal(linked.proba_["people"].argmax(1), alone.labels_)
        assert linked.criteria_ == alone.criteria_


@pytest.mark.slow
def test_attributes_of_mixed_types_and_held_out_cells(tables):
    noise = np.random.default_rng(0).normal(size=(48, 3))
    attributes = pd.DataFrame(noise + 4 * (GROUP[:, None] % 2), NAMES).assign(
        sex=np.where(GROUP % 2, "f", "m")
    )
    model = lbmx.MultipartiteBlockModel(criterion="held_out", random_state=0)
    model.fit({FRIENDS: tables[FRIENDS], ("people", "traits"): attributes[::-1]})
    assert ari(GROUP, model.labels_["people"]) == 1
    assert set(model.labels_["traits"]) == {"gaussian", "categorical"}
    assert set(model.item_table()["set"]) == {"people", "traits.gaussian", "traits.categorical"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X[LIKES], "must map each pair of sets"),
        (lambda X: {"people": X[LIKES]}, "A key is"),
        (lambda X: {FRIENDS: X[FRIENDS], ("peple", "films"): X[LIKES]}, "No table links the set"),
        (lambda X: X | {LIKES: X[LIKES].rename(str.upper)}, "shares no name of 'people'"),
        (lambda X: X | {LIKES: X[LIKES].to_numpy()[:40]}, "40 items of 'people' and no names"),
        (lambda X: X | {LIKES: X[LIKES].rename({"p1": "p2"})}, "two items 'p2'"),
        (lambda X: X | {FRIENDS: X[FRIENDS].iloc[1:, :-1]}, "rows and columns are different nodes"),
        (lambda X: X | {FRIENDS: X[LIKES]}, "In the table .'people', 'people'.: A graph's matrix"),
        (
            lambda X: {FRIENDS: X[FRIENDS].set_axis(range(47, -1, -1)), LIKES: X[LIKES].to_numpy()},
            "in another order",
        ),
    ],
)
def test_tables_that_cannot_be_aligned(tables, change, message):
    with pytest.raises(ValueError, match=message):
        lbmx.MultipartiteBlockModel().fit(change(tables))


@pytest.mark.parametrize(
    "setting", [{"family": {"films": "poisson"}}, {"n_clusters": {"flims": 2}}]
)
def test_a_setting_for_no_table_or_set(tables, setting):
    with pytest.raises(ValueError, match="which is not among"):
        lbmx.MultipartiteBlockModel(**setting).fit(tables)


@pytest.mark.slow
def test_the_ecological_web_comes_within_two_nats_of_the_optimum_of_sbm(shared):
    web = {
        ("plants", name): pd.read_csv(shared / f"data/matrices/plants_{name}.csv", index_col=0)
        for name in ("visitors", "ants", "birds")
    }
    model = lbmx.MultipartiteBlockModel(family="bernoulli", criterion="icl_bic", random_state=0)
    assert model.fit(web).n_clusters_ == {"plants": 7, "visitors": 2, "ants": 2, "birds": 1}
    memberships = model._fitted.solution.memberships  # as variational EM left them, like sbm's
    assert model.criteria_["bic"] - sum(entr(x).sum() for x in memberships) > -2962.1 - 2


@pytest.mark.parametrize("view", DESCRIPTIONS)
def test_a_view_ignores_the_columns_that_its_table_lacks(view):
    X, sources = np.random.default_rng(0).gamma(2, size=(30, 5)), np.array([3, -1, 0, 1, -1, 4, 2])
    encoding = CellSpec(lbmx.families.gaussian(), transform=view).learn(Matrix(X), Effects(), False)
    wider = Matrix(np.where(sources < 0, np.nan, X[:, sources]))
    found = embed_encoding(encoding, (np.arange(30), sources)).seen(wider).values
    expected = encoding.seen(Matrix(X)).values[:, sources[sources >= 0]]
    np.testing.assert_allclose(found[:, sources >= 0], expected, atol=1e-6)
