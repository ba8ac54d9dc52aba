"""The number of topics, which is a size but no label set: chosen at given labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from lbmx.data.arrays import one_hot
from lbmx.data.corpus import Corpus
from lbmx.inference.partitions import Partition, padded
from lbmx.model.cells.words import WordCells, fit_topics
from lbmx.model.solvers.augmented import statistics_of
from lbmx.selection.starting.kmeans import kmeans

_GROUPS, _RANK = 12, 8
_GROWTHS = 3
_PATIENCE = 3  # numbers of topics past the best


class Topics(NamedTuple):
    bound: float
    shares: np.ndarray
    words: np.ndarray


def word_groups(corpus: Corpus, rng: np.random.Generator) -> np.ndarray:
    """Groups of words that go together, in a link, a row or a column."""
    links = np.arange(corpus.counts.shape[0])
    pooled = (
        sp.csr_array((np.ones(len(links)), (end, links))) @ corpus.counts for end in corpus.ends
    )
    texts = sp.vstack([corpus.counts, *pooled], "csr")
    rows, columns = (sp.diags_array((x + x.mean()) ** -0.5) for x in (texts.sum(1), texts.sum(0)))
    seed = int(rng.integers(2**31))
    _, values, right = randomized_svd(
        rows @ texts @ columns, min(_RANK, *texts.shape), random_state=seed
    )
    # The first direction is only the words' frequency.
    points = normalize((right.T * values)[:, min(1, len(values) - 1) :])
    return kmeans(points, min(_GROUPS, len(points)), rng)


def _seeds(words: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Groups of blocks with like words; beyond one topic a block, noisy copies."""
    groups = kmeans(np.sqrt(normalize(words, "l1")), min(count, len(words)), rng)
    topics = np.resize(np.eye(groups.max() + 1)[groups].T @ words, (count, words.shape[1]))
    return topics * rng.gamma(20, 1 / 20, topics.shape)


def choose_topics(
    cells: WordCells, partition: Partition, allowed: Sequence[int], rng: np.random.Generator
) -> dict[int, Topics]:
    """The best fit of the blocks' words at each number of topics, up to a little past the best."""
    table = statistics_of(cells, *map(one_hot, partition.labels, padded(partition.sizes, 4)))
    words, found = np.asarray(table, float).reshape(-1, table.shape[2]), dict[int, Topics]()
    filled, prior = words[words.any(1)], float(cells.word_prior)

    def best(starts: list[np.ndarray]) -> Topics:
        fits = (Topics(*fit_topics(cells.starting(start), table)) for start in starts)
        return max(fits, key=lambda fit: fit.bound)

    for place, count in enumerate(allowed):
        starts = [_seeds(filled, count, rng) + prior for _ in range(1 + (count > 1))]
        if last := found.get(count - 1):
            # The blocks that the topics explain worst lend the new one the words that they miss.
            fitted = last.shares.reshape(len(words), -1) @ last.words
            misfit = (xlogy(words, normalize(words, "l1")) - words * np.log(fitted)).sum(1)
            missed = np.maximum(words - words.sum(1, keepdims=True) * fitted, 0)
            for block in np.argsort(-misfit)[:_GROWTHS]:
                starts.append(np.vstack([last.words, missed[block] + prior / words.shape[1]]))
        found[count] = best(starts)
        if place - allowed.index(max(found, key=lambda size: found[size].bound)) >= _PATIENCE:
            break
    # On the way back, each number tries the next one's topics, less one of the least used.
    for count in sorted(found, reverse=True):
        if more := found.get(count + 1):
            use = words.sum(1) @ more.shares.reshape(len(words), -1)
            starts = [np.delete(more.words, topic, 0) for topic in np.argsort(use)[:_GROWTHS]]
            found[count] = max(found[count], best(starts), key=lambda fit: fit.bound)
    return found
