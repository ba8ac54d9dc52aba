"""Retake the explorer's screenshots: python -m docs.figures.screenshots

It needs Chromium, and scanpy for its blood cells of Zheng et al. (2017).
"""

import io
import tempfile
from pathlib import Path
from typing import Any

import scanpy as sc
from PIL import Image

import lbmx
from experiments.benchmarks.explorer import chromium

HERE = Path(__file__).resolve().parent


def blood_cells() -> lbmx.NamedMatrix:
    adata = sc.datasets.pbmc68k_reduced().raw.to_adata()
    counts = adata.X.expm1().multiply(adata.obs[["n_counts"]].to_numpy() / 1e4).rint().tocsr()
    genes, kinds = adata.var_names.to_numpy(), adata.obs["bulk_labels"].to_numpy(object)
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

    page.locator("aside li").filter(has_text="CD79A").get_by_role("button").first.click()
    point(0, -0.1)  # off the matrix and the links
    save(page, "explorer")

    page.get_by_role("combobox", name="Search by name").fill("GNLY")
    page.keyboard.press("Enter")
    page.locator("aside").get_by_role("button", name="Zoom to it").click()
    page.get_by_label("Colour").select_option("Log of the values")
    point(0.5, 0.8)
    save(page, "explorer-search")


if __name__ == "__main__":
    X = blood_cells()
    model = lbmx.LatentBlockModel(random_state=0).fit(X)
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        lbmx.report(model, X, path := Path(folder, "report.html"), title="Blood cells")
        take(path, browser)
