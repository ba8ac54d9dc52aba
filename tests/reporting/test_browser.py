"""The explorer in Chromium. Every test also fails on a console message, a dialog or a request."""

import io
import re
from contextlib import contextmanager
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from PIL import Image
from playwright.sync_api import expect

import lbmx
from lbmx.io.output import write_csv
from lbmx.reporting import payload
from lbmx.text import Embeddings, WordClusterer
from tests.fitted_models import imitation
from tests.reporting.conftest import HOSTILE

PATIENCE = 60_000  # milliseconds, for a busy machine
expect.set_options(timeout=PATIENCE)


class Reader:
    """Someone who has the page open."""

    def __init__(self, browser, path, html, **options):
        path.write_text(html, encoding="utf-8")
        self.tab = self.page = browser.new_page(viewport={"width": 1300, "height": 900}, **options)
        self.tab.set_default_timeout(PATIENCE)
        self.faults, allowed = [], ("data:", "blob:", path.as_uri())
        for event in "console", "pageerror", "dialog":
            self.tab.on(event, lambda fault: self.faults.append(fault))
        self.tab.on("request", lambda x: x.url.startswith(allowed) or self.faults.append(x))
        self.tab.goto(path.as_uri())

    def press(self, name, within="body"):
        self.page.locator(within).get_by_role("button", name=name, exact=True).first.click()

    def download(self, name, within="body"):
        with self.tab.expect_download() as event:
            self.press(name, within)
        return event.value.path().read_bytes()

    def csv(self, title, within="body"):
        name = title if title.endswith("as CSV") else f"Download CSV: {title}"
        return pd.read_csv(io.BytesIO(self.download(name, within)), keep_default_na=False)

    def spot(self, across, down):
        """A point of the screen, from shares of the matrix's frame."""
        self.page.locator(".stage").scroll_into_view_if_needed()
        box = self.page.locator('.stage .nsewdrag[data-subplot="xy"]').bounding_box()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def drag(self, start, end):
        self.tab.mouse.move(*self.spot(*start))
        self.tab.mouse.down()
        self.tab.mouse.move(*self.spot(*end), steps=3)
        self.tab.mouse.up()

    def drawn(self, expression):
        """Something of the matrix's plot."""
        return self.page.locator(".stage .plot").evaluate(f"plot => plot.{expression}")

    def search(self, text):
        self.page.get_by_role("combobox", name="Search by name").fill(text)
        self.tab.keyboard.press("Enter")

    def says(self, text, within="aside"):
        expect(self.page.locator(within)).to_contain_text(text)


@pytest.fixture(scope="module")
def opening(browser, tmp_path_factory):
    @contextmanager
    def opened(html, ready=True, **options):
        reader = Reader(browser, tmp_path_factory.mktemp("page") / "report.html", html, **options)
        try:
            if ready:
                reader.page.locator("body[data-ready]").wait_for()
            yield reader
        finally:
            reader.tab.close()
            assert reader.faults == []

    return opened


@pytest.fixture(scope="module")
def shared_reader(opening, nested):
    with opening(lbmx.report(*nested, title=HOSTILE[4], warnings=HOSTILE).html) as reader:
        yield reader


@pytest.fixture
def reader(shared_reader):
    yield shared_reader
    shared_reader.tab.emulate_media(media="screen")
    for name in "Show the whole matrix", "Go to the recommended level":
        shared_reader.press(name)
    shared_reader.tab.keyboard.press("Escape")
    assert shared_reader.faults == []


def as_written(names, folder):
    """Names as the command line's files have them."""
    write_csv(pd.DataFrame({"name": names}), folder / "names.csv")
    return pd.read_csv(folder / "names.csv", keep_default_na=False)["name"].to_numpy()


def test_each_level_is_the_models_cut(reader, nested, tmp_path):
    model, X = nested
    reader.says("★ Recommended", ".levels")
    for level in 0, 2, len(model.levels_) - 1:
        cut = model.cut(level + 1)
        reader.page.get_by_role("slider").fill(str(level))
        reader.says("{} \u00d7 {} clusters".format(*cut.n_clusters_), "output")
        for noun, names, labels in (
            ("rows", X.row_names, cut.row_labels_),
            ("columns", X.column_names, cut.column_labels_),
        ):
            found = reader.csv(f"All {noun} as CSV").set_index("Name")["Cluster"]
            assert list(found[as_written(names, tmp_path)]) == list(labels)
        found = reader.csv("Table of the blocks")["adjusted rate"]
        np.testing.assert_allclose(found, cut.summary()["estimate"], rtol=1e-6)
        assert reader.drawn("layout.shapes[0].path").count("M0,") == level
    reader.press("Go to the recommended level")
    reader.says("{} \u00d7 {} clusters".format(*model.n_clusters_), "output")


def test_the_pointer_gives_names_and_value_and_a_click_the_block(reader, nested, tmp_path):
    model, X = nested
    rows, columns = (reader.csv(f"All {noun} as CSV")["Name"] for noun in ("rows", "columns"))
    i = pd.Index(as_written(X.row_names, tmp_path)).get_indexer(rows)
    j = pd.Index(as_written(X.column_names, tmp_path)).get_indexer(columns)
    reader.page.get_by_label("Colour").select_option("Values")
    assert (np.array(reader.drawn("data[0].z")) == X.data[i][:, j]).all()

    down, across = list(i).index(30), list(j).index(10)
    reader.tab.mouse.move(*(spot := reader.spot((across + 0.5) / 12, (down + 0.5) / 42)))
    k, l = model.row_labels_[30], model.column_labels_[10]
    reader.says(
        re.compile(rf"^r30 in cluster {k}.*c10! in cluster {l}Value: {X.data[30, 10]}B"), ".tip"
    )
    reader.tab.mouse.click(*spot)
    reader.says(f"Block {k}, {l}")
    block = X.data[model.row_labels_ == k][:, model.column_labels_ == l]
    figures = reader.csv("Its figures").set_index("Figure")["Value"]
    assert figures["mean"] == pytest.approx(block.mean())
    assert figures["adjusted rate"] == pytest.approx(model.params_["rate"][k, l])
    assert len(reader.csv("Columns")) == block.shape[1]


def test_a_cluster_has_its_members_markers_classes_and_doubts(reader, nested, tmp_path):
    model, X = nested
    k = model.row_labels_[20]
    reader.press(f"Cluster {k}", "aside")
    typical = lbmx.diagnostics.typical(model, X, 42).query(f"side == 'row' and cluster == {k}")
    assert list(reader.csv("Members")["Name"]) == list(as_written(typical["name"], tmp_path))
    markers = lbmx.diagnostics.markers(model, X, 1).query(f"cluster == {k}")
    assert reader.csv("Markers")["Inside"][0] == pytest.approx(markers["inside"].item(), 1e-3)
    classes = pd.Series(X.classes[model.row_labels_ == k]).value_counts()
    assert list(reader.csv("Known classes")["Members"]) == list(classes)
    (unsure,) = reader.csv("Unsure members").itertuples()
    assert unsure.Name == "r20"
    assert unsure.Probability == pytest.approx(model.row_proba_[20, k], abs=0.01)


def test_zoom_and_pan(reader):
    reader.drag((0.02, 0.02), (0.49, 0.49))
    reader.says("21 of 42 rows and 6 of 12 columns", ".stage + .note")
    assert np.shape(reader.drawn("data[0].z")) == (21, 6)
    reader.page.get_by_label("Drag to").select_option("pan")
    reader.drag((0.9, 0.5), (0.1, 0.5))
    assert reader.drawn("layout.xaxis.range[0]") == pytest.approx(12 * (0.02 + 0.8 * 0.47), abs=0.1)
    reader.page.get_by_label("Drag to").select_option("zoom")
    reader.press("Show the whole matrix")
    reader.says("42 of 42 rows and 12 of 12 columns", ".stage + .note")
    reader.says("at a glance")  # a drag is no click

    reader.tab.mouse.move(*reader.spot(0.5, 0.5))
    reader.tab.keyboard.down("Control")
    reader.tab.mouse.wheel(0, -100)
    reader.tab.keyboard.up("Control")
    reader.says("10 of 12 columns", ".stage + .note")
    reader.tab.keyboard.down("Shift")
    reader.drag((0.9, 0.5), (0.1, 0.5))
    reader.tab.keyboard.up("Shift")
    assert reader.drawn("layout.xaxis.range[1]") == pytest.approx(12)
    reader.tab.mouse.dblclick(*reader.spot(0.5, 0.5))
    reader.says("12 of 12 columns", ".stage + .note")


def test_search_finds_hostile_names_which_stay_text(reader, nested):
    for i, name in enumerate(HOSTILE[:-3]):
        reader.search(name.upper())
        expect(reader.page.locator("aside h2")).to_have_text(name)
        reader.says(f"It is in cluster {nested.model.row_labels_[i]} of the rows")
    reader.search("zoe")
    reader.says("Zoë", "aside h2")
    reader.search("nobody")
    reader.says("No name matches.", ".matches")
    expect(reader.page.locator("h1")).to_have_text(HOSTILE[4])
    expect(reader.page.locator("img:not(.pixels img), a")).to_have_count(0)
    ticks = reader.page.locator(".stage .ytick text").all_text_contents()
    assert {"=1+1", "__proto__", r"$\nosuch{x}$"} <= set(ticks)
    assert any(text.startswith('<a href="x.html">') for text in ticks)


def test_downloads_are_safe_tables_and_whole_images(reader):
    names = set(reader.csv("All rows as CSV")["Name"])
    assert {"'=1+1", "'" + HOSTILE[7], *HOSTILE[1:7], HOSTILE[-1]} <= names
    pixels = np.array(Image.open(io.BytesIO(reader.download("Download PNG: The matrix"))))
    assert (pixels[..., 2].astype(int) - pixels[..., 0] > 40).mean() > 0.1
    drawing = ElementTree.fromstring(reader.download("Download SVG: The matrix"))
    assert not {"a", "script", "img"} & {node.tag.split("}")[1] for node in drawing.iter()}
    assert "=1+1" in set(drawing.itertext())


def test_the_keyboard_alone(reader, nested):
    keys, (K, _) = reader.tab.keyboard, nested.model.n_clusters_
    keys.press("[")
    reader.says(re.compile(f"^{K - 1} "), "output")
    keys.press("]")
    keys.press("/")
    keys.type("r3")
    reader.says("r39", ".matches")
    for key in "ArrowDown", "Enter":
        keys.press(key)
    expect(reader.page.locator("aside h2")).to_be_focused()
    reader.says(re.compile(r"^r3\d$"), "aside h2")

    reader.page.get_by_role("button", name="Download SVG: The matrix").focus()
    for key in "Tab", "+":
        keys.press(key)
    reader.says("6 of 12 columns", ".stage + .note")
    for key in *["ArrowLeft"] * 7, "Enter":
        keys.press(key)
    assert reader.drawn("layout.xaxis.range[0]") == 0
    first = reader.drawn("layout.xaxis2.ticktext[0]")
    reader.says(re.compile(rf"^Block \d, {first}$"), "aside h2")


def test_print_and_no_scripts_show_the_still_page(reader, opening, nested):
    expect(reader.page.locator("#still")).to_be_hidden()
    reader.tab.emulate_media(media="print")
    expect(reader.page.get_by_role("img", name="By cluster")).to_be_visible()
    expect(reader.page.locator("#explorer")).to_be_hidden()
    with opening(lbmx.report(*nested).html, ready=False, java_script_enabled=False) as still:
        expect(still.page.get_by_role("img", name="By cluster")).to_be_visible()
        expect(still.page.get_by_text("What marks each cluster of rows")).to_be_visible()


@pytest.mark.slow
def test_a_graph_inline_in_a_notebook(opening, graph):
    with opening(lbmx.report(*graph)._repr_html_(), ready=False) as reader:
        reader.page = reader.tab.frame_locator("iframe")
        reader.page.locator("body[data-ready]").wait_for()
        reader.search("n16")
        reader.says("It is in cluster 2 of the nodes")
        found = reader.csv("Members of its cluster")["Name"]
        assert set(found) == {f"n{i}" for i in range(15, 21)}


def binned(values, height):
    return np.nanmean(values.reshape(-1, height, values.shape[1]), 1)


def test_spots_are_means_of_the_observed_cells(opening, counts):
    X = np.random.default_rng(0).poisson(np.arange(1, 13) / 3, (2520, 12)).astype(float)
    X[::7, 3] = np.nan
    model = imitation(counts.model, np.arange(2520) // 840, np.arange(12) // 6)
    with opening(lbmx.report(model, sp.csr_array(X)).html) as reader:
        height = reader.drawn("data[0].dy")
        reader.says(f"the mean of about {height} \u00d7 1 cells", ".stage + .note")
        expected = np.outer(np.nansum(X, 1), np.nansum(X, 0)) / np.nansum(X) + 0 * X
        for scale, values in {
            "Values": binned(X, height),
            "Standardised columns": binned((X - np.nanmean(X, 0)) / np.nanstd(X, 0), height),
            "Observed over expected": binned(X, height) / binned(expected, height),
        }.items():
            reader.page.get_by_label("Colour").select_option(scale)
            np.testing.assert_allclose(reader.drawn("data[0].z"), values, atol=1e-6)


def test_beyond_its_budget_the_page_bins_and_says_so(opening, counts, monkeypatch):
    for name, most in {"MOST_CELLS": 1000, "MOST_BINS": 1440, "MOST_NAMES": 200}.items():
        monkeypatch.setattr(payload, name, most)
    X = np.random.default_rng(0).poisson(np.arange(1, 13), (2520, 12))
    model = imitation(counts.model, np.arange(2520) // 840, np.arange(12) // 6)
    with opening(lbmx.report(model, X).html) as reader:
        reader.says("holds bins of 21 \u00d7 1 cells", ".stage + .note")
        reader.says("It names 150 of the 2,520 rows", ".stage + .note")
        np.testing.assert_allclose(reader.drawn("data[0].z"), binned(X, 21), rtol=1e-4)
        assert list(reader.csv("Clusters of the rows")["Size"]) == [840] * 3


def test_a_mixed_table(opening, mixed):
    with opening(lbmx.report(*mixed).html) as reader:
        reader.search("habit0")
        reader.says("of the categorical columns")
        reader.tab.mouse.move(*reader.spot(0.99, 0.01))
        text = reader.page.locator(".tip").text_content()
        row, column, value = re.match(r"(p\d+) .*(habit\d) .*Value: (.*)Block", text).groups()
        assert value == mixed.X.loc[row, column]


@pytest.mark.slow
def test_features_that_explain_membership(opening, counts):
    X = counts.X
    ages = pd.DataFrame({"age": np.random.default_rng(0).normal(np.arange(42) % 3)}, X.index)
    model = lbmx.LatentBlockModel((3, 2), family="poisson", effects=(), n_init=1, random_state=0)
    with opening(lbmx.report(model.fit(X, row_features=ages), X).html) as reader:
        reader.press("1", "[aria-label='Clusters of the rows']")
        found = reader.csv("Features that explain membership").set_index("feature")["estimate"]
        assert found["age"] == pytest.approx(model.row_coefficients_["estimate"]["age", 1])


@pytest.mark.slow
def test_batches_strays_factors_and_irrelevant_columns(opening, nuisances):
    model, X = nuisances
    with opening(lbmx.report(model, X).html) as reader:
        reader.says("30 of the columns are irrelevant", "#opening")
        middles = np.sort(reader.drawn("layout.xaxis2.tickvals"))
        assert sorted(np.diff(middles)) == pytest.approx([11, 18])  # widths of 18, 18 and 4
        reader.press("c5", "[aria-label='Stray cells']")
        reader.says("c5", "aside h2")
        assert reader.csv("Stray cells").to_numpy().tolist() == [["r3", "c5", 999]]
        effects = reader.csv("Effects of the batches").set_index("column")["batch pm"]
        np.testing.assert_allclose(effects[X.columns[:-1]], model.effects_["batch"].loc["pm"], 1e-6)
        loadings = reader.csv("Loadings of the factors").set_index("column").loc[X.columns[:-1]]
        np.testing.assert_allclose(loadings, model.loadings_, 1e-6)
        assert list(reader.csv("Models that were tried")["chosen"]).count("yes") == 1
        reader.page.get_by_label("The factors").locator(".point").nth(4).click(force=True)
        reader.says(re.compile("^r4$"), "aside h2")
        reader.search("pm")
        reader.says("This batch has 30 of the 60 rows.")


def test_a_small_chance_is_written_out(opening, counts):
    X = sp.csr_array(([1, 1, 1], ([0, 1, 2000], [0, 9, 9])), (2520, 12))
    model = imitation(counts.model, np.arange(2520) // 840, np.arange(12) // 6)
    with opening(lbmx.report(model, X).html) as reader:
        reader.says("0.02%", "section[aria-label='The blocks']")
        reader.page.get_by_label("Colour").select_option("The blocks")
        assert not re.search(r"\d[µmk]|\de-", reader.page.locator(".columns").text_content())


def test_a_small_block_keeps_its_place_on_the_scale_and_a_row_lists_its_yeses(opening, counts):
    cells = np.zeros((200, 100), int)
    cells[:100:4], cells[-2:, -2:] = 1, 1
    rows, columns = np.digitize(np.arange(200), [100, 198]), np.arange(100) // 98
    model = imitation(counts.model, rows, columns, lbmx.families.bernoulli())
    with opening(lbmx.report(model, cells).html) as reader:
        reader.page.get_by_label("Colour").select_option("The blocks")
        assert reader.drawn("data[0].zmax") == 1
        reader.page.evaluate("location.hash = 'item=0,199'")
        assert list(reader.csv("Where it has a yes")["Name"]) == [98, 99]


def test_a_table_shows_no_empty_column_and_downloads_it(opening, counts):
    tried = pd.DataFrame({"model": ["a"], "clusters": 3, "fits": None, "chosen": True})
    model = imitation(counts.model, np.arange(42) % 3, np.arange(12) % 2)
    model._fitted.extras["candidates"] = tried
    with opening(lbmx.report(model).html) as reader:
        heads = reader.page.get_by_role("region", name="Models that were tried").locator("th")
        assert heads.all_text_contents() == ["model", "clusters", "chosen"]
        assert list(reader.csv("Models that were tried")) == list(tried)


def test_linked_tables_share_their_level_and_their_search(opening, linked):
    model, X = linked
    with opening(lbmx.report(model, X).html) as reader:
        reader.press("Fewer clusters")
        reader.page.get_by_role("combobox", name="Search by name").fill("bird3")
        cut, size = model.cut(model.n_clusters_["plants"] - 1), X["plants", "birds"].size
        reader.says(f"birds, cluster {cut.labels_['birds'][3]}", ".matches")
        reader.tab.keyboard.press("Enter")
        reader.says(f"It is in cluster {cut.labels_['birds'][3]} of the birds")
        cells = np.array(reader.drawn("data[0].z"), float)  # two plants are not in this table
        assert (np.isfinite(cells).sum(), np.nansum(cells)) == (
            size,
            X["plants", "birds"].sum().sum(),
        )
        found = reader.csv("All plants as CSV").set_index("Name")["Cluster"]
        assert list(found[model.names_["plants"]]) == list(cut.labels_["plants"])


@pytest.mark.slow
def test_curves_without_their_data(opening):
    wave = np.sin(np.linspace(0, 2 * np.pi, 24, endpoint=False))
    drawn = lbmx.extensions.simulate_curves(
        (20, 12), [[wave, -wave], [0 * wave, wave]], random_state=0
    )
    model = lbmx.FunctionalBlockModel(2, n_basis=3, random_state=0)
    model.fit(drawn.data, times=pd.date_range("2024-01-01", periods=24))
    with opening(lbmx.report(model).html) as reader:
        reader.says("made without the data", ".stage + .note")
        reader.tab.mouse.click(*reader.spot(0.99, 0.01))
        curve = reader.page.locator("aside .plot").evaluate("plot => plot.data[0].y")
        np.testing.assert_allclose(curve, model.mean_curves_[0, 1], atol=1e-5)


@pytest.mark.slow
def test_words(opening):
    states = np.random.default_rng(0).normal(size=(30, 3, 8))
    model = WordClusterer(random_state=0).fit(Embeddings(states, np.ones(30, int)))
    table = pd.DataFrame({"word": [f"w{i}" for i in range(30)]})
    table["sentence"] = "A <b>" + table["word"]
    with opening(lbmx.report(model, table).html) as reader:
        reader.page.get_by_role("slider").fill("6")
        found = reader.csv("All words as CSV").set_index("Name").loc[table["word"]]
        assert list(found["Cluster"]) == list(model.cut(7).labels_)
        reader.search("w12")
        reader.says("Sentence: A <b>w12")
