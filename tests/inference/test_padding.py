"""Padding a small problem's items changes what is compiled, and nothing else."""

import numpy as np
import pytest
import scipy.sparse as sp

import lbmx
from lbmx.data import compiling
from lbmx.inference import driver
from lbmx.inference.padding import bucket
from tests import tiny


def test_buckets_hold_their_length_and_waste_little():
    lengths = np.arange(1, 5000)
    buckets = np.array([bucket(int(n)) for n in lengths])
    assert (lengths <= buckets).all()
    assert (buckets <= np.where(lengths > 192, 1.5 * lengths, np.maximum(2 * lengths, 12))).all()
    assert len(set(buckets)) == 15


@pytest.mark.parametrize(
    ("family", "structure", "engine", "store"),
    [
        ("gaussian", "matrix", "mean-field", np.asarray),
        ("bernoulli", "directed", "vem", sp.csr_array),
    ],
)
def test_a_padded_fit_is_the_plain_one(family, structure, engine, store, monkeypatch):
    monkeypatch.setattr("lbmx.model.encoding.best_storage", lambda matrix: matrix)
    X = tiny.cells(family, structure)
    settings = {"family": family, "engine": engine, "init": tiny.halves(X, structure)}
    known = np.where(np.arange(len(X)) == 1, 1, -1)

    def fit():
        return tiny.estimator(structure, **settings).fit(store(X), known_labels=known)

    padded = fit()
    monkeypatch.setattr(driver, "padded_problem", lambda problem: problem)
    plain = fit()
    assert padded.criteria_ == pytest.approx(plain.criteria_, abs=2e-3)
    assert padded.history_[:2] == pytest.approx(plain.history_[:2], abs=1e-3)
    np.testing.assert_allclose(
        padded.row_table()["probability"], plain.row_table()["probability"], 2e-3
    )


def test_a_shape_near_the_last_compiles_nothing():
    def compiled(shape):
        X = np.random.default_rng(0).normal(size=shape)
        X[:10] += 3
        model = lbmx.LatentBlockModel(2, family="gaussian", init="kmeans", random_state=0).fit(X)
        assert np.bincount(model.labels_).tolist() == [shape[0] - 10, 10]
        return compiling._program.cache_info().misses

    assert compiled((30, 100)) == compiled((37, 111))


def test_labels_found_on_the_device_are_those_of_the_host(monkeypatch):
    X = tiny.cells("poisson", "matrix")
    on_host = tiny.estimator("matrix").fit(X)
    monkeypatch.setattr(driver, "on_cpu", lambda: False)
    assert tiny.estimator("matrix").fit(X).icl_ == on_host.icl_
