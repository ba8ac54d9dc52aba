"""What the studies' commands share: options, the clock, and where results go."""

import argparse
import io
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from lbmx import studies
from lbmx.io.destination import check_writable


@dataclass(frozen=True)
class Study:
    name: str
    out: Path
    quick: bool
    replicates: int

    def run(self, designs: Any, methods: Any, **options: Any) -> pd.DataFrame:
        """`lbmx.studies.run`, resuming from the study's journal."""
        options.setdefault("replicates", self.replicates)
        table = studies.run(designs, methods, journal=self.out / f"{self.name}.jsonl", **options)
        for reason, count in table.failure.value_counts().items():
            print(f"{count} fit(s) failed: {reason}")
        return table

    def keep(self, table: pd.DataFrame, part: str = "") -> None:
        table.to_csv(self.out / f"{self.name}{part and '-'}{part}.csv", index=False)

    def draw(self, figure: Figure, part: str = "") -> None:
        """A PNG with a palette, which is a third of the size."""
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=100)
        image = Image.open(buffer).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
        image.save(self.out / f"{self.name}{part and '-'}{part}.png", optimize=True)


@contextmanager
def study(name: str, description: str, arguments: list[str] | None) -> Iterator[Study]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path("results/studies"))
    parser.add_argument("--quick", action="store_true", help="a few small cases")
    parser.add_argument("--replicates", type=int, help="of each design; by default 30")
    options = parser.parse_args(arguments)
    if options.replicates is not None and options.replicates < 1:
        parser.error("--replicates must be at least 1")
    replicates = options.replicates or (3 if options.quick else 30)
    try:
        check_writable(options.out)
    except OSError as error:
        parser.error(str(error))
    options.out.mkdir(parents=True, exist_ok=True)
    wall, cpu = time.perf_counter(), time.process_time()
    # Empty clusters and slow convergence are among the results here.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        yield Study(name + "-quick" * options.quick, options.out, options.quick, replicates)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"\n{wall:.0f} s, and {cpu:.0f} s of CPU. The results are in {options.out}.")


def show(title: str, table: pd.DataFrame | pd.Series) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format)}")


def error_table(table: pd.DataFrame) -> pd.DataFrame:
    """Mean errors and their standard errors, with a column for each method."""
    means, place = studies.summarise(table), ["design", "n", "d"]
    text = means["mean"].map("{:.3f}".format) + means.std_error.map(" ({:.3f})".format)
    wide = means.assign(text=text).pivot(index=place, columns="method", values="text")
    return wide[means.method.unique()].assign(
        Bayes=means.groupby(place).bayes_error.mean().round(3)
    )
