"""The report and the notebook summary, as text and in a browser."""

import base64
import io
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import lbmx
from lbmx.reporting import texts
from tests.fitted_models import AWKWARD, imitation, with_outcome, with_search


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts += [" ".join(text.split())] if text.strip() else []

    def all(self, wanted):
        return [attributes for tag, attributes in self.tags if tag == wanted]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def written(path, *arguments, **options):
    lbmx.report(*arguments, path, **options)
    return Page(path.read_text(encoding="utf-8"))


def test_a_table(counts, path):
    model, X = counts
    page = written(path, model, X, title="<i>mine</i>", warnings=["a <b> c"], facts={"By": "<me>"})
    assert {*AWKWARD, "<i>mine</i>", "a <b> c", "<me>"} <= set(page.texts)
    assert not page.all("script")
    assert "3 row clusters and 2 column clusters in 42 rows and 12 columns." in page.texts
    assert "poisson (degree-corrected)" in page.texts
    assert {f"{rate:.2f}" for rate in model.params_["rate"].flat} <= set(page.texts)
    assert "The numbers of clusters were given" in page.text

    links = [a[name] for _, a in page.tags for name in ("href", "src") if name in a]
    assert [link[:22] for link in links] == ["data:image/png;base64,"] * 2
    before, after = (np.array(Image.open(io.BytesIO(base64.b64decode(x[22:])))) for x in links)
    assert (before[model.row_order_][:, model.column_order_] == after).all()
    assert np.corrcoef(before.sum(2).ravel(), X.to_numpy().ravel())[0, 1] < -0.95


def test_typical_names_are_members_of_their_cluster(graph, path):
    written(path, *graph)
    table = path.read_text().split('<table class="clusters">')[1].split("</table>")[0]
    found = [set(re.findall(r"<span>n(\d+)</span>", line)) for line in table.split("<tr>")[2:]]
    assert found == [set(map(str, range(*ends))) for ends in ((0, 8), (8, 15), (15, 21))]


def test_markers_are_the_columns_that_a_cluster_raises(counts, path):
    written(path, *counts)
    table = path.read_text().split('id="markers"')[1].split("</table>")[0]
    lines = [set(Page(line).texts) & set(counts.X) for line in table.split("<tr>")[2:]]
    first, second, flat = counts.model.labels_[:3]
    assert (lines[first], lines[second]) == (set(counts.X.columns[:6]), set(counts.X.columns[6:]))
    assert not lines[flat]


def test_clusters_of_one_column_each_are_pointed_out(counts):
    model = imitation(counts.model, np.arange(42) % 3, np.arange(12) % 10)
    assert not list(texts.doubts(model))
    (doubt,) = texts.doubts(model.set_params(n_clusters="auto"))
    assert "The 12 columns fell into 10 clusters" in doubt


def test_a_mixed_table(mixed, path):
    page = written(path, *mixed)
    assert {"categorical 1", "$rarely$", "gaussian: mean"} <= set(page.texts)
    assert page.texts.count("often 100%") == 2
    assert len(page.all("image")) == 4


def test_the_search_and_its_doubts(counts, graph, path):
    assert (
        "Of the 4 sizes tried" in (page := written(path, with_search(counts.model), counts.X)).text
    )
    assert re.search(r"3 x 2 \S+ 0.0 3 x 1 \S+ 10.0 2 x 2 \S+ 20.0", page.text)
    assert not page.all("ul")

    stopped = with_outcome(graph.model, interrupted=True).set_params(n_clusters=range(1, 4))
    page = written(path, stopped, graph.X)
    assert "The search was stopped early" in page.text
    assert "node clusters, 3, is the most that was allowed" in page.text
    assert len(page.all("circle")) == len(stopped.search_) + 1


def test_only_a_block_model_has_a_report(counts, path):
    with pytest.raises(TypeError, match="first argument is a fitted block model; got DataFrame"):
        lbmx.report(counts.X, counts.model, path)


def test_notebooks_show_the_fit(mixed):
    html = mixed.model._repr_mimebundle_()["text/html"]
    assert "4 column clusters (2 gaussian, 2 categorical)" in Page(html).text
    assert "often 100%" in Page(html).texts
    assert "column clusters" not in lbmx.LatentBlockModel()._repr_mimebundle_()["text/html"]


@pytest.fixture
def browser(tmp_path):
    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not program:
        reason = "chromium is not on the PATH"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    command = [program, "--headless", "--no-first-run", *(f"--disable-{x}" for x in quiet)]
    command += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    return [*command, f"--user-data-dir={tmp_path / 'profile'}", "--enable-logging=stderr"]


def test_in_a_browser(counts, path, browser):
    lbmx.report(*counts, path)
    shot = path.with_name("shot.png")
    command = [*browser, "--window-size=1200,800", f"--screenshot={shot}", "--dump-dom"]
    done = subprocess.run([*command, path.as_uri()], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert ":CONSOLE" not in done.stderr  # where a blocked request or a bad drawing is reported
    page = Page(done.stdout)
    assert set(AWKWARD) <= set(page.texts)
    assert not page.all("script")

    pixels = np.array(Image.open(shot).convert("RGB"), int)
    blue = pixels[..., 2] - pixels[..., 0] > 40
    assert min(blue[:, :600].mean(), blue[:, 600:].mean()) > 0.1
