import pytest
from typer.testing import CliRunner

from lbmx.cli import app
from tests.fitted_models import counts, graph, mixed  # noqa: F401


@pytest.fixture
def run(tmp_path):
    """Run a command into the folder `out`, and return what it said."""

    def run(*arguments, status=0, out="out"):
        command = [*map(str, arguments), "--out", str(tmp_path / out)]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run
