"""A reader's questions, with a mouse at a desk and a finger on a phone, in both browsers."""

import re
from contextlib import ExitStack
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

import lbmx
from tests.reporting.browsers import ChromiumTab, FirefoxTab, firefox

LONG = "Wide Field International Airport of the Northern Districts"
FRAME = '.stage .nsewdrag[data-subplot="xy"]'


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("chromium desktop", marks=pytest.mark.slow),
        "chromium phone",
        pytest.param("firefox desktop", marks=pytest.mark.slow),
        pytest.param("firefox phone", marks=pytest.mark.slow),
    ],
)
def tab(request, tmp_path_factory):
    phone = "phone" in request.param
    with ExitStack() as stack:
        if "firefox" in request.param:
            browser = stack.enter_context(firefox(tmp_path_factory.mktemp("profile"), phone))
            tab = FirefoxTab(browser, phone)
        else:
            tab = ChromiumTab(request.getfixturevalue("browser"), phone)
        yield tab
        tab.close()
        assert tab.faults == []


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """Hubs, east and west. The east sends to the west, and gets nothing back."""
    kinds, rates = np.arange(30) % 3, np.array([[900, 40, 40], [60, 9, 25], [60, 0, 9]])
    cells = np.random.default_rng(0).poisson(rates[kinds][:, kinds])
    names = np.array([LONG, *(f"Port {i} Field" for i in range(1, 30))], object)
    X = lbmx.NamedMatrix(cells, names, names, np.array(["hub", "east coast", "west"])[kinds])
    model = lbmx.StochasticBlockModel(3, family="poisson", random_state=0)
    with pytest.warns(UserWarning, match="loop"):
        model.fit(X)
    lbmx.report(model, X, path := tmp_path_factory.mktemp("routes") / "page.html")
    return model, pd.DataFrame(cells * (1 - np.eye(30, dtype=int)), names, names), path


@pytest.fixture(scope="module")
def shown(tab, routes):
    tab.open(routes[2])
    return tab


@pytest.fixture
def reader(shown):
    shown.run("() => { location.hash = ''; }")
    shown.says("at a glance")
    return shown


def in_view(tab, selector):
    box, height = tab.box(selector, scroll=False), tab.run("() => innerHeight")
    return 0 <= box["top"] < box["bottom"] <= height


def test_where_an_airport_sends_most(reader, routes):
    _, X, _ = routes
    reader.search("field 13 port")
    reader.press(".matches li", "Port 13 Field")
    reader.says("Port 13 Field", "aside h2")
    assert in_view(reader, "aside h2")
    assert in_view(reader, '[aria-label="Where it sends most"] td')
    tables = dict(reader.tables("aside"))
    for title, own in ("sends most", X.iloc[13]), ("receives most from", X.iloc[:, 13]):
        name, value = tables[f"Where it {title}"][1]
        assert own[name] == int(value) == own.max()
    name = tables["Where it sends most"][1][0]
    reader.press('[aria-label="Where it sends most"] td button')
    reader.says(name, "aside h2")
    assert reader.run("() => document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("drag", ["pan", "as at first"])
def test_a_block_opens_from_the_matrix_and_says_which_way_it_runs(reader, routes, drag):
    _, X, _ = routes
    reader.choose("Drag to", drag if drag == "pan" else "scroll" if reader.phone else "zoom")
    reader.press(FRAME, across=0.52, down=0.05)
    reader.says("From cluster")
    assert in_view(reader, "aside h2")
    start, end, value = re.fullmatch(r"From (.*) to (.*): (\d+)", reader.text("aside p")).groups()
    assert X.loc[start, end] == int(value) != X.loc[end, start]


def test_bars_and_names_lead_somewhere(reader):
    def close():
        reader.press("aside .close button")
        reader.says("at a glance")

    reader.says("All", '[aria-label="How the clusters split"] .textpoint')
    reader.press('[aria-label="How the clusters split"] .bars .point path')
    reader.says("30 of the 30 nodes")
    close()
    reader.press('[aria-label="Go to the recommended level"]')
    reader.says("3 clusters", "output")
    reader.press('[aria-label="The blocks"] .ytick text', "2: ")
    reader.says("Cluster 2 of the nodes", "aside h2")
    close()
    reader.press('[aria-label="The blocks"] .nsewdrag', across=0.1, down=0.9)
    reader.says("From cluster", "aside h2")
    close()
    reader.press('[aria-label="How many clusters"] .points .point:nth-of-type(2)')
    reader.says("2 clusters", "output")
    name = reader.text(".stage .ytick:nth-of-type(2) text").rstrip("…")
    reader.press(".stage .ytick:nth-of-type(2) text")
    reader.says(name, "aside h2")


def test_search_finds_a_class(reader, routes):
    reader.search("coast east")
    reader.press(".matches li", "east coast")
    reader.says("This class has 10 of the 30 nodes.")
    (line,) = dict(reader.tables("aside"))["Its clusters"][1:]
    assert (line[0][0], line[1]) == (str(routes[0].labels_[1]), "10")


def test_the_address_keeps_the_view_and_back_works(reader, routes):
    reader.press('[aria-label="Fewer clusters"]')
    reader.press('[aria-label="Clusters of the nodes"] td button')
    reader.choose("Compare with", "1")
    reader.says("Clusters 0 and 1 of the nodes")
    address, text = reader.run("() => location.hash"), reader.text("aside")
    for said, where in ("Cluster 0 of", "aside h2"), ("glance", "aside"), ("3 clusters", "output"):
        reader.run("() => history.back()")
        reader.says(said, where)
    reader.open(routes[2], address)
    assert (reader.text("aside"), reader.text("output")) == (text, "2 clusters")
    assert in_view(reader, "aside h2")
    reader.run("() => { location.hash = 'level=99&scene=-1&item=0,30&block=x&topic=0&pair=0'; }")
    reader.says("at a glance")
    assert reader.text("output") == "3 clusters"


def test_saved_images_keep_whole_names(reader):
    assert LONG not in reader.text(".stage")
    reader.run(
        "() => { HTMLAnchorElement.prototype.click = function () { window.saved = this.href; }; }"
    )
    reader.press('[aria-label="Download SVG: The matrix"]')
    drawing = unquote(reader.wait("() => window.saved"))
    assert f">{LONG}<" in drawing
    assert "…" not in drawing


def test_a_finger_on_a_figure_scrolls_the_page(browser, routes):
    tab = ChromiumTab(browser, phone=True)
    tab.open(routes[2])
    for figure in "The matrix", "The blocks", "How the clusters split":
        box = tab.box(f'[aria-label="{figure}"] .nsewdrag')
        before = tab.run("() => scrollY")
        tab.swipe(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, 100)
        tab.wait("before => scrollY > before + 50", before)
        assert "at a glance" in tab.text("aside")
    tab.close()
