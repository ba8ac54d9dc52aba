"""A saved `WordClusterer`."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lbmx
from lbmx.text import Recipe, WordClusterer
from tests.text.tiny import topic_rows

TABLE = pd.DataFrame(topic_rows(70), columns=["word", "sentence", "label"])


def reopened(model, folder):
    model.fit(TABLE[:60]).save(folder / "words.lbmx")
    return lbmx.load(folder / "words.lbmx")


def test_a_loaded_model_has_its_hierarchy_and_finds_its_encoder(bert, tmp_path):
    model = WordClusterer(model=bert, random_state=0)
    loaded = reopened(model, tmp_path)
    assert (loaded.model, model.model) == (bert.name, bert)
    pd.testing.assert_frame_equal(loaded.levels_, model.levels_)
    assert_array_equal(loaded.cut(5).labels_, model.cut(5).labels_)
    assert_allclose(loaded.cut(5).predict_proba(TABLE), model.cut(5).predict_proba(TABLE))


@pytest.mark.parametrize("recipe", ["paper", Recipe()])
def test_other_recipes(bert, tmp_path, recipe):
    model = WordClusterer(2, model=bert, recipe=recipe, random_state=0)
    loaded = reopened(model, tmp_path)
    assert loaded.recipe == recipe
    assert_array_equal(loaded.predict(TABLE), model.predict(TABLE))
