"""Every benchmark, or those named: python -m experiments.benchmarks [SUITE ...]

Run it from the repository's root, on an idle machine. `pip install -e ".[benchmark]"` brings the
peers but for PyTorch and graph-tool; one that is missing gets a line that says so.
"""

import argparse
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pandas as pd

from experiments.benchmarks import (
    accelerator,
    costs,
    defaults,
    footprint,
    kernels,
    linked,
    peers,
    quality,
    tables,
    timing,
    wholes,
)
from experiments.benchmarks.cases import shared

DEFAULTS = defaults.labelled, defaults.misfit, defaults.ratings, defaults.sizes
SUITES = {
    suite.__name__: suite
    for suite in (
        *DEFAULTS,
        defaults.corpus,
        tables.tables,
        accelerator.accelerator,
        *(peers.fits, peers.searches, peers.huge),
        *(wholes.pipeline, wholes.spectral, wholes.compiled),
        *(footprint.wide, footprint.streaming),
        *(kernels.products, kernels.growth, kernels.levels),
        *(costs.engines, costs.declared, costs.search, costs.command, costs.scripts),
        *(linked.plants, linked.layers, linked.one_table),
        *(linked.features, linked.intervals, linked.gaps),
        *(quality.real, quality.planted, quality.optima),
    )
}
# Scripts with options of their own, which measure their process's memory or load other libraries.
SCRIPTS = "multiway", "encoder", "explorer", "replicates"


def main(arguments: list[str] | None = None) -> dict[str, pd.DataFrame]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites",
        nargs="*",
        help=f"of {', '.join([*SUITES, *SCRIPTS])}; or defaults, the first four",
    )
    parser.add_argument(
        "--cases",
        nargs="+",
        help="only these, in the suites that fit named cases",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the suites in defaults")
    parser.add_argument("--cap", type=float, default=600, help="seconds for a tool on a case")
    parser.add_argument("--cpu-time", action="store_true", help="for ratios on a busy machine")
    parser.add_argument("--baseline", type=Path, help="another checkout of lbmx, to fit as a peer")
    parser.add_argument("--alone", action="store_true", help="leave the peers' fits out")
    parser.add_argument("--graph-tool-python", default=sys.executable, help="a Python that has it")
    parser.add_argument("--out", type=Path, help="a folder for the tables, as CSV")
    parser.add_argument("--quick", action="store_true", help="small cases, to check that it runs")
    options = parser.parse_args(arguments)
    if "defaults" in options.suites:
        others = [name for name in options.suites if name != "defaults"]
        options.suites = [suite.__name__ for suite in DEFAULTS] + others
    if unknown := set(options.suites) - {*SUITES, *SCRIPTS}:
        parser.error(f"no such suite: {', '.join(unknown)}")
    if not (shared() / "planted.py").exists():
        parser.error(f"no planted.py in {shared()}: set LBMX_SHARED to the folder of workloads")
    timing.clock = time.process_time if options.cpu_time else time.perf_counter
    found = {}
    for name in options.suites or [*SUITES, *SCRIPTS]:
        print(f"\n{name}", flush=True)
        if name in SCRIPTS:
            script = [sys.executable, "-m", f"experiments.benchmarks.{name}"]
            subprocess.run(script + ["--quick"] * options.quick, check=True)
            continue
        with warnings.catch_warnings(action="ignore"):
            found[name] = pd.DataFrame(SUITES[name](options))
        print(
            found[name].to_string(index=False, na_rep="", float_format="{:.4g}".format), flush=True
        )
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
            found[name].to_csv(options.out / f"{name}.csv", index=False)
    return found


if __name__ == "__main__":
    main()
