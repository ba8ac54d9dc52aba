"""The manual's code runs, and its links lead somewhere."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(x.relative_to(ROOT).as_posix() for x in ROOT.glob("docs/**/*.md"))]
QUICK = "README.md", "docs/tutorial.md"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(<?([^)\s>]+)[^)]*\)|\b(?:src|href)=\"([^\"]+)\"")


def _together(table, *names):
    return table.set_index("name")["cluster"][list(names)].nunique() == 1


# What each analysis says that it found, as a test on the page's own variables.
FINDINGS = {
    "documents": lambda markers, **_: (
        markers["cluster"][markers["name"].isin(["afghanistan", "arafat", "cricket"])].nunique()
        == 3
    ),
    "cells": lambda markers, **_: (
        {"CD3D", "CD79A", "GNLY", "FCER1A", "FCGR3A", "MZB1", "IGJ"} <= set(markers["name"])
    ),
    "votes": lambda model, majorities, **_: (
        _together(model.row_table(), "Alabama", "Georgia", "Mississippi", "South Carolina")
        and majorities["1964"].nlargest(2).round().tolist() == [1, 0]
        and majorities["1964"].idxmax() == majorities.mean(axis=1).idxmin()
    ),
    "ratings": lambda rmse, test, gap, **_: (
        rmse < 0.9 * test["rating"].std()
        and gap["Titanic (1997)"] * gap["Taxi Driver (1976)"] < -0.1
    ),
    "network": lambda model, **_: all(
        _together(model.row_table(), *pair)
        for pair in (("Enjolras", "Bossuet"), ("Thenardier", "Babet"), ("Valjean", "Javert"))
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
def test_the_code_runs(name, tmp_path, monkeypatch, request, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    request.addfinalizer(lambda: plt.close("all"))
    namespace = {"__name__": "__main__"}
    for code in list(programs(ROOT / name)):
        exec(code, namespace)
    if "analyses" in name:
        blocks = FENCE.findall((ROOT / name).read_text(encoding="utf-8"))
        shown = "".join(text for kind, text in blocks if kind == "text")
        # Another processor's rounding may change a last digit, or the order of a near tie.
        missing = Counter(shown.split()) - Counter(capsys.readouterr().out.split())
        assert missing.total() <= len(shown.split()) / 4, "run docs/figures/make.py"
        assert FINDINGS[Path(name).stem](**namespace)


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
