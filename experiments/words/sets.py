"""Word sets drawn from a pool of WordNet classes, which is split in two halves by class."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

# The five classes nearest to those that shaped `Recipe()` are for development. The rest were
# placed at random.
HALVES = {
    "development": {
        "noun": "act artifact body event food location object plant substance",
        "verb": "cognition creation perception possession social",
    },
    "held-out": {
        "noun": "attribute cognition communication feeling group phenomenon possession state",
        "verb": "body change competition consumption contact",
    },
}
KINDS = {"nouns": ["noun"], "mixed": ["noun", "verb"], "verbs": ["verb"]}
FEWEST_CLASSES, MOST_CLASSES = 3, 8


@dataclass(frozen=True)
class WordSet:
    """Rows of the pool, and how they were drawn."""

    rows: np.ndarray
    kind: str
    sizes: str
    n_classes: int


def draw_sets(labels: np.ndarray, half: str, count: int, seed: int = 0) -> Iterator[WordSet]:
    """Sets of nouns, of both and of verbs in turn, with equal and unequal classes in turn.

    Equal classes have 60 to 150 words, or all that the pool has. Unequal ones have from a fifth of
    the pool's words to all of them, evenly spaced on a log scale.
    """
    for i in range(count):
        rng = np.random.default_rng([seed, i])
        kind, sizes = list(KINDS)[i % 3], ("equal", "unequal")[i % 2]
        names = [f"{part}.{name}" for part in KINDS[kind] for name in HALVES[half][part].split()]
        k = int(rng.integers(FEWEST_CLASSES, min(MOST_CLASSES, len(names)) + 1))
        chosen = rng.choice(names, k, replace=False)
        while len({name.split(".")[0] for name in chosen}) < len(KINDS[kind]):
            chosen = rng.choice(names, k, replace=False)
        members = [rng.permutation(np.flatnonzero(labels == name)) for name in chosen]
        if sizes == "equal":
            counts = np.full(k, min(rng.integers(60, 151), *map(len, members)))
        else:
            counts = np.ceil(np.geomspace(0.2, 1, k) * list(map(len, members))).astype(int)
        rows = np.concatenate([rows[:n] for rows, n in zip(members, counts, strict=True)])
        yield WordSet(rng.permutation(rows), kind, sizes, k)
