"""`lbmx fit` and `lbmx demo`, from the file to the results."""

import json
import re
import signal
from unittest.mock import Mock

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lbmx
from lbmx.cli import inputs, results
from lbmx.selection.greedy import Search
from tests.fitted_models import cliques, count_table, mixed_table


def summary(folder):
    return json.loads((folder / "out" / "summary.json").read_text())


def table(folder, name="rows"):
    return pd.read_csv(folder / "out" / f"{name}.csv")


def test_a_table(run, tmp_path):
    count_table().assign(kind=["a", "b", "c"] * 14).to_csv(tmp_path / "counts.csv")
    said = run("fit", tmp_path / "counts.csv", "--label", "kind", "--rows", 3, "--columns", 2)
    assert "42 rows x 12 columns" in said.splitlines()[0]
    assert "The model is poisson" in said
    rows = table(tmp_path)
    assert list(rows) == ["name", "cluster", "probability"]
    assert list(rows["name"]) == ["'=1+1", *count_table().index[1:]]
    assert lbmx.metrics.ari(np.arange(42) % 3, rows["cluster"]) == 1
    assert lbmx.metrics.ari(np.arange(12) // 6, table(tmp_path, "columns")["cluster"]) == 1
    assert len(table(tmp_path, "blocks")) == 6
    assert summary(tmp_path)["n_clusters"] == [3, 2]
    assert summary(tmp_path)["scores"]["accuracy"] == 1
    assert list(lbmx.load(tmp_path / "out/model.lbmx").labels_) == list(rows["cluster"])
    assert "NMI 1.000" in (tmp_path / "out/report.html").read_text()


def test_a_mixed_table(run, tmp_path):
    mixed_table().to_csv(tmp_path / "people.csv")
    said = run("fit", tmp_path / "people.csv", "--rows", 2, "--columns", 2)
    assert "family gaussian for 4 columns, categorical for 4 columns" in said
    assert lbmx.metrics.ari(np.arange(40) % 2, table(tmp_path)["cluster"]) == 1
    assert list(table(tmp_path, "columns")["set"]) == ["gaussian", "categorical"] * 4
    assert summary(tmp_path)["n_clusters"] == [2, {"gaussian": 2, "categorical": 2}]


@pytest.fixture
def unfitted(run, tmp_path, monkeypatch):
    """What the command says of a table before the fit, at whose start Ctrl-C is pressed."""

    def unfitted(frame, *flags, status=130):
        frame.to_csv(tmp_path / "people.csv")
        monkeypatch.setattr(lbmx.LatentBlockModel, "fit", Mock(side_effect=KeyboardInterrupt))
        return run("fit", tmp_path / "people.csv", *flags, status=status)

    return unfitted


def test_levels_make_some_columns_ordinal(unfitted):
    frame = mixed_table().assign(eyes=["blue", "brown"] * 20, odd=["often", "allways"] * 20)
    flags = "--levels", "never, $rarely$,often"
    assert "column 'odd' holds 'allways' among the levels" in unfitted(frame, *flags, status=1)
    said = unfitted(frame, *flags, "--missing", "allways")
    assert "gaussian for 4 columns, ordinal for 5 columns, categorical for 1 column" in said


def test_yes_and_no_among_measurements_have_their_own_family(unfitted):
    said = unfitted(mixed_table().filter(like="size").assign(ringed=["yes", "no"] * 20))
    assert "family gaussian for 4 columns, bernoulli for 1 column" in said
    assert "warning" not in said


def test_unlike_units_are_pointed_out(unfitted):
    frame = mixed_table()
    assert "times as much" not in unfitted(frame)
    frame = frame.assign(size2=frame["size0"] * 1000)[["size0", "size2", "habit0", "habit1"]]
    assert "times as much" not in unfitted(frame)  # the default gives each column its scale
    said = unfitted(frame, "--effects", "none")
    assert "column 'size2' varies 1,000 times as much as 'size0'" in said


def test_a_square_table_is_a_graph_only_if_told(unfitted):
    square = nx.to_pandas_adjacency(cliques())
    assert "with --graph, or their own with --layout table" in unfitted(square, status=1)
    assert "21 rows x 21 columns" in unfitted(square, "--layout", "table")


def test_absent_pairs(unfitted):
    pairs = pd.DataFrame([(user, film) for user in "abcd" for film in "WXYZ"][:-1])
    pairs.columns = "user", "film"
    assert "the others missing" in unfitted(pairs.assign(stars=[3, 4, 5] * 5))
    assert "missing" not in unfitted(pairs.assign(views=[1, 1, 5] * 5))
    pairs = pairs.assign(x=[3, 4, 5] * 5)
    assert re.search("--unstored zero.*--unstored missing", unfitted(pairs, status=1))
    assert "missing" not in unfitted(pairs, "--unstored", "zero")


def test_a_table_of_features_needs_no_flag_and_is_advised_none(tmp_path):
    frame = pd.DataFrame({"year": 1990 + np.arange(12) % 3, "class": list("ab") * 6})
    frame.add_prefix("r", axis=0).to_csv(path := tmp_path / "features.csv")
    assert list(inputs.features(path).column_names) == ["year", "class"]
    path.write_text(path.read_text().replace("1991", "soon", 1))
    with pytest.raises(ValueError, match=r"'soon', which is not a number;[^-]*correct the file"):
        inputs.features(path)


@pytest.fixture
def edges(tmp_path):
    lines = ["node1 node2", *nx.generate_edgelist(cliques(), data=False), "n0 n1"]
    (tmp_path / "edges.txt").write_text("\n".join(lines))
    return tmp_path / "edges.txt"


def test_a_graph(run, edges, tmp_path):
    with results.destination(tmp_path / "out").writing() as earlier:
        (earlier / "columns.csv").write_text("of an earlier fit")

    said = run("fit", edges)
    assert "undirected graph of 21 nodes, 66 edges" in said
    rows = table(tmp_path)
    assert list(np.digitize(rows["name"].str[1:].astype(int), [8, 15])) == list(rows["cluster"])
    assert not (tmp_path / "out" / "columns.csv").exists()
    assert "1 repeated pair(s) taken once" in summary(tmp_path)["read_as"]
    assert "1 repeated pair(s) taken once" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("visited", [0, 2])
def test_ctrl_c_writes_the_best_model_so_far(run, edges, tmp_path, monkeypatch, visited):
    record, icls = Search.record, []

    def interrupted(search, found):
        if len(search.solutions) == visited:
            icls.extend(each.criteria["icl"] for each in search.solutions.values())
            signal.default_int_handler(signal.SIGINT, None)
        record(search, found)

    monkeypatch.setattr(Search, "record", interrupted)
    said = run("fit", edges, "--engine", "cem", status=130)
    if not visited:
        assert "nothing was written" in said
        assert not (tmp_path / "out").exists()
        return
    assert "Stopped early" in said
    assert (summary(tmp_path)["interrupted"], summary(tmp_path)["engine"]) == (True, "vem")
    assert len(summary(tmp_path)["search"]) == 2
    assert lbmx.load(tmp_path / "out/model.lbmx").icl_ == max(icls)
    assert "stopped early" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--family bernoulli", "--family poisson would hold these cells"),
        ("--family normal", "--family is one of auto, mixed, gaussian"),
        ("--family ordinal --levels 0,1,2", "is not among the levels [0, 1, 2]"),
        ("--levels a,b", "--levels needs --family ordinal"),
        ("--family poisson --shared-variance", "is for Gaussian cells"),
        ("--engine cem,em", "--engine must be one of"),
        ("--rows 50", "only 42 rows"),
    ],
)
def test_settings_that_cannot_work(run, tmp_path, flags, message):
    count_table().to_csv(tmp_path / "counts.csv")
    *read, line = run("fit", tmp_path / "counts.csv", *flags.split(), status=1).splitlines()
    assert message in line
    assert [each[:5] for each in read] in ([], ["Read "])


@pytest.mark.slow
def test_demo(run, tmp_path):
    run("demo")
    assert len(table(tmp_path)) == 1797
    assert summary(tmp_path)["scores"]["nmi"] > 0.5


@pytest.mark.slow
def test_the_saved_vote_files_give_the_clean_file_s_partition(run, shared, tmp_path):
    def clusters(name, *flags):
        run("fit", shared / "data" / name, *flags, "--rows", 2, "--columns", 2)
        return [list(table(tmp_path, side)["cluster"]) for side in ("rows", "columns")]

    clean = clusters("matrices/votes84.csv")
    assert clusters("as-saved/house-votes-84.data", "--label", "Class") == clean
    assert clusters("as-saved/vote.arff", "--label", "Class") == clean
    assert summary(tmp_path)["scores"]["nmi"] > 0.45


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ("classic3.mat --rows 3 --columns 3", 3891),
        ("pbmc_raw.txt --rows 3 --columns 3", 230),
        ("10x --transpose --rows 3 --columns 3", 80),
        ("polblogs.gml --rows 2", 1490),
    ],
)
def test_files_as_their_users_saved_them(run, shared, tmp_path, arguments, count):
    name, *flags = arguments.split()
    run("fit", shared / "data/as-saved" / name, *flags)
    assert len(table(tmp_path)) == count
    assert table(tmp_path)["cluster"].nunique() == int(flags[-1])
