"""`lbmx fit --time`."""

import itertools

import numpy as np
import pandas as pd
import pytest

import lbmx
from lbmx.io.options import Options
from lbmx.io.reading import read_periods


def test_contacts_with_dates(run, tmp_path):
    """Two groups meet within themselves for five days, and p0 changes sides on the third."""
    rng, lines = np.random.default_rng(0), []
    groups = np.arange(24)[:, None] % 2 + np.zeros(5, int)
    groups[0, 2:] = 1
    for day, (i, j) in itertools.product(range(5), itertools.combinations(range(24), 2)):
        if rng.random() < (0.8 if groups[i, day] == groups[j, day] else 0.05):
            lines.append((f"2024-03-0{day + 1} {rng.integers(8, 20):02}:30", f"p{i}", f"p{j}"))
    file = tmp_path / "contacts.tsv"
    pd.DataFrame(lines, columns=["when", "a", "b"]).to_csv(file, sep="\t", index=False)
    said = run("fit", file, "--graph", "--undirected", "--time", "when", "--period", "1d")
    assert "5 periods; in the first, undirected graph of 24 nodes" in said
    rows = pd.read_csv(tmp_path / "out/rows.csv").pivot(index="name", columns="time")["cluster"]
    assert list(rows) == [f"2024-03-0{day}" for day in range(1, 6)]
    assert lbmx.metrics.ari(groups.ravel(), rows.loc[[f"p{i}" for i in range(24)]].stack()) == 1
    moves = pd.read_csv(tmp_path / "out/transitions.csv")["probability"].to_numpy()
    model = lbmx.load(tmp_path / "out/model.lbmx")
    np.testing.assert_allclose(moves, model.row_transitions_.ravel(), atol=1e-6)
    assert (tmp_path / "out/report.html").exists()


def test_a_long_table_falls_into_the_periods_that_have_a_line(tmp_path):
    file = tmp_path / "sales.csv"
    file.write_text("shop,item,count,at\nx,a,2,0.3\nx,a,1,0.35\ny,b,4,0\nx,b,5,0.39\n")
    steps, times = read_periods(file, Options(layout="long", time="at", period="0.1"))
    assert times == pytest.approx([0, 0.3])
    assert [x.data.toarray().tolist() for x in steps] == [[[0, 0], [0, 4]], [[3, 5], [0, 0]]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--period 2", "--period needs --time"),
        ("--transitions markov", "--transitions needs --time"),
        ("--time day", "no column is called 'day'"),
        ("--time source", "line 2, column 'source' holds 'n0', which is no time"),
        ("--time at", "150 times; give each period's width with --period"),
        ("--time at --period 1h", "holds numbers, so --period takes a positive number"),
        ("--time at --period 0", "positive number, not '0'"),
        ("--time at --period inf", "positive number, not 'inf'"),
        ("--time at --period 500", "every line falls in one period"),
        ("--time at --period 50 --max-time 3", "--max-time cannot go with --time"),
        ("--time at --period 50 --n-factors 1", "--time takes no features"),
        ("--time at --period 50 --engine collapsed-gibbs", "use --engine gibbs"),
    ],
)
def test_bad_input_names_its_cause(run, tmp_path, flags, message):
    lines = (f"n{t % 7},n{(t + 1 + t % 3) % 7},{t}\n" for t in range(150))
    (file := tmp_path / "edges.csv").write_text("source,target,at\n" + "".join(lines))
    assert message in run("fit", file, "--directed", *flags.split(), status=1)
