"""`lbmx cut` writes another level of a fit, with or without its data."""

import json

import networkx as nx
import pandas as pd


def test_another_level_is_written(run, tmp_path):
    edges = tmp_path / "edges.csv"
    nx.to_pandas_edgelist(nx.caveman_graph(3, 6)).to_csv(edges, index=False)
    assert "The model is bernoulli. It fits" in run("fit", edges, "--undirected", out="fit")
    levels = json.loads((tmp_path / "fit/summary.json").read_text())["levels"]
    assert [level["rows"] for level in levels if level["chosen"]] == [3]

    run("cut", tmp_path / "fit", "--rows", 2, "--data", edges, "--undirected", out="drawn")
    edges.unlink()
    assert "2 clusters" in run("cut", tmp_path / "fit", "--rows", 2)
    assert pd.read_csv(tmp_path / "out/rows.csv")["cluster"].value_counts().tolist() == [12, 6]
    assert "--data" in (tmp_path / "out/report.html").read_text()
    assert "<img" in (tmp_path / "drawn/report.html").read_text().replace("<image", "<img")

    assert "--transpose does not" in run(
        "cut", tmp_path / "fit", "--rows", 2, "--transpose", status=1
    )
    assert "goes from 1 to" in run("cut", tmp_path / "fit", "--rows", 99, status=1)
    assert "would be lost" in run("cut", tmp_path / "fit", "--rows", 2, status=1, out="fit")
