"""Where each word is in its sentence."""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

# A letter or accent that continues a word. Thai to Myanmar, Khmer and the East Asian scripts put
# no space between words, so theirs do not.
_LETTER = r"(?:[^\W_\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7af]|[\u0300-\u036f])"


def find_word(word: str, sentence: str) -> list[tuple[int, int]]:
    """The spans of `word` as a whole word, in another case only if it has none in its own."""
    forms = {unicodedata.normalize(form, word.strip()) for form in ("NFC", "NFD")} | {word.strip()}
    spelled = "|".join(r"\s+".join(map(re.escape, form.split())) for form in sorted(forms))
    for flags in (re.NOFLAG, re.IGNORECASE) if spelled else ():
        if found := list(re.finditer(f"(?<!{_LETTER})(?:{spelled})(?!{_LETTER})", sentence, flags)):
            return [match.span() for match in found]
    return []


def locate(
    sentences: Iterable[str], words: Iterable[Any], places: list[str] | None = None
) -> tuple[list[str], np.ndarray]:
    """The sentences, and the (n, 2) spans of words that are given as text or as spans.

    `places` names the rows in messages.
    """
    if isinstance(sentences, str) or isinstance(words, str):
        raise ValueError("Give a list of sentences and a list of words or spans, not one string.")
    sentences = list(sentences)
    words = list(words.to_numpy() if hasattr(words, "to_numpy") else words)
    if len(sentences) != len(words) or not words:
        raise ValueError(
            f"Each sentence needs one word or span; got {len(sentences)} and {len(words)}."
        )
    places = places or [f"Row {row}" for row in range(len(words))]
    spans, repeated = [], []
    for place, sentence, word in zip(places, sentences, words, strict=True):
        if not isinstance(sentence, str):
            raise ValueError(f"{place}: the sentence must be text; got {sentence!r}.")
        if not isinstance(word, str):
            spans.append(_checked(word, sentence, place))
            continue
        if not (found := find_word(word, sentence)):
            raise ValueError(f"{place}: {str(word)!r} is not a word of {_short(sentence)}.")
        spans.append(found[0])
        repeated += [place] * (len(found) > 1)
    if repeated:
        warnings.warn(
            f"{len(repeated)} word(s) occur more than once in their sentence, starting with "
            f"{repeated[0].lower()}. The first occurrence is taken; a span chooses another.",
            stacklevel=3,
        )
    return list(map(str, sentences)), np.array(spans)


def locate_in_table(
    table: pd.DataFrame, places: list[str] | None = None
) -> tuple[list[str], np.ndarray]:
    """As `locate`, for the columns `sentence`, and `word` or `start` and `end`, or all four."""
    present = set(table.columns)
    if "sentence" not in present or not ("word" in present or {"start", "end"} <= present):
        raise ValueError(
            "The table needs the column 'sentence', and 'word' or both 'start' and 'end'; it has "
            f"{list(table.columns)}."
        )
    places = places or [f"Row {row}" for row in range(len(table))]
    cells = table.reindex(columns=["sentence", "word", "start", "end"])
    words: list[Any] = []
    for place, (sentence, word, *span) in zip(places, cells.itertuples(index=False), strict=True):
        word = "" if pd.isna(word) else str(word).strip()
        if pd.isna(span).all() or not isinstance(sentence, str):
            words.append(word)
            continue
        # pandas stores integers as floats when one of them is missing.
        span = [int(end) if isinstance(end, float) and end.is_integer() else end for end in span]
        start, end = _checked(span, sentence, place)
        if word and _folded(sentence[start:end]) != _folded(word):
            raise ValueError(
                f"{place}: the span ({start}, {end}) holds {sentence[start:end]!r}, not {word!r}. "
                "Spans count characters from 0, and leave out their end."
            )
        words.append((start, end))
    return locate(cells["sentence"], words, places)


def _folded(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text).casefold().split()


def _checked(span: Any, sentence: str, place: str) -> tuple[int, int]:
    pair = np.asarray(span).tolist()
    if np.shape(pair) != (2,) or not all(isinstance(end, Integral) for end in pair):
        raise ValueError(f"{place}: expected a word, or (start, end) as integers; got {span!r}.")
    start, end = pair
    if not 0 <= start < end <= len(sentence) or sentence[start:end].isspace():
        raise ValueError(
            f"{place}: the span ({start}, {end}) holds no word of {_short(sentence)}, which has "
            f"{len(sentence)} characters."
        )
    return start, end


def _short(sentence: str) -> str:
    return repr(str(sentence) if len(sentence) <= 80 else sentence[:77] + "...")
