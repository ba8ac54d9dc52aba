"""Words in context, as one vector for each layer of an encoder."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lbmx.arguments import one_of
from lbmx.data.compiling import jit
from lbmx.progress import progress
from lbmx.text.batching import cut_passages, pack_batches
from lbmx.text.checkpoint import DEFAULT_MODEL, Checkpoint, load_checkpoint
from lbmx.text.encoder import Encoder
from lbmx.text.spans import locate
from lbmx.text.static import is_fasttext, static_vectors

Model = str | os.PathLike[str] | Checkpoint

POOLINGS = ("mean", "first")
_MEANS_PER_CALL = 64


@dataclass(frozen=True)
class Embeddings:
    """What `encode` returns. `WordClusterer` takes it in place of text, and indexing takes rows.

    Attributes
    ----------
    states : (n, 1 + layers, width) ndarray
        State 0 is the embedding layer, which sees no context.
    n_pieces : (n,) ndarray
        How many pieces the tokenizer cut each word into.
    contexts : (n, 1 + layers, width) ndarray or None
        The mean of the pieces of each word's sentence, up to 64 on either side of it. fastText
        gives none.

    Examples
    --------
    >>> words = Embeddings(np.zeros((5, 13, 768), np.float32), n_pieces=np.ones(5, int))
    >>> words.layers.shape, len(words[:2])
    ((5, 12, 768), 2)
    """

    states: np.ndarray
    n_pieces: np.ndarray
    contexts: np.ndarray | None = None

    @property
    def layers(self) -> np.ndarray:
        """The (n, layers, width) states of layers 1 to b."""
        return self.states[:, 1:]

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: Any) -> "Embeddings":
        rows = np.atleast_1d(np.arange(len(self))[rows])
        contexts = None if self.contexts is None else self.contexts[rows]
        return Embeddings(self.states[rows], self.n_pieces[rows], contexts)


def embed_words(
    sentences: Iterable[str],
    spans: Iterable[Any],
    model: Model = DEFAULT_MODEL,
    *,
    pooling: str = "mean",
    window: int | None = None,
    verbose: bool | None = None,
) -> np.ndarray:
    """Embed one word of each sentence at every layer of a BERT or RoBERTa.

    A sentence that is given several times, for several of its words, is encoded once.

    Parameters
    ----------
    sentences : list of str
        A sentence for each word to embed.
    spans : list of (start, end), or of str
        The word's characters are `sentence[start:end]`. A word given as text is looked up.
    model : str, path or Checkpoint
        A name on the Hugging Face hub, a folder, or what `load_checkpoint` returned. A fastText
        file, ``.bin`` or ``.vec``, gives one layer of static vectors, and needs ``lbmx[fasttext]``.
    pooling : {"mean", "first"}
        Of the word's pieces.
    window : int, optional
        The most pieces encoded together; by default the model's limit. A longer text is cut around
        the word.
    verbose : bool, optional
        Whether to show a progress bar; by default, once the work proves long.

    Returns
    -------
    (n, layers, width) ndarray
        Layers 1 to b, in float32. `encode` also gives the embedding layer.

    Examples
    --------
    >>> embed_words(["The river bank."], [(10, 14)]).shape  # doctest: +SKIP
    (1, 12, 768)
    """
    return encode(
        sentences, spans, model, pooling=pooling, window=window, contexts=False, verbose=verbose
    ).layers


def encode(
    sentences: Iterable[str],
    spans: Iterable[Any],
    model: Model = DEFAULT_MODEL,
    *,
    pooling: str = "mean",
    window: int | None = None,
    contexts: bool = True,
    verbose: bool | None = None,
) -> Embeddings:
    """Embed words in context, and keep all that `WordClusterer` needs, to embed only once.

    Parameters
    ----------
    sentences, spans, model, pooling, window, verbose
        As in `embed_words`.
    contexts : bool
        Whether to keep the mean of each word's sentence, which a recipe with `context` needs.

    Returns
    -------
    Embeddings
        Every layer's states, the embedding layer's too, with the numbers of pieces and the
        contexts.

    Examples
    --------
    >>> encode(["The river bank."], ["bank"]).states.shape  # doctest: +SKIP
    (1, 13, 768)
    """
    one_of("pooling", pooling, POOLINGS)
    sentences, spans = locate(sentences, spans)
    if not isinstance(model, Checkpoint) and is_fasttext(model):
        words = [text[start:end] for text, (start, end) in zip(sentences, spans, strict=True)]
        vectors = static_vectors(words, Path(model))
        return Embeddings(np.stack([vectors, vectors], 1), np.ones(len(words), int))
    checkpoint = model if isinstance(model, Checkpoint) else load_checkpoint(model)
    encoder = checkpoint.encoder
    window = encoder.n_positions if window is None else window
    if not isinstance(window, Integral) or not 3 <= window <= encoder.n_positions:
        raise ValueError(f"window must be from 3 to {encoder.n_positions} pieces; got {window!r}.")

    passages = cut_passages(sentences, spans, checkpoint.tokenizer, window)
    states = np.empty((len(spans), encoder.n_layers + 1, encoder.width), np.float32)
    around = np.empty_like(states) if contexts else None
    n_pieces = np.empty(len(spans), int)
    done = 0
    with progress(verbose) as report:
        for batch in pack_batches(passages):
            report("Embedding words", done, len(spans))
            inputs = batch.pieces, batch.positions, batch.segments
            hidden = _forward(encoder, checkpoint.variables, *inputs)
            rows = [word.row for word in batch.words]
            kept = slice(1 if pooling == "first" else None)
            states[rows] = _means(hidden, [word.places[kept] for word in batch.words])
            if around is not None:
                around[rows] = _means(hidden, [word.context for word in batch.words])
            n_pieces[rows] = [len(word.places) for word in batch.words]
            done += len(rows)
        report("Embedding words", done, len(spans))
    return Embeddings(states, n_pieces, around)


def _means(hidden: Float[Array, "states rows length width"], sets: list[np.ndarray]) -> np.ndarray:
    """The (sets, states, width) means over sets of places."""
    # Pooling on the device spares the transfer of every piece; a fixed size spares compilations.
    calls = -(-len(sets) // _MEANS_PER_CALL)
    shares = np.zeros((calls * _MEANS_PER_CALL, hidden.shape[1] * hidden.shape[2]), np.float32)
    for i, places in enumerate(sets):
        shares[i, places] = 1 / len(places)
    pooled = np.concatenate([_pool(hidden, part) for part in np.split(shares, calls)], axis=1)
    return pooled.swapaxes(0, 1)[: len(sets)]


@jit(0, quick=False)
def _forward(encoder: Encoder, variables: dict[str, Any], *inputs: np.ndarray) -> Any:
    return encoder.apply(variables, *inputs)


@jit(quick=False)
def _pool(
    hidden: Float[Array, "states rows length width"], shares: Float[Array, "sets rows*length"]
) -> Float[Array, "states sets width"]:
    pieces = hidden.reshape(len(hidden), -1, hidden.shape[-1])
    return jax.lax.map(lambda state: jnp.matmul(shares, state, precision="highest"), pieces)
