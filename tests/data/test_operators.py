import jax
import numpy as np
import pytest
import scipy.sparse as sp

from lbmx.data.matrix import Matrix
from lbmx.data.operators import sparse
from lbmx.data.operators.stacking import Placement, stack_statistics
from tests import tiny


@pytest.mark.parametrize(("fill", "band"), [(None, 99), (0.0, 99), (np.nan, 99), (np.nan, 3)])
def test_every_storage_gives_the_products_of_numpy(fill, band, monkeypatch):
    monkeypatch.setattr(sparse, "_BAND", band)
    monkeypatch.setattr(sparse, "_RUN", 2)
    monkeypatch.setattr(sparse, "_SLAB", 64)
    monkeypatch.setattr(sparse, "SMALL_SPARSE", 0 if band == 3 else 2**16)
    rng = np.random.default_rng(0)
    X = np.where(rng.random((19, 70)) < 0.2, np.nan, rng.poisson(1.0, (19, 70)))
    sizes = tuple(rng.random(size) + 0.5 for size in X.shape)
    matrix = Matrix(X) if fill is None else Matrix(X).to_sparse(fill)
    operator, background = stack_statistics(
        matrix,
        lambda x: (x, (x - 1) ** 2),
        sizes if fill != 0 else tuple(map(np.ones, X.shape)),
        Placement(),
    )
    assert band > 3 or min(side.bands for side in operator.sides) > 2
    exposure = np.outer(*sizes) if fill != 0 else np.ones(X.shape)
    whole = (
        np.nan_to_num([exposure + 0 * X, X, (X - 1) ** 2]) - background[:, None, None] * exposure
    )

    @jax.jit(static_argnums=0)
    def results(axis, operator, batch):
        products = jax.vmap(lambda other: operator.product(axis, other))(batch)
        return products, operator.line(axis, 4, batch[0]), operator.window(axis, 2, 3, 0.0)

    for axis, stack in enumerate([whole.swapaxes(0, 1), whole.transpose(2, 0, 1)]):
        batch = rng.random((2, stack.shape[2], 37))
        products, line, window = results(axis, operator, batch)
        np.testing.assert_allclose(products, np.einsum("nmd,bdl->bnml", stack, batch), 1e-4, 1e-4)
        np.testing.assert_allclose(line, stack[4] @ batch[0], 1e-4, 1e-4)
        np.testing.assert_allclose(window, stack[2:5], 1e-5, 1e-6)


@pytest.mark.parametrize(("top", "dtype"), [(255, "u1"), (256, "f4"), (-1, "f4"), (0.5, "f4")])
def test_bands_narrow_only_the_values_that_fit_a_byte(top, dtype, monkeypatch):
    monkeypatch.setattr(sparse, "_BAND", 16)
    monkeypatch.setattr(sparse, "SMALL_SPARSE", 0)
    X = np.random.default_rng(0).poisson(2.0, (9, 70)).astype("f4")
    X[3, 69] = top
    stored = sp.csr_array((X.ravel(), np.tile(np.arange(70), 9), 70 * np.arange(10)))  # zeros too
    operator = Placement().sparse(Matrix(stored), [stored])
    assert (operator.sides[0].bands, operator.sides[0].data.dtype) == (2, dtype)
    np.testing.assert_array_equal(operator.product(0, np.eye(70, dtype="f4"))[:, 0], X)
    np.testing.assert_array_equal(operator.product(1, np.eye(9, dtype="f4"))[:, 0], X.T)


@pytest.mark.parametrize("empty", [0, 3000])
def test_slabs_cut_through_long_rows_and_pass_over_empty_ones(empty, monkeypatch):
    monkeypatch.setattr(sparse, "_SLAB", 2**11)
    rng = np.random.default_rng(0)
    shares = np.r_[0, 0, 1, rng.random(150) / 2, np.zeros(empty), 1, 0][:, None]
    X = sp.csr_array((rng.random((len(shares), 3000)) < shares).astype("f4"))
    monkeypatch.setattr(sparse, "SMALL_SPARSE", 0)
    held, other = sparse.to_bands([X], "f4"), rng.integers(9, size=(3000, 70)).astype("f4")
    assert 1 < held.tops.size < (9 if empty else 99)
    np.testing.assert_array_equal(jax.jit(sparse._multiply)(held, other), X @ other)


def test_the_accelerators_product_equals_scipy_over_several_slabs(monkeypatch):
    monkeypatch.setattr(sparse, "_GATHERED", 900)
    X = sp.random_array((200, 90), density=0.02, rng=0, format="csr")
    other = np.random.default_rng(0).random((90, 3))
    found = jax.jit(sparse.portable_product)(sparse.to_csr(X, np.float32), other)
    np.testing.assert_allclose(found, X @ other, 1e-5, 1e-6)


@pytest.mark.parametrize(("family", "structure"), [("gaussian", "matrix"), ("poisson", "directed")])
def test_dense_sparse_and_masked_storage_fit_alike(family, structure, monkeypatch):
    monkeypatch.setattr("lbmx.model.encoding.best_storage", lambda matrix: matrix)
    X = tiny.cells(family, structure)
    X[3, 0] = 0
    seen = np.nonzero(~np.isnan(X) & (structure == "matrix" or ~np.eye(6, dtype=bool)))
    closed_forms = {"zero": sp.csr_array(X), "missing": sp.csr_array((X[seen], seen), X.shape)}
    settings = {
        "family": family,
        "init": tiny.halves(X, structure),
        "degree_corrected": family == "poisson",
    }
    dense = tiny.estimator(structure, **settings).fit(X)
    for unstored, stored in closed_forms.items():
        model = tiny.estimator(structure, unstored=unstored, **settings).fit(stored)
        assert model.criteria_ == pytest.approx(dense.criteria_, abs=5e-3)
        np.testing.assert_array_equal(model.labels_, dense.labels_)
