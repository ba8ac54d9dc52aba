"""Ids, times and headers are never cells by accident; and plain tables are left in peace."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import lbmx

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def read(tmp_path):
    def read(table, header=False, index=False, sep=",", **options):
        text = (
            table if isinstance(table, str) else table.to_csv(header=header, index=index, sep=sep)
        )
        (tmp_path / "t.txt").write_text(text)
        return lbmx.read(tmp_path / "t.txt", **options)

    return read


def events(seed, ids, repeats=False):
    """Lines of who, what, a mark and a time."""
    rng = np.random.default_rng(seed)
    who, what = np.divmod(rng.choice(40 * 30, 200, replace=repeats), 30)
    scattered = rng.choice(10**6, 70, replace=False)
    who, what = {
        "from 1": (who + 1, what + 1),
        "offset": (who + 1000, what + 5000),
        "scattered": (scattered[who], scattered[what + 40]),
        "one set": (scattered[who], scattered[what]),
        "text": ([f"A{x}" for x in scattered[who]], [f"B{x}" for x in scattered[what]]),
        "half text": ([f"A{x}" for x in who], what + 500),
    }[ids]
    marks, times = rng.integers(1, 6, 200), rng.integers(9e8, 10e8, 200)
    return pd.DataFrame({"who": who, "what": what, "mark": marks, "when": times})


@pytest.mark.parametrize("ids", ["from 1", "offset", "scattered", "one set", "text", "half text"])
@pytest.mark.parametrize(
    "columns", ["who what", "who what mark", "who what when", "who what mark when", "when who what"]
)
@pytest.mark.parametrize("header", [False, True])
def test_pairs_are_never_a_plain_table(read, ids, columns, header):
    for seed, repeats in (0, False), (1, "when" in columns):
        table = events(seed, ids, repeats)[columns.split()]
        try:
            found = read(table, header)
        except ValueError as error:
            assert re.search(r"--layout|--values|--header|--repeats", str(error))  # noqa: PT017
        else:
            assert (found.shape[1], found.source[:12]) == (30, "a long table")


@pytest.mark.parametrize("more", [{}, {"n_items": 2}, {"size": 2, "price": 1.5}])
def test_pairs_too_sparse_to_show_a_sign_are_asked_about(read, more):
    ids = np.random.default_rng(0).integers(1, 5000, (200, 2))
    with pytest.raises(ValueError, match="--layout long"):
        read(pd.DataFrame(ids, columns=["buyer", "sku"]).assign(**more), header=True)


def test_the_flags_then_read_them(read):
    table = events(0, "from 1")
    expected = table.pivot(index="who", columns="what", values="mark").fillna(0)
    for options in {"values": 3}, {"drop": 4}:
        matrix = read(table, layout="long", **options)
        assert_array_equal(matrix.data.toarray(), expected)
        assert "values in column 3" in matrix.source
    text = table.to_csv(header=False, index=False).replace(",", "::")
    assert read(text, layout="long", values=3).data.nnz == 200


@pytest.mark.parametrize(
    ("times", "name"),
    [
        (1.2e12 + 977 * np.arange(200)[::-1], ""),
        (20240101 + np.arange(200) % 28, ""),
        (np.arange(200) % 7, "time"),
        (1990 + np.arange(200) % 28, ""),
        (20 * np.arange(200), ""),
    ],
)
def test_a_time_is_no_weight(read, times, name):
    table = events(0, "offset")[["who", "what"]].assign(**{name or "x": times})
    with pytest.raises(ValueError, match=r"times.*--drop .*--values"):
        read(table, bool(name), graph=True)
    assert read(table, bool(name), directed=True, drop=3).data.max() == 1
    assert read(table, bool(name), directed=True, values=3).data.max() == times.max()


def test_times_are_no_cells(read):
    few = pd.DataFrame({"who": range(900, 0, -90), "what": np.arange(10) ** 3, "mark": 3})
    for times in 881250949 + np.arange(10) ** 5, pd.date_range("2020", periods=10):
        with pytest.raises(ValueError, match="--layout long"):
            read(few.assign(when=times))
    with pytest.raises(ValueError, match="'sent' could be ids or times"):
        read(pd.DataFrame(COUNTS, ROWS, list("abcd")).assign(sent=1.7e9), True, True)


def test_a_time_or_a_size_is_no_node(read):
    table = events(0, "from 1")
    with pytest.raises(ValueError, match=r"column 1 does not seem to hold ids.*--drop 1"):
        read(
            table.assign(when=31220 + 20 * (table.index // 3))[["when", "who", "what"]], graph=True
        )
    with pytest.raises(ValueError, match=r"line 1 could give the sizes.*--skip-lines 1"):
        read("40,30,200\n" + table.iloc[:, :3].to_csv(header=False, index=False), layout="long")


COUNTS = np.random.default_rng(0).poisson(9, (12, 4))
ROWS = [f"r{i}" for i in range(12)]


@pytest.mark.parametrize("upper", [["wet", "dry"], [2019, 2020]])
@pytest.mark.parametrize("lower", [["a", "b"], [1, 2]])
@pytest.mark.parametrize("levels", [None, ["season", "plot"]])
@pytest.mark.parametrize("index", [None, "", "site"])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_headers_of_two_levels(tmp_path, upper, lower, levels, index, suffix):
    columns = pd.MultiIndex.from_product([upper, lower], names=levels)
    table = pd.DataFrame(COUNTS, pd.Index(ROWS, name=index or None), columns)
    path = tmp_path / f"t.{suffix}"
    table.to_csv(path, index=index is not None) if suffix == "csv" else table.to_excel(path)
    options = {}
    for _ in range(4):  # Do as the messages say.
        try:
            assert_array_equal(lbmx.read(path, **options).data, COUNTS)
            return
        except ValueError as error:
            if lines := re.search(r"--skip-lines (\d+)-?(\d*)", str(error)):
                span = range(int(lines[1]), int(lines[2] or lines[1]) + 1)
                options["skip_lines"] = [*options.get("skip_lines", ()), *span]
            else:
                assert "--header" in str(error)  # noqa: PT017
                options["header"] = True
    pytest.fail(f"still refused with {options}")


def test_a_surveys_questions_are_no_answers(read):
    answers = pd.DataFrame(np.where(COUNTS > 8, "often", "seldom"), ROWS).add_prefix("Q")
    head, *lines = answers.rename_axis("id").to_csv().splitlines()
    more = ["Response ID,How?,When?,Why?,Where?", "_id,QID1,QID2,QID3,QID4"]
    with pytest.raises(ValueError, match="--skip-lines 2-3"):
        read("\n".join([head, *more, *lines]))


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("Year", 1990 + np.arange(12) ** 2 % 37),
        ("county", [f"{x:05}" for x in 1001 + 2 * np.arange(12)[::-1] ** 2]),
        ("plot", np.random.default_rng(0).permutation(12) + 1),
        ("depth", 0.5 * np.arange(12)),
        ("station", [101, 205, 130, 412, 333, 120, 290, 178, 199, 240, 377, 402]),
        ("year", [2019, 2020] * 6),
    ],
)
def test_a_first_column_of_keys(read, name, keys):
    table = pd.DataFrame(COUNTS, pd.Index(keys, name=name), list("abcd"))
    try:
        assert read(table, True, True).shape == (12, 4)
    except ValueError as error:
        assert f"--row-names {name!r}" in str(error)  # noqa: PT017
    assert read(table, True, True, values=name).shape == (12, 5)
    assert_array_equal(read(table, True, True, row_names=name).data, COUNTS)


def test_a_second_level_of_row_names(read):
    index = pd.MultiIndex.from_arrays([ROWS, [1, 2] * 6])
    with pytest.raises(ValueError, match="--drop 2"):
        read(pd.DataFrame(COUNTS, index, list("abcd")), True, True)


def test_letters_that_look_like_answers(read):
    assert read("a,b,c\n" + "t,y,1\nn,f,2\ny,n,2\n" * 3).data["a"].nunique() == 3


def test_points_that_may_separate_thousands(read):
    text = "a\tb\tc\td\n2.200\t0\t7\t1.100\n950\t3.305\t1\t4\n"
    with pytest.raises(ValueError, match=r"'2\.200'.*--decimal"):
        read(text)
    assert read(text, decimal=",").data[0, 0] == 2200
    assert read(text + "1.000.000\t0\t0\t0\n").data[0].tolist() == [2200, 0, 7, 1100]
    assert read(text + "0.5\t0\t0\t0\n").data[0].tolist() == [2.2, 0, 7, 1.1]


def test_plain_tables_are_left_in_peace(read):
    rng = np.random.default_rng(0)
    for shape in (30, 4), (300, 5), (15, 8), (2000, 6):
        for values in (
            rng.poisson(3, shape),
            rng.poisson(40, shape),
            rng.integers(0, 2, shape),
            rng.integers(1, 6, shape),
            rng.negative_binomial(0.5, 0.002, shape),
            rng.normal(size=shape).round(2),
        ):
            assert_array_equal(read(pd.DataFrame(values)).data, values)
            assert_array_equal(read(pd.DataFrame(values).add_prefix("c"), True).data, values)


@pytest.mark.parametrize("fill", ["7", "NA", "", "yes"])
def test_a_very_wide_table_reads_as_a_narrow_one(read, fill):
    def text(times):
        rows = ["id", ",a,b,c"], ["007", f",1.5,{fill},-2e3"], ["x", ",0,1,4"]
        return "".join(name + cells * times + "\n" for name, cells in rows)

    narrow, wide = (read(text(times), blank="missing") for times in (1, 1000))
    assert_array_equal(wide.data, np.tile(narrow.data, 1000))
    assert list(wide.row_names) == ["007", "x"]
