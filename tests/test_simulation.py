import numpy as np
import pytest
import scipy.sparse as sp

import lbmx

RATES = np.array([[0.6, 0.1], [0.1, 0.3]])


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("directed", [None, False, True])
@pytest.mark.parametrize(("family", "name"), [("bernoulli", "probability"), ("poisson", "rate")])
def test_cells_have_their_blocks_means(family, name, directed, sparse):
    sizes = np.linspace(0.5, 2, 300) if family == "poisson" else np.ones(300)
    drawn = lbmx.simulate(
        (300, 300),
        2,
        family,
        {name: RATES},
        row_weights=[3, 1],
        row_sizes=sizes,
        column_sizes=sizes,
        directed=directed,
        sparse=sparse,
        random_state=0,
    )
    assert sp.issparse(drawn.data) == sparse
    X, exposure = sp.csr_array(drawn.data).toarray(), np.outer(sizes, sizes)
    assert (X == X.T).all() == (directed is False)
    assert X.diagonal().any() == (directed is None)
    assert (X.max() == 1) == (family == "bernoulli")
    np.fill_diagonal(exposure, exposure.diagonal() * (directed is None))
    rows, columns = np.eye(2)[drawn.row_labels], np.eye(2)[drawn.column_labels]
    np.testing.assert_allclose(
        (rows.T @ X @ columns) / (rows.T @ exposure @ columns), RATES, atol=0.025
    )
    assert rows[:, 0].mean() == pytest.approx(0.75, abs=0.07)


def test_a_large_sparse_graph_is_drawn_edge_by_edge():
    drawn = lbmx.simulate(100_000, 2, "bernoulli", {"probability": 3e-5}, random_state=0)
    assert drawn.data.nnz / 2 == pytest.approx(150_000, rel=0.01)


def test_a_seed_fixes_the_draw():
    first, again, other = (
        lbmx.simulate((9, 8), 2, missing=0.3, random_state=s).data for s in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert 0 < np.isnan(first).mean() < 1
    assert not np.allclose(first, other, equal_nan=True)


@pytest.mark.parametrize(
    ("shape", "params", "message"),
    [
        ((5, 5), {"probability": 1.5}, "'probability' cannot be 1.5"),
        ((5, 5), {"probability": np.ones((3, 3))}, r"must have shape \(2, 2\)"),
        ((5, 5), {"rate": 1}, r"has the parameters \['probability'\]"),
        (5, {"probability": [[0, 1], [0, 0]]}, "must be symmetric"),
        ((5, 0), None, "at least 1"),
    ],
)
def test_wrong_arguments_are_named(shape, params, message):
    with pytest.raises(ValueError, match=message):
        lbmx.simulate(shape, 2, "bernoulli", params)
