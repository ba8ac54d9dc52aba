"""From words in sentences to clusters."""

import copy
import os
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin, clone
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from lbmx.multiway.result import check_count
from lbmx.results.saving import SavedEstimator
from lbmx.text import steps
from lbmx.text.centres import SoftKMeans
from lbmx.text.checkpoint import DEFAULT_MODEL, Checkpoint
from lbmx.text.embedding import Embeddings, Model, encode
from lbmx.text.hierarchy import build_hierarchy, choose_size
from lbmx.text.neighbours import neighbour_projection
from lbmx.text.spans import locate, locate_in_table

_COMPONENTS = 15
# The neighbours choose their components among at least this many of the reduction's.
_CANDIDATES = 60


@dataclass(frozen=True)
class Recipe:
    """What is done around the reduction. No step reads a label.

    `recipe="default"` is `Recipe(0.0, clusterer="soft-kmeans", neighbours=4, fewest_split=10)`, and
    `recipe="paper"` is `Recipe(0.0, False, False, "kmeans")`. `Recipe()` was lbmx 0.1's default.

    Attributes
    ----------
    context : float
        The weight with which the mean of a word's sentence is added to the word.
    remove_splitting : bool
        Whether each column loses its regression on 1 / the word's number of pieces. That number
        follows from spelling and frequency, and otherwise takes a leading component.
    unit_rows : bool
        Whether the scores are scaled to length 1, so that words are clustered by direction.
    clusterer : str
        Used unless `WordClusterer` is given one.
    neighbours : int
        Each word is paired with this many others, those that every layer finds most similar to it,
        and the scores shrink in the directions in which the pairs differ. 0 leaves the step out.
    fewest_split : int
        `remove_splitting` applies only if at least this many words differ from the commonest number
        of pieces. A regression on fewer removes their meaning too.

    Examples
    --------
    >>> WordClusterer(3, recipe=Recipe(context=0.0)).recipe.unit_rows
    True
    """

    context: float = 1 / 3
    remove_splitting: bool = True
    unit_rows: bool = True
    clusterer: str = "full"
    neighbours: int = 0
    fewest_split: int = 1


RECIPES = {
    "default": Recipe(0.0, clusterer="soft-kmeans", neighbours=4, fewest_split=10),
    "paper": Recipe(0.0, False, False, "kmeans"),
}


@dataclass(eq=False, repr=False)
class WordClusterer(ClusterMixin, SavedEstimator):
    """Cluster words in context: embed them, reduce all layers at once, and cluster the scores.

    Every method takes sentences with their spans or words, as `embed_words` does; a DataFrame with
    the columns `sentence`, and `word` or `start` and `end`; or the `Embeddings` from `encode`.

    Parameters
    ----------
    n_clusters : int, "auto" or None
        Unless it is a number, it is chosen by modularity, and the model keeps a hierarchy: see
        `levels_` and `cut`.
    model, pooling, window, verbose
        As in `embed_words`.
    recipe : {"default", "paper"} or Recipe
        `"paper"` is Algorithm 1 of Ait-Saada and Nadif (2023): the reduction, then k-means.
    reduction : str or transformer
        One of mfa, statis, pca, cpca, gcca, mcia, ccswa, cp and tucker.
    n_components : int, optional
        Of a reduction given by name; all are clustered. By default 15 are clustered, or twice
        `n_clusters` if that is more, and at most the data's rank. A recipe with neighbours
        derives those from 60 of the reduction's, or from twice as many if that is more.
    clusterer : str or estimator, optional
        `"kmeans"`; `"soft-kmeans"`, which has more starts and gives probabilities; `"lbm"`
        (Gaussian, with 5 column groups); or a Gaussian mixture: `"spherical"`, `"diag"`, `"full"`.
        An estimator keeps its own settings, and so its number of clusters. By default, the
        recipe's.
    random_state : int, RandomState or None
        Seeds the clusterer's starts.

    Attributes
    ----------
    labels_ : (n,) ndarray
        Each word's cluster, from 0.
    n_clusters_ : int
        The number of clusters, given or chosen.
    scores_ : (n, n_components) ndarray
        What was clustered.
    levels_ : DataFrame or None
        If the number of clusters was chosen, a line for each of the nested partitions: `rows`, its
        number of clusters; `modularity`; `explained`, the share of the scores' variance that lies
        between clusters; and `chosen`.
    hierarchy_ : object or None
        The merges and splits that `cut` applies.
    reduction_, clusterer_ : estimators
        The two fitted steps.
    splitting_ : (layers, width) ndarray or None
        The slopes that were removed.
    projection_ : ndarray or None
        The map that the neighbours gave, from the reduction's scores to those clustered.

    Examples
    --------
    >>> sentences = ["She broke her arm.", "He hurt his leg.", "An old oak fell.", "A tall elm."]
    >>> model = WordClusterer(2).fit(sentences, ["arm", "leg", "oak", "elm"])  # doctest: +SKIP
    >>> model.predict(["My knee aches."], ["knee"]) == model.labels_[0]  # doctest: +SKIP
    array([ True])
    """

    n_clusters: int | str | None = "auto"
    _: KW_ONLY
    model: Model = DEFAULT_MODEL
    recipe: str | Recipe = "default"
    reduction: Any = "mfa"
    n_components: int | None = None
    clusterer: Any = None
    pooling: str = "mean"
    window: int | None = None
    random_state: Any = None
    verbose: bool | None = None

    def fit(self, X: Any, spans: Any = None) -> Self:
        """Cluster the words.

        Parameters
        ----------
        X : list of str, DataFrame or Embeddings
            Sentences; a table with the columns `sentence`, and `word` or `start` and `end`; or the
            result of `encode`.
        spans : list of (start, end) or of str, optional
            With a list of sentences, where each word is, or the word itself. Otherwise it is
            ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        words = _located(X, spans)
        self.check(len(words) if isinstance(words, Embeddings) else len(words[0]))
        embeddings, recipe = self._embedded(words), self._recipe
        layers = self._layers(embeddings)
        if not np.ptp(layers, axis=0).any():
            raise ValueError("Every row is the same word in the same sentence.")
        splitting = _slopes(layers, embeddings.n_pieces, recipe)
        layers = _without(splitting, layers, embeddings.n_pieces)

        reduction, projection, scores = self._reduce(layers)
        scores = _projected(scores, projection, recipe)

        searches = self._given_size is None and isinstance(self._clusterer, str)
        size = choose_size(scores, self.random_state) if searches else self._given_size or 0
        self.clusterer_, self.labels_ = steps.cluster(
            self._clusterer, scores, size, self.random_state
        )
        self.reduction_, self.scores_, self.splitting_ = reduction, scores, splitting
        self.projection_, self.shape_ = projection, list(layers.shape[1:])
        self.n_clusters_ = size if isinstance(self._clusterer, str) else len(set(self.labels_))
        self.hierarchy_: Any = None
        self.levels_: Any = None
        if searches:
            self.hierarchy_ = build_hierarchy(scores, self.labels_, size, self.random_state)
            self.levels_ = self.hierarchy_.levels(scores)
            self._move_to(self.levels_["rows"][self.levels_["chosen"]].item())
        return self

    def _reduce(self, layers: np.ndarray) -> tuple[Any, np.ndarray | None, np.ndarray]:
        """The fitted reduction, the neighbours' projection, and the reduction's scores."""
        neighbours, named = self._recipe.neighbours, isinstance(self.reduction, str)
        free = named and self.n_components is None
        kept = self.n_components or max(_COMPONENTS, 2 * (self._given_size or 0))
        count = max(_CANDIDATES, 2 * kept) if free and neighbours else kept
        reduction = steps.REDUCTIONS[self.reduction](count) if named else clone(self.reduction)
        reduction, scores = steps.reduce(reduction, layers, at_most=free)
        if not neighbours:
            return reduction, None, scores
        kept = kept if free else scores.shape[1]
        return reduction, neighbour_projection(layers, scores, neighbours, kept), scores

    def check(self, n_words: int) -> None:
        """Refuse settings that cannot work on this many words, before any is embedded.

        Parameters
        ----------
        n_words : int
            The number of words that would be clustered.
        """
        if (size := self._given_size) is not None:
            check_count("n_clusters", size)
        steps.check_name("reduction", self.reduction, steps.REDUCTIONS)
        steps.check_name("clusterer", self._clusterer, steps.CLUSTERERS)
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        if self._recipe.neighbours:
            check_count("neighbours", self._recipe.neighbours)
        if n_words < max(size or 2, 2):
            raise ValueError(f"Cannot find {size or 2} clusters among {n_words} word(s).")

    def cut(self, n_clusters: int) -> Self:
        """The fitted model at another level of its hierarchy. It needs no data.

        Parameters
        ----------
        n_clusters : int
            One of `levels_["rows"]`. Each level divides one cluster of the level before it.

        Returns
        -------
        WordClusterer
            A copy, whose `labels_`, `predict` and `predict_proba` have that many clusters.

        Examples
        --------
        >>> states = np.random.default_rng(0).normal(size=(30, 3, 8))
        >>> model = WordClusterer(random_state=0).fit(Embeddings(states, np.ones(30, int)))
        >>> len(set(model.cut(7).labels_))
        7
        """
        check_is_fitted(self)
        if self.hierarchy_ is None:
            raise ValueError(
                "This model has no hierarchy, since it was given its number of clusters. Fit it "
                "with n_clusters='auto' and a clusterer that is given by name."
            )
        check_count("n_clusters", n_clusters)
        if n_clusters > self.hierarchy_.finest:
            raise ValueError(
                f"The finest level has {self.hierarchy_.finest} clusters; for {n_clusters}, fit "
                f"with n_clusters={n_clusters}."
            )
        model = copy.copy(self).set_params(n_clusters=n_clusters)
        model._move_to(int(n_clusters))
        return model

    def _move_to(self, size: int) -> None:
        self.n_clusters_ = size
        self.labels_ = self.hierarchy_.labels_at(size, self.hierarchy_.labels, self.scores_)

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one file, which `lbmx.load` opens.

        The file holds the encoder's name or path, and not its weights.

        Parameters
        ----------
        path : str or Path
            An earlier file there is replaced only once the new one is complete.
        """
        check_is_fitted(self)
        model = copy.copy(self)
        name = self.model.name if isinstance(self.model, Checkpoint) else os.fspath(self.model)
        model.model = os.path.abspath(name) if os.path.exists(name) else name
        if isinstance(self.clusterer_, KMeans):
            model.clusterer_ = SoftKMeans(self.clusterer_.n_clusters).adopt(self.clusterer_)
        SavedEstimator.save(model, path)

    def fit_predict(self, X: Any, spans: Any = None) -> np.ndarray:
        """Fit, and return `labels_`.

        Parameters
        ----------
        X : list of str, DataFrame or Embeddings
            Sentences; a table with the columns `sentence`, and `word` or `start` and `end`; or the
            result of `encode`.
        spans : list of (start, end) or of str, optional
            With a list of sentences, where each word is, or the word itself. Otherwise it is
            ignored.

        Returns
        -------
        (n,) ndarray
            Each word's cluster, from 0.
        """
        return self.fit(X, spans).labels_

    def transform(self, X: Any, spans: Any = None) -> np.ndarray:
        """The scores of new occurrences, on the fitted components.

        Parameters
        ----------
        X : list of str, DataFrame or Embeddings
            Sentences; a table with the columns `sentence`, and `word` or `start` and `end`; or the
            result of `encode`.
        spans : list of (start, end) or of str, optional
            With a list of sentences, where each word is, or the word itself. Otherwise it is
            ignored.

        Returns
        -------
        (n, n_components) ndarray
            The coordinates in which the words were clustered.
        """
        check_is_fitted(self)
        embeddings = self._embedded(_located(X, spans))
        if (shape := list(embeddings.layers.shape[1:])) != self.shape_:
            raise ValueError(f"The (layers, width) are {shape}; those fitted were {self.shape_}.")
        layers = _without(self.splitting_, self._layers(embeddings), embeddings.n_pieces)
        scores = np.asarray(self.reduction_.transform(layers))
        return _projected(scores, self.projection_, self._recipe)

    def predict(self, X: Any, spans: Any = None) -> np.ndarray:
        """The clusters of new occurrences.

        Parameters
        ----------
        X : list of str, DataFrame or Embeddings
            Sentences; a table with the columns `sentence`, and `word` or `start` and `end`; or the
            result of `encode`.
        spans : list of (start, end) or of str, optional
            With a list of sentences, where each word is, or the word itself. Otherwise it is
            ignored.

        Returns
        -------
        (n,) ndarray
            Each word's cluster, from 0.
        """
        labels = self._method("predict")(scores := self.transform(X, spans))
        if self.hierarchy_ is None:
            return labels
        return self.hierarchy_.labels_at(self.n_clusters_, labels, scores)

    def predict_proba(self, X: Any, spans: Any = None) -> np.ndarray:
        """The memberships of new occurrences, unless the clusterer has none.

        Parameters
        ----------
        X : list of str, DataFrame or Embeddings
            Sentences; a table with the columns `sentence`, and `word` or `start` and `end`; or the
            result of `encode`.
        spans : list of (start, end) or of str, optional
            With a list of sentences, where each word is, or the word itself. Otherwise it is
            ignored.

        Returns
        -------
        (n, n_clusters) ndarray
            Each row sums to 1.
        """
        memberships = self._method("predict_proba")(scores := self.transform(X, spans))
        if self.hierarchy_ is None:
            return memberships
        return self.hierarchy_.memberships_at(self.n_clusters_, memberships, scores)

    def _method(self, name: str) -> Any:
        check_is_fitted(self)
        if not hasattr(self.clusterer_, name):
            raise ValueError(f"{type(self.clusterer_).__name__} has no `{name}` for new words.")
        return getattr(self.clusterer_, name)

    @property
    def _given_size(self) -> Any:
        return None if self.n_clusters == "auto" else self.n_clusters

    @property
    def _recipe(self) -> Recipe:
        if isinstance(self.recipe, Recipe):
            return self.recipe
        if self.recipe not in RECIPES:
            raise ValueError(f"recipe must be 'default', 'paper' or a Recipe; got {self.recipe!r}.")
        return RECIPES[self.recipe]

    @property
    def _clusterer(self) -> Any:
        return self._recipe.clusterer if self.clusterer is None else self.clusterer

    def _embedded(self, words: Embeddings | tuple[list[str], np.ndarray]) -> Embeddings:
        if isinstance(words, Embeddings):
            return words
        return encode(
            *words,
            self.model,
            pooling=self.pooling,
            window=self.window,
            contexts=bool(self._recipe.context),
            verbose=self.verbose,
        )

    def _layers(self, embeddings: Embeddings) -> np.ndarray:
        if not (weight := self._recipe.context):
            return embeddings.layers
        if embeddings.contexts is None:
            raise ValueError("This recipe needs contexts, and these embeddings have none.")
        return embeddings.layers + weight * embeddings.contexts[:, 1:]


def _located(X: Any, spans: Any) -> Embeddings | tuple[list[str], np.ndarray]:
    if isinstance(X, Embeddings):
        return X
    if isinstance(X, pd.DataFrame):
        return locate_in_table(X)
    if spans is None:
        raise ValueError(
            "Give sentences with their spans or words, a DataFrame, or the result of `encode`."
        )
    return locate(X, spans)


def _projected(scores: np.ndarray, projection: np.ndarray | None, recipe: Recipe) -> np.ndarray:
    """What is clustered, from the reduction's scores."""
    if projection is not None:
        scores = (scores @ projection).astype(scores.dtype)
    return normalize(scores) if recipe.unit_rows else scores


def _slopes(layers: np.ndarray, n_pieces: np.ndarray, recipe: Recipe) -> np.ndarray | None:
    """Each column's least-squares slope on 1 / n_pieces, if the recipe removes it."""
    n_split = len(n_pieces) - np.unique(n_pieces, return_counts=True)[1].max()
    # Between two words, the slope would explain everything.
    if not recipe.remove_splitting or n_split < max(recipe.fewest_split, 1) or len(n_pieces) < 3:
        return None
    centred = 1 / n_pieces - np.mean(1 / n_pieces)
    return np.tensordot((centred / (centred @ centred)).astype(layers.dtype), layers, 1)


def _without(slopes: np.ndarray | None, layers: np.ndarray, n_pieces: np.ndarray) -> np.ndarray:
    """The layers as they would be if every word were one piece."""
    if slopes is None:
        return layers
    return layers + (1 - 1 / n_pieces).astype(layers.dtype)[:, None, None] * slopes
