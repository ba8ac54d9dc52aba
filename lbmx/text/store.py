"""Embeddings kept in a file, and reused only for the same words, model and pooling."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from lbmx.atomic import replacing
from lbmx.text.checkpoint import read_architecture
from lbmx.text.embedding import Embeddings, encode

_FORMAT = 1


def encode_once(
    path: Path, sentences: Sequence[str], spans: np.ndarray, model: str, pooling: str = "mean"
) -> tuple[Embeddings, bool]:
    """The embeddings, and whether `path` held them already. If not, it does afterwards."""
    key = _fingerprint(sentences, spans, model, pooling)
    try:
        with path.open("rb") as stream, np.load(stream) as stored:
            if stored["key"] == key and ("spaces_apart" in stored or not _marks_spaces(model)):
                return Embeddings(
                    stored["states"], stored["n_pieces"], stored.get("contexts")
                ), True
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        pass  # A missing or damaged copy costs only time.
    embeddings = encode(sentences, spans, model, pooling=pooling)
    path.parent.mkdir(parents=True, exist_ok=True)
    arrays = {name: array for name, array in vars(embeddings).items() if array is not None}
    with replacing(path) as file:
        np.savez(file, key=key, spaces_apart=True, **arrays)
    return embeddings, False


def _marks_spaces(model: str) -> bool:
    """In a file without `spaces_apart`, XLM-RoBERTa's lone space marker is part of its word."""
    try:
        return read_architecture(model)[1] == "xlm-roberta"
    except OSError:
        return False  # Without the model, the file is all that there is.


def _fingerprint(sentences: Sequence[str], spans: np.ndarray, model: str, pooling: str) -> str:
    source: list[object] = [model]
    if os.path.exists(model):
        # A folder's model, or a fastText file, can be retrained in place.
        path = Path(model).resolve()
        files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
        source = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    content = [_FORMAT, source, pooling, list(sentences), np.asarray(spans).tolist()]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
