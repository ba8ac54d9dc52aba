"""`lbmx fit` and `lbmx demo`, from the file to the results."""

import json
import signal
from unittest.mock import Mock

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lbmx
from lbmx.cli import results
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
    assert "poisson" in said.splitlines()[0]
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

    def unfitted(frame, *flags):
        frame.to_csv(tmp_path / "people.csv")
        monkeypatch.setattr(lbmx.LatentBlockModel, "fit", Mock(side_effect=KeyboardInterrupt))
        return run("fit", tmp_path / "people.csv", *flags, status=130)

    return unfitted


def test_levels_make_some_columns_ordinal(unfitted):
    frame = mixed_table().assign(eyes=["blue", "brown"] * 20, odd=["often", "allways"] * 20)
    said = unfitted(frame, "--levels", "never, $rarely$,often")
    assert "gaussian for 4 columns, ordinal for 4 columns, categorical for 2 columns" in said
    assert "column 'odd' is not read as ordinal: --levels lacks 'allways'" in said


def test_yes_and_no_among_measurements_are_pointed_out(unfitted):
    frame = mixed_table().filter(like="size").assign(ringed=["yes", "no"] * 20)
    assert "('ringed') are fitted as Gaussian numbers; --family mixed" in unfitted(frame)
    said = unfitted(frame, "--family", "mixed")
    assert "family gaussian for 4 columns, bernoulli for 1 column" in said
    assert "warning" not in said


def test_unlike_units_are_pointed_out(unfitted):
    frame = mixed_table()
    assert "times as much" not in unfitted(frame)
    frame = frame.assign(size2=frame["size0"] * 1000)[["size0", "size2", "habit0", "habit1"]]
    assert "times as much" not in unfitted(frame)  # the default gives each column its scale
    said = unfitted(frame, "--effects", "none")
    assert "column 'size2' varies 1,000 times as much as 'size0'" in said


def test_a_graph_or_ratings_in_disguise_are_pointed_out(unfitted):
    assert "use --graph" in unfitted(nx.to_pandas_adjacency(cliques()))
    pairs = pd.DataFrame([(user, film) for user in "abcd" for film in "WXYZ"][:-1])
    pairs.columns = "user", "film"
    assert "use --unstored missing" in unfitted(pairs.assign(stars=[3, 4, 5] * 5))
    assert "warning" not in unfitted(pairs.assign(stars=[3, 4, 5] * 5), "--unstored", "missing")
    assert "warning" not in unfitted(pairs.assign(views=[1, 1, 5] * 5))


@pytest.fixture
def edges(tmp_path):
    lines = ["from to", *nx.generate_edgelist(cliques(), data=False), "n0 n1"]
    (tmp_path / "edges.txt").write_text("\n".join(lines))
    return tmp_path / "edges.txt"


def test_a_graph(run, edges, tmp_path):
    with results.destination(tmp_path / "out").writing() as earlier:
        (earlier / "columns.csv").write_text("of an earlier fit")

    said = run("fit", edges)
    assert "warning: 1 repeated edge(s) count once" in said.splitlines()
    assert "undirected graph of 21 nodes, 66 edges" in said
    rows = table(tmp_path)
    assert list(np.digitize(rows["name"].str[1:].astype(int), [8, 15])) == list(rows["cluster"])
    assert not (tmp_path / "out" / "columns.csv").exists()
    assert "1 repeated edge(s) count once" in summary(tmp_path)["warnings"]
    assert "1 repeated edge(s) count once" in (tmp_path / "out/report.html").read_text()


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
    assert summary(tmp_path)["scores"]["nmi"] > 0.5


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
