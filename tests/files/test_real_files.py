"""Files as their users saved them, against clean copies of the same data."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal

import lbmx


@pytest.mark.parametrize("name", ["house-votes-84.data", "vote.arff"])
def test_votes(shared, name):
    clean = pd.read_csv(shared / "data/matrices/votes84.csv")
    matrix = lbmx.read(shared / "data/as-saved" / name, label="Class")
    assert_array_equal(matrix.data, clean)
    assert list(matrix.classes) == (shared / "data/matrices/votes84_labels.txt").read_text().split()


def test_classic3(shared):
    matrix = lbmx.read(shared / "data/as-saved/classic3.mat", label="labels")
    clean = scipy.io.mmread(shared / "data/matrices/classic3.mtx.gz", spmatrix=False)
    assert (matrix.data != clean).nnz == 0
    assert matrix.column_names[0] == "contribution"
    assert len(set(matrix.classes)) == 3


def test_single_cells(shared):
    path = shared / "data/as-saved/pbmc_raw.txt"
    matrix, clean = lbmx.read(path), pd.read_table(path)
    assert_array_equal(matrix.data, clean)
    assert [list(matrix.row_names), list(matrix.column_names)] == [list(clean.index), list(clean)]

    matrix = lbmx.read(shared / "data/as-saved/10x")
    assert (matrix.shape, matrix.data.nnz) == ((240, 80), 4814)
    assert matrix.row_names[0] == "MS4A1"
    assert len(set(matrix.row_names)) < 240


@pytest.mark.parametrize(
    ("name", "nodes"), [("as-saved/polblogs.gml", 1490), ("graphs/polblogs1490.tsv", 1224)]
)
def test_polblogs(shared, name, nodes):
    matrix = lbmx.read(shared / "data" / name, graph=True)
    assert (matrix.shape, matrix.directed) == ((nodes, nodes), True)
    assert "65 repeated" in matrix.source
    assert (matrix.data.max(), matrix.data.diagonal().sum()) == (1, 3)


@pytest.mark.parametrize("name", ["karate", "football", "polbooks", "polblogs1222"])
def test_edge_lists(shared, name):
    path = shared / f"data/graphs/{name}.tsv"
    edges = np.loadtxt(path, dtype=int)
    matrix = lbmx.read(path, graph=True)
    assert matrix.directed is False
    assert matrix.data.nnz == 2 * len(edges)
    assert matrix.data[edges[:, 1], edges[:, 0]].all()


def test_movielens(shared):
    matrix = lbmx.read(shared / "data/ratings/movielens.csv.gz")
    assert (matrix.shape, matrix.data.nnz, matrix.unstored) == ((943, 1664), 99_392, "missing")
