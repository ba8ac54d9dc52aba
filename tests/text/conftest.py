import pytest

from lbmx.text import load_checkpoint
from tests.text.tiny import write_checkpoint


@pytest.fixture(scope="session", params=["bert", "roberta"])
def folder(request, tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp(request.param), request.param)


@pytest.fixture(scope="session")
def checkpoint(folder):
    return load_checkpoint(folder)


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return load_checkpoint(write_checkpoint(tmp_path_factory.mktemp("bert")))
