"""Cells that stay in their file give what they give in memory."""

import os
import subprocess
import sys
import warnings

import anndata
import jax
import numpy as np
import pytest
import scipy.sparse as sp

import lbmx
from lbmx.data import matrix, memory
from lbmx.data.arrays import own_settings
from lbmx.data.intake import as_matrix, as_named
from lbmx.data.operators import multiply, streamed
from lbmx.model.transforms import DESCRIPTIONS, Transform
from tests import tiny

RNG = np.random.default_rng(0)
BLOCKS = np.eye(3)[RNG.integers(3, size=90)][:, RNG.integers(3, size=40)]
COUNTS = RNG.poisson((0.1 + BLOCKS) * RNG.gamma(1, 2, BLOCKS.shape) * RNG.lognormal(size=40))
MEASURES = (2 * BLOCKS + RNG.normal(size=BLOCKS.shape)) * RNG.lognormal(0, 2, 40) + np.arange(40)
MEASURES[3, 4], MEASURES[70, 5] = np.nan, 1e7


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(streamed, "LEAST_BYTES", 0)
    monkeypatch.setattr(matrix, "_PIECE", 500)

    def store(X, kind, whole=False):
        if not whole:
            monkeypatch.setattr(streamed.StreamedMatrix, "loaded", None)
        if kind == "mapped":
            np.save(tmp_path / "X.npy", X)
            return np.load(tmp_path / "X.npy", mmap_mode="r")
        form = {"dense": np.asarray, "csr": sp.csr_matrix, "csc": sp.csc_matrix}[kind]
        anndata.AnnData(form(X)).write_h5ad(tmp_path / "X.h5ad")
        return anndata.read_h5ad(tmp_path / "X.h5ad", backed="r")

    return store


@pytest.mark.parametrize(
    ("X", "kind", "settings"),
    [
        (MEASURES, "dense", {"dtype": "float64"}),
        (COUNTS, "mapped", {"family": "gaussian"}),
        (COUNTS, "csr", {"family": "gaussian", "effects": ("row", "column", "column_scale")}),
        (COUNTS.clip(0, 3), "csr", {"family": "categorical"}),
        (COUNTS, "csr", {"family": "poisson", "unstored": "missing"}),
    ],
)
def test_the_operator_is_that_of_the_loaded_cells(on_disk, X, kind, settings):
    model = lbmx.LatentBlockModel(2, **settings)
    with own_settings(model.dtype):
        tasks = [
            tiny.task(model, each)
            for each in (sp.csr_array(X) if kind == "csr" else X, on_disk(X, kind))
        ]
        held, read = (task.problem.parts[0].operator for task in tasks)
        assert isinstance(getattr(read, "inner", read), streamed.Streamed)
        assert (read.depth, read.entries) == (held.depth, held.entries)
        assert tasks[1].constant == pytest.approx(tasks[0].constant)
        close = 1e-10 if "dtype" in settings else 2e-3
        for axis in 0, 1:
            other = RNG.random((X.shape[1 - axis], 3))
            np.testing.assert_allclose(*(multiply(x, axis, other) for x in (read, held)), 0, close)


@pytest.mark.parametrize("view", DESCRIPTIONS)
def test_no_view_loads_the_file(on_disk, view):
    cells = (
        as_matrix(as_named(on_disk(COUNTS, "csr"), backed=True).data),
        as_matrix(sp.csr_array(COUNTS)),
    )
    assert isinstance(cells[0], streamed.StreamedMatrix)
    read, held = (Transform.learn(view, x)(x).sums(0, np.eye(40))[0] for x in cells)
    np.testing.assert_allclose(read, held, 1e-3, 1e-4)


@pytest.mark.parametrize(
    ("X", "kind", "size"),
    [pytest.param(COUNTS, "csr", 3, marks=pytest.mark.slow), (MEASURES, "mapped", 3)],
)
def test_a_streamed_fit_is_the_fit_in_memory(on_disk, X, kind, size):
    data, models, said = on_disk(X, kind), [], []
    for each in data, sp.csr_array(X) if kind == "csr" else X:
        with warnings.catch_warnings(record=True, action="always") as caught:
            models.append(lbmx.LatentBlockModel(size, n_init=1, random_state=0).fit(each))
        said.append([type(warning.message) for warning in caught])
    read, held = models
    assert read.effects_.keys() == held.effects_.keys() >= {"column"}
    assert (read.explanation_, said[0]) == (held.explanation_, said[1])
    np.testing.assert_array_equal(read.row_labels_, held.row_labels_)
    np.testing.assert_array_equal(read.column_labels_, held.column_labels_)
    assert read.criteria_ == pytest.approx(held.criteria_, rel=1e-4)
    # The memberships' temperature comes from a Gibbs chain, which rounding may send another way.
    np.testing.assert_allclose(read.predict_proba(data), held.predict_proba(X), atol=0.05)


def test_a_bad_cell_is_named_by_its_place_in_the_file(on_disk):
    X = COUNTS.copy()
    X[77, 6] = -1
    with pytest.raises(ValueError, match="row 77, column 6 is -1"):
        lbmx.LatentBlockModel(2, family="poisson").fit(on_disk(X, "csr"))


@pytest.mark.parametrize(
    ("kind", "family", "cure"),
    [("csc", "poisson", "dense or as CSR"), ("mapped", "student_t", "closed forms")],
)
def test_what_cannot_be_streamed_is_loaded_only_if_it_fits(
    on_disk, monkeypatch, kind, family, cure
):
    data = on_disk(COUNTS, kind, whole=True)
    monkeypatch.setattr(memory, "_MODEST", 15_000)
    monkeypatch.setattr(memory, "available", lambda: 15_000)
    with pytest.raises(MemoryError, match=cure):
        lbmx.LatentBlockModel(1, family=family).fit(data)


def test_with_no_cpu_backend_the_file_is_loaded(on_disk, monkeypatch):
    data = on_disk(COUNTS, "mapped")
    assert streamed.streams(data)
    monkeypatch.setattr(type(jax.config), "jax_platforms", "cuda")
    assert not streamed.streams(data)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_products_end_on_one_core():
    """A product that waits for its operand runs on the one thread, which a copy would need too."""
    script = """
import os
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
import jax, jax.numpy as jnp, numpy as np
from lbmx.data.matrix import Matrix
from lbmx.data.operators.streamed import Layers, Streamed
cells = Streamed(Layers(Matrix(np.ones((200_000, 2))), lambda piece: [piece.values]), 1, 1)
product = jax.jit(lambda x: cells.product(1, x))
slow = jax.jit(lambda x: jnp.cos(jnp.sort(x, 0)))
assert (product(slow(np.zeros((200_000, 8)))) == 200_000).all()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


@pytest.mark.parametrize(("X", "kind"), [(COUNTS, "csr"), (COUNTS, "csc"), (BLOCKS - 0.5, "dense")])
def test_annotate_leaves_the_cells_in_their_file(on_disk, monkeypatch, X, kind):
    monkeypatch.setattr("lbmx.io.annotations._CELLS", 500)
    held, backed = anndata.AnnData(X), on_disk(X, kind)
    monkeypatch.setattr(type(backed.X), "to_memory", None, raising=False)
    for part in held, held[::-2, 5:]:
        model = lbmx.LatentBlockModel(1, random_state=0).fit(part.copy())
        for each in held, backed:
            lbmx.annotate(model, each)
        np.testing.assert_allclose(backed.obsm["X_lbmx"], held.obsm["X_lbmx"], atol=1e-6)
        assert "lbmx_markers" in backed.uns
