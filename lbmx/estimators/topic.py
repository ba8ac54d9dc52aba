"""The latent topic block model."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from lbmx.arguments import at_least, one_of, positive
from lbmx.data.corpus import Corpus, as_corpus
from lbmx.data.named import NamedMatrix
from lbmx.estimators import texts
from lbmx.estimators.base import BlockModel
from lbmx.estimators.given import Given
from lbmx.estimators.lbm import LatentBlockModel
from lbmx.estimators.searched import Tick
from lbmx.estimators.settings import allowed_sizes
from lbmx.estimators.three_way import ThreeWayModel, rough
from lbmx.model.cells.words import WordCells
from lbmx.model.proportions import Proportions
from lbmx.model.solvers.updates import item_scores
from lbmx.results.explanation import about_level
from lbmx.results.placing import memberships
from lbmx.results.result import FitResult
from lbmx.selection import fitting
from lbmx.selection.judging.choosing import Fit
from lbmx.selection.spec import ModelSpec
from lbmx.selection.starting.topics import choose_topics, word_groups
from lbmx.selection.task import Task, make_task

_ROUNDS = 3  # of choosing the clusters at given topics, then the topics at given clusters


def _candidates(scores: dict, outcome: fitting.Outcome, topics: int, judged: bool) -> pd.DataFrame:
    """A line for each number of topics that was tried at the chosen numbers of clusters."""
    sizes = outcome.solution.sizes
    fits = float(outcome.criterion == "icl") if judged and outcome.criterion else np.nan
    return pd.DataFrame(
        {
            "model": f"links, and words from {count} topic{'s' * (count > 1)}",
            "clusters": float(sizes[0]),
            "icl": icl,
            "fits": fits if count == topics else np.nan,
            "neighbours": outcome.scores.get(sizes[0], np.nan) if count == topics else np.nan,
            "chosen": count == topics,
        }
        for (*own, count), icl in sorted(scores.items())
        if tuple(own) == sizes
    )


@dataclass(eq=False, repr=False)
class TopicBlockModel(ThreeWayModel):
    """Co-cluster by who writes about what, and in which words.

    A Bernoulli block model says which pairs have a record. Their words come from topics that all
    blocks share, in proportions that belong to the block (Bergé, Bouveyron, Corneli and
    Latouche 2019).

    Parameters
    ----------
    n_clusters : (K, L), or one value for both
        Each is a whole number, a `range`, or "auto".
    n_topics : int, range or "auto"
        The number Q of topics, which ICL chooses.
    vectorizer : CountVectorizer, optional
        How texts become words: give it `stop_words`, `min_df` or `max_features`. It is cloned.
    engine : str, engine or list
        As in `LatentBlockModel`.
    criterion : "auto" or "icl"
        What chooses the numbers of clusters. "auto" is ICL where the model fits, and elsewhere
        the rows' neighbours.
    concentration, topic_prior, word_prior : float
        Those of the Dirichlet priors on the clusters' proportions (for ICL), on a block's topic
        shares, and on a topic's words.
    max_iter : int
        The most iterations of the final run. At this default, a sampler keeps its own schedule.
    tol : float
        That run stops once its bound rises by less than this many nats per row and column.
    verbose, random_state
        As in `LatentBlockModel`.

    Attributes
    ----------
    row_labels_, row_proba_, row_weights_, row_order_ : ndarray
        As in `LatentBlockModel`, and likewise for columns. `row_table()` has the names.
    params_ : dict
        `probability` (K, L) of a record; posterior means of `topic_shares` (K, L, Q) and of
        `topics` (Q, V), the most used first.
    vocabulary_ : ndarray
        The V words.
    n_topics_ : int
        The number Q of topics.
    n_clusters_, elbo_, icl_, criteria_, history_, n_iter_, converged_, search_, levels_, draws_
        As in `LatentBlockModel`. The bound and the criteria integrate the shares and topics out.
    candidates_, explanation_, criterion_
        Likewise. There is a candidate for each number of topics.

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

    _usual_iterations = 500

    n_clusters: Any = "auto"
    n_topics: Any = "auto"
    _: KW_ONLY
    vectorizer: Any = None
    engine: Any = "vem"
    criterion: str = "auto"
    concentration: float = 4.0
    topic_prior: float = 0.5
    word_prior: float = 0.5
    max_iter: int = 500
    tol: float = 1e-4
    verbose: int | bool | None = None
    random_state: Any = None

    def fit(self, X: Any, y: Any = None, *, unobserved: Any = None) -> Self:
        """Find the clusters and the topics.

        Parameters
        ----------
        X : DataFrame or list of (row, column, text)
            A pair may have several records. A missing text is a link with no words. Categorical
            columns also list the rows and columns that have no record.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        unobserved : DataFrame or list of (row, column), optional
            Missing cells: pairs of which it is unknown whether they have a record.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, unobserved)

    def _given(self, X: Any, unobserved: Any) -> Given:
        positive(topic_prior=self.topic_prior, word_prior=self.word_prior)
        one_of("criterion", self.criterion, ("auto", "icl"))
        corpus = as_corpus(X, unobserved, self.vectorizer)
        least = self._allowed_topics(corpus)[0]
        return self._given_cells(
            corpus,
            "texts",
            {"words": corpus.vocabulary, "unobserved": np.array(corpus.unobserved.nonzero())},
            lambda k, l: sum(corpus.counts.shape) * (k * l + least),
        )

    def _allowed_topics(self, corpus: Corpus) -> Any:
        count = len(corpus.vocabulary)
        return allowed_sizes(self.n_topics, count, "distinct words", 1, "n_topics")

    def _search(
        self, given: Given, spec: ModelSpec, rng: np.random.Generator, tick: Tick
    ) -> FitResult:
        """The judge tries the stand-ins, and then topics and clusters take turns."""
        groups = word_groups(given.data, np.random.default_rng(0))
        task = self._words_task(given.data, groups)
        allowed, cells = self._allowed_topics(given.data), task.problem.parts[1]
        scores: dict[tuple[int, ...], float] = {}
        assert isinstance(cells, WordCells)
        found = fitting.fit(texts.on_trial(task, given.data, groups), rough(spec), rng, tick)
        count = 0
        spec, by_icl = replace(spec, criterion="icl"), found.criterion in ("icl", None)
        for turn in range(_ROUNDS + 1):
            fits = choose_topics(cells, found.solution.partition, allowed, rng)
            best = max(fits, key=lambda size: fits[size].bound)
            if count in fits and not found.interrupted:
                others = found.solution.criteria["icl"] - fits[count].bound
                scores |= {(*found.solution.sizes, q): others + x.bound for q, x in fits.items()}
            if best == count or turn == _ROUNDS or (count and found.interrupted):
                break
            count, trial = best, texts.with_words(task, cells.starting(fits[best].words))
            if not found.interrupted:
                if by_icl:
                    found = fitting.fit(trial, rough(spec), rng, tick)
                else:
                    found = fitting.refit(trial, rough(spec), found, rng, tick)
                scores |= {(*x.sizes, count): x.criteria["icl"] for x in found.visited}
        outcome, settled = found, best == count and not found.interrupted
        if not (settled and spec == replace(rough(spec), max_iter=self._usual_iterations)):
            task = texts.with_words(task, cells.starting(fits[best].words))
            outcome = fitting.refit(task, spec, found, rng, tick, found.visited if settled else ())
        solution, corpus = outcome.solution, given.data
        own = (z[end] for z, end in zip(solution.partition.labels, corpus.ends, strict=True))
        used = corpus.counts.sum(1) @ solution.params[1]["topic_shares"][(*own, slice(best))]
        scores[*solution.sizes, best] = solution.criteria["icl"]
        frequencies = corpus.counts.sum(0) + best * self.word_prior
        extras = {
            "visited": scores,
            "topic_order": np.argsort(-used),
            "word_frequencies": frequencies,
            "candidates": _candidates(scores, outcome, best, self.criterion == "auto"),
        }
        given = replace(given, extras=given.extras | extras)
        return replace(given.result(Fit((), outcome)), explanation=about_level(outcome.criterion))

    def _params(self, params: tuple[dict, ...]) -> dict[str, np.ndarray]:
        order, own = self._fitted.extras["topic_order"], params[1]
        shares, topics = own["topic_shares"][..., order], own["topics"][..., 0, 0, order, :]
        return {"probability": params[0]["probability"].astype(float)} | {
            name: x / x.sum(-1, keepdims=True, dtype=float)
            for name, x in (("topic_shares", shares), ("topics", topics))
        }

    def _adopt(self, fitted: FitResult) -> None:
        super()._adopt(fitted)
        self.n_topics_, self.vocabulary_ = len(self.params_["topics"]), fitted.extras["words"]

    @property
    def _priors(self) -> tuple[float, float]:
        return self.topic_prior, self.word_prior

    def _words_task(self, corpus: Corpus, groups: np.ndarray | None = None) -> Task:
        groups = word_groups(corpus, np.random.default_rng(0)) if groups is None else groups
        return make_task(texts.terms(corpus, self._priors, groups), Proportions(self.concentration))

    def _corpus(self, X: Any) -> Corpus:
        """The fitted records."""
        names = self._fitted.row_names, self._fitted.column_names
        places = self._fitted.extras.get("unobserved", ())
        hidden = zip(*(own[at] for own, at in zip(names, places, strict=False)), strict=True)
        return as_corpus(X, list(hidden), self.vectorizer, names, self.vocabulary_)

    def _task(self, X: Any, covariates: Any) -> Task:
        return self._words_task(self._corpus(X))

    def _resampler(self, X: Any) -> Callable[[Sequence[np.ndarray]], tuple[Task, np.ndarray]]:
        corpus = self._corpus(X)

        def within(picks: Sequence[np.ndarray]) -> tuple[Task, np.ndarray]:
            task = self._words_task(corpus.within(*picks))
            return replace(task, problem=task.proposal), picks[0]

        return within

    def _flat(self) -> BlockModel:
        return LatentBlockModel()._with(texts.links_fit(self._fitted))

    def _plain_tables(self, X: Any) -> dict[str, tuple[BlockModel, NamedMatrix]]:
        corpus = self._corpus(X)
        words = LatentBlockModel()._with(texts.words_fit(self._fitted, corpus, self.params_))
        return {
            "links": (self._flat(), NamedMatrix(texts.links(corpus).values)),
            "words": (words, NamedMatrix(corpus.counts)),
        }

    def predict_proba(self, X: Any, *, unobserved: Any = None) -> np.ndarray:
        """The memberships of new rows, from their records on the fitted columns.

        Parameters
        ----------
        X, unobserved
            As in `fit`. Words that the fit did not see are left out.

        Returns
        -------
        (new rows, K) array
            In the order in which the rows first come in X, or that of their categories.
        """
        fitted, solution = self._fitted, self._fitted.solution
        names = None, fitted.column_names
        corpus = as_corpus(X, unobserved, self.vectorizer, names, self.vocabulary_)
        with self._precision():
            pairs = zip(texts.terms(corpus, self._priors, None), solution.params, strict=True)
            scores = [
                np.asarray(item_scores(term.encoded.cells, 0, solution.memberships[1], own), float)
                for term, own in pairs
            ]
        return memberships(fitted, 0, sum(scores) + np.log(self.row_weights_))

    def predict(self, X: Any, *, unobserved: Any = None) -> np.ndarray:
        """The most probable cluster of each new row.

        Parameters
        ----------
        X, unobserved
            As in `predict_proba`.

        Returns
        -------
        (n,) ndarray
            Each one's cluster, from 0.
        """
        return self.predict_proba(X, unobserved=unobserved).argmax(1)

    def top_words(self, count: int = 10, *, relevance: float = 0.6) -> pd.DataFrame:
        """The leading words of each topic.

        Parameters
        ----------
        count : int
            The number of words for each topic.
        relevance : float
            At 1, words rank by their probability in the topic; at 0, by its ratio to their
            overall frequency, which hides the words that all topics use.

        Returns
        -------
        DataFrame
            A line for each `topic` and `word`, with the word's `probability` in that topic.
        """
        overall = np.asarray(self._fitted.extras["word_frequencies"])
        at_least(1, count=count)
        if not 0 <= relevance <= 1:
            raise ValueError(f"`relevance` must be from 0 to 1; got {relevance!r}.")
        topics = self.params_["topics"]
        words = np.argsort(-topics / overall ** (1 - relevance), kind="stable")[:, :count]
        topic, word = np.indices(words.shape)[0].ravel(), words.ravel()
        found = {"topic": topic, "word": self.vocabulary_[word], "probability": topics[topic, word]}
        return pd.DataFrame(found)
