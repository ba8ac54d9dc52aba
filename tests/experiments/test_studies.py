"""Every simulation study in its quick mode, and their formulas against enumeration."""

from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy.stats import norm

from experiments.benchmarks import replicates
from experiments.studies import beyond, consistency, degenerate, errors, maxima, opening, rivals
from lbmx import studies
from lbmx.metrics import ari


def quick(script, out):
    """The study's table, after a check of what it wrote."""
    table = script.main(["--quick", "--out", str(out)])
    name = script.__name__.rpartition(".")[2]
    assert len(pd.read_csv(out / f"{name}-quick.csv")) > 0
    assert imread(out / f"{name}-quick.png")[..., :3].std() > 0.05
    assert "failure" not in table or table.failure.isna().all()
    return table


def counts(n, K):
    """The cluster sizes of every labelling, and the first item's label."""
    labels = np.array(list(product(range(K), repeat=n)))
    return (labels[..., None] == np.arange(K)).sum(1), labels[:, 0]


@pytest.mark.parametrize(("n", "d", "K", "L"), [(5, 5, 2, 2), (5, 4, 3, 2), (4, 5, 4, 3)])
def test_the_shares_of_degenerate_labellings(n, d, K, L):
    (rows, first), (columns, _) = counts(n, K), counts(d, L)
    empty = np.logical_or.outer((rows == 0).any(1), (columns == 0).any(1))
    assert degenerate.empty_ratio(n, d, K, L) == Fraction(empty.sum(), (rows == 0).any(1).sum())
    assert degenerate.some_alone_share(n, K) == Fraction((rows == 1).any(1).sum(), K**n)
    alone = rows[np.arange(K**n), first] == 1
    assert degenerate.given_alone_share(n, K) == Fraction(alone.sum(), K**n)


def test_the_divergence_of_a_known_density():
    class Standard:
        def score(self, X):
            return norm.logpdf(X).sum(1).mean()

    # With equal means the truth is one Gaussian, whose divergence to N(0, I) is -log det / 2.
    design = opening.with_test_rows(studies.TwoGaussians(np.zeros, correlation=0.5), 50_000)
    found = opening.divergence(Standard(), studies.draw(design, 5, 2))["divergence"]
    assert found == pytest.approx(-np.log(0.75) / 2, abs=0.01)


def test_parameter_counts():
    found = opening.parameter_counts(9)
    assert [found[f"LBM 2 x {L}"] for L in (1, 2, "sqrt(d)")] == [5, 10, 15]
    assert [found[name] for name in opening.METHODS] == [37, 109, 64]


def test_the_distance_between_blocks_ignores_their_numbering():
    true = np.arange(6.0).reshape(3, 2)
    assert consistency.distance(true, true[[2, 0, 1], ::-1] + 0.25) == 0.25
    assert consistency.distance(true, true.mean(1, keepdims=True)) == 0.5


@pytest.mark.slow
def test_errors_and_resuming(tmp_path, monkeypatch):
    table = quick(errors, tmp_path)
    assert len(table) == 6 * 4 * 3
    assert table.query("design in ('M1', 'M4')").error.max() == 0
    assert table.query("design == 'M3'").error.mean() > 0.25
    monkeypatch.setattr(studies.runner, "each_fit", lambda *_: iter(()))
    pd.testing.assert_frame_equal(quick(errors, tmp_path), table)


@pytest.mark.slow
def test_opening(tmp_path):
    table = quick(opening, tmp_path)
    assert set(table.design) == {"M1", "M2", "M3"}
    assert (table.divergence > 0).all()
    assert (tmp_path / "opening-quick-density.png").exists()


@pytest.mark.slow
def test_maxima(tmp_path):
    ends = quick(maxima, tmp_path).pivot(index="start", columns="tol")
    loose, tight = maxima.TOLERANCES
    assert (ends.objective[tight] >= ends.objective[loose] - 1e-8).all()
    assert (ends.n_iter[tight] > ends.n_iter[loose]).all()


@pytest.mark.slow
def test_degenerate(tmp_path, capsys):
    table = quick(degenerate, tmp_path)
    assert "448624" in capsys.readouterr().out.replace(",", "")
    assert table.filter(regex="^(start|fit)_").stack().between(0, 1).all()
    # Nine rows in four clusters seldom leave none alone.
    assert table.start_one_cell.mean() > 0.2


@pytest.mark.slow
def test_consistency(tmp_path):
    table = quick(consistency, tmp_path)
    assert table[["error", "column_error", "parameter_error"]].max(axis=None) < 0.05


@pytest.mark.slow
def test_beyond(tmp_path, shared):
    table = quick(beyond, tmp_path)
    assert table.query("method == 'LBM, K = 2'").K.tolist() == [2] * 3
    assert table.query("design == 'golub'")[["n", "d"]].values.tolist() == [[38, 3051]] * 3


def test_each_rival_finds_the_clusters_that_it_was_made_for():
    rng, z = np.random.default_rng(0), np.arange(60) % 2
    noise = rng.normal(size=(60, 300))
    few = noise + 2.5 * np.outer(z, np.arange(300) < 6)
    assert ari(z, rivals.SparseKMeans(random_state=0).fit_predict(few)) == 1
    # Two lines that cross near their means, which k-means would cut across.
    lines = (
        noise[:, :10] / 5
        + 3 * rng.normal(size=(60, 1)) * np.eye(10)[z]
        + np.eye(10)[2] * z[:, None]
    )
    assert ari(z, rivals.FactorMixture(random_state=0).fit_predict(lines)) > 0.8


def test_an_unusable_folder_stops_a_study_before_it_runs(tmp_path, capsys):
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit):
        errors.main(["--out", str(tmp_path / "file")])
    assert "file" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.slow
def test_the_benchmark_of_replicates():
    (row,) = replicates.main(["--quick"]).itertuples()
    assert row.same == 30
    assert row.batched > 20
