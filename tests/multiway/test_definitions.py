"""The block methods in float32, against their definitions in float64 NumPy and against R."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lbmx import multiway


def standardised(blocks, scale):
    return [(x - x.mean(0)) / (x.std(0) if scale else 1) for x in blocks]


def top(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return values[-1], vectors[:, -1]


def inner_products(blocks):
    return np.array([[np.sum((x.T @ y) ** 2) for x in blocks] for y in blocks])


def cosines(products):
    return products / np.sqrt(np.outer(np.diag(products), np.diag(products)))


def block_weights(name, blocks):
    if name == "MFA":
        return np.array([len(x) / np.linalg.norm(x, 2) ** 2 for x in blocks])
    if name == "STATIS":
        vector = top(inner_products(blocks))[1]
        return vector / vector.sum()
    return np.array([len(x) / np.sum(x**2) if name == "CCSWA" else 1 for x in blocks])


def definition(name, blocks, p):
    """Scores, block contributions and block scores, deflating the blocks themselves."""
    n = len(blocks[0])
    blocks = [x * a**0.5 for x, a in zip(blocks, block_weights(name, blocks), strict=True)]
    scores, contributions, block_scores = [], [], []
    for _ in range(p):
        grams = np.array([x @ x.T for x in blocks])
        weights = np.ones(len(blocks))
        for _ in range(300 if name == "CCSWA" else 0):
            u = top(np.tensordot(weights, grams, 1))[1]
            weights, old = u @ grams @ u, weights
            if np.allclose(weights, old, rtol=1e-9):
                break
        u = top(np.tensordot(weights, grams, 1))[1]
        energies = u @ grams @ u
        scores.append(u * np.sqrt(energies.sum()))
        contributions.append(weights * energies / (weights @ energies))
        own = []
        for i, x in enumerate(blocks):
            if energies[i] < 1e-12 * n:
                own.append(np.zeros(n))
                continue
            loading = x.T @ u / np.linalg.norm(x.T @ u)
            own.append(t := x @ loading)
            if name == "MCIA":
                blocks[i] = x - np.outer(t, loading)
            else:
                on = t if name == "GCCA" else u
                blocks[i] = x - np.outer(on, on @ x) / (on @ on)
        block_scores.append(own)
    return np.transpose(scores), np.transpose(contributions), np.transpose(block_scores)


def aligned(found, expected):
    return found * np.sign((found * expected).sum(0))


# Stored Gram matrices in one stack, and products by ragged blocks of which one runs out.
SHAPES = {"wide": (70, [50, 50, 50]), "tall": (90, [3, 12, 7])}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["UnfoldedPCA", "MFA", "STATIS", "CPCA", "GCCA", "MCIA", "CCSWA"])
def test_matches_its_definition(name, shape, planted):
    scale = shape == "wide"
    for seed in range(3):
        blocks = planted(*SHAPES[shape], seed)
        clean = standardised(blocks, scale)
        scores, contributions, block_scores = definition(name, clean, 5)
        model = getattr(multiway, name)(5, scale=scale).fit(blocks)
        weights = block_weights(name, clean)
        signs, size = np.sign((model.scores_ * scores).sum(0)), np.abs(scores).max()
        assert model.scores_.dtype == np.float32
        assert_allclose(model.scores_ * signs, scores, atol=2e-4 * size)
        assert_allclose(model.explained_variance_, scores.var(0), rtol=1e-4)
        total = sum(a * x.var(0).sum() for a, x in zip(weights, clean, strict=True))
        assert_allclose(model.explained_variance_ratio_, scores.var(0) / total, rtol=1e-4)
        assert_allclose(model.block_weights_, weights, rtol=1e-4)
        assert_allclose(model.block_contributions_, contributions, atol=2e-4)
        assert_allclose(model.row_contributions_, scores**2 / (scores**2).sum(0), atol=1e-4)
        assert_allclose(model.rv_, cosines(inner_products(clean)), atol=1e-5)
        if name in ("CPCA", "GCCA", "MCIA"):
            assert_allclose(model.block_scores_ * signs, block_scores, atol=1e-3 * size)
        if name == "CCSWA":
            assert_allclose(model.saliences_.sum(0), scores.var(0), rtol=1e-4)

        assert_allclose(model.partial_scores_.mean(1), model.scores_, atol=1e-5 * size)
        assert_allclose(model.transform_blocks(blocks), model.partial_scores_, atol=1e-4 * size)
        one_row = model.transform([x[7:8] for x in blocks])
        assert_allclose(one_row, model.scores_[7:8], atol=1e-5 * size)
        assert (model.loadings_.max(0) > 0.99 * np.abs(model.loadings_).max(0)).all()


def test_column_contributions_are_squared_singular_vectors(planted):
    blocks = planted(*SHAPES["wide"])
    clean = standardised(blocks, True)
    unfolded = np.hstack([x / np.linalg.norm(x, 2) for x in clean])
    expected = np.linalg.svd(unfolded, full_matrices=False)[2][:5].T ** 2
    assert_allclose(multiway.MFA(5).fit(blocks).column_contributions_, expected, atol=1e-5)


def test_a_flat_spectrum_is_resolved():
    X = np.random.default_rng(0).normal(size=(400, 3, 60))
    expected = definition("MFA", standardised(X.swapaxes(0, 1), True), 15)[0]
    assert_allclose(aligned(multiway.MFA(15).fit_transform(X), expected), expected, atol=5e-3)


@pytest.fixture(scope="module")
def wine(shared):
    folder = shared / "data" / "multiway"
    reference = json.loads((folder / "wine_reference.json").read_text())
    return pd.read_csv(folder / "wine.csv", index_col=0), reference["block_widths"], reference


def test_mfa_matches_factominer(wine):
    table, widths, reference = wine
    model, expected = multiway.MFA(5, groups=widths).fit(table), reference["factominer_mfa"]
    for found, key in (
        (model.explained_variance_, "eigenvalues"),
        (aligned(model.scores_, expected["row_coordinates"]), "row_coordinates"),
        (model.rv_, "rv"),
        (100 * model.row_contributions_, "row_contributions_percent"),
        (100 * model.block_contributions_, "block_contributions_percent"),
    ):
        assert_allclose(found, expected[key], atol=1e-4, rtol=0)


def test_mcia_matches_ade4(wine):
    table, widths, reference = wine
    scores = multiway.MCIA(5, groups=widths).fit_transform(table)
    expected = reference["ade4_mcoa_uniform"]["unit_variance_scores"]
    assert_allclose(aligned(scores / scores.std(0), expected), expected, atol=1e-4, rtol=0)


def test_statis_matches_ade4(wine):
    table, widths, reference = wine
    model = multiway.STATIS(5, cosine=True, groups=widths).fit(table)
    weights = model.block_weights_ / np.linalg.norm(model.block_weights_)
    assert_allclose(weights, reference["ade4_statis"]["block_weights"], atol=1e-4, rtol=0)
    assert_allclose(model.rv_, reference["ade4_statis"]["rv"], atol=1e-4, rtol=0)
