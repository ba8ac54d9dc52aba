import pytest

from inference import annealed, coverage, study


def test_a_users_engine_runs_its_course_and_ends_at_the_optimum():
    plain, cooled = annealed.main().itertuples()
    assert cooled.engine == "annealed"
    assert cooled.n_iter > 30 > plain.n_iter
    assert cooled.elbo == pytest.approx(plain.elbo, abs=0.05)
    assert cooled.ari > 0.95


@pytest.mark.slow
def test_the_study():
    means = study.main(["--quick"])
    assert len(means) == 4
    assert means.loc[("easy", "auto", "vem"), "shortfall"] < 0.5


@pytest.mark.slow
def test_intervals_cover():
    found = coverage.main(["--quick", "--engines", "sgd-gibbs", "gibbs"])
    assert (found.loc["pooled"] > 0.8).all()
