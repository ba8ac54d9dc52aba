"""What the page holds and says without scripts, and the summary for notebooks."""

import base64
import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.distance import pdist

import lbmx
from lbmx.reporting import measures, texts
from lbmx.reporting.gathering import gather
from lbmx.views import panel
from tests.fitted_models import AWKWARD, imitation, with_outcome, with_search


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(re.sub(r"(?s)(<script [^>]*>).*?</script>", r"\1</script>", html))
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
    assert len(page.all("script")) == 3  # the library, the content and the explorer
    assert "3 row clusters and 2 column clusters in 42 rows and 12 columns." in page.texts
    assert "poisson" in page.texts
    means = X.groupby(model.row_labels_).mean().T.groupby(model.column_labels_).mean()
    assert {f"{mean:.1f}" for mean in means.to_numpy().flat} <= set(page.texts)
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
    table = path.read_text().split("clusters markers")[1].split("</table>")[0]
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
    assert {
        "The clusters of categorical columns",
        "$rarely$",
        "gaussian: mean of the cells",
    } <= set(page.texts)
    assert page.texts.count("often 100%") == 2
    assert len(page.all("img")) == 4


def test_the_search_and_its_doubts(counts, graph, path):
    page = written(path, with_search(counts.model), counts.X)
    assert re.search(r"Sizes that were tried .* 2 1 .* yes no 2 2 .* 3 2 .* yes yes", page.text)
    assert {"id": "warnings"} not in page.all("ul")

    stopped = with_outcome(graph.model, interrupted=True).set_params(n_clusters=range(1, 4))
    page = written(path, stopped, graph.X)
    assert "The search was stopped early" in page.text
    assert "clusters of nodes, 3, is the most that was allowed" in page.text


def test_the_opening_agrees_with_the_figures_and_needs_no_jargon(counts, nested):
    def opening(model):
        return Page(
            re.search(r'(?s)<div id="opening">.*?</header>', lbmx.report(model).html)[0]
        ).text

    assert not re.search("ICL|ELBO|dispersion", opening(nested.model))
    levels = nested.model._fitted.outcome.hierarchy
    icl = nested.model.icl_ + 25
    better = replace(levels, levels=[(levels.levels[0][0], {"icl": icl}), *levels.levels[1:]])
    text = opening(with_outcome(nested.model, hierarchy=better))
    assert "is 25 lower than at the coarsest level, so it does not support these" in text

    assert "vary as the model expects" in opening(counts.model)
    misfit = opening(with_outcome(counts.model, criterion="neighbours", dispersion=1.0))
    assert "vary otherwise than the model expects" in misfit
    assert "vary as" not in misfit


def test_an_adjusted_parameter_is_called_that(nested, counts):
    assert "adjusted rate" in Page(nested.model._repr_mimebundle_()["text/html"]).texts
    assert "rate" in Page(counts.model._repr_mimebundle_()["text/html"]).texts


def test_dates_are_written_as_dates(counts, path):
    model = imitation(counts.model, np.arange(42) % 3, np.arange(12) // 6)
    table = replace(model._fitted.table, row_names=pd.date_range("2024-03-01", periods=42).values)
    model._adopt(replace(model._fitted, tables=(table,)))
    assert "2024-03-01" in written(path, model, None).texts


def test_only_a_block_model_has_a_report(counts, path):
    with pytest.raises(TypeError, match="first argument is a fitted block model; got DataFrame"):
        lbmx.report(counts.X, counts.model, path)


def test_notebooks_show_the_fit(mixed):
    html = mixed.model._repr_mimebundle_()["text/html"]
    assert "4 column clusters (2 gaussian, 2 categorical)" in Page(html).text
    assert "often 100%" in Page(html).texts
    assert "column clusters" not in lbmx.LatentBlockModel()._repr_mimebundle_()["text/html"]


def test_linked_tables_in_print_and_in_a_notebook(linked, path):
    headline = "2 clusters of plants, 2 of ants, 2 of birds, from 2 tables."
    page = written(path, *linked)
    assert {headline, "The clusters of ants", "The clusters of birds"} <= set(page.texts)
    assert len(page.all("img")) == 4
    summary = Page(linked.model._repr_mimebundle_()["text/html"])
    assert {headline, "plants:birds.probability"} <= set(summary.texts)


def test_each_level_has_the_markers_of_its_cut(nested):
    model, X = nested
    (scene,) = gather(model, X, None).scenes
    rows, markers = scene.sides[0], measures.markers(scene)
    assert len(rows.levels) == len(model.levels_) > 4
    for size, groups in list(zip(model.levels_["rows"], rows.groups, strict=True))[1:]:
        expected = lbmx.diagnostics.markers(model.cut(size), X, 12)
        for k, lines in expected.groupby("cluster"):
            leaves = np.flatnonzero(groups == k)
            assert np.ptp(leaves) == len(leaves) - 1
            found = markers.query(f"first == {leaves[0]} and last == {leaves[-1]}")
            n = (model.cut(size).labels_ == k).sum()
            clear = lines[lines["effect"] >= 3 * np.sqrt(1 / n + 1 / (42 - n))]
            assert list(found["name"]) == list(clear["name"])
            np.testing.assert_allclose(found["inside"], clear["inside"], rtol=1e-5)


def test_a_column_seen_twice_marks_nothing(counts):
    X = counts.X.astype(float)
    X["c11"] += 90 * (counts.model.labels_ == counts.model.labels_[0])
    assert "c11" in set(measures.markers(gather(counts.model, X, None).scenes[0])["name"])
    X.iloc[2:, 11] = np.nan
    assert "c11" not in set(measures.markers(gather(counts.model, X, None).scenes[0])["name"])


def test_a_cut_between_levels_is_added_to_them(nested):
    model = nested.model.cut((3, 1))
    contents = gather(model, None, None)
    (scene,), ladder = contents.scenes, contents.ladder
    assert list(ladder.criteria.iloc[ladder.own][:2]) == [3, 1]
    assert tuple(ladder.criteria.iloc[ladder.recommended][:2]) == nested.model.n_clusters_
    for side in scene.sides:
        for labels in side.levels:  # each cluster is one run of the drawn order
            assert np.count_nonzero(np.diff(labels[side.order])) == labels.max()


def test_names_and_cells_give_way_to_the_limit(counts, monkeypatch):
    rng = np.random.default_rng(0)
    model = imitation(counts.model, np.arange(20_000) % 3, np.arange(12) % 2)
    names = np.array([rng.bytes(30).hex() for _ in range(20_000)], object)
    model._adopt(replace(model._fitted, tables=(replace(model._fitted.table, row_names=names),)))
    X = rng.poisson(50, (20_000, 12))
    assert len(lbmx.report(model, X).html) > 2_900_000
    monkeypatch.setattr(lbmx.reporting, "PAGE_BYTES", 2_400_000)
    assert 2_200_000 < len(lbmx.report(model, X).html.encode()) <= 2_400_000


def test_other_data_are_refused(counts):
    with pytest.raises(ValueError, match="rows must be those of the fit, in the same order"):
        lbmx.report(counts.model, counts.X[::-1])


# Machado, Oliveira and Fernandes (2009): protanopia, deuteranopia and tritanopia, in linear RGB.
BLINDNESS = [
    [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
]


@pytest.mark.parametrize("colours", [panel.distinct(20), panel.SEQUENTIAL, panel.DIVERGING])
def test_colours_stay_apart_for_colour_blind_readers(colours):
    to_xyz = np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]])
    linear = ((panel.rgb(colours) + 0.055) / 1.055) ** 2.4
    for blindness in BLINDNESS:
        x, y, z = np.cbrt(to_xyz @ (blindness @ linear.T).clip(0, 1))
        assert pdist(np.c_[116 * y, 500 * (x - y), 200 * (y - z)]).min() > 12  # in CIELAB
