"""Latent Dirichlet allocation on a few long documents: the blocks' pooled words."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

_FIRST_STEPS = 10


def _expected_log(factor: np.ndarray) -> np.ndarray:
    return digamma(factor) - digamma(factor.sum(-1, keepdims=True))


def _divergence(factor: np.ndarray, logs: np.ndarray, prior: float) -> float:
    """Kullback-Leibler, from Dirichlet factors to their symmetric prior."""
    size = factor.shape[-1]
    own = gammaln(factor.sum(-1)) + ((factor - prior) * logs - gammaln(factor)).sum(-1)
    return float((own - gammaln(size * prior) + size * gammaln(prior)).sum())


def word_law(shares: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """The bound on each word's log-probability in each document, with its topic summed out."""
    return np.log(np.exp(_expected_log(shares)) @ np.exp(_expected_log(topics)) + 1e-300)


@dataclass(frozen=True)
class LDA:
    """`shares` (documents, Q) and `topics` (Q, V) are the parameters of Dirichlet factors."""

    share_prior: float
    word_prior: float

    def step(
        self, counts: np.ndarray, shares: np.ndarray, topics: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The bound on the words' log-probability at these factors, and their update."""
        logs = _expected_log(shares), _expected_log(topics)
        left, right = map(np.exp, logs)
        chances = left @ right + 1e-300
        bound = float(np.vdot(counts, np.log(chances)))
        bound -= _divergence(shares, logs[0], self.share_prior)
        bound -= _divergence(topics, logs[1], self.word_prior)
        ratios = counts / chances
        return (
            bound,
            self.share_prior + left * (ratios @ right.T),
            self.word_prior + right * (left.T @ ratios),
        )

    def first_shares(self, counts: np.ndarray, topics: np.ndarray) -> np.ndarray:
        """Shares that suit these topics, so that the first step does not blur them."""
        right, shares = np.exp(_expected_log(topics)), np.ones((len(counts), len(topics)))
        for _ in range(_FIRST_STEPS):
            left = np.exp(_expected_log(shares))
            shares = self.share_prior + left * (counts / (left @ right + 1e-300) @ right.T)
        return shares

    def fit(
        self, counts: np.ndarray, shares: np.ndarray, topics: np.ndarray, steps: int, tol: float
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The best bound met, with its factors.

        Plain updates crawl along the directions that only the priors settle, so steps lengthen
        while they gain, and fall back to a plain one when they do not.
        """
        best, plain, reach = (-np.inf, shares, topics), (shares, topics), 1.0
        for _ in range(steps):
            bound, *update = self.step(counts, shares, topics)
            if reach > 1 and not bound >= best[0]:
                (shares, topics), reach = plain, 1.0
                continue
            gain, best, plain = bound - best[0], (bound, shares, topics), (update[0], update[1])
            if gain < tol and reach > 2:
                break
            reach *= 1.5
            shares = np.maximum(shares + reach * (plain[0] - shares), plain[0] / 2)
            topics = np.maximum(topics + reach * (plain[1] - topics), plain[1] / 2)
        return best
