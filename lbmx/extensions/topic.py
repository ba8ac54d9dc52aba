"""The latent topic block model."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from lbmx.extensions.base import Learnt, SearchedModel, allowed_sizes
from lbmx.extensions.climb import Fit, Start
from lbmx.extensions.corpus import as_corpus
from lbmx.extensions.lda import LDA
from lbmx.extensions.topic_fitter import TopicFitter
from lbmx.inference.engines.base import at_least
from lbmx.models.closed_forms import positive


class TopicBlockModel(SearchedModel):
    """Co-cluster by who writes about what, and in which words.

    A Bernoulli block model says which pairs have a record. Their words come from topics that all
    blocks share, in proportions that belong to the block (Bergé, Bouveyron, Corneli and
    Latouche 2019).

    Parameters
    ----------
    n_clusters : (K, L), or one value for both
        Each is a whole number, a `range`, or "auto". ICL chooses.
    n_topics : int, range or "auto"
    vectorizer : CountVectorizer, optional
        How texts become words: give it `stop_words`, `min_df` or `max_features`. It is cloned.
    engine : "vem" or "cem"
    concentration, topic_prior, word_prior : float
        Those of the Dirichlet priors on the clusters' proportions (for ICL), on a block's topic
        shares, and on a topic's words.
    max_iter : int
        The most iterations of the final run.
    tol : float
        That run stops once its bound rises by less than this many nats per row and column.
    verbose : bool, optional
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    row_labels_, row_proba_, row_weights_, row_order_ : ndarray
        As in `LatentBlockModel`, and likewise for columns. `row_table()` has the names.
    params_ : dict
        `probability` (K, L) of a record; posterior means of `topic_shares` (K, L, Q) and of
        `topics` (Q, V), the most used first.
    vocabulary_ : ndarray
        The V words.
    n_clusters_, n_topics_, elbo_, icl_, history_, n_iter_, converged_, search_

    Examples
    --------
    >>> records = [
    ...     (i, j, "crisp sweet fruit" if i % 2 == j % 2 else "loud slow engine")
    ...     for i in range(8)
    ...     for j in range(6)
    ... ]
    >>> model = TopicBlockModel(random_state=0).fit(records)
    >>> model.n_clusters_, model.n_topics_
    ((2, 2), 2)
    """

    _axes = "row_clusters", "column_clusters", "topics"

    def __init__(
        self,
        n_clusters: Any = "auto",
        n_topics: Any = "auto",
        *,
        vectorizer: Any = None,
        engine: Any = "vem",
        concentration: float = 4.0,
        topic_prior: float = 0.5,
        word_prior: float = 0.5,
        max_iter: int = 500,
        tol: float = 1e-4,
        verbose: int | bool | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.n_topics, self.vectorizer = n_clusters, n_topics, vectorizer
        self.engine, self.concentration = engine, concentration
        self.topic_prior, self.word_prior = topic_prior, word_prior
        self.max_iter, self.tol = max_iter, tol
        self.verbose, self.random_state = verbose, random_state

    def fit(self, X: Any, y: Any = None, *, unobserved: Any = None) -> Self:
        """Find the clusters and the topics.

        Parameters
        ----------
        X : DataFrame or list of (row, column, text)
            A pair may have several records. A missing text is a link with no words. Categorical
            columns also list the rows and columns that have no record.
        y : ignored
        unobserved : DataFrame or list of (row, column), optional
            Missing cells: pairs of which it is unknown whether they have a record.
        """
        settings = self._checked()
        positive(topic_prior=self.topic_prior, word_prior=self.word_prior)
        corpus = as_corpus(X, unobserved, self.vectorizer)
        fitter = TopicFitter(*settings, corpus, LDA(self.topic_prior, self.word_prior))
        topics = allowed_sizes("n_topics", self.n_topics, len(corpus.vocabulary), "distinct words")

        def finish(fit: Fit) -> Fit:
            return fitter.improve(Start(fit.memberships, fit.params), self.max_iter, self.tol)

        allowed = [*self._allowed(corpus.shape), topics]
        self._search(fitter, allowed, finish, corpus.names, corpus.vocabulary)
        return self

    def _numbers(self, fitter: TopicFitter, sizes: list[int]) -> float:
        return sum(fitter.corpus.counts.shape) * (sizes[0] * sizes[1] + sizes[2])

    def _adopt(self, fitted: Learnt) -> None:
        super()._adopt(fitted)
        self.n_topics_, self.vocabulary_ = fitted.fit.sizes[2], fitted.third_axis
        self.params_ = {
            name: x if name == "probability" else x / x.sum(-1, keepdims=True)
            for name, x in fitted.fit.params.items()
        }

    def _items(self, side: int) -> dict[str, np.ndarray]:
        return {"name": self._fitted.names[side]}

    def top_words(self, count: int = 10, *, relevance: float = 0.6) -> pd.DataFrame:
        """Each topic's leading words: a line for each `topic` and `word`, with its `probability`.

        Parameters
        ----------
        count : int
        relevance : float
            At 1, words rank by their probability in the topic; at 0, by its ratio to their
            overall frequency, which hides the words that all topics use.
        """
        check_is_fitted(self)
        at_least(1, count=count)
        if not 0 <= relevance <= 1:
            raise ValueError(f"`relevance` must be from 0 to 1; got {relevance!r}.")
        topics, overall = self.params_["topics"], self._fitted.fit.params["topics"].sum(0)
        words = np.argsort(-topics / overall ** (1 - relevance), kind="stable")[:, :count]
        topic = np.indices(words.shape)[0].ravel()
        return pd.DataFrame(
            {
                "topic": topic,
                "word": self.vocabulary_[words.ravel()],
                "probability": topics[topic, words.ravel()],
            }
        )
