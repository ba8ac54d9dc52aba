"""`WordClusterer`: its recipes against NumPy, new occurrences, and its errors."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import zscore
from sklearn.base import clone
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics.pairwise import cosine_similarity

from lbmx.metrics import ari
from lbmx.multiway import STATIS
from lbmx.text import Embeddings, Recipe, WordClusterer, cluster_layers, encode, neighbours
from tests.text.tiny import LAYERS, WIDTH, planted_words, topic_rows

CLASSES = np.arange(60) % 2


@pytest.fixture(scope="module")
def words():
    """Two classes, and a stronger effect of being split into pieces, as real encoders have."""
    rng = np.random.default_rng(0)
    shape = 1 + LAYERS, WIDTH
    n_pieces = rng.choice([1, 1, 2, 3], 60)
    states = rng.normal(size=(60, *shape)) + rng.normal(0, 2, (2, *shape))[CLASSES]
    states += rng.normal(0, 20, shape) / n_pieces[:, None, None]
    return Embeddings(np.float32(states), n_pieces, np.float32(rng.normal(size=states.shape)))


def mfa_scores(layers, count=15):
    blocks = ((layers - layers.mean(0)) / layers.std(0)).astype(float).swapaxes(0, 1)
    vectors, values, _ = np.linalg.svd(np.hstack([x / np.linalg.norm(x, 2) for x in blocks]))
    return vectors[:, :count] * values[:count] * len(layers) ** 0.5


def assert_same_geometry(scores, expected):
    assert_allclose(scores @ scores.T, expected @ expected.T, atol=1e-3)


def test_the_papers_recipe_follows_the_splitting(words):
    model = WordClusterer(2, recipe="paper", random_state=0).fit(words)
    assert_same_geometry(model.scores_, mfa_scores(words.layers))
    assert ari(words.n_pieces > 1, model.labels_) == 1


def test_an_explicit_recipe_keeps_its_released_steps(words):
    model = WordClusterer(2, recipe=Recipe(), random_state=0).fit(words)
    mixed = (words.states + words.contexts / 3)[:, 1:].reshape(60, -1)
    design = np.column_stack([np.ones(60), 1 / words.n_pieces])
    residuals = mixed - design @ np.linalg.lstsq(design, mixed)[0]
    expected = mfa_scores(residuals.reshape(words.layers.shape))
    assert_same_geometry(model.scores_, expected / np.linalg.norm(expected, axis=1)[:, None])
    assert ari(CLASSES, model.labels_) == 1
    # One row alone has no spread of pieces: the fitted slopes must serve.
    for row in np.argmin(words.n_pieces), np.argmax(words.n_pieces):
        assert_allclose(model.transform(words[row]), model.scores_[[row]], atol=1e-4)


def test_the_default_recipe_against_its_definition(words):
    model = WordClusterer(2, random_state=0).fit(words)
    design, flat = np.column_stack([np.ones(60), 1 / words.n_pieces]), words.layers.reshape(60, -1)
    layers = (flat - design @ np.linalg.lstsq(design, flat)[0]).reshape(words.layers.shape)
    scores = mfa_scores(layers, LAYERS * WIDTH)
    cosines = np.min([cosine_similarity(zscore(x)) for x in layers.swapaxes(0, 1)], 0)
    within = sum(
        max(cosines[i, j], 0) ** 2 * np.outer(scores[i] - scores[j], scores[i] - scores[j])
        for i in range(60)
        for j in np.argsort(-cosines[i])[1:5]
    )
    within += 0.5 * within.diagonal().mean() * np.eye(len(within))
    expected = scores @ scipy.linalg.eigh(scores.T @ scores, within)[1][:, -15:]
    assert_same_geometry(model.scores_, expected / np.linalg.norm(expected, axis=1)[:, None])
    assert ari(CLASSES, model.labels_) == 1
    assert_allclose(model.transform(words[7]), model.scores_[[7]], atol=1e-4)


def test_a_lone_split_word_keeps_its_meaning():
    planted, classes = planted_words(4)
    words = Embeddings(planted.states, np.array([2, *[1] * 59]))
    model = WordClusterer(4, random_state=0).fit(words)
    assert model.splitting_ is None
    assert ari(classes, model.labels_) == 1
    assert model.set_params(recipe=Recipe(0.0, clusterer="kmeans")).fit(words).splitting_.any()


def test_a_sample_of_the_words_gives_the_neighbours_and_the_size(words, monkeypatch):
    monkeypatch.setattr(neighbours, "_MOST_PAIRED", 30)
    assert ari(CLASSES, WordClusterer(random_state=0).fit_predict(words)) == 1


def test_from_text_to_the_clusters_of_new_occurrences(bert):
    table = pd.DataFrame(topic_rows(70), columns=["word", "sentence", "label"])
    old, new = table[:60], table[60:]
    model = clone(WordClusterer(2, model=bert, random_state=0))
    labels = model.fit_predict(old["sentence"], old["word"])
    found = model.predict(new)
    assert ari(table["label"], np.concatenate([labels, found])) == 1
    assert_array_equal(model.predict_proba(new["sentence"], new["word"]).argmax(1), found)
    assert_array_equal(model.predict(encode(new["sentence"], new["word"], bert)), found)


@pytest.mark.parametrize(
    "settings",
    [
        {"clusterer": "kmeans"},
        {"clusterer": AgglomerativeClustering(2)},
        *(
            pytest.param(settings, marks=pytest.mark.slow)
            for settings in [
                {"clusterer": "spherical"},
                {"clusterer": "lbm"},
                {"reduction": STATIS(4), "clusterer": "kmeans"},
            ]
        ),
    ],
)
def test_other_steps(words, settings):
    assert ari(CLASSES, WordClusterer(2, random_state=0, **settings).fit_predict(words)) == 1


def test_few_words_get_the_components_they_have(words):
    model = WordClusterer(2, recipe="paper").fit(words[:4])
    assert model.scores_.shape == (4, 3)
    with pytest.raises(ValueError, match="rank 3"):
        model.set_params(n_components=4).fit(words[:4])
    with pytest.raises(ValueError, match="KMeans has no `predict_proba`"):
        model.predict_proba(words)
    with pytest.raises(ValueError, match=r"\[2, 16\]; those fitted were \[3, 16\]"):
        model.predict(Embeddings(words.states[:, 1:], words.n_pieces))


@pytest.mark.parametrize("n_components", [None, 2])
def test_each_layer_is_clustered_apart(n_components):
    rng = np.random.default_rng(0)
    partitions = rng.integers(2, size=(3, 60))
    layers = rng.normal(size=(60, 3, 16)) + 3 * partitions.T[..., None]
    found = cluster_layers(layers, 2, n_components=n_components, random_state=0)
    assert list(map(ari, partitions, found)) == [1, 1, 1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 3}, "3 clusters among 2"),
        ({"n_clusters": 0}, "n_clusters must be a positive"),
        ({"reduction": "umap"}, "one of mfa, .* got 'umap'"),
        ({"clusterer": 3}, "one of kmeans, .* got 3"),
        ({"n_clusters": "many"}, "n_clusters must be a positive"),
        ({"recipe": Recipe(neighbours=-1)}, "neighbours must be a positive"),
        ({"recipe": "best"}, "got 'best'"),
    ],
)
def test_settings_are_refused_before_the_model_is_loaded(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        WordClusterer(model=tmp_path, **settings).fit(["an oak", "an elm"], ["oak", "elm"])


def test_input_that_cannot_be_clustered(words):
    for X, message in [
        (["an oak", "an elm"], "Give sentences with their spans"),
        (pd.DataFrame({"sentence": ["an oak"]}), "needs the column"),
        (words[[0, 0, 0]], "same word in the same sentence"),
        (Embeddings(words.states, words.n_pieces), "needs contexts"),
    ]:
        with pytest.raises(ValueError, match=message):
            WordClusterer(2, recipe=Recipe()).fit(X)
