"""Totals are never data, and data are never dropped as totals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import lbmx
from lbmx.io.options import Options
from lbmx.io.reading import read_periods

COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(9, (6, 5)), list("uvwxyz"), list("abcde"))


@pytest.fixture
def read(tmp_path):
    def read(table, **options):
        table.to_csv(tmp_path / "t.csv")
        return lbmx.read(tmp_path / "t.csv", **options)

    return read


def with_column(place, name, values):
    table = COUNTS.copy()
    table.insert(place, name, values)
    return table


MARGINS = {
    "last": with_column(5, "Total", COUNTS.sum(axis=1)),
    "first": with_column(0, "TOTAL reads", COUNTS.sum(axis=1)),
    "pandas": with_column(5, "All", COUNTS.sum(axis=1)).T.assign(All=lambda x: x.sum(axis=1)).T,
    "mean": with_column(5, "Mean", COUNTS.mean(axis=1).round(2)),
    "shares": with_column(5, "%", (100 * COUNTS.sum(axis=1) / COUNTS.to_numpy().sum()).round(1)),
    "subtotals": with_column(2, "ab Total", COUNTS.a + COUNTS.b).assign(
        **{"cde Total": COUNTS.c + COUNTS.d + COUNTS.e, "Grand Total": COUNTS.sum(axis=1)}
    ),
}


@pytest.mark.parametrize("name", MARGINS)
def test_totals_that_add_up_are_left_out(read, name):
    assert_array_equal(read(MARGINS[name]).data, COUNTS)
    assert_array_equal(read(MARGINS[name].T).data, COUNTS.T)
    assert read(MARGINS[name], totals="keep").shape == MARGINS[name].shape


def test_the_classes_and_a_long_table_lose_their_totals_too(read):
    table = MARGINS["pandas"]
    assert list(read(table.assign(kind=[*"pppqqq", ""]), label="kind").classes) == list("pppqqq")
    long = table.stack().rename_axis(["site", "taxon"]).rename("count")
    assert_array_equal(read(long).data.toarray(), COUNTS)


@pytest.mark.parametrize(
    ("name", "values"), [("Total", COUNTS.sum(axis=1) + 5), ("World", COUNTS.sum(axis=1))]
)
def test_a_name_or_a_sum_alone_is_a_question(read, name, values):
    table = with_column(5, name, values)
    with pytest.raises(ValueError, match=f"'{name}' could be totals.*--totals drop"):
        read(table)
    assert_array_equal(read(table, totals="drop").data, COUNTS)


@pytest.mark.parametrize("name", ["total", "all", "sum", "total_bill"])
def test_words_and_variables_are_kept(read, name):
    assert read(with_column(3, name, [0, 1, 0, 2, 0, 0])).shape == (6, 6)


def test_an_array_loses_its_totals_when_told_to(tmp_path):
    table = MARGINS["last"]
    np.savez(path := tmp_path / "t.npz", cells=table, columns=table.columns.to_numpy(str))
    assert lbmx.read(path).shape == table.shape
    assert_array_equal(lbmx.read(path, totals="drop").data, COUNTS)


def test_periods_lose_their_totals(tmp_path):
    long = pd.concat({day: day * MARGINS["pandas"].stack() for day in (1, 2)})
    long.rename_axis(["day", "site", "taxon"]).rename("count").to_csv(path := tmp_path / "t.csv")
    steps, _ = read_periods(path, Options(time="day"))
    assert_array_equal([step.data.toarray() for step in steps], [COUNTS, 2 * COUNTS])
    assert "left out as totals" in steps[0].source
    assert read_periods(path, Options(time="day", totals="keep"))[0][1].shape == (7, 6)
