"""The manual's code runs, and its links lead somewhere."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import matplotlib.pyplot as plt
import pytest

from lbmx.metrics import accuracy, nmi

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(x.relative_to(ROOT).as_posix() for x in ROOT.glob("docs/**/*.md"))]
QUICK = "README.md", "docs/tutorial.md"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(<?([^)\s>]+)[^)]*\)|\b(?:src|href)=\"([^\"]+)\"")

# What each analysis says that it found, as a test on the page's own variables.
FINDINGS = {
    "documents": lambda model, abstracts, **_: accuracy(abstracts.classes, model.labels_) > 0.99,
    "cells": lambda model, adata, markers, **_: (
        nmi(adata.obs["sorted"], model.labels_) > 0.65
        and {"CD3D", "CD79A", "GNLY", "S100A8"} <= set(markers["name"])
    ),
    "votes": lambda model, votes, table, **_: any(
        (votes.classes[bloc.index] == "democrat").mean() > 0.8
        and bloc["el-salvador-aid"].mean() > 0.9 > 0.5 > bloc["physician-fee-freeze"].mean()
        for _, bloc in table.groupby(model.labels_)
    ),
    "ratings": lambda rmse, gap, **_: (
        rmse < 0.93 and gap["Independence Day (ID4) (1996)"] * gap["Chinatown (1974)"] < -0.3
    ),
    "network": lambda model, **_: (
        model.row_table().groupby("cluster")["name"].agg(",".join).eq("Valjean").any()
    ),
}


def programs(page):
    """Each Python block, compiled so that a traceback gives the page's own lines."""
    text = page.read_text(encoding="utf-8")
    for block in FENCE.finditer(text):
        if block[1] == "python":
            code = compile("\n" * text.count("\n", 0, block.start(2)) + block[2], page, "exec")
            if not block[2].startswith("# needs"):
                yield code


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The headings, as GitHub names them."""
    headings = re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for found in LINK.findall(re.sub(r"`[^`]*`|\$\$[^$]*\$\$", "", prose(page))):
        link = urlsplit("".join(found))
        target = page.parent / unquote(link.path) if link.path else page
        if link.scheme:
            continue
        if not target.exists() or (
            link.fragment and target.suffix == ".md" and link.fragment not in anchors(target)
        ):
            yield link.geturl()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in QUICK else pytest.mark.slow)
        for name in PAGES
        if "```python" in (ROOT / name).read_text(encoding="utf-8")
    ],
)
def test_the_code_runs(name, tmp_path, monkeypatch, request):
    analysis = Path(name).stem if "analyses" in name else None
    if analysis not in (None, "network"):
        for path in request.getfixturevalue("shared").glob("data/*/*"):
            (tmp_path / path.name).symlink_to(path.resolve())
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    request.addfinalizer(lambda: plt.close("all"))
    namespace = {"__name__": "__main__"}
    for code in list(programs(ROOT / name)):
        exec(code, namespace)
    assert analysis is None or FINDINGS[analysis](**namespace)


@pytest.mark.parametrize("name", PAGES)
def test_links_resolve(name):
    assert list(broken_links(ROOT / name)) == []


def test_a_faulty_page_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `fit` call\n[a](#the-fit-call) [b](page.md#gone) ![c](gone.png) `x[0](y)`\n"
        "```python\n# needs a GPU\nskipped\n```\n```python\n1 / 0\n```\n"
    )
    assert list(broken_links(page)) == ["page.md#gone", "gone.png"]
    (code,) = programs(page)
    with pytest.raises(ZeroDivisionError) as caught:
        exec(code, {})
    assert caught.traceback[-1].lineno + 1 == 8
