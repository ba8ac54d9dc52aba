"""Categorical, ordinal and mixed tables."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import lbmx
from lbmx import LatentBlockModel, families
from lbmx.metrics import ari
from tests import tiny
from tests.recovery import assert_recovered

GRADES = ["poor", "fair", "good", "great"]
ORDINAL = (
    families.ordinal(GRADES),
    {"position": [[0, 3], [2, 1], [3, 3]], "precision": [[0.6, 0.5], [0.7, 0.6], [0.5, 0.8]]},
)
CATEGORICAL = (
    families.categorical(["no", "yes", "absent"]),
    {
        "probabilities": np.array([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.2, 0.2, 0.6]])[
            [[0, 1], [1, 0], [2, 1]]
        ]
    },
)
# Each set tells one row cluster from the two others, so that only together do they find all three.
SETS = {"real": (range(20), "gaussian"), "binary": (range(20, 60), "bernoulli")}
MIXED = (
    SETS,
    {
        "real": {"mean": [[2, 0], [0, 2], [0, 2]], "variance": 1.0},
        "binary": {"probability": [[0.9, 0.1, 0.9], [0.9, 0.1, 0.9], [0.1, 0.9, 0.9]]},
    },
)


def draw(family, params, seed=0, **options):
    sizes = (3, {"real": 2, "binary": 3}) if family is SETS else (3, 2)
    return lbmx.simulate((90, 60), sizes, family, params, random_state=seed, **options), sizes


@pytest.mark.slow
def test_ordered_categories_keep_their_labels():
    drawn, sizes = draw(*ORDINAL, missing=0.1)
    frame = drawn.data.astype(pd.CategoricalDtype(GRADES, ordered=True))
    model = LatentBlockModel(sizes, random_state=0).fit(frame)
    assert model.family_ == ORDINAL[0]
    assert_recovered(drawn, model)
    filled, gaps = model.impute(frame), frame.isna().to_numpy()
    assert (filled.dtypes == frame.dtypes).all()
    modes = np.array(GRADES)[model.params_["position"][model.row_labels_][:, model.column_labels_]]
    np.testing.assert_array_equal(filled.to_numpy()[gaps], modes[gaps])


def test_text_has_no_order_until_it_is_given():
    with pytest.raises(ValueError, match="order of the levels is unknown"):
        LatentBlockModel(2, family="ordinal").fit(draw(*ORDINAL)[0].data)


def test_categories_are_named_in_the_results():
    drawn, sizes = draw(*CATEGORICAL)
    model = LatentBlockModel(sizes, family=CATEGORICAL[0], random_state=0).fit(drawn.data)
    assert_recovered(drawn, model)
    assert model.summary()["parameter"][:3].tolist() == [
        f"probabilities[{x}]" for x in ("no", "yes", "absent")
    ]
    shares = model.params_["probabilities"][model.row_labels_[0], model.column_labels_[0]]
    assert model.score_cells([0], [0], ["yes"]) == pytest.approx(np.log(shares[1]), abs=1e-3)
    with pytest.raises(ValueError, match="'maybe', which is not among the levels"):
        model.predict(drawn.data.replace("no", "maybe"))


@pytest.mark.slow
def test_a_mixed_table_beats_each_of_its_sets():
    drawn, sizes = draw(*MIXED, missing=0.05)
    model = LatentBlockModel(sizes, family=SETS, random_state=0).fit(drawn.data)
    assert ari(drawn.row_labels, model.row_labels_) > 0.95
    for name, (columns, family) in SETS.items():
        assert ari(drawn.column_labels[name], model.column_labels_[name]) == 1
        alone = LatentBlockModel((3, sizes[1][name]), family=family, random_state=0).fit(
            drawn.data[:, columns]
        )
        assert ari(drawn.row_labels, alone.row_labels_) < 0.75
    np.testing.assert_allclose(
        np.sort(model.params_["real"]["mean"].ravel()), [0, 0, 0, 2, 2, 2], atol=0.2
    )
    assert model.column_table()["set"].tolist() == ["real"] * 20 + ["binary"] * 40
    assert (
        tiny.parts(LatentBlockModel((3, 2), family="mixed"), drawn.data)[1][0].name == "bernoulli"
    )


def test_dtypes_give_the_sets():
    frame = pd.DataFrame(
        {
            "height": [1.5, 1.7, 1.6], "children": [0, 3, 1], "smokes": [True, False, True],
            "town": ["a", "b", "a"], "born": ["b", "c", "c"],
            "grade": pd.Categorical(["poor", "good", None], GRADES, ordered=True),
        }
    )  # fmt: skip
    parts = [part for part, *_ in tiny.parts(LatentBlockModel(1), frame)]
    assert {part.name: part.columns.tolist() for part in parts} == {
        "gaussian": [0], "poisson": [1], "bernoulli": [2], "categorical": [3, 4], "ordinal": [5]
    }  # fmt: skip


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ({"a": ([0], "gaussian")}, "1 is in 0"),
        ({"a": ([0, 1], "gaussian"), "b": ([1], "poisson")}, "1 is in 2"),
    ],
)
def test_each_column_needs_one_set(sets, message):
    with pytest.raises(ValueError, match=message):
        LatentBlockModel(1, family=sets).fit(np.eye(2))


@pytest.mark.slow
@pytest.mark.parametrize(
    "design", [CATEGORICAL, ORDINAL, MIXED], ids=["categorical", "ordinal", "mixed"]
)
def test_icl_picks_the_planted_sizes(design):
    right = 0
    for seed in range(10):
        drawn, sizes = draw(*design, seed)
        right += (
            LatentBlockModel(family=design[0], random_state=seed).fit(drawn.data).n_clusters_
            == sizes
        )
    assert right >= 9


@pytest.mark.slow
def test_ratings_are_held_as_their_observed_cells():
    params = ORDINAL[1] | {"precision": 0.8}
    drawn = lbmx.simulate(
        (3000, 2500),
        (3, 2),
        families.ordinal(range(1, 5)),
        params,
        missing=0.99,
        sparse=True,
        random_state=0,
    )
    assert sp.issparse(drawn.data)
    model = LatentBlockModel((3, 2), family="ordinal", unstored="missing", random_state=0)
    assert_recovered(drawn, model.fit(drawn.data))
    assert tiny.task(model, drawn.data).problem.parts[0].operator.entries < 2 * drawn.data.nnz
