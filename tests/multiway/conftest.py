import numpy as np
import pytest


def _planted(n, widths, seed=0, rank=6):
    """Blocks that share a few factors, each with its own noise, offsets and units."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n, rank)) * np.linspace(3, 1, rank)
    return [
        (
            (factors * rng.uniform(0.3, 1, rank)) @ rng.normal(size=(rank, width))
            + rng.uniform(0.5, 2) * rng.normal(size=(n, width))
            + 10 * rng.normal(size=width)
        )
        * rng.uniform(0.5, 2, width)
        for width in widths
    ]


@pytest.fixture(scope="session")
def planted():
    return _planted
