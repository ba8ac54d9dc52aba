"""Whatever has names is matched by them or refused, and every name can be saved."""

import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import lbmx
from lbmx.data import alignment
from lbmx.data.intake import as_named
from lbmx.estimators.reading import read_table
from tests import tiny

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X = tiny.cells("poisson", "matrix")
NAMES = {
    "text": pd.Index(list("vwxyz")),
    "tuples": pd.MultiIndex.from_tuples([(1, 2), (0, 1), (1, 1), (2, 0), (0, 0)]),
    "dates": pd.date_range("2020", periods=5),
    "zoned": pd.date_range("2020-03-27", periods=5, tz="Europe/Paris"),
    "periods": pd.period_range("2020", periods=5, freq="M"),
    "durations": pd.timedelta_range("1h", periods=5, freq="h"),
    "floats": pd.Index([0.5, 1.0, 2.5, 4.0, 8.0]),
    "others": pd.Index(
        [uuid.UUID(int=1), decimal.Decimal("1.5"), datetime.time(3), frozenset([1]), b"x"]
    ),
}


def fit(X, **options):
    return tiny.estimator("matrix", init=tiny.halves(X, "matrix")).fit(X, **options)


@pytest.mark.parametrize("kind", NAMES)
def test_names_are_saved_looked_up_and_checked(tmp_path, kind):
    table = pd.DataFrame(X, NAMES[kind], NAMES[kind][:4])
    fit(table).save(tmp_path / "model.lbmx")
    model = lbmx.load(tmp_path / "model.lbmx")
    assert list(model.row_table()["name"]) == list(table.index)
    assert_array_equal(
        model.predict_cells(list(table.index[[3, 0]]), table.columns[[1, 2]]),
        model.predict_cells([3, 0], [1, 2]),
    )
    assert len(lbmx.diagnostics.markers(model, table))
    with pytest.raises(ValueError, match="rows must be those of the fit"):
        lbmx.diagnostics.markers(model, table[::-1])
    with pytest.raises(ValueError, match="columns must be those of the fit"):
        model.predict(table.iloc[:, ::-1])


@pytest.mark.parametrize("names", [[4, 3, 2, 1, 0], list("43210")])
def test_whole_numbers_that_are_names_too(names):
    names = pd.Index(names)
    assert alignment.positions(names, [0, 1], "`rows`").tolist() == [4, 3]
    assert alignment.positions(names, ["0"], "`rows`") == 4
    assert alignment.positions(names, slice(2), "`rows`").tolist() == [0, 1]
    assert alignment.positions(pd.Index([50.0, 70.0]), [70], "`rows`") == 1
    with pytest.raises(ValueError, match="There is no '1'"):
        alignment.positions(pd.Index([50, 70]), [1], "`rows`")


def test_whole_numbers_among_other_names():
    names = pd.Index(["oak", "2", "ash", "3"])
    assert alignment.positions(names, [0, 2], "`rows`").tolist() == [0, 2]
    assert alignment.positions(names, [3], "`rows`") == 3
    with pytest.raises(ValueError, match=r"position or a name.*'2'"):
        alignment.positions(names, [2], "`rows`")


@pytest.mark.parametrize(
    ("name", "ids"),
    [("ID", [7, 3, 9, 4, 5]), ("Unnamed: 0", range(5)), ("userId", [7.0, 7, 8, 8, 9])],
)
def test_a_column_of_ids_is_no_variable(name, ids):
    with pytest.raises(ValueError, match=f"set_index.'{name}'"):
        lbmx.LatentBlockModel(2).fit(pd.DataFrame(X).assign(**{name: ids}))
    alignment.check_no_ids(pd.DataFrame({"id": [0, 1, 0], "acid": [1, 2, 3], "index": [0.5, 1, 2]}))


def test_nulls_in_arrow_stay_missing():
    pa = pytest.importorskip("pyarrow")
    words = pa.array(["hi", None, "lo"])
    table = pa.table({"a": words.dictionary_encode(), "b": words, "c": [True, None, False]})
    frame = as_named(table).data
    assert frame.isna().to_numpy().tolist() == [[False] * 3, [True] * 3, [False] * 3]
    assert (list(frame.iloc[2]), frame["c"].dtype.kind) == (["lo", "lo", False], "b")


def test_known_labels_go_by_name():
    table = pd.DataFrame(X, NAMES["text"])
    known = pd.Series([1, 1, 1, 0, 0], table.index)
    assert_array_equal(fit(table, known_labels=known[::-1]).labels_, known)
    assert_array_equal(fit(table, known_labels=known.reset_index(drop=True)).labels_, known)
    with pytest.raises(ValueError, match="entry 4 is 'q'"):
        fit(table, known_labels=known.rename({"z": "q"}))
    with pytest.raises(ValueError, match="to_numpy"):
        fit(pd.DataFrame(X)[::-1], known_labels=known.reset_index(drop=True))


def test_covariates_go_by_name():
    cells = pd.DataFrame(np.arange(6).reshape(3, 2), list("abc"), list("xy"))
    given = {"cells": cells.iloc[::-1, ::-1], "rows": cells[["y"]][::-1]}
    found = alignment.covariates_by_name(given, cells.index, cells.columns)
    assert found["cells"].equals(cells)
    assert found["rows"].equals(cells[["y"]])


@pytest.mark.parametrize("library", ["polars", "lazy", "arrow", "arrow types"])
def test_other_libraries_tables(library):
    polars, arrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    columns = {"n": [1, None, 3], "a": ["x", None, "y"], "b": ["y", "x", "x"]}
    table = {
        "polars": polars.DataFrame,
        "lazy": polars.LazyFrame,
        "arrow": arrow.table,
        "arrow types": lambda x: arrow.table(x).to_pandas(types_mapper=pd.ArrowDtype),
    }[library](columns)
    found = read_table(lbmx.LatentBlockModel(), table, False)
    assert list(found.named.column_names) == ["n", "a", "b"]
    assert_array_equal(found.terms[0].matrix.values[:, 0], [1, np.nan, 3])
    assert_array_equal(found.terms[1].matrix.values, [[0, 1], [np.nan, 0], [1, 0]])


@pytest.mark.parametrize("store", [np.asarray, sp.csr_matrix, sp.csc_matrix])
def test_backed_anndata(tmp_path, store):
    anndata = pytest.importorskip("anndata")
    anndata.AnnData(store(np.tri(3, dtype="f4"))).write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert_array_equal(sp.csr_array(as_named(backed).data).toarray(), np.tri(3))
    assert_array_equal(sp.csr_array(as_named(backed[1:]).data).toarray(), np.tri(3)[1:])
