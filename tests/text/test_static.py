"""fastText's files, from a small model that is trained here."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from lbmx.cli import app
from lbmx.text import embed_words
from lbmx.text.store import encode_once
from tests.text.tiny import topic_rows, write_table


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    fasttext = pytest.importorskip("gensim.models.fasttext")
    corpus = [sentence[:-1].split() for _, sentence, _ in topic_rows(200)]
    model = fasttext.FastText(corpus, vector_size=8, bucket=100, workers=1, seed=0)
    folder = tmp_path_factory.mktemp("fasttext")
    fasttext.save_facebook_model(model, str(folder / "tiny.bin"))
    model.wv.save_word2vec_format(str(folder / "tiny.vec"))
    return model.wv, folder


@pytest.mark.parametrize("name", ["tiny.bin", "tiny.vec"])
def test_the_vectors_are_the_trained_ones(trained, name):
    vectors, folder = trained
    found = embed_words(["the old oak"] * 2, ["oak", "old oak"], folder / name)
    assert found.shape == (2, 1, 8)
    assert_allclose(found[:, 0], [vectors["oak"], vectors["old", "oak"].mean(0)], atol=1e-6)


def test_a_word_that_was_never_seen(trained):
    vectors, folder = trained
    words = ["Oak and oaks"] * 2, ["Oak", "oaks"]
    assert_allclose(embed_words(*words, folder / "tiny.bin")[:, 0], vectors[words[1]], atol=1e-6)
    with pytest.raises(ValueError, match="no vector for 1 of the words, starting with 'oaks'"):
        embed_words(*words, folder / "tiny.vec")
    assert_allclose(embed_words(["Oak"], ["Oak"], folder / "tiny.vec")[0, 0], vectors["oak"])


@pytest.mark.parametrize("name", ["tiny.bin", "tiny.vec"])
def test_a_file_that_is_missing_foreign_or_cut_short(trained, tmp_path, name):
    with pytest.raises(FileNotFoundError, match="no fastText file"):
        embed_words(["oak"], ["oak"], tmp_path / name)
    whole = (trained[1] / name).read_bytes()
    for content in b"", b"PK\x03\x04" + bytes(99), whole[: len(whole) // 3]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match="not a whole fastText"):
            embed_words(["oak"], ["oak"], tmp_path / name)


def test_without_gensim(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    (tmp_path / "tiny.vec").touch()
    with pytest.raises(ImportError, match=r"lbmx\[fasttext\]"):
        embed_words(["oak"], ["oak"], tmp_path / "tiny.vec")


def test_kept_vectors_follow_their_file(trained, tmp_path):
    file = tmp_path / "tiny.vec"
    for text, reused in ("1 2\noak 1 2\n", False), (None, True), ("1 2\noak 1 2.5\n", False):
        if text:
            file.write_text(text)
        found, again = encode_once(tmp_path / "kept.npz", ["oak"], np.array([[0, 3]]), str(file))
        assert again == reused
    assert found.layers.tolist() == [[[1, 2.5]]]


def test_the_command_line(trained, tmp_path):
    file = write_table(tmp_path / "words.tsv", topic_rows())
    command = ["words", file, "--out", tmp_path / "out", "--model", trained[1] / "tiny.bin"]
    result = CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False)
    assert "Chose 2 clusters" in result.output
    assert "NMI 1.000" in result.output
