import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from lbmx.multiway import CP, Tucker

RAW = {"center": False, "scale": False}


def noisy_tensor(seed, noise, rank=5):
    rng = np.random.default_rng(seed)
    factors = [rng.normal(size=(size, rank)) for size in (40, 3, 20)]
    return np.einsum("np,bp,wp->nbw", *factors) + noise * rng.normal(size=(40, 3, 20))


def rebuilt(model):
    factors = model.row_factor_, model.block_factor_, model.feature_factor_
    if isinstance(model, CP):
        return np.einsum("p,np,bp,wp->nbw", model.weights_, *factors)
    return np.einsum("pqr,np,bq,wr->nbw", model.core_, *factors)


def error(X, fitted):
    return np.linalg.norm(X - fitted) / np.linalg.norm(X)


@pytest.mark.parametrize("method", [CP, Tucker])
def test_fits_at_least_as_well_as_tensorly(method):
    tensorly = pytest.importorskip("tensorly")
    from tensorly.decomposition import parafac, tucker

    for seed in range(4):
        X = noisy_tensor(seed, 1.0, rank=8)
        if method is CP:
            with pytest.warns(UserWarning, match="larger than"):
                theirs = tensorly.cp_to_tensor(parafac(X, 5, random_state=0))
        else:
            theirs = tensorly.tucker_to_tensor(tucker(X, [5, 3, 5]))
        model = method(5, **RAW).fit(X)
        assert error(X, rebuilt(model)) <= error(X, theirs) + 1e-5
        assert model.relative_error_ == pytest.approx(error(X, rebuilt(model)), abs=1e-5)


@pytest.mark.parametrize("method", [CP, Tucker])
def test_recovers_an_exact_tensor_and_projects_new_rows(method):
    X = noisy_tensor(0, 0.0)
    model = method(5, **RAW).fit(X)
    assert error(X, rebuilt(model)) < 2e-3
    mixed = 2 * X[:1] - X[1:2]
    assert_allclose(model.transform(mixed), 2 * model.scores_[:1] - model.scores_[1:2], atol=1e-3)
    lengths = np.linalg.norm(model.scores_, axis=0)
    assert (np.diff(lengths) < 0).all()
    assert_allclose(model.scores_, model.row_factor_ * lengths, atol=1e-4)


def test_tucker_factors_are_orthonormal_and_its_scores_keep_their_scale():
    X = noisy_tensor(0, 1.0)
    model = Tucker(5, **RAW).fit(X)
    for factor in model.row_factor_, model.block_factor_, model.feature_factor_:
        assert_allclose(factor.T @ factor, np.eye(factor.shape[1]), atol=1e-5)
    flat = rebuilt(model).reshape(len(X), -1)
    assert_allclose(model.scores_ @ model.scores_.T, flat @ flat.T, atol=1e-2)


def test_cp_above_a_modes_size_repeats_exactly():
    first, second = (CP(5, **RAW).fit(noisy_tensor(1, 1.0)) for _ in range(2))
    for name in "row_factor_", "block_factor_", "feature_factor_", "weights_":
        assert_array_equal(getattr(first, name), getattr(second, name))


@pytest.mark.parametrize("center", [True, False])
def test_cp_of_ones_is_finite(center):
    model = CP(2, center=center).fit(np.ones((2, 3, 4)))
    assert np.isfinite(model.scores_).all()
    assert_allclose(rebuilt(model), 0 if center else 1, atol=1e-4)


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        Tucker(5, max_iter=1, **RAW).fit(noisy_tensor(0, 1.0))


def test_impossible_shapes_and_ranks_are_named():
    X = noisy_tensor(0, 1.0)
    with pytest.raises(ValueError, match=r"one width; got \[20, 4\]"):
        CP(2).fit([X[:, 0], X[:, 1, :4]])
    with pytest.raises(ValueError, match=r"block_rank=4.*at most 3"):
        Tucker(2, block_rank=4).fit(X)
    with pytest.raises(ValueError, match="rank of at most 2"):
        Tucker(3, block_rank=1, feature_rank=2).fit(X)
