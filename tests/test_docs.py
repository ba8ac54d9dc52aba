"""The manual's code runs, and its links lead somewhere."""

import ast
import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import matplotlib.pyplot as plt
import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(x.relative_to(ROOT).as_posix() for x in ROOT.glob("docs/**/*.md"))]
QUICK = "README.md", "docs/tutorial.md"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
STATED = re.compile(r"  # ((?:[\d.,()\[\] ]|nan|True)*(?:[\d)\]]|True))(?:$|[,:] [a-z])")
LINK = re.compile(r"\]\(<?([^)\s>]+)[^)]*\)|\b(?:src|href)=\"([^\"]+)\"")


def _together(table, *names):
    return table.set_index("name")["cluster"][list(names)].nunique() == 1


def _cells(adata, model, markers, ten, finer, **_):
    def marked(gene, table, level):
        """The cells of the cluster that the gene marks best."""
        lines = table[table["name"] == gene]
        return level.row_labels_ == lines["cluster"][lines["effect"].idxmax()]

    kinds = adata.obs["bulk_labels"].astype(str).str.replace(r"CD[48]\+.*", "T", regex=True)
    genes = {"CD3D": "T", "CD79A": "CD19+ B", "FCER1A": "Dendritic", "FCGR3A": "CD14+ Monocyte"}
    killers, plasma = kinds == "CD56+ NK", marked("MZB1", finer, ten)
    return (
        all(kinds[marked(x, markers, model)].mode()[0] == kind for x, kind in genes.items())
        and model.column_table().set_index("name")["cluster"][[*genes, "GNLY"]].is_unique
        and marked("CD3D", markers, model)[killers].mean() > 0.9
        and marked("GNLY", finer, ten)[killers].mean() > 0.9
        and (plasma == marked("IGJ", finer, ten)).all()
        and kinds[plasma].mode()[0] == "CD19+ B"
        and plasma[kinds == "CD19+ B"].mean() < 0.5
    )


# What each analysis says that it found, as a test on the page's own variables.
FINDINGS = {
    "documents": lambda markers, **_: (
        markers["cluster"][markers["name"].isin(["afghanistan", "arafat", "cricket"])].nunique()
        == 3
    ),
    "cells": _cells,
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


def statements(page):
    """Each statement of the Python blocks, at its own line, with any result that it states."""
    lines = (text := page.read_text(encoding="utf-8")).splitlines()
    for block in FENCE.finditer(text):
        if block[1] == "python":
            body = ast.parse("\n" * text.count("\n", 0, block.start(2)) + block[2], page).body
            for node in [] if block[2].startswith("# needs") else body:
                stated = STATED.search(lines[node.end_lineno - 1])
                yield node, stated and stated[1]


def run(page):
    """A tuple that is stated for an array is its shape."""
    namespace = {"__name__": "__main__"}
    for node, stated in statements(page):
        if not (stated and isinstance(node, ast.Expr)):
            exec(compile(ast.Module([node], []), page, "exec"), namespace)
            continue
        found = eval(compile(ast.Expression(node.value), page, "eval"), namespace)
        stated = eval(stated, {"nan": np.nan})
        found = getattr(found, "shape", found) if isinstance(stated, tuple) else found
        np.testing.assert_equal(found, stated, f"line {node.lineno}")
    return namespace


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
    namespace = run(ROOT / name)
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
    with pytest.raises(ZeroDivisionError) as caught:
        run(page)
    assert caught.traceback[-1].lineno + 1 == 8
    page.write_text("```python\n1 + 1  # 3\n```\n")
    with pytest.raises(AssertionError, match="line 2"):
        run(page)
