"""The truncated eigen-solver against whole decompositions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp

from lbmx.data.eigen import random_start, top_eigenpairs, top_left_vectors


def symmetric(n, spectrum):
    """A matrix whose first eigenvalues are these, and whose others are 0."""
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(n, len(spectrum))))[0]
    return axes * spectrum @ axes.T


def by_function(matrix, k):
    return top_eigenpairs(lambda x: matrix @ x, k, random_start(len(matrix), k, matrix))


FORMS = {
    "host": top_eigenpairs,
    "sparse": lambda x, k: top_eigenpairs(sp.csr_array(x), k),
    "function": by_function,
    "float32": lambda x, k: by_function(x.astype(np.float32), k),
    "device": jax.jit(top_eigenpairs, static_argnums=1),
    "function on the device": jax.jit(by_function, static_argnums=1),
}
SPECTRA = {
    "tied": [5, 5, 4, *np.linspace(0, 3, 17)],
    "indefinite": [3, 2, 1, -9, -8],
    "low rank": [1e6],
    "zero": [0],
}


@pytest.mark.parametrize("n", [20, 520])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_largest_eigenpairs(form, n):
    for spectrum in SPECTRA.values():
        matrix, wanted = symmetric(n, spectrum), np.r_[spectrum, 0, 0][:3]
        values, vectors = FORMS[form](matrix, 3)
        assert isinstance(vectors, jax.Array) == ("device" in form)
        assert (vectors.dtype == np.float32) == ("device" in form or form == "float32")
        values, vectors = np.asarray(values[:3]), np.asarray(vectors[:, :3])
        rounding = 300 * np.finfo(vectors.dtype).eps
        np.testing.assert_allclose(values, wanted, atol=rounding * wanted[0])
        np.testing.assert_allclose(vectors.T @ vectors, np.eye(3), atol=rounding)
        np.testing.assert_allclose(matrix @ vectors, vectors * values, atol=rounding * wanted[0])


def test_products_are_bounded_and_a_warm_start_saves_them():
    matrix, calls = symmetric(200, np.linspace(0, 1, 200)), []

    def products(start, **options):
        calls.clear()
        vectors = top_eigenpairs(lambda x: calls.append(1) or matrix @ x, 2, start, **options)[1]
        return len(calls), vectors

    cold = random_start(200, 2, matrix)
    many, warm = products(cold)
    assert products(cold, max_iter=3)[0] == 4 < products(cold, tol=1e-3)[0] < many
    assert products(warm, tol=1e-3)[0] == 2
    with pytest.raises(TypeError, match="needs `start`"):
        top_eigenpairs(np.negative, 1)


@pytest.mark.parametrize("shape", [(30, 5), (5, 30)])
@pytest.mark.parametrize("xp", [np, jnp])
def test_left_singular_vectors(xp, shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    overlap = np.linalg.svd(matrix)[0][:, :3].T @ top_left_vectors(xp.asarray(matrix), 3)
    np.testing.assert_allclose(abs(overlap), np.eye(3), atol=1e-4)
