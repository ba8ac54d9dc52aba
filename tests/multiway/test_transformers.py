import json
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from lbmx.multiway import CCSWA, CP, CPCA, GCCA, MCIA, MFA, STATIS, Tucker, UnfoldedPCA

# One of each algorithm; the others differ from these in their weights or deflation alone.
KINDS = [MFA, MCIA, CCSWA, Tucker]


def slow(*methods):
    return [pytest.param(method, marks=pytest.mark.slow) for method in methods]


@pytest.fixture
def X(planted):
    return np.stack(planted(20, [6, 6, 6]), axis=1)


@pytest.fixture
def table(X):
    columns = pd.MultiIndex.from_product([["nose", "eye", "mouth"], list("abcdef")])
    return pd.DataFrame(X.reshape(20, -1), columns=columns, index=range(100, 120))


def test_every_form_of_input_gives_the_same_scores(X, table):
    expected = MFA(3).fit_transform(X)
    flat = table.set_axis(["_".join(name) for name in table.columns], axis=1)
    groups = {name: [f"{name}_{c}" for c in "abcdef"] for name in ("nose", "eye", "mouth")}
    for data, by in (
        (list(X.swapaxes(0, 1)), None),
        (dict(zip("xyz", X.swapaxes(0, 1), strict=True)), None),
        (jnp.asarray(X), None),
        (table, None),
        (table.astype("Float64"), None),
        (flat[flat.columns[::-1]].assign(note="text"), groups),
        (flat.to_numpy(), [6, 6, 6]),
        (flat.to_numpy(), {name: range(6 * i, 6 * i + 6) for i, name in enumerate("xyz")}),
    ):
        model = MFA(3, groups=by).fit(data)
        assert_allclose(model.scores_, expected, atol=1e-4)
        assert_allclose(model.transform(data), expected, atol=1e-4)


def test_names_are_kept_and_other_columns_refused(table):
    model = MFA(3).set_output(transform="pandas")
    scores = model.fit_transform(table)
    assert list(scores.columns) == ["mfa0", "mfa1", "mfa2"]
    assert scores.index.equals(table.index)
    assert model.block_names_ == ["nose", "eye", "mouth"]
    with pytest.raises(ValueError, match="Block nose has column 'b' where 'a'"):
        model.transform(table.iloc[:, [1, 0, *range(2, 18)]])
    with pytest.raises(ValueError, match="those fitted were"):
        model.transform(table[["eye", "nose", "mouth"]])
    with pytest.raises(ValueError, match=r"widths \[6, 6, 5\]"):
        model.transform(table.iloc[:, :-1])


def test_it_is_a_scikit_learn_step_with_plain_state(X):
    with pytest.raises(NotFittedError):
        MFA(3).transform(X)
    before = X.copy()
    pipeline = clone(make_pipeline(MFA(3), KMeans(2, random_state=0))).fit(X)
    assert_array_equal(X, before)
    assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict(X), pipeline[-1].labels_)
    for value in vars(pipeline[0]).values():
        assert value.dtype.kind == "f" if type(value) is np.ndarray else json.dumps(value)


@pytest.mark.parametrize("method", [*KINDS[:2], *slow(*KINDS[2:], STATIS, GCCA)])
def test_data_stacked_twice_changes_nothing(method, X):
    once, twice = method(3).fit(X), method(3).fit(np.concatenate([X, X]))
    assert_allclose(twice.explained_variance_, once.explained_variance_, rtol=1e-3)
    assert_allclose(twice.scores_[20:], once.scores_, atol=2e-3 * np.abs(once.scores_).max())


@pytest.mark.parametrize("method", [*KINDS, *slow(UnfoldedPCA, STATIS, CPCA, GCCA)])
def test_rounding_is_never_a_component(method):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rank = 1 + seed % 2
        X = np.tensordot(rng.normal(size=(20, rank)), rng.normal(size=(rank, 3, 6)), 1) + 5
        with pytest.raises(ValueError, match=f"has rank {rank} "):
            method(3).fit(X.astype(np.float32))


def test_more_components_than_rows_gives_the_rank(X):
    with pytest.raises(ValueError, match="n_components=50, but the data has rank 3 "):
        MFA(50).fit(X[:4])


def test_float64_resolves_what_float32_refuses(X):
    X = np.random.default_rng(0).normal(size=(20, 1, 1)) + 1e-6 * X
    with pytest.raises(ValueError, match="rank 1 for UnfoldedPCA in float32"):
        UnfoldedPCA(3, scale=False).fit(X)
    values = np.linalg.svd((X - X.mean(0)).reshape(20, -1), compute_uv=False)
    model = UnfoldedPCA(3, scale=False, dtype="float64").fit(X)
    assert_allclose(model.explained_variance_, values[:3] ** 2 / 20, rtol=1e-6)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("method", [MFA, *slow(MCIA, CCSWA, CP, Tucker)])
def test_one_component(method, X):
    assert method(1).fit_transform(X).shape == (20, 1)


@pytest.mark.parametrize("method", KINDS)
def test_offsets_and_units_change_nothing(method, X):
    expected = method(3).fit_transform(X)
    for data in X + 1e9, X * 1e-60, X * 1e60:
        model = method(3).fit(data)
        assert_allclose(model.scores_, expected, atol=2e-3)
        assert_allclose(model.transform(data), expected, atol=2e-3)


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
def test_a_constant_column_is_ignored(X, convert):
    padded = np.concatenate([X, np.full((20, 3, 1), 0.1)], axis=2)
    model = MFA(3).fit(convert(padded))
    assert_allclose(model.scores_, MFA(3).fit_transform(X), atol=1e-4)
    assert not model.column_contributions_[6::7].any()
    padded[:, :, -1] = 1e6
    assert_allclose(model.transform(padded), model.scores_, atol=1e-4)


@pytest.mark.parametrize("method", [UnfoldedPCA, MFA, STATIS, CPCA, GCCA, MCIA, CCSWA, Tucker])
def test_a_constant_block_is_named(method, table):
    table["eye"] = 0.1
    with pytest.raises(ValueError, match="Block eye is constant"):
        method(3).fit(table)


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_cell_that_is_not_finite_is_named(X, value, convert):
    model = MFA(3).fit(X)
    X[4, 1, 2] = value
    for method in model.fit, model.transform:
        with pytest.raises(ValueError, match=f"Row 4, column 2 of block 1 is {value}"):
            method(convert(X))


A = np.arange(12.0).reshape(4, 3) ** 2


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (A, {}, r"table with `groups`; got the shape \(4, 3\)"),
        ([], {}, "no blocks"),
        ([A, A[:3]], {}, "Block 1 has 3 rows, and block 0 has 4"),
        ([A, A[:, :0]], {}, "Block 1 must be a matrix with cells"),
        ([A[:1]], {}, "at least 2 rows"),
        ([A * 1j], {}, "real numbers"),
        ([sparse.csr_array(A)], {}, "Block 0 is sparse"),
        ([np.ma.masked_equal(A, 4)], {}, "Row 0, column 2 of block 0 is nan"),
        ([pd.DataFrame(A), pd.DataFrame(A)[::-1]], {}, "different row names"),
        ([pd.DataFrame(A).assign(note="x")], {}, "Column 'note' of block 0 is not numeric"),
        (A, {"groups": [1, 1]}, "add up to 3"),
        (pd.DataFrame(A), {"groups": {"g": [0, "z"]}}, r"lacks: \['z'\]"),
        ([A], {"n_components": 0}, "positive integer"),
        ([A], {"n_components": 0.9}, "positive integer"),
        ([A], {"dtype": "int8"}, "dtype must be"),
        ([A * 1e25], {"scale": False}, "overflow float32"),
    ],
)
def test_bad_input_names_its_cause(data, settings, message):
    with pytest.raises(ValueError, match=message):
        MFA(**settings).fit(data)
