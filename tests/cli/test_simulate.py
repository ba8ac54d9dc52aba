"""`lbmx simulate` writes data that `lbmx.read` takes, with its truth."""

import json

import numpy as np
import pandas as pd
import pytest

import lbmx


def truth(folder, side):
    return pd.read_csv(folder / "out" / f"true_{side}.csv")


def test_a_matrix_then_a_sparse_graph(run, tmp_path):
    flags = "--shape 30x20 --rows 2 --family bernoulli --missing 0.1 --param"
    run("simulate", *flags.split(), "probability=[[1,0],[0,1]]")
    matrix, rows = lbmx.read(tmp_path / "out/data.csv"), truth(tmp_path, "rows")
    expected = rows[["cluster"]].to_numpy() == truth(tmp_path, "columns")["cluster"].to_numpy()
    seen = ~np.isnan(matrix.data)
    assert 0.85 < seen.mean() < 0.95
    assert (matrix.data == expected)[seen].all()
    assert list(matrix.row_names) == list(rows["name"])

    run("simulate", "--shape", 2000, "--rows", 2, "--param", "probability=[[.01,0],[0,.01]]")
    left = {path.name for path in (tmp_path / "out").glob("[!.]*")}
    assert left == {"data.mtx", "true_rows.csv", "truth.json"}
    ends = lbmx.read(tmp_path / "out/data.mtx", graph=True).data.nonzero()
    labels = truth(tmp_path, "rows")["cluster"].to_numpy()
    assert 19_000 < len(ends[0]) < 21_000
    assert (labels[ends[0]] == labels[ends[1]]).all()
    params = json.loads((tmp_path / "out/truth.json").read_text())["params"]
    assert params == {"probability": [[0.01, 0], [0, 0.01]]}


def test_from_a_saved_model(run, mixed, tmp_path):
    mixed.model.save(tmp_path / "model.lbmx")
    run("simulate", "--model", tmp_path / "model.lbmx")
    drawn = pd.read_csv(tmp_path / "out/data.csv", index_col=0)
    assert list(drawn) == list(mixed.X) == list(truth(tmp_path, "columns")["name"])
    assert list(mixed.model.predict(drawn)) == list(truth(tmp_path, "rows")["cluster"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give --shape"),
        ("--shape 3by4", "--shape is like 200x100"),
        ("--shape 99999999999x2", "past the limit"),
        ("--shape 9x9 --param mean=[[1,2],[3]]", "--param is like"),
        ("--shape 9x9 --param rate=1", "has the parameters"),
        ("--shape 9x9 --family ordinal", "needs --levels"),
        ("--model fit --rows 2", "--model settles everything"),
    ],
)
def test_errors(run, tmp_path, flags, message):
    (line,) = run("simulate", *flags.split(), status=1).splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()
