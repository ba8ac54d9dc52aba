"""Run the manual's pages, to redraw the figures that they save and renew what they print.

python docs/figures/make.py [overview] [tutorial] [analyses/votes] ...
"""

import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from PIL import Image

import lbmx

HERE = Path(__file__).resolve().parent
# A block of code, and the block of text after it, if any, which is what it prints.
BLOCK = re.compile(r"^```python\n(.*?)^```\n(\n```text\n.*?^```\n)?", re.MULTILINE | re.DOTALL)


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
    page, namespace = HERE.parent / f"{name}.md", {}

    def run(block: re.Match) -> str:
        code, shown = block.groups()
        if code.startswith("# needs"):
            return block[0]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, namespace)
        lines = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
        return f"```python\n{code}```\n\n```text\n{lines}```\n" if shown else block[0]

    page.write_text(BLOCK.sub(run, page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    plt.switch_backend("agg")
    pd.set_option("display.width", 100, "display.max_columns", 20, "display.max_colwidth", 90)
    pages = {
        path.relative_to(HERE.parent).with_suffix("").as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(HERE.parent.rglob("*.md"))
    }
    drawn = [name for name, text in pages.items() if re.search("savefig|```text", text)]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or ["overview", *drawn]:
            print(name, flush=True)
            overview() if name == "overview" else run_page(name)
        for path in Path().glob("*.png"):
            # A palette keeps the files small.
            image = Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            image.save(HERE / path.name, optimize=True)
