"""Retake the explorer's screenshots: python -m docs.figures.screenshots

It needs Chromium, and the blood cells of Zheng et al. (2017) in the folder of third-party data.
"""

import io
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from PIL import Image

import lbmx
from experiments.benchmarks.cases import shared
from experiments.benchmarks.explorer import chromium

HERE = Path(__file__).resolve().parent


def blood_cells() -> lbmx.NamedMatrix:
    folder = shared() / "data" / "matrices"
    genes, kinds = (
        np.array((folder / f"pbmc_{name}.txt").read_text().splitlines(), object)
        for name in ("genes", "labels")
    )
    counts = scipy.io.mmread(folder / "pbmc_counts.mtx.gz").tocsr()
    return lbmx.NamedMatrix(counts, column_names=genes, classes=kinds)


def save(target: Any, name: str, **options: Any) -> None:
    """With a palette, which keeps the file small."""
    image = Image.open(io.BytesIO(target.screenshot(**options))).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(HERE / f"{name}.png", optimize=True)


def take(path: Path, browser: Any) -> None:
    page = browser.new_page(viewport={"width": 1360, "height": 860})
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready]")
    top = page.locator("#explorer").bounding_box()["y"]
    save(page, "explorer-opening", clip={"x": 0, "y": 0, "width": 1360, "height": top})
    save(page.get_by_role("region", name="How the clusters split"), "explorer-splits")

    def point(across: float, down: float) -> None:
        page.evaluate("top => scrollTo(0, top)", top)
        box = page.locator('.stage .nsewdrag[data-subplot="xy"]').bounding_box()
        page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])

    page.locator("aside li").filter(has_text="GNLY").get_by_role("button").click()
    page.evaluate("top => scrollTo(0, top)", top)
    save(page, "explorer")

    page.get_by_role("combobox", name="Search by name").fill("CD79A")
    page.keyboard.press("Enter")
    page.locator("aside").get_by_role("button", name="Zoom to it").click()
    page.get_by_label("Colour").select_option("Log of the values")
    point(0.5, 0.56)
    save(page, "explorer-search")


if __name__ == "__main__":
    X = blood_cells()
    model = lbmx.LatentBlockModel(random_state=0).fit(X)
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        lbmx.report(model, X, path := Path(folder, "report.html"), title="Blood cells")
        take(path, browser)
