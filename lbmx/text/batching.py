"""From words in sentences to batches of pieces, in a few fixed shapes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

# Each (rows, length) compiles once, so there are few lengths, and short texts share a row.
_LENGTHS = (128, 256, 512)
_PIECES_PER_BATCH = 1024
# A word's context is its sentence, and about as much of a longer text.
_REACH = 64
_SPACE_MARKER = "\u2581"


class Occurrence(NamedTuple):
    """A word's row in the input, and places in a passage or in a flattened batch."""

    row: int
    places: np.ndarray  # of its own pieces
    context: np.ndarray  # of the pieces near it, its own among them

    def moved(self, by: int) -> "Occurrence":
        return Occurrence(self.row, self.places + by, self.context + by)


Passages = dict[tuple[int, ...], list[Occurrence]]


@dataclass(frozen=True)
class Batch:
    """The three (rows, length) inputs of `Encoder`, and the words in them."""

    pieces: np.ndarray
    positions: np.ndarray
    segments: np.ndarray
    words: list[Occurrence]


def cut_passages(
    sentences: Sequence[str], spans: np.ndarray, tokenizer: Any, window: int
) -> Passages:
    """The distinct sequences of at most `window` pieces to encode, each with its words."""
    index = {sentence: i for i, sentence in enumerate(dict.fromkeys(sentences))}
    encoded = tokenizer(
        list(index), add_special_tokens=False, return_offsets_mapping=True, verbose=False
    )
    offsets = [np.reshape(pairs, (-1, 2)).T for pairs in encoded["offset_mapping"]]
    # A piece that is only a space belongs to no word. RoBERTa gives it an empty span, but
    # XLM-RoBERTa gives it the span of the next character.
    spaces = [np.array(encoded.tokens(i), str) == _SPACE_MARKER for i in range(len(index))]
    room = window - 2
    passages = defaultdict(list)
    for row, (sentence, (start, end)) in enumerate(zip(sentences, spans, strict=True)):
        pieces = encoded["input_ids"][index[sentence]]
        starts, ends = offsets[index[sentence]]
        is_text = (starts < ends) & ~spaces[index[sentence]]
        places = np.flatnonzero((starts < end) & (ends > start) & is_text)
        if not places.size:
            raise ValueError(f"Row {row}: the tokenizer drops all of {sentence[start:end]!r}.")
        if places[-1] - places[0] >= room:
            raise ValueError(
                f"Row {row}: the word has {places[-1] - places[0] + 1} pieces, and the window "
                f"holds {room}."
            )
        left = _window_start(places[0], places[-1] + 1, len(pieces), room)
        passage = (tokenizer.cls_token_id, *pieces[left : left + room], tokenizer.sep_token_id)
        context = np.arange(left, left + len(passage) - 2)
        context = context[(context >= places[0] - _REACH) & (context <= places[-1] + _REACH)]
        passages[passage].append(Occurrence(row, places, context).moved(1 - left))
    return dict(passages)


def _window_start(first: int, stop: int, length: int, room: int) -> int:
    """Where a window that is nearly centred on the pieces `first:stop` begins."""
    # Windows start on a grid, so that the words of one long text share them.
    step = max(room // 4, 1)
    left = round((first + stop - room) / 2 / step) * step
    return int(max(min(max(left, stop - room), first, length - room), 0))


def pack_batches(passages: Passages) -> Iterator[Batch]:
    """Put each passage in the shortest bucket that holds it, and fill that bucket's rows."""
    buckets = defaultdict(list)
    for passage in passages:
        fitting = (length for length in _LENGTHS if length >= len(passage))
        buckets[next(fitting, -(-len(passage) // _LENGTHS[-1]) * _LENGTHS[-1])].append(passage)
    for length, members in buckets.items():
        rows = _fill_rows(members, length)
        # A small job takes a small batch; every batch of a bucket has the same shape.
        height = min(max(_PIECES_PER_BATCH // length, 1), 1 << (len(rows) - 1).bit_length())
        for top in range(0, len(rows), height):
            yield _lay_out(rows[top : top + height], (height, length), passages)


def _fill_rows(members: list[tuple[int, ...]], length: int) -> list[list[tuple[int, ...]]]:
    """Best-fit bin packing, longest first, which leaves almost no padding."""
    rows: list[list[tuple[int, ...]]] = []
    with_room: list[list[int]] = [[] for _ in range(length + 1)]
    for passage in sorted(members, key=len, reverse=True):
        room = next((r for r in range(len(passage), length) if with_room[r]), length)
        if room == length:
            with_room[length].append(len(rows))
            rows.append([])
        row = with_room[room].pop()
        rows[row].append(passage)
        with_room[room - len(passage)].append(row)
    return rows


def _lay_out(
    rows: list[list[tuple[int, ...]]], shape: tuple[int, int], passages: Passages
) -> Batch:
    # Segment 0 is the padding, which so attends to itself alone, whatever its id.
    pieces, positions, segments = np.zeros((3, shape[0] * shape[1]), np.int32)
    words = []
    for i, row in enumerate(rows):
        left = i * shape[1]
        for segment, passage in enumerate(row, start=1):
            here = slice(left, left + len(passage))
            pieces[here], positions[here], segments[here] = passage, range(len(passage)), segment
            words += [word.moved(left) for word in passages[passage]]
            left = here.stop
    return Batch(pieces.reshape(shape), positions.reshape(shape), segments.reshape(shape), words)
