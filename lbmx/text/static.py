"""fastText's vectors, which give a word the same place in every sentence."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np


def is_fasttext(model: str | os.PathLike[str]) -> bool:
    """Whether `model` names a .bin or .vec file, and not an encoder."""
    return Path(model).suffix.lower() in (".bin", ".vec") and not Path(model).is_dir()


def static_vectors(words: Sequence[str], path: Path) -> np.ndarray:
    """The (n, width) vectors of the words. A phrase is the mean of its words."""
    vectors = _read(path)
    found, unknown = np.empty((len(words), vectors.vector_size), np.float32), []
    for row, phrase in enumerate(words):
        # Only a .bin file can build a vector for a word that it has not seen, from its letters.
        keys = [word if word in vectors else word.lower() for word in phrase.split()]
        if all(key in vectors for key in keys):
            found[row] = np.mean([vectors[key] for key in keys], 0)
        else:
            unknown.append(row)
    if unknown:
        raise ValueError(
            f"{path} has no vector for {len(unknown)} of the words, starting with "
            f"{words[unknown[0]]!r} in row {unknown[0]}. Leave them out, or give the model's .bin "
            "file, which builds a vector for any word from its letters."
        )
    return found


def _read(path: Path) -> Any:
    if not path.is_file():
        raise FileNotFoundError(f"There is no fastText file {path}.")
    try:
        from gensim.models import KeyedVectors, fasttext
    except ImportError as error:
        raise ImportError(f"Reading {path} needs gensim: pip install 'lbmx[fasttext]'") from error
    try:
        if path.suffix.lower() == ".bin":
            return fasttext.load_facebook_vectors(str(path.resolve()))
        return KeyedVectors.load_word2vec_format(str(path.resolve()))
    except OSError:
        raise
    except Exception as error:  # gensim has no error of its own for a foreign or damaged file
        raise ValueError(
            f"{path} is not a whole fastText {path.suffix} file ({error!r}). For a BERT or "
            "RoBERTa, give the folder that holds it."
        ) from error
