"""The collapsed sampler against sums over every partition, and what samplers say of pairs."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import lbmx
from lbmx.engines import CollapsedGibbs
from lbmx.inference.sampling import Thinned
from models.student_t import student_t
from tests import oracle, tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*(do not agree|left empty)")


def posterior(X, structure, allowed):
    """Every partition of an allowed size, with its sizes and its exact ICL."""
    sides = [oracle.partitions(n) for n in X.shape[: 1 + (structure == "matrix")]]
    lines = []
    for labels in itertools.product(*sides):
        z, w = labels[0], labels[-1]
        sizes = z.max() + 1, w.max() + 1
        if set(sizes) <= set(allowed):
            icl = oracle.integrated(X, structure, z, w, sizes, oracle.flat_bernoulli, 1.0)
            lines.append((z, *sizes, icl))
    table = pd.DataFrame(lines, columns=["labels", "rows", "columns", "icl"])
    return table.assign(probability=special.softmax(table["icl"]))


def fitted(X, structure, n_clusters, engine):
    settings = {"family": "bernoulli", "concentration": 1.0, "engine": engine}
    return tiny.estimator(structure, n_clusters, **settings).fit(X)


def test_at_a_given_size_it_draws_the_partitions_with_no_empty_cluster():
    X = tiny.cells("bernoulli", "directed")
    model = fitted(X, "directed", 3, CollapsedGibbs(n_draws=500, keep_labels=True))
    exact = posterior(X, "directed", [3])
    expected = oracle.together(list(exact["labels"]), exact["icl"])
    assert_allclose(model.co_assignment(), expected, atol=0.04)
    assert_array_equal(model.co_assignment([4, 1]), model.co_assignment()[np.ix_([4, 1], [4, 1])])
    assert model.size_posterior_.to_dict("list") == {
        "rows": [3],
        "columns": [3],
        "probability": [1.0],
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("structure", "allowed"), [("undirected", range(1, 7)), ("matrix", range(2, 4))]
)
def test_the_posterior_over_sizes(structure, allowed, tmp_path, monkeypatch):
    monkeypatch.setattr("lbmx.selection.sizes._ERROR", 0.005)
    X = tiny.cells("bernoulli", structure)
    model, exact = (
        fitted(X, structure, allowed, "collapsed-gibbs"),
        posterior(X, structure, allowed),
    )
    found, expected = (
        table.groupby(["rows", "columns"])["probability"].sum()
        for table in (model.size_posterior_, exact)
    )
    assert expected.max() < 0.8
    assert found.sub(expected, fill_value=0).abs().max() < 0.025
    assert tuple(model.size_posterior_.iloc[0, :2]) == expected.idxmax()
    pairs = oracle.together(list(exact["labels"]), exact["icl"])
    assert_allclose(model.co_assignment(), pairs, atol=0.04)

    model.save(tmp_path / "model.lbmx")
    loaded = lbmx.load(tmp_path / "model.lbmx")
    pd.testing.assert_frame_equal(loaded.size_posterior_, model.size_posterior_)
    assert_array_equal(loaded.co_assignment(), model.co_assignment())


def test_a_long_stream_of_partitions_is_thinned_evenly():
    thinned = Thinned()
    for chunk in np.arange(3000, dtype=np.int16).reshape(-1, 30):
        thinned.add((np.broadcast_to(chunk[:, None], (30, 50_000)),))
    (kept,) = thinned.partitions
    assert kept.size <= 2**22
    assert_array_equal(kept[:, 0], np.arange(0, 3000, 64))


def test_a_model_with_no_draws_has_no_co_assignment():
    model = tiny.estimator("matrix").fit(np.kron(np.eye(2), np.ones((4, 3))))
    assert model.size_posterior_ is None
    with pytest.raises(ValueError, match="reads a sampler's draws"):
        model.co_assignment()


@pytest.mark.parametrize(
    ("settings", "given", "message"),
    [
        ({"family": student_t}, {}, "family 'student_t', which is not conjugate"),
        ({}, {"row_features": np.arange(8.0)[:, None]}, "features"),
        ({"irrelevant_columns": True}, {}, "irrelevant_columns"),
        ({"family": "bernoulli", "effects": ("row",)}, {}, "effects or an offset on 0 and 1"),
        ({"criterion": "bic"}, {}, "no `criterion` but exact ICL"),
        ({"n_clusters": range(1, 6, 2)}, {}, "no range with a step"),
        ({"engine": ["collapsed-gibbs", "vem"]}, {}, "must be the last"),
    ],
)
def test_what_does_not_integrate_out_is_refused(settings, given, message):
    model = lbmx.LatentBlockModel(**{"engine": "collapsed-gibbs"} | settings)
    with pytest.raises(ValueError, match=message):
        model.fit(np.kron(np.eye(2), np.ones((4, 3))), **given)


def test_a_comparison_leaves_it_out_only_by_default(monkeypatch):
    monkeypatch.setattr("lbmx.comparison.engines.BY_NAME", ["vem", "collapsed-gibbs"])
    X, settings = np.kron(np.eye(2), np.ones((4, 3))), {"family": "bernoulli", "effects": ("row",)}
    assert list(lbmx.compare(X, 2, random_state=0, **settings)["engine"]) == ["vem"]
    with pytest.raises(ValueError, match="integrates the parameters out"):
        lbmx.compare(X, 2, ["collapsed-gibbs"], **settings)
