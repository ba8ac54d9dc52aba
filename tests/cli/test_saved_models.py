"""What a fit is given beside its cells, and the commands that take a saved model."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lbmx
from lbmx.metrics import ari
from tests import kinds
from tests.fitted_models import cliques, count_table, webs

GROUPS = np.arange(42) % 3


def clusters(folder, name="rows"):
    return pd.read_csv(folder / f"{name}.csv")["cluster"]


def _table(folder):
    count_table().to_csv(folder / "counts.csv")
    return "fit", [folder / "counts.csv"], ["--rows", 3, "--columns", 2], "rows"


def _graph(folder):
    nx.to_pandas_edgelist(cliques()).to_csv(folder / "links.csv", index=False)
    return "fit", [folder / "links.csv", "--graph", "--undirected"], ["--rows", 3], "rows"


def _linked(folder):
    for (_, name), table in webs().items():
        table.to_csv(folder / f"{name}.csv")
    return "link", [folder / "ants.csv", folder / "birds.csv"], [], "items"


@pytest.mark.parametrize("kind", [_table, _graph, pytest.param(_linked, marks=pytest.mark.slow)])
def test_a_saved_model_is_checked_cut_and_predicts(run, kind, tmp_path):
    command, files, sizes, name = kind(tmp_path)
    run(command, *files, *sizes, out="fit")
    fitted = clusters(tmp_path / "fit", name)
    run("check", tmp_path / "fit", *files, "--replicates", 20, out="check")
    assert len(pd.read_csv(tmp_path / "check/check.csv")) > 1
    run("predict", tmp_path / "fit", *files, out="new")
    (written,) = (tmp_path / "new").glob("*.csv")
    found = pd.read_csv(written)["cluster"]
    assert ari(fitted[: len(found)], found) == 1
    run("cut", tmp_path / "fit", "--rows", 1, out="cut")
    assert clusters(tmp_path / "cut", name)[: len(found)].nunique() == 1


def test_models_are_ranked_on_hidden_cells(run, tmp_path):
    count_table().to_csv(tmp_path / "counts.csv")
    run("compare-models", tmp_path / "counts.csv", "--families", "poisson", "--clusters", "1,3x2")
    assert pd.read_csv(tmp_path / "out/models.csv").iloc[:, 0].tolist() == [
        "poisson 3x2",
        "poisson 1",
    ]
    assert "two models at least" in run("compare-models", tmp_path / "counts.csv", status=1)
    both = "--families", "gaussian,student_t", "--shared-variance"
    assert "--shared-variance" in run("compare-models", tmp_path / "counts.csv", *both, status=1)


def test_batches_come_from_a_column(run, tmp_path):
    rng, donor = np.random.default_rng(0), np.arange(42) % 2
    rates = (3 + 6 * np.eye(3)[GROUPS][:, np.arange(30) % 3]) * rng.lognormal(0, 1, (2, 30))[donor]
    table = pd.DataFrame(rng.poisson(rates)).add_prefix("g").assign(donor=np.array([*"ab"])[donor])
    table.to_csv(file := tmp_path / "cells.csv", index=False)
    run("fit", file, "--batch", "donor", "--rows", 3, "--columns", 3, out="fit")
    run("predict", tmp_path / "fit", file, "--batch", "donor")
    assert ari(GROUPS, clusters(tmp_path / "fit")) == ari(GROUPS, clusters(tmp_path / "out")) == 1


def test_rates_are_per_unit_of_an_offset(run, tmp_path):
    rng = np.random.default_rng(0)
    years = rng.uniform(10, 100, 42)
    table = pd.DataFrame(rng.poisson(np.outer(years * 2.0**GROUPS, np.ones(8)))).add_prefix("c")
    table.assign(years=years).to_csv(file := tmp_path / "events.csv", index=False)
    run("fit", file, "--offset", "years", "--rows", 3, "--columns", 1)
    rates = lbmx.load(tmp_path / "out/model.lbmx").params_["rate"]
    np.testing.assert_allclose(np.sort(rates.ravel()), [1, 2, 4], 0.05)


def test_a_row_of_offsets_is_not_fitted_as_cells(run, tmp_path):
    count_table().assign(years=2.5).T.to_csv(file := tmp_path / "events.csv")
    assert "--offset cannot take a row" in run(
        "fit", file, "--transpose", "--offset", "years", status=1
    )


@pytest.mark.slow
def test_irrelevant_columns_and_a_factor(run, tmp_path):
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(42, 60)) + np.outer(rng.normal(size=42), rng.normal(size=60))
    cells[:, :9] += 5 * np.eye(3)[GROUPS][:, np.arange(9) % 3]
    pd.DataFrame(cells).add_prefix("c").to_csv(file := tmp_path / "wide.csv", index=False)
    run("fit", file, "--irrelevant-columns", "--n-factors", 1, "--rows", 3)
    model = lbmx.load(tmp_path / "out/model.lbmx")
    assert ari(GROUPS, model.labels_) == 1
    assert model.loadings_.shape == (60, 1)
    assert np.flatnonzero(model.column_relevance_ > 0.5).tolist() == list(range(9))


def _records(folder, X):
    pd.DataFrame(X, columns=["row", "column", "text"]).to_csv(folder / "texts.csv", index=False)
    return [folder / "texts.csv"]


def _curves(folder, X):
    np.save(folder / "curves.npy", X.data)
    return [folder / "curves.npy"]


def _periods(folder, X):
    days = pd.date_range("2024-01-01", periods=len(X))
    lines = pd.concat([x.stack() for x in X], keys=days, names=["day", "row", "column"])
    lines.rename("count").to_csv(folder / "counts.csv")
    return [folder / "counts.csv", "--layout", "long", "--time", "day"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "write"),
    [(kinds.topics, _records), (kinds.curves, _curves), (kinds.dynamic, _periods)],
)
def test_a_model_with_a_third_axis_is_checked_cut_and_predicts(run, kind, write, tmp_path):
    model, X = kinds.fitted(kind)
    model.save(saved := tmp_path / "model.lbmx")
    files, fitted = write(tmp_path, X), model.row_table()
    run("check", saved, *files, "--replicates", 20, out="check")
    assert len(pd.read_csv(tmp_path / "check/check.csv")) > 1
    run("predict", saved, *files, out="new")
    found = pd.read_csv(tmp_path / "new/rows.csv")
    if kind is not kinds.curves:  # whose array has no names
        found, fitted = (x.sort_values("name", kind="stable") for x in (found, fitted))
    assert found["cluster"].tolist() == fitted["cluster"].tolist()
    run("cut", saved, "--rows", 1, "--data", *files, out="cut")
    assert clusters(tmp_path / "cut").nunique() == 1
    other = files[:1] if kind is kinds.dynamic else [*files, "--time", "day"]
    assert "--time" in run("check", saved, *other, status=1)
