import itertools

import numpy as np
import pytest

from lbmx import metrics


@pytest.mark.parametrize("seed", range(5))
def test_accuracy_is_the_best_over_all_matchings(seed):
    true, found = np.random.default_rng(seed).integers(4, size=(2, 40))
    best = max(
        (np.array(order)[found] == true).mean() for order in itertools.permutations(range(4))
    )
    assert metrics.accuracy(true, found) == best
    assert np.mean([metrics.matching(true, found)[k] for k in found] == true) == best


@pytest.mark.parametrize("seed", range(5))
def test_coclustering_ari_is_the_ari_of_the_cells(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(3, size=(2, 12)), rng.integers(2, size=(2, 7))
    cells = [np.add.outer(2 * z, w).ravel() for z, w in zip(rows, columns, strict=True)]
    found = metrics.coclustering_ari(rows[0], columns[0], rows[1], columns[1])
    assert found == pytest.approx(metrics.ari(*cells))


def test_coclustering_ari_does_not_overflow():
    halves, thirds = np.arange(10**6) % 2, np.arange(10**6) % 3
    assert metrics.coclustering_ari(halves, thirds, 1 - halves, thirds) == 1
    assert metrics.coclustering_ari(halves, halves, thirds, thirds) == pytest.approx(0, abs=1e-6)


def test_lengths_must_agree():
    with pytest.raises(ValueError, match="one length"):
        metrics.accuracy([0, 1], [0])
