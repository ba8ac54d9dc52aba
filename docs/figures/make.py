"""Redraw the README's picture, and the figures that the manual's pages save."""

import contextlib
import re
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import lbmx

HERE = Path(__file__).resolve().parent


def overview() -> None:
    rates = [
        [6, 1, 1, 0.3, 2],
        [1, 6, 0.3, 1, 2],
        [0.3, 1, 6, 4, 0.3],
        [3, 0.3, 1, 0.3, 7],
    ]
    X = lbmx.simulate(
        (200, 150),
        (4, 5),
        "poisson",
        {"rate": rates},
        row_weights=[0.34, 0.28, 0.22, 0.16],
        row_sizes=np.random.default_rng(0).lognormal(-0.5, 0.25, 200),
        random_state=0,
    ).data
    model = lbmx.LatentBlockModel(random_state=0).fit(X)
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
    lbmx.plot.matrix(model, X, ordered=False, colorbar=False, ax=axes[0])
    lbmx.plot.matrix(model, X, colorbar=False, ax=axes[1])
    lbmx.plot.blocks(model, ax=axes[2])
    axes[0].set(title="Simulated counts", xlabel="Column", ylabel="Row")
    axes[1].set_title("Rows and columns by cluster")
    axes[2].set_title("{} x {} blocks, chosen by ICL".format(*model.n_clusters_))
    figure.savefig("overview.png")


def run_page(name: str) -> None:
    text, namespace = (HERE.parent / f"{name}.md").read_text(encoding="utf-8"), {}
    for code in re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        if not code.startswith("# needs"):
            exec(code, namespace)


if __name__ == "__main__":
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or ["overview", "tutorial", "plots", "checking", "extensions"]:
            overview() if name == "overview" else run_page(name)
        for path in Path().glob("*.png"):
            # A palette keeps the files small.
            image = Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            image.save(HERE / path.name, optimize=True)
