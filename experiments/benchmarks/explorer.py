"""The explorer's size, and its times to write, to open and to change level, in Chromium."""

import argparse
import runpy
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import lbmx
from experiments.benchmarks.cases import shared

# From the change of the slider to the frame after the one that shows it, in seconds.
_MOVE = """level => new Promise(done => {
  const [slider, start] = [document.querySelector(".slider input"), performance.now()];
  slider.value = level;
  slider.dispatchEvent(new Event("input"));
  requestAnimationFrame(() => setTimeout(() => done((performance.now() - start) / 1000)));
})"""


@contextmanager
def chromium() -> Iterator[Any]:
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("google-chrome"),
            args=[f"--disable-{name}" for name in quiet],
        )


def customers(n: int) -> lbmx.NamedMatrix:
    """Named rows with known classes, and 30 Gaussian columns, in 8 x 5 blocks."""
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(8, size=n), rng.integers(5, size=30)
    noise, means = rng.standard_normal((n, 30), np.float32), rng.normal(size=(8, 5)).astype("f")
    return lbmx.NamedMatrix(
        noise + means[rows][:, columns],
        np.array([f"customer_{i}" for i in range(n)], object),
        np.array([f"q{j}" for j in range(30)], object),
        np.array(list("abcdefgh"), object)[rows],
    )


def _busy(session: Any) -> float:
    """The CPU seconds of the page's main thread, which other work on the machine hardly changes."""
    metrics = session.send("Performance.getMetrics")["metrics"]
    return next(each["value"] for each in metrics if each["name"] == "TaskDuration")


def measure(model: Any, X: Any, browser: Any) -> dict[str, Any]:
    """Times are medians: of three openings, and of seven moves in each.

    A move's wall time ends when the matrix and the tables are on the screen. Its CPU time also
    has the figures further down, which are drawn after that.
    """
    opened, moved = [], []
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder, "report.html"), time.process_time()
        lbmx.report(model, X, path)
        line = {"MB": path.stat().st_size / 1e6, "write, CPU": time.process_time() - start}
        for _ in range(3):
            page = browser.new_page(viewport={"width": 1400, "height": 900})
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            page.goto(path.as_uri())
            ready = page.wait_for_function("document.body.dataset.ready && performance.now()")
            opened.append((ready.json_value() / 1000, _busy(session)))
            page.wait_for_timeout(2000)
            for level in np.linspace(1, len(model.levels_) - 1, 7).astype(int).tolist():
                before, wall = _busy(session), page.evaluate(_MOVE, level)
                page.wait_for_timeout(1500)
                moved.append((wall, _busy(session) - before))
            line["says"] = page.locator(".stage + .note").text_content()
            page.close()
    for name, times in ("open", opened), ("level", moved):
        line[name], line[f"{name}, CPU"] = np.median(times, 0)
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small cases, to check that it runs")
    quick = parser.parse_args().quick
    name, n = ("cstr", 2000) if quick else ("ng20", 1_000_000)
    X, classes, _ = runpy.run_path(str(shared() / "real.py"))["CASES"][name]()
    cases = {name: lbmx.NamedMatrix(X, classes=classes), f"{n:,} rows": customers(n)}
    with chromium() as browser:
        lines = {
            case: measure(lbmx.LatentBlockModel(random_state=0).fit(X), X, browser)
            for case, X in cases.items()
        }
    print(pd.DataFrame.from_dict(lines, orient="index").to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
