"""From a corpus to the terms of a fit, and from a fit to plain tables of its links and words."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from lbmx.data.arrays import one_hot
from lbmx.data.corpus import Corpus
from lbmx.data.matrix import Matrix
from lbmx.data.operators.stacking import Placement
from lbmx.families import bernoulli, poisson
from lbmx.families.closed_forms import Units
from lbmx.model.cells.words import WordCells, grouped_words
from lbmx.model.effects.values import BATCHES, Effects
from lbmx.model.encoding import Encoded, Encoding, encode
from lbmx.results.result import FitResult, Part, Table
from lbmx.selection.solution import Solution
from lbmx.selection.task import Task, Term

_STEPS = 50  # of EM
_TESTED = 400, 200  # the rows and the columns with most links, whose words the judge tests


def links(corpus: Corpus) -> Matrix:
    return Matrix(corpus.layer(np.ones(len(corpus.ends[0]))) + corpus.unobserved * np.nan)


def terms(corpus: Corpus, priors: tuple[float, float], groups: np.ndarray | None) -> list[Term]:
    """The links, and their words; with `groups` of words, their stand-in too."""
    matrix = links(corpus)
    linked = encode(matrix, Encoding(bernoulli(), Units()), {}, Placement())
    cells: Any = WordCells.of(corpus, *priors)
    words = Encoded(cells, Encoding(cells.family, Units()), 0.0, len(corpus.ends[0]))
    stand_ins = [] if groups is None else [grouped_words(corpus, groups)]
    return [Term.of(matrix, linked, (0, 1), Placement()), Term(words, (0, 1), False, stand_ins)]


def with_words(task: Task, cells: Any) -> Task:
    return replace(task, problem=replace(task.problem, parts=(task.problem.parts[0], cells)))


def on_trial(task: Task, corpus: Corpus, groups: np.ndarray) -> Task:
    """The stand-in as a task. A link's cell, as the judge tests it, is its groups' shares."""
    busiest = (
        np.sort(np.argsort(-np.bincount(end), kind="stable")[:most])
        for end, most in zip(corpus.ends, _TESTED, strict=True)
    )
    sources = [
        pd.Index(own).get_indexer(range(n)) for own, n in zip(busiest, corpus.shape, strict=True)
    ]
    counts = corpus.counts @ one_hot(groups, groups.max() + 1)
    i, j = (at[end] for at, end in zip(sources, corpus.ends, strict=True))
    kept = (i >= 0) & (j >= 0) & counts.any(1)
    shares = np.full((*(at.max() + 1 for at in sources), counts.shape[1]), np.nan, np.float32)
    shares[i[kept], j[kept]] = counts[kept] / counts[kept].sum(1, keepdims=True)
    cells, seen = task.proposal.parts[1], Matrix(shares) if kept.any() else None
    encoding = Encoding(cells.family, Units())
    words = Encoded(cells, encoding, 0.0, task.encoded[1].observed, seen, sources=sources)
    return replace(task, problem=task.proposal, encoded=(task.encoded[0], words))


def links_fit(fitted: FitResult) -> FitResult:
    """The fit of the links alone."""
    solution = fitted.solution.restricted((0, 1), slice(1))
    part = Part(None, None, fitted.terms[0].encoding)
    return FitResult.of(replace(fitted.table, parts=(part,), kind="cells"), solution)


def words_fit(fitted: FitResult, corpus: Corpus, params: dict) -> FitResult:
    """The fit of the links' counts of words, each link with its row's cluster and its block's mean.

    A word's cluster is the topic in which it is likeliest.
    """
    rows, columns = (
        z[at] for z, at in zip(fitted.solution.partition.labels, corpus.ends, strict=True)
    )
    shares, topics = params["topic_shares"].reshape(-1, len(params["topics"])), params["topics"]
    blocks = one_hot(rows * fitted.solution.sizes[1] + columns, len(shares))
    words = (corpus.counts.T @ blocks).T
    for _ in range(_STEPS):  # to the likeliest topics, for the prior gives words that nobody used
        topics = normalize(topics * (shares.T @ (words / (shares @ topics + 1e-30))), "l1")
    chances = shares @ topics
    effects = Effects(
        {BATCHES[0]: blocks},
        {BATCHES[1]: np.log(chances.T + 1e-30)},
        pooled={"batches": np.arange(len(chances))},
    )
    sizes = corpus.counts.sum(1), np.ones(chances.shape[1])
    encoding = Encoding(poisson(), Units(), sizes, (1e-6, 1e-6), effects=effects)
    marks = tuple(one_hot(z, z.max() + 1) for z in (rows, params["topics"].argmax(0)))
    weights = tuple(x.mean(0) for x in marks)
    rates = {"rate": np.ones(tuple(map(len, weights)))}
    solution = Solution(marks, weights, (rates,), fitted.solution.criteria, np.zeros(0), True, "")
    parts = (Part(None, None, encoding),)
    table = Table((0, 1), corpus.counts.shape, None, corpus.vocabulary, parts)
    return FitResult.of(table, solution)
