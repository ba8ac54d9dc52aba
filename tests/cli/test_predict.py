"""`lbmx predict` lines a new file up with a saved model."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import lbmx
from lbmx.cli import results
from lbmx.io.matching import new_rows


@pytest.fixture
def predict(run, tmp_path):
    def predict(model, content, *flags, status=0):
        model.save(tmp_path / "model.lbmx")
        (tmp_path / "new.csv").write_text(content)
        said = run("predict", tmp_path / "model.lbmx", tmp_path / "new.csv", *flags, status=status)
        return said if status else pd.read_csv(tmp_path / "out/rows.csv")

    return predict


def test_columns_are_matched_by_name(predict, counts):
    model, X = counts
    found = predict(model, X.iloc[::-1, ::-1].assign(extra=5).to_csv())
    assert list(found["name"][:2]) == ["r41", "r40"]
    assert list(found["cluster"]) == list(model.labels_[::-1])


def test_without_names_the_order_counts(predict, counts):
    model, X = counts
    found = predict(model, X.to_csv(header=False, index=False))
    assert list(found["cluster"]) == list(model.labels_)


def test_a_long_table_need_not_name_every_column(counts):
    matrix = lbmx.NamedMatrix(
        sp.csr_array([[1, 2], [0, 3]]), None, np.array(["c9", "c4"]), source="a long table"
    )
    expected = np.zeros((2, 12))
    expected[:, [9, 4]] = [[1, 2], [0, 3]]
    assert new_rows(counts.model._fitted, matrix).data.toarray().tolist() == expected.tolist()


def test_a_mixed_table(predict, mixed):
    model, X = mixed
    assert list(predict(model, X.iloc[:, ::-1].to_csv())["cluster"]) == list(model.labels_)


def test_a_new_node_with_only_incoming_links(predict):
    groups, names = np.arange(24) // 12, [f"n{i}" for i in range(24)]
    links = np.random.default_rng(0).random((24, 24)) < np.where(groups, 0.9, 0.1)
    np.fill_diagonal(links, False)
    model = lbmx.StochasticBlockModel(2, init=groups).fit(pd.DataFrame(links * 1.0, names, names))
    found = predict(model, "from,to\n" + "".join(f"{name},new\n" for name in names))
    assert found["cluster"].tolist() == [model.labels_[-1]]


def test_new_nodes(predict, graph):
    links = [("new", f"n{i}") for i in range(8, 14)] + [(f"n{i}", "other") for i in range(15, 20)]
    found = predict(graph.model, "\n".join(map(",".join, [("from", "to"), *links])))
    assert found[["name", "cluster"]].to_numpy().tolist() == [["new", 1], ["other", 2]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.drop(columns="c7").to_csv(), "lacks 1 of the model's columns: 'c7'"),
        (lambda X: X.iloc[4:].T.to_csv(), "does it need --transpose?"),
        (lambda X: X.iloc[:, 1:].to_csv(header=False), "has 11 columns and the model 12"),
        (lambda X: X.rename(columns={"c4": "c5"}).to_csv(), "was 'c4' and is now 'c5'"),
        (lambda X: (-X).to_csv(), "outside the support"),
    ],
)
def test_files_that_do_not_match(predict, counts, change, message):
    (line,) = predict(counts.model, change(counts.X), status=1).splitlines()
    assert message in line


def test_a_fit_s_folder_is_a_model_but_no_destination(run, counts, tmp_path):
    with results.destination(tmp_path / "fit").writing() as folder:
        counts.model.save(folder / "model.lbmx")
        (folder / "rows.csv").write_text("of the fit")
    counts.X.assign(kind=["a", "b", "c"] * 14).to_csv(tmp_path / "new.csv")
    command = "predict", tmp_path / "fit", tmp_path / "new.csv", "--label", "kind"
    assert "accuracy 1.000" in run(*command)
    assert "rows.csv would be lost" in run(*command, out="fit", status=1)
    assert (tmp_path / "fit/rows.csv").read_text() == "of the fit"
    said = run("predict", tmp_path / "new.csv", tmp_path / "new.csv", status=1)
    assert "not a saved lbmx model" in said
