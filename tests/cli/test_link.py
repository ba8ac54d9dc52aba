"""Linked tables, layers and features, from files."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lbmx
from lbmx.cli.linked import read_tables
from lbmx.io.options import Options
from lbmx.metrics import ari

NAMES = [f"n{i}" for i in range(18)]


def edges(groups):
    graph = nx.Graph(np.equal.outer(groups, groups) - np.eye(18))
    return nx.to_pandas_edgelist(nx.relabel_nodes(graph, dict(enumerate(NAMES))))[
        ["source", "target"]
    ]


@pytest.fixture
def layered(tmp_path):
    layers = {"work": edges(np.arange(18) // 6 > 0), "kin": edges(np.arange(18) // 6 > 1)}
    pd.concat(layers, names=["layer"]).reset_index(0).iloc[:, [1, 2, 0]].to_csv(
        tmp_path / "ties.csv", index=False
    )
    return tmp_path / "ties.csv"


def test_a_layer_is_read_with_every_node(layered):
    kin = lbmx.read(layered, select="kin", directed=False)
    assert (kin.shape, kin.data.nnz) == ((18, 18), 12 * 11 + 6 * 5)
    with pytest.raises(ValueError, match="read one layer with --select"):
        lbmx.read(layered)
    with pytest.raises(ValueError, match="no layer is called 'war'"):
        lbmx.read(layered, select="war")


def test_layers_are_fitted_together_and_cut(run, layered, tmp_path):
    assert "Found 3 clusters of nodes" in run("fit", layered, "--undirected", out="fit")
    found = pd.read_csv(tmp_path / "fit/items.csv", index_col="name")["cluster"][NAMES]
    assert ari(np.arange(18) // 6, found) == 1
    run("cut", tmp_path / "fit", "--rows", 2)
    assert pd.read_csv(tmp_path / "out/items.csv")["cluster"].value_counts().tolist() == [12, 6]


@pytest.mark.slow
def test_files_are_matched_by_name_with_features(run, tmp_path):
    groups = np.arange(18) // 6
    edges(groups > 0).to_csv(tmp_path / "ties.csv", index=False)
    likes = pd.DataFrame(1 * ((groups > 1)[:, None] == np.arange(8) % 2), NAMES).add_prefix("film")
    likes[:0:-1].rename_axis("name").to_csv(tmp_path / "likes.csv")
    pd.DataFrame({"name": NAMES, "age": np.arange(18) % 5 + 0.5}).to_csv(
        tmp_path / "ages.csv", index=False
    )
    files = tmp_path / "ties.csv", f"nodes:films={tmp_path / 'likes.csv'}"
    sizes = "--clusters", "nodes=3", "--clusters", "films=2", "--undirected"
    both = "--data", files[0], "--data", files[1]
    said = run("link", *files, *sizes, "--features", f"nodes={tmp_path / 'ages.csv'}")
    assert "has 17 of the 18 nodes" in said
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["n_clusters"] == {"nodes": 3, "films": 2}
    table = pd.read_csv(tmp_path / "out/coefficients.csv")
    assert table["feature"].tolist() == ["intercept"] * 2 + ["age"] * 2
    run("cut", tmp_path / "out", "--rows", 2, "--undirected", *both, out="two")
    assert "<h1>ties.csv, likes.csv</h1>" in (tmp_path / "two/report.html").read_text("utf-8")
    assert "takes SET=K" in run("link", *files, "--clusters", "3", status=1)
    assert "not among" in run("link", *files, "--undirected", "--clusters", "node=3", status=1)


def test_a_flag_holds_for_the_files_that_it_can_act_on(layered, tmp_path):
    table = pd.DataFrame({"a": 1.5, "b": np.arange(18) % 4, "zip": 75000, "c": 0.5}, NAMES)
    table.to_csv(tmp_path / "people.csv")
    files = [(None, layered), (None, tmp_path / "people.csv")]
    found = read_tables(files, Options(directed=False, drop=["zip"], blank="zero"))
    assert [matrix.shape for _, matrix in found.values()] == [(18, 18), (18, 18), (18, 3)]
    with pytest.raises(ValueError, match="--drop zap applies to none"):
        read_tables(files, Options(directed=False, drop=["zip", "zap"]))


def test_each_table_says_what_its_absent_cells_are(run, tmp_path):
    pairs = pd.DataFrame([(name, f"f{j}") for name in NAMES for j in range(4)][1:])
    for name in "rating", "count":
        table = pairs.set_axis(["user", "item"], axis=1).assign(**{name: 1 + pairs.index % 3})
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    sizes = [x for name in ("rows", "rating", "count") for x in ("--clusters", f"{name}=1")]
    run("link", tmp_path / "rating.csv", tmp_path / "count.csv", *sizes)
    tables = json.loads((tmp_path / "out/summary.json").read_text())["tables"].values()
    assert [table["unstored"] for table in tables] == ["missing", "zero"]
