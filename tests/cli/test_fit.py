"""`lbmx fit` and `lbmx demo`, from the file to the results."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import lbmx
from lbmx.cli import app


@pytest.fixture
def run(tmp_path):
    def run(*arguments, status=0):
        command = [*map(str, arguments), "--out", str(tmp_path / "out")]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def counts(tmp_path):
    rows, columns = np.arange(40) % 2, np.arange(12) // 6
    values = np.random.default_rng(0).poisson(np.where(rows[:, None] == columns, 9, 1))
    frame = pd.DataFrame(values).add_prefix("c").add_prefix("r", axis=0)
    frame.rename(index={"r0": "=1+1"}).assign(kind=np.array(["a", "b"])[rows]).to_csv(
        tmp_path / "counts.csv"
    )
    return ["fit", tmp_path / "counts.csv", "--label", "kind", "--rows", 2, "--columns", 2]


def summary(folder):
    return json.loads((folder / "out" / "summary.json").read_text())


def test_a_table(run, counts, tmp_path):
    said = run(*counts)
    assert "40 rows x 12 columns" in said.splitlines()[0]
    assert "poisson" in said.splitlines()[0]
    rows, columns = (pd.read_csv(tmp_path / "out" / name) for name in ("rows.csv", "columns.csv"))
    assert list(rows) == ["name", "cluster", "probability"]
    assert list(rows["name"]) == ["'=1+1", *(f"r{i}" for i in range(1, 40))]
    assert lbmx.metrics.ari(np.arange(40) % 2, rows["cluster"]) == 1
    assert lbmx.metrics.ari(np.arange(12) // 6, columns["cluster"]) == 1
    assert len(pd.read_csv(tmp_path / "out" / "blocks.csv")) == 4
    assert summary(tmp_path)["n_clusters"] == [2, 2]
    assert summary(tmp_path)["scores"]["accuracy"] == 1


def test_a_graph(run, tmp_path):
    edges = [(i, j) for i in range(16) for j in range(i) if i % 2 == j % 2]
    np.savetxt(tmp_path / "edges.tsv", [*edges, edges[0]], fmt="%d", delimiter="\t")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "columns.csv").write_text("of an earlier fit")

    said = run("fit", tmp_path / "edges.tsv", "--graph", "--rows", 2)
    assert "warning: 1 repeated edge(s) count once" in said.splitlines()
    assert "undirected graph of 16 nodes" in said
    assert (
        lbmx.metrics.ari(np.arange(16) % 2, pd.read_csv(tmp_path / "out/rows.csv")["cluster"]) == 1
    )
    assert not (tmp_path / "out" / "columns.csv").exists()
    assert "1 repeated edge(s) count once" in summary(tmp_path)["warnings"]


@pytest.mark.parametrize("fitted", [True, False])
def test_ctrl_c_writes_the_best_model_so_far(run, counts, tmp_path, monkeypatch, fitted):
    fit = lbmx.LatentBlockModel.fit

    def interrupted(model, matrix):
        if fitted:
            fit(model, matrix)
        raise KeyboardInterrupt

    monkeypatch.setattr(lbmx.LatentBlockModel, "fit", interrupted)
    run(*counts, status=130)
    assert (tmp_path / "out").exists() == fitted
    if fitted:
        assert summary(tmp_path)["interrupted"]
        assert summary(tmp_path)["scores"]["accuracy"] == 1


def test_demo(run, tmp_path):
    run("demo")
    assert len(pd.read_csv(tmp_path / "out" / "rows.csv")) == 1797
    assert summary(tmp_path)["scores"]["nmi"] > 0.5
