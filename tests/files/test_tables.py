"""A table as people save it gives the clean table, or an error that names the cause."""

import gzip
import re
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lbmx

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLEAN = "plot,oak,ash,wet\nnorth,1.5,2000,1\nsouth,-0.25,NA,0\neast,3,7,1\nwest,0,12,0\n"
VALUES = [[1.5, 2000, 1], [-0.25, np.nan, 0], [3, 7, 1], [0, 12, 0]]
ROWS, COLUMNS = ["north", "south", "east", "west"], ["oak", "ash", "wet"]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return lbmx.read(path, **options)

    return read


def assert_clean(matrix):
    assert_array_equal(matrix.data, VALUES)
    assert list(matrix.row_names) == ROWS
    assert list(matrix.column_names) == COLUMNS


VARIATIONS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": "  " + CLEAN.replace(",", "   "),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "thousands points": EUROPEAN.replace("2000", "2.000"),
    "thousands commas": CLEAN.replace("2000", '"2,000"'),
    "thousands spaces": EUROPEAN.replace("2000", "2\N{NO-BREAK SPACE}000"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
    "title": "Survey of 2024\n\n" + CLEAN,
    "title with commas": "Trees, by plot, 2024\n" + CLEAN,
    "title with many commas": "Trees, by plot, in May, June, and July\n" + CLEAN,
    "title as wide as the table": "Trees, by plot, May, June\n\n" + CLEAN,
    "title from a spreadsheet": "Survey,,,\nExported,2024,,\n,,,\n" + CLEAN,
    "comments": "# made by a script\n# a, b, c, d\n" + CLEAN + "# end\n",
    "commented header": "#" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "blank rows": "\n" + CLEAN.replace("east", "\n  \n,,,\neast") + ",,,\n\n",
    "notes below": CLEAN + "\nSource: our own survey\n",
    "margins": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "trailing separator on rows only": re.sub(r"(\d)\n", r"\1,\n", CLEAN),
    "R's short header": CLEAN.removeprefix("plot,"),
    "R's short header under a title": "Survey\n" + CLEAN.removeprefix("plot,"),
    "R's write.table": re.sub(r"([a-z]+)", r'"\1"', CLEAN[5:]).replace(",", " "),
    "empty corner": CLEAN.removeprefix("plot"),
    "question mark": CLEAN.replace("NA", "?"),
    "empty cell": CLEAN.replace("NA", ""),
    "yes and no": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",no\n"),
    "true and false": CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n"),
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_variations_give_the_clean_table(read, name):
    assert_clean(read(VARIATIONS[name]))


def test_gzip_and_other_suffixes(read):
    assert_clean(read(gzip.compress(CLEAN.encode()), "table.CSV.gz"))
    assert_clean(read(CLEAN, "table.data"))


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("kind", ["counts", "binary", "real"])
def test_whatever_pandas_writes(read, header, index, named, kind):
    rng = np.random.default_rng(0)
    values = {
        "counts": rng.poisson(3, (30, 8)),
        "binary": rng.integers(0, 2, (30, 8)),
        "real": rng.normal(size=(30, 8)),
    }[kind]
    frame = pd.DataFrame(values)
    if named:
        frame = frame.add_prefix("c").add_prefix("r", axis=0)
    matrix = read(frame.to_csv(header=header, index=index))
    assert_allclose(matrix.data, values)
    assert (matrix.row_names is not None, matrix.column_names is not None) == (index, header)


def test_years_are_a_header(read):
    rows = np.random.default_rng(0).poisson(9, (6, 3))
    frame = pd.DataFrame(rows, pd.Index(list("abcdef"), name="country"), [2001, 2002, 2003])
    matrix = read(frame.to_csv())
    assert_array_equal(matrix.data, rows)
    assert list(matrix.column_names) == ["2001", "2002", "2003"]


def test_names_stay_as_written(read):
    matrix = read(
        'id,a,a,=1+1\n007,1,2,3\nNA,4,5,6\n007,7,8,9\n1e3,1,1,1\n"x\ny",0,0,1\n#1,2,2,2\n'
    )
    assert list(matrix.row_names) == ["007", "NA", "007", "1e3", "x\ny", "#1"]
    assert list(matrix.column_names) == ["a", "a", "=1+1"]


def test_a_row_of_missing_cells_keeps_its_place(read):
    values = np.array([[1, np.nan, 0, 1], [np.nan] * 4, [0, 1, 1, 0], [1, 1, 0, 1]])
    text = pd.DataFrame(values, columns=list("abcd")).to_csv(index=False)
    with pytest.raises(ValueError, match=r"--skip-lines 3.*--blank missing.*skip_lines=\[3\]"):
        read(text)
    assert_array_equal(read(text, blank="missing").data, values)
    assert_array_equal(read(text.replace(",,,", "NA,NA,NA,NA")).data, values)


def test_a_gappy_first_row_is_not_a_title(read):
    matrix = read("5,,,,\n1,2,0,4,1\n3,1,1,0,2\n2,2,0,1,1\n")
    assert_array_equal(matrix.data[0], [5, np.nan, np.nan, np.nan, np.nan])


def test_a_header_with_unnamed_columns_loses_no_row(read):
    matrix = read("a,,,d\n1,2,0,4\n3,1,1,0\n2,2,0,1\n", header=True)
    assert matrix.shape == (3, 4)
    assert list(matrix.column_names) == ["a", "2", "3", "d"]


def test_drop_label_and_transpose(read):
    matrix = read(CLEAN, label="wet", drop=3)
    assert_array_equal(matrix.data, [[1.5], [-0.25], [3], [0]])
    assert list(matrix.classes) == ["1", "0", "1", "0"]

    matrix = read(CLEAN + "genus,Quercus,Fraxinus,NA\n", transpose=True, label="genus")
    assert_array_equal(matrix.data, np.transpose(VALUES))
    assert (list(matrix.row_names), list(matrix.column_names)) == (COLUMNS, ROWS)
    assert list(matrix.classes) == ["Quercus", "Fraxinus", ""]


def test_a_numeric_code_for_missing(read):
    assert_clean(read(CLEAN.replace("NA", "-999"), missing=-999))


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        (
            CLEAN.replace("NA", "lost"),
            "line 3, column 'ash' holds 'lost'.*--missing",
            {"missing": "lost"},
        ),
        (CLEAN.replace("NA", "n"), "line 3, column 'ash' holds 'n'", {"missing": "n"}),
        (CLEAN.replace("north", ",m,n,\nnorth"), "line 2.*--skip-lines 2", {"skip_lines": [2]}),
        (CLEAN + "far,1\n", "line 6 has 2 field.*truncated", {"skip_lines": [6]}),
        (CLEAN + "far,1,2,3,4\n", "line 6 has 5 field", {"skip_lines": [6]}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.replace("plot", "é").encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
    ],
)
def test_an_error_names_the_flag_that_mends_it(read, text, message, options):
    with pytest.raises(ValueError, match=message):
        read(text)
    assert_clean(read(text, **options))


def test_an_ambiguous_mark_is_not_guessed(read):
    text = "id;a;b\nx;1,234;2\nz;5;6\n"
    with pytest.raises(ValueError, match=r"'1,234'.*--decimal"):
        read(text)
    assert read(text, decimal=",").data[0, 0] == 1.234
    assert read(text, decimal=".").data[0, 0] == 1234


def test_an_ambiguous_first_row_is_not_guessed(read):
    text = "1,oops,3,1\n4,0,6,2\n7,8,0,0\n"
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(text)
    assert read(text, header=True).shape == (2, 4)


def survey(**more):
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=24) for name in "abcd"}
    return pd.DataFrame(columns | more)


def test_a_lone_column_of_categories_needs_a_role(read):
    text = survey(soil=["clay", "sand", "peat"] * 8).to_csv(index=False)
    with pytest.raises(ValueError, match=r"--label 'soil'.*--drop 'soil'.*--categorical 'soil'"):
        read(text)
    frame = read(text, categorical="soil").data
    assert list(frame["soil"].cat.categories) == ["clay", "peat", "sand"]
    assert_allclose(frame["a"], survey()["a"])


def test_several_columns_of_categories_are_kept(read):
    frame = survey(soil=["clay", "sand", "?"] * 8, sex=["M", "F"] * 12)
    matrix = read(frame.to_csv(index=False))
    assert "categories in 'soil', 'sex'" in matrix.source
    data = matrix.data
    assert data["soil"].isna().sum() == 8
    assert list(data["sex"][:2]) == ["M", "F"]
    with pytest.raises(ValueError, match="--label 'Class'"):
        read(frame.assign(Class=["p", "e"] * 12).to_csv(index=False))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["yes", "no"] * 11 + ["yse", "no"], "line 24.*'yse', which is not yes or no"),
        ([f"{i} kg" for i in range(24)], "'0 kg', which is not a number"),
        ([f"note {i}" for i in range(24)], "names or notes.*--drop 'extra'"),
    ],
)
def test_strays_never_become_categories(read, column, message):
    frame = survey(extra=column, soil=["clay", "sand"] * 12).add_prefix("r", axis=0)
    with pytest.raises(ValueError, match=message):
        read(frame.to_csv())


def test_ids_are_not_data(read):
    frame = survey()
    ids = np.random.default_rng(0).permutation(24) + 1000
    for table in (frame.assign(PatientID=ids), frame.set_axis(ids).rename_axis("id").reset_index()):
        matrix = read(table.to_csv(index=False))
        assert_allclose(matrix.data, frame)
        assert list(matrix.row_names) == list(map(str, ids))

    rising = frame.set_axis(np.arange(24) ** 2).rename_axis("spot").to_csv()
    with pytest.raises(ValueError, match=r"--row-names 'spot'.*--values 'spot'"):
        read(rising)
    assert read(rising, row_names=False).shape == (24, 5)
    assert read(rising, row_names="spot").shape == (24, 4)


def test_numeric_classes_need_a_role(read):
    text = survey(**{"class": [0, 1] * 12}).to_csv()
    with pytest.raises(ValueError, match=r"--label 'class'.*--values 'class'"):
        read(text)
    assert [read(text, **{role: "class"}).shape[1] for role in ("label", "values")] == [4, 5]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_excel(tmp_path):
    rows = [[None, "plot", *COLUMNS]]
    rows += [
        [None, name, *(None if v != v else v for v in row)]
        for name, row in zip(ROWS, VALUES, strict=True)
    ]
    path = workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=[["Survey"], [], *rows])
    assert_clean(lbmx.read(path))

    path = workbook(tmp_path / "b.xlsx", may=rows[:3], june=rows)
    with pytest.raises(ValueError, match=r"'may', 'june'.*--select"):
        lbmx.read(path)
    assert_clean(lbmx.read(path, select="june"))

    rows[1][2] = "=1+1"
    with pytest.raises(ValueError, match="C2 is a formula"):
        lbmx.read(workbook(tmp_path / "c.xlsx", data=rows))


def test_parquet(tmp_path):
    frame = pd.DataFrame(VALUES, ROWS, COLUMNS).astype({"ash": "Int64", "wet": bool})
    frame.to_parquet(tmp_path / "a.parquet")
    assert_clean(lbmx.read(tmp_path / "a.parquet"))

    frame["size"] = pd.Categorical(["low", "high", "low", None], ["low", "high"], ordered=True)
    frame.to_parquet(tmp_path / "b.parquet")
    size = lbmx.read(tmp_path / "b.parquet", categorical="size").data["size"]
    assert list(size.cat.codes) == [0, 1, 0, -1]


def test_arff(read):
    text = (
        "% a comment\n@relation r\n@attribute höhe numeric\n@attribute wet {no,yes}\n"
        "@attribute class {forêt,pré}\n@data\n1.5,yes,pré\n?,no,forêt\n2,?,pré\n"
    )
    matrix = read(text, "a.arff", label="class")
    assert_array_equal(matrix.data, [[1.5, 1], [np.nan, 0], [2, np.nan]])
    assert list(matrix.column_names) == ["höhe", "wet"]
    assert list(matrix.classes) == ["pré", "forêt", "pré"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": "elm"}, "no column is called 'elm'; the names are 'plot', 'oak'"),
        ({"drop": "wet", "label": "wet"}, "both dropped and used"),
        ({"select": "x"}, "--select does not apply"),
        ({"graph": True}, "4 x 3"),
        ({"encoding": "klingon"}, "not a known encoding"),
    ],
)
def test_options_that_cannot_act(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN, **options)


def test_a_column_with_no_value_is_pointed_out(read):
    matrix = read(survey(notes="").to_csv(index=False))
    assert "no value in 'notes'" in matrix.source
    assert np.isnan(matrix.data).all(0).tolist() == [False] * 4 + [True]


@pytest.mark.parametrize(("mark", "value"), [("1", 1), ("7", 7), ("x", 1)])
def test_blanks_may_be_absences(read, mark, value):
    text = "species,a,b,c\noak,#,,#\nash,,#,\nelm,#,NA,\nyew,,#,#\n".replace("#", mark)
    expected = value * np.array([[1, 0, 1], [0, 1, 0], [1, np.nan, 0], [0, 1, 1]])
    if value == 1:  # ticks
        assert_array_equal(read(text).data, expected)
    else:
        with pytest.raises(ValueError, match="42% of the cells are empty"):
            read(text)
    assert_array_equal(read(text, blank="zero").data, expected)
    if mark != "x":
        assert np.isnan(read(text, blank="missing").data).sum() == 6


COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(20, (12, 3)), columns=["a", "b", "c"])


def test_numbers_that_name_genes(read):
    ids = np.random.default_rng(0).permutation(12) * 997 + 5000
    assert_array_equal(read(COUNTS.set_axis(ids).rename_axis("Geneid").to_csv()).data, COUNTS)
    text = COUNTS.set_axis(ids).rename_axis("probe").to_csv()
    assert_array_equal(read(text).data, COUNTS)
    assert read(text, row_names=False).shape == (12, 4)


def test_feature_counts(read):
    places = pd.DataFrame(
        {"Chr": "chr1", "Start": range(12), "End": 99, "Strand": "+", "Length": 9}
    )
    table = places.join(COUNTS).add_prefix("g", axis=0).rename_axis("Geneid")
    text = "# Program:featureCounts\n" + table.to_csv(sep="\t")
    assert_array_equal(read(text).data, COUNTS)
    assert_array_equal(read(text, drop="Chr,Start,End,Strand,Length").data, COUNTS)


def test_a_geo_series_matrix(read):
    matrix = read(
        '!Series_title\t"Mice"\n\n!Sample_title\t"x"\t"y"\t"z"\n!Sample_age\t"1"\t"2"\t"3"\n'
        "!series_matrix_table_begin\n"
        + COUNTS.add_suffix("_at", axis=0).rename_axis("ID_REF").to_csv(sep="\t")
        + "!series_matrix_table_end\n"
    )
    assert_array_equal(matrix.data, COUNTS)
    assert list(matrix.column_names) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "own",
    [
        {"label": 0.03, "Group": "#", "numOtus": 3},
        {"FID": 1, "IID": "#", "PAT": 0, "MAT": 0, "SEX": 1, "PHENOTYPE": -9},
        {"StartDate": "2021-03-01", "Progress": 100, "ResponseId": "#", "Finished": 1},
    ],
)
def test_a_programs_bookkeeping_is_left_out(read, own):
    names = [f"s{i}" for i in range(12)]
    frame = pd.DataFrame({k: names if x == "#" else [x] * 12 for k, x in own.items()}).join(COUNTS)
    head, *lines = frame.to_csv(index=False).splitlines()
    if "ResponseId" in own:
        lines[:0] = (
            "Start,Progress,Response ID,Done,How?,Why?,Who?",
            '"{""ImportId"":1}",' * 6 + "x",
        )
    matrix = read("\n".join([head, *lines]))
    assert_array_equal(matrix.data, COUNTS)
    assert list(matrix.row_names) == names


def test_formulas_saved_as_zeros_are_refused(tmp_path):
    rows = [["plot", "oak", "twice"], ["north", 2, "=B2*2"], ["south", 0, "=B3*2"]]

    def saved(*values):
        with ZipFile(workbook(tmp_path / "a.xlsx", data=rows)) as old:
            parts = {name: old.read(name) for name in old.namelist()}
        with ZipFile(tmp_path / "b.xlsx", "w") as new:
            for name, part in parts.items():
                for value in values:
                    part = re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>%d</v>" % value, part, count=1)
                new.writestr(name, part)
        return lbmx.read(tmp_path / "b.xlsx")

    assert saved(4, 0).data.tolist() == [[2, 4], [0, 0]]
    with pytest.raises(ValueError, match="C2 is a formula that was never computed"):
        saved(0, 0)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_large_counts_are_exact(tmp_path, name):
    frame = (COUNTS + 2**40 * (1 + np.arange(3))).add_prefix("r", axis=0)
    getattr(frame, f"to_{name[2:].replace('xlsx', 'excel')}")(tmp_path / name)
    assert (lbmx.read(tmp_path / name).data.astype(np.int64) == frame).all(axis=None)
