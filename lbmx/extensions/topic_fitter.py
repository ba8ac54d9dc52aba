"""Variational EM for the latent topic block model, by sparse products on the host."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.special import entr, xlogy
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from lbmx.extensions.climb import Fit, Fitter, Pair, Sizes, Start, hardened, ordered, without_empty
from lbmx.extensions.corpus import Corpus
from lbmx.extensions.lda import LDA, word_law
from lbmx.models.categorical import Bernoulli
from lbmx.models.proportions import Proportions
from lbmx.search.kmeans import kmeans

_LINKS = Bernoulli(1.0)
_DIRECTIONS = 8  # of the texts' embedding
_LDA_STEPS, _LDA_TOL = 25, 0.02  # in one M step


@dataclass
class TopicFitter(Fitter):
    """Sizes are (K, L, Q). The parameters `topic_shares` and `topics` are Dirichlet factors."""

    corpus: Corpus
    lda: LDA

    def __post_init__(self) -> None:
        self._links = self.corpus.layer(np.ones(len(self.corpus.ends[0])))
        each = np.arange(self._links.nnz)
        self._owners = [
            sp.csr_array((np.ones(len(each)), (ends, each)), (length, len(each)))
            for ends, length in zip(self.corpus.ends, self.corpus.shape, strict=True)
        ]

    def _view(self, side: int, other: np.ndarray) -> np.ndarray:
        """(2, items, clusters): each item's observed pairs, and its links."""
        hidden, links = (
            (x.T if side else x) @ other for x in (self.corpus.unobserved, self._links)
        )
        return np.stack([other.sum(0) - hidden, links])

    def _sums(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The blocks' pairs and links, (2, K, L), and their words, (K L, V)."""
        i, j = self.corpus.ends
        inside = (rows[i, :, None] * columns[j, None, :]).reshape(len(i), -1)
        return rows.T @ self._view(0, columns), (self.corpus.counts.T @ inside).T.copy()

    def _update(
        self, memberships: Pair, weights: Pair, distribution: np.ndarray, words: np.ndarray
    ) -> Pair:
        """The rows given the columns, then the columns. One pass over the words serves both."""
        table, new = (
            (self.corpus.counts @ words.T).reshape(-1, *distribution.shape[1:]),
            list(memberships),
        )
        for side in 0, 1:
            other = new[1 - side]
            scores = self._owners[side] @ np.einsum(
                "ekl,el->ek", table, other[self.corpus.ends[1 - side]]
            )
            scores += (self._view(side, other) @ distribution.swapaxes(1, 2)).sum(0)
            new[side] = self.assign(scores + np.log(np.maximum(weights[side], 1e-300)))
            table, distribution = table.swapaxes(1, 2), distribution.swapaxes(1, 2)
        return new[0], new[1]

    def improve(self, start: Start, steps: int, tol: float) -> Fit:
        memberships, topics, history = start.memberships, start.params["topics"], list[float]()
        while True:
            sums, words = self._sums(*memberships)
            if not history:
                shares = self.lda.first_shares(words, topics)
            bound, shares, topics = self.lda.fit(words, shares, topics, _LDA_STEPS, _LDA_TOL)
            params = _LINKS.estimate(sums, None, "likelihood")
            distribution, weights = (
                _LINKS.natural(params),
                (memberships[0].mean(0), memberships[1].mean(0)),
            )
            for each, share in zip(memberships, weights, strict=True):
                bound += len(each) * xlogy(share, share).sum() + entr(each).sum()
            history.append(bound + (sums * distribution).sum())
            converged = len(history) > 1 and history[-1] - history[-2] < tol * sum(
                self.corpus.shape
            )
            if converged or len(history) >= steps:
                break
            memberships = self._update(memberships, weights, distribution, word_law(shares, topics))
        if fuller := without_empty(memberships):
            return self.improve(Start(fuller, {"topics": topics}), steps, tol)
        icl, order = self._icl(memberships, shares, topics), np.argsort(-topics.sum(1))
        sizes = *sums.shape[1:], len(topics)
        params |= {"topic_shares": shares[:, order].reshape(sizes), "topics": topics[order]}
        fit = Fit(memberships, weights, params, sizes, icl, np.array(history), bool(converged))
        return ordered(fit, ("probability", "topic_shares"))

    def _icl(self, memberships: Pair, shares: np.ndarray, topics: np.ndarray) -> float:
        """log p(links, labels) exactly, plus the bound on log p(words | labels)."""
        hard = [hardened(each) for each in memberships]
        sums, words = self._sums(*hard)
        total = self.lda.fit(words, shares, topics, _LDA_STEPS, _LDA_TOL)[0]
        for counts in (each.sum(0) for each in hard):
            total += Proportions(self.concentration).count_evidence(counts)
        return float(total + _LINKS.evidence_terms(sums).sum())

    def _leading(self, matrix: sp.csr_array, rank: int) -> np.ndarray:
        rank, seed = min(rank, *matrix.shape), int(self.rng.integers(2**31))
        vectors, values, _ = randomized_svd(matrix, rank, random_state=seed)
        return vectors * values

    @cached_property
    def _layers(self) -> list[sp.csr_array]:
        """The links, then their texts' principal coordinates, in comparable units of noise."""
        texts = self._leading(normalize(self.corpus.counts.sqrt()), _DIRECTIONS + 1)
        worded = self.corpus.counts.sum(1) > 0
        texts = (texts - texts[worded].mean(0)) * worded[:, None]
        texts /= np.sqrt(texts.var(0).mean()) + 1e-6
        return [self._links, *map(self.corpus.layer, texts.T)]

    def _embeddings(self, side: int, sizes: Sizes) -> Iterator[np.ndarray]:
        """Of the links and the texts together, of the texts, of the links, and of pooled words.

        Q topics span Q of the texts' coordinates, and the others would only add noise.
        """
        links, *texts = (x.T if side else x for x in self._layers[: 1 + max(sizes[2], 2)])
        yield self._leading(sp.hstack([links, *texts], "csr"), sizes[side])
        yield normalize(self._leading(sp.hstack(texts, "csr"), sizes[side]))
        yield normalize(self._leading(links, sizes[side]))
        pooled = normalize((self._owners[side] @ self.corpus.counts).sqrt())
        yield normalize(self._leading(pooled, max(min(sizes[side], sizes[2]), 2)))

    def _seed_topics(self, words: np.ndarray, count: int) -> np.ndarray:
        """Groups of blocks with like words; beyond one topic a block, noisy copies."""
        groups = kmeans(np.sqrt(normalize(words, "l1")), min(count, len(words)), self.rng)
        topics = np.resize(np.eye(groups.max() + 1)[groups].T @ words, (count, words.shape[1]))
        return self.lda.word_prior + topics * self.rng.gamma(20, 1 / 20, topics.shape)

    def starts(self, sizes: Sizes) -> Iterator[Start]:
        for views in zip(self._embeddings(0, sizes), self._embeddings(1, sizes), strict=True):
            rows, columns = (
                np.eye(size)[kmeans(points, size, self.rng)]
                for points, size in zip(views, sizes, strict=False)
            )
            topics = self._seed_topics(self._sums(rows, columns)[1], sizes[2])
            yield Start((rows, columns), {"topics": topics})

    def features(self, fit: Fit, side: int) -> np.ndarray:
        other = fit.memberships[1 - side]
        sums = [(x.T if side else x) @ other for x in self._layers]
        pairs = self._view(side, other)[0] + 1e-3
        return np.hstack([x / pairs * np.sqrt(pairs.mean(0)) for x in sums])

    def moves(self, fit: Fit, axis: int, grow: bool) -> Iterator[Start]:
        if axis < 2:
            yield from super().moves(fit, axis, grow)
            return
        words, topics = self._sums(*fit.memberships)[1], fit.params["topics"]
        yield Start(
            fit.memberships, {"topics": self._seed_topics(words, len(topics) + 2 * grow - 1)}
        )
        if grow:
            # The block that the topics explain worst lends its words to the new one.
            distribution = word_law(fit.params["topic_shares"].reshape(len(words), -1), topics)
            misfit = (xlogy(words, normalize(words, "l1")) - words * distribution).sum(1)
            topics = np.vstack([topics, words[misfit.argmax()] + self.lda.word_prior])
        else:
            roots = np.sqrt(normalize(topics, "l1"))
            a, b = divmod(int((np.triu(roots @ roots.T + 1, 1)).argmax()), len(topics))
            joined = topics[a] + topics[b] - self.lda.word_prior
            topics = np.vstack([np.delete(topics, [a, b], 0), np.maximum(joined, topics[a])])
        yield Start(fit.memberships, {"topics": topics})
