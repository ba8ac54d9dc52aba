"""The encoder and the pooling, against a NumPy forward pass of one sentence at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lbmx.text import embed_words, encode, load_checkpoint
from lbmx.text.batching import cut_passages, pack_batches
from tests.text.tiny import LAYERS, POSITIONS, WIDTH, WORDS, hidden_states, write_checkpoint


def states_of(folder, checkpoint, sentence):
    return hidden_states(folder, checkpoint.tokenizer(sentence)["input_ids"])


def test_packed_batches_equal_each_sentence_alone(folder, checkpoint):
    rng = np.random.default_rng(0)
    # Whole pieces after the first word, so a word's place is known without the offsets. There are
    # several batches, and more words in one than are pooled in one call.
    texts = [["x", *rng.choice(WORDS, size)] for size in [*[2] * 150, *rng.integers(3, 60, 40)]]
    chosen = [rng.integers(1, len(text)) for text in texts]
    starts = [len(" ".join(text[:i])) + 1 for text, i in zip(texts, chosen, strict=True)]
    spans = [(s, s + len(text[i])) for text, i, s in zip(texts, chosen, starts, strict=True)]
    sentences = list(map(" ".join, texts))

    found = encode(sentences, spans, checkpoint)
    assert found.states.dtype == np.float32
    for row, (sentence, i) in enumerate(zip(sentences, chosen, strict=True)):
        expected = states_of(folder, checkpoint, sentence)
        assert_allclose(found.states[row], expected[1 + i], atol=2e-5)
        assert_allclose(found.contexts[row], expected[1:-1].mean(0), atol=2e-5)


@pytest.mark.parametrize(
    ("sentence", "word", "bert", "roberta"),
    [
        ("Cut the oak", "Cut", [1, 2, 3], [1, 2, 3]),
        ("x  oak elm", "oak", [2], [3]),
        ("x qué oak", "qué", [2, 3, 4], [3, 4, 5, 6]),
        ("x que\u0301 oak", "qué", [2, 3, 4, 5], [3, 4, 5, 6, 7]),
        ("x oak by oak", (9, 12), [4], [4]),
        ("x old bank by", (2, 10), [2, 3], [2, 3]),
        ("x [PAD]<pad> oak", "oak", [-2], [-2]),
    ],
)
def test_the_right_pieces(folder, checkpoint, sentence, word, bert, roberta):
    places = roberta if "roberta" in folder.name else bert
    expected = states_of(folder, checkpoint, sentence)[places]
    found = encode([sentence], [word], checkpoint)
    assert found.n_pieces == [len(places)]
    assert_allclose(found.states[0], expected.mean(0), atol=2e-5)
    first = embed_words([sentence], [word], checkpoint, pooling="first")
    assert_allclose(first[0], expected[0, 1:], atol=2e-5)


def test_a_lone_space_marker_is_no_piece_of_the_word(tmp_path):
    checkpoint = load_checkpoint(write_checkpoint(tmp_path, "xlm-roberta"))
    assert checkpoint.tokenizer.tokenize("xy oak qi") == ["▁", "x", "y", "▁oak", "▁", "q", "i"]
    expected = states_of(tmp_path, checkpoint, "xy oak qi")
    arguments = ["xy oak qi"] * 3, ["xy", "oak", "qi"], checkpoint
    found = encode(*arguments)
    assert list(found.n_pieces) == [2, 1, 2]
    assert_allclose(found.states, [expected[i].mean(0) for i in ([2, 3], [4], [6, 7])], atol=2e-5)
    assert_allclose(embed_words(*arguments, pooling="first"), expected[[2, 4, 6], 1:], atol=2e-5)


@pytest.mark.parametrize(("after", "window"), [(0, None), (600, None), (600, 20)])
def test_a_word_after_600_others_is_embedded_in_a_window(folder, checkpoint, after, window):
    sentence = " ".join(["the"] * 600 + ["oak"] + ["old"] * after)
    passages = cut_passages(
        [sentence], np.array([[2400, 2403]]), checkpoint.tokenizer, window or 128
    )
    (pieces,) = passages
    oak = pieces.index(checkpoint.tokenizer("x oak")["input_ids"][2])
    assert len(pieces) == (window or POSITIONS)
    assert 1 / 3 < oak / len(pieces) < 2 / 3 if after else oak == len(pieces) - 2

    found = embed_words([sentence], ["oak"], checkpoint, window=window)
    assert found.shape == (1, LAYERS, WIDTH)
    assert_allclose(found[0], hidden_states(folder, pieces)[oak, 1:], atol=2e-5)


def test_a_sentence_is_encoded_once_for_all_its_words(bert):
    spans = np.array([[0, 3], [4, 7], [8, 11]])
    (batch,) = pack_batches(cut_passages(["the old oak"] * 3, spans, bert.tokenizer, 128))
    assert np.count_nonzero(batch.segments) == 5
    assert [(word.row, *word.places) for word in batch.words] == [(0, 1), (1, 2), (2, 3)]


def test_every_length_falls_in_a_few_shapes(bert):
    sentences = ["oak" + " the" * size for size in range(0, 510, 3)]
    passages = cut_passages(sentences, np.array([[0, 3]] * len(sentences)), bert.tokenizer, 512)
    batches = list(pack_batches(passages))
    assert len({batch.pieces.shape for batch in batches}) == 3
    assert sorted(word.row for batch in batches for word in batch.words) == list(range(170))


def test_a_repeated_word_warns_and_takes_the_first(bert):
    with pytest.warns(UserWarning, match="more than once .* row 0"):
        found = embed_words(["oak by oak"], ["oak"], bert)
    assert_allclose(found, embed_words(["oak by oak"], [(0, 3)], bert))


def test_the_progress_bar(bert, capsys):
    embed_words(["the oak"], ["oak"], bert, verbose=True)
    assert "Embedding words" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("sentence", "word", "settings", "message"),
    [
        ("the cloak", "oak", {}, "Row 1: 'oak' is not a word of 'the cloak'"),
        ("the oak", "", {}, "Row 1: '' is not a word"),
        ("the oak", (4, 8), {}, r"Row 1: the span \(4, 8\) .* 7 characters"),
        ("the oak", (3, 4), {}, "Row 1: .* holds no word"),
        ("the oak", (0.5, 3), {}, "Row 1: expected a word"),
        (None, "oak", {}, "Row 1: the sentence must be text"),
        ("the \u200b", (4, 5), {}, "Row 1: the tokenizer drops"),
        ("the xylem", "xylem", {"window": 5}, "Row 1: the word has 5 pieces"),
        ("the oak", "oak", {"window": 129}, "window must be from 3 to 128"),
        ("the oak", "oak", {"pooling": "max"}, "got 'max'"),
    ],
)
def test_bad_input_names_its_row(bert, sentence, word, settings, message):
    with pytest.raises(ValueError, match=message):
        embed_words(["an elm", sentence], ["elm", word], bert, **settings)


@pytest.mark.parametrize(
    ("sentences", "words", "message"),
    [("an elm", "elm", "not one string"), (["an elm"], [], "got 1 and 0"), ([], [], "got 0 and 0")],
)
def test_sentences_and_words_must_pair(bert, sentences, words, message):
    with pytest.raises(ValueError, match=message):
        embed_words(sentences, words, bert)
