"""From words in sentences to clusters."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClusterMixin, clone
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from lbmx.multiway.result import check_count
from lbmx.text import steps
from lbmx.text.checkpoint import DEFAULT_MODEL
from lbmx.text.embedding import Embeddings, Model, encode
from lbmx.text.spans import locate, locate_in_table

_COMPONENTS = 15


@dataclass(frozen=True)
class Recipe:
    """What is done around the reduction. No step reads a label.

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

    Examples
    --------
    >>> WordClusterer(3, recipe=Recipe(context=0.0)).recipe.unit_rows
    True
    """

    context: float = 1 / 3
    remove_splitting: bool = True
    unit_rows: bool = True
    clusterer: str = "full"


RECIPES = {"default": Recipe(), "paper": Recipe(0.0, False, False, "kmeans")}


class WordClusterer(ClusterMixin, BaseEstimator):
    """Cluster words in context: embed them, reduce all layers at once, and cluster the scores.

    Every method takes sentences with their spans or words, as `embed_words` does; a DataFrame with
    the columns `sentence`, and `word` or `start` and `end`; or the `Embeddings` from `encode`.

    Parameters
    ----------
    n_clusters : int
    model, pooling, window, verbose
        As in `embed_words`.
    recipe : {"default", "paper"} or Recipe
        `"paper"` is Algorithm 1 of Ait-Saada and Nadif (2023): the reduction, then k-means.
    reduction : str or transformer
        One of mfa, statis, pca, cpca, gcca, mcia, ccswa, cp and tucker.
    n_components : int, optional
        Of a reduction given by name. By default 15 or twice the clusters, whichever is more, and
        at most the data's rank.
    clusterer : str or estimator, optional
        `"kmeans"`, `"lbm"` (Gaussian, with 5 column groups), or a Gaussian mixture: `"spherical"`,
        `"diag"`, `"full"`. An estimator keeps its own settings. By default, the recipe's.
    random_state : int, RandomState or None

    Attributes
    ----------
    labels_ : (n,) ndarray
    scores_ : (n, n_components) ndarray
        What was clustered.
    reduction_, clusterer_ : the fitted steps
    splitting_ : (layers, width) ndarray or None
        The slopes that were removed.

    Examples
    --------
    >>> sentences = ["She broke her arm.", "He hurt his leg.", "An old oak fell.", "A tall elm."]
    >>> model = WordClusterer(2).fit(sentences, ["arm", "leg", "oak", "elm"])  # doctest: +SKIP
    >>> model.predict(["My knee aches."], ["knee"]) == model.labels_[0]  # doctest: +SKIP
    array([ True])
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        model: Model = DEFAULT_MODEL,
        recipe: str | Recipe = "default",
        reduction: Any = "mfa",
        n_components: int | None = None,
        clusterer: Any = None,
        pooling: str = "mean",
        window: int | None = None,
        random_state: Any = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.model = model
        self.recipe = recipe
        self.reduction = reduction
        self.n_components = n_components
        self.clusterer = clusterer
        self.pooling = pooling
        self.window = window
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, spans: Any = None) -> Self:
        """Cluster the words. `spans` is ignored unless `X` is a list of sentences."""
        words = _located(X, spans)
        self.check(len(words) if isinstance(words, Embeddings) else len(words[0]))
        embeddings, recipe = self._embedded(words), self._recipe
        layers = self._layers(embeddings)
        if not np.ptp(layers, axis=0).any():
            raise ValueError("Every row is the same word in the same sentence.")
        splitting = _slopes(layers, embeddings.n_pieces) if recipe.remove_splitting else None
        layers = _without(splitting, layers, embeddings.n_pieces)

        if named := isinstance(self.reduction, str):
            count = self.n_components or max(_COMPONENTS, 2 * self.n_clusters)
            reduction = steps.REDUCTIONS[self.reduction](count)
        else:
            reduction = clone(self.reduction)
        reduction, scores = steps.reduce(reduction, layers, named and self.n_components is None)
        scores = normalize(scores) if recipe.unit_rows else scores
        self.clusterer_, self.labels_ = steps.cluster(
            self._clusterer, scores, self.n_clusters, self.random_state
        )
        self.reduction_, self.scores_, self.splitting_ = reduction, scores, splitting
        self.shape_ = list(layers.shape[1:])
        return self

    def check(self, n_words: int) -> None:
        """Refuse settings that cannot work on this many words, before any is embedded."""
        check_count("n_clusters", self.n_clusters)
        steps.check_name("reduction", self.reduction, steps.REDUCTIONS)
        steps.check_name("clusterer", self._clusterer, steps.CLUSTERERS)
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        if n_words < max(self.n_clusters, 2):
            raise ValueError(f"Cannot find {self.n_clusters} clusters among {n_words} word(s).")

    def fit_predict(self, X: Any, spans: Any = None) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X, spans).labels_

    def transform(self, X: Any, spans: Any = None) -> np.ndarray:
        """The scores of new occurrences, on the fitted components."""
        check_is_fitted(self)
        embeddings = self._embedded(_located(X, spans))
        if (shape := list(embeddings.layers.shape[1:])) != self.shape_:
            raise ValueError(f"The (layers, width) are {shape}; those fitted were {self.shape_}.")
        layers = _without(self.splitting_, self._layers(embeddings), embeddings.n_pieces)
        scores = np.asarray(self.reduction_.transform(layers))
        return normalize(scores) if self._recipe.unit_rows else scores

    def predict(self, X: Any, spans: Any = None) -> np.ndarray:
        """The clusters of new occurrences."""
        return self._method("predict")(self.transform(X, spans))

    def predict_proba(self, X: Any, spans: Any = None) -> np.ndarray:
        """The (n, n_clusters) memberships of new occurrences, from a mixture or a block model."""
        return self._method("predict_proba")(self.transform(X, spans))

    def _method(self, name: str) -> Any:
        check_is_fitted(self)
        if not hasattr(self.clusterer_, name):
            raise ValueError(f"{type(self.clusterer_).__name__} has no `{name}` for new words.")
        return getattr(self.clusterer_, name)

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


def _slopes(layers: np.ndarray, n_pieces: np.ndarray) -> np.ndarray | None:
    """Each column's least-squares slope on 1 / n_pieces, if that varies."""
    # Between two words, the slope would explain everything.
    if not np.ptp(n_pieces) or len(n_pieces) < 3:
        return None
    centred = 1 / n_pieces - np.mean(1 / n_pieces)
    return np.tensordot((centred / (centred @ centred)).astype(layers.dtype), layers, 1)


def _without(slopes: np.ndarray | None, layers: np.ndarray, n_pieces: np.ndarray) -> np.ndarray:
    """The layers as they would be if every word were one piece."""
    if slopes is None:
        return layers
    return layers + (1 - 1 / n_pieces).astype(layers.dtype)[:, None, None] * slopes
