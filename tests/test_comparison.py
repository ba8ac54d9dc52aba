"""Engines and models side by side."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import lbmx
from lbmx import LatentBlockModel
from lbmx.comparison.held_out import hold_out
from lbmx.data.intake import as_named
from tests.fitted_models import cliques, count_table, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:.*do not agree")


@pytest.fixture
def fits(monkeypatch):
    """The data of each fit. The third is interrupted if the list holds "stop"."""
    seen, fit = [], LatentBlockModel.fit

    def spy(model, X, **options):
        if "stop" in seen and len(seen) == 3:
            raise KeyboardInterrupt
        seen.append(X)
        return fit(model, X, **options)

    monkeypatch.setattr(LatentBlockModel, "fit", spy)
    return seen


def test_models_are_scored_on_the_same_unseen_cells(fits):
    X = count_table()
    models = {name: LatentBlockModel(size) for name, size in {"a_1": (1, 1), "b": (3, 2)}.items()}
    table = lbmx.compare_models(models, X)
    assert table.index.tolist() == ["b", "a_1"]
    assert fits[0] is fits[1]
    assert not hasattr(models["b"], "labels_")
    hidden = np.isnan(fits[0].data).nonzero()
    best, other = (model.score_cells(*hidden, X.to_numpy()[hidden]) for model in table["model"])
    assert len(best) == 50
    assert table["held_out"].tolist() == pytest.approx([best.mean(), other.mean()])
    assert table["difference"].tolist() == pytest.approx([0, (other - best).mean()])
    assert table["standard_error"].tolist() == pytest.approx([0, stats.sem(other - best)])
    assert table["icl"].tolist() == [model.icl_ for model in table["model"]]
    assert "a\\_1 & " in table.to_latex()


def test_what_cannot_be_compared_is_refused():
    X, model = count_table(), LatentBlockModel(1)
    with pytest.raises(TypeError, match="dict from names"):
        lbmx.compare_models([model], X)
    with pytest.raises(ValueError, match="agree on `unstored`"):
        lbmx.compare_models({"a": model, "b": LatentBlockModel(unstored="missing")}, X)
    with pytest.raises(ValueError, match="between 0 and 1"):
        lbmx.compare_models({"a": model}, X, held_out=10)
    with pytest.raises(ValueError, match="'x' would be ignored"):
        lbmx.compare_models({"a": model}, X, covariates={"x": X})


def test_held_out_cells_keep_a_table_s_types_and_a_graph_s_symmetry():
    table = mixed_table().assign(flag=np.arange(40) % 2 == 0, word=["a", "b"] * 20)
    cells = hold_out(as_named(table), 0.2, "zero", False, np.random.default_rng(0))
    kept = cells.kept.data
    assert kept.isna().to_numpy().sum() == 80
    assert kept.isna().to_numpy()[cells.rows, cells.columns].all()
    assert [t.kind for t in kept.dtypes] == [t.kind for t in table.dtypes]
    assert list(cells.values) == list(table.to_numpy()[cells.rows, cells.columns])

    cells = hold_out(as_named(cliques()), 0.2, "zero", True, np.random.default_rng(0))
    gaps = np.isnan(cells.kept.data.toarray())
    assert (gaps == gaps.T).all()
    assert gaps.sum() == 21 + 2 * len(cells.rows) == 21 + 84
    assert (cells.values == nx.to_numpy_array(cliques())[cells.rows, cells.columns]).all()


@pytest.mark.slow
def test_mixed_tables_graphs_and_densities():
    table = lbmx.compare_models({k: LatentBlockModel(k) for k in (1, 2)}, mixed_table())
    assert table.index.tolist() == [2, 1]
    table = lbmx.compare_models({k: lbmx.StochasticBlockModel(k) for k in (1, 3)}, cliques())
    assert table.index.tolist() == [3, 1]
    models = {name: LatentBlockModel(1, family=name) for name in ("poisson", "gaussian")}
    with pytest.warns(UserWarning, match="not on one scale"):
        lbmx.compare_models(models, count_table())


@pytest.mark.slow
def test_engines_over_seeds(fits, capsys):
    engines = {"_vem & co": "vem", "gibbs": lbmx.engines.Gibbs(burn_in=5, n_draws=20)}
    table = lbmx.compare(
        count_table(), (3, 2), engines, n_seeds=3, held_out=0.1, random_state=0, verbose=True
    )
    assert len(fits) == 6
    assert "Fitting gibbs" in capsys.readouterr().err
    assert table["seeds"].tolist() == [3, 3]
    assert table["elbo_std"][0] < 0.01 < table["elbo_std"][1]
    assert table["held_out"].between(-3.5, -2).all()
    assert table["ess_per_second"].isna().tolist() == [True, False]
    assert (table["run_time"] > 0).all()

    exported = pd.read_csv(io.StringIO(table.to_csv(index=False)))
    pd.testing.assert_frame_equal(exported, pd.DataFrame(table.drop(columns="model")))
    assert "\\_vem \\& co & " in table.to_latex()
    assert "Latent" not in table.round(2).to_latex() + repr(table)
    ax = lbmx.plot.engines(table, ax=Figure().subplots())
    assert [text.get_text() for text in ax.get_legend().texts] == list(engines)
    assert list(ax.lines[1].get_ydata()) == list(table["model"][1].history_)


def test_a_stopped_comparison_keeps_its_finished_rows(fits):
    fits.append("stop")
    with pytest.warns(UserWarning, match="Stopped while fitting c: the table has 2 of 3"):
        table = lbmx.compare(count_table(), (3, 2), dict.fromkeys("abc", "vem"))
    assert table["engine"].tolist() == ["a", "b"]
