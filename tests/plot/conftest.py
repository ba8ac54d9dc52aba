import io

import pytest
from matplotlib.figure import Figure

from tests.fitted_models import counts, graph, linked, mixed, nuisances  # noqa: F401


@pytest.fixture
def ax():
    """Drawn once the test ends, which fails if a user's name is taken for a formula."""
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO(), dpi=30)
