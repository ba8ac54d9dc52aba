from functools import cache

import numpy as np
import pandas as pd
import pytest

import lbmx
from tests.fitted_models import AWKWARD, Case, counts, graph, linked, mixed, nuisances  # noqa: F401
from tests.reporting.browsers import program

# What a script, a plot's markup, a template or a spreadsheet would take for more than text.
HOSTILE = [
    *AWKWARD,
    '</script><img src="x.png" onerror="alert(1)">',
    '<a href="x.html">link</a><br>&amp;',
    "<!-- content -->%{z} {{ 7 * 7 }} ${1}",
    '@SUM(1),"two"\nlines',
    "__proto__",
    "Zoë \u2028\x01 😀",
]


@cache
def _nested():
    """Four groups of rows, `i % 4`, in two pairs. Row 20 has no counts, so it is unsure."""
    rates = np.array([[30, 18, 1, 1], [18, 30, 1, 1], [1, 1, 30, 10], [1, 1, 10, 30]])
    cells = np.random.default_rng(0).poisson(rates[np.arange(42) % 4][:, np.arange(12) // 3])
    cells[20] = 0
    rows = [*HOSTILE, *(f"r{i}" for i in range(len(HOSTILE), 42))]
    X = pd.DataFrame(cells, rows, [*HOSTILE, "c10", "c11"]).rename(columns=lambda x: x + "!")
    classes = np.array([name + "?" for name in HOSTILE[3:7]], object)[np.arange(42) % 4]
    named = lbmx.NamedMatrix(cells, X.index.to_numpy(), X.columns.to_numpy(), classes)
    model = lbmx.LatentBlockModel(family="poisson", degree_corrected=True, random_state=0)
    return Case(model.fit(named), named)


@pytest.fixture(scope="session")
def nested():
    return _nested()


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "google-chrome")
    from playwright.sync_api import sync_playwright

    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=[f"--disable-{name}" for name in quiet]
        )
