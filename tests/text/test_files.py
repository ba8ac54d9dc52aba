"""Tables of words as people save them."""

import csv

import pandas as pd
import pytest

from lbmx.io.words import read_words

CLEAN = pd.DataFrame(
    [
        ["oak", '"The oak, he said; "no.', 5, 8, "tree"],
        ["café", "Un café noir", 3, 7, "food"],
        ["NA", 'It reads "NA"', 10, 12, "code"],
    ],
    columns=["word", "sentence", "start", "end", "label"],
)
RAW = "".join("\t".join(map(str, row)) + "\n" for row in [CLEAN.columns, *CLEAN.to_numpy()])


def read(tmp_path, text, saved_as="utf-8", **settings):
    (tmp_path / "words.txt").write_bytes(text.encode(saved_as))
    return read_words(tmp_path / "words.txt", **settings)


@pytest.mark.parametrize(
    "text",
    [
        RAW,
        "\ufeff" + RAW.replace("\n", "\r\n"),
        "My words\n\n" + RAW.replace("word\t", " Word \t", 1) + "\t\t\n\n",
        CLEAN.to_csv(sep="\t", index=False),
        CLEAN.to_csv(),
        CLEAN.to_csv(sep=";", index=False, quoting=csv.QUOTE_ALL),
        CLEAN.astype({"start": float}).to_csv(index=False),
        CLEAN.astype({"start": float}).to_csv(index=False, float_format="%.1E"),
        CLEAN.drop(columns=["start", "end"]).to_csv(index=False),
        CLEAN.drop(columns="word").to_csv(index=False),
        CLEAN.assign(start=[5, None, 10], end=[8, None, 12]).to_csv(index=False),
    ],
)
def test_every_form_gives_the_same_table(tmp_path, text):
    pd.testing.assert_frame_equal(read(tmp_path, text), CLEAN, check_dtype=False)


def test_excel_and_other_encodings(tmp_path):
    CLEAN.to_excel(tmp_path / "words.xlsx", index=False, startrow=2)
    for table in (
        read_words(tmp_path / "words.xlsx"),
        read(tmp_path, RAW, "cp1252", encoding="cp1252"),
        read(tmp_path, RAW.replace("label", "Topic"), label="topic"),
    ):
        pd.testing.assert_frame_equal(table, CLEAN, check_dtype=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("oak\tan oak\n", "no line names the columns"),
        ("word,sentence\n", "no rows below"),
        ("word,sentence\nelm,an elm\noak,an elm\n", "line 3: 'oak' is not a word"),
        ("word,sentence\noak,an oak, tall\n", "line 2 has 3 field"),
        ('word,sentence\noak,"an oak\n', "line 2 is not valid CSV"),
        ("word,word,sentence\noak,an,an oak\n", "several columns named 'word'"),
        (RAW.replace("3\t7", "4\t8"), r"line 3: the span \(4, 8\) holds 'afé ', not 'café'"),
        (RAW.replace("3\t7", "three\t7"), "line 3: start must be a whole number"),
    ],
)
def test_errors_name_the_line(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_labels_that_look_alike(tmp_path):
    labels = ["café", "cafe\u0301 ", "n/a", "tree", "Tree."]
    text = "word,sentence,label\n" + "".join(f"oak,an oak,{label}\n" for label in labels)
    with pytest.raises(ValueError, match=r"'tree' and 'Tree\.'.*--spellings"):
        read(tmp_path, text)
    found = read(tmp_path, text, spellings="keep")["label"]
    assert list(found.fillna("none")) == ["café", "café", "none", "tree", "Tree."]


def test_a_corpus_with_bare_quotation_marks(shared):
    path = shared / "data/words/semcor3.tsv"
    expected = pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False)
    assert expected["sentence"].str.startswith('"').any()
    pd.testing.assert_frame_equal(read_words(path), expected, check_dtype=False)
