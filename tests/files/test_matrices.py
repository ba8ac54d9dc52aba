"""Formats that hold a matrix as such, damaged files of every format, and the limits."""

import gzip
import io
import zipfile

import anndata
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse

import lbmx
from lbmx.io import limits, source

X = np.array([[1.0, 0, 2], [0, 3, 0], [4, 0, 0], [0, 0, 5]])
ROWS, COLUMNS, CLASSES = list("wxyz"), list("abc"), list("ppqq")


def write_h5ad(path):
    obs = pd.DataFrame({"type": CLASSES}, pd.Index(ROWS, dtype=object), dtype=object)
    var = pd.DataFrame(index=pd.Index(COLUMNS, dtype=object))
    anndata.AnnData(sparse.csr_matrix(X), obs, var, layers={"double": 2 * X}).write_h5ad(path)


WRITERS = {
    "x.mtx": lambda path: scipy.io.mmwrite(path, sparse.coo_array(X)),
    "x.npy": lambda path: np.save(path, X),
    "x.npz": lambda path: np.savez(path, X=X, cells=ROWS, genes=COLUMNS, type=CLASSES),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csc_array(X)),
    "x.mat": lambda path: scipy.io.savemat(
        path, {"X": sparse.csc_array(X), "r": np.array(ROWS, object), "c": COLUMNS, "type": CLASSES}
    ),
    "x.h5ad": write_h5ad,
    "x.xlsx": lambda path: pd.DataFrame(X, ROWS, COLUMNS).to_excel(path),
    "x.parquet": lambda path: pd.DataFrame(X, ROWS, COLUMNS).to_parquet(path),
    "x.csv.gz": lambda path: pd.DataFrame(X, ROWS, COLUMNS).to_csv(path),
}
GRAPHS = {
    "x.gml": lambda path: nx.write_gml(nx.path_graph(5), path),
    "x.graphml": lambda path: nx.write_graphml(nx.path_graph(5), path),
}


def dense(matrix):
    return matrix.data.toarray() if sparse.issparse(matrix.data) else matrix.data


@pytest.mark.parametrize("name", WRITERS)
def test_values_and_storage(tmp_path, name):
    WRITERS[name](tmp_path / name)
    matrix = lbmx.read(tmp_path / name)
    assert_array_equal(dense(matrix), X)
    assert sparse.issparse(matrix.data) == (name in ("x.mtx", "sparse.npz", "x.mat", "x.h5ad"))
    last = 3 if matrix.column_names is None else "c"
    assert_array_equal(dense(lbmx.read(tmp_path / name, transpose=True, drop=last)), X[:, :2].T)


@pytest.mark.parametrize("name", ["x.npz", "x.mat", "x.h5ad"])
def test_names_and_classes(tmp_path, name):
    WRITERS[name](tmp_path / name)
    matrix = lbmx.read(tmp_path / name, label="type")
    assert [list(matrix.row_names), list(matrix.column_names)] == [ROWS, COLUMNS]
    assert list(matrix.classes) == CLASSES
    with pytest.raises(ValueError, match=r"--label.*'type'"):
        lbmx.read(tmp_path / name, label="kind")


def test_select(tmp_path):
    write_h5ad(tmp_path / "x.h5ad")
    assert_array_equal(lbmx.read(tmp_path / "x.h5ad", select="double").data, 2 * X)
    np.savez(tmp_path / "x.npz", first=X, second=X.T)
    with pytest.raises(ValueError, match=r"'first', 'second'.*--select"):
        lbmx.read(tmp_path / "x.npz")
    assert_array_equal(lbmx.read(tmp_path / "x.npz", select="second").data, X.T)


def test_10x_folder(tmp_path):
    WRITERS["x.mtx"](tmp_path / "x.mtx")
    files = {
        "matrix.mtx.gz": (tmp_path / "x.mtx").read_bytes(),
        "features.tsv.gz": b"E1\tCD4\tGene\nE2\tCD4\tGene\nE3\tNA\tGene\nE4\tLYZ\tGene\n",
        "barcodes.tsv.gz": b"a\nb\nc\n",
    }
    (tmp_path / "x.mtx").unlink()
    for name, content in files.items():
        (tmp_path / f"GSM1_{name}").write_bytes(gzip.compress(content))
    matrix = lbmx.read(tmp_path)
    assert_array_equal(dense(matrix), X)
    assert list(matrix.row_names) == ["CD4", "CD4", "NA", "LYZ"]
    assert list(matrix.column_names) == COLUMNS

    (tmp_path / "GSM1_barcodes.tsv.gz").write_bytes(gzip.compress(b"a\nb\n"))
    with pytest.raises(ValueError, match="2 names where the matrix needs 3"):
        lbmx.read(tmp_path)


@pytest.mark.parametrize("name", [*WRITERS, *GRAPHS])
@pytest.mark.parametrize("damage", ["empty", "truncated", "foreign"])
def test_damaged_files(tmp_path, name, damage):
    path = tmp_path / name
    (WRITERS | GRAPHS)[name](path)
    whole = path.read_bytes()
    foreign = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
    cut = whole[: len(whole) * 2 // 5]
    path.write_bytes({"empty": b"", "truncated": cut, "foreign": foreign}[damage])
    with pytest.raises(ValueError, match=r"truncated|not UTF-8|no data") as caught:
        lbmx.read(path)
    assert str(caught.value).startswith(str(path))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "text", ["<!DOCTYPE html>\n<html><p>1,2</p></html>", '{"a": [1, 2]}', "Just a few words."]
)
def test_text_that_is_no_table(tmp_path, text):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(ValueError, match=r"not a table|no rows"):
        lbmx.read(tmp_path / "x.csv")


@pytest.mark.parametrize(
    ("field", "entry"),
    [
        ("real", "2 2 1,5"),
        ("real", "2 2 1e"),
        ("real", "2 9 1"),
        ("real", "2 2"),
    ],
)
@pytest.mark.parametrize("end", ["", "\n"])
def test_bad_matrix_market_entries(tmp_path, field, entry, end):
    path = tmp_path / "x.mtx"
    path.write_text(f"%%MatrixMarket matrix coordinate {field} general\n2 2 2\n1 1 1\n{entry}{end}")
    with pytest.raises(ValueError, match=r"[Ll]ine 4"):
        lbmx.read(path)


@pytest.mark.parametrize(
    "header",
    [
        "coordinate real general\n99999999999 3 1",
        "coordinate real general\n9 9 9999999999",
        "array real general\n900000 900000",
    ],
)
def test_declared_sizes_past_the_limit(tmp_path, header):
    (tmp_path / "x.mtx").write_text(f"%%MatrixMarket matrix {header}\n1 1 1\n")
    with pytest.raises(ValueError, match="past the limit"):
        lbmx.read(tmp_path / "x.mtx")


def test_reals_under_an_integer_banner(tmp_path):
    path = tmp_path / "x.mtx"
    path.write_text("%%MatrixMarket matrix coordinate integer general\n2 2 2\n1 1 1e+05\n2 2 1.5 ")
    assert_array_equal(dense(lbmx.read(path)), [[1e5, 0], [0, 1.5]])


def test_numpy_headers_past_the_limit(tmp_path):
    header = io.BytesIO()
    declared = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, declared)
    (tmp_path / "x.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    sparse.save_npz(tmp_path / "s.npz", sparse.coo_array((10**11, 5)))
    for name in ("x.npy", "x.npz", "s.npz"):
        with pytest.raises(ValueError, match="past the limit"):
            lbmx.read(tmp_path / name)


def test_text_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 1000)
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(b"1,2,3,4\n" * 1000))
    with pytest.raises(ValueError, match="past the limit of 1,000 bytes"):
        lbmx.read(tmp_path / "x.csv.gz")


@pytest.mark.parametrize(
    ("array", "message"),
    [(X.astype(object), "pickled"), (X * 1j, "complex"), (np.ones((2, 2, 2)), "not a matrix")],
)
def test_arrays_that_are_no_matrix(tmp_path, array, message):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(ValueError, match=message):
        lbmx.read(tmp_path / "x.npy")


@pytest.mark.parametrize(("name", "package"), [("x.h5ad", "anndata"), ("x.parquet", "pyarrow")])
def test_a_missing_extra(tmp_path, monkeypatch, name, package):
    WRITERS[name](tmp_path / name)
    monkeypatch.setattr(source, "find_spec", lambda _: None)
    with pytest.raises(ImportError, match=f"pip install {package}"):
        lbmx.read(tmp_path / name)
