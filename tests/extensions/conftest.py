import pytest

import lbmx
from tests.files.test_saved import assert_same
from tests.plot.conftest import ax  # noqa: F401


@pytest.fixture
def reloaded(tmp_path):
    """Saves a model, and gives back the loaded one once every attribute has proved the same."""

    def again(model):
        model.save(tmp_path / "model.lbmx")
        loaded = lbmx.load(tmp_path / "model.lbmx")
        assert_same(model, loaded)
        return loaded

    return again
