"""What samplers hand back."""

from dataclasses import dataclass

import jax
import numpy as np
import optax
import pytest
from sklearn.exceptions import ConvergenceWarning

import lbmx
from lbmx.engines import Gibbs, SGDGibbs
from tests import tiny
from tests.recovery import assert_recovered


@pytest.fixture(scope="module")
def drawn():
    return lbmx.simulate((60, 40), 2, "poisson", {"rate": [[1, 4], [6, 2.5]]}, random_state=0)


def fit(drawn, engine):
    return tiny.estimator(
        "matrix", engine=engine, init=(drawn.row_labels, drawn.column_labels)
    ).fit(drawn.data)


def assert_poisson_errors(model):
    """Where labels are certain, a rate's error is that of a mean of its block's cells."""
    table = model.summary()
    expected = np.sqrt(table["estimate"] / (table["rows"] * table["columns"]))
    np.testing.assert_allclose(table["std_error"], expected, 0.15)
    np.testing.assert_allclose(table["upper"] - table["lower"], 3.92 * expected, 0.2)


@dataclass(frozen=True, kw_only=True)
class Switching(Gibbs):
    """Swaps the row clusters' numbers at every iteration."""

    def step(self, problem, state, key):
        rows, columns = problem.pick_labels(state, key).memberships
        swapped = problem.with_memberships(state, (rows[:, ::-1], columns))
        return problem.draw_parameters(swapped, jax.random.fold_in(key, 9))


def test_label_switching_is_undone_and_arviz_reads_the_draws(drawn):
    model = fit(drawn, Switching())
    assert_recovered(drawn, model)
    assert_poisson_errors(model)
    assert model.summary()["r_hat"].max() < 1.03
    assert model.summary()["ess"].min() > 300
    arviz = pytest.importorskip("arviz")
    posterior = arviz.convert_to_dataset(model.draws_)
    assert (posterior.sizes["chain"], posterior.sizes["draw"]) == (4, 150)
    assert float(arviz.rhat(posterior)["rate"].max()) < 1.03


@pytest.mark.slow
@pytest.mark.parametrize(
    "engine",
    ["sgd-gibbs", "v-bayes", "mean-field", SGDGibbs(optimizer=optax.adam(0.02))],
    ids=["sgd", "v-bayes", "mean-field", "adam"],
)
def test_errors_are_those_of_a_mean(drawn, engine):
    model = fit(drawn, engine)
    assert_recovered(drawn, model)
    assert_poisson_errors(model)


@pytest.mark.slow
def test_chains_too_short_to_check_warn(drawn):
    with pytest.warns(ConvergenceWarning, match="chains do not agree"):
        fit(drawn, Gibbs(n_draws=3))


def test_progress_is_shown_when_asked(drawn, capsys):
    for verbose in False, True:
        tiny.estimator("matrix", verbose=verbose).fit(drawn.data)
        assert ("Fitting" in capsys.readouterr().err) == verbose
