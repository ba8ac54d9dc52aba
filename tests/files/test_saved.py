"""Saved models come back whole, and bad files are refused."""

import dataclasses
import datetime
import json
import pickle
import pkgutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
import pandas as pd
import pytest
import safetensors.numpy
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

import lbmx
from lbmx import storage
from lbmx.results.saving import documents
from lbmx.results.saving.layout import KINDS, Record
from lbmx.results.saving.values import VALUES


def assert_same(first, second):
    first = first.item() if isinstance(first, np.generic) else first
    second = second.item() if isinstance(second, np.generic) else second
    assert type(first) is type(second)
    if isinstance(first, BaseEstimator):
        assert_same(vars(first), vars(second))
    elif dataclasses.is_dataclass(first):
        for field in dataclasses.fields(first):
            assert_same(getattr(first, field.name), getattr(second, field.name))
    elif isinstance(first, dict):
        assert first.keys() == second.keys()
        for key, value in first.items():
            assert_same(value, second[key])
    elif isinstance(first, list | tuple):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    elif isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second)
    else:
        assert_array_equal(first, second, strict=True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.lbmx"


@pytest.mark.parametrize("case", ["counts", "graph", "mixed"])
def test_block_models_come_back_whole(case, path, request):
    model, X = request.getfixturevalue(case)
    model.save(path)
    loaded = lbmx.load(path)
    assert_same(model, loaded)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_every_model_of_a_search_comes_back(graph, path):
    graph.model.save(path)
    loaded = lbmx.load(path)
    assert len(loaded.search_) > 1
    for size in loaded.search_["clusters"]:
        assert_same(loaded.select(size), graph.model.select(size))


@pytest.mark.slow
def test_draws_and_engines_come_back(counts, path):
    engines = ["cem", lbmx.engines.Gibbs(burn_in=20, n_draws=40, keep_labels=True)]
    start = counts.model.row_labels_, counts.model.column_labels_
    model = lbmx.LatentBlockModel((3, 2), engine=engines, init=start, random_state=0)
    model.fit(counts.X).save(path)
    loaded = lbmx.load(path)
    assert_same(model, loaded)
    assert loaded.engine == engines
    assert loaded.draws_["row_labels"].shape[:2] == (4, 40)


def test_a_reduction_comes_back_whole(path):
    X = np.random.default_rng(0).normal(size=(20, 3, 4))
    model = lbmx.multiway.MFA(2).fit(X)
    model.save(path)
    assert_same(model, lbmx.load(path))
    assert_array_equal(lbmx.load(path).transform(X), model.transform(X))


def test_released_files_open_whole_and_are_saved_again(shared, path):
    @lbmx.family
    def zero_inflated():
        rate = numpyro.sample("rate", dist.Gamma(2.0, 0.5))
        return dist.ZeroInflatedPoisson(numpyro.sample("gate", dist.Beta(1.0, 1.0)), rate)

    files = sorted((shared / "released" / "fac5825").glob("*.lbmx"))
    assert len(files) == 29
    for file in files:
        model = lbmx.load(file, zero_inflated)
        with np.load(file.with_suffix(".npz")) as then:
            for key in then:
                name, *steps = key.split(".")
                if name.endswith("_"):
                    now = getattr(model, name)
                    for step in steps:
                        now = now[step if isinstance(now, dict) else int(step)]
                    assert_allclose(now, then[key], 1e-5, 1e-6, err_msg=f"{file.name} {key}")
        model.save(path)
        assert_same(model, lbmx.load(path, zero_inflated))
        if file.stem not in ("texts", "dynamic"):  # whose parameters the migration converts
            before, after = (storage.read(each).arrays.values() for each in (file, path))
            assert {x.tobytes() for x in before} <= {x.tobytes() for x in after}, file.name


def test_every_built_in_is_registered():
    homes = {record.home for record in KINDS.values()}
    classes = set(map(pkgutil.resolve_name, homes))
    assert {f"{cls.__module__}.{cls.__qualname__}" for cls in classes} == homes
    assert classes >= set(lbmx.engines.BY_NAME.values())
    assert classes >= set(lbmx.multiway.base.Transformer.__subclasses__())
    assert not {*VALUES, "array", "times", "names", "declared", "unsaved"} & set(KINDS)


def keys(record):
    """A record's own keys, once it is checked that none repeats in it or beneath it."""
    found = []
    for _, key, inner in documents.places(record):
        inner = inner[0] if isinstance(inner, list) else inner
        beneath = keys(inner) if isinstance(inner, Record) and inner is not record else []
        found += [key] if key else beneath
    assert len(set(found)) == len(found)
    return found


def test_every_attribute_has_one_place():
    for record in KINDS.values():
        if record := getattr(record, "fitted", record):
            assert not {"$", "settings", "declarations"} & set(keys(record))
    with pytest.raises(NotImplementedError, match=r"differ in \['scale'\]"):
        keys(Record("families.closed_forms.Units", centre="centre"))


def test_the_file_is_read_without_lbmx(counts, path):
    counts.model.save(path)
    arrays = safetensors.numpy.load_file(path)
    assert_array_equal(arrays["memberships/0"], counts.model.row_proba_)
    assert arrays["parameters/0/rate"].shape == counts.model.params_["rate"].shape
    text = arrays["json"].tobytes().decode()
    assert json.loads(text)["settings"]["n_clusters"] == [3, 2]
    for word in "lbmx.", "Latent", "outcome", "encoding", "solution", "fitted":
        assert f'"{word}' not in text
        assert word not in " ".join(arrays)


def again(value):
    writer = documents.Writer()
    text = json.dumps(writer.write(value), allow_nan=False)
    arrays = safetensors.numpy.load(safetensors.numpy.save(writer.arrays))
    return documents.Reader(arrays).read(json.loads(text))


@pytest.mark.parametrize(
    "value",
    [
        {1: (range(2, 9, 3), slice(None, 4)), ("a", 2): [float("inf"), None, b"\xff", 2**70]},
        {"$": 1, "a": {"\ud800": np.ones(2), "?": np.zeros(2)}},
        np.arange(12).reshape(3, 4).T,
        np.array(2.5),
        np.zeros((0, 2), bool),
        np.array(["\N{GREEK SMALL LETTER PI}", "<b>"]),
        np.fromiter([("a", 1), ("a", 2), 3, "\ud800", datetime.date(2020, 1, 2)], object),
        pd.date_range("2020", periods=3).to_numpy(),
        (pd.Interval(0.0, 1.5), pd.Timestamp("2020-01-01 12:00")),
        pd.DataFrame({"word": ["a", "b"], "count": [1, 2]}, ["x", "y"]),
        lbmx.engines.SGDGibbs(preheat=3),
        lbmx.families.ordinal(["low", "high"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values(value):
    assert_same(value, again(value))


def test_sparse_arrays_and_generators():
    assert_array_equal(again(sp.eye_array(3)).toarray(), np.eye(3))
    for rng in np.random.default_rng(3), np.random.RandomState(3):
        assert again(rng).random() == rng.random()


def test_other_names_become_text():
    with pytest.warns(UserWarning, match="Fraction are saved as text"):
        assert again(np.array([Fraction(1, 3)]))[0] == "1/3"


def test_a_setting_that_is_code_is_left_out(counts, path):
    counts.model.save(path)
    model = lbmx.load(path).set_params(engine=lbmx.engines.SGDGibbs(optimizer=optax.adam(0.1)))
    with pytest.warns(UserWarning, match="`engine` is left out"):
        model.save(path)
    loaded = lbmx.load(path)
    assert_array_equal(loaded.labels_, model.labels_)
    with pytest.raises(ValueError, match="not saved: sgd-gibbs"):
        loaded.fit(counts.X)


def declare(site):
    @lbmx.family
    def by_hand(exposure):
        return dist.Poisson(numpyro.sample(site, dist.Gamma(1.0, 1.0)) * exposure)

    return by_hand


def test_a_declared_family_is_passed_again(counts, path):
    family, fitted = declare("rate"), counts.model._fitted
    (part,) = fitted.table.parts
    part = dataclasses.replace(part, encoding=dataclasses.replace(part.encoding, family=family))
    model = lbmx.LatentBlockModel((3, 2), family=family)
    table = dataclasses.replace(fitted.table, parts=(part,))
    model._adopt(dataclasses.replace(fitted, tables=(table,)))
    model.save(path)

    same = declare("rate")
    for given in same, [same], {"counts": ([0, 1], same)}:
        loaded = lbmx.load(path, given)
        assert loaded.family == loaded.family_ == same
    assert_allclose(loaded.params_["rate"], model.params_["rate"])
    with pytest.raises(ValueError, match=r"pass that family: lbmx.load\(path, family=by_hand\)"):
        lbmx.load(path)
    with pytest.raises(ValueError, match=r"had the sites .*rate.* now has .*mean"):
        lbmx.load(path, declare("mean"))


def rewritten(content, change=lambda text: text, **header):
    arrays = safetensors.numpy.load(content)
    arrays["json"] = np.frombuffer(change(arrays["json"].tobytes()), np.uint8)
    own = {
        "format": "lbmx-model",
        "version": "3",
        "lbmx": "9",
        "checksum": storage.checksum(arrays),
    }
    return safetensors.numpy.save(arrays, own | header)


def swap(old, new):
    return lambda content: rewritten(content, lambda text: text.replace(old, new))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-1], "cut short"),
        (lambda content: b"", "cut short"),
        (lambda content: pickle.dumps({}), "not a saved lbmx model"),
        (lambda content: (2**60).to_bytes(8, "little") + content[8:], "not a saved lbmx model"),
        (lambda content: safetensors.numpy.save({"w": np.ones(2)}), "holds tensors, but"),
        (lambda content: content[:-5] + b"~" + content[-4:], "checksum"),
        (lambda content: rewritten(content, version="4"), "version 4, from lbmx 9.*upgrade"),
        (swap(b'"$":"family"', b'"$":"pathlib.Path"'), "'pathlib.Path', which"),
        (swap(b'"tol"', b'"newer"'), "later version.*newer"),
        (swap(b'"degree_unit"', b'"newer"'), "later version.*newer"),
    ],
)
def test_bad_files(counts, path, damage, message):
    counts.model.save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"model.lbmx: .*{message}"):
        lbmx.load(path)


def test_a_failed_save_leaves_the_earlier_file(counts, path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path.write_text("earlier")
    with pytest.raises(NotFittedError):
        lbmx.LatentBlockModel().save(path)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"cannot write .*model\.lbmx: No space"):
        counts.model.save(path)
    assert [each.read_text() for each in Path(path.parent).iterdir()] == ["earlier"]
